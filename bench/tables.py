"""Compares the default net with scikit-learn on tables, over the same folds. Prints Markdown."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble, linear_model, metrics, model_selection

import tenon

BUNDLED = {
    "iris": datasets.load_iris,
    "wine": datasets.load_wine,
    "breast_cancer": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
    "diabetes": datasets.load_diabetes,
}


def long_tails() -> tuple[Any, Any]:
    """Friedman's first problem with log-logistic inputs, which makes no difference to trees."""
    x, y = datasets.make_friedman1(20000, noise=1, random_state=0)
    return x / (1 - x), y


GENERATED: dict[str, Callable[[], Any]] = {
    "classification": lambda: datasets.make_classification(20000, 30, n_informative=12, n_classes=4, random_state=0),
    "friedman1": lambda: datasets.make_friedman1(20000, noise=1, random_state=0),
    "long_tails": long_tails,
    "friedman3": lambda: datasets.make_friedman3(20000, noise=0.1, random_state=0),
}
REGRESSIONS = {"diabetes", "friedman1", "friedman3", "long_tails"}


def tenon_answers(x: Any, y: Any, new: Any, regression: bool, **options: Any) -> Any:
    model = tenon.Model()
    model.fit(pd.DataFrame(x).add_prefix("x"), y, regression=regression, progress=False, **options)
    outputs = model.predict(pd.DataFrame(new).add_prefix("x"), progress=False)
    return outputs[:, 0] if regression else outputs.argmax(1)


def compare(name: str, blank_share: float) -> Any:
    """The two scores over five folds; for a large table, on the first fold."""
    x, y = BUNDLED[name](return_X_y=True) if name in BUNDLED else GENERATED[name]()
    x = np.where(np.random.default_rng(0).random(x.shape) < blank_share, np.nan, x)
    regression = name in REGRESSIONS
    folds = (model_selection.KFold if regression else model_selection.StratifiedKFold)(5, shuffle=True, random_state=0)
    peer = ensemble.HistGradientBoostingRegressor if regression else ensemble.HistGradientBoostingClassifier
    score = metrics.r2_score if regression else metrics.accuracy_score
    scores = []
    for train, test in list(folds.split(x, y))[: 5 if name in BUNDLED else 1]:
        ours = tenon_answers(x[train], y[train], x[test], regression)
        theirs = peer(random_state=0).fit(x[train], y[train]).predict(x[test])
        scores.append((score(y[test], ours), score(y[test], theirs)))
    return np.mean(scores, 0)


def compare_rare() -> None:
    x, y = datasets.make_classification(10000, 20, n_informative=6, weights=[0.97], flip_y=0, random_state=0)
    x, new, y, truth = model_selection.train_test_split(x, y, test_size=0.5, stratify=y, random_state=0)
    answers = {
        "Tenon": tenon_answers(x, y, new, False),
        "Tenon, balanced": tenon_answers(x, y, new, False, class_weights="balanced"),
    }
    for peer in (ensemble.HistGradientBoostingClassifier, linear_model.LogisticRegression):
        answers[f"`{peer.__name__}`, balanced"] = peer(class_weight="balanced", random_state=0).fit(x, y).predict(new)
    print("\n| 3% positives | Recall | Precision |\n|---|---|---|")
    for name, found in answers.items():
        print(f"| {name} | {metrics.recall_score(truth, found):.3f} | {metrics.precision_score(truth, found):.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*BUNDLED, *GENERATED, "rare"])
    names = parser.parse_args().sets
    print("| Set | Score | Tenon | Boosting | Tenon, blanked | Boosting, blanked |\n|---|---|---|---|---|---|")
    for name in names:
        if name == "rare":
            compare_rare()
            continue
        figures = " | ".join(f"{score:.3f}" for share in (0, 0.1) for score in compare(name, share))
        print(f"| `{name}` | {'R²' if name in REGRESSIONS else 'Accuracy'} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
