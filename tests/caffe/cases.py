"""Small nets and solvers whose results were recorded from Caffe 1.0, by record.py.

An array is recorded as its shape and a few weighted sums, which change if any element does."""

import json
import re
import zlib
from pathlib import Path

import numpy as np

from protos import blob, caffemodel, datum, dims, input_layer, layer, write_lmdb

RECORDING = Path(__file__).with_name("recorded.json")
IMAGES, WIDE, VOLUME, SCORES, MAPS = (2, 4, 7, 6), (2, 3, 8, 11), (2, 2, 5, 4, 6), (6, 5), (3, 5, 2, 3)
STEPS = {"x": (4, 3, 2, 2), "cont:2": (4, 3)}


def draw(name, shape):
    """Numbers that depend on the name. "NAME:N" gives whole numbers below N, and "NAME+" positive ones."""
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if ":" in name:
        return np.asarray(random.randint(int(name.split(":")[1]), size=shape), np.float32)
    return np.asarray(random.uniform(0.1 if name.endswith("+") else -1, 1, shape), np.float32)


def digest(array):
    weights = draw("digest", (3, array.size)).astype(np.float64)
    return {
        "shape": list(array.shape),
        "sums": [float(f"{each:.7g}") for each in weights @ array.ravel()],
        "norm": float(f"{np.linalg.norm(array.ravel()):.3g}"),
    }


def assert_matches(array, recorded, what):
    assert list(array.shape) == recorded["shape"], what
    # Caffe logs six digits, and a gradient is a difference of weights near 1.
    tolerance = 3e-5 * recorded["norm"] + 3e-7 * np.sqrt(array.size)
    np.testing.assert_allclose(digest(array)["sums"], recorded["sums"], rtol=0, atol=tolerance, err_msg=what)


def recording():
    return json.loads(RECORDING.read_text())


# ---- Layers: name -> (inputs, layers, outputs) ----


def one(kind, options="", inputs=IMAGES, tops="y"):
    inputs = inputs if isinstance(inputs, dict) else {"x": inputs}
    return inputs, layer(kind, " ".join(inputs), tops, options), tops.split()


def conv(options, inputs=IMAGES, kind="Convolution", tops="y"):
    return one(kind, f"convolution_param {{ {options} }}", inputs, tops)


def pool(options, inputs=WIDE, tops="y"):
    return one("Pooling", f"pooling_param {{ {options} }}", inputs, tops)


def in_place(kind, options, inputs=IMAGES):
    return {"x": inputs}, layer("Power", "x", "y") + layer(kind, "y", "y", options, name="second"), ["y"]


