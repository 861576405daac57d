"""The discrete Hopfield network: a memory that completes a pattern."""

import warnings
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.errors import InputError, suggestion
from nncontrol.networks.samples import learned
from nncontrol.rows import as_rows

CAPACITY = 0.138  # random patterns for each neuron
MAX_NEURONS = 10_000


class Recall(NamedTuple):
    state: np.ndarray
    period: int  # 1 at a fixed point; 2 if it swings between `state` and another
    energies: np.ndarray  # at the start and after each change
    pattern: int | None  # which stored pattern `state` is, if any


@dataclass
class Hopfield:
    """Neurons are -1 or 1. Each takes the sign of its weighted sum, and stays as it is on a tie."""

    seed: int = 0  # of the order of serial updates

    def fit(self, patterns: ArrayLike) -> Self:
        """Store a pattern from each row, by Hebb's rule."""
        patterns = as_rows(patterns, "patterns")
        patterns = patterns.T if patterns.shape[1] == 1 else patterns
        count, neurons = patterns.shape
        if (abs(patterns) != 1).any():
            raise InputError("patterns: must hold only -1 and 1; for zeros and ones, give 2 * patterns - 1")
        if neurons > MAX_NEURONS:
            raise InputError(f"patterns: {neurons:,} neurons are too many; the limit is {MAX_NEURONS:,}")
        self.patterns = patterns.astype(int)
        self._sums = patterns.T @ patterns  # whole numbers, so that a tie is exact
        np.fill_diagonal(self._sums, 0)
        if count > max(1, CAPACITY * neurons):
            advice = f"{neurons:,} neurons hold about {max(1, int(CAPACITY * neurons)):,}"
            warnings.warn(f"{count:,} patterns are too many to recall reliably: {advice}.", stacklevel=2)
        elif np.mean(patterns * (patterns @ self._sums) < 0) > 0.01:
            warnings.warn("The patterns are too alike to recall reliably: some are not fixed points.", stacklevel=2)
        return self

    @property
    def weights(self) -> np.ndarray:
        return learned(self, "_sums") / len(self._sums)

    def energy(self, x: ArrayLike) -> float:
        state = self._state(x)
        return float(-state @ self._sums @ state / (2 * len(state)))

    def recall(self, x: ArrayLike, mode: Literal["serial", "synchronous"] = "serial") -> Recall:
        """Update one neuron at a time, or all at once, until the state repeats. A 0 in `x` stands for unknown."""
        modes = {"serial": self._serial, "synchronous": self._synchronous}
        if mode not in modes:
            raise InputError(f"mode: there is no '{mode}'; {suggestion(str(mode), modes)}")
        state, period, energies = modes[mode](self._state(x))
        same = np.flatnonzero(self.patterns @ state == len(state))
        return Recall(state.astype(int), period, np.array(energies), int(same[0]) if len(same) else None)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The state recalled from each row."""
        return np.array([self.recall(x).state for x in as_rows(X, "X", len(learned(self, "_sums")))])

    def _serial(self, state: np.ndarray) -> tuple[np.ndarray, int, list[float]]:
        rng, sums, energies = np.random.default_rng(self.seed), self._sums @ state, [self.energy(state)]
        while len(restless := np.flatnonzero(_updated(state, sums) != state)):
            i = restless[rng.integers(len(restless))]  # updating any other neuron would change nothing
            change = _updated(state[i], sums[i]) - state[i]
            energies.append(energies[-1] - change * sums[i] / len(state))
            state[i] += change
            sums += change * self._sums[i]
        return state, 1, energies

    def _synchronous(self, state: np.ndarray) -> tuple[np.ndarray, int, list[float]]:
        before, energies = state, [self.energy(state)]
        while not np.array_equal(after := _updated(state, self._sums @ state), state):
            energies.append(self.energy(after))
            if np.array_equal(after, before):  # symmetric weights allow no longer cycle
                return after, 2, energies
            before, state = state, after
        return state, 1, energies

    def _state(self, x: ArrayLike) -> np.ndarray:
        rows = as_rows(x, "x", len(learned(self, "_sums")))
        if len(rows) > 1 or not np.isin(rows, (-1, 0, 1)).all():
            raise InputError("x: must be one pattern of -1 and 1, with 0 where it is unknown")
        return rows[0].copy()


def _updated(state: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return np.where(sums + state / 2 < 0, -1.0, 1.0)
