"""Ways of using PyTorch that go around its operators: pickles, checkpointing, transforms and compiled steps."""

import functools
import io
import os
import pickle
import re

import pytest

os.environ["TENON_DEVICE"] = "host"
torch = pytest.importorskip("torch")
pytest.importorskip("tenon.torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
flop_counter = pytest.importorskip("torch.utils.flop_counter")
nn, F, forward_ad = torch.nn, torch.nn.functional, torch.autograd.forward_ad
pytestmark = pytest.mark.filterwarnings("ignore::tenon.torch.ocl.FallbackWarning")


def ocl(values):
    return torch.tensor(values).to("ocl")


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_draws_the_same_dropout_again(reentrant):
    x = torch.ones(64, device="ocl", requires_grad=True)
    y = checkpoint(F.dropout, x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(y, x.grad) and 0 < y.count_nonzero() < 64


def plain_gradients(x, weight, bias):
    y = F.linear(x, weight, bias)
    return y, *torch.autograd.grad(y.square().sum(), [each for each in (x, weight, bias) if each.requires_grad])


def with_autocast(x, weight, bias):
    with torch.autocast(x.device.type, torch.bfloat16):
        return plain_gradients(x, weight, bias)


def with_a_frozen_weight(x, weight, bias):
    return plain_gradients(x, weight.detach(), bias)


def with_only_a_bias(x, weight, bias):
    return plain_gradients(x.detach()[0, 0], weight.detach(), bias)


def twice(x, weight, bias):
    (slope,) = torch.autograd.grad(F.linear(x, weight, bias).tanh().sum(), x, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), (x, weight, bias))


def with_autocast_and_a_changed_input(x, weight, bias):
    with torch.autocast(x.device.type, torch.bfloat16):
        h = x.clone()
        h[..., :4] += F.linear(h, weight, bias)
    h.sum().item()
    return torch.autograd.grad(h.square().sum(), (x, weight, bias))


def with_autocast_twice(x, weight, bias):
    with torch.autocast(x.device.type, torch.bfloat16):
        y = F.linear(x, weight, bias)
    (slope,) = torch.autograd.grad(y.float().sin().sum(), weight, create_graph=True)
    return torch.autograd.grad(slope.sum(), (x, weight, bias))


def vectorised(x, weight, bias):
    return torch.autograd.functional.jacobian(F.linear, (x, weight, bias), vectorize=True)


def forward_mode(x, weight, bias):
    return torch.func.jvp(lambda x: F.linear(x, weight, bias), (x.detach(),), (torch.ones_like(x),))


def changed_in_place(x, weight, _bias):
    return torch.autograd.grad(F.linear(x, weight).relu_().sum(), (x, weight))


@pytest.mark.parametrize(
    "use",
    [
        plain_gradients,
        with_autocast,
        with_a_frozen_weight,
        with_only_a_bias,
        twice,
        with_autocast_and_a_changed_input,
        with_autocast_twice,
        vectorised,
        forward_mode,
        changed_in_place,
    ],
)
def test_a_linear_layer_is_one_operator_and_still_acts_as_its_parts(use):
    torch.manual_seed(0)
    inputs = [torch.randn(shape) for shape in ((2, 3, 5), (4, 5), (4,))]
    expected, found = (use(*(x.to(device, copy=True).requires_grad_() for x in inputs)) for device in ("cpu", "ocl"))
    tolerance = 0.1 if "autocast" in use.__name__ else 1e-4  # bf16's last place, in gradients of about 20
    torch.testing.assert_close([x.cpu() for x in found], list(expected), rtol=tolerance / 4, atol=tolerance)
    if use is plain_gradients:
        assert found[0].grad_fn.name() == "_LinearBackward"


def test_pickles_and_the_legacy_format():
    x = torch.arange(6.0).reshape(2, 3)
    copies = [pickle.loads(pickle.dumps(x.to("ocl")))]
    for device in ("cpu", "ocl"):
        file = io.BytesIO()
        torch.save(x.to(device), file, _use_new_zipfile_serialization=False)
        copies.append(torch.load(io.BytesIO(file.getvalue()), map_location="ocl", weights_only=False))
    assert all(each.device.type == "ocl" and torch.equal(each.cpu(), x) for each in copies)
    assert pickle.loads(pickle.dumps(torch.Generator().manual_seed(5))).initial_seed() == 5


def through_the_host(x):
    return torch.empty_like(x).copy_(torch.empty(4).copy_(x) + 1)


@pytest.mark.parametrize(
    "function",
    [lambda x: torch.fft.rfft(x).abs(), lambda x: x * x[0].item(), lambda x: x[x > 2].sum(), through_the_host],
    ids=["fallback", "item", "mask", "copy"],
)
def test_a_compiled_graph_keeps_nothing_that_the_host_computed(function):
    compiled = torch.compile(function, backend="tenon", fullgraph=True)
    for x in torch.arange(12.0).reshape(3, 4):
        torch.testing.assert_close(compiled(x.to("ocl")).cpu(), function(x))


def test_a_compiled_graph_draws_anew_on_the_host_and_needs_no_backend_named():
    noisy = torch.compile(lambda x: x + torch.randn(2).to(x.device))
    assert len({tuple(noisy(ocl([0.0, 0.0])).tolist()) for _ in range(3)}) == 3


def test_a_compiled_graph_gives_a_tensor_new_data_each_time():
    average = ocl([0.0, 8.0])

    @torch.compile(backend="tenon")
    def update(x):
        average.data = (average + x) / 2
        return average * 1

    for _ in range(3):
        update(ocl([8.0, 0.0]))
    assert average.tolist() == [7, 1]


def test_what_runs_between_graphs_is_not_compiled():
    def step(layer, x):
        y = layer(x[x > 0])
        y.square().sum().backward()
        return layer.weight.grad * y.tolist()[0]

    results, files = [], set()

    def note(graph, _examples):
        files.update(re.findall(r'File "(.*?)"', "".join(node.stack_trace or "" for node in graph.graph.nodes)))
        return graph

    for device in ("ocl", "cpu"):
        torch.manual_seed(0)
        layer, x = nn.Linear(2, 2).to(device), torch.tensor([1.0, -1.0, 2.0], device=device)
        results.append(torch.compile(step, backend=note)(layer, x))
    torch.testing.assert_close(*results, check_device=False)
    assert files - {nn.modules.linear.__file__} == {__file__}


def test_compiled_checkpointing_keeps_its_dropout_and_gives_sparse_gradients():
    table = nn.Embedding(1, 64, sparse=True).to("ocl")
    noisy = torch.compile(lambda i: checkpoint(lambda x: F.dropout(x.exp()), table(i), use_reentrant=False))
    results = [noisy(ocl([0])) for _ in range(3)]
    results[2].sum().backward()
    torch.testing.assert_close(table.weight.grad.to_dense(), results[2])
    assert not torch.equal(results[1], results[2])


def test_a_compiled_optimiser():
    def train(device, wrap):
        weight = nn.Parameter(torch.ones(2, device=device))
        optimizer = torch.optim.Adam([weight], 0.1)
        step = wrap(lambda: optimizer.step())
        for _ in range(4):
            optimizer.zero_grad()
            weight.square().sum().backward()
            step()
        return weight.detach().cpu()

    torch.testing.assert_close(train("ocl", torch.compile(backend="tenon")), train("cpu", lambda step: step))


def gradient_through_an_lstm(x):
    torch.manual_seed(0)
    net = nn.LSTM(4, 3).to(x.device)
    with torch.backends.mkldnn.flags(enabled=False):
        return torch.func.grad(lambda x: net(x)[0].sum())(x[0])


@pytest.mark.parametrize(
    "function",
    [
        torch.func.grad(lambda x: F.scaled_dot_product_attention(x, x, x).square().sum()),
        gradient_through_an_lstm,
        lambda x: F.scaled_dot_product_attention(x, x, x).view(4, 3, 4),
        lambda x: torch.complex(x, x).conj().imag * 1,
        lambda x: nn.LazyBatchNorm2d().to(x.device)(x),
        lambda x: x.softmax(1) if x.is_cpu else nn.DataParallel(nn.Softmax(1))(x),
    ],
    ids=["func.grad of attention", "func.grad of LSTM", "a view of attention", "negated views", "lazy", "DataParallel"],
)
def test_agrees_with_the_cpu(function):
    x = torch.randn(2, 2, 3, 4, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(function(x.to("ocl")).cpu(), function(x))


def with_each_default_type(device):
    results = []
    try:
        for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.float32):
            torch.set_default_dtype(dtype)
            results += [torch.ones(2, device=device), torch.arange(3, device=device) / 3]
    finally:
        torch.set_default_dtype(torch.float32)
    return results


def with_equal_numbers_of_two_types(device):
    return [torch.arange(end, device=device) for end in (7, 7.0)] + [
        torch.arange(2.0**24, 2.0**24 + 3, dtype=torch.int64, device=device)
    ]


def with_numbers_that_no_byte_holds(device):
    x = torch.tensor([0, 44, 45, 255], dtype=torch.uint8, device=device)
    return x > 300, x == -1, torch.tensor(300, device=device) < x, x.int() > 2**32 + 44, x > 44.5


def with_lists_that_share_tensors(device):
    a, b = torch.arange(3.0, device=device), torch.ones(3, device=device)
    torch._foreach_add_([a, a], 1)
    torch._foreach_add_([a, b], [b, a], alpha=2)
    torch._foreach_mul_([a[:2], a[1:]], [2.0, 3.0])
    return a, b


def with_gradients_enabled_in_inference(device):
    layer, gru, x = nn.Linear(3, 3).to(device), nn.GRU(3, 2).to(device), torch.randn(2, 1, 3).to(device)
    with torch.inference_mode(), torch.enable_grad():
        return gru(layer(x * 2))


def with_features_from_inference(device):
    layer = nn.Linear(3, 2).to(device)
    with torch.inference_mode():
        features = torch.arange(6.0, device=device).reshape(2, 3)
    with torch.autocast(device, torch.bfloat16):
        return torch.autograd.grad(layer(features).sum(), layer.weight)


class Blocked(torch.autograd.Function):
    forward = staticmethod(lambda _context, x: x.clone())
    backward = staticmethod(lambda _context, _slope: None)


def with_no_gradient_arriving(device):
    layer = nn.Linear(3, 3).to(device)
    x = layer(torch.ones(1, 1, 2, 3, device=device))
    Blocked.apply(F.scaled_dot_product_attention(x, x, x)).sum().backward()
    return layer.weight.grad is None


def with_other_derivatives_of_whole_layers(device):
    gru, x = nn.GRU(3, 2).to(device), torch.randn(1, 1, 2, 3).to(device)
    jacobian = torch.autograd.functional.jacobian(lambda x: F.scaled_dot_product_attention(x, x, x), x, vectorize=True)
    with forward_ad.dual_level():
        return jacobian, forward_ad.unpack_dual(gru(forward_ad.make_dual(x[0], x[0]))[0]).tangent


def with_a_gradient_penalty_through_recurrent_layers(device):
    net = nn.ModuleList([nn.GRU(3, 2, bidirectional=True), nn.LSTM(4, 2, bias=False)]).to(device)
    x = torch.randn(3, 2, 3).to(device).requires_grad_()
    y, (_, cell) = net[1](net[0](x)[0])
    (slope,) = torch.autograd.grad(y.sum() + cell.sum(), x, create_graph=True)
    jacobian = torch.autograd.functional.jacobian(lambda x: net[0](x)[1], x, vectorize=True)
    return jacobian, torch.autograd.grad(y.sum() + slope.norm(), list(net.parameters()))


def with_sparse_gradients(device):
    kinds = [functools.partial(torch.optim.SGD, momentum=0.5), torch.optim.SparseAdam, torch.optim.Adagrad]
    tables = [table(6, 2, sparse=True).to(device) for table in (nn.EmbeddingBag, nn.Embedding, nn.Embedding)]
    for kind, table in zip(kinds, tables, strict=True):
        optimizer = kind(table.parameters(), lr=0.1)
        for words in torch.randint(5, (3, 2, 2, 3)).to(device):
            optimizer.zero_grad()
            (table(words[0]) * table(words[1])).sum().backward()
            optimizer.step()
    return [table.weight for table in tables]


def with_a_sparse_graph(device):
    edges = torch.sparse_coo_tensor(torch.randint(4, (2, 9)), torch.randn(9), (4, 4), check_invariants=True).to(device)
    x = torch.randn(4, 3).to(device).requires_grad_()
    y = torch.sparse.mm(edges, edges.t() @ x)
    return y, torch.autograd.grad(y.square().sum(), x), (edges + edges * 2).to_dense(), edges.coalesce().values()


def with_views_of_results(device):
    x = torch.randn(2, 3, 4, 6).to(device)
    normed = nn.BatchNorm1d(6).to(device)(x[0].transpose(1, 2))
    return normed.view(3, -1), F.scaled_dot_product_attention(*x.chunk(3, -1)).view(6, -1)


def with_totals_on_the_host(device):
    x, total, factors = torch.arange(3.0, device=device), torch.tensor(1.0), [torch.ones(()), torch.ones(3)]
    total += x.sum()
    torch._foreach_mul_([x, factors[0]], 2)
    torch._foreach_copy_(factors[1:], [x])
    return total, factors, torch._foreach_max([x, -x])


def with_operators_that_autocast_leaves(device):
    x = torch.randn(3, 3).to(device)
    with torch.autocast(device, torch.bfloat16):
        return torch.mm(x, x, out=torch.empty_like(x)), torch.bmm(x[None], x[None], out=x.new_empty(0))


def with_whole_logarithms(device):
    twos, tens = (
        torch.tensor([float(base**n) for n in range(count)]).to(device) for base, count in ((2, 40), (10, 10))
    )
    return twos.log2().floor(), twos.log2().ceil(), tens.log10().floor(), tens.log10().ceil()


def with_limited_norms(device):
    table = nn.Embedding(5, 4, max_norm=1.5).to(device)
    layers = [nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 3, 2), dim=dim) for dim in (0, 2)]
    net = nn.Sequential(table, *layers).to(device)
    net(torch.tensor([[1, 3, 1]], device=device)).square().sum().backward()
    return table.weight, [each.grad for each in net.parameters()]