PAIR, LABELLED, PIXELS = {"a": IMAGES, "b": IMAGES}, {"x": SCORES, "l:5": (6,)}, {"x": MAPS, "l:5": (3, 1, 2, 3)}
RECURRENT = "recurrent_param { num_output: 5 }"
EXPOSED = "recurrent_param { num_output: 5 expose_hidden: true }"
SHARING = 'param { name: "w" } inner_product_param { num_output: 5 }'
LAYERS = {
    "absval": one("AbsVal"),
    "accuracy": one("Accuracy", "accuracy_param { top_k: 2 }", LABELLED, "y per_class"),
    "accuracy_pixels": one("Accuracy", "accuracy_param { ignore_label: 1 top_k: 3 }", PIXELS),
    "argmax": one("ArgMax"),
    "argmax_ties": one("ArgMax", "argmax_param { top_k: 3 out_max_val: true }", {"x:3": SCORES}),
    "argmax_axis": one("ArgMax", "argmax_param { top_k: 2 axis: -2 }"),
    "argmax_values": one("ArgMax", "argmax_param { top_k: 2 axis: 1 out_max_val: true }"),
    "batch_norm": one("BatchNorm", "batch_norm_param { moving_average_fraction: 0.9 }"),
    "batch_norm_global": one("BatchNorm", "batch_norm_param { use_global_stats: true eps: 0.1 }"),
    "batch_norm_local": one("BatchNorm", "batch_norm_param { use_global_stats: false }", SCORES),
    "batch_reindex": one("BatchReindex", "", {"x": MAPS, "i:3": (7,)}),
    "bias": one("Bias", "bias_param { axis: 2 num_axes: -1 }"),
    "bias_bottom": one("Bias", "bias_param { axis: 0 }", {"x": IMAGES, "b": (2, 4)}),
    "bnll": one("BNLL"),
    "concat": one("Concat", "concat_param { axis: -1 }", {"a": IMAGES, "b": (2, 4, 7, 2), "c": IMAGES}),
    "concat_dim": one("Concat", "concat_param { concat_dim: 0 }", PAIR),
    "contrastive": one(
        "ContrastiveLoss", "contrastive_loss_param { margin: 2.5 }", {"a": SCORES, "b": SCORES, "s:2": (6,)}
    ),
    "contrastive_legacy": one(
        "ContrastiveLoss",
        "contrastive_loss_param { margin: 4 legacy_version: true }",
        {"a": SCORES, "b": SCORES, "s:2": (6,)},
    ),
    "conv": conv("num_output: 3 kernel_size: 3"),
    "conv_grouped": conv("num_output: 6 group: 2 kernel_size: 3 stride: 2 pad: 2 dilation: 2 bias_term: false"),
    "conv_hw": conv("num_output: 2 kernel_h: 2 kernel_w: 3 stride_h: 3 stride_w: 1 pad_w: 1"),
    "conv_1d_axis": conv("num_output: 3 kernel_size: 2 axis: 2"),
    "conv_0d": conv("num_output: 3 kernel_size: 1", SCORES),
    "conv_3d": conv("num_output: 3 kernel_size: [2, 3, 2] stride: [1, 2, 3] pad: [0, 1, 1]", VOLUME),
    "conv_two": conv("num_output: 3 kernel_size: 3", PAIR, tops="y z"),
    "crop": one("Crop", "crop_param { axis: 1 offset: [1, 2, 0] }", {"x": IMAGES, "like": (1, 2, 3, 4)}),
    "crop_offset": one("Crop", "crop_param { offset: 1 }", {"x": IMAGES, "like": (1, 2, 3, 4)}),
    "deconv": conv("num_output: 6 group: 2 kernel_size: 3 stride: 2 pad: 1 dilation: 2", kind="Deconvolution"),
    "deconv_3d": conv("num_output: 2 kernel_size: 2 stride: [1, 2, 1]", VOLUME, "Deconvolution"),
    "eltwise_max": one("Eltwise", "eltwise_param { operation: MAX }", {**PAIR, "c": IMAGES}),
    "eltwise_prod": one("Eltwise", "eltwise_param { operation: PROD }", {**PAIR, "c": IMAGES}),
    "eltwise_sum": one("Eltwise", "eltwise_param { coeff: [2, -0.5] }", PAIR),
    "elu": one("ELU", "elu_param { alpha: 0.7 }"),
    "embed": one("Embed", "embed_param { num_output: 3 input_dim: 4 }", {"i:4": SCORES}),
    "euclidean": one("EuclideanLoss", "", PAIR),
    "exp": one("Exp", "exp_param { base: 2 scale: 1.5 shift: -0.5 }"),
    "filter": one("Filter", "", {"a": SCORES, "b": (6, 2, 2), "s:2": (6, 1)}, "y z"),
    "flatten": one("Flatten", "flatten_param { axis: 1 end_axis: -2 }"),
    "hinge": one("HingeLoss", "", LABELLED),
    "hinge_l2": one("HingeLoss", "hinge_loss_param { norm: L2 }", LABELLED),
    "im2col": conv("kernel_h: 2 kernel_w: 3 stride: 2 pad: 1 dilation: [2, 1]", kind="Im2col"),
    "im2col_3d": conv("kernel_size: 2 stride: 2", VOLUME, "Im2col"),
    "infogain": one("InfogainLoss", "loss_param { ignore_label: 2 }", {**PIXELS, "h:3": (1, 1, 5, 5)}),
    "inner_product": one("InnerProduct", "inner_product_param { num_output: 3 }"),
    "inner_product_transposed": one("InnerProduct", "inner_product_param { num_output: 3 axis: 2 transpose: true }"),
    "log": one("Log", "log_param { base: 10 scale: 2 shift: 3 }"),
    "lrn": one("LRN", "lrn_param { local_size: 3 alpha: 2 beta: 0.6 k: 1.5 }"),
    "lrn_within": one("LRN", "lrn_param { local_size: 3 alpha: 2 k: 9 norm_region: WITHIN_CHANNEL }"),
    "lstm": one("LSTM", RECURRENT, STEPS),
    "lstm_static": one("LSTM", RECURRENT, {**STEPS, "static": (3, 2)}),
    "lstm_exposed": one("LSTM", EXPOSED, {**STEPS, "h:2": (1, 3, 5), "c:3": (1, 3, 5)}, "y last_h last_c"),
    "lstm_unit": one("LSTMUnit", "", {"c": (1, 4, 2), "gates": (1, 4, 8), "cont:2": (1, 4)}, "y z"),
    "multinomial": one("MultinomialLogisticLoss", "", {"x+": SCORES, "l:5": (6,)}),
    "mvn": one("MVN"),
    "mvn_mean": one("MVN", "mvn_param { normalize_variance: false across_channels: true }"),
    "pool_max": pool("kernel_size: 3 stride: 2"),
    "pool_max_ties": pool("kernel_size: 3 stride: 2 pad: 2", {"x:3": WIDE}, "y mask"),
    "pool_max_clipped": pool("kernel_size: 2 stride: 3 pad: 1"),
    "pool_max_small": pool("kernel_size: 3 stride: 2", (2, 3, 2, 2)),
    "pool_average": pool("pool: AVE kernel_size: 3 stride: 2"),
    "pool_average_padded": pool("pool: AVE kernel_h: 3 kernel_w: 4 stride_h: 2 stride_w: 3 pad_h: 1 pad_w: 3"),
    "pool_global": pool("pool: AVE global_pooling: true"),
    "power": one("Power", "power_param { power: 1.5 scale: 0.5 shift: 2 }"),
    "power_square": one("Power", "power_param { power: 2 }"),
    "power_cube": one("Power", "power_param { power: 3 scale: -1 }"),
    "power_zero": one("Power", "power_param { power: 0 }"),
    "prelu": in_place("PReLU", ""),
    "prelu_shared": one("PReLU", "prelu_param { channel_shared: true }"),
    "reduction": one("Reduction", "reduction_param { coeff: 2 }"),
    "reduction_asum": one("Reduction", "reduction_param { operation: ASUM axis: 2 }"),
    "reduction_mean": one("Reduction", "reduction_param { operation: MEAN axis: -1 }"),
    "reduction_sumsq": one("Reduction", "reduction_param { operation: SUMSQ axis: 1 }"),
    "relu": one("ReLU"),
    "relu_leaky": one("ReLU", "relu_param { negative_slope: 0.2 }"),
    "reshape": one("Reshape", "reshape_param { shape { dim: [0, 2, -1] } axis: 1 num_axes: 3 }"),
    "reshape_insert": one("Reshape", "reshape_param { shape { dim: 1 } axis: -2 num_axes: 0 }"),
    "rnn": one("RNN", RECURRENT, {**STEPS, "static": (3, 2)}),
    "rnn_exposed": one("RNN", EXPOSED, {**STEPS, "h:2": (1, 3, 5)}, "y last_h"),
    "scale": one("Scale", "scale_param { bias_term: true }"),
    "scale_in_place_middle": in_place("Scale", "scale_param { axis: 1 num_axes: 2 bias_term: true }"),
    "scale_scalar": one("Scale", "scale_param { num_axes: 0 }"),
    "scale_bottom": one("Scale", "scale_param { axis: 1 }", {"x": IMAGES, "s": (4, 7)}),
    "sigmoid": one("Sigmoid"),
    "sigmoid_loss": one("SigmoidCrossEntropyLoss", "", {"x": MAPS, "t:2": MAPS}),
    "sigmoid_loss_valid": one(
        "SigmoidCrossEntropyLoss", "loss_param { ignore_label: 2 normalization: VALID }", {"x": MAPS, "t:3": MAPS}
    ),
    "slice": one("Slice", "slice_param { axis: 2 slice_point: [1, 5] }", tops="y z w"),
    "slice_equal": one("Slice", "slice_param { slice_dim: 3 }", tops="y z"),
    "softmax": one("Softmax", "softmax_param { axis: 2 }"),
    "softmax_loss": one("SoftmaxWithLoss", "", LABELLED),
    "softmax_loss_ignore": one("SoftmaxWithLoss", "loss_param { ignore_label: 3 }", PIXELS),
    "softmax_loss_full": one("SoftmaxWithLoss", "loss_param { ignore_label: 3 normalization: FULL }", PIXELS),
    "softmax_loss_batch": one("SoftmaxWithLoss", "loss_param { normalize: false }", PIXELS),
    "softmax_loss_axis": one(
        "SoftmaxWithLoss", "softmax_param { axis: 3 } loss_param { normalization: NONE }", {"x": MAPS, "l:3": (3, 10)}
    ),
    "split": one("Split", tops="y z"),
    "spp": one("SPP", "spp_param { pyramid_height: 3 }", WIDE),
    "spp_average": one("SPP", "spp_param { pyramid_height: 1 pool: AVE }"),
    "tanh": one("TanH"),
    "threshold": one("Threshold", "threshold_param { threshold: 0.3 }"),
    "tile": one("Tile", "tile_param { axis: 2 tiles: 3 }"),
    "shared_and_blocked": (
        {"x": SCORES},
        layer("InnerProduct", "x", "a", SHARING)
        + layer("InnerProduct", "a", "b", SHARING)
        + layer("Eltwise", "b x", "y", "propagate_down: [true, false]"),
        ["y"],
    ),
}
# Outputs that Caffe gives no gradient.
CONSTANT = {"per_class", "mask", "last_h", "last_c"}
FORWARD_ONLY = {name for name in LAYERS if name.startswith(("accuracy", "argmax", "threshold"))}
ONE_STEP = 'net: "train.prototxt" base_lr: 1 lr_policy: "fixed" max_iter: 1 snapshot_prefix: "s" solver_mode: CPU'


