"""Compares PyTorch's own operator samples, in float32, on ocl and on its CPU: values, and gradients.

usage: operator_samples.py [NAME...]     All operators by default. It lists those that fail or fall back.
"""

import sys
import warnings
from dataclasses import dataclass, field

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_map

import tenon.torch  # noqa: F401

# The jiterator's only run on CUDA.
OPERATORS = {
    op.full_name: op for op in op_db if torch.float32 in op.supported_dtypes("cpu") and "jiterator" not in op.name
}
# Both sides round in f32, and sum in different orders.
TOLERANCE = 2e-4


@dataclass
class Outcome:
    samples: int = 0
    failure: str = ""
    fallbacks: set = field(default_factory=set)


def copied(value, device):
    """With the same strides and storage offset."""
    if isinstance(value, str | torch.device) and str(value) == "cpu":
        return device
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        return type(value)(copied(item, device) for item in value)
    if isinstance(value, dict):
        return {name: copied(item, device) for name, item in value.items()}
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout != torch.strided or value.is_conj():
        return value.detach().to(device, copy=True).requires_grad_(value.requires_grad)
    whole = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage()).to(device, copy=True)
    return whole.as_strided(value.shape, value.stride(), value.storage_offset()).requires_grad_(value.requires_grad)


def tensors_in(value):
    return [leaf for leaf in tree_flatten(value)[0] if isinstance(leaf, torch.Tensor)]


def evaluate(op, sample, device):
    """The results, and the gradients of a fixed weighted sum of them."""
    first, rest, options = copied((sample.input, sample.args, sample.kwargs), device)
    if op.name == "tensor_split":  # takes its positions on the host
        rest = sample.args
    results = op(first, *rest, **options)
    leaves = [x for x in tensors_in((first, rest, options)) if x.requires_grad]
    outputs = [y for y in tensors_in(sample.output_process_fn_grad(results)) if y.requires_grad] if leaves else []
    generator = torch.Generator().manual_seed(0)
    slopes = [torch.randn(y.shape, dtype=y.dtype, generator=generator).to(y.device) for y in outputs]
    gradients = torch.autograd.grad(outputs, leaves, slopes, allow_unused=True) if outputs else ()
    return tree_map(lambda x: x.detach().cpu() if isinstance(x, torch.Tensor) else x, (results, gradients))


def is_random(op, sample):
    """Then the CPU's numbers are no reference, and only shapes and types are compared."""
    drawn = []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            before = torch.get_rng_state()
            results = function(*arguments, **options or {})
            drawn.append(not torch.equal(before, torch.get_rng_state()))
            return results

    with Watch():
        evaluate(op, sample, "cpu")
    return "empty" in op.name or any(drawn)


def compare(op, sample):
    try:
        wanted = evaluate(op, sample, "cpu")
    except Exception:  # noqa: BLE001
        return False
    found = evaluate(op, sample, "ocl")
    scale = max(
        [
            1.0,
            *(
                float(x.abs().nan_to_num(0, 0).median())
                for x in tensors_in(wanted)
                if x.is_floating_point() and x.numel() and x.layout == torch.strided
            ),
        ]
    )
    try:
        torch.testing.assert_close(found, wanted, rtol=TOLERANCE, atol=TOLERANCE * scale, equal_nan=True)
    except AssertionError:
        if not is_random(op, sample):
            raise
        assert [(x.shape, x.dtype) for x in tensors_in(found)] == [(x.shape, x.dtype) for x in tensors_in(wanted)]
    return True


def try_operator(name, most_samples=None):
    op, outcome, before = OPERATORS[name], Outcome(), torch.ocl.report().fallbacks
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        differentiable = op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu")
        samples = list(op.sample_inputs("cpu", torch.float32, requires_grad=differentiable))
        for number, sample in list(enumerate(samples))[:: -(-len(samples) // most_samples) if most_samples else 1]:
            try:
                outcome.samples += compare(op, sample)
            except Exception as error:  # noqa: BLE001
                outcome.failure = f"sample {number}: {type(error).__name__}: {' '.join(str(error).split())[:300]}"
                break
    if not outcome.samples and not outcome.failure:
        outcome.failure = "no sample runs on the CPU"
    outcome.fallbacks = {name for name, count in torch.ocl.report().fallbacks.items() if count > before.get(name, 0)}
    return outcome


def main():
    names, agree, native = sys.argv[1:] or list(OPERATORS), 0, 0
    for name in names:
        outcome = try_operator(name)
        agree += not outcome.failure
        native += not outcome.failure and not outcome.fallbacks
        if outcome.failure or outcome.fallbacks:
            print(name, outcome.failure or "on the CPU: " + " ".join(sorted(outcome.fallbacks)), flush=True)
    print(f"of {len(names)} operators, {agree} agree, and {native} of those without the CPU")


if __name__ == "__main__":
    main()
