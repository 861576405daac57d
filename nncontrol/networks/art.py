"""Fuzzy adaptive resonance: categories that grow and multiply, and never forget."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.errors import InputError
from nncontrol.networks.samples import as_bounds, learned, surprises
from nncontrol.rows import as_rows

NOVEL = -1
BLOCK = 2**18  # numbers compared at once


@dataclass
class FuzzyArt:
    """With complement coding and fast learning, a category is a box that stretches to hold each sample it takes.

    It takes one only if its mean side, as a share of `bounds`, stays within 1 - `vigilance`. If no category can,
    the sample starts a new one.
    """

    vigilance: float = 0.8
    bounds: ArrayLike = (0.0, 1.0)  # (low, high), or a list with one for each input
    choice: float = 1e-3  # of the boxes that hold a sample, it favours the smallest
    max_categories: int = 5000

    def fit(self, X: ArrayLike) -> Self:
        """Start afresh, and go through the samples until they change nothing."""
        vars(self).pop("weights", None)
        coded = self._accept(X)
        while self._learn(coded):
            pass
        return self

    def partial_fit(self, X: ArrayLike) -> Self:
        """Go through more samples once, keeping all that was learned."""
        self._learn(self._accept(X))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each sample's category, or -1 if it resonates with none. It learns nothing."""
        coded = self._coded(X, learned(self).shape[1] // 2)
        rows = max(1, BLOCK // len(self.weights))
        return np.concatenate([self._resonate(coded[i : i + rows])[0] for i in range(0, len(coded), rows)])

    @property
    def boxes(self) -> np.ndarray:
        """Of shape (categories, inputs, 2): each category's lowest and highest values."""
        (low, high), (corner, complement) = as_bounds(self.bounds), np.hsplit(learned(self), 2)
        return np.stack([low + corner * (high - low), high - complement * (high - low)], axis=2)

    def _coded(self, X: ArrayLike, inputs: int | None) -> np.ndarray:
        low, high = as_bounds(self.bounds)
        scaled = (as_rows(X, "X", len(low) if len(low) > 1 else inputs) - low) / (high - low)
        return np.hstack([scaled, 1 - scaled])

    def _accept(self, X: ArrayLike) -> np.ndarray:
        if not 0 <= self.vigilance <= 1 or not self.choice > 0:
            raise InputError(
                f"vigilance must be from 0 to 1 and choice above 0, not {self.vigilance} and {self.choice}"
            )
        coded = self._coded(X, self.weights.shape[1] // 2 if hasattr(self, "weights") else None)
        if coded.min() < 0:
            raise InputError(f"X: row {np.argmax(coded.min(axis=1) < 0)} is outside the bounds; give wider `bounds`")
        if not hasattr(self, "weights"):
            self.weights: np.ndarray = coded[:1].copy()
        return coded

    def _learn(self, coded: np.ndarray) -> bool:
        """One pass. Returns whether it changed anything."""
        changed, winners = False, np.empty(len(coded), int)

        def would_change(rows: slice) -> np.ndarray:
            winners[rows], inside = self._resonate(coded[rows])
            return ~inside

        for i in surprises(len(coded), would_change, longest=512):
            changed = True
            if winners[i] != NOVEL:
                self.weights[winners[i]] = np.minimum(self.weights[winners[i]], coded[i])
            elif len(self.weights) < self.max_categories:
                self.weights = np.vstack([self.weights, coded[i]])
            else:
                raise InputError(f"these samples need over {self.max_categories:,} categories; lower the vigilance")
        return changed

    def _resonate(self, coded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's best category among those that pass the vigilance test, and whether it lies inside that."""
        columns = np.ascontiguousarray(self.weights.T)
        if len(coded) < 8:
            overlap = np.minimum(coded[:, :, None], columns).sum(axis=1)
        else:  # an input at a time, which stays in the processor's cache
            overlap = sum(np.minimum(x[:, None], column) for x, column in zip(coded.T, columns, strict=True))
        passes = overlap >= (self.vigilance - 1e-12) * coded.shape[1] / 2
        best = np.where(passes, overlap / (self.choice + columns.sum(axis=0)), -1).argmax(axis=1)
        found = passes[np.arange(len(best)), best]
        return np.where(found, best, NOVEL), found & (coded >= self.weights[best]).all(axis=1)