@pytest.mark.parametrize(
    "use",
    [
        with_each_default_type,
        with_equal_numbers_of_two_types,
        with_numbers_that_no_byte_holds,
        with_lists_that_share_tensors,
        with_gradients_enabled_in_inference,
        with_features_from_inference,
        with_no_gradient_arriving,
        with_other_derivatives_of_whole_layers,
        with_a_gradient_penalty_through_recurrent_layers,
        with_sparse_gradients,
        with_a_sparse_graph,
        with_views_of_results,
        with_totals_on_the_host,
        with_operators_that_autocast_leaves,
        with_whole_logarithms,
        with_limited_norms,
    ],
)
def test_only_the_name_of_the_device_changes(use):
    results = []
    for device in ("ocl", "cpu"):
        torch.manual_seed(0)
        with torch.ocl.strict():
            results.append(use(device))
    torch.testing.assert_close(*results, check_device=False)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_tensor_like_one_on_the_device_is_made_where_it_is_asked_for(device):
    x = ocl([1.0, 2.0])
    makers = [functools.partial(f, x) for f in (torch.zeros_like, torch.ones_like, torch.empty_like, torch.randn_like)]
    makers += [functools.partial(torch.full_like, x, 3), functools.partial(x.new_full, (2,), 3)]
    makers += [functools.partial(f, 2) for f in (x.new_zeros, x.new_ones, x.new_empty)]
    with torch.ocl.strict():
        assert {make(device=device).device.type for make in makers} == {device}
    assert torch.full_like(x, 3, device="cpu").tolist() == [3, 3]


