"""The search for a PID: over every shape on the linearised plant, then nearby on the plant itself."""

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from nncontrol.blocks.loop import Gains
from nncontrol.synthesis.tuning.margins import LinearLoops, Margins

UNSTABLE = 1e3  # above the cost of any stable loop
PENALTY = 30.0  # for each unit of log(figure / limit), against log(error)
ODD_SHAPE = 0.025  # the share of the error that an unconventional PID must save
PROBE, SLACK = 3e-3, 2e-3  # the step of a slope, and how far inside its limits the descent aims
FREE_SHARE, CONVENTIONAL_SHARE = 0.7, 0.15  # of the runs, for the descents with and without odd shapes
WEIGHT = 0.9999  # the largest set-point weight tried: at exactly 1 the PID is another program, to be compiled too
# For each loop: sign; log of the crossover; P, log of I and D at the crossover; log of the filter's lag there; b; c.
SHAPE = [
    (-1, 1),
    (np.log(1e-5), np.log(3)),
    (0, 1),
    (np.log(1e-3), 0),
    (0, 1),
    (np.log(1e-2), np.log(5)),
    (0, 1),
    (0, 1),
]

Errors = Callable[[Sequence[Gains]], list[float]]  # simulates each PID


class Limits(NamedTuple):
    sensitivity: float
    noise: float

    def excess(self, margins: Margins) -> np.ndarray:
        """How far each candidate passes each limit at each operating point, as a logarithm."""
        ratios = np.hstack([margins.sensitivity / self.sensitivity, margins.noise / self.noise])
        return np.log(np.clip(np.nan_to_num(ratios, nan=np.inf), 1e-3, 1e6))


def _oddness(gains: Gains) -> np.ndarray:
    """A small cost for a derivative time above the integral time: such a PID suffers most when the plant changes."""
    ratio = gains.ki * gains.kd / np.maximum(gains.kp**2, 1e-300)
    return ODD_SHAPE * np.minimum(np.log(np.maximum(ratio, 1)), 1).mean(axis=0)


def search_linear(loops: LinearLoops, limits: Limits) -> Gains | None:
    """The PID of least rms error within the limits, or the nearest to them. None if no stable one is found."""

    def gains_of(shapes: np.ndarray) -> Gains:
        sign, crossover, p, i, d, lag, b, c = shapes.reshape(len(SHAPE), loops.loops, -1)
        crossover, i, lag = np.exp(crossover), np.exp(i), np.exp(lag)
        size = abs(p + i / 1j + d * 1j / (1 + 1j * lag)) * loops.gain_at(crossover)
        gain = np.where(sign < 0, -1, 1) / np.maximum(size, 1e-12)
        return Gains(gain * p, gain * i * crossover, gain * d / crossover, lag / crossover, b, c)

    def cost(shapes: np.ndarray) -> np.ndarray:
        gains = gains_of(shapes)
        margins = loops.margins(gains)
        excess = np.maximum(limits.excess(margins), 0).reshape(len(margins.error), 2, -1).max(axis=2)
        # Where the two limits conflict, robustness comes first.
        if_stable = np.log(margins.error.mean(axis=1) + 1e-12) + _oddness(gains) + PENALTY * excess @ [1, 0.25]
        costs = np.where(margins.stable.all(axis=1), if_stable, UNSTABLE + (~margins.stable).sum(axis=1))
        return np.nan_to_num(costs, nan=2 * UNSTABLE)

    bounds = np.repeat(SHAPE, loops.loops, axis=0)
    rng, size = np.random.default_rng(0), 30 + 10 * loops.loops
    tried, costs = np.empty((0, len(bounds))), np.empty(0)
    while len(tried) < 10 * size or (np.sum(costs < UNSTABLE) < size / 2 and len(tried) < 150 * size):
        shapes = rng.uniform(bounds[:, 0], bounds[:, 1], (size, len(bounds)))
        tried, costs = np.vstack([tried, shapes]), np.append(costs, cost(shapes.T))
    best = optimize.differential_evolution(
        cost,
        bounds,
        strategy="randtobest1bin",
        init=tried[np.argsort(costs, kind="stable")[:size]],
        maxiter=40 + 40 * loops.loops,
        recombination=0.9,
        tol=0,
        atol=2e-3,
        polish=False,
        vectorized=True,
        updating="deferred",
        seed=0,
    )
    return gains_of(best.x) if best.fun < UNSTABLE else None


class _OutOfRuns(Exception):
    pass


