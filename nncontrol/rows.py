"""Checking a table of samples that a user hands in."""

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.errors import InputError


def as_rows(values: ArrayLike, name: str, width: int | None = None) -> np.ndarray:
    """A finite matrix with a sample in each row. A vector is one sample if it has `width` numbers, or else a column."""
    try:
        rows = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name}: must be numbers, in rows of equal length") from None
    if rows.ndim < 2:
        rows = rows.reshape((1, -1) if rows.size == width else (-1, 1))
    if rows.ndim != 2 or not rows.size or width not in (None, rows.shape[1]):
        wanted = f"{width} numbers" if width else "at least one number"
        raise InputError(f"{name}: needs a row of {wanted} for each sample, not the shape {np.shape(values)}")
    if not np.isfinite(rows).all():
        raise InputError(f"{name}: row {np.argmin(np.isfinite(rows).all(axis=1))} holds NaN or infinity")
    return rows
