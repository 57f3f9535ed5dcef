"""Every fault ends in the healthy result, from the command or from the C API. docs/drivers.md lists them."""

import os
import re
import shutil
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from faulty import BUILD, FRONT_ENDS, LAYER, POCL, Bench

GEMM = "/* tuned gemm 1x50x"  # the dense layers' products


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory)


@pytest.fixture
def front_end(request):
    """The library recovers alike under both, so they share the cases out, the same way in each run."""
    return FRONT_ENDS[zlib.crc32(request.node.name.encode()) % len(FRONT_ENDS)]


# For what each does by itself: finding the helper, and reporting an error.
both_front_ends = pytest.mark.parametrize("front_end", FRONT_ENDS)


def assert_unharmed(bench, run):
    assert run["device"] == bench.healthy["device"]
    assert run["fallbacks"] == 0
    assert run.weights() == bench.healthy.weights()


def assert_few_stepped_down(bench, run, cause):
    assert run["device"] == bench.healthy["device"]
    assert 0 < run["fallbacks"] <= 8  # of about 26 kernels
    assert cause in run.messages


def assert_on_host(run, cause):
    assert run["device"] == "host"
    assert cause in run.messages


# ---- Finding a device ----


@pytest.mark.parametrize("library", ["libmissing.so", "libm.so.6"], ids=["missing", "incomplete"])
def test_no_opencl_library(bench, front_end, library):
    run = bench.train(front_end, TENON_OPENCL_LIBRARY=library)
    bench.check_result(run)
    assert_on_host(run, "apt install ocl-icd-libopencl1")


@both_front_ends
def test_no_driver(bench, front_end, tmp_path):
    run = bench.train(front_end, OCL_ICD_VENDORS=tmp_path)
    bench.check_result(run)
    assert_on_host(run, "apt install pocl-opencl-icd")
    asked = bench.train(front_end, device="gpu", OCL_ICD_VENDORS=tmp_path)
    assert asked.status == 1
    assert "no OpenCL driver is installed" in asked.messages


@pytest.mark.parametrize("fault", ["driver_aborts", "driver_hangs"])
def test_driver_fails_to_load(bench, front_end, fault, tmp_path):
    shutil.copy(POCL, tmp_path)
    (tmp_path / "faulty.icd").write_text(f"{LAYER}\n")
    run = bench.survive(front_end, fault, OCL_ICD_VENDORS=tmp_path, TENON_DRIVER_SECONDS=4)
    assert_unharmed(bench, run)
    assert f"{LAYER} is left out" in run.messages


@pytest.mark.parametrize("fault", ["no_context", "context_crashes", "launches_fail", "launches_do_nothing"])
def test_nothing_runs(bench, front_end, fault):
    assert_on_host(bench.survive(front_end, fault, device="cpu"), "is left out")


def test_next_device(bench, front_end):
    run = bench.survive(front_end, "empty_platform,first_is_dead", POCL_DEVICES="basic pthread")
    assert_unharmed(bench, run)


def test_best_gpu(bench):
    run = bench.run([BUILD / "tenon", "devices", "--json"], "gpu,weak_first", POCL_DEVICES="basic pthread")
    assert "weak_first" in run.faults
    assert run["default"] == run["devices"][1]["name"] != run["devices"][0]["name"]


@pytest.mark.parametrize("helper", ["/missing", shutil.which("true")], ids=["missing", "foreign"])
@both_front_ends
def test_no_helper(bench, front_end, helper):
    run = bench.train(front_end, TENON_HELPER=helper)
    bench.check_result(run)
    assert_unharmed(bench, run)
    assert run.messages.count("compiled in this process") == 1


# ---- Compilers ----


def test_picky_driver(bench, front_end):
    faults = "null_events,no_fp64,no_fp16,no_inline,no_cl2,no_mul24,no_sub_buffers,no_profiling,flat_items,nan_memory"
    assert_unharmed(bench, bench.survive(front_end, faults))


def test_picky_gpu(bench, front_end):
    run = bench.survive(front_end, "gpu,no_fp64,no_inline,no_mul24,flat_items,nan_memory")
    assert run["fallbacks"] == 0


def test_no_builtins(bench):
    """PoCL, under a Radeon's name, has none of its instructions."""
    run = bench.survive("command", "gpu,no_builtins", more=["--strict"])
    assert run["fallbacks"] == 0
    assert "doesn't give the wmma3 matrix instruction for bf16" in run.messages
    assert "using the device's matrix units" not in run.messages


def test_no_fp16(bench):
    run = bench.survive("command", "no_fp16", more=["--precision", "fp16"])
    assert run["fallbacks"] == 0


