"""The design and test inputs of a scenario's whole controller."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nncontrol.compiler.native import Native
from nncontrol.errors import InputError, suggestion
from nncontrol.firmware.design import Design, Learning
from nncontrol.firmware.quantisation import Watch, compare_tracking
from nncontrol.firmware.stimuli import Inputs, held
from nncontrol.scenario import Scenario
from nncontrol.simulation.converters import Converter, Converters
from nncontrol.simulation.loop import Simulation

FORMATS = ("fixed", "float32")
TICKS = 1000  # of each run


def design_controller(
    scenario: Scenario,
    name: str,
    format: str,
    untrained: bool,
    check: Callable[[Design], object],
    progress: Callable[[float], None] | None,
) -> tuple[Design, Native, dict[str, Inputs]]:
    """`check` sees the design before the scenario is run, so that it can refuse quickly."""
    if format not in FORMATS:
        raise InputError(f"a controller has no format '{format}'; {suggestion(format, FORMATS)}")
    scenario = scenario.with_settings({"cpu.arithmetic": format})
    simulation = Simulation(scenario, trace=False, counts=True)
    native, converters = simulation.controller.fork(), simulation.converters
    title = f"The {scenario.settings.controller.title} controller of the scenario {scenario.name}"
    learning = _learning(scenario, native)
    design = Design(name, title, format, native.program, learning, _scales(converters), scenario.settings.period)
    check(design)

    watch = Watch(simulation, design)
    tracking = compare_tracking(simulation.run(progress), format)
    if not untrained:
        native.region("weights")[:] = simulation.controller.region("weights")
    for variable in native.program.variables:
        variable.value = native[variable.name].astype(variable.value.dtype)
    figures = {"trained": not untrained, "quantisation": {"tracking": tracking, **watch.summary()}}

    ticks = max(TICKS, min(3 * learning.length, 10 * TICKS))
    runs = {
        "scenario": _closed_loop(scenario, native, ticks, {}),
        "harsh": _closed_loop(scenario, native, ticks, _harsher(scenario, ticks)),
        "extremes": _extremes(converters, ticks),
    }
    return replace(design, figures=figures), native, {name: run for name, run in runs.items() if len(run["setpoint"])}


def _learning(scenario: Scenario, native: Native) -> Learning:
    settings, program = scenario.settings.learning, native.program
    if not (program.functions["learn"] and any(variable.role == "weights" for variable in program.variables)):
        return Learning("frozen")
    length = {"background": settings.queue, "batch": settings.batch}.get(settings.mode, 0)
    return Learning(settings.mode, length, settings.epochs if settings.mode == "batch" else 1)


def _scales(converters: Converters) -> dict[str, Any]:
    def scales(converter: Converter) -> dict[str, Any]:
        return {"scale": converter.per_count.tolist(), "offset": converter.range.low.tolist(), "top": converter.top}

    ports = {"setpoint": converters.setpoint, "measured": converters.sensor, "command": converters.actuator}
    return {port: scales(converter) for port, converter in ports.items()}


def _closed_loop(scenario: Scenario, native: Native, ticks: int, changes: dict[str, Any]) -> Inputs:
    """What the exported controller is given in a short run against the plant."""
    settings = scenario.settings
    learning = {"freeze_at": 0.0} if settings.learning.mode in ("frozen", "host") else None
    plain: dict[str, Any] = {"learning": learning, "cpu": {"arithmetic": settings.cpu.arithmetic}, "events": []}
    simulation = Simulation(
        scenario.with_settings(plain | {"duration": ticks * settings.period} | changes), counts=True
    )
    simulation.controller.region("weights")[:] = native.region("weights")
    result = simulation.run()
    return result.counts() if result.ticks else {"setpoint": np.empty(0)}


def _harsher(scenario: Scenario, ticks: int) -> dict[str, Any]:
    """Faster and wider steps, more noise, every change of the plant, and faults."""
    settings, output = scenario.settings, scenario.plant.output
    span = ticks * settings.period
    levels = np.array([np.broadcast_to(level, len(output.low)) for level in scenario.reference.extremes()])
    margin = np.ptp(levels, axis=0) / 4 + output.half_span / 20
    low, high = np.maximum(levels.min(0) - margin, output.low), np.minimum(levels.max(0) + margin, output.high)
    reference = {"kind": "random-steps", "low": low.tolist(), "high": high.tolist(), "hold": span / 12}
    changes = [{"at": span / 3, "plant": event.plant} for event in settings.events if event.plant]
    faults = [
        {"at": 0.5 * span, "duration": span / 100, "sensor": {"missing": True}},
        {"at": 0.6 * span, "duration": span / 50, "sensor": {"stuck": True}},
        {"at": 0.8 * span, "duration": span / 20, "actuator": {"supply": 0.5}},
    ]
    return {
        "reference": reference | {"smoothing": settings.reference.smoothing, "first": levels[0].tolist()},
        "sensor.noise": (3 * np.asarray(settings.sensor.noise) + output.half_span / 500).tolist(),
        "events": changes + faults,
    }


def _extremes(converters: Converters, ticks: int) -> Inputs:
    """Random counts, mixed with the ends of the converter's range and of an int32."""
    rng = np.random.default_rng(0)

    def counts(converter: Converter) -> np.ndarray:
        top, shape = converter.top, (ticks, len(converter.range.low))
        ends = rng.choice([0, top] * 3 * shape[1] + [-1, top + 1, -(2**31), 2**31 - 1], shape)
        values = np.where(rng.random(shape) < 0.6, ends, rng.integers(0, top + 1, shape))
        return np.vstack([values[: ticks // 2], held(rng, values[ticks // 2 :], 30)])

    return {"setpoint": counts(converters.setpoint), "measured": counts(converters.sensor)}
