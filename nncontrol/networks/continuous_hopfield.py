"""The continuous Hopfield network: graded neurons that run down an energy."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.errors import InputError
from nncontrol.networks.activations import TANH
from nncontrol.networks.samples import as_bounds, learned
from nncontrol.rows import as_rows

MAX_STEPS = 2000
SATURATED = 12.0  # a potential at which tanh is within 1e-10 of its limit


@dataclass
class ContinuousHopfield:
    """Potentials follow du/dt = W v + b - leak u with v = tanh u, along which the energy can only fall.

    `fit` chooses W and b so that the energy is the squared error of y = X θ. Each neuron is one parameter, with
    its -1 to 1 laid over that parameter's `bounds`, so no estimate can leave them.
    """

    bounds: ArrayLike = (-1.0, 1.0)  # (low, high), or a list with one for each parameter
    leak: float = 1e-10  # draws a parameter that the data say nothing of to the middle of its bounds

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        (low, high), X, y = as_bounds(self.bounds), as_rows(X, "X"), as_rows(y, "y").ravel()
        if len(y) != len(X) or len(low) not in (1, X.shape[1]):
            raise InputError(f"X has the shape {X.shape}, so y needs {len(X):,} numbers and bounds {X.shape[1]} pairs")
        middle, reach = (low + high) / 2 + np.zeros(X.shape[1]), (high - low) / 2
        scaled = X * reach
        size = np.sum(scaled**2) or 1.0
        outputs = self.settle(-scaled.T @ scaled / size, scaled.T @ (y - X @ middle) / size)
        self.path: np.ndarray = middle + reach * self.path
        self.parameters = middle + reach * outputs
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        return as_rows(X, "X", len(learned(self, "parameters"))) @ self.parameters

    def settle(self, weights: ArrayLike, bias: ArrayLike, start: ArrayLike = 0.0) -> np.ndarray:
        """The outputs at rest, for any symmetric weights. `path` and `energies` keep the way there."""
        b = as_rows(bias, "bias").ravel()
        w = as_rows(weights, "weights", len(b))
        if len(w) != len(b) or not np.allclose(w, w.T):
            raise InputError("weights: must be square and symmetric, or there is no energy to descend")
        # Each neuron leaks in proportion to its own weights, so that a weak one is not drowned by the rest.
        own = abs(w).max(axis=1)
        leak = self.leak * np.where(own > 0, np.where(np.diag(w), abs(np.diag(w)), own), 1.0)

        def energy(u: np.ndarray) -> float:
            v = TANH.apply(u)
            return float(-v @ w @ v / 2 - b @ v + leak @ (u * v - np.logaddexp(u, -u) + np.log(2)))

        u, dt = np.arctanh(np.clip(np.full(len(b), start, float), -0.999, 0.999)), 0.1 / (own.max() or 1)
        longest = 0.5 / max(np.linalg.eigvalsh(w)[-1], 1e-30)  # a longer step would turn a growing mode round
        dt = min(dt, longest)
        path, energies = [TANH.apply(u)], [energy(u)]
        for _ in range(MAX_STEPS):
            v = path[-1]
            force = w @ v + b - leak * u
            force[(abs(u) >= SATURATED) & (force * u > 0)] = 0
            if (abs(force) <= 1e-10 * (own + leak)).all() or dt * own.max() < 1e-9:
                break
            # Implicit Euler, because the neurons' time constants can differ by many orders.
            step = np.linalg.solve(np.diag(1 / dt + leak) - w * TANH.slope(u, v), force)
            after = np.clip(u + np.clip(step, -1, 1), -SATURATED, SATURATED)
            if (lower := energy(after)) < energies[-1]:
                u, dt = after, min(2 * dt, longest)
                path.append(TANH.apply(u))
                energies.append(lower)
            else:
                dt /= 4
        self.weights, self.bias, self.path, self.energies = w, b, np.array(path), np.array(energies)
        return path[-1]
