"""Tables with blanks, dates, IDs and rare classes, through the command, and scores against scikit-learn's."""

import csv
import html
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from train_support import failure, lines, metadata, run, summary, weights, write_npz

FILES = Path(__file__).parent / "files"


def save(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def predictions(*words):
    return list(csv.DictReader(io.StringIO(run("predict", *words, "--csv").stdout)))


def values(*words):
    return np.array([line["values"] for line in lines("predict", *words)[:-1]])


def orders(path):
    """The same on every machine, since the files of versions 1 and 2 were trained on it."""
    n = np.arange(620)
    shop, size = n * 7 % 300, n * 37 % 101 / 10
    return save(
        path,
        order=[f"A-{i}" for i in n],
        day=pd.date_range("2023-01-01", periods=len(n)).strftime("%Y-%m-%d"),
        shop=[f"shop {i}" for i in shop],
        size=np.where(n % 9 == 0, np.nan, size),
        price=3.0 * (shop % 2) + size / 10,
        label=np.where(n % 5 == 0, "rare", "usual"),
    )


def test_blanks_read_as_the_training_mean_and_are_marked(tmp_path, out):
    a, b = np.array([1, np.nan, 4, 8.5, np.nan, 2]), np.array([3, 1, 4, 1, 5, 9.5])
    data = save(tmp_path / "t.csv", a=a, b=b, label=b / 3)
    said = run("train", "--net", "1n", "--data", data, "--val-split", 0, "--epochs", 2, "--out", out).stderr
    assert 'has 2 blank cells, in "a"' in said
    new = np.array([[np.nan, 2], [3, np.nan]])
    scaling, net, target = metadata(out, "preprocessing"), weights(out), metadata(out, "outputs")
    assert scaling["columns"] == ["a", "a:blank", "b"]
    x = np.array([[np.nanmean(a), 1, 2], [3, 0, b.mean()]])
    y = (x - scaling["mean"]) / scaling["deviation"] @ net["fc1.weight"].T + net["fc1.bias"]
    got = values(out, save(tmp_path / "new.csv", b=new[:, 1], a=new[:, 0]))
    np.testing.assert_allclose(got, y * target["deviation"] + target["mean"], rtol=1e-5)


def test_an_embedding_is_learnt_exported_and_joins_back(tmp_path, out):
    data = orders(tmp_path / "orders.csv")
    words = ("--data", data, "--target", "price", "--ignore", "label", "--val-split", 0, "--lr", 0.03)
    said = run("train", "--net", "1n", *words, "--epochs", 15, "--out", out).stderr
    assert '"order", which looks like an ID' in said
    assert weights(out)["embedding1.weight"].shape == (301, 16)
    joined = pd.DataFrame(predictions(out, data, "--keep", "order,size")).merge(pd.read_csv(data), on="order")
    assert len(joined) == 620
    assert np.abs(joined.value.astype(float) - joined.price).mean() < 0.3  # 1.5 without the shop
    run("export", out, tmp_path / "m.onnx")
    np.testing.assert_allclose(values(tmp_path / "m.onnx", data), values(out, data), atol=1e-4)
    assert 'no column is called "nope"' in failure("predict", out, data, "--keep", "nope")


def test_a_new_file_follows_the_order_of_the_training_dates(tmp_path, out):
    days = pd.date_range("2024-01-01", periods=40)
    data = save(tmp_path / "t.csv", day=days.strftime("%m/%d/%Y"), label=np.arange(40) / 3)
    run("train", "--net", "1n", "--data", data, "--epochs", 2, "--out", out)
    unsure = save(tmp_path / "a.csv", day=["02/03/2024"])
    assert values(out, unsure) == values(out, save(tmp_path / "b.csv", day=["2024-02-03"]))
    assert values(out, unsure, "--date-order", "dmy") == values(out, save(tmp_path / "b.csv", day=["2024-03-02"]))


def test_kept_cells_stay_text(tmp_path, out):
    names = ["007", 'a,"b"', "=1+1"]
    data = save(tmp_path / "t.csv", id=names, x=[1, 2, 3], label=[0, 1, 0])
    run("train", "--net", "2n", "--data", data, "--epochs", 1, "--out", out)
    assert [row["id"] for row in predictions(out, data, "--keep", "ID")] == ["007", 'a,"b"', "'=1+1"]
    assert [line["kept"]["id"] for line in lines("predict", out, data, "--keep", "id")[:-1]] == names


def test_files_of_both_versions_predict_as_when_they_were_written(tmp_path):
    data = orders(tmp_path / "orders.csv")
    for name, expected in json.loads((FILES / "table-predictions.json").read_text()).items():
        words = ("--skip-corrupt",) * (metadata(FILES / name, "format_version") == 1)
        got = [float(row["probability"]) for row in predictions(FILES / name, data, *words)]
        np.testing.assert_allclose(got[: len(expected)], expected, atol=1e-5)


def test_a_table_checkpoint_of_version_1_keeps_its_split(tmp_path, out):
    shutil.copy(FILES / "version-1-table.safetensors", out)
    words = ("--net", "2n", "--data", orders(tmp_path / "t.csv"), "--ignore", "order,day,shop", "--skip-corrupt")
    for epochs in (2, 3):
        assert lines("train", *words, "--epochs", epochs, "--out", out, "--resume")[0]["epoch"] == epochs
    assert metadata(out, "format_version") == 1


def test_the_default_net_resumes_and_keeps_its_best_epoch(tmp_path, out):
    random = np.random.default_rng(0)
    data = save(tmp_path / "t.csv", a=random.normal(size=30), b=random.normal(size=30), label=random.integers(0, 2, 30))
    words = ("train", "--data", data, "--epochs", 12, "--lr", 0.05, "--batch", 32, "--out", out, "--resume")
    *epochs, end = lines(*words)
    assert end["kept_epoch"] == 1 + np.argmin([epoch["loss"] for epoch in epochs])
    assert end["epoch"] == min(end["kept_epoch"] + 6, 12)
    assert summary(*words)["loss"] == end["loss"]


def test_the_default_net_squashes_a_long_tail(tmp_path, out):
    income = np.exp(2 * np.random.default_rng(0).normal(size=41)) * np.resize([1, -1], 41)
    data = save(tmp_path / "t.csv", income=income, label=np.arcsinh(income))
    run("train", "--data", data, "--val-split", 0, "--epochs", 1, "--out", out)
    low, median, high = np.percentile(income, [25, 50, 75])
    z = (income[:, None] - median) / ((high - low) / 1.349)
    x, net, target = (
        np.clip(z, -3, 3) + np.sign(z) * np.log(np.maximum(abs(z) - 2, 1)),
        weights(out),
        metadata(out, "outputs"),
    )
    for layer in ("fc1", "fc2", "fc3"):
        x = x @ net[f"{layer}.weight"].T + net[f"{layer}.bias"]
        x = x if layer == "fc3" else x / (1 + np.exp(-x))
    np.testing.assert_allclose(values(out, data), x * target["deviation"] + target["mean"], atol=1e-4)
    assert metadata(out, "format_version") == 2
    run("export", out, tmp_path / "m.onnx")
    np.testing.assert_allclose(values(tmp_path / "m.onnx", data), values(out, data), atol=1e-4)


def test_the_default_net_learns_pictures(tmp_path):
    end = summary("train", "--data", write_npz(tmp_path / "d.npz", 48, 12), "--epochs", 4, "--batch", 8)
    assert "c3z" in end["net"]
    assert end["accuracy"] > 0.9


def rare_class(path, count=2000):
    random = np.random.default_rng(0)
    y = np.arange(count) < 0.03 * count
    x = random.normal(size=(count, 2)) + y[:, None]
    return save(path, a=x[:, 0], b=x[:, 1], label=np.where(y, "fraud", "ok")), x, y


def test_a_rare_class_is_held_out_in_proportion_and_warned_of(tmp_path):
    data, _, _ = rare_class(tmp_path / "t.csv", 1000)
    for seed in range(4):
        result = run("train", "--net", "2n", "--data", data, "--epochs", 1, "--seed", seed, "--json")
        end = json.loads(result.stdout.splitlines()[-1])
        assert [entry["examples"] for entry in end["classes"]] == [3, 97]
        assert end["baseline"] == 0.97
        assert 'imbalanced: "fraud" has 3%' in result.stderr


@pytest.mark.parametrize(("given", "theirs"), [("balanced", "balanced"), ("fraud=10", {True: 10, False: 1})])
def test_class_weights_give_the_weighted_logistic_regression(tmp_path, out, given, theirs):
    linear = pytest.importorskip("sklearn.linear_model")
    data, x, y = rare_class(tmp_path / "t.csv")
    words = ("train", "--net", "1n", "--data", data, "--val-split", 0, "--epochs", 150, "--batch", 2000, "--lr", 0.2)
    run(*words, "--weight-decay", 0, "--class-weights", given, "--out", out)
    ours = [
        line["probability"] if line["index"] == 0 else 1 - line["probability"]
        for line in lines("predict", out, data)[:-1]
    ]
    expected = linear.LogisticRegression(C=1e6, class_weight=theirs).fit(x, y).predict_proba(x)[:, 1]
    np.testing.assert_allclose(ours, expected, atol=0.01)
    assert "not 'cat=2'" in failure(*words, "--class-weights", "cat=2")


def test_the_default_net_decays_faster_with_class_weights(tmp_path):
    data, _, _ = rare_class(tmp_path / "t.csv", 400)

    def loss(*words):
        return summary("train", "--data", data, "--epochs", 2, "--device", "host", *words)["loss"]

    balanced = ("--class-weights", "balanced")
    assert loss(*balanced) == loss(*balanced, "--weight-decay", 1) != loss(*balanced, "--weight-decay", 0.01)
    assert loss() == loss("--weight-decay", 0.01)


def test_scores_of_classes(tmp_path, out):
    metrics = pytest.importorskip("sklearn.metrics")
    random = np.random.default_rng(0)
    y = random.choice(3, 200, p=[0.6, 0.3, 0.1])
    data = save(tmp_path / "t.csv", a=np.round(y + random.normal(size=200)), label=y)
    run("train", "--net", "3n", "--data", data, "--epochs", 20, "--lr", 0.1, "--out", out)
    rows = lines("predict", out, data, "--top", 3)[:-1]
    chances = np.array([[top["probability"] for top in sorted(row["top"], key=lambda t: t["index"])] for row in rows])
    end = summary("eval", out, "--data", data)
    np.testing.assert_allclose([c["f1"] for c in end["classes"]], metrics.f1_score(y, chances.argmax(1), average=None))
    assert end["f1"] == pytest.approx(metrics.f1_score(y, chances.argmax(1), average="macro"))
    assert end["auc"] == pytest.approx(metrics.roc_auc_score(y, chances, multi_class="ovr"))
    assert end["baseline"] == np.mean(y == 0)


def test_scores_and_report_of_values(tmp_path, out):
    metrics = pytest.importorskip("sklearn.metrics")
    random = np.random.default_rng(0)
    x = random.normal(size=80)
    y = 1000 + x + random.normal(size=80)
    data, report = save(tmp_path / "t.csv", **{"<a>": x}, label=y), tmp_path / "r.html"
    end = summary(
        "train", "--net", "1n", "--data", data, "--val", data, "--epochs", 20, "--out", out, "--report", report
    )
    assert end["r2"] == pytest.approx(metrics.r2_score(y, values(out, data)), abs=1e-4)
    assert end["baseline"] == pytest.approx(y.var(), rel=1e-4)
    page = report.read_text()
    assert f"<b>{end['r2']:.4f}</b>R&sup2;" in page
    assert page.split("Predicted against true")[1].count("<circle") == 80
    assert f"<td><a></td><td>number</td><td>0</td><td>{x.mean():.5g}</td><td>{x.std():.5g}</td>" in html.unescape(page)
    assert "<a>" not in page


@pytest.mark.parametrize("weighting", [None, "balanced"])
def test_several_labels_are_logistic_regressions(tmp_path, out, weighting):
    linear, metrics = pytest.importorskip("sklearn.linear_model"), pytest.importorskip("sklearn.metrics")
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 2))
    y = x + random.normal(size=(300, 2)) > [0, 1]
    data = save(tmp_path / "t.csv", a=x[:, 0], b=x[:, 1], red=np.where(y[:, 0], "yes", "no"), big=y[:, 1] * 1)
    words = ("--data", data, "--target", "red,big", "--val-split", 0, "--epochs", 150, "--batch", 300, "--lr", 0.2)
    trained = summary(
        "train",
        "--net",
        "2n",
        *words,
        "--weight-decay",
        0,
        "--out",
        out,
        *["--class-weights", weighting] * bool(weighting),
    )
    ours = np.array([[float(row["red"]), float(row["big"])] for row in predictions(out, data)])
    for label in range(2):
        theirs = linear.LogisticRegression(C=1e6, class_weight=weighting).fit(x, y[:, label])
        np.testing.assert_allclose(ours[:, label], theirs.predict_proba(x)[:, 1], atol=0.01)
    end = summary("eval", out, "--data", data)
    assert [entry["name"] for entry in end["classes"]] == ["red", "big"]
    assert end["f1"] == pytest.approx(metrics.f1_score(y, ours >= 0.5, average="macro"))
    assert end["auc"] == pytest.approx(metrics.roc_auc_score(y, ours))
    assert end["loss"] == pytest.approx(metrics.log_loss(y.ravel(), ours.ravel()), rel=1e-4)
    assert end["rmse"] == pytest.approx(metrics.root_mean_squared_error(y.ravel(), ours.ravel()), rel=1e-4)
    assert end["baseline"] == pytest.approx(metrics.log_loss(y.ravel(), np.resize(y.mean(0), y.size)))
    if not weighting:  # the last step hardly moves the weights
        assert trained["train_loss"] == pytest.approx(end["loss"], rel=1e-3)


def test_the_default_net_takes_numeric_ids_as_words(tmp_path, out):
    n = np.arange(400)
    store = n * 7 % 40 * 13 + 1000
    odd = np.where(store // 13 % 2, "odd", "even")
    data = save(tmp_path / "t.csv", order_id=n + 5000, store_id=store, area_code=n % 7 + 0.5, label=odd)
    said = run("train", "--data", data, "--epochs", 6, "--out", out).stderr
    assert 'leaving out the column "order_id"' in said
    columns = metadata(out, "preprocessing")["columns"]
    assert sorted(columns) == ["area_code", *(f"store_id={number}" for number in np.unique(store))]
    new = save(tmp_path / "new.csv", store_id=store.astype(float), area_code=0.5, label=odd)
    assert summary("eval", out, "--data", new)["accuracy"] == 1

    run("train", "--net", "2n", "--data", data, "--epochs", 1, "--out", out)
    assert metadata(out, "preprocessing")["columns"] == ["order_id", "store_id", "area_code"]
