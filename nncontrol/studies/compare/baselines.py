"""The controllers without a network that a learning law has to beat."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nncontrol.blocks.loop import Gains, Loop
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, counter, state
from nncontrol.compiler.reuse import reusing_programs
from nncontrol.controllers.base import Controller
from nncontrol.controllers.pid import Pid
from nncontrol.scenario import Scenario

FITTING_SEED = 2**31  # not one of those that it is judged on
FITTING_TICKS, FITTING_ROUNDS, PROBE = 20_000, 8, 0.05


@dataclass
class RetunedPid(Controller):
    """Takes each set of `later` gains at its tick in `switches`, without a bump. No real controller knows so much."""

    switches: tuple[int, ...]
    later: tuple[dict[str, Any], ...]
    relax: bool = False

    multivariable = decentralised = True

    def setup(self, loop: Loop) -> None:
        later = [Gains(**{name: np.atleast_1d(gain) for name, gain in table.items()}) for table in self.later]
        self.pids = [Pid(relax=self.relax) for _ in range(len(later) + 1)]
        for pid, gains in zip(self.pids, [loop.gains(), *later], strict=True):
            pid.setup(replace(loop, gains=gains))
        self.tick = counter(self.switches[-1] + 2)

    def step(self, signals: Signals) -> Array:
        commands = [pid.step(signals) for pid in self.pids]
        command = commands[0]
        for switch, own in zip(self.switches, commands[1:], strict=True):
            command = np.where(self.tick >= switch, own, command)
        for pid, own in zip(self.pids, commands, strict=True):
            pid.follow(command, command - own)
        self.tick = np.minimum(self.tick + 1, self.switches[-1])
        return command


@dataclass
class FeedForwardPid(Controller):
    """Adds fixed multiples of the reference, its rate, its curvature and any measured disturbances."""

    gains: np.ndarray  # a row for each input
    relax: bool = False

    multivariable = decentralised = True

    def setup(self, loop: Loop) -> None:
        self.pid = Pid(weighted=False, relax=self.relax).build(loop)
        self.origin = state(np.zeros(len(self.gains)), bound=4)

    def feed_forward(self, signals: Signals) -> Array:
        measured = [] if signals.disturbances is None else [signals.disturbances]
        return np.clip(self.gains @ np.concatenate([signals.ahead, signals.rate, signals.curvature, *measured]), -4, 4)

    def start(self, signals: Signals) -> None:
        self.origin = self.feed_forward(signals)

    def step(self, signals: Signals) -> Array:
        return self.pid.step(signals, self.feed_forward(signals) - self.origin)


class SlowedFeedForwardPid(FeedForwardPid):
    """On the slower reference that a learning law is given where the scenario's is too quick for the loop."""

    follows_jumps = False


def fit_feed_forward(scenario: Scenario, kind: type[FeedForwardPid] = FeedForwardPid) -> tuple[np.ndarray, float]:
    """The gains of least IAE on the unchanged plant, by Gauss-Newton, and their sum of errors.

    `scenario` is to be run under a PID.
    """
    settings, half_span = scenario.settings, scenario.plant.output.half_span
    measured = set(settings.sensor.disturbances)
    events = [
        table
        for table, event in zip(scenario.tables.get("events", []), settings.events, strict=True)
        if measured & {*event.plant, *event.actuator.model_fields_set}
    ]
    ticks = settings.ticks if events else min(settings.ticks, FITTING_TICKS)
    keys = {"events": events, "duration": ticks * settings.period, "seed": FITTING_SEED, "cpu.arithmetic": "float64"}
    # The converters' rounding would hide what a probe does.
    keys |= {"sensor": settings.sensor.model_dump(exclude={"bits"}), "actuator": {}}
    fitting, shape = scenario.with_settings(keys), (len(half_span), 3 * len(half_span) + len(measured))

    def errors(gains: np.ndarray) -> np.ndarray | None:
        result = fitting.with_settings({"controller.kind": kind(gains.reshape(shape))}).run()
        error = (result.signals["reference"] - result.signals["output"]) / half_span
        return None if result.divergence else error.ravel()

    with reusing_programs():
        gains = np.zeros(shape).ravel()
        error = errors(gains)
        for _ in range(FITTING_ROUNDS):
            probed = [errors(gains + probe) for probe in PROBE * np.eye(len(gains))]
            if error is None or not error.any():
                break
            slopes = np.transpose([0 * error if each is None else (each - error) / PROBE for each in probed])
            step, before = _least_absolute(slopes, -error), abs(error).sum()
            for share in (1, 0.5, 0.2, 0.05):
                if (tried := errors(gains + share * step)) is not None and abs(tried).sum() < before:
                    gains, error = gains + share * step, tried
                    break
            if abs(error).sum() > 0.998 * before:
                break
    return gains.reshape(shape), math.inf if error is None else float(abs(error).sum())


def _least_absolute(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The x of least sum |a x - b|, by reweighted least squares."""
    weights = np.ones(len(b))
    for _ in range(10):
        x = np.linalg.lstsq(a.T * weights @ a, a.T * weights @ b, rcond=1e-10)[0]
        weights = 1 / np.maximum(abs(a @ x - b), 0.01 * abs(b).mean())
    return x
