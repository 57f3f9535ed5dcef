"""Each layer and loss agrees with PyTorch, in value and in every gradient."""

import numpy as np

from comparison import as_test_case, both_sides, check, copy_weights, normal, tenon, torch

nn, F = torch.nn, torch.nn.functional
fn, layers, losses = tenon.functional, tenon.layers, tenon.losses
CASES = {}


def function(name, ours, theirs, *inputs):
    def case(dtype):
        our_inputs, their_inputs, *reals = both_sides(inputs, dtype)
        check(dtype, ours(*our_inputs), theirs(*their_inputs), *reals)

    CASES[name] = case


def layer(name, ours, module, given, call=lambda module, x: module(x)):
    """A layer named "it", whose parameters must have the module's names and shapes."""

    def case(dtype):
        (x,), (their_x,), our_reals, their_reals = both_sides([given], dtype)
        params, holder = tenon.Params(), nn.ModuleDict({"it": module})
        y = ours(params, "it", x)
        for at, (key, array) in enumerate(params.items()):
            if params.learns(key):
                array.write(normal(*array.shape, seed=at) / 2)
        copy_weights(params, holder)
        names, weights = zip(*holder.named_parameters(), strict=True)
        check(dtype, y, call(module, their_x), our_reals + [params[key] for key in names], [*their_reals, *weights])

    CASES["layer_" + name] = case


def options(target, *fixed, **chosen):
    return lambda *inputs: target(*inputs, *fixed, **chosen)


# Activations, at their corners and far from them
SPREAD = np.concatenate([3 * normal(40), [0, 6, -6, 0.5, 90, -90]]).astype(np.float32).astype(float).reshape(2, 23)
for name in ("relu", "relu6", "gelu", "silu"):
    function(name, getattr(fn, name), getattr(F, name), SPREAD)
function("softplus", fn.softplus, options(F.softplus, threshold=500), SPREAD)
function("leaky_relu", options(fn.leaky_relu, 0.2), options(F.leaky_relu, 0.2), SPREAD)
function("elu", options(fn.elu, 1.5), options(F.elu, 1.5), SPREAD)
function("sigmoid", tenon.sigmoid, torch.sigmoid, SPREAD)
function("tanh", tenon.tanh, torch.tanh, SPREAD)
function("scaled_tanh", fn.scaled_tanh, lambda x: 1.7159 * torch.tanh(0.66667 * x), SPREAD)
function("threshold", options(fn.threshold, 0.5, -2), options(F.threshold, 0.5, -2), SPREAD)
function("softmax", fn.softmax, options(F.softmax, -1), SPREAD)
function("softmax_middle", options(fn.softmax, 1), options(F.softmax, 1), (2, 5, 3))
function("log_softmax", options(fn.log_softmax, 0), options(F.log_softmax, 0), SPREAD)
function("prelu_shared", fn.prelu, F.prelu, (2, 3, 5), (1,))
layer("prelu", layers.prelu, nn.PReLU(3), (2, 3, 5, 4))

# Linear maps
layer("dense", options(layers.dense, 7), nn.Linear(5, 7), (3, 5))
layer("dense_sequence", options(layers.dense, 7, False), nn.Linear(5, 7, bias=False), (3, 2, 5))
function("dense_vector", fn.dense, F.linear, (5,), (3, 5), (3,))
layer("embedding", options(layers.embedding, 7, 5), nn.Embedding(7, 5), np.array([[0, 6, 2], [2, 2, 5]]))
function(
    "scale_bias_middle", fn.scale_bias, lambda x, a, b: x * a[..., None] + b[..., None], (2, 3, 4, 5), (3, 4), (3, 4)
)
layer(
    "scale_bias",
    layers.scale_bias,
    nn.BatchNorm1d(3, track_running_stats=False),
    (2, 3, 4),
    lambda m, x: x * m.weight[:, None] + m.bias[:, None],
)
GEOMETRIES = {
    "1d": ((2, 4, 11), 3, {"stride": 2, "padding": 1}),
    "2d": ((2, 4, 7, 9), 3, {"padding": 1}),
    "2d_uneven": ((3, 4, 11, 7), (3, 2), {"stride": (2, 3), "padding": (2, 0), "dilation": (2, 1), "groups": 2}),
    "2d_depthwise": ((2, 6, 7, 7), 3, {"stride": 2, "padding": 1, "groups": 6, "bias": False}),
    "3d": ((2, 2, 5, 4, 7), (2, 3, 3), {"stride": (1, 1, 2), "padding": (0, 1, 1)}),
}
for name, (shape, kernel, chosen) in GEOMETRIES.items():
    forward, backward = (getattr(nn, f"{kind}{len(shape) - 2}d") for kind in ("Conv", "ConvTranspose"))
    layer("conv_" + name, options(layers.conv, 6, kernel, **chosen), forward(shape[1], 6, kernel, **chosen), shape)
    wider = {**chosen, "output_padding": 1} if chosen.get("stride") == 2 else chosen
    layer(
        "conv_transpose_" + name,
        options(layers.conv_transpose, 6, kernel, **wider),
        backward(shape[1], 6, kernel, **wider),
        shape,
    )

