"""What PyTorch's users expect of a device, on OpenCL. The CPU is the reference."""

import copy
import gc
import io
import os
import subprocess
import sys
import warnings

import pytest

os.environ["TENON_DEVICE"] = os.environ.get("TENON_TEST_DEVICE", "cpu")
torch = pytest.importorskip("torch")
tenon = pytest.importorskip("tenon")
pytest.importorskip("tenon.torch")
nn, F = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def strict():
    with torch.ocl.strict():
        yield
    assert tenon.default_context().count("fallbacks") == 0


def on_both(program, tolerance=1e-4):
    results = []
    for device in ("cpu", "ocl"):
        torch.manual_seed(0)
        results.append([each.detach().cpu() for each in program(device)])
    torch.testing.assert_close(results[1], results[0], rtol=tolerance, atol=tolerance)


def plans():
    return tenon.default_context().count("plans")


def small_net():
    return nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(inplace=True), nn.Linear(16, 3))


def step(model, optimizer, device, batch=6):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(torch.randn(batch, 8).to(device)), torch.randint(3, (batch,)).to(device))
    loss.backward()
    optimizer.step()
    return loss.detach()


def test_tensors_are_values_and_views_share_them():
    def program(device):
        x = torch.arange(24.0).reshape(2, 3, 4).to(device)
        before, column, odd = x * 1, x[:, 1], x.view(-1)[1::5]
        column.mul_(2)
        x.permute(2, 0, 1)[3].zero_()
        odd += 100
        x.unsqueeze_(0).transpose_(1, 2)
        x.diagonal(0, 1, 3).copy_(torch.tensor([7.0, 8, 9]))
        return x, before, column, odd, x.view(torch.int32) + 0, x.unfold(3, 2, 1).sum(-1)

    on_both(program, 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda weights: torch.optim.SGD(weights, 0.1, momentum=0.9),
        lambda weights: torch.optim.AdamW(weights, 0.01, eps=1e-3, foreach=False),
        lambda weights: torch.optim.AdamW(weights, 0.01, eps=1e-3, fused=True),
    ],
)
def test_nothing_is_planned_after_the_third_step(make):
    def program(device):
        model = small_net().to(device)
        optimizer = make(model.parameters())
        schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [5])
        for number in range(8):
            step(model, optimizer, device)
            schedule.step()
            settled = plans() if number < 3 else settled  # noqa: F821
        assert plans() == settled
        return model.state_dict().values()

    on_both(program)


def test_loops_without_an_optimiser_and_over_slices_settle_too():
    data, weights = torch.randn(64, 4).to("ocl"), torch.zeros(4, device="ocl", requires_grad=True)
    wanted = torch.zeros(4)
    for number, start in enumerate(range(0, 64, 4)):
        (data[start : start + 4] @ weights).sum().backward()
        with torch.no_grad():
            weights -= weights.grad / (number + 1)
        weights.grad = None
        wanted -= data.cpu()[start : start + 4].sum(0) / (number + 1)
        settled = plans() if number < 5 else settled  # noqa: F821
    assert plans() == settled
    torch.testing.assert_close(weights.detach().cpu(), wanted)
    assert any(each.reason.startswith("a number changed in") for each in torch.ocl.report().compilations)


def test_batches_of_many_lengths_share_plans():
    def program(device):
        model = nn.TransformerEncoderLayer(16, 2, 16, dropout=0, batch_first=True).to(device)
        optimizer, losses, before = torch.optim.SGD(model.parameters(), 0.1), [], plans()
        for length in range(17, 33, 2):
            optimizer.zero_grad()
            losses.append(model(torch.randn(2, length, 16).to(device))[:, -1, 0].mean())
            losses[-1].backward()
            optimizer.step()
        assert plans() - before <= 2
        return losses

    on_both(program)


