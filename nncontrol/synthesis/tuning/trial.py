"""The run on which PIDs are judged: the scenario's plant and reference with small load steps, and nothing else."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol import __version__
from nncontrol.blocks.loop import Gains
from nncontrol.blocks.reference_model import frequency_response, lag_gain
from nncontrol.catalog import Recipe
from nncontrol.compiler import cache
from nncontrol.controllers.pid import Pid
from nncontrol.parallel.contents import digest_of_contents
from nncontrol.parallel.job import Job
from nncontrol.parallel.spread import spread
from nncontrol.settings import ActuatorFault, Choice, Controller, Encoder, Event, Reference, Sensor, Settings
from nncontrol.settings.timing import Cpu
from nncontrol.simulation.loop import Simulation
from nncontrol.simulation.metrics import relative_iae
from nncontrol.simulation.plant_model import plant_model
from nncontrol.synthesis import linearise
from nncontrol.synthesis.design import design
from nncontrol.synthesis.tuning.course import Course, Table, holdable_course
from nncontrol.system import Draft, System
from nncontrol.system.converters import per_channel

CYCLES = 16  # of the reference: steps, periods or sweeps
FEWEST_TICKS, USUAL_TICKS, MOST_TICKS = 500, 5000, 60_000
LOAD = 0.04  # of the actuator's range
LOADS = ((0.2, 1), (0.6, -1))  # when each starts, as a share of the run, and its sign; each lasts a fifth of the run
ASSUMED_BITS = 12  # of a sensor that is given as ideal, or the noise limit would limit nothing
TUNER = (*sorted(Path(__file__).parent.glob("*.py")), Path(linearise.__file__))


class Trial:
    def __init__(self, draft: Draft, scheduler: str | None = None) -> None:
        settings, self.scheduler = draft.settings, scheduler
        keys = vars(draft.reference)
        cycle = keys.get("hold") or keys.get("period") or keys.get("sweep_time") or 1 / (keys.get("frequency") or 1e-18)
        wanted = np.clip(CYCLES * cycle / settings.period, USUAL_TICKS, MOST_TICKS)
        self.ticks = int(min(max(settings.ticks, FEWEST_TICKS), wanted))
        self.period, self.plant, self.original = settings.period, draft.plant, draft
        self.duration = self.ticks * self.period
        self.averaged = bool(settings.sensor.encoder and settings.sensor.encoder.speed)
        # A fine encoder keeps the lag of counting over a tick.
        encoder = Encoder(resolution=1e-9 * self.plant.output.half_span.min(), speed=True) if self.averaged else None
        self.settings = Settings(
            period=self.period,
            duration=self.duration,
            solver=settings.solver,
            plant=Choice(kind=None),
            reference=Reference(smoothing=settings.reference.smoothing),
            controller=Controller(kind="pid", dead_time=0.0),
            # Rounding is taken as noise, which keeps the error a smooth function of the gains.
            sensor=Sensor(noise=(self.noise() * self.plant.output.half_span).tolist(), encoder=encoder),
            cpu=settings.cpu.model_copy(update={"arithmetic": "float64", "learn_time": None}),
            events=[self._load_step(*load) for load in LOADS],
        )
        time = np.arange(self.ticks)[:, None] * self.period
        outputs = len(self.plant.output.low)
        self.setpoints = np.broadcast_to(draft.reference.at(time, 0, outputs), (self.ticks, outputs))
        listed = [draft.reference.extremes(), getattr(draft.reference, "values", [])]
        self.visited = np.vstack([_rows(values, outputs) for values in listed])  # in the whole scenario

    @functools.cached_property
    def course(self) -> Course:
        return holdable_course(self.plant, self.setpoints, self.visited)

    def system(self, gains: Gains) -> System:
        """The PID on the course."""
        plant, reference = self.course.plant, Table(self.course.setpoints, self.period)
        law = Recipe(Pid, {}, "controller")
        name, recipe = self.original.name, self.original.plant_recipe
        return design(Draft(name, self.settings, plant, recipe, plant, reference, Pid(), law, None), gains)

    def errors(self, pids: Sequence[Gains]) -> list[float]:
        """The IAE under each PID, with that of one more load, which lasts."""
        simulated = spread(Job(functools.partial(_iae, self.system(pids[0])), pids, self.ticks), self.scheduler)
        # On any plant, a load's error integrates to load / ki. A run ends before a feeble integrator has paid that.
        load = LOAD * self.plant.input.half_span / self.plant.output.half_span
        return [iae + np.sum(load / np.abs(gains.ki)) for iae, gains in zip(simulated, pids, strict=True)]

    def longest_saturation(self, gains: Gains) -> np.ndarray:
        """The most ticks on end that each command spends at a limit."""
        commands = Simulation(self.system(gains)).run().signals["command"]
        is_free = abs(self.plant.input.scaled(commands)) < 1 - 1e-6
        return np.array([np.diff(np.flatnonzero([True, *column, True])).max() - 1 for column in is_free.T])

    def settle_latency(self) -> float:
        """The longest time from sampling to actuation under a PID. Later runs take it as fixed, which is quicker."""
        if not self.settings.cpu.model_dump(exclude_defaults=True):
            return 0.0
        idle = self.system(Gains(*np.outer([1e-9, 1e-9, 1e-9, 0, 1, 1], np.ones(len(self.plant.output.low)))))
        brief = Simulation(idle.with_sections(duration=FEWEST_TICKS * self.period, events=[]), trace=False).run()
        latency = (brief.timing["delay_max"] if brief.timing else None) or 0.0
        if latency < self.period:
            self.settings = self.settings.model_copy(update={"cpu": Cpu(step_time=latency)})
        return latency

    def reference(self) -> np.ndarray:
        """Scaled, and smoothed as if the trial ran forwards and backwards for ever."""
        setpoints = self.plant.output.scaled(np.vstack([self.course.setpoints, self.course.setpoints[::-1]]))
        gain = lag_gain(self.original.settings.reference.smoothing, self.period)
        lags = frequency_response(gain, np.exp(1j * np.linspace(0, np.pi, self.ticks + 1)))
        return np.fft.irfft(np.fft.rfft(setpoints, axis=0) * lags[:, None], axis=0)[: self.ticks]

    def loads(self) -> np.ndarray:
        """Scaled, with a row for each tick."""
        share = np.arange(self.ticks)[:, None] / self.ticks + np.zeros(len(self.plant.input.low))
        return 2 * LOAD * np.sum([sign * (abs(share - start - 0.1) < 0.1) for start, sign in LOADS], axis=0)

    def noise(self) -> np.ndarray:
        """The rms of each scaled reading, rounding included."""
        sensor, half_span = self.original.settings.sensor, self.plant.output.half_span
        noise = per_channel(sensor.noise, len(half_span), "sensor.noise") / half_span
        step = 2 / 2 ** (sensor.bits or (24 if noise.all() else ASSUMED_BITS))
        if sensor.encoder:
            counted = sensor.encoder.resolution * (math.sqrt(2) / self.period if sensor.encoder.speed else 1)
            step = np.hypot(step, counted / half_span)
        return np.hypot(noise, step / math.sqrt(12))

    @property
    def runs_in_python(self) -> bool:
        return bool(plant_model(self.plant, self.original.settings.solver).slow)

    def fingerprint(self, equations: Any) -> str:
        """Of all that the tuning depends on, given what stands for the plant's equations."""
        settings = self.settings.model_dump() | {"plant": replace(self.plant, plant=equations)}
        contents = digest_of_contents([settings, self.setpoints, self.visited])
        return cache.digest(contents, __version__, *TUNER)

    def _load_step(self, start: float, sign: int) -> Event:
        load = ActuatorFault(load=(sign * LOAD * 2 * self.plant.input.half_span).tolist())
        return Event(at=start * self.duration, duration=self.duration / 5, actuator=load)


def _rows(values: Any, outputs: int) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return values
    return np.reshape([np.broadcast_to(value, outputs) for value in values], (-1, outputs))


def _iae(system: System, gains: Gains) -> float:
    result = Simulation(replace(system, gains=gains), trace=False).run()
    return math.inf if result.divergence else relative_iae(result.metrics, system.plant.output.half_span)