# Pooling and resizing
POOLS = {
    "plain": ((2, 3, 7, 9), 2, None, 0, False),
    "overlapping": ((2, 3, 7, 8), 3, 2, 1, False),
    "rounded_up": ((2, 3, 8, 6), (3, 2), (2, 3), (1, 1), True),
    "last_window_dropped": ((2, 3, 5), 2, 2, 1, True),
    "wider_than_input": ((2, 3, 2), 3, 2, 0, True),
    "3d": ((1, 2, 5, 6, 7), 3, 2, 1, True),
}
for name, (shape, window, stride, padding, up) in POOLS.items():
    chosen, suffix = {"stride": stride, "padding": padding}, f"_pool{len(shape) - 2}d"
    their_max, their_avg = (
        options(getattr(F, kind + suffix), window, ceil_mode=up, **chosen) for kind in ("max", "avg")
    )
    function("max_pool_" + name, options(fn.max_pool, window, round_up=up, **chosen), their_max, shape)
    function("avg_pool_" + name, options(fn.avg_pool, window, round_up=up, **chosen), their_avg, shape)
    function(
        "avg_pool_unpadded_" + name,
        options(fn.avg_pool, window, round_up=up, exclude_padding=True, **chosen),
        options(getattr(F, "avg" + suffix), window, ceil_mode=up, count_include_pad=False, **chosen),
        shape,
    )
function(
    "max_pool_dilated", options(fn.max_pool, 2, stride=1, dilation=2), options(F.max_pool2d, 2, 1, 0, 2), (2, 2, 5, 6)
)
function("max_pool_ties", options(fn.max_pool, 2), options(F.max_pool2d, 2), np.round(normal(2, 2, 6, 6)))
function("global_max_pool", fn.global_max_pool, options(F.adaptive_max_pool2d, 1), (2, 3, 5, 7))
function("global_avg_pool", fn.global_avg_pool, options(F.adaptive_avg_pool3d, 1), (2, 3, 2, 5, 3))
for name, size in {"even": (3, 7), "uneven": (4, 3), "larger": (11, 1), "same": (6, 7)}.items():
    for kind in ("max", "avg"):
        ours, theirs = getattr(fn, f"adaptive_{kind}_pool"), getattr(F, f"adaptive_{kind}_pool2d")
        function(f"adaptive_{kind}_pool_{name}", options(ours, size), options(theirs, size), (2, 3, 6, 7))
for name, size in {"whole": (6, 15), "uneven": (7, 8), "smaller": (1, 3)}.items():
    function("nearest_" + name, options(fn.upsample, size), options(F.interpolate, size), (2, 2, 3, 5))
    for mode in ("linear", "linear_corners"):
        theirs = options(F.interpolate, size, mode="bilinear", align_corners=mode != "linear")
        function(f"{mode}_{name}", options(fn.upsample, size, mode), theirs, (2, 2, 3, 5))
function("trilinear", options(fn.upsample, 5, "linear"), options(F.interpolate, 5, mode="trilinear"), (1, 2, 2, 3, 4))

