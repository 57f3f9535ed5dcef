"""ATen's operators as formulas. Importing the modules fills the table."""

from . import dense, elementwise, images, indexing, norms, optimizers, randomness, reductions, shapes, special
from .table import Key, Lowering, lowering_for

__all__ = [
    "Key",
    "Lowering",
    "dense",
    "elementwise",
    "images",
    "indexing",
    "lowering_for",
    "norms",
    "optimizers",
    "randomness",
    "reductions",
    "shapes",
    "special",
]
