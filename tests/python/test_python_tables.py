"""Data frames, string labels, and the rest of what the command does."""

import numpy as np
import pandas as pd
import pytest

import tenon


@pytest.fixture
def host():
    return tenon.Context("host")


def animals(count=60):
    random = np.random.default_rng(0)
    kinds = np.array(["ant", "bee", "cat"])[np.arange(count) % 3]
    size = np.arange(count) % 3 + random.normal(0, 0.1, count)
    age = pd.array(np.where(np.arange(count) % 7, np.arange(count) % 5, None), "Int64")
    seen = pd.Series(pd.date_range("2024-01-01", periods=count, freq="7h")).where(np.arange(count) % 11 > 0)
    return pd.DataFrame({"tag": [f"T{i}" for i in range(count)], "size": size, "age": age, "seen": seen, "kind": kinds})


def test_a_frame_with_string_labels_trains_as_its_file_does(host, tmp_path):
    frame, path = animals(), tmp_path / "t.csv"
    frame.to_csv(path, index=False)
    options = {"epochs": 3, "validation": 0.2, "class_weights": {"bee": 2}, "progress": False}
    from_frame, from_file = tenon.Model("3n", context=host), tenon.Model("3n", context=host)
    from_frame.fit(frame.drop(columns="kind"), frame["kind"], **options)
    from_file.fit(path, target="kind", **options)
    assert from_frame.class_names == ["ant", "bee", "cat"]
    np.testing.assert_allclose(from_frame.predict(frame), from_file.predict(path), atol=1e-6)
    assert tenon.Data(path, "predict", keep=["tag"], context=host).kept == {"tag": list(frame["tag"])}


@pytest.mark.parametrize("net", ["1n", "2n"])
def test_string_labels_of_arrays_are_matched_by_name(host, net):
    metrics = pytest.importorskip("sklearn.metrics")
    x = np.random.default_rng(0).normal(size=(90, 2))
    y = np.where(x[:, 0] + np.random.default_rng(1).normal(size=90) > 0.5, "yes", "no")
    model = tenon.Model(net, context=host)
    model.fit(x, y, epochs=10, rate=0.1, progress=False)
    answers, scores = model.classify(x), model.evaluate(x, list(y))
    expected = metrics.precision_recall_fscore_support(y, answers)
    got = [[c.precision, c.recall, c.f1, c.examples] for c in (scores.classes["no"], scores.classes["yes"])]
    np.testing.assert_allclose(got, np.transpose(expected))
    assert scores.auc == pytest.approx(metrics.roc_auc_score(y, model.predict(x)[:, 1]))
    assert model.evaluate(x[y == "yes"], y[y == "yes"]).accuracy == scores.classes["yes"].recall
    with pytest.raises(TypeError, match="target 1 is None"):
        model.evaluate(x[:2], ["yes", None])


def test_the_default_net_takes_nan_in_arrays_for_blanks(host):
    x = np.random.default_rng(0).normal(size=(40, 2))
    y = x[:, 0].copy()
    x[::5, 1] = np.nan
    model = tenon.Model(context=host)
    assert np.isfinite(model.fit(x, y, epochs=1, progress=False)[0].loss)
    model = tenon.Model(context=host)
    model.fit(x, y, epochs=1, validation=0, progress=False)
    filled = np.where(np.isnan(x), np.nanmean(x, 0), x)
    np.testing.assert_allclose(model.predict(x), model.predict(filled), atol=1e-5)