# Normalisation
layer("batch_norm", layers.batch_norm, nn.BatchNorm2d(3), (4, 3, 5, 7))
layer("batch_norm_flat", layers.batch_norm, nn.BatchNorm1d(5), (7, 5))
function("rms_norm", options(fn.rms_norm, axis=1), lambda x, w: F.rms_norm(x, (3, 5), w, 1e-5), (2, 3, 5), (3, 5))
layer("layer_norm", layers.layer_norm, nn.LayerNorm(7), (2, 3, 7))
layer("group_norm", options(layers.group_norm, 2), nn.GroupNorm(2, 6), (3, 6, 5, 3))
function(
    "layer_norm_two_axes", options(fn.layer_norm, axis=1), lambda x, w: F.layer_norm(x, (3, 5), w), (2, 3, 5), (3, 5)
)
function(
    "batch_norm_given",
    lambda x, w, b: fn.batch_norm(x, tenon.array([1, -2, 0], x.dtype), tenon.array([2, 0.5, 1], x.dtype), w, b),
    lambda x, w, b: F.batch_norm(x, x.new_tensor([1, -2, 0]), x.new_tensor([2, 0.5, 1]), w, b),
    *[(2, 3, 5), (3,), (3,)],
)
for size in (4, 5):
    ours, theirs = (options(side.local_response_norm, size, 0.3, 0.75, 2) for side in (fn, F))
    function(f"local_response_norm_{size}", ours, theirs, (2, 7, 3, 3))
function(
    "mean_variance_norm",
    options(fn.mean_variance_norm, (2, 3), 0.01),
    lambda x: (x - x.mean((2, 3), keepdim=True)) / (x.std((2, 3), correction=0, keepdim=True) + 0.01),
    (2, 3, 5, 4),
)


def masked_batch_norm(x):
    params = tenon.Params()
    params.begin(True, mask=[1, 1, 1, 0, 0])
    return layers.batch_norm(params, "it", x)[:3]


function("batch_norm_masked", masked_batch_norm, lambda x: F.batch_norm(x[:3], None, None, training=True), (5, 3, 4))


# Sequences
def our_lstm(x, hidden, cell, *weights):
    y, state = fn.lstm(x, weights, (hidden, cell))
    return tenon.concat([y, state[0][None], state[1][None]])


def their_lstm(x, hidden, cell, *weights):
    return torch.cat(torch.lstm(x, (hidden[None], cell[None]), weights, len(weights) == 4, 1, 0, False, False, False))


def our_gru(x, hidden, *weights):
    y, last = fn.gru(x, weights, hidden)
    return tenon.concat([y, last[None]])


def their_gru(x, hidden, *weights):
    return torch.cat(torch.gru(x, hidden[None], weights, len(weights) == 4, 1, 0, False, False, False))


def their_attention(query, key, value, mask=None, causal=False):
    heads = [x.unflatten(2, (2, -1)).transpose(1, 2) for x in (query, key, value)]
    return F.scaled_dot_product_attention(*heads, mask, is_causal=causal).transpose(1, 2).flatten(2)


def their_self_attention(module, x):
    return module(x, x, x, attn_mask=torch.ones(5, 5, dtype=torch.bool).triu(1))[0]


layer("lstm", lambda *given: layers.lstm(*given, 5)[0], nn.LSTM(3, 5), (7, 2, 3), lambda module, x: module(x)[0])
layer("gru", lambda *given: layers.gru(*given, 5)[0], nn.GRU(3, 5), (7, 2, 3), lambda module, x: module(x)[0])
function("lstm_state", our_lstm, their_lstm, (3, 2, 4), (2, 3), (2, 3), (12, 4), (12, 3))
function("gru_state", our_gru, their_gru, (3, 2, 4), (2, 3), (9, 4), (9, 3), (9,), (9,))
layer(
    "attention",
    options(layers.attention, 2, True),
    nn.MultiheadAttention(6, 2, batch_first=True),
    (3, 5, 6),
    their_self_attention,
)
QKV = (2, 3, 6), (2, 5, 6), (2, 5, 4)
ONE_QUERY_BLIND = np.array([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 1, 0, 0, 0]], bool)
function("attention_cross", options(fn.attention, 2), their_attention, *QKV)
function("attention_causal", options(fn.attention, 2, causal=True), options(their_attention, causal=True), *QKV)
for name, mask in {"bool": ONE_QUERY_BLIND, "added": (2, 1, 3, 5)}.items():
    function(f"attention_{name}_mask", lambda q, k, v, m: fn.attention(q, k, v, 2, m), their_attention, *QKV, mask)

