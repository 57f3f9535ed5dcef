"""Collection order, threads, fork and the version check."""

import ctypes
import gc
import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tenon


def test_objects_may_go_in_any_order(script):
    """With these settings, glibc overwrites what is freed."""
    source = """
        import gc, itertools, tenon

        def make():
            context = tenon.Context("host")
            params, step = tenon.Params(context=context), tenon.Step(context)
            loss = tenon.layers.dense(params, "fc", [[1.0]], 1).sum()
            optimizer = tenon.Optimizer(params)
            optimizer.minimize(step, loss)
            return [context, params, step, loss, optimizer]

        uses = [tenon.Context.finish, len, tenon.Step.run, float, lambda optimizer: dict(optimizer.state)]
        for order in itertools.permutations(range(5)):
            objects = make()
            for index in order:
                uses[index](objects[index])
                objects[index] = None
            cycle = make()
            cycle.append(cycle)
            del cycle
        gc.collect()
        left_at_exit = make()
        print("done")
    """
    assert script(source, MALLOC_PERTURB_="165") == "done\n"


def test_nothing_is_left_behind():
    context = tenon.Context("host")
    for shape in itertools.product([1, 2], repeat=3):
        model = tenon.Model(lambda params, x: tenon.layers.net(params, "drop0.1-2n", x), context=context)
        model.fit(np.ones((4, *shape)), [0, 1, 0, 1], epochs=1, progress=False)
        weight = model.params["fc1.weight"]
        del model
        assert np.isfinite(weight.numpy()).all()
    del weight
    gc.collect()
    assert context.count("arrays") <= 1  # the flag for indices out of range


def test_a_lent_set_expires():
    lent = []
    tenon.Model(lambda params, x: lent.append(params) or x).build(2)
    with pytest.raises(ValueError, match="only lent"):
        len(lent[0])


def test_threads_share_a_context():
    def total(count):
        return sum((tenon.arange(count) * step).sum().item() for step in range(100))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(1, 9))) == [4950 * n * (n - 1) // 2 for n in range(1, 9)]


def test_use_after_fork_is_an_error(script, device):
    source = """
        import os, tenon
        x = tenon.array([1, 2])
        if os.fork() == 0:
            for use in (x.numpy, tenon.Context, tenon.devices):
                try:
                    use()
                except tenon.ForkError as error:
                    print("spawn" in str(error), flush=True)
            del x
            print(tenon.arange(3, context=tenon.Context("host")).sum().item())
        else:
            print(os.wait()[1], x.numpy()[1])
    """
    if device == "host":
        pytest.skip("the host has no driver to inherit")
    assert script(source, TENON_DEVICE=device).split() == ["True", "True", "True", "3", "0", "2"]


def test_another_version_of_the_library_is_refused(script, tmp_path):
    shutil.copytree(Path(tenon.__file__).parent, tmp_path / "tenon", symlinks=True)
    (tmp_path / "tenon/_version.py").write_text('__version__ = "9.9.9"')
    source = """
        try:
            import tenon
        except ImportError as error:
            print(error)
    """
    assert f"9.9.9 found version {tenon.__version__}" in script(source)


def test_every_declaration_is_understood():
    library = tenon._library
    headers = "".join(path.read_text() for path in (library.ROOT / "include/tenon").glob("*.h"))
    assert len(library.api.functions) == headers.count("\nTN_API ")
    assert all(library.function(name) for name in library.api.functions)
    assert all(ctypes.sizeof(library.api.ctype(name)) for name in library.api._bodies)
