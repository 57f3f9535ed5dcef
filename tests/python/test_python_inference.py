"""Functions, changing lengths, small weights and the decoding example. NumPy and the peers are the reference."""

import importlib.util

import numpy as np
import pytest

import tenon
from staged import ROOT

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.fixture
def context(device):
    before = tenon.default_context()
    yield tenon.use(tenon.Context(device, strict=True))
    tenon.use(before)


def test_a_function_runs_its_python_once_for_each_shape(context):
    weights, shapes = tenon.array(normal(3, 2)), []

    @tenon.Function
    def pooled(x, scale):
        shapes.append(x.shape)
        return (x @ weights).mean(0) * scale, x.max()

    for length in (20, 20, 17, 32, 17, 25):
        x = normal(length, 3)
        weights.write(normal(3, 2))
        mean, top = pooled(x, np.float32(length))
        np.testing.assert_allclose(mean, (x @ weights.numpy()).mean(0) * length, atol=1e-4)
        assert top.item() == x.max()
    assert [shape[0] for shape in shapes] == [20, 20, 17, 32, 25]  # the first call counts the results
    assert context.count("plans") == 2


def test_a_function_assigns_and_reports_errors(context):
    total, add = tenon.zeros(2), tenon.Function(lambda a, b: a + b)
    for _ in range(3):
        add.assign([total], total, [1.0, 2.0])
    assert total.numpy().tolist() == [3, 6]
    with pytest.raises(tenon.ArgumentError, match="broadcast"):
        add.assign([total], total, [1.0, 2.0, 3.0])
    with pytest.raises(TypeError, match="must return"):
        tenon.Function(lambda x: 3)(total)


def test_an_onnx_model_plans_for_bounds(context, tmp_path):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        pool (float[1, length, 8] x) => (float[1, 1, 8] y) {
            transposed = Transpose<perm = [0, 2, 1]>(x)
            scores = MatMul(x, transposed)
            shares = Softmax(scores)
            mixed = MatMul(shares, x)
            y = ReduceMean<axes = [1]>(mixed)
        }""")
    onnx.save(model, tmp_path / "pool.onnx")
    ours, theirs = tenon.load(tmp_path / "pool.onnx"), runtime.InferenceSession(tmp_path / "pool.onnx")
    for length in (20, 17, 31, 32, 33, 64, 18):
        x = normal(1, length, 8)
        np.testing.assert_allclose(ours.run(x)["y"], theirs.run(None, {"x": x})[0], atol=1e-5)
    assert context.count("plans") <= 5


def test_sets_of_many_sizes_share_their_kernels(context):
    model, x = tenon.Model("4n"), normal(32, 3)
    model.build((3,))
    wanted, kernels = model.predict(x), context.count("kernels")
    for count in (17, 25, 31):
        np.testing.assert_array_equal(model.predict(x[:count]), wanted[:count])
    assert context.count("kernels") == kernels


@pytest.mark.parametrize(("bits", "group"), [(8, 0), (4, 16)])
def test_quantised_weights_are_within_a_step(bits, group):
    weights = normal(5, 64)
    levels, scales = tenon.quantize(weights, bits, group)
    assert (levels.dtype, levels.shape, scales.shape) == ("u8", (5, 8 * bits), (5, 64 // (group or 64)))
    errors = abs(tenon.dequantize(levels, scales, bits).numpy() - weights).reshape(*scales.shape, -1)
    # With 4 bits, the level +8 is missing.
    assert (errors <= abs(scales.numpy())[..., None] * (0.5 if bits == 8 else 1) + 1e-6).all()
    assert errors.mean() < 0.3 * abs(scales.numpy()).mean()


def test_the_gpt2_example_gives_the_tokens_of_transformers(context):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    spec = importlib.util.spec_from_file_location("gpt2", ROOT / "examples/gpt2.py")
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=99, n_embd=128, n_head=2, n_layer=2, initializer_range=0.2)
    model, prompt = transformers.GPT2LMHeadModel(config).eval(), [5, 7, 11]
    wanted = model.generate(torch.tensor([prompt]), max_new_tokens=40, do_sample=False, pad_token_id=0)[0, 3:].tolist()
    tokens = example.decode({name: x.numpy() for name, x in model.transformer.state_dict().items()}, prompt, 40)
    first, plans = next(tokens), context.count("plans")
    assert [first, *tokens] == wanted and len(set(wanted)) > 5
    assert context.count("plans") == plans