def test_f64_on_host(bench):
    run = bench.survive("command", "no_fp64", more=["--precision", "fp64"])
    assert "f64" in run.messages
    assert b'"F64"' in (run.folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("build_fails", "build failure"),
        ("compiler_crashes", "crashed"),
        ("no_kernels", "invalid kernel name"),
        ("null_kernel", "gave nothing"),
    ],
)
def test_build_fails(bench, front_end, fault, cause):
    assert_few_stepped_down(bench, bench.survive(front_end, fault, FAULT_MATCH="tanh(", recompile="tanh("), cause)


@pytest.mark.parametrize("fault", ["compiler_hangs", "compiler_spins"])
def test_compiler_hangs(bench, front_end, fault):
    run = bench.survive(front_end, fault, FAULT_MATCH="tanh(", recompile="tanh(", TENON_DRIVER_SECONDS=4)
    assert_few_stepped_down(bench, run, "hung")


def test_compiler_wears_out(bench, front_end):
    assert_unharmed(bench, bench.survive(front_end, "compiler_wears_out", FAULT_N=3, recompile=GEMM))


@pytest.mark.parametrize(
    ("fault", "builtin"), [("missing_builtin", "tanh"), ("wrong_builtin", "exp"), ("nan_builtin", "sqrt")]
)
def test_bad_builtin(bench, front_end, fault, builtin):
    run = bench.survive(front_end, fault, FAULT_BUILTIN=builtin, recompile=builtin + "(")
    assert_few_stepped_down(bench, run, "")


def test_rough_builtin(bench, front_end):
    assert bench.survive(front_end, "rough_builtin", FAULT_BUILTIN="tanh", recompile="tanh(")["fallbacks"] == 0


@pytest.mark.parametrize("fault", ["binaries_refused", "no_binaries"])
def test_binaries_unusable(bench, front_end, fault):
    assert_unharmed(bench, bench.survive(front_end, fault, recompile=GEMM))


# ---- Launches ----


@pytest.mark.parametrize(
    "fault", ["launches_fail", "launches_do_nothing", "last_group_dropped", "kernel_resets_device"]
)
def test_bad_kernel(bench, front_end, fault):
    assert_few_stepped_down(bench, bench.survive(front_end, fault, FAULT_MATCH=GEMM), "gemm")


def test_watchdog(bench, front_end):
    """Three kernels reset the device in every form."""
    run = bench.survive(front_end, "kernel_resets_device", FAULT_MATCH="weight gradient")
    assert_few_stepped_down(bench, run, "on the host")
    assert "keeps failing" not in run.messages


@pytest.mark.parametrize(("fault", "limit"), [("gpu,small_groups", 128), ("few_groups", 64), ("few_arguments", 40)])
def test_launch_limit(bench, front_end, fault, limit):
    assert bench.survive(front_end, fault, FAULT_N=limit)["device"] == bench.healthy["device"]


@pytest.mark.parametrize(
    ("fault", "call"),
    [
        ("late_memory", 0),
        ("launch_fails_once", 500),
        ("device_lost", 3),
        ("device_lost", 500),
        ("device_lost_often", 700),
        ("read_fails", 60),
        ("write_fails", 5),
    ],
)
def test_passing_failure(bench, front_end, fault, call):
    """Equal weights show that no step was skipped or applied twice."""
    assert bench.survive(front_end, fault, FAULT_N=call).weights() == bench.healthy.weights()


@pytest.mark.parametrize(("fault", "call"), [("device_lost", 150), ("launches_fail_from", 150), ("write_fails", 40)])
def test_streamed_batches_are_read_again(bench, fault, call):
    """No copy is kept of a batch of a megabyte or more."""
    words = [BUILD / "tenon", "train", "--net", "mp16-10n", "--data", bench.data, "--image-size", 128, "--batch", 64]
    words += ["--epochs", 2, "--stream", "--cache", 1, "--out", "model.safetensors", "--json"]
    healthy, run = bench.run(words), bench.run(words, fault, FAULT_N=call)
    assert (run.status, set(run.faults)) == (0, {fault}), run.messages
    assert run["train_loss"] == pytest.approx(healthy["train_loss"], rel=1e-5)  # the host sums in another order


def test_device_dies(bench, front_end):
    assert "host" in bench.survive(front_end, "launches_fail_from", FAULT_N=500).messages


@pytest.mark.parametrize("fault", ["few_events", "no_markers"])
def test_events(bench, front_end, fault):
    assert_unharmed(bench, bench.survive(front_end, fault, FAULT_N=4))


def test_queries_fail(bench, front_end):
    assert bench.survive(front_end, "queries_fail")["device"] == bench.healthy["device"]


# ---- Memory ----