def inputs_of(name):
    return {each: draw(each, shape) for each, shape in LAYERS[name][0].items()}


def deploy_net(name):
    inputs, layers, _ = LAYERS[name]
    return "".join(input_layer(each, shape) for each, shape in inputs.items()) + layers


def parameter(name, shape, learns):
    """Its top is a copy, since some of Caffe's layers would take over a parameter's own gradient."""
    options = f"param {{ lr_mult: {int(learns)} }} parameter_param {{ {dims(shape)} }}"
    return layer("Parameter", "", f"{name}_own", options, name) + layer(
        "Power", f"{name}_own", name, "", f"{name}_copy"
    )


def write_layer_files(folder, name, blob_shapes, output_shapes):
    """Writes the weights, and a solver whose one step subtracts the gradient of a weighted sum of the outputs from the
    inputs and the weights. Returns what they start from."""
    inputs, layers, _ = LAYERS[name]
    start = {each: [array] for each, array in inputs_of(name).items()}
    sign = "+" if name.startswith("batch_norm") else ""
    for each, shapes in blob_shapes.items():
        start[each] = [draw(f"{each}{i}{sign}", shape) for i, shape in enumerate(shapes)]
    net = "".join(parameter(each, shape, ":" not in each or each.startswith("x")) for each, shape in inputs.items())
    net += layers
    for output, shape in output_shapes.items():
        if shape and output not in CONSTANT:
            start[f"{output} factor"] = [draw(output, shape)]
            options = "loss_weight: 1 param { lr_mult: 0 } scale_param { axis: 0 num_axes: -1 }"
            net += layer("Scale", output, f"{output}_term", options, name=f"{output} factor")
        elif not shape and name == "reduction":
            net += layer("Power", output, "term", "loss_weight: 1")
    (folder / "deploy.prototxt").write_text(deploy_net(name))
    (folder / "train.prototxt").write_text(net)
    (folder / "solver.prototxt").write_text(ONE_STEP)
    (folder / "start.caffemodel").write_bytes(caffemodel(start))

    return start


