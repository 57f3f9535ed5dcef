"""tenon caffe train, test and time."""

import io
import json
import signal
import subprocess

import numpy as np
import pytest

import cases
from cases import draw
from protos import (
    BUILD,
    DEVICE,
    blob,
    caffemodel,
    datum,
    dims,
    field,
    fields,
    launch,
    layer,
    read_caffemodel,
    read_history,
    refusal,
    tenon,
    write_lmdb,
)

RECORDED = cases.recording()
TRAIN = ("caffe", "train", "-solver", "solver.prototxt")
RUNS = [(name, "host") for name in cases.SOLVERS] + [("sgd_inv", DEVICE)]


@pytest.mark.parametrize(("name", "device"), RUNS)
def test_solver_matches_caffe(tmp_path, name, device):
    cases.write_solver_files(tmp_path, name)
    summary = tenon(tmp_path, *TRAIN, "--weights=start.caffemodel", device=device)
    assert (summary["iterations"], summary["snapshot"]) == (6, "s_iter_6.solverstate")
    record = RECORDED[name]
    weights = read_caffemodel(tmp_path / "s_iter_6.caffemodel")
    assert weights.keys() == record["weights"].keys()
    for each, blobs in weights.items():
        for array, expected in zip(blobs, record["weights"][each], strict=True):
            cases.assert_matches(array, expected, each)
    for array, expected in zip(read_history(tmp_path / "s_iter_6.solverstate"), record["history"], strict=True):
        cases.assert_matches(array, expected, "history")
    log = launch(tmp_path, *TRAIN, "-weights", "start.caffemodel").stderr
    np.testing.assert_allclose(cases.logged_numbers(log), record["log"], rtol=1e-4)
    assert summary["accuracy"] == pytest.approx(record["log"][-2], rel=1e-4)


@pytest.mark.parametrize("name", ["sgd_clipped", "nesterov_multistep", "adadelta_sigmoid", "adam_fixed"])
def test_resuming_gives_the_same_bits(tmp_path, name):
    cases.write_solver_files(tmp_path, name)
    net = cases.SOLVER_NET.replace('"TanH"', '"Dropout"').replace("scale: 0.01", "scale: 0.01 mirror: true")
    (tmp_path / "net.prototxt").write_text(net)
    tenon(tmp_path, *TRAIN, "-weights", "start.caffemodel")
    (tmp_path / "moved").mkdir()
    for path in list(tmp_path.glob("s_iter_*")):
        path.rename(tmp_path / "moved" / path.name)
    tenon(tmp_path, *TRAIN, "-snapshot", "moved/s_iter_3.solverstate")
    for each in ("s_iter_6.caffemodel", "s_iter_6.solverstate"):
        assert (tmp_path / each).read_bytes() == (tmp_path / "moved" / each).read_bytes()


def test_three_ranks_match_caffes_three_batches_in_turn(tmp_path, mpirun):
    cases.write_solver_files(tmp_path, "sgd_clipped")
    solver = tmp_path / "solver.prototxt"
    # Caffe clips the sum over iter_size, and ranks their mean.
    solver.write_text(solver.read_text().replace("iter_size: 3 clip_gradients: 2", f"clip_gradients: {2 / 3}"))
    tenon(tmp_path, *TRAIN)  # skips if LMDBs can't be read
    for start in ("-weights", "start.caffemodel"), ("-snapshot", "s_iter_3.solverstate"):
        (tmp_path / "s_iter_6.caffemodel").unlink()
        command = [*mpirun, "3", BUILD / "tenon", *TRAIN, *start, "-ranks", "--device", "host"]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=True).stderr
        assert log.count("Optimization Done") == 1
        weights = read_caffemodel(tmp_path / "s_iter_6.caffemodel")
        for name in "conv", "scores":  # running statistics are each rank's own
            for array, expected in zip(weights[name], RECORDED["sgd_clipped"]["weights"][name], strict=True):
                cases.assert_matches(array, expected, name)


