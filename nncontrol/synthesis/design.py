"""The settings of a controller that follow from its plant, unless the scenario gives them."""

from functools import cached_property

import numpy as np

from nncontrol.blocks.fail_safe import LONGEST_TIMEOUT, Safety
from nncontrol.blocks.loop import UNSMOOTHED_TIME_SCALE, Gains, NoGainsError, Range
from nncontrol.blocks.response_watch import Responsiveness
from nncontrol.compiler.reuse import reused
from nncontrol.errors import InputError
from nncontrol.simulation import assembly
from nncontrol.simulation.plant_model import first_plant_model
from nncontrol.synthesis.loop_model import LoopModel
from nncontrol.synthesis.step_test import StepTest
from nncontrol.system import Draft, System, Timing
from nncontrol.system.converters import DEFAULT_BITS, per_channel
from nncontrol.system.references import check_readable, checked

USUAL_TIMEOUT = 25  # ticks
READABLE = 0.01  # that a sensor must read past a set point: 0.5% of its range, or one count if that is more


def design(draft: Draft, gains: Gains | None) -> System:
    """Nothing in it depends on the seed, the set points or the events."""
    designer = Designer(draft, gains)
    timing, given_delay = designer.timing, designer.ticks(draft.settings.controller.dead_time)
    return System(
        **{name: getattr(draft, name) for name in Draft.__dataclass_fields__},
        gains=gains,
        timing=timing,
        safety=designer.safety,
        responsiveness=designer.responsiveness,
        load_response=designer.model.load_response(timing.time_scale) if draft.supervised else None,
        identifier_delay=designer.model.dead_time if given_delay is None else given_delay,
    )


def design_without_gains(draft: Draft) -> System | None:
    """None if its controller wants gains. Of a user's law, only setting it up can tell."""
    if draft.supervised or not draft.law.follows_jumps:
        return None
    try:
        assembly.control_unit(system := design(draft, None))
    except NoGainsError:
        return None
    return system


def needs_tuning(draft: Draft) -> bool:
    return not draft.settings.controller.pid and not design_without_gains(draft)


class Designer:
    """Each part is worked out when it is first needed."""

    def __init__(self, draft: Draft, gains: Gains | None = None) -> None:
        self.draft, self.settings = draft, draft.settings
        latency = self.settings.period * (self.settings.cpu.actuation == "latched")
        self.model = LoopModel(draft.nominal, self.settings.period, latency, gains)

    @cached_property
    def timing(self) -> Timing:
        settings, law = self.settings, self.draft.law
        smoothing, given = settings.reference.smoothing / settings.period, self.ticks(settings.controller.dead_time)
        time_scale = max(1.0, smoothing) if smoothing else UNSMOOTHED_TIME_SCALE
        may_slow = not law.follows_jumps
        if given is None and not (law.looks_ahead or settings.supervisor is not None):
            given = 0
        if may_slow and not smoothing:  # with nothing known ahead, only what the whole loop can follow is learned
            time_scale = max(time_scale, self.model.response_time)
        followable = time_scale
        if may_slow and smoothing and given != 0:
            followable = self.model.followable_time_scale(time_scale)
        slower = round(3 * (followable - time_scale))  # what three slower lags add to the mean delay
        if given is None:
            given = self.model.effective_delay(followable) + slower
        elif slower:
            slower = min(max(given - self.model.effective_delay(followable), 0), slower)
        return Timing(given, time_scale + slower / 3, given - slower)

    @cached_property
    def responsiveness(self) -> Responsiveness | None:
        if not self.draft.law.closed_loop:
            return None
        noise = per_channel(self.settings.sensor.noise, len(self._count), "sensor.noise")
        found = self._step_test.responsiveness(self._count, noise / self.draft.plant.output.half_span)
        if (given := self.ticks(self.settings.sensor.stuck_timeout)) is not None:
            return found._replace(patience=np.full(len(found.input), given))
        dead_time = self.ticks(self.settings.controller.dead_time) or 0
        return found._replace(patience=np.maximum(found.patience, 2 * dead_time))

    @cached_property
    def safety(self) -> Safety:
        plant, timeout = self.draft.plant, self.ticks(self.settings.sensor.timeout)
        safe = np.clip(plant.input.scaled(self.safe_command), -1, 1)
        highest = np.ones(len(self._count))
        lowest = -highest
        if self.draft.law.closed_loop:
            # The end that the safe command drives toward means "off", which is safe to ask for.
            inputs, sign = self._step_test.inputs, self._step_test.signs
            off, margin = sign * safe[inputs], self._margin
            lowest, highest = lowest + margin * (off > -1), highest - margin * (off < 1)
        start = plant.output.scaled(plant.initial_output()), np.clip(plant.input.scaled(plant.initial_input), -1, 1)
        return Safety(safe, self.safe_command, USUAL_TIMEOUT if timeout is None else timeout, lowest, highest, *start)

    @property
    def safe_command(self) -> np.ndarray:
        """In the plant's units."""
        limits, given = self.draft.plant.input, self.settings.actuator.safe
        safe = np.clip(0.0, *limits) if given is None else per_channel(given, len(limits.low), "actuator.safe")
        if (safe < limits.low).any() or (safe > limits.high).any():
            raise InputError(f"actuator.safe: {given} is outside the plant's input_range")
        return safe

    def check(self, key: str = "reference") -> None:
        """Refuse a safe command that cannot be given, and a set point that the loop would chase without seeing."""
        output, _ = self.draft.plant.output, self.safe_command
        extremes = checked(self.draft.reference.extremes(), output, key)
        if (abs(output.scaled(extremes)) > 1 - self._margin).any():  # or else the step test is spared
            readable = Range(self.safety.lowest_setpoint, self.safety.highest_setpoint)
            check_readable(extremes, output, readable, key)

    @property
    def _margin(self) -> np.ndarray:
        return np.clip(self._count, READABLE, 0.5)

    def ticks(self, seconds: float | None) -> int | None:
        return None if seconds is None else min(int(seconds / self.settings.period + 0.5), LONGEST_TIMEOUT)

    @cached_property
    def _step_test(self) -> StepTest:
        plant, period, solver = self.draft.nominal, self.settings.period, self.settings.solver
        return reused((plant, period, solver), lambda: StepTest(first_plant_model(plant, solver), period))

    @cached_property
    def _count(self) -> np.ndarray:
        """Each sensor's resolution, scaled."""
        sensor, half_span = self.settings.sensor, self.draft.plant.output.half_span
        count = np.full(len(half_span), 2 / (2 ** (sensor.bits or DEFAULT_BITS) - 1))
        if not (encoder := sensor.encoder):
            return count
        return np.maximum(count, encoder.resolution / (self.settings.period if encoder.speed else 1) / half_span)