def changes(start, end):
    """What the step took off each blob, by "LAYER.INDEX"."""
    return {
        f"{name}.{i}": before - after
        for name in start
        for i, (before, after) in enumerate(zip(start[name], end[name], strict=True))
        if not name.endswith("factor")
    }


# ---- Solvers ----

SOLVER_NET = (
    layer(
        "Data",
        "",
        "data label",
        'include { phase: TRAIN } data_param { source: "db" backend: LMDB batch_size: 4 }'
        'transform_param { scale: 0.01 mean_file: "mean.binaryproto" }',
    )
    + layer(
        "Data",
        "",
        "data label",
        'include { phase: TEST } data_param { source: "large" backend: LMDB batch_size: 3 }'
        "transform_param { scale: 0.01 crop_size: 5 mean_value: [100, 140] }",
    )
    + layer(
        "Convolution",
        "data",
        "conv",
        "param { lr_mult: 0.5 } convolution_param { num_output: 3 kernel_size: 2 bias_term: false }",
    )
    + layer("BatchNorm", "conv", "conv", "param { lr_mult: 0 decay_mult: 0 }" * 3, "norm")
    + layer("TanH", "conv", "conv", name="tanh")
    + layer(
        "InnerProduct",
        "conv",
        "scores",
        "param { decay_mult: 3 } param { lr_mult: 2 decay_mult: 0 } inner_product_param { num_output: 3 }",
    )
    + layer("Accuracy", "scores label", "accuracy", "include { phase: TEST }")
    + layer("SoftmaxWithLoss", "scores label", "loss", "loss_weight: 2")
)
SOLVERS = {
    "sgd_inv": 'momentum: 0.9 weight_decay: 0.01 lr_policy: "inv" gamma: 0.3 power: 0.75',
    "sgd_l1_step": 'momentum: 0.5 weight_decay: 0.01 regularization_type: "L1" lr_policy: "step" gamma: 0.5 stepsize: 2',
    "sgd_clipped": 'momentum: 0.9 iter_size: 3 clip_gradients: 2 weight_decay: 0.1 lr_policy: "fixed" average_loss: 4',
    "nesterov_multistep": 'type: "Nesterov" momentum: 0.8 lr_policy: "multistep" gamma: 0.3 stepvalue: [2, 5]',
    "adagrad_exp": 'solver_type: ADAGRAD delta: 0.01 lr_policy: "exp" gamma: 0.8',
    "rmsprop_poly": 'type: "RMSProp" rms_decay: 0.9 delta: 0.01 weight_decay: 0.01 lr_policy: "poly" power: 2',
    "adadelta_sigmoid": 'type: "AdaDelta" momentum: 0.9 delta: 0.01 lr_policy: "sigmoid" gamma: 0.5 stepsize: 3',
    "adam_fixed": 'type: "Adam" momentum: 0.9 momentum2: 0.99 delta: 0.01 weight_decay: 0.01 lr_policy: "fixed"',
}


