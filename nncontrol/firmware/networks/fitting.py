"""Fits fixed point to the values that a network really takes. Anything beyond them saturates."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nncontrol.firmware.networks.dense import Dense, Scaling, Trained
from nncontrol.firmware.networks.extents import activated, extents, probes, worst_case
from nncontrol.networks.activations import LINEAR, Activation

SEED = 0
HEADROOM = 2.0  # times the widest swing that was found
LEARNING_HEADROOM = 8.0
LEAST_LEARNING_BOUND = 4.0  # a network that learns needs room for targets that it cannot reach yet
FAR_OFF_CENTRE = 8.0  # half-spans from zero, beyond which an output's counts get an offset


class Fitted(NamedTuple):
    """A network for inputs within ±1, and where it saturates."""

    trained: Trained
    hidden_bounds: list[float]  # of each hidden layer's results
    output_bound: float
    to_port: Scaling = Scaling()  # from the last layer's results to the port, which `trained.after` starts from


def for_inference(trained: Trained, output_ends: np.ndarray | None) -> Fitted:
    """The same function, with each unit and output scaled to fill its format. `output_ends` are the last layer's."""
    ends = extents(trained, probes(trained, np.random.default_rng(SEED)), HEADROOM)
    layers, bounds = list(trained.layers), []
    for i, (_, _, activation) in enumerate(trained.layers[:-1]):
        if _is_homogeneous(activation):
            layers[i], layers[i + 1] = _within_the_unit_range(layers[i], layers[i + 1], ends[i])
        bounds.append(1.0 if _is_homogeneous(activation) else _bound(activated(activation, ends[i])))

    low, high = activated(layers[-1].activation, ends[-1]) if output_ends is None else output_ends
    centre = np.where(abs(high + low) > FAR_OFF_CENTRE * (high - low), (high + low) / 2, 0.0)
    each = np.array([_bound(pair) for pair in np.transpose([low - centre, high - centre])])
    is_free = layers[-1].activation is LINEAR  # its weights can do the scaling
    bound = 1.0 if is_free else max(each[high > low], default=1.0)
    gain = np.where(high > low, bound / each, 1.0)
    to_port, linear = Scaling(gain, -centre * gain), trained.linear
    after = to_port.inverse().then(trained.after)
    if is_free:
        linear = None if linear is None else linear * gain[:, None]
        layers[-1], to_port = layers[-1].then(to_port), Scaling()
    return Fitted(replace(trained, layers=layers, linear=linear, after=after), bounds, bound, to_port)


def for_learning(trained: Trained, output_ends: np.ndarray | None, *, saturating: bool) -> Fitted:
    """Scaling a unit would change how it learns, so only the bounds are chosen: the worst case, unless `saturating`."""
    x = probes(trained, np.random.default_rng(SEED))
    ends = extents(trained, x, LEARNING_HEADROOM) if saturating else worst_case(trained)
    *hidden, last = (
        _bound(activated(layer.activation, sums), LEAST_LEARNING_BOUND)
        for layer, sums in zip(trained.layers, ends, strict=True)
    )
    output_bound = min(last, trained.largest_result) if output_ends is None else _bound(output_ends)
    return Fitted(trained, hidden if saturating else [math.inf] * len(hidden), output_bound)


def _bound(values: np.ndarray, least: float = 0.0) -> float:
    return power_of_two(max(np.abs(values).max(), least))


def power_of_two(least: float) -> float:
    return 2.0 ** math.ceil(math.log2(least or 1))


def _is_homogeneous(activation: Activation) -> bool:
    """Whether f(c x) = c f(x) for c > 0, as for a ReLU, leaky or not."""
    signs, factors = np.array([-1.0, 1.0]), 2.0 ** np.arange(-40, 41)[:, None]
    return np.array_equal(activation.apply(factors * signs), factors * activation.apply(signs))


def _within_the_unit_range(layer: Dense, following: Dense, ends: np.ndarray) -> tuple[Dense, Dense]:
    """Scale each sum to within ±1, and undo that in the next layer. One that keeps its sign is moved to zero first."""
    shift = np.clip(0.0, *ends)
    is_constant = np.ptp(activated(layer.activation, ends), axis=0) == 0
    size = np.where(is_constant, 0.0, np.abs(ends - shift).max(axis=0))
    size = np.sqrt(size * size.max())  # going all the way would spread the weights, which share a format too
    gain = np.divide(1.0, size, out=np.zeros_like(size), where=~is_constant)
    return layer.then(Scaling(gain, -shift * gain)), following.after(Scaling(size, layer.activation.apply(shift)))
