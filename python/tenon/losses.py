"""Losses. `reduction` is "mean", "sum" or "none"; `weights` has a number for each example, or for each term."""

from __future__ import annotations

from typing import Any

from . import _library as c
from .arrays import Array, ArrayLike, as_array, context_among, formula


def _loss(
    name: str,
    arguments: list[Any],
    reduction: str,
    weights: ArrayLike | None,
    class_weights: ArrayLike | None = None,
    **more: Any,
) -> Array:
    context = context_among([*arguments, weights, class_weights])
    given = (("weights", weights), ("class_weights", class_weights))
    arrays = {key: as_array(value, context) for key, value in given if value is not None}
    options = c.struct("tn_loss_options", reduction=c.constant("TN_REDUCE_", reduction, "reduction"), **arrays, **more)
    return formula(name, as_array(arguments[0], context), *arguments[1:], options)


def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    class_weights: ArrayLike | None = None,
    smoothing: float = 0,
    ignored_label: int | None = None,
    weights: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """`logits` is [batch, classes, ...]; `labels` is integers, or probabilities in the shape of `logits`."""
    more = {"smoothing": smoothing, "ignore": ignored_label is not None, "ignored_label": ignored_label}
    return _loss("tn_cross_entropy", [logits, labels], reduction, weights, class_weights, **more)


def binary_cross_entropy(
    logits: ArrayLike, targets: ArrayLike, *, weights: ArrayLike | None = None, reduction: str = "mean"
) -> Array:
    return _loss("tn_binary_cross_entropy", [logits, targets], reduction, weights)


def squared(x: ArrayLike, targets: ArrayLike, *, weights: ArrayLike | None = None, reduction: str = "mean") -> Array:
    return _loss("tn_squared_loss", [x, targets], reduction, weights)


def l1(x: ArrayLike, targets: ArrayLike, *, weights: ArrayLike | None = None, reduction: str = "mean") -> Array:
    return _loss("tn_l1_loss", [x, targets], reduction, weights)


def huber(
    x: ArrayLike, targets: ArrayLike, delta: float = 1, *, weights: ArrayLike | None = None, reduction: str = "mean"
) -> Array:
    return _loss("tn_huber_loss", [x, targets, delta], reduction, weights)


def hinge(
    scores: ArrayLike,
    labels: ArrayLike,
    squared: bool = False,
    *,
    weights: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """PyTorch's multi_margin_loss."""
    return _loss("tn_hinge_loss", [scores, labels, squared], reduction, weights)


def contrastive(
    a: ArrayLike,
    b: ArrayLike,
    similar: ArrayLike,
    margin: float = 1,
    *,
    weights: ArrayLike | None = None,
    reduction: str = "mean",
) -> Array:
    """With d the distance between rows: d^2 / 2 for similar pairs, else max(0, margin - d)^2 / 2."""
    return _loss("tn_contrastive_loss", [a, b, similar, margin], reduction, weights)


def ensemble(logits: Array, labels: ArrayLike, *, weights: ArrayLike | None = None, reduction: str = "mean") -> Array:
    """The sum of the cross-entropies of the members of `tenon.layers.ensemble`."""
    return _loss("tn_ensemble_loss", [logits, labels], reduction, weights)


def accuracy(logits: ArrayLike, labels: ArrayLike) -> Array:
    return formula("tn_accuracy", logits, labels)
