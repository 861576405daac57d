"""The two loops of a free run that NumPy cannot vectorise, because each sample needs the one before.

They are written by hand because they take any size of model. Traced code has a fixed size and takes 0.2 s to compile,
and a search meets 15 to 30 sizes. `Model.predict` defines the model, and a test holds `free_run` to it.

A row of features starts with the state: the outputs' last levels, then their last changes, newest first.
"""

import math
from collections.abc import Callable

import numba
import numpy as np

from nncontrol.compiler.cache_entries import keep_on_disk


def _compiled(function: Callable[..., None]) -> Callable[..., None]:
    """Kept on disk, where a cache that is damaged or cannot be written costs only time."""
    kernel = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})(function)
    keep_on_disk(kernel)
    return kernel


@_compiled
def free_run(
    features: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    units: int,
    states: int,
    gain: np.ndarray,
    guard: float,
    levels: np.ndarray,
) -> None:
    """Fill `levels`, and replace the state in `features` by the model's own, except in rows that are `starts`.

    `weights` are those of a network with one layer of tanh `units` and a linear path, in WeightVector's order.
    """
    rows, width = features.shape
    outputs = len(gain)
    hidden_bias = units * width
    output_weights = hidden_bias + units
    output_bias = output_weights + outputs * (units if units else width)
    linear = output_bias + outputs if units else 0
    for k in range(rows):
        x = features[k]
        for i in range(outputs):
            levels[k, i] = weights[output_bias + i] + _dot(weights, linear + i * width, x)
        for j in range(units):
            unit = 1 - 2 / (1 + math.exp(2 * (weights[hidden_bias + j] + _dot(weights, j * width, x))))
            for i in range(outputs):
                levels[k, i] += weights[output_weights + i * units + j] * unit
        carry_on = k + 1 < rows and not starts[k + 1]
        for i in range(outputs):
            level = x[i] + gain[i] * levels[k, i]
            level = guard if level > guard else level if level > -guard else -guard
            levels[k, i] = level
            if carry_on:
                features[k + 1, i] = level
                for j in range(outputs + i, states, outputs):
                    features[k + 1, j] = x[j - outputs] if j >= 2 * outputs else (level - x[i]) / gain[i]


@numba.njit(inline="always")
def _dot(weights: np.ndarray, start: int, x: np.ndarray) -> float:
    total = 0.0
    for i in range(len(x)):
        total += weights[np.uint64(start + i)] * x[i]  # unsigned, or Numba checks for a negative index each time
    return total


@_compiled
def carry_forward(
    direct: np.ndarray,
    feedback: np.ndarray,
    starts: np.ndarray,
    gain: np.ndarray,
    state: np.ndarray,
    jacobian: np.ndarray,
) -> None:
    """Dynamic backpropagation: how each level of a free run depends on each weight, through all earlier samples.

    `direct[output, weight, k]` and `feedback[output, k, state]` are the network's own gradients. `state` holds
    the state's gradients from one block to the next, then a spare row for each output.
    """
    outputs, size, rows = direct.shape
    states = len(state) - outputs
    for k in range(rows):
        if starts[k]:
            for j in range(states):
                for w in range(size):
                    state[j, w] = 0.0
        for i in range(outputs):
            change = state[states + i]
            for w in range(size):
                change[w] = direct[i, w, k]
            for j in range(states):
                slope, old = feedback[i, k, j], state[j]
                for w in range(size):
                    change[w] += slope * old[w]
        for j in range(states - 1, outputs - 1, -1):
            new, old = state[j], state[j - outputs if j >= 2 * outputs else states + j - outputs]
            for w in range(size):
                new[w] = old[w]
        for i in range(outputs):
            level, change, row, scale = state[i], state[states + i], jacobian[k, i], gain[i]
            for w in range(size):
                level[w] += scale * change[w]
                row[w] = level[w]
