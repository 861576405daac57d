"""A trained dense network as plain arrays: what every source is read into."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from nncontrol.compiler import Array
from nncontrol.errors import InputError
from nncontrol.networks.activations import LINEAR, Activation

MAX_WEIGHTS = 250_000
DEVIATIONS = 4.0  # how far from its mean a standardised input is expected to stay


class Dense(NamedTuple):
    """activation(weights @ x + bias)."""

    weights: np.ndarray
    bias: np.ndarray
    activation: Activation = LINEAR

    def after(self, scaling: "Scaling") -> "Dense":
        """One layer that does what `scaling` and then this layer do."""
        shift = (self.weights * scaling.offset).sum(axis=1)
        return self._replace(weights=self.weights * scaling.scale, bias=self.bias + shift)

    def then(self, scaling: "Scaling") -> "Dense":
        """The same layer with `scaling` applied to its sums."""
        return self._replace(weights=self.weights * np.reshape(scaling.scale, (-1, 1)), bias=scaling.of(self.bias))


class Scaling(NamedTuple):
    """x * scale + offset, for each channel."""

    scale: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0

    def of(self, x: Array) -> Array:
        x = x if np.all(self.scale == 1) else x * self.scale
        return x + self.offset if np.any(self.offset) else x

    def then(self, other: "Scaling") -> "Scaling":
        return Scaling(self.scale * other.scale, self.offset * other.scale + other.offset)

    def inverse(self) -> "Scaling":
        return Scaling(1 / self.scale, -self.offset / self.scale)


def standardised_range(before: Scaling) -> np.ndarray:
    return np.sort(before.inverse().of(np.array([[-DEVIATIONS], [DEVIATIONS]])).T)


@dataclass(frozen=True)
class Trained:
    layers: list[Dense]
    linear: np.ndarray | None = None  # weights straight from the input to the last layer's sum
    before: Scaling = field(default_factory=Scaling)  # from the user's units to the first layer's
    after: Scaling = field(default_factory=Scaling)  # from the last layer's result to the user's units
    input_range: np.ndarray | None = None  # (low, high) of each input in the user's units; by default ±1
    largest_result: float = math.inf  # of the last layer as it learns on, if its training shows that
    names: tuple[list[str], list[str]] = ([], [])  # of the inputs and the outputs, if they have any

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.layers[0].weights.shape[1], *(len(layer.weights) for layer in self.layers))

    @property
    def arrays(self) -> list[np.ndarray]:
        return [array for layer in self.layers for array in layer[:2]] + ([] if self.linear is None else [self.linear])

    def checked(self) -> Self:
        if not self.layers:
            raise InputError("it holds no dense layer")
        for i, (weights, bias, _) in enumerate(self.layers):
            if weights.ndim != 2 or not weights.size or bias.shape != weights.shape[:1]:
                raise InputError(
                    f"layer {i} needs weights of shape (outputs, inputs) and a bias for each output, "
                    f"not {weights.shape} and {bias.shape}"
                )
            if weights.shape[1] != self.sizes[i]:
                raise InputError(f"layer {i} takes {weights.shape[1]} inputs, but the one before gives {self.sizes[i]}")
        if (count := sum(array.size for array in self.arrays)) > MAX_WEIGHTS:
            raise InputError(f"it has {count:,} weights, and at most {MAX_WEIGHTS:,} can be exported")
        if not all((np.abs(array) < 1e30).all() for array in (*self.arrays, *self.before, *self.after)):
            raise InputError("a weight or a scale is not finite")
        for scaling, channels in ((self.before, self.sizes[0]), (self.after, self.sizes[-1])):
            if not np.all(scaling.scale) or {np.size(part) for part in scaling} - {1, channels}:
                raise InputError(f"a scaling needs a factor other than zero for each of {channels} channels")
        return self

    def taking(self, inputs: Scaling) -> Self:
        """The same network for an x within ±1, where `inputs` turns x into the user's units."""
        scaling, linear = inputs.then(self.before), None
        layers = [self.layers[0].after(scaling), *self.layers[1:]]
        if self.linear is not None:
            linear, bias, _ = Dense(self.linear, layers[-1].bias).after(scaling)
            layers[-1] = layers[-1]._replace(bias=bias)
        return replace(self, layers=layers, linear=linear, before=inputs.inverse())

    def sums(self, x: np.ndarray) -> list[np.ndarray]:
        """Each layer's weighted sums, for rows of the first layer's input."""
        found, results = [], x
        for weights, bias, activation in self.layers:
            found.append(results @ weights.T + bias)
            results = activation.apply(found[-1])
        return found if self.linear is None else [*found[:-1], found[-1] + x @ self.linear.T]
