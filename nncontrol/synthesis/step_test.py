"""How a plant answers its actuator, from simulated steps of each input to both of its limits."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from nncontrol.blocks.fail_safe import LONGEST_TIMEOUT
from nncontrol.blocks.response_watch import RAIL, Responsiveness
from nncontrol.errors import InputError
from nncontrol.simulation.codes import Status
from nncontrol.simulation.machine import Machine
from nncontrol.simulation.plant_model import PlantModel
from nncontrol.simulation.rig import Rig
from nncontrol.system.clock import Clock
from nncontrol.system.converters import Converter

LOOKS_A_DOUBLING = 3  # of the time since the step
LONGEST, LONGEST_IN_PYTHON = 2**20, 2**12  # ticks; the second for fixed steps that cost a call each
SETTLED, RUNAWAY = 1e-3, 8.0  # growth in a doubling of the time; and a travel of four times the sensor's range
ANSWER, ANSWER_COUNTS = 0.02, 10  # what is waited for: a share of the travel, and the least
MARGIN, LEAST_PATIENCE = 3.0, 25  # times the plant's own time to answer; ticks


class StepTest:
    """Input i drives output i or, if they differ in number, each output is judged by the input that moves it most."""

    def __init__(self, model: PlantModel, period: float) -> None:
        plant = model.specification
        inputs, outputs = len(plant.input.low), len(plant.output.low)
        tests = [_step_test(model, Clock(period), i, [i] if inputs == outputs else slice(None)) for i in range(inputs)]
        strongest = np.argmax([_travel(ends)[-1] for _, ends in tests], axis=0)
        self.inputs = np.arange(outputs) if inputs == outputs else strongest
        self.dead_time = plant.dead_time / period
        self.tests = [(tests[i][0], tests[i][1][..., j]) for j, i in enumerate(self.inputs)]
        self.signs = np.array([np.sign(ends[-1, 1] - ends[-1, 0]) for _, ends in self.tests])

    def responsiveness(self, count: np.ndarray, noise: np.ndarray) -> Responsiveness:
        """Given each sensor's resolution and noise, scaled."""
        figures = [self._figures(*test, own) for test, own in zip(self.tests, count, strict=True)]
        patience, time_constant = np.transpose(figures)
        integrates = np.array([_travel(ends)[-1] > RUNAWAY for _, ends in self.tests])
        return Responsiveness(self.inputs, patience, time_constant, self.signs > 0, integrates, count, noise)

    def _figures(self, ticks: np.ndarray, ends: np.ndarray, count: float) -> tuple[float, float]:
        travel, seen = _travel(ends), _travel(np.clip(ends, -RAIL, RAIL))
        answered = ticks[np.argmax(seen >= min(max(ANSWER * seen[-1], ANSWER_COUNTS * count), seen[-1] / 2))]
        patience = max(MARGIN * (answered + self.dead_time), LEAST_PATIENCE) if seen[-1] else math.inf
        nearly, quite = np.interp(travel[-1] * np.array([0.9, 0.99]), travel, ticks)
        # A plant that is still running away, as an integrator does, takes at least about that long to come to rest.
        time_constant = ticks[-1] / 2 if travel[-1] > RUNAWAY else (quite - nearly) / math.log(10)
        return min(patience, LONGEST_TIMEOUT), time_constant


def _travel(ends: np.ndarray) -> np.ndarray:
    """The furthest that the two limits have parted the output by each look. Whatever drifts in both cancels."""
    return np.maximum.accumulate(abs(ends[:, 1] - ends[:, 0]))


def _step_test(
    model: PlantModel, clock: Clock, input: int, watched: list[int] | slice
) -> tuple[np.ndarray, np.ndarray]:
    """The ticks looked at, and for each the scaled outputs under the low and the high limit, without dead time."""
    plant = model.specification
    longest = LONGEST_IN_PYTHON if model.slow and model.method != "derivative" else LONGEST
    ticks = np.unique(np.geomspace(1, longest, LOOKS_A_DOUBLING * longest.bit_length()).round()).astype(int).tolist()
    ends = [np.zeros((2, len(plant.output.low)))]
    latest = [plant.initial_output()] * 2  # a leg that has ended stays where it was
    for pair in itertools.zip_longest(*(_outputs(model, clock, input, limit[input], ticks) for limit in plant.input)):
        latest = [before if now is None else now for before, now in zip(latest, pair, strict=True)]
        ends.append(plant.output.scaled(np.array(latest)))
        travel = _travel(np.array(ends)[..., watched]).max(axis=1)
        if travel[-1] > RUNAWAY or travel[-1] < (1 + SETTLED) * travel[-min(len(travel), 1 + LOOKS_A_DOUBLING)]:
            break
    return np.array([0, *ticks[: len(ends) - 1]]), np.array(ends)


def _outputs(model: PlantModel, clock: Clock, input: int, command: float, ticks: list[int]) -> Iterator[np.ndarray]:
    """They end where the plant's equations do, since a command held at a limit may leave their domain."""
    plant = model.specification
    rig = Rig(clock, Converter(plant.output, None, False), Converter(plant.input, None, False), model.fork())
    rig.hold(input, command)
    machine = Machine(rig)
    for tick in ticks:
        # Tick by tick, as in a run, or the solver would take the plant for stiff. Where ticks are dear, in strides.
        strides = model.method == "derivative" and (model.slow or rig.is_stiff)
        if not plant.period:
            rig.move_by(0 if strides else clock.period)
        try:
            if tick * clock.period >= 2**62 or machine.advance_plant(tick * clock.period) != Status.FINE:
                return
            output = rig.output()
        except InputError:
            return
        if not np.isfinite(output).all():
            return
        yield output
