"""Kohonen's self-organising map."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.errors import InputError
from nncontrol.networks.samples import learned
from nncontrol.rows import as_rows

MAX_UNITS = 2500
LARGEST_BATCH = 128


@dataclass
class Kohonen:
    """Each sample draws its nearest unit, and that unit's neighbours on a line or grid, towards itself.

    The neighbourhood shrinks from half the map to `radius` as the rate falls. Distance is Euclidean, so scale
    the inputs alike.
    """

    shape: int | tuple[int, ...] = 10
    steps: int = 2000  # each learns from a few random samples at once
    rate: float = 0.5  # at first; it ends at a fiftieth of this
    radius: float = 0.3  # in units
    seed: int = 0

    def fit(self, X: ArrayLike) -> Self:
        X, shape, rng = as_rows(X, "X"), np.atleast_1d(self.shape), np.random.default_rng(self.seed)
        if shape.dtype.kind != "i" or shape.min() < 1 or math.prod(shape.tolist()) > MAX_UNITS:
            raise InputError(f"shape: must be whole numbers that give 1 to {MAX_UNITS:,} units, not {self.shape}")
        if self.steps < 1 or not 0 < self.rate <= 1 or not self.radius > 0:
            raise InputError("a Kohonen map needs at least one step, a rate from 0 to 1 and a radius above 0")
        self.grid = np.indices(tuple(shape)).reshape(len(shape), -1).T  # each unit's place on the map
        apart = ((self.grid[:, None] - self.grid) ** 2).sum(axis=2)
        self.weights = X[rng.integers(len(X), size=len(self.grid))]
        radii = np.geomspace(max(shape.max() / 2, self.radius), self.radius, self.steps)
        for radius, rate in zip(radii, np.geomspace(self.rate, self.rate / 50, self.steps), strict=True):
            batch = X[rng.integers(len(X), size=min(len(X), LARGEST_BATCH))]
            pull = np.exp(np.maximum(apart[self._nearest(batch)] / (-2 * radius**2), -50))
            total = pull.sum(axis=0)[:, None]
            self.weights += rate * (pull.T @ batch - total * self.weights) / np.maximum(total, 1)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The number of each sample's nearest unit: its row in `weights` and `grid`."""
        X = as_rows(X, "X", learned(self).shape[1])
        return np.concatenate([self._nearest(X[start : start + 4096]) for start in range(0, len(X), 4096)])

    def quantisation_error(self, X: ArrayLike) -> float:
        """The mean distance from a sample to its nearest unit."""
        X = as_rows(X, "X", learned(self).shape[1])
        return float(np.linalg.norm(X - self.weights[self.predict(X)], axis=1).mean())

    def _nearest(self, X: np.ndarray) -> np.ndarray:
        centred = self.weights - self.weights[0]  # far from the origin, the squares below would cancel
        return ((centred**2).sum(axis=1) / 2 - (X - self.weights[0]) @ centred.T).argmin(axis=1)
