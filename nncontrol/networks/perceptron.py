"""The McCulloch-Pitts neuron, and the perceptron that learns its weights."""

import warnings
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.errors import InputError
from nncontrol.networks.activations import SIGN, Activation, by_name
from nncontrol.networks.backprop import Network
from nncontrol.networks.samples import learned, mean_and_spread, surprises
from nncontrol.rows import as_rows

PLAIN_EPOCHS, RESCALE_EVERY = 30, 5
TIE = 1e-9  # a sample this near the boundary is a mistake, so that rounding cannot decide its side


class Neuron:
    """y = f(w·x - θ), with weights that you choose."""

    def __init__(self, weights: ArrayLike, threshold: float, activation: str | Activation = "step") -> None:
        self.weights = as_rows(weights, "weights").ravel()
        self.threshold = float(threshold)
        self.activation = by_name(activation) if isinstance(activation, str) else activation

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self.activation.apply(as_rows(X, "X", len(self.weights)) @ self.weights - self.threshold)


@dataclass
class Perceptron:
    """Rosenblatt's rule: on each mistake, w += y x and θ -= y. It sees each input standardised, so units do not matter.

    A narrow gap between the classes would take millions of mistakes, so after 30 epochs the same rule goes on in
    coordinates that widen the gap. If the classes are not separated within the limits, `converged` is false
    and it keeps the best epoch's weights.
    """

    max_epochs: int = 1000
    max_updates: int = 300_000
    activation: ClassVar[Activation] = SIGN

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """`y` holds -1 or 1 for each row of `X`."""
        X, y = as_rows(X, "X"), as_rows(y, "y").ravel()
        if len(y) != len(X) or (abs(y) != 1).any():
            raise InputError(f"y: needs a label of -1 or 1 for each of the {len(X):,} rows of X")
        mean, spread = mean_and_spread(X)
        w, reason = self._correct(y[:, None] * np.column_stack([(X - mean) / spread, np.ones(len(X))]))
        self.weights = w[:-1] / spread
        self.threshold = float(self.weights @ mean - w[-1])
        self.input_range = np.column_stack([X.min(axis=0), X.max(axis=0)])
        if not self.converged:
            warnings.warn(f"The perceptron did not converge: {reason}.", stacklevel=2)
        return self

    def _correct(self, signed: np.ndarray) -> tuple[np.ndarray, str]:
        """Seek w with signed @ w > 0. Returns the best w, and why the search would have ended short of that."""
        w = best = np.zeros(signed.shape[1])
        self.updates, self.converged = 0, False
        self.mistakes: list[int] = []  # after each epoch
        steps, visited, fewest = signed, {w.tobytes()}, len(signed) + 1
        while len(self.mistakes) < self.max_epochs and self.updates < self.max_updates:
            w = w.copy()
            if len(self.mistakes) >= PLAIN_EPOCHS and len(self.mistakes) % RESCALE_EVERY == 0:
                w, steps = _rescaled(w, signed, len(self.mistakes) / 8)
            for i in surprises(len(signed), lambda rows, w=w: signed[rows] @ w <= TIE):  # type: ignore[misc]
                w += steps[i]
                self.updates += 1
            self.mistakes.append(int(np.count_nonzero(signed @ w <= TIE)))
            if self.mistakes[-1] < fewest:
                best, fewest = w, self.mistakes[-1]
            self.converged = fewest == 0
            if self.converged or w.tobytes() in visited:
                return best, "its weights go round in a cycle, so no plane separates the classes"
            visited.add(w.tobytes())
        return best, f"{fewest:,} of {len(signed):,} samples are still wrong after {len(self.mistakes):,} epochs"

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        return as_rows(X, "X", len(learned(self))) @ self.weights - self.threshold

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self.activation.apply(self.decision_function(X)).astype(int)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        return float(np.mean(self.predict(X) == np.ravel(y)))

    @property
    def bias(self) -> float:
        return -learned(self, "threshold")

    @property
    def network(self) -> Network:
        """The weighted sum as a network of one linear layer, to which `activation` is applied."""
        network = Network((len(learned(self)), 1), np.random.default_rng(0))
        network.output.weights, network.output.bias = self.weights[None], np.array([self.bias])
        return network


def _rescaled(w: np.ndarray, signed: np.ndarray, length: float) -> tuple[np.ndarray, np.ndarray]:
    """The same boundary, and each sample's correction, in coordinates that whiten the samples nearest to it.

    A greater `length` of w makes each correction count for less.
    """
    near = signed[np.argsort(abs(signed @ w))[: 10 * len(w)]]
    spread = near.T @ near / len(near) + 1e-13 * np.eye(len(w))
    steps = signed @ np.linalg.inv(spread)
    steps /= np.sqrt(np.abs(np.sum(steps * signed, axis=1, keepdims=True)))
    return w * length * np.sqrt(len(w)) / (np.sqrt(abs(w @ spread @ w)) or 1), steps