def write_solver_files(folder, name):
    for source, side, count in (("db", 5, 10), ("large", 8, 6)):
        images = draw(f"{source}:256", (count, 2, side, side)).astype(np.uint8)
        write_lmdb(folder / source, map(datum, images, draw("labels:3", count)))
    (folder / "mean.binaryproto").write_bytes(blob(draw("mean:256", (1, 2, 5, 5))))
    weights = {"conv": [draw("conv", (3, 2, 2, 2))], "scores": [draw("scores", (3, 48)) / 4, draw("bias", 3)]}
    (folder / "start.caffemodel").write_bytes(caffemodel(weights))
    (folder / "net.prototxt").write_text(SOLVER_NET)
    (folder / "solver.prototxt").write_text(
        'net: "net.prototxt" base_lr: 0.05 max_iter: 6 snapshot: 3 snapshot_prefix: "s" test_iter: 2 test_interval: 3 '
        f"display: 5 solver_mode: CPU {SOLVERS[name]}"
    )


def logged_numbers(log):
    """The losses and rates of iterations 0 and 5, and every output, in order."""
    pattern = r"(?:Iteration [05]\b.*, (?:loss|lr)|(?:Train|Test) net output #\d+: \w+) = (\S+)"
    return [float(each) for each in re.findall(pattern, log)]
