"""A plant's frequency response at its operating points, as a sampled controller sees it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy  # which imports its subpackages when they are first used

from nncontrol.compiler.module import call_user_code
from nncontrol.errors import InputError
from nncontrol.system.specification import Specification

# Responses are taken just outside the unit circle, so that an integrator counts as stable and divides nothing by zero.
MARGIN = 1e-8
NEWTON_STEPS = 40
Function = Callable[[np.ndarray], np.ndarray]


class Model(NamedTuple):
    """x(k+1) = a x(k) + now u(k - delay) + late u(k - delay - 1) and y = c x, with u and y scaled to ±1."""

    a: np.ndarray
    now: np.ndarray
    late: np.ndarray
    c: np.ndarray
    delay: int  # ticks
    stride: int = 1  # ticks in one step, for a discrete plant that is slower than the loop

    @property
    def poles(self) -> np.ndarray:
        roots_of_one = np.exp(2j * np.pi * np.arange(self.stride) / self.stride)
        return np.outer(np.linalg.eigvals(self.a).astype(complex) ** (1 / self.stride), roots_of_one).ravel()

    def response(self, z: np.ndarray) -> np.ndarray:
        """Of shape (outputs, inputs, len(z))."""
        upper, basis = scipy.linalg.schur(self.a, output="complex")
        states = (basis.conj().T @ self.now)[..., None] + (basis.conj().T @ self.late)[..., None] / z
        for i in reversed(range(len(upper))):
            coupled = np.tensordot(upper[i, i + 1 :], states[i + 1 :], 1)
            states[i] = (states[i] + coupled) / (z**self.stride - upper[i, i])
        waiting = (1 - z**-self.stride) / (1 - 1 / z) / self.stride
        return np.tensordot(self.c @ basis, states, 1) * waiting * z**-self.delay


def linearise(
    plant: Specification, setpoints: np.ndarray, time: float, period: float, latency: float, moving: bool = False
) -> list[Model]:
    """A model at each set point that the plant can hold at `time`, nearest first, or else one at its initial state.

    `latency` is the time from sampling to actuation. With `moving`, slopes are taken well to each side of any state
    that is zero at rest, such as a speed, and so miss the grip of friction.
    """
    plant = plant.duplicate()
    start, equations, states = _start(plant), _equations(plant, time), len(plant.initial_state)
    with np.errstate(all="ignore"):
        here, models = equations(start)[states:], []
        for setpoint in sorted(plant.output.scaled(setpoints), key=lambda target: np.abs(target - here).sum()):
            point = _equilibrium(equations, start, np.append(np.zeros(states), setpoint))
            if point is not None and (abs(point[states:]) <= 1).all():
                models += _sampled(plant, equations, point, period, latency, moving)
        models = models or _sampled(plant, equations, start, period, latency, moving)
    if not models:
        raise InputError("plant: its equations are not finite near its initial state, so no PID can be tuned for it")
    return models


def rest(plant: Specification, setpoint: np.ndarray) -> Specification | None:
    """The plant starting in equilibrium at `setpoint`, if it has one there. Its input may be out of range."""
    target = np.append(np.zeros_like(plant.initial_state), plant.output.scaled(setpoint))
    with np.errstate(all="ignore"):
        point = _equilibrium(_equations(plant.duplicate(), 0.0), _start(plant), target)
    if point is None:
        return None
    state, command = np.split(point, [len(plant.initial_state)])
    return replace(plant, initial_state=state, initial_input=plant.input.physical(command))


def _start(plant: Specification) -> np.ndarray:
    return np.append(plant.initial_state, plant.input.scaled(plant.initial_input))


def _equations(plant: Specification, time: float) -> Function:
    """From the state and the scaled input to the state's rate of change and the scaled output."""

    def evaluate(point: np.ndarray) -> np.ndarray:
        x, u = np.split(point, [len(plant.initial_state)])
        try:
            answer = call_user_code(plant.evaluate, time, x.copy(), plant.input.physical(u))
            change = answer - x if plant.period else answer
            return np.append(change, plant.output.scaled(call_user_code(plant.observe, x.copy())))
        except InputError:  # a probe outside the equations' domain; a run reports any real mistake
            return np.full(len(x) + len(plant.output.low), np.nan)

    return evaluate


def _jacobian(function: Function, point: np.ndarray, wide: Any = False) -> np.ndarray:
    """The mean of the slopes on either side, which leaves out a jump at the point itself, such as dry friction's."""
    steps = np.where(wide, 0.1, 1e-5 * np.maximum(abs(point), 1e-2))
    columns = [
        (function(point + 2 * step) - function(point + step) + function(point - step) - function(point - 2 * step))
        for step in np.diag(steps)
    ]
    return np.transpose(columns) / (2 * steps)