@pytest.mark.parametrize(
    ("mode", "wrap"),
    [(torch.no_grad, nn.Identity()), (torch.inference_mode, nn.Identity()), (torch.no_grad, torch.compile)],
)
def test_a_loop_that_only_adds_up_results_runs_in_pieces_that_repeat(mode, wrap):
    torch.manual_seed(0)
    net, batches = nn.Sequential(*[nn.Linear(2, 2), nn.Tanh()] * 2), torch.randn(100, 3, 2)
    expected, runs = net(batches).sum(), torch.ocl.report().runs
    run = wrap(net.to("ocl"))
    with mode():
        total = sum(run(x.to("ocl")).sum() for x in batches)
    torch.testing.assert_close(total.cpu(), expected)
    planned = [each.operators for each in torch.ocl.report().compilations if each.run > runs]
    assert len(planned) <= 6 < torch.ocl.report().runs - runs
    runs = torch.ocl.report().runs
    sum(run(x.to("ocl")).sum() for x in batches[:20]).backward()
    assert torch.ocl.report().runs == runs
    torch.ocl.synchronize()


def test_events_time_the_work_between_them():
    start, end, side = torch.ocl.Event(enable_timing=True), torch.ocl.Event(enable_timing=True), torch.ocl.Stream()
    start.record()
    runs = torch.ocl.report().runs
    with torch.ocl.stream(side):
        x = ocl([1.0, 2.0]) * 2
    torch.ocl.current_stream().wait_stream(side)
    x.record_stream(side)
    side.record_event(end)
    assert torch.ocl.report().runs == runs + 1 and start.elapsed_time(end) > 0 and x.tolist() == [2, 4]
    with pytest.raises(RuntimeError, match="enable_timing"):
        start.elapsed_time(side.record_event())


