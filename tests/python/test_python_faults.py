"""Training from Python comes through a faulty driver with the host's result. tests/faults has every kind of fault."""

from pathlib import Path

import pytest

from staged import BUILD

LAYER = BUILD / "tests/libfault_layer.so"
POCL = Path("/etc/OpenCL/vendors/pocl.icd")
TRAINING = """
    import numpy as np, tenon
    x = np.random.default_rng(0).standard_normal((256, 8))
    model = tenon.Model("8n-tanh-2n")
    history = model.fit(x, x[:, 0] > 0, epochs=10, batch=16, rate=0.02, progress=False)
    print(history[-1].train_loss, model.context.count("fallbacks") + model.context.count("recoveries"))
"""
FAULTS = {
    "compiler_crashes": {"FAULT_MATCH": "tanh("},
    "launches_fail_from": {"FAULT_N": "500"},
}


def faulty_driver(tmp_path):
    if not (LAYER.exists() and POCL.exists()):
        pytest.skip("needs opencl-c-headers and pocl-opencl-icd")
    places = {
        "OPENCL_LAYERS": LAYER,
        "OCL_ICD_VENDORS": POCL,
        "XDG_CACHE_HOME": tmp_path,
        "FAULT_LOG": tmp_path / "log",
    }
    return {name: str(path) for name, path in places.items()}


@pytest.mark.parametrize("fault", FAULTS)
def test_fit_survives(script, tmp_path, fault):
    settings = faulty_driver(tmp_path) | FAULTS[fault]
    loss, steps_down = script(TRAINING, TENON_DEVICE="cpu", FAULT=fault, **settings).split()
    assert fault in (tmp_path / "log").read_text()
    assert int(steps_down) > 0
    assert float(loss) == pytest.approx(float(script(TRAINING).split()[0]), rel=0.01)


FUSED = """
    import numpy as np, tenon
    x = tenon.array(np.random.default_rng(0).standard_normal((1, 16, 256), np.float32) / 4)
    y = tenon.functional.{}
    slope = tenon.gradient((y * y).sum(), x)
    print(*slope.numpy().ravel(), x.context.count("fallbacks"))
"""
FUSIONS = {
    " attention ": "attention(x, x, x, heads=16, causal=True)",
    ", in the cache": "conv(x.reshape(1, 16, 16, 16), np.sin(np.arange(2304, dtype='f')).reshape(16, 16, 3, 3) / 16)",
}


@pytest.mark.parametrize("words", FUSIONS)
def test_a_fusion_steps_down_to_its_parts(script, tmp_path, words):
    settings = faulty_driver(tmp_path) | {"FAULT": "last_group_dropped", "FAULT_MATCH": words, "TENON_WINOGRAD": "1"}
    source = FUSED.format(FUSIONS[words])
    *slope, fallbacks = map(float, script(source, TENON_DEVICE="cpu", **settings).split())
    assert "last_group_dropped" in (tmp_path / "log").read_text()
    assert fallbacks == 1  # the whole fusion, not a rung for each kernel
    assert slope == pytest.approx([float(word) for word in script(source).split()[:-1]], abs=1e-4)