def _equilibrium(function: Function, point: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """Newton's method. Progress is judged by the length of the next step, which no choice of units distorts."""
    for _ in range(NEWTON_STEPS):
        slopes, miss = _jacobian(function, point), function(point) - target
        if not (np.isfinite(slopes).all() and np.isfinite(miss).all()):
            return None
        size = np.maximum(abs(point), 1e-2)
        rows = np.maximum(abs(slopes * size).max(axis=1), 1e-300)
        if abs(miss / rows).max() < 1e-7:
            return point
        inverse = np.linalg.pinv(slopes * size / rows[:, None], rcond=1e-10) / rows
        step = inverse @ miss
        for share in 0.5 ** np.arange(12):
            trial = point - share * step * size
            trial[abs(trial) < 1e-9 * size] = 0  # or a speed of 1e-17 would meet the whole of dry friction
            if np.linalg.norm(inverse @ (function(trial) - target)) < np.linalg.norm(step):
                break
        else:  # the slope misleads, as it does in a dead zone: look a little further along the inputs
            trial = point + 0.05 * (np.arange(len(point)) == len(point) - 1) * (1 if point[-1] < 0.5 else -1)
        point = trial
    return None


def _sampled(
    plant: Specification, equations: Function, point: np.ndarray, period: float, latency: float, moving: bool
) -> list[Model]:
    """The model at a point, or none if the equations are singular there."""
    n = len(plant.initial_state)
    slopes = _jacobian(equations, point, moving & (point == 0) & (np.arange(len(point)) < n))
    a, b, c = slopes[:n, :n], slopes[:n, n:], slopes[n:, :n]
    for i, step in enumerate(0.25 * np.eye(len(point))[n:]):
        chord = (equations(point + step) - equations(point - step))[:n] / 0.5
        if abs(b[:, i]).max() < 1e-3 * abs(chord).max():  # a dead zone, or the flat of a cubic
            b[:, i] = chord
    if not np.isfinite(slopes).all():
        return []
    generator = np.block([[a, b], [np.zeros((b.shape[1], len(point)))]])
    delay = (plant.dead_time + latency) / period + 1e-9

    def held(ticks: float) -> list[np.ndarray]:
        if plant.period:
            moved = np.linalg.matrix_power(np.eye(len(point)) + generator, round(ticks * period / plant.period))
        else:
            moved = scipy.linalg.expm(generator * ticks * period)
        return np.split(moved[:n], [n], axis=1)

    if plant.period and plant.period > period / 1.5:
        return [Model(np.eye(n) + a, b, 0 * b, c, math.floor(delay), round(plant.period / period))]
    (first_a, first_b), (then_a, then_b) = held(delay % 1), held(1 - delay % 1)
    model = Model(then_a @ first_a, then_b, then_a @ first_b, c, math.floor(delay))
    return [model] if np.isfinite(model.a).all() else []


def distinct(models: list[Model]) -> list[Model]:
    """Without repeats: a linear plant has the same model everywhere."""
    numbers = [np.concatenate([matrix.ravel() for matrix in model[:4]]) for model in models]
    repeats = [any(np.allclose(own, other, 1e-3, 1e-9) for other in numbers[:i]) for i, own in enumerate(numbers)]
    return [model for model, repeat in zip(models, repeats, strict=True) if not repeat]


def frequencies(models: list[Model]) -> np.ndarray:
    """Radians a tick, close enough to follow the phase through the dead time and through every resonance."""
    delay = max(model.delay + model.stride for model in models)
    pieces = [np.geomspace(MARGIN / 10, 1e-4, 24), np.geomspace(1e-4, np.pi, 130), np.linspace(0, np.pi, 24)[1:]]
    pieces.append(np.linspace(0, min(np.pi, 20 / delay), 50)[1:] if delay > 4 else np.empty(0))
    for pole in np.unique(np.round(np.concatenate([model.poles for model in models]), 9)):
        if (width := abs(abs(pole) - 1 - MARGIN)) < 0.05 * np.angle(pole):
            pieces.append(
                np.angle(pole) + width * np.sinh(np.linspace(-1, 1, 15) * np.arcsinh(0.05 * np.angle(pole) / width))
            )
    return np.unique(np.clip(np.concatenate(pieces), MARGIN / 10, np.pi))