def refine(start: Gains, loops: LinearLoops, limits: Limits, errors: Errors, runs: int) -> Gains:
    """The PID of least simulated error that `runs` simulations find, no further from the limits than `start`."""
    # A step of 1 changes a term by about the size of the whole PID where the loop crosses over.
    crossover = crossovers(loops, start)[:, None]
    size = np.sign(start.ki) * (abs(start.kp) + abs(start.ki) / crossover + abs(start.kd) * crossover)
    lag = start.filter * crossover
    terms = [start.kp / size, np.log(start.ki / size), start.kd * crossover / size / (1 + lag), np.log1p(lag)]
    origin = np.ravel([*terms, *np.minimum([start.b, start.c], WEIGHT)])
    bounds = np.repeat([(0, 20), (-30, 10), (0, 20), (0, 4), (0, WEIGHT), (0, WEIGHT)], loops.loops, axis=0)
    allowed = np.maximum(limits.excess(loops.margins(start)).reshape(2, -1).max(axis=1, keepdims=True) + 1e-9, 0)
    seen: dict[tuple[float, ...], float] = {}

    def gains_of(x: np.ndarray) -> Gains:
        p, i, d, lag, b, c = x.reshape(6, loops.loops, 1)
        return Gains(size * p, size * np.exp(i), size * d * np.exp(lag) / crossover, np.expm1(lag) / crossover, b, c)

    def room(x: np.ndarray, conventional: bool) -> np.ndarray:
        margins = loops.margins(gains := gains_of(x))
        left = (allowed - limits.excess(margins).reshape(2, -1)).ravel()
        shape = ((gains.kp**2 - gains.ki * gains.kd) / size**2 + 2 * SLACK).ravel() if conventional else []
        return np.append(left if margins.stable.all() else -1 - abs(left), shape)

    def simulate(points: list[tuple[float, ...]]) -> None:
        found = errors([gains_of(np.array(x)) for x in points])
        seen.update(zip(points, np.log(np.clip(found, 1e-300, 1e300)), strict=True))

    def costs(points: np.ndarray) -> np.ndarray:
        new = [tuple(x) for x in points if tuple(x) not in seen]
        if affordable := new[: max(runs - len(seen), 0)]:
            simulate(affordable)
        if len(affordable) < len(new):
            raise _OutOfRuns
        return np.array([seen[tuple(x)] for x in points])

    def cost(x: np.ndarray) -> float:
        return costs(x[None])[0]

    def slope(x: np.ndarray) -> np.ndarray:
        steps = np.where(x + PROBE > bounds[:, 1], -PROBE, PROBE)
        return (costs(x + np.diag(steps)) - cost(x)) / steps

    def best(conventional: bool) -> np.ndarray:
        ranked = map(np.array, sorted(seen, key=seen.__getitem__))
        return next((x for x in ranked if room(x, conventional).min() >= 0), origin)

    def descend(conventional: bool) -> np.ndarray:
        within = {"type": "ineq", "fun": lambda x: room(x, conventional) - SLACK}
        share = CONVENTIONAL_SHARE if conventional else FREE_SHARE
        options = {"maxiter": max(1, int(share * runs / (len(origin) + 2))), "ftol": 1e-4}
        with contextlib.suppress(_OutOfRuns):
            optimize.minimize(cost, best(conventional), jac=slope, bounds=bounds, constraints=within, options=options)
        # A descent along a limit can spend most of its steps just outside it, so try the nearest point inside.
        if seen and room(lowest := np.array(min(seen, key=seen.__getitem__)), conventional).min() < 0:
            near = optimize.minimize(lambda x: np.sum((x - lowest) ** 2), lowest, bounds=bounds, constraints=within)
            simulate([tuple(near.x)])
        return best(conventional)

    free = descend(conventional=False)
    usual = free if room(free, conventional=True).min() >= 0 else descend(conventional=True)
    saving = seen.get(tuple(usual), 0) - seen.get(tuple(free), 0)
    found = gains_of((free if saving > ODD_SHAPE else usual).round(4))
    plain = found._replace(b=0 * found.b + WEIGHT, c=0 * found.c + WEIGHT)
    plain_error, least = errors([plain, found]) if runs else (1, 0)
    return plain if plain_error < 1.005 * least else found


def crossovers(loops: LinearLoops, gains: Gains) -> np.ndarray:
    """For each loop, the highest frequency, in radians a tick, at which its gain is about 1 or more."""
    at = np.tile(loops.frequencies, (loops.loops, 1))
    pid = abs(gains.kp + gains.ki / (1j * at) + gains.kd * 1j * at / (1 + 1j * at * gains.filter))
    return np.where(pid * loops.gain_at(at) > 0.95, at, at[:, :1]).max(axis=1)
