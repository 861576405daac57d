"""What a controller's arithmetic costs it in a scenario: saturation, and tracking error beside float64."""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
import simpy

from nncontrol.errors import InputError
from nncontrol.firmware.design import Design
from nncontrol.scenario import Scenario
from nncontrol.simulation import costing
from nncontrol.simulation.loop import Simulation
from nncontrol.simulation.result import Result
from nncontrol.system import System
from nncontrol.system.converters import MOST_BITS

MOST_LOOKS, MOST_BYTES = 10_000, 2**26
WORST_RATIO = 1.5  # of the RMSE to that in float64; half a count of the sensor is allowed on top
NEGLIGIBLE = 1e-3  # of an output's moves or, at rest, of its range
AT_REST = 1e-3  # counts


class Watch:
    """Looks at every variable, every tick or, in a long run, at ticks spread evenly over it."""

    def __init__(self, simulation: Simulation, design: Design) -> None:
        self.simulation, self.design = simulation, design
        self.copies: list[np.ndarray] = []
        self.size = simulation.controller.layout.regions["state"].stop
        self.looks = min(simulation.system.settings.ticks, MOST_LOOKS, MOST_BYTES // self.size + 1)
        simulation.env.process(self._look())

    def summary(self) -> dict[str, Any]:
        native, program = self.simulation.controller, self.design.program
        copies = np.array(self.copies)
        # A learner that works apart from the step has its own state where it cannot be watched.
        unseen = program.accesses("learn", "store") if self.design.learning.length else {}
        signals = []
        for role in ("state", "sample", "weights"):
            values = native.decode(role, np.ascontiguousarray(copies[:, native.layout.regions[role]]))
            for variable in self.design.of_role(role):
                if variable.kind == "real" or variable.fraction_bits is not None:
                    format = self.design.format_of(variable)
                    bound = math.ldexp(min(-format.low, format.high), -format.point)
                    peaks = np.abs(values[variable.name]).reshape(len(copies), -1).max(axis=1)
                    seen = role == "weights" or variable not in unseen
                    signal = format.model_dump(include={"name", "shape", "type", "point"}) | {"role": role}
                    signal["bound"] = bound if math.isfinite(variable.high) else None
                    signal["peak"] = float(peaks.max()) if seen else None
                    signals.append(signal | {"saturated": float(np.mean(peaks >= bound)) if seen else None})
        return {"ticks_examined": len(copies), "signals": signals}

    def _look(self) -> Generator[simpy.Event, Any, None]:
        simulation, ticks = self.simulation, self.simulation.system.settings.ticks
        for gap in np.diff(np.linspace(0, ticks - 1, self.looks).astype(np.int64), prepend=0).tolist():
            yield simulation.env.timeout(gap * simulation.clock.period)
            simulation.variable("started")  # so that the compiled loop catches up
            self.copies.append(simulation.controller.memory[: self.size].copy())


def compare_tracking(result: Result, as_written: Scenario | System) -> dict[str, Any]:
    """The metrics of the exported controller's run, beside those in float64 and of the scenario as the user runs it.

    It refuses a controller that tracks clearly worse than in either.
    """
    format, cpu = result.system.settings.cpu.arithmetic, as_written.settings.cpu
    arithmetic = "fixed point" if format == "fixed" else format
    in_float = as_written.with_settings({"cpu.arithmetic": "float64"} | _same_timing(result)).resolve()
    ideal = Simulation(in_float, trace=False).run()
    if result.divergence:
        blame = "in float64 too" if ideal.divergence else "but not in float64"
        raise InputError(f"not exported: the scenario diverges in {arithmetic}, {blame}. {result.divergence}")
    if loss := _loss(result, ideal):
        if _loss(Simulation(replace(in_float, counts=True), trace=False).run(), ideal):
            raise InputError(f"not exported: firmware works in counts. {loss} without them. {_finer_counts(result)}")
        raise InputError(
            f"not exported: {arithmetic} breaks this controller. {loss} in float64. A bound far beyond what a value "
            "reaches leaves it too few bits: tighten it" + ", or export float32" * (format == "fixed")
        )
    runs: dict[str, Result] = {format: result, "float64": ideal}
    if cpu.arithmetic != format and (cpu.target or cpu.arithmetic != "float64"):
        runs["as written"] = Simulation(as_written, trace=False).run()
        if loss := _loss(result, runs["as written"]):
            raise InputError(
                f"not exported: in {arithmetic} it does not track as the scenario does. {loss} in {cpu.arithmetic}; "
                f'run it with cpu.arithmetic = "{format}" to see why'
            )
    keys = ("rmse", "iae", "max_error", "saturated")
    return {name: {key: run.metrics[key] for key in keys} for name, run in runs.items()}


def _loss(result: Result, yardstick: Result) -> str | None:
    """Says which output tracks clearly worse, if any: one in large units must not hide another."""
    if yardstick.divergence:
        return None
    system, counts = result.system, result.converters.setpoint.per_count
    travels = np.ptp([np.broadcast_to(level, len(counts)) for level in system.reference.extremes()], axis=0)
    for i, (count, travel) in enumerate(zip(counts, travels, strict=True)):
        suffix, owner = (f"_{i + 1}", f"Output {i + 1}'s") if len(counts) > 1 else ("", "Its")
        rmse, usual = (run.metrics[f"rmse{suffix}"] for run in (result, yardstick))
        allowance, moves = count / 2, max(travel, yardstick.metrics[f"max_error{suffix}"])
        if moves < AT_REST * count:  # nothing to track, so only the dither of the counts shows
            allowance = max(allowance, NEGLIGIBLE * count * result.converters.setpoint.full_scale)
        elif not system.settings.sensor.bits:  # the user never chose so coarse a count
            allowance = min(allowance, NEGLIGIBLE * moves)
        if result.divergence or rmse > WORST_RATIO * usual + allowance:
            return f"{owner} RMSE is {rmse:.4g} against {usual:.4g}"
    return None


def _finer_counts(result: Result) -> str:
    settings, ports = result.system.settings, result.converters
    sides = {"sensor": (settings.sensor.bits, ports.sensor), "actuator": (settings.actuator.bits, ports.actuator)}
    assumed = [f"{key}.bits = {port.bits}" for key, (given, port) in sides.items() if not given]
    return (
        f"It assumed {' and '.join(assumed)}. Give the real bits, up to {MOST_BITS}, or narrow the plant's ranges"
        if assumed
        else "Give more bits, or narrow the plant's ranges"
    )


def _same_timing(result: Result) -> dict[str, Any]:
    """Soft float could overload a chip on which fixed point fits, and that is not what is being compared."""
    cpu = result.system.settings.cpu
    if not cpu.target:
        return {}
    cycles = costing.cycles(result.system, cpu.target)
    unset = [function for function in ("step", "learn") if getattr(cpu, f"{function}_time") is None]
    return {f"cpu.{function}_time": costing.budgeted_seconds(cpu, cycles[function]) for function in unset}