def test_the_report_has_the_last_test(tmp_path):
    cases.write_solver_files(tmp_path, "sgd_inv")
    tenon(tmp_path, *TRAIN, "-weights", "start.caffemodel", "-report", "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"<b>{RECORDED['sgd_inv']['log'][-2]:.2%}</b>validation accuracy" in page
    assert "Finished 2 of 2 epochs" in page
    assert "would overwrite net.prototxt" in refusal(tmp_path, *TRAIN, "-report", "net.prototxt")


def test_a_solver_that_asks_for_hdf5_trains_and_resumes(tmp_path):
    cases.write_solver_files(tmp_path, "sgd_inv")
    tenon(tmp_path, *TRAIN, "-weights", "start.caffemodel")
    expected = (tmp_path / "s_iter_6.caffemodel").read_bytes()
    with (tmp_path / "solver.prototxt").open("a") as solver:
        solver.write("\nsnapshot_format: HDF5\n")
    for start in ("-weights=start.caffemodel", "-snapshot=s_iter_3.solverstate.h5"):
        (tmp_path / "s_iter_6.caffemodel").unlink()
        assert "HDF5 is taken as BINARYPROTO" in launch(tmp_path, *TRAIN, start).stderr
        assert (tmp_path / "s_iter_6.caffemodel").read_bytes() == expected


def test_a_snapshot_keeps_the_weights_that_it_replaces(tmp_path):
    cases.write_solver_files(tmp_path, "sgd_inv")
    tenon(tmp_path, *TRAIN, "-weights", "start.caffemodel")
    before = (tmp_path / "s_iter_6.caffemodel").read_bytes()
    assert "kept as" in launch(tmp_path, *TRAIN, "-weights", "./s_iter_6.caffemodel").stderr
    assert (tmp_path / "s_iter_6.caffemodel").read_bytes() != before
    assert {path.name: path.read_bytes() for path in tmp_path.glob("*.previous*")} == {
        "s_iter_6.caffemodel.previous": before
    }


def test_test_and_time(tmp_path):
    cases.write_solver_files(tmp_path, "sgd_inv")
    tenon(tmp_path, *TRAIN, "-weights", "start.caffemodel")
    summary = tenon(tmp_path, "caffe", "test", "-model=net.prototxt", "-weights=s_iter_6.caffemodel", "-iterations=2")
    accuracy, loss = RECORDED["sgd_inv"]["log"][-2:]
    assert summary["outputs"] == pytest.approx({"accuracy": accuracy, "loss": loss}, rel=1e-4)
    assert summary["loss"] == pytest.approx(2 * loss, rel=1e-4)
    summary = tenon(tmp_path, "caffe", "time", "-model", "net.prototxt", "-iterations", "2")
    assert min(summary["forward_ms"], summary["ms_per_step"]) > 0


def test_signals_take_a_snapshot_and_stop(tmp_path):
    cases.write_solver_files(tmp_path, "sgd_inv")
    tenon(tmp_path, *TRAIN)
    (tmp_path / "solver.prototxt").write_text('net: "net.prototxt" lr_policy: "fixed" max_iter: 2000000000 display: 50')
    command = [BUILD / "tenon", *TRAIN, "--device", "host", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        for awaited, number in ((", loss", signal.SIGHUP), (".solverstate", signal.SIGINT)):
            next(line for line in child.stdout if awaited in line)
            child.send_signal(number)
        summary = json.loads(child.stdout.readlines()[-1])
    assert child.returncode == 0
    assert summary["stopped"]
    assert fields((tmp_path / summary["snapshot"]).read_bytes(), 1) == [summary["iterations"]]


def outputs_of(folder, net, *options):
    """The means of a net's outputs."""
    (folder / "net.prototxt").write_text(net)
    (folder / "none.caffemodel").write_bytes(caffemodel({"other": [draw("w", 1)]}))
    return tenon(folder, "caffe", "test", "-model", "net.prototxt", "-weights", "none.caffemodel", *options)["outputs"]


def batch_of(folder, kind, options):
    outputs = outputs_of(folder, layer(kind, "", "data label", options), "-iterations", "1")
    return np.array(outputs["data"]), outputs["label"]


def picture(array, extension="png"):
    file = io.BytesIO()
    pytest.importorskip("PIL.Image").fromarray(array).save(file, extension)
    return file.getvalue()


def test_encoded_and_float_datums(tmp_path):
    image = draw("image:256", (4, 5, 3)).astype(np.uint8)
    bgr = image.transpose(2, 0, 1)[::-1]
    encoded = field(4, picture(image)) + field(5, 7) + field(7, 1)
    write_lmdb(tmp_path / "db", [encoded, datum(bgr / np.float32(4), -1)])
    data, labels = batch_of(tmp_path, "Data", 'data_param { source: "db" backend: LMDB batch_size: 3 scale: 2 }')
    np.testing.assert_array_equal(data.reshape(3, 3, 4, 5), [2.0 * bgr, bgr / 2, 2.0 * bgr])
    assert labels == [7, -1, 7]


@pytest.mark.parametrize("ending", ["\n", "\r\n", " \n\n"])
def test_image_lists(tmp_path, ending):
    cv2 = pytest.importorskip("cv2")
    (tmp_path / "images").mkdir()
    images = {"a b.png": draw("a:256", (20, 9, 3)), "grey.png": draw("b:256", (4, 5))}
    for name, image in images.items():
        (tmp_path / "images" / name).write_bytes(picture(image.astype(np.uint8)))
    (tmp_path / "list.txt").write_bytes(f"\ufeffa b.png 3{ending}grey.png\t1".encode())
    options = 'source: "list.txt" root_folder: "images/" batch_size: 2 new_height: 6 new_width: 7'
    data, labels = batch_of(tmp_path, "ImageData", f"image_data_param {{ {options} }}")
    expected = [cv2.resize(cv2.imread(str(tmp_path / "images" / name)), (7, 6)).transpose(2, 0, 1) for name in images]
    np.testing.assert_allclose(data.reshape(2, 3, 6, 7), expected, atol=1)  # OpenCV rounds in fixed point
    assert labels == [3, 1]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_alpha_is_dropped_as_opencv_does(tmp_path, mode):
    cv2, pillow = pytest.importorskip("cv2"), pytest.importorskip("PIL.Image")
    pillow.fromarray(draw("a:256", (4, 5, 4)).astype(np.uint8)).convert(mode).save(tmp_path / "a.png")
    assert pillow.open(tmp_path / "a.png").has_transparency_data
    expected = cv2.imread(str(tmp_path / "a.png")).transpose(2, 0, 1).ravel()
    (tmp_path / "list.txt").write_text("a.png 0")
    data, _ = batch_of(tmp_path, "ImageData", 'image_data_param { source: "list.txt" }')
    np.testing.assert_array_equal(data, expected)
    write_lmdb(tmp_path / "db", [field(4, (tmp_path / "a.png").read_bytes()) + field(7, 1)])
    options = 'data_param { source: "db" backend: LMDB batch_size: 1 } transform_param { force_color: true }'
    np.testing.assert_array_equal(batch_of(tmp_path, "Data", options)[0], expected)


def test_shuffling_goes_through_every_image_in_each_epoch(tmp_path):
    (tmp_path / "a.png").write_bytes(picture(np.zeros((1, 1), np.uint8)))
    (tmp_path / "list.txt").write_text("".join(f"a.png {i}\n" for i in range(12)))
    _, labels = batch_of(tmp_path, "ImageData", 'image_data_param { source: "list.txt" batch_size: 24 shuffle: true }')
    assert sorted(labels[:12]) == sorted(labels[12:]) == list(range(12))
    assert sorted(labels[:12]) != labels[:12] != labels[12:]


def test_training_crops_and_mirrors_at_random_after_taking_off_the_mean(tmp_path):
    image, mean = np.arange(9, dtype=np.uint8).reshape(1, 3, 3), -100 * np.arange(9, dtype=np.float32)
    write_lmdb(tmp_path / "db", [datum(image, 0)])
    (tmp_path / "mean").write_bytes(blob(mean.reshape(1, 1, 3, 3)))
    options = 'data_param { source: "db" backend: LMDB batch_size: 200 }'
    net = layer("Data", "", "x", options + 'transform_param { crop_size: 2 mirror: true mean_file: "mean" }')
    net += layer("Scale", "x", "y", "loss_weight: -1 scale_param { axis: 0 num_axes: -1 filler { value: 0 } }")
    (tmp_path / "train.prototxt").write_text(net)
    (tmp_path / "solver.prototxt").write_text(cases.ONE_STEP)
    tenon(tmp_path, *TRAIN)
    seen = {tuple(crop.flat) for crop in read_caffemodel(tmp_path / "s_iter_1.caffemodel")["y"][0] / 101}
    crops = [image[0, y : y + 2, x : x + 2] for y in (0, 1) for x in (0, 1)]
    assert seen == {tuple(crop[:, ::step].flat) for crop in crops for step in (1, -1)}


def constant(name, value, rules=""):
    return layer("DummyData", "", name, f"{rules} dummy_data_param {{ {dims([1])} data_filler {{ value: {value} }} }}")


@pytest.mark.parametrize(
    ("options", "kept"),
    [((), "test plain"), (("-level", "2", "-stage", "a,b"), "test level"), (("-stage", "a"), "test stage plain")],
)
def test_rules_choose_layers(tmp_path, options, kept):
    rules = {
        "test": "include { phase: TRAIN } include { phase: TEST }",
        "train": "include { phase: TRAIN }",
        "level": "include { min_level: 1 max_level: 2 }",
        "stage": 'include { stage: "a" not_stage: "b" }',
        "plain": 'exclude { stage: "a" stage: "b" }',
    }
    net = "".join(constant(name, 1, rule) for name, rule in rules.items())
    assert outputs_of(tmp_path, net, *options).keys() == set(kept.split())


def test_test_nets_come_in_order_and_share_weights(tmp_path):
    def net(value):
        return constant("x", value) + layer("Scale", "x", "y", "loss_weight: 1 scale_param { num_axes: 0 }")

    (tmp_path / "test.prototxt").write_text(net(3))
    (tmp_path / "out").mkdir()
    (tmp_path / "solver.prototxt").write_text(
        f'net_param {{ {net(1)} }} test_net: "test.prototxt" test_net_param {{ {net(2)} }} test_iter: [1, 1, 1] '
        'test_interval: 1 test_initialization: false max_iter: 1 base_lr: 0.25 lr_policy: "fixed" snapshot_prefix: "out"'
    )
    lines = [json.loads(line) for line in launch(tmp_path, *TRAIN).stdout.splitlines()]
    assert [line["outputs"]["y"] for line in lines if "test_net" in line] == [1.5, 2.25, 0.75]
    assert (tmp_path / "out/solver_iter_1.caffemodel").exists()


def test_recurrent_state_lasts_from_batch_to_batch(tmp_path):
    shapes = f"{dims([1, 1, 1])} {dims([1, 1])} data_filler {{ value: 1 }}"
    net = layer("DummyData", "", "x cont", f"dummy_data_param {{ {shapes} }}")
    net += layer("RNN", "x cont", "y", "recurrent_param { num_output: 1 weight_filler { value: 0.5 } }")
    first = np.tanh(0.5)
    expected = np.tanh(0.5 * np.array([first, np.tanh(0.5 + 0.5 * first)])).mean()
    assert outputs_of(tmp_path, net, "-iterations", "2")["y"] == pytest.approx(expected, rel=1e-5)


def test_fillers(tmp_path):
    fillers = {
        "absent": "",
        "constant": "value: 3",
        "uniform": 'type: "uniform" min: 2 max: 4',
        "gaussian": 'type: "gaussian" mean: 1 std: 2',
        "sparse": 'type: "gaussian" sparse: 16',
        "xavier": 'type: "xavier"',
        "xavier_average": 'type: "xavier" variance_norm: AVERAGE',
        "msra_out": 'type: "msra" variance_norm: FAN_OUT',
        "unitball": 'type: "positive_unitball"',
        "bilinear": 'type: "bilinear"',
    }
    net = layer("DummyData", "", "x", f"dummy_data_param {{ {dims([1, 16, 4, 4])} }}")
    for name, filler in fillers.items():
        options = f"num_output: 64 kernel_size: 4 {filler and f'weight_filler {{ {filler} }}'}"
        net += layer("Convolution", "x", name, f"loss_weight: 1 convolution_param {{ {options} }}")
    (tmp_path / "train.prototxt").write_text(net)

    def weights_for(seed):
        (tmp_path / "solver.prototxt").write_text(cases.ONE_STEP.replace("iter: 1", f"iter: 0 random_seed: {seed}"))
        tenon(tmp_path, *TRAIN)
        return {name: blobs[0] for name, blobs in read_caffemodel(tmp_path / "s_iter_0.caffemodel").items()}

    found = weights_for(1)
    moments = {
        "absent": (0, 0),
        "constant": (3, 0),
        "uniform": (3, 1 / 3),
        "gaussian": (1, 4),
        "xavier": (0, 1 / 256),
        "xavier_average": (0, 1 / 640),
        "msra_out": (0, 2 / 1024),
    }
    for name, (mean, variance) in moments.items():  # within four standard errors of 16384 draws
        assert found[name].mean() == pytest.approx(mean, abs=np.sqrt(variance) / 32), name
        assert found[name].var() == pytest.approx(variance, rel=0.045), name
    assert np.abs(found["xavier"]).max() <= np.sqrt(3 / 256)
    assert (found["sparse"] != 0).mean() == pytest.approx(0.25, abs=0.014)
    np.testing.assert_allclose(found["unitball"].sum((1, 2, 3)), 1, rtol=1e-5)
    np.testing.assert_allclose(found["bilinear"][5, 3], np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 16)
    np.testing.assert_array_equal(weights_for(1)["sparse"], found["sparse"])
    assert (weights_for(2)["gaussian"] != found["gaussian"]).any()


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("solver", '"inv"', '"cosine"', "lr_policy is fixed, step"),
        ("solver", "display", 'type: "LBFGS" display', "no solver of type 'LBFGS'"),
        ("solver", "display", 'type: "AdaGrad" display', "takes no momentum"),
        ("solver", "display", 'train_net: "x" display', "exactly one of net"),
        ("solver", "test_interval: 3", "", "needs a test_interval"),
        ("solver", 'prefix: "s"', 'prefix: "missing/s"', "snapshot_prefix"),
        ("solver", "net.prototxt", "absent.prototxt", "absent.prototxt"),
        ("solver", "base_lr: 0.05", "base_lr: 1e38", "no longer finite"),
        ("net", "backend: LMDB", "", "LevelDB"),
        ("net", '"Data"', '"HDF5Data"', "HDF5Data layers are not supported"),
        ("net", '"Data"', '"MemoryData"', "MemoryData layers have no data"),
        ("net", '"db"', '"nowhere"', "nowhere"),
        ("net", '"db"', '"large"', "that of the mean file [2, 5, 5]"),
        ("net", "crop_size: 5", "crop_size: 9", "smaller than the crop_size 9"),
        ("net", "[100, 140]", "[1, 2, 3]", "there are 3 mean values"),
        ("net", "batch_size: 4", "batch_size: 4000000000", "batch_size from 1"),
        ("net", "loss_weight: 2", "loss_weight: 0", "no loss to train on"),
    ],
)
def test_refusals_name_the_cause(tmp_path, file, old, new, cause):
    cases.write_solver_files(tmp_path, "sgd_inv")
    path = tmp_path / f"{file}.prototxt"
    path.write_text(path.read_text().replace(old, new))
    assert cause in refusal(tmp_path, *TRAIN, "-weights", "start.caffemodel")
    assert not list(tmp_path.glob("s_iter_*"))


def test_bad_data_is_named(tmp_path):
    cases.write_solver_files(tmp_path, "sgd_inv")
    image, path = np.zeros((2, 5, 5), np.uint8), tmp_path / "db/data.mdb"
    write_lmdb(tmp_path / "db", [datum(image, 3)])
    assert "label" in refusal(tmp_path, *TRAIN)
    write_lmdb(tmp_path / "db", [datum(image, 0), datum(image, 0)[:-9]])
    assert "db: record 2: not a Datum" in refusal(tmp_path, *TRAIN)
    write_lmdb(tmp_path / "db", [datum(image, 0)] * 500)
    whole = path.read_bytes()
    for damaged in (whole[:100], whole[: len(whole) // 2], whole[:8192] + b"\xff" * (len(whole) - 8192)):
        path.write_bytes(damaged)
        assert "db/data.mdb: " in refusal(tmp_path, *TRAIN)


@pytest.mark.parametrize(
    "arguments",
    ["", "fly", "train", "test -model a", "train -solver a -weights b -snapshot c", "time -model a -gpu 0,1"],
)
def test_wrong_usage(tmp_path, arguments):
    assert refusal(tmp_path, "caffe", *arguments.split(), status=2)
