"""What the comparisons with PyTorch share. They need only unittest: python3 -m unittest discover -s tests/nn

With $TENON_TEST_DEVICE, every case runs on that device. Without it, all run on the host and a sample on "cpu".
"""

import functools
import importlib
import os
import sys
import unittest
from pathlib import Path

import numpy as np

try:
    import torch
except ImportError:
    raise unittest.SkipTest("PyTorch is not installed") from None

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
importlib.import_module("staged").stage()
tenon = importlib.import_module("tenon")
torch.set_num_threads(1)

# The reference is always PyTorch in f64. Errors are relative to an array's largest element, and these limits leave
# room for a few hundred roundings.
TOLERANCES = {"f32": 3e-5, "f64": 1e-10}


@functools.cache
def context_for(device, dtype):
    return tenon.Context(device, "fp64" if dtype == "f64" else "fp32")


def assert_close(actual, expected, tolerance, what):
    actual, expected = np.asarray(actual), expected.detach().numpy()
    assert actual.shape == expected.shape, f"{what}: shape {actual.shape}, not {expected.shape}"
    error = np.abs(actual - expected).max() / max(np.abs(expected).max(), 0.1)
    assert error <= tolerance, f"{what}: off by {error:.3g} of the largest element, more than {tolerance:.3g}"


def normal(*shape, seed=0):
    """Numbers that f32 holds exactly, so that both sides start from the same ones."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32).astype(np.float64)


def computed(arrays):
    """Computes them in one step."""
    step = tenon.Step()
    outputs = [step.output(array) for array in arrays]
    step.run()
    return [output.numpy() for output in outputs]


def check(dtype, ours, theirs, our_inputs, their_inputs):
    """Gradients are those of a random mixture of the outputs."""
    mixture = normal(*theirs.shape, seed=99)
    slopes = tenon.gradients((ours * tenon.array(mixture, dtype)).sum(), our_inputs)
    expected = torch.autograd.grad(
        (theirs * torch.tensor(mixture)).sum(), their_inputs, retain_graph=True, materialize_grads=True
    )
    assert ours.dtype == dtype
    for index, pair in enumerate(zip(computed([ours, *slopes]), [theirs, *expected], strict=True)):
        assert_close(*pair, TOLERANCES[dtype], f"gradient {index}" if index else "value")


def both_sides(inputs, dtype):
    """Each input is a shape, for random reals, or an array. Also gives the real ones alone."""
    data = [normal(*given, seed=at) if isinstance(given, tuple) else given for at, given in enumerate(inputs)]
    real = [values.dtype.kind == "f" for values in data]
    ours = [tenon.array(values, dtype if is_real else None) for values, is_real in zip(data, real, strict=True)]
    theirs = [torch.tensor(values, requires_grad=is_real) for values, is_real in zip(data, real, strict=True)]
    return ours, theirs, *([x for x, is_real in zip(side, real, strict=True) if is_real] for side in (ours, theirs))


def copy_weights(params, module):
    """Gives a module the values of a parameter set, whose names must be the module's."""
    state = {name: torch.tensor(array.numpy()) for name, array in params.items() if name != "random.step"}
    module.double().load_state_dict(state)


def as_test_case(cases, sample, only_f32=()):
    """A class with a test for each function of `cases`, which takes the type, on each device."""

    def test_of(case, device, dtype):
        def test(_self):
            context = tenon.use(context_for(device, dtype))
            fallbacks = context.count("fallbacks")
            case(dtype)
            assert dtype == "f64" or context.count("fallbacks") == fallbacks

        return test

    assert set(sample) <= set(cases)
    chosen = os.environ.get("TENON_TEST_DEVICE")
    whole = sample if os.environ.get("TENON_TEST_SMALL") else cases
    runs = [
        (name, chosen or "host", dtype)
        for name in whole
        for dtype in TOLERANCES
        if dtype == "f32" or name not in only_f32
    ]
    runs += [] if chosen else [(name, "cpu", "f32") for name in sample]
    tests = {f"test_{name}_{dtype}_{device}": test_of(cases[name], device, dtype) for name, device, dtype in runs}
    return type("AgainstPyTorch", (unittest.TestCase,), tests)