def test_normalisation_freezing_and_export(host, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    x = np.random.default_rng(0).normal(size=(16, 2)).astype(np.float32)
    model = tenon.Model("3n-1n", context=host)
    model.set_normalization([1, 2], 4)
    model.build(2)
    before = {name: model.params[name].numpy() for name in ("fc1.weight", "fc1.bias", "fc2.weight", "fc2.bias")}
    hidden = (x - [1, 2]) / 4 @ before["fc1.weight"].T + before["fc1.bias"]
    np.testing.assert_allclose(model(x).numpy(), hidden @ before["fc2.weight"].T + before["fc2.bias"], atol=1e-6)
    model.fit(x, x[:, 0], epochs=2, train_only="fc2", freeze=["*.bias"], progress=False)
    assert [name for name, old in before.items() if (model.params[name].numpy() != old).any()] == ["fc2.weight"]
    model.export(tmp_path / "m.onnx")
    (outputs,) = runtime.InferenceSession(tmp_path / "m.onnx").run(None, {"input": x})
    np.testing.assert_allclose(outputs, model.predict(x), atol=1e-5)
    model.export(tmp_path / "small.onnx", bits=8)
    np.testing.assert_allclose(tenon.load(tmp_path / "small.onnx", context=host).predict(x), outputs, atol=0.05)
    with pytest.raises(ValueError, match="no parameter matches 'conv1'"):
        model.fit(x, x[:, 0], freeze="conv1")


def test_numeric_ids_in_a_frame(host):
    pd = pytest.importorskip("pandas")
    n = np.arange(200)
    frame = pd.DataFrame({"id": n, "zip": np.where(n % 25 == 0, np.nan, n % 8 * 100000)})
    model = tenon.Model(context=host)
    model.fit(frame, n % 2, epochs=10, progress=False)
    known = frame[["zip"]].dropna()
    np.testing.assert_array_equal(model.predict(known, progress=False).argmax(1), known.index % 2)


def test_pandas_types_keep_their_meaning(host):
    pd = pytest.importorskip("pandas")
    n = np.arange(60)
    frame = pd.DataFrame(
        {"kind": pd.Categorical(n % 3 * 10), "wait": pd.to_timedelta(n**2, "min"), "shop_id": n % 2 + 10**17}
    )
    words = pd.DataFrame({"kind": [f"k{i % 3}" for i in n], "wait": 60.0 * n**2, "shop": [f"s{i % 2}" for i in n]})

    def answers(data):
        model = tenon.Model(context=host)
        model.fit(data, n / 7, epochs=1, progress=False)
        return model.predict(data, progress=False)

    np.testing.assert_array_equal(answers(frame), answers(words))
    endless, blank = (words.assign(wait=np.where(n == 3, value, n)) for value in (np.inf, np.nan))
    np.testing.assert_array_equal(answers(endless), answers(blank))
    with pytest.raises(tenon.FormatError, match=r'row 3, .*"1e\+99" is too large'):
        answers(words.assign(wait=np.where(n == 3, 1e99, 1)))


def test_the_default_net_takes_a_class_s_spellings_as_one(host, caplog):
    x, labels = np.arange(12.0).reshape(6, 2), ["Wild boar", "cat", "wild  boar", "CAT", "wild  boar", "cat"]
    model, tidy, explicit = (tenon.Model(net, context=host) for net in ("auto", "auto", "4n"))
    for each, targets in (model, labels), (tidy, ["wild  boar", "cat"] * 3), (explicit, labels):
        each.fit(x, targets, epochs=1, validation=0, progress=False)
    assert model.class_names == ["cat", "wild  boar"]
    assert model.evaluate(x, labels).loss == tidy.evaluate(x, ["wild  boar", "cat"] * 3).loss
    assert explicit.class_names == sorted(set(labels))
    assert '"CAT" and "cat" are spelled differently, so they count as two' in caplog.text


def test_targets_of_a_frame_are_read_as_a_column_is(host):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"size": np.arange(24.0), "kind": ["a", "b"] * 12})

    def fitted(*arguments):
        model = tenon.Model(context=host)
        model.fit(*arguments, epochs=1, progress=False)
        return model

    assert fitted(frame, np.arange(24) * 9000).is_regression
    assert fitted(frame, [-1, 1] * 12).class_names == fitted(np.eye(24), [1, -1] * 12).class_names == ["-1", "1"]
    assert fitted(frame, ["x", "y", None] * 8).class_names == ["x", "y"]
    model = fitted(frame, "size")
    expected = model.predict(frame[:2], progress=False)
    for rows in frame[:2].to_dict("list"), frame[:2].to_dict("records"), {"kind": "a"}:
        np.testing.assert_allclose(answers := model.predict(rows, progress=False), expected[: len(answers)], 1e-6)