def test_a_limit_beyond_the_range_of_bytes_limits_nothing():
    x = ocl([0, 44, 255]).byte()
    assert x.clamp(-1, 256).tolist() == x.clamp_max(300).tolist() == x.clamp_min(-1).tolist() == [0, 44, 255]


@pytest.mark.parametrize("bad", [[0.5, float("nan")], [1.0, -0.5], [1.0, float("inf")], [0.0, 0.0]])
@pytest.mark.parametrize(("count", "replacement"), [(1, False), (2, False), (3, True)])
def test_multinomial_refuses_what_are_no_probabilities(bad, count, replacement):
    with pytest.raises(IndexError, match="multinomial"):
        torch.multinomial(ocl([[0.5, 0.5], bad]), count, replacement).cpu()
    assert torch.multinomial(ocl([0.0, 2.0]), count, replacement)[0].item() == 1


def test_the_operations_of_attention_are_counted_as_for_cuda():
    shapes = (2, 3, 5, 8), (2, 3, 7, 8), (2, 3, 7, 4)
    with flop_counter.FlopCounterMode(display=False) as counter:
        y = F.scaled_dot_product_attention(*(torch.ones(shape, device="ocl", requires_grad=True) for shape in shapes))
        y.sum().backward()
    expected = flop_counter.sdpa_flop_count(*shapes) + flop_counter.sdpa_backward_flop_count(y.shape, *shapes)
    assert counter.get_total_flops() == expected