@pytest.mark.parametrize("fault", ["small_buffers", "buffers_fail"])
def test_small_buffers(bench, front_end, fault):
    """The limit is below the size of the data set, and of the convolution's output."""
    bench.survive(front_end, fault, FAULT_N=400_000)


@pytest.mark.parametrize("fault", ["small_memory", "hidden_small_memory"])
@both_front_ends
def test_lack_of_memory(bench, front_end, fault):
    """The second driver claims more memory than it has, and admits that only at a launch."""
    run = bench.train(front_end, fault, batch=1500, FAULT_N=16 << 20)
    assert fault in run.faults
    assert run.status == 1
    advice = re.search(r"needs \d+ MB.*batch size of (\d+) fits", run.messages)
    assert advice, run.messages
    retry = bench.train(front_end, fault, batch=advice.group(1), FAULT_N=16 << 20)
    assert retry.status == 0, retry.messages


# ---- The process ----


def test_other_shape(bench, tmp_path):
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 1, 14, 56) + bytes(14 * 56))
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 1) + bytes(1))
    run = bench.run([BUILD / "tenon", "eval", bench.healthy.folder / "model.safetensors", "--data", tmp_path, "--json"])
    assert run.status == 1
    assert "56" in run.messages
    assert "28" in run.messages


def test_comma_locale(bench):
    run = bench.train("api", more=["locale"], recompile="tanh(")
    if run.status == 77:
        pytest.skip("the locale de_DE.UTF-8 is not installed")
    assert_unharmed(bench, run)


@pytest.mark.parametrize(("front_end", "more"), [("command", []), ("api", []), ("api", ["unclosed"])])
def test_driver_unloads_first(bench, front_end, more):
    assert_unharmed(bench, bench.survive(front_end, "unloads_first", more=more))


def test_fork(bench):
    run = bench.train("api", more=["fork"])
    bench.check_result(run)
    assert re.search("inherited: .*forked", run.messages)
    assert_on_host(run, "spawn")


def test_threads(bench):
    assert_unharmed(bench, bench.train("api", more=["threads"]))


# ---- Verdicts, strict mode and the doctor ----


def test_verdicts_are_remembered(bench):
    settings = {"cache": bench.new_cache("tanh("), "FAULT_MATCH": "tanh("}
    first = bench.survive("command", "compiler_crashes", **settings)
    second = bench.train("command", "compiler_crashes", **settings)
    assert second.faults == []
    assert second["fallbacks"] == first["fallbacks"]


@pytest.mark.parametrize("match", [GEMM, "run"], ids=["kernel", "device"])
@both_front_ends
def test_strict_mode(bench, front_end, match):
    run = bench.train(front_end, "launches_do_nothing", device="cpu", FAULT_MATCH=match, TENON_STRICT=1)
    assert run.status == 1
    assert "strict" in run.messages


@pytest.mark.parametrize(
    ("fault", "verdict"), [("", "healthy"), ("launches_do_nothing", "degraded"), ("no_context", "unusable")]
)
def test_doctor(bench, fault, verdict):
    (device,) = bench.run([BUILD / "tenon", "doctor", "--json"], fault, FAULT_MATCH="/* tuned gemm 1x61x")["devices"]
    assert device["verdict"] == verdict
    assert ("remedy" in device) == bool(fault)
    if verdict != "unusable":
        assert device["checks"]["product"]["f32"] == ("fallback" if fault else "ok")
        assert device["checks"]["elementwise"]["f32"] == "ok"
        assert min(device["fma_gflops"], device["bandwidth_gb_per_s"], device["launch_us"]) > 0


# ---- The cache ----


def test_damaged_cache(bench, front_end):
    """Both Tenon's files and PoCL's: cut short, or with a byte changed."""
    cache = bench.new_cache(None)
    bench.train(front_end, cache=cache)
    for index, path in enumerate(sorted(path for path in cache.rglob("*") if path.is_file())):
        content = bytearray(path.read_bytes())
        if index % 4 == 0:
            path.write_bytes(content[: len(content) // 2])
        elif index % 4 == 1 and content:
            content[len(content) // 2] ^= 0xFF
            path.write_bytes(content)
    assert_unharmed(bench, bench.train(front_end, cache=cache))


def test_unwritable_cache(bench, tmp_path):
    (tmp_path / "file").touch()
    assert_unharmed(bench, bench.train("command", cache=tmp_path / "file/cache", TMPDIR=tmp_path))


def test_shared_cache(bench):
    cache = bench.new_cache("tanh(")
    with ThreadPoolExecutor(3) as pool:
        runs = pool.map(lambda front_end: bench.train(front_end, cache=cache), [*FRONT_ENDS, "command"])
    for run in runs:
        assert_unharmed(bench, run)
    assert os.listdir(cache / "tenon/work") == []
