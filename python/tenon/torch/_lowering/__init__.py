"""ATen's operators as formulas. Importing the modules fills the table."""

from . import (  # noqa: F401
    dense,
    elementwise,
    images,
    indexing,
    linear_algebra,
    norms,
    optimizers,
    randomness,
    reductions,
    sampling,
    shapes,
    special,
)
from .table import Key, Lowering, lowering_for

__all__ = ["Key", "Lowering", "lowering_for"]
