"""The settings of a controller that follow from its plant, unless the scenario gives them."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nncontrol.controllers.base import Gains, LoadResponse
from nncontrol.controllers.fail_safe import LONGEST_TIMEOUT, Safety
from nncontrol.controllers.response_watch import Responsiveness
from nncontrol.errors import InputError
from nncontrol.settings import Settings
from nncontrol.simulation.converters import DEFAULT_BITS, per_channel
from nncontrol.simulation.description import Description, describe
from nncontrol.simulation.loop_model import LoopModel, initial_output
from nncontrol.simulation.plant_model import first_plant_model
from nncontrol.simulation.reuse import reused
from nncontrol.simulation.step_test import StepTest

if TYPE_CHECKING:
    from nncontrol.scenario import Scenario

UNSMOOTHED_TIME_SCALE = 10.0  # ticks, when there is no reference model to take one from
USUAL_TIMEOUT = 25  # ticks
READABLE = 0.01  # that a sensor must read past a set point: 0.5% of its range, or one count if that is more


class Timing(NamedTuple):
    """In ticks. A law may spend part of the dead time on a slower move, which is centred on the scenario's."""

    dead_time: int  # by which the scenario's reference is delayed
    time_scale: float  # of the law's reference
    delay: int  # by which that is delayed


class Derived:
    """Each is worked out when it is first needed. None depends on the seed, the set points or the events."""

    def __init__(self, scenario: "Scenario") -> None:
        self.scenario = scenario

    def __reduce__(self) -> tuple[type["Derived"], tuple["Scenario"]]:
        return Derived, (self.scenario,)

    @property
    def settings(self) -> Settings:
        return self.scenario.settings

    @cached_property
    def gains(self) -> Gains:
        """A vector of each gain, with an element for each loop."""
        if (pid := self.settings.controller.pid) is None:
            from nncontrol.studies.tune import tuned_gains

            return tuned_gains(self.scenario)
        loops = len(self.scenario.plant.output.low)
        return Gains(*(per_channel(getattr(pid, name), loops, f"controller.pid.{name}") for name in Gains._fields))

    @cached_property
    def timing(self) -> Timing:
        settings, law = self.settings, self.scenario.law
        smoothing, given = settings.reference.smoothing / settings.period, self._ticks(settings.controller.dead_time)
        time_scale = max(1.0, smoothing) if smoothing else UNSMOOTHED_TIME_SCALE
        may_slow = not law.follows_jumps
        if given is None and not (law.looks_ahead or settings.supervisor is not None):
            given = 0
        if may_slow and not smoothing:  # with nothing known ahead, only what the whole loop can follow is learned
            time_scale = max(time_scale, self._model.response_time)
        followable = (
            self._model.followable_time_scale(time_scale) if may_slow and smoothing and given != 0 else time_scale
        )
        slower = round(3 * (followable - time_scale))  # what three slower lags add to the mean delay
        if given is None:
            given = self._model.effective_delay(followable) + slower
        elif slower:
            slower = min(max(given - self._model.effective_delay(followable), 0), slower)
        return Timing(given, time_scale + slower / 3, given - slower)

    @property
    def identifier_delay(self) -> int:
        given = self._ticks(self.settings.controller.dead_time)
        return self._model.dead_time if given is None else given

    @cached_property
    def load_response(self) -> LoadResponse:
        return self._model.load_response(self.timing.time_scale)

    @cached_property
    def responsiveness(self) -> Responsiveness | None:
        if not self.scenario.law.closed_loop:
            return None
        noise = per_channel(self.settings.sensor.noise, len(self._count), "sensor.noise")
        found = self._step_test.responsiveness(self._count, noise / self.scenario.plant.output.half_span)
        if (given := self._ticks(self.settings.sensor.stuck_timeout)) is not None:
            return found._replace(patience=np.full(len(found.input), given))
        return found._replace(
            patience=np.maximum(found.patience, 2 * (self._ticks(self.settings.controller.dead_time) or 0))
        )

    @cached_property
    def safety(self) -> Safety:
        plant, timeout = self.scenario.plant, self._ticks(self.settings.sensor.timeout)
        safe = np.clip(plant.input.scaled(self.safe_command), -1, 1)
        highest = np.ones(len(self._count))
        lowest = -highest
        if self.scenario.law.closed_loop:
            # The end that the safe command drives toward means "off", which is safe to ask for.
            inputs, sign = self._step_test.inputs, self._step_test.signs
            off, margin = sign * safe[inputs], self._margin
            lowest, highest = lowest + margin * (off > -1), highest - margin * (off < 1)
        start = plant.output.scaled(initial_output(plant)), np.clip(plant.input.scaled(plant.initial_input), -1, 1)
        return Safety(safe, USUAL_TIMEOUT if timeout is None else timeout, lowest, highest, *start)

    @property
    def safe_command(self) -> np.ndarray:
        """In the plant's units."""
        limits, given = self.scenario.plant.input, self.settings.actuator.safe
        safe = np.clip(0.0, *limits) if given is None else per_channel(given, len(limits.low), "actuator.safe")
        if (safe < limits.low).any() or (safe > limits.high).any():
            raise InputError(f"actuator.safe: {given} is outside the plant's input_range")
        return safe

    def check(self) -> None:
        """Refuse a safe command that cannot be given, and a set point that the loop would chase without seeing."""
        output, _ = self.scenario.plant.output, self.safe_command
        extremes = np.array([np.broadcast_to(each, output.low.shape) for each in self.scenario.reference.extremes()])
        scaled = output.scaled(extremes)
        if (abs(scaled) <= 1 - self._margin).all():  # which spares the step test
            return
        lowest, highest = self.safety.lowest_setpoint - 1e-12, self.safety.highest_setpoint + 1e-12
        for row, i in np.argwhere((scaled < lowest) | (scaled > highest))[:1]:
            raise InputError(
                f"reference: the sensor cannot read past the set point {extremes[row, i]:g}, so an overshoot would "
                f"look like being on target; keep it from {output.physical(lowest)[i]:g} to "
                f"{output.physical(highest)[i]:g}, or widen plant.output_range"
            )

    def summary(self) -> dict[str, Any]:
        """In seconds and the plant's units."""
        period, watch = self.settings.period, self.responsiveness
        return {
            "dead_time": self.timing.dead_time * period,
            "time_scale": float(self.timing.time_scale * period),
            "safe": self.safe_command.tolist(),
            "timeout": self.safety.timeout * period,
            "stuck_timeout": watch and (watch.patience * period).tolist(),
        }

    @property
    def _margin(self) -> np.ndarray:
        return np.clip(self._count, READABLE, 0.5)

    def _ticks(self, seconds: float | None) -> int | None:
        return None if seconds is None else min(int(seconds / self.settings.period + 0.5), LONGEST_TIMEOUT)

    @cached_property
    def _nominal(self) -> Description:
        """The plant that the controller is made for, between the converters of the one that it meets."""
        real = self.scenario.plant
        if self.settings.nominal is None:
            return real
        nominal = describe(self.scenario.make_nominal_plant(), self.settings.period)
        if (nominal.input.low.shape, nominal.output.low.shape) != (real.input.low.shape, real.output.low.shape):
            raise InputError("nominal: it must have as many inputs and outputs as the plant")
        return replace(nominal, input=real.input, output=real.output)

    @cached_property
    def _model(self) -> LoopModel:
        latency = self.settings.period * (self.settings.cpu.actuation == "latched")
        return LoopModel(self._nominal, self.settings.period, latency, lambda: self.gains)

    @cached_property
    def _step_test(self) -> StepTest:
        plant, period, solver = self._nominal, self.settings.period, self.settings.solver
        return reused((plant, period, solver), lambda: StepTest(first_plant_model(plant, solver), period))

    @cached_property
    def _count(self) -> np.ndarray:
        """Each sensor's resolution, scaled."""
        sensor, half_span = self.settings.sensor, self.scenario.plant.output.half_span
        count = np.full(len(half_span), 2 / (2 ** (sensor.bits or DEFAULT_BITS) - 1))
        if not (encoder := sensor.encoder):
            return count
        return np.maximum(count, encoder.resolution / (self.settings.period if encoder.speed else 1) / half_span)