# Losses
LABELS, MAP_LABELS = np.array([4, 0, 2, 2, 1, 0, 3]), np.array([[0, 2, -100], [1, -100, 2]])
CLASS_WEIGHTS, MASK = np.array([0.5, 2, 1, 0.25, 3]), np.array([1, 1, 1, 1, 0, 0, 0])
PROBABILITIES = np.abs(normal(7, 5)) / 4
for reduction in ("mean", "sum", "none"):
    pairs = {
        "binary_cross_entropy": (losses.binary_cross_entropy, F.binary_cross_entropy_with_logits),
        "squared": (losses.squared, F.mse_loss),
        "l1": (losses.l1, F.l1_loss),
        "huber": (losses.huber, F.huber_loss),
    }
    for name, sides in pairs.items():
        targets = np.abs(normal(2, 23)) / 4
        function(f"{name}_{reduction}", *(options(side, reduction=reduction) for side in sides), SPREAD, targets)
    sides = (options(side.cross_entropy, reduction=reduction) for side in (losses, F))
    function("cross_entropy_" + reduction, *sides, (7, 5), LABELS)
function("huber_narrow", options(losses.huber, 0.3), options(F.huber_loss, delta=0.3), (5, 3), (5, 3))
function("cross_entropy_large", losses.cross_entropy, F.cross_entropy, SPREAD, np.array([0, 22], np.uint8))
function(
    "cross_entropy_maps", options(losses.cross_entropy, ignored_label=-100), F.cross_entropy, (2, 3, 3), MAP_LABELS
)
for name, labels, ignored in (("labels", LABELS, 2), ("probabilities", PROBABILITIES, -100)):
    function(
        "cross_entropy_everything_" + name,
        lambda x, y, ignored=ignored: losses.cross_entropy(
            x, y, class_weights=tenon.array(CLASS_WEIGHTS, x.dtype), smoothing=0.1, ignored_label=ignored
        ),
        options(F.cross_entropy, torch.tensor(CLASS_WEIGHTS), label_smoothing=0.1, ignore_index=ignored),
        *[(7, 5), labels],
    )
function(
    "cross_entropy_masked",
    options(losses.cross_entropy, weights=MASK),
    lambda x, y: F.cross_entropy(x[:4], y[:4]),
    (7, 5),
    LABELS,
)
function("squared_masked", options(losses.squared, weights=MASK), lambda x, y: F.mse_loss(x[:4], y[:4]), (7, 5), (7, 5))
function("all_masked", options(losses.squared, weights=0 * MASK), lambda x, y: 0 * (x + y).sum(), (7, 5), (7, 5))
function("hinge", losses.hinge, F.multi_margin_loss, (7, 5), LABELS)
function("hinge_squared", options(losses.hinge, True), options(F.multi_margin_loss, 2), (7, 5), LABELS)


def their_contrastive(a, b, similar):
    distance = (a - b).norm(dim=1)
    return (torch.where(similar != 0, distance, F.relu(3 - distance)) ** 2).mean() / 2


def their_ensemble_loss(logits, labels):
    return sum(F.cross_entropy(member, labels) for member in logits.unbind(2))


function("contrastive", options(losses.contrastive, 3), their_contrastive, (7, 5), (7, 5), MASK)
function(
    "contrastive_equal_rows", options(losses.contrastive, 3), their_contrastive, PROBABILITIES, PROBABILITIES, MASK
)
function("ensemble_loss", losses.ensemble, their_ensemble_loss, (7, 5, 3), LABELS)
function("ensemble_average", layers.ensemble_average, lambda x: x.softmax(1).mean(2).log(), (7, 5, 3))

AgainstPyTorch = as_test_case(
    CASES, ["layer_batch_norm", "max_pool_overlapping", "gru_state", "cross_entropy_masked", "attention_causal"]
)