def test_safetensors_loads_to_the_device(tmp_path):
    safetensors, x = pytest.importorskip("safetensors.torch"), torch.arange(3.0)
    safetensors.save_file({"x": x}, tmp_path / "x.safetensors")
    for device, kind in (("ocl:0", "ocl"), ("cpu", "cpu")):
        loaded = safetensors.load_file(tmp_path / "x.safetensors", device=device)["x"]
        assert loaded.device.type == kind and torch.equal(loaded.cpu(), x)


def test_a_pretrained_model_looks_for_no_kernels_on_the_hub(tmp_path):
    transformers, tokens = pytest.importorskip("transformers"), torch.tensor([[1, 2, 3]])
    pytest.importorskip("accelerate")
    sizes = {"vocab_size": 4, "hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1}
    model = transformers.LlamaModel(transformers.LlamaConfig(num_attention_heads=1, **sizes))
    model.save_pretrained(tmp_path)
    loaded = transformers.LlamaModel.from_pretrained(tmp_path, device_map="ocl").train()
    torch.testing.assert_close(loaded(tokens.to("ocl"))[0].cpu(), model(tokens)[0])


class Noisy(nn.Linear):
    def forward(self, x):
        return {"loss": super().forward(F.dropout(x)).square().mean()}


def test_a_resumed_trainer_goes_on_with_the_same_random_numbers(tmp_path):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("accelerate")

    def trained(start):
        torch.manual_seed(0)
        model, rows = Noisy(16, 1), [{"x": x} for x in torch.randn(32, 16)]
        options = {"max_steps": 4, "save_steps": 2, "learning_rate": 0.1, "report_to": [], "disable_tqdm": True}
        transformers.Trainer(model, transformers.TrainingArguments(tmp_path, **options), None, rows).train(start)
        return model.weight

    whole = trained(None)
    assert whole.device.type == "ocl" and torch.equal(trained(str(tmp_path / "checkpoint-2")), whole)


@pytest.mark.skipif(not hasattr(torch.accelerator, "random"), reason="it came with PyTorch 2.14")
def test_the_accelerator_gives_its_random_state():
    state, first = torch.accelerator.random.get_rng_state(), torch.rand(4, device="ocl")
    torch.ocl.set_rng_state(state)
    assert torch.equal(torch.rand(4, device="ocl"), first)


def stale_backward(device):
    weight = nn.Parameter(torch.ones(2, device=device))
    loss = (weight * weight).sum()
    loss.backward(retain_graph=True)
    torch.optim.SGD([weight], 0.1).step()
    loss.backward()


def integer_mask(device):
    x = torch.ones(1, 1, 2, 2, device=device)
    F.scaled_dot_product_attention(x, x, x, x.long())


@pytest.mark.parametrize("device", ["cpu", "ocl"])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (stale_backward, "modified by an inplace"),
        (integer_mask, "attn_mask"),
        (lambda device: torch.ones(2, device=device).multinomial(3), "without replacement"),
        (lambda device: torch.arange(3, device=device).mul_(0.5), "can't be cast"),
        (lambda device: torch.ones(1, device=device).expand(3).add_(torch.ones(3, device=device)), "clone"),
        (lambda device: nn.Linear(2, 1).to(device)(torch.ones(1, 2, device=device).double()), "same dtype"),
    ],
)
def test_mistakes_raise_as_on_the_cpu(mistake, message, device):
    with pytest.raises(RuntimeError, match=message):
        mistake(device)


def test_the_peak_of_memory_starts_again():
    x = torch.ones(1 << 20).to("ocl")
    del x
    torch.ocl.empty_cache()
    before = torch.ocl.max_memory_allocated()
    torch.accelerator.reset_peak_memory_stats()
    assert torch.ocl.max_memory_allocated() == torch.ocl.memory_reserved() < before
    assert torch.accelerator.memory_stats()["reserved_bytes.all.peak"] == torch.ocl.memory_reserved()
    assert torch.ocl.get_device_properties(0).name == torch.ocl.get_device_name()
