"""The commands as a user meets them: usage, results, and bad input."""

import csv
import io
import json
import os
import pty
import socket
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from train_support import (
    DEVICE,
    NET,
    command_line,
    failure,
    lines,
    metadata,
    run,
    stripes,
    summary,
    weights,
    write_folder,
    write_npz,
)

PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)  # in kB
"""
AWKWARD_NAMES = ['<script>alert("x")', "=1+2,'q'", "猫 שלום\x1b[31m"]


def train(data, out, *words, net=NET, **options):
    return summary("train", "--net", net, "--data", data, "--out", out, "--lr", 0.02, *words, **options)


@pytest.mark.parametrize("command", ["train", "eval", "predict", "summary", "bench", "tune"])
def test_help_has_examples(command):
    assert f"\n  tenon {command} " in run(command, "--help").stdout.partition("Examples:")[2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fly", "no command 'fly'"),
        ("train --net 3n", "--data"),
        ("train --net 3n --data d --epochs 0", "--epochs takes a whole number from 1"),
        ("train --net 3n --data d --lr fast", "'fast'"),
        ("train --net 3n --data d --lr nan", "'nan'"),
        ("train --net 3n --data d --optimizer lion", "adamw"),
        ("train --net 3n --data d --precision fp8", "'fp8'"),
        ("train --net 3n --data d --resume", "--out"),
        ("train --net 3n --data d --std 1,0", "--std"),
        ("train --net 3n --data d --image-size 4x", "--image-size"),
        ("train --colour", "no option '--colour'"),
        ("eval model", "--data"),
        ("predict model", "INPUT"),
        ("bench lenet:0", "'lenet:'"),
    ],
)
def test_wrong_usage(words, cause):
    assert cause in failure(*words.split(), status=2)


@pytest.mark.parametrize(
    "words",
    [
        "train --net 3n --data kept --out ./kept",
        "train --net 3n --data link --out kept",
        "train --net 3n --data d --val kept --out kept",
        "train --net 3n --data kept --report kept",
        "train --net kept --data d --report kept",
        "train --net 3n --weights kept --data d --report kept",
        "export kept ./kept",
        "export lenet kept --weights kept",
    ],
)
def test_inputs_are_not_overwritten(tmp_path, words):
    (tmp_path / "kept").write_text("input")
    (tmp_path / "link").symlink_to("kept")
    assert "would overwrite" in failure(*words.split(), status=2, cwd=tmp_path)
    assert (tmp_path / "kept").read_text() == "input"


def test_doctor_fails_without_the_chosen_device(tmp_path):
    no_opencl = os.environ | {"TENON_OPENCL_LIBRARY": str(tmp_path / "none")}
    assert "'gpu'" in failure("doctor", device="gpu", env=no_opencl)
    assert summary("doctor", device="host")["devices"] == []


def test_device_training_agrees_with_the_host(data, out):
    trained = train(data, out, "--batch", 20, device=DEVICE)
    assert trained["accuracy"] > 0.9
    assert (trained["fallbacks"], trained["ranks"]) == (0, 1)
    scored = summary("eval", out, "--data", data)
    assert (scored["accuracy"], scored["examples"]) == (trained["accuracy"], 30)
    assert scored["loss"] == pytest.approx(trained["loss"], abs=2e-3)  # room for tf32


def test_eval_counts_what_predict_says(data, out, tmp_path):
    train(data, out, "--epochs", 1, "--limit", 16)
    x, y = stripes(31, seed=5)
    np.savez(tmp_path / "new.npz", x=x, y=y)
    *rows, total = lines("predict", out, tmp_path / "new.npz", "--top", 5, "--batch", 7)
    guesses = np.array([row["index"] for row in rows])
    chances = [next(entry["probability"] for entry in rows[i]["top"] if entry["index"] == y[i]) for i in range(31)]
    scored = summary("eval", out, "--data", tmp_path / "new.npz")
    assert total["examples"] == 31
    assert 0 < scored["accuracy"] == pytest.approx(np.mean(guesses == y))
    assert scored["loss"] == pytest.approx(-np.mean(np.log(chances)), rel=1e-5)
    for label, entry in enumerate(scored["classes"]):
        assert entry["recall"] == pytest.approx(np.mean(guesses[y == label] == label))
        assert entry["precision"] == (
            pytest.approx(np.mean(y[guesses == label] == label)) if label in guesses else None
        )


def test_each_form_of_the_data_trains_alike(tmp_path, out):
    x, y = stripes(60)
    order = np.argsort(y, kind="stable")  # a folder lists its classes in turn
    np.savez(tmp_path / "bytes.npz", x=x[order], y=y[order])
    np.savez(tmp_path / "reals.npz", x=x[order].astype(np.float64), y=y[order])
    header = ",".join(["label", *(f"p{i}" for i in range(64))])
    table = np.column_stack([y, x.reshape(60, -1)])[order]
    np.savetxt(tmp_path / "rows.csv", table, "%d", ",", header=header, comments="")
    write_folder(tmp_path / "folder", "012")
    for net in (NET, "3n"):
        forms = ("bytes.npz", "reals.npz", "rows.csv", "folder")
        losses = [train(tmp_path / form, out, "--epochs", 2, net=net)["loss"] for form in forms]
        assert losses == pytest.approx([losses[0]] * 4, rel=1e-4)


def test_names_stay_text(tmp_path, out):
    folder = write_folder(tmp_path / "photos", AWKWARD_NAMES)
    train(folder, out)
    assert metadata(out, "outputs")["classes"] == AWKWARD_NAMES
    rows = lines("predict", out, folder)[:-1]
    assert np.mean([row["class"] == row["input"].split("/")[-2] for row in rows]) > 0.9
    cells = list(csv.DictReader(io.StringIO(run("predict", out, folder, "--csv", "--top", 2).stdout)))
    assert {cell["class"] for cell in cells} == {AWKWARD_NAMES[0], "'" + AWKWARD_NAMES[1], AWKWARD_NAMES[2]}
    for table in (run("predict", out, folder).stdout, run("eval", out, "--data", folder).stdout):
        assert "猫 שלום\\x1b[31m" in table


def test_names_that_are_not_utf8_survive_saving(tmp_path, out):
    folder = write_folder(tmp_path / "photos", [os.fsdecode(b"caf\xe9"), "\uf7e9", "tea"])
    train(folder, out)
    assert len(metadata(out, "outputs")["classes"]) == 3
    scored = summary("eval", out, "--data", folder)
    assert [entry["name"] for entry in scored["classes"]] == ["caf\ufffd", "tea", "\uf7e9"]
    assert scored["accuracy"] > 0.9


def test_regression_in_the_targets_units(tmp_path, out):
    random = np.random.default_rng(0)
    area, age = random.uniform(30, 300, 200), random.uniform(0, 1, 200)
    price = 50000 + 2000 * area - 40000 * age
    np.savetxt(tmp_path / "houses.csv", np.c_[area, price, age], "%.3f", ";", header="area;price;age", comments="")
    trained = train(tmp_path / "houses.csv", out, "--target", "price", "--regression", net="1n")
    assert trained["accuracy"] is None
    assert trained["mae"] < 0.01 * price.std()
    assert summary("eval", out, "--data", tmp_path / "houses.csv")["rmse"] < 0.01 * price.std()
    (tmp_path / "new.csv").write_text("age,area\n0.5,100\n")
    assert lines("predict", out, tmp_path / "new.csv")[0]["values"] == pytest.approx([230000], rel=0.01)


def test_limit_leaves_validation_whole(tmp_path, out):
    x, y = stripes(100)
    np.savez(tmp_path / "one.npz", x=x, y=y)
    trained = train(tmp_path / "one.npz", out, "--limit", 12, "--val-split", 0.25, "--epochs", 1)
    assert (trained["examples"], trained["validation_examples"]) == (12, 25)
    assert train(tmp_path / "one.npz", out, "--val-split", 0, "--epochs", 1)["accuracy"] is None


def test_early_stopping_keeps_the_best_epoch(tmp_path, out):
    x, y = stripes(60)
    np.savez(tmp_path / "lies.npz", x_train=x, y_train=y, x_test=x, y_test=(y + 1) % 3)
    words = ("train", "--net", NET, "--data", tmp_path / "lies.npz", "--out", out, "--patience", 3, "--epochs", 40)
    *epochs, end = lines(*words)
    best = min(epochs, key=lambda epoch: (-epoch["accuracy"], epoch["loss"]))
    assert len(epochs) == best["epoch"] + 3 < 40
    assert (end["kept_epoch"], end["loss"]) == (best["epoch"], best["loss"])
    assert summary("eval", out, "--data", tmp_path / "lies.npz")["loss"] == pytest.approx(best["loss"])
    assert [line["loss"] for line in lines(*words, "--resume")] == [best["loss"]]


def test_fine_tuning_replaces_the_last_layer_only(data, out, tmp_path):
    train(data, out, net="4c3z-bn-relu-mp2-3n")
    x, y = stripes(60)
    np.savez(tmp_path / "two.npz", x=x, y=y // 2)
    tuned = tmp_path / "tuned.safetensors"
    assert train(tmp_path / "two.npz", tuned, "--train-only", "fc1", net=out)["accuracy"] > 0.8
    assert weights(tuned)["fc1.weight"].shape == (2, 64)
    for name in ("conv1.weight", "bn1.running_var"):
        np.testing.assert_array_equal(weights(tuned)[name], weights(out)[name])
    assert summary("summary", tuned)["net"] == "4c3z-bn-relu-mp2-2n"
    assert "no parameter matches 'fc9'" in failure("train", "--net", out, "--data", data, "--freeze", "fc9")


def test_weights_load_by_name(data, out, tmp_path):
    kernel = np.linspace(-1, 1, 36).astype(np.float16).reshape(4, 1, 3, 3)
    given = {"conv1.weight": kernel, "fc1.weight": np.zeros((9, 64), np.float32), "extra": np.zeros(2, np.int8)}
    save_file(given, tmp_path / "given.safetensors")
    words = ("--data", data, "--weights", tmp_path / "given.safetensors")
    notes = run("train", "--net", NET, *words, "--freeze", "conv1", "--out", out, "--epochs", 1).stderr
    np.testing.assert_array_equal(weights(out)["conv1.weight"], kernel)
    assert "2 not in the file: conv1.bias, fc1.bias" in notes
    assert "fc1.weight ([9, 64] in the file, [3, 64] in the net)" in notes
    assert "1 not in the net: extra" in notes
    assert "no tensor has the name and shape" in failure("train", "--net", "3n", *words)
    assert "has weights but no net" in failure("eval", tmp_path / "given.safetensors", "--data", data)


def test_ensemble_reopens(data, out):
    trained = train(data, out, "--ensemble", 2, "--epochs", 3)
    assert not np.array_equal(weights(out)["member.0.fc1.weight"], weights(out)["member.1.fc1.weight"])
    assert summary("eval", out, "--data", data)["loss"] == pytest.approx(trained["loss"])


def test_bad_input_names_its_cause_and_keeps_the_model(data, out, tmp_path):
    train(data, out, "--epochs", 1)
    before = out.read_bytes()
    (tmp_path / "cut.npz").write_bytes(data.read_bytes()[:3000])
    np.savez(tmp_path / "uneven.npz", x=stripes(9)[0], y=np.arange(8) % 3)
    for net, source, extra, cause in [
        (NET, tmp_path / "cut.npz", (), "cut.npz"),
        (NET, tmp_path / "uneven.npz", (), "8"),
        ("2n", data, (), "the net has 2 outputs, but the labels have 3 classes"),
        ("4c9-3n", data, (), "larger than its input"),
        ("4c3-oops-3n", data, (), "oops"),
        ("16n-relu-3n", data, ("--lr", 1e30, "--optimizer", "sgd"), "NaN"),
        (NET, data, ("--report", tmp_path / "missing" / "report.html"), "report.html"),
        (tmp_path / "absent.onnx", data, (), "absent.onnx"),
    ]:
        result = run("train", "--net", net, "--data", source, "--out", out, *extra, "--json", status=1)
        assert cause in result.stderr
        assert cause in json.loads(result.stdout.splitlines()[-1])["error"]
        assert out.read_bytes() == before
    assert "[1, 12, 12]" in failure("eval", out, "--data", write_npz(tmp_path / "large.npz", size=12))
    assert "no model file" in failure("eval", "lenet", "--data", data)


def test_a_terminal_gets_a_progress_bar(data):
    ours, theirs = pty.openpty()
    subprocess.run(command_line("train", "--net", NET, "--data", data, "--epochs", 1), stderr=theirs, check=True)
    shown = os.read(ours, 1 << 16).decode()
    assert "\repoch 1/1 [############] 100%  loss " in shown
    assert " left" in shown


def test_summary_counts_as_torchvision_does():
    total = summary("summary", "resnet18")
    assert total["parameters"] == 11689512
    assert total["operations"] == pytest.approx(2 * 1.814e9, rel=1e-3)
    layers = lines("summary", "5c3-mp2-7n", "--input", "2x10x6")[:-1]
    assert [(layer["shape"], layer["parameters"]) for layer in layers] == [([5, 8, 4], 95), ([5, 4, 2], 0), ([7], 287)]


def test_bench_prints_a_line_for_each_case():
    rows = lines("bench", "2c3-bn-3n:2", "matmul:16", "--precision", "fp32,bf16", "--input", "1x4x4", "--infer")
    cases = [(net, precision) for net in ("2c3-bn-3n", "matmul") for precision in ("fp32", "bf16")]
    assert [(row["net"], row["precision"]) for row in rows] == cases
    assert "tflops" in rows[-1]


def test_bench_profiles_each_launch():
    *launches, total = lines("bench", "3n", "--batch", 4, "--profile", device=DEVICE)
    assert total.keys() >= {"ms_per_step", "peak_bytes", "device", "precision", "first_step_seconds"}
    assert (len(launches), total["fallbacks"]) == (total["launches"], 0)


def test_memory_stays_flat_as_a_streamed_set_grows(tmp_path):
    peaks = []
    for count in (2000, 20000):  # 8 and 82 MB
        pixels = np.resize(np.arange(251, dtype=np.uint8), (count, 64, 64))
        np.savez(tmp_path / "set.npz", x_train=pixels, y_train=np.arange(count) % 2, x_test=pixels[:9], y_test=[0] * 9)
        words = ("train", "--net", "rp2-2n", "--data", tmp_path / "set.npz", "--epochs", 1, "--stream")
        # A child starts with its parent's peak, so a small process stands between.
        shown = run(*words, "--out", tmp_path / "out", launcher=(sys.executable, "-c", PEAK_MEMORY)).stdout
        peaks.append(int(shown.split()[-1]))
    assert peaks[1] - peaks[0] < 8000


@pytest.mark.skipif(DEVICE != "cpu", reason="needs PoCL, whose memory can be limited")
def test_lack_of_memory_ends_in_advice(data):
    wide = ("train", "--net", "1000000c1-gmp-3n", "--data", data, "--batch", 4, "--image-size", 32)
    cause = failure(*wide, device=DEVICE, env={**os.environ, "POCL_MEMORY_LIMIT": "1"})
    assert "the device lacks memory: this work needs" in cause
    assert "No batch size fits" in cause


def test_a_message_is_written_whole(tmp_path):
    """Ranks share a terminal. This kind of socket keeps each write apart."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        subprocess.run(command_line("summary", tmp_path / "absent.onnx"), stderr=theirs, timeout=60, check=False)
        message = ours.recv(1 << 16).decode()
    assert message.startswith("tenon summary: ")
    assert "absent.onnx" in message
    assert message.endswith("\n")
