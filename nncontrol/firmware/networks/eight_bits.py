"""Rounds weights to 8 bits, and lets those that are not rounded yet make up for each error."""

from dataclasses import replace

import numpy as np

from nncontrol.compiler.formats import most_fraction_bits
from nncontrol.firmware.networks.dense import Trained
from nncontrol.firmware.networks.extents import probes
from nncontrol.firmware.networks.fitting import SEED

LARGEST_COUNT = 127
MOST_COMPENSATED = 1024  # inputs of a layer; the work grows with their cube
DAMPING = 1e-4  # of the largest variance of an input


def in_8_bits(trained: Trained) -> Trained:
    inputs = x = probes(trained, np.random.default_rng(SEED))
    layers, linear = [], None if trained.linear is None else _rounded(trained.linear, np.abs(trained.linear).max())
    for layer, wanted in zip(trained.layers, trained.sums(x), strict=True):
        if linear is not None and layer is trained.layers[-1]:
            wanted = wanted - x @ linear.T
        weights = _compensated(layer.weights, inputs - inputs.mean(axis=0), wanted)
        sums = inputs @ weights.T
        layers.append(layer._replace(weights=weights, bias=(wanted - sums).mean(axis=0)))
        inputs = layer.activation.apply(sums + layers[-1].bias)
    return replace(trained, layers=layers, linear=linear)


def _compensated(weights: np.ndarray, inputs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """By least squares over centred `inputs`: first for the layers before, then for each column as it is rounded."""
    largest = np.abs(weights).max()
    if inputs.shape[1] > MOST_COMPENSATED or not inputs.any():
        return _rounded(weights, largest)
    moments = inputs.T @ inputs
    inverse = np.linalg.inv(moments + DAMPING * moments.diagonal().max() * np.eye(len(moments)))
    weights = weights + (wanted - inputs @ weights.T).T @ inputs @ inverse
    for j, spread in enumerate(np.linalg.cholesky(inverse).T):  # the optimal brain surgeon's update
        weights -= np.outer(weights[:, j] - _rounded(weights[:, j], largest), spread / spread[j])
    return _rounded(weights, largest)


def _rounded(weights: np.ndarray, largest: float) -> np.ndarray:
    point = most_fraction_bits(largest, LARGEST_COUNT)
    return np.ldexp(np.floor(np.ldexp(weights, point) + 0.5).clip(-LARGEST_COUNT, LARGEST_COUNT), -point)
