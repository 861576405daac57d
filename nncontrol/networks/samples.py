"""Checking the samples that users hand in, and going through them quickly."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.errors import InputError
from nncontrol.rows import as_rows


def mean_and_spread(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column, to standardise it by. One that never changes has a spread of 1."""
    return rows.mean(axis=0), np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)


def as_bounds(bounds: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    low, high = as_rows(bounds, "bounds", 2).T
    if (low >= high).any():
        raise InputError("bounds: each must be (low, high), with low below high")
    return low, high


def learned(network: object, name: str = "weights") -> Any:
    if not hasattr(network, name):
        raise InputError(f"this {type(network).__name__} has learned nothing yet; call fit first")
    return getattr(network, name)


def surprises(count: int, test: Callable[[slice], np.ndarray], longest: int = 8192) -> Iterator[int]:
    """In order, each sample that `test` flags when its turn comes. The caller may learn before it asks for the next.

    A rule that ignores most samples can so test them in blocks, and still be exactly the one-by-one rule.
    """
    start, length = 0, 1
    while start < count:
        flags = test(slice(start, start + length))
        first = int(flags.argmax())
        if flags[first]:
            yield start + first
            start, length = start + first + 1, min(first + 1 + length // 2, longest)
        else:
            start, length = start + length, min(4 * length, longest)