def test_tied_weights_hooks_clipping_and_accumulation():
    def program(device):
        model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5, bias=False))
        model[1].weight = model[0].weight
        assert model.to(device)[1].weight is model[0].weight
        seen, optimizer = [], torch.optim.SGD(model.parameters(), 1)
        model[0].weight.register_hook(lambda gradient: gradient * 2)
        model[0].register_forward_hook(lambda _module, _inputs, output: seen.append(output))
        for ids in ([0, 1, 1], [4, 2, 1]):
            model(torch.tensor(ids, device=device)).square().mean().backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        return model[1].weight, norm, *seen

    on_both(program)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_and_the_gradient_scaler(dtype):
    def program(device):
        model, scaler = nn.Linear(8, 4).to(device), torch.amp.GradScaler(device, 2.0**17, growth_interval=2)
        optimizer, x = torch.optim.SGD(model.parameters(), 0.1), torch.randn(4, 8).to(device)
        for _ in range(6):
            optimizer.zero_grad()
            with torch.autocast(device, dtype):
                y = model(x)
                loss = F.mse_loss(y, torch.full((4, 4), 4.0, device=device))
            assert (y.dtype, loss.dtype) == (dtype, torch.float32)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        return model.weight, torch.tensor(scaler.get_scale())

    on_both(program, 2e-2)


def test_attention_and_recurrent_layers_stay_whole():
    def program(device):
        lstm, gru = nn.LSTM(4, 4, bidirectional=True, batch_first=True).to(device), nn.GRUCell(8, 2).to(device)
        y, (_, cell) = lstm(torch.randn(2, 5, 4).to(device))
        x = torch.randn(1, 2, 16, 8).to(device).requires_grad_()
        mixed = F.scaled_dot_product_attention(x, x[:, :1], x[:, 1:], is_causal=True, enable_gqa=True)
        assert device == "cpu" or "Attention" in mixed.grad_fn.name()
        (gru(y[:, 0]).sum() + cell.sum() + mixed.square().sum()).backward()
        return mixed, x.grad, lstm.weight_hh_l0_reverse.grad, gru.weight_ih.grad

    on_both(program)


def test_seeds_and_generators():
    def draw(**options):
        return torch.randn(4000, device="ocl", **options).cpu()

    torch.manual_seed(3)
    first, state, second = draw(), torch.ocl.get_rng_state(), draw()
    torch.ocl.set_rng_state(state)
    assert torch.equal(draw(), second)
    torch.manual_seed(3)
    assert torch.equal(draw(), first)
    assert abs(first.mean()) < 0.07 and abs(first.std() - 1) < 0.05 and abs(first @ second) < 300
    generator = torch.Generator("ocl").manual_seed(5)
    assert isinstance(generator, torch.Generator) and generator.device.type == "ocl"
    assert torch.equal(draw(generator=generator), draw(generator=generator.manual_seed(5)))


def test_random_operators_have_their_distributions():
    count, device = 20000, "ocl"
    ones, weights = torch.ones(count, device=device), torch.tensor([0.1, 0.0, 0.9], device=device)
    draws = [
        (F.dropout(ones, 0.25), 1, 1 / 3),
        (torch.empty_like(ones).uniform_(1, 4), 2.5, 0.75),
        (torch.randint(3, 7, (count,), device=device), 4.5, 1.25),
        (torch.bernoulli(ones * 0.3), 0.3, 0.21),
        (torch.empty_like(ones).exponential_(2), 0.5, 0.25),
        (torch.multinomial(weights, count, True), 1.8, 0.36),
        (torch.multinomial(weights.expand(count, 3), 1), 1.8, 0.36),
    ]
    for numbers, mean, variance in draws:
        assert numbers.cpu().double().mean() == pytest.approx(mean, abs=0.03)
        assert numbers.cpu().double().var() == pytest.approx(variance, rel=0.1)
    order = torch.randperm(16, device=device).tolist()
    assert sorted(order) == list(range(16)) != order


def test_saving_copying_and_printing():
    model = small_net().to("ocl")
    optimizer, file = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), io.BytesIO()
    step(model, optimizer, "ocl")
    torch.save({"model": model.state_dict(), "view": model[0].weight.detach()[1]}, file)
    for place, kind in ((None, "ocl"), ("cpu", "cpu")):
        file.seek(0)
        loaded = torch.load(file, map_location=place)
        assert loaded["view"].device.type == kind
        assert loaded["view"].untyped_storage().data_ptr() == loaded["model"]["0.weight"].data_ptr()
        torch.testing.assert_close(loaded["model"], model.state_dict(), check_device=False)
    twin = copy.deepcopy(model)
    step(model, optimizer, "ocl")
    torch.testing.assert_close(twin.cpu().state_dict(), loaded["model"])
    assert not torch.equal(model[3].bias.cpu(), twin[3].bias)
    assert repr(torch.tensor([1.5, 2]).to("ocl")) == "tensor([1.5000, 2.0000], device='ocl:0')"


