"""Training one NARX network: a linear model first, then tanh units beside it, on ever longer free runs."""

import itertools
from typing import NamedTuple

import numpy as np

from nncontrol.identification.simulation_error import FreeRuns, SimulationError
from nncontrol.identification.statistics import correlation_time, spread
from nncontrol.learning.levenberg import WeightVector, levenberg_marquardt
from nncontrol.networks import Network

HORIZONS = (4, 64, 1024)  # short runs have few false minima, and each leads to a good start for the next
ITERATIONS = 15  # for one horizon, or for one round on the whole
RESTART_EVERY = 50
DECAY = 3.0  # the cost of a unit weight, in variances of an independent error
FORBIDDEN = 1e9  # a decay that holds a weight at zero
TINY = 1e-300


class Form(NamedTuple):
    """What a network is known not to do."""

    integrating: bool = False  # it ignores the outputs' levels, as a motor ignores its position
    affine: bool = False  # the inputs act only through the linear path


def least_squares(runs: FreeRuns, integrating: bool = False) -> Network:
    """The ARX model: linear, and best one step ahead."""
    outputs = len(runs.gain)
    design = np.column_stack([runs.features, np.ones(len(runs))])
    if integrating:
        design[:, :outputs] = 0
    solution = np.linalg.lstsq(design, (runs.levels - runs.features[:, :outputs]) / runs.gain, rcond=1e-8)[0]
    network = Network((runs.features.shape[1], outputs), np.random.default_rng(0))
    network.output.weights, network.output.bias = solution[:-1].T, solution[-1]
    return network


def fit_linear(runs: FreeRuns, form: Form) -> Network:
    """The linear model that is best in free run."""
    network = least_squares(runs, form.integrating)
    train(network, runs, form, HORIZONS[1:] if len(runs) > 8 * HORIZONS[-1] else (), rounds=2)
    return network


def add_units(linear: Network, units: int, rng: np.random.Generator) -> Network:
    """The same model, with tanh units that add nothing yet."""
    features, outputs = linear.sizes
    network = Network((features, units, outputs), rng, linear_path=True, quiet=True, spread=features**-0.5)
    assert network.linear
    network.hidden[0].bias = rng.uniform(-1, 1, units)
    network.linear.weights, network.output.bias = linear.output.weights, linear.output.bias
    return network


def train(network: Network, runs: FreeRuns, form: Form, horizons: tuple[int, ...], rounds: int) -> None:
    """Train on runs of each of these lengths, and then for up to `rounds` on the whole."""
    whole = SimulationError(network, runs)
    weights = whole.vector.get()
    weights = start = np.where(_prior(whole, weights, form) > FORBIDDEN / 1e3, 0.0, weights)
    least = whole.squared_error(start)
    for horizon in horizons:
        if 8 * horizon <= len(runs):
            weights, _ = _descend(weights, [SimulationError(network, runs.cut(np.arange(len(runs)), horizon))], form)
            if (error := whole.squared_error(weights)) < 4 * least:  # or else it ran away, and would not come back
                start, least = weights, min(least, error)
    # One long run can be fitted by a model that works from that start alone. Many short ones beside it prevent that.
    restarts = SimulationError(network, runs.cut(spread(len(runs), 2000), RESTART_EVERY))
    weights = start
    for done in range(rounds):
        # Where noise in their starting states dominates their error, they would only bias the model.
        restarts.importance = 1.0
        ratio = whole.squared_error(weights) / len(runs) / (restarts.squared_error(weights) / len(restarts.runs) + TINY)
        restarts.importance = min(1.0, ratio) ** 2
        weights, gain = _descend(weights, [whole, restarts], form, damping=1e-6 if done else 1e-4)
        if gain < 0.01:
            break
    whole.vector.set(weights)


def pole_radius(weights: np.ndarray, runs: FreeRuns) -> float:
    """Of a linear model: above 1, it is unstable."""
    outputs = len(runs.gain)
    change = weights[:-outputs].reshape(outputs, -1)[:, : runs.states]
    transition = np.eye(runs.states, k=-outputs)
    transition[:outputs] = np.eye(outputs, runs.states) + runs.gain[:, None] * change
    if runs.states > outputs:
        transition[outputs : 2 * outputs] = change
    return float(np.abs(np.linalg.eigvals(transition)).max()) if np.isfinite(change).all() else np.inf


def amplification(network: Network, runs: FreeRuns) -> float:
    """How much a small error in the starting level has grown, in RMS over the runs. Above 1 is a warning."""
    weights, nudge = WeightVector(network).get(), 1e-3
    plain, nudged = SimulationError(network, runs), SimulationError(network, runs)
    nudged.features[runs.starts, : len(runs.gain)] += nudge
    return float(np.sqrt(np.mean((nudged.simulate(weights) - plain.simulate(weights)) ** 2)) / nudge)


def _descend(
    weights: np.ndarray, errors: list[SimulationError], form: Form, damping: float = 1e-4
) -> tuple[np.ndarray, float]:
    """Better weights for the sum of these errors, and the share of the cost that they saved."""
    main = errors[0]
    widest = None if main.units else max(1.0, pole_radius(weights, main.runs)) + 1e-9

    def squared_error(candidate: np.ndarray) -> float:
        if widest and pole_radius(candidate, main.runs) > widest:
            return np.inf
        return sum(error.squared_error(candidate) for error in errors)

    def linearise() -> tuple[np.ndarray, np.ndarray]:
        curvatures, descents = zip(*(error.linearise() for error in errors), strict=True)
        return np.sum(curvatures, axis=0), np.sum(descents, axis=0)

    first = squared_error(weights)
    # Free-run errors are correlated, so the record holds far less evidence than its length suggests.
    decay = DECAY * first / main.error.size * correlation_time(main.error) * _prior(main, weights, form)
    costs = [first + decay @ weights**2]
    steps = levenberg_marquardt(weights, squared_error, linearise, decay, damping)
    for better, cost in itertools.islice(steps, ITERATIONS):
        weights = better
        costs.append(cost)
        if len(costs) > 3 and cost > 0.997 * costs[-4]:
            break
    return weights, 1 - costs[-1] / (costs[0] + TINY)


def _prior(error: SimulationError, weights: np.ndarray, form: Form) -> np.ndarray:
    """How firmly each weight is pulled toward zero."""
    runs, units, outputs = error.runs, error.units, len(error.runs.gain)
    by_feature = np.ones(runs.features.shape[1])
    by_feature[2 * outputs : runs.states] = 3  # old changes mostly serve to fit noise
    by_feature[:outputs] = FORBIDDEN if form.integrating else 1
    linear, bias = np.tile(by_feature, outputs), np.ones(outputs)
    if not units:
        return np.concatenate([linear, bias])
    by_feature[runs.states :] = FORBIDDEN if form.affine else 1
    hidden = np.concatenate([np.tile(by_feature, units), np.full(units, 0.1)])
    hidden /= 1 + weights[: len(hidden)] ** 2  # a unit that the data has made sharp, as for friction, may stay so
    return np.concatenate([hidden, np.ones(units * outputs), bias, linear])
