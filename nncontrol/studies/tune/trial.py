"""The run on which PIDs are judged: the scenario's plant and reference with small load steps, and nothing else."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol import __version__
from nncontrol.compiler import cache
from nncontrol.controllers.base import Gains
from nncontrol.controllers.reference_model import lag_gain
from nncontrol.scenario import Scenario
from nncontrol.simulation import linearise
from nncontrol.simulation.converters import per_channel
from nncontrol.simulation.derived import Derived
from nncontrol.simulation.description import Description
from nncontrol.simulation.plant_model import plant_model
from nncontrol.studies.runs import run_each
from nncontrol.studies.runs.contents import digest_of_contents
from nncontrol.studies.tune.course import Course, Table, holdable_course

CYCLES = 16  # of the reference: steps, periods or sweeps
FEWEST_TICKS, USUAL_TICKS, MOST_TICKS = 500, 5000, 60_000
LOAD = 0.04  # of the actuator's range
LOADS = ((0.2, 1), (0.6, -1))  # when each starts, as a share of the run, and its sign; each lasts a fifth of the run
ASSUMED_BITS = 12  # of a sensor that is given as ideal, or the noise limit would limit nothing
TUNER = (*sorted(Path(__file__).parent.glob("*.py")), Path(linearise.__file__))


def pid_table(gains: Gains) -> dict[str, Any]:
    """As a scenario's `controller.pid`."""
    return {name: np.squeeze(gain).tolist() for name, gain in gains._asdict().items()}