def test_a_data_loader_with_workers_and_pinning():
    rows = torch.arange(12.0).reshape(6, 2)
    loader = torch.utils.data.DataLoader(rows, batch_size=2, num_workers=1, pin_memory=True)
    assert [batch.to("ocl", non_blocking=True).sum().item() for batch in loader] == [6, 22, 38]


def test_errors_surface_where_they_are_made():
    x = torch.ones(2, 3, device="ocl")
    with pytest.raises(RuntimeError, match="reduction dim|multiplied"):
        x @ x
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(3)
    with pytest.raises(RuntimeError, match="no ocl:1"):
        torch.ones(3).to("ocl:1")
    with pytest.raises(IndexError, match="out of range"):
        x[torch.tensor([0, 2], device="ocl")].cpu()
    assert x.sum().item() == 6


def test_what_falls_back_is_named_once():
    x = torch.tensor([1.0, 2, 4]).to("ocl")
    with pytest.raises(NotImplementedError, match="_fft_r2c"):
        torch.fft.rfft(x)
    with torch.ocl.strict(False), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [torch.fft.rfft(x) for _ in range(2)]
    assert [str(each.message).split()[0] for each in caught] == ["aten::_fft_r2c"]
    assert torch.ocl.report().fallbacks["aten::_fft_r2c"] == 2
    torch.testing.assert_close(results[1].cpu(), torch.fft.rfft(x.cpu()))


def test_running_out_of_memory_leaves_the_device_usable():
    kept = torch.arange(3.0).to("ocl")
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 38, device="ocl")
    huge = kept.expand(1 << 36, 3) + 1
    with pytest.raises(torch.OutOfMemoryError):
        torch.ocl.synchronize()
    with pytest.raises(RuntimeError, match="has no value"):
        huge.sum()
    assert (kept + 1).tolist() == [1, 2, 3]


def test_a_long_run_holds_no_more_than_a_short_one():
    model = small_net().to("ocl")
    optimizer, figures = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9), []
    for _ in range(3):
        for _ in range(100):
            step(model, optimizer, "ocl")
        gc.collect()
        figures.append((torch.ocl.memory_reserved(), tenon.default_context().count("arrays"), len(gc.get_objects())))
    assert figures[2][:2] == figures[1][:2] and figures[2][2] - figures[1][2] < 20
    torch.ocl.empty_cache()
    assert torch.ocl.memory_allocated() == torch.ocl.memory_reserved() <= torch.ocl.max_memory_allocated()


def test_a_compiled_model_is_one_entry_of_the_tape():
    def program(device):
        model = small_net().to(device)
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        compiled = torch.compile(model, backend="tenon") if device == "ocl" else model
        return *(step(compiled, optimizer, device) for _ in range(5)), *model.state_dict().values()

    on_both(program)
    latest = next(reversed(tenon.torch._programs.programs.known.values()))
    assert latest.names.count("a compiled graph") == 2 and "aten::addmm" not in latest.names


def test_a_compiled_graph_draws_anew_each_time():
    def noisy(x):
        return F.dropout(x, 0.5) + torch.tensor([1.0, 2.0], device=x.device).sum()

    x, results = torch.ones(64, device="ocl"), []
    for function in (noisy, torch.compile(noisy, backend="tenon")):
        torch.manual_seed(0)
        results.append([function(x).tolist() for _ in range(3)])
    assert results[0] == results[1] and results[1][1] != results[1][2]


def test_an_old_pytorch_is_refused():
    source = "import torch; torch.__version__ = type(torch.__version__)('2.9.1'); import tenon.torch"
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=False)
    assert "needs PyTorch 2.10 or later, and this is 2.9.1" in done.stderr


def test_free_memory_falls_by_a_new_tensor():
    torch.ocl.synchronize()
    torch.ocl.empty_cache()
    free, total = torch.accelerator.get_memory_info()
    x = torch.ones(1 << 20).to("ocl")
    assert free <= total and free - torch.ocl.mem_get_info()[0] >= x.nbytes