class Trial:
    def __init__(self, scenario: Scenario, scheduler: str | None = None) -> None:
        settings, self.scheduler = scenario.settings, scheduler
        keys = vars(scenario.reference)
        cycle = keys.get("hold") or keys.get("period") or keys.get("sweep_time") or 1 / (keys.get("frequency") or 1e-18)
        wanted = np.clip(CYCLES * cycle / settings.period, USUAL_TICKS, MOST_TICKS)
        self.ticks = int(min(max(settings.ticks, FEWEST_TICKS), wanted))
        self.period, self.plant, self.original = settings.period, scenario.plant, scenario
        middle = self.plant.output.physical(0).tolist()
        self.tables: dict[str, Any] = {
            **{key: scenario.tables[key] for key in ("period", "plant")},
            # The course takes the place of this set point.
            "reference": {"values": [middle], "smoothing": settings.reference.smoothing},
            "duration": self.ticks * settings.period,
            "solver": settings.solver,
            "controller": {"kind": "pid", "dead_time": 0.0},
            # Rounding is taken as noise, which keeps the error a smooth function of the gains.
            "sensor": {"noise": (self.noise() * self.plant.output.half_span).tolist()},
            "cpu": settings.cpu.model_dump(exclude={"arithmetic", "learn_time"}, exclude_defaults=True),
        }
        self.averaged = bool(settings.sensor.encoder and settings.sensor.encoder.speed)
        if self.averaged:  # a fine encoder keeps the lag of counting over a tick
            self.tables["sensor"]["encoder"] = {"resolution": 1e-9 * self.plant.output.half_span.min(), "speed": True}
        time = np.arange(self.ticks)[:, None] * self.period
        outputs = len(self.plant.output.low)
        self.setpoints = np.broadcast_to(scenario.reference.at(time, 0, outputs), (self.ticks, outputs))
        listed = [scenario.reference.extremes(), getattr(scenario.reference, "values", [])]
        self.visited = np.vstack([_rows(values, outputs) for values in listed])  # in the whole scenario

    @functools.cached_property
    def course(self) -> Course:
        return holdable_course(self.plant, self.setpoints, self.visited)

    def scenario(self, gains: Gains, changes: dict[str, Any] | None = None) -> Scenario:
        span, duration = 2 * self.plant.input.half_span, self.tables["duration"]
        events = [
            {"at": start * duration, "duration": duration / 5, "actuator": {"load": (sign * LOAD * span).tolist()}}
            for start, sign in LOADS
        ]
        tables: dict[str, Any] = {key: table for key, table in self.tables.items() if table != {}}
        tables["events"] = events
        tables["controller"] = tables["controller"] | {"pid": pid_table(gains)}
        return self.original.with_settings(dict.fromkeys(self.original.tables) | tables | (changes or {}))

    def errors(self, pids: Sequence[Gains]) -> list[float]:
        """The IAE under each PID, with that of one more load, which lasts."""
        variants = [{"controller.pid": pid_table(gains)} if i else {} for i, gains in enumerate(pids)]
        measure = functools.partial(_iae, self._onto_course())
        simulated = run_each(measure, self.scenario(pids[0]), variants, scheduler=self.scheduler)
        # On any plant, a load's error integrates to load / ki. A run ends before a feeble integrator has paid that.
        load = LOAD * self.plant.input.half_span / self.plant.output.half_span
        return [iae + np.sum(load / np.abs(gains.ki)) for iae, gains in zip(simulated, pids, strict=True)]

    def longest_saturation(self, gains: Gains) -> np.ndarray:
        """The most ticks on end that each command spends at a limit."""
        commands = self._onto_course()(self.scenario(gains)).run().signals["command"]
        is_free = abs(self.plant.input.scaled(commands)) < 1 - 1e-6
        return np.array([np.diff(np.flatnonzero([True, *column, True])).max() - 1 for column in is_free.T])

    def _onto_course(self) -> Callable[[Scenario], Scenario]:
        return functools.partial(_following, self.course.plant, Table(self.course.setpoints, self.period))

    def settle_latency(self) -> float:
        """The longest time from sampling to actuation under a PID. Later runs take it as fixed, which is quicker."""
        if not self.tables["cpu"]:
            return 0.0
        brief = {"duration": FEWEST_TICKS * self.period, "events": []}
        idle = self.scenario(Gains(1e-9, 1e-9, 1e-9), brief).run(trace=False)
        latency = float((idle.timing or {}).get("delay_max") or 0.0)
        if latency < self.period:
            self.tables["cpu"] = {"step_time": latency}
        return latency

    def reference(self) -> np.ndarray:
        """Scaled, and smoothed as if the trial ran forwards and backwards for ever."""
        setpoints = self.plant.output.scaled(np.vstack([self.course.setpoints, self.course.setpoints[::-1]]))
        gain = lag_gain(self.original.settings.reference.smoothing, self.period)
        lags = (gain / (1 - (1 - gain) * np.exp(-1j * np.linspace(0, np.pi, self.ticks + 1)))) ** 3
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
        settings = self.tables | {"plant": replace(self.plant, plant=equations)}
        contents = digest_of_contents([settings, self.setpoints, self.visited])
        return cache.digest(contents, __version__, *TUNER)


def _rows(values: Any, outputs: int) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return values
    return np.reshape([np.broadcast_to(value, outputs) for value in values], (-1, outputs))


def _following(plant: Description, setpoints: Table, scenario: Scenario) -> Scenario:
    """Not through its keys: a plant may work out its own start, and a table has a row for each tick."""
    scenario = copy.copy(scenario)
    scenario.plant, scenario.reference = plant, setpoints
    scenario.derived = Derived(scenario)
    return scenario


def _iae(onto_course: Callable[[Scenario], Scenario], scenario: Scenario) -> float:
    result = onto_course(scenario).run(trace=False)
    return math.inf if result.divergence else relative_iae(result.metrics, scenario.plant.output.half_span)


def relative_iae(metrics: dict[str, float], half_span: np.ndarray) -> float:
    """The IAE summed over outputs, each as a share of its range, so that no output's units outweigh another's."""
    each = [metrics.get(f"iae_{i + 1}", metrics["iae"]) for i in range(len(half_span))]
    return float(np.sum(each / half_span) / 2)
