"""The design and test inputs of a scenario's whole controller."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nncontrol.compiler.native import Native
from nncontrol.compiler.program import Program
from nncontrol.errors import InputError, suggestion
from nncontrol.firmware.design import Design, Learning
from nncontrol.firmware.footprint import Limits, estimate, excess
from nncontrol.firmware.quantisation import Watch, compare_tracking
from nncontrol.firmware.sensor_faults import sensor_faults
from nncontrol.firmware.stimuli import Inputs, held, record_simulation
from nncontrol.firmware.vectors import Trial
from nncontrol.scenario import Scenario
from nncontrol.simulation import costing
from nncontrol.simulation.loop import Simulation
from nncontrol.system import Draft, System
from nncontrol.system.converters import DEFAULT_BITS, Converter, Converters, converters

FORMATS = ("fixed", "float32")
TICKS = 1000  # of each run


def design_controller(
    scenario: Scenario | System,
    name: str,
    format: str,
    untrained: bool,
    check: Callable[[Design], object],
    progress: Callable[[float], None] | None,
) -> tuple[Design, Native, dict[str, Inputs], list[Trial]]:
    """Also returns inputs for its twin, and the runs that were simulated whole.

    `check` sees the design before the scenario is run, so that it can refuse quickly.
    """
    if format not in FORMATS:
        raise InputError(f"a controller has no format '{format}'; {suggestion(format, FORMATS)}")
    _require_real_ranges(scenario)
    as_written, scenario = scenario, scenario.with_settings({"cpu.arithmetic": format})
    system = replace(scenario.resolve(), counts=True)
    simulation = Simulation(system, trace=False)
    native = simulation.controller.fork()
    design = draft_design(system, native.program, name)
    check(design)

    watch = Watch(simulation, design)
    tracking = compare_tracking(simulation.run(progress), as_written)
    if not untrained:
        native.region("weights")[:] = simulation.controller.region("weights")
    for variable in native.program.variables:
        variable.value = native[variable.name].astype(variable.value.dtype)
    figures = {"trained": not untrained, "quantisation": {"tracking": tracking, **watch.summary()}}

    ticks = max(TICKS, min(3 * design.learning.length, 10 * TICKS))
    short, harsher = partial(_short_simulation, system, native, ticks), _harsher(system, ticks)
    runs = {
        "scenario": _inputs(short({})),
        "harsh": _inputs(short(harsher)),
        "extremes": _extremes(system.converters, ticks),
    }
    if len(runs["scenario"]["setpoint"]):
        runs |= sensor_faults(system, runs["scenario"])
    runs, whole = {name: run for name, run in runs.items() if len(run["setpoint"])}, []
    if design.learning.length:
        whole.append(record_simulation(design, short(harsher | _slow_learning(system)), "interrupted"))
    return replace(design, figures=figures), native, runs, whole


def fitted_to(scenario: Scenario | System, format: str, target: str | None, limits: Limits) -> Scenario | System:
    """The scenario or, if its controller is too large for a RAM that it was not told of, the one that is told."""
    ram = limits.get("ram_bytes")
    if ram in (None, scenario.settings.cpu.usable_ram) or format not in FORMATS:
        return scenario
    system = scenario.with_settings({"cpu.arithmetic": format}).resolve()
    needs = excess(estimate(draft_design(system, costing.exported_program(system)), target), limits)
    return scenario.with_settings({"cpu.ram": ram}) if "ram_bytes" in needs else scenario


def draft_design(draft: Draft, program: Program, name: str = "ctl") -> Design:
    """The design of a scenario's controller, given as a program in fixed point or float32, before any run."""
    settings, ports = draft.settings, converters(draft, counts=True)
    title = f"The {settings.controller.title} controller of the scenario {draft.name}"
    bits = settings.sensor.bits or DEFAULT_BITS
    nominal = replace(ports, setpoint=replace(ports.setpoint, bits=bits), sensor=replace(ports.sensor, bits=bits))
    design = Design(name, title, program.arithmetic, program, _learning(draft, program), _scales(ports))
    return replace(design, period=settings.period, nominal_scales=_scales(nominal))


def _require_real_ranges(scenario: Scenario | System) -> None:
    """A log's extremes will do to simulate with, but in firmware they would say what each count means."""
    plant: Any = scenario.plant.plant
    if guessed := {key: span for key, span in getattr(plant, "guessed", {}).items() if getattr(plant, key) is span}:
        meanings = {"input_range": "the actuator gives", "output_range": "the sensor reads"}
        wanted = [f"plant.{key}, what {meanings[key]} at its lowest and highest count" for key in guessed]
        so_far = [f"{key} = {span.tolist()}" for key, span in guessed.items()]
        raise InputError(
            f"not exported: a log does not show the ranges of your converters. Give {', and '.join(wanted)}. "
            f"So far the simulation has guessed {' and '.join(so_far)}"
        )


def _learning(draft: Draft, program: Program) -> Learning:
    settings = draft.settings.learning
    if not (program.functions["learn"] and any(variable.role == "weights" for variable in program.variables)):
        return Learning("frozen")
    length = {"background": settings.queue, "batch": settings.batch}.get(settings.mode, 0)
    return Learning(settings.mode, length, settings.epochs if settings.mode == "batch" else 1)


def _scales(ports: Converters) -> dict[str, Any]:
    def scales(converter: Converter) -> dict[str, Any]:
        scale, offset = converter.per_count.tolist(), converter.range.low.tolist()
        return {"scale": scale, "offset": offset, "top": converter.full_scale}

    named = {"setpoint": ports.setpoint, "measured": ports.sensor, "command": ports.actuator}
    return {port: scales(converter) for port, converter in named.items()}


def _short_simulation(system: System, native: Native, ticks: int, changes: dict[str, Any]) -> Simulation:
    """The exported controller against the plant. Nothing is derived again, so it is the same to the bit."""
    settings = system.settings
    learning = {"freeze_at": 0.0} if settings.learning.mode in ("frozen", "host") else None
    cpu = settings.cpu.model_dump(include={"arithmetic", "actuation"}) | {"ram": settings.cpu.usable_ram}
    plain: dict[str, Any] = {"learning": learning, "cpu": cpu, "events": []}
    simulation = Simulation(system.with_settings(plain | {"duration": ticks * settings.period} | changes))
    simulation.controller.region("weights")[:] = native.region("weights")
    return simulation


def _inputs(simulation: Simulation) -> Inputs:
    result = simulation.run()
    return result.counts() if result.ticks else {"setpoint": np.empty(0)}


def _slow_learning(system: System) -> dict[str, Any]:
    """A processor on which samples wait, the queue overflows and empties again, and weights arrive late."""
    period, learning = system.settings.period, system.settings.learning
    queue = learning.queue if learning.mode == "background" else 0
    if queue:  # in ticks
        times = [0.3, 1.6, 0.3, 2.4, queue + 2.5] + [0.1] * (4 * queue + 16)
    else:
        times = [(learning.batch / 4 + 3) / (learning.batch * learning.epochs)]
    hog = {"period": (5 * queue + 10.3) * period, "cost": (queue + 1.5) * period, "priority": -1}  # learning waits
    return {
        "learning": learning.model_dump(include={"mode", "queue", "batch", "epochs"}),
        "cpu.step_time": 0.2 * period,
        "cpu.learn_time": [each * period for each in times],
        "cpu.tasks": [hog],
    }


def _harsher(system: System, ticks: int) -> dict[str, Any]:
    """Faster and wider steps, more noise, every change of the plant, and faults."""
    settings, output = system.settings, system.plant.output
    span = ticks * settings.period
    levels = np.array([np.broadcast_to(level, len(output.low)) for level in system.reference.extremes()])
    margin = np.ptp(levels, axis=0) / 4 + output.half_span / 20
    safety = system.safety
    low = np.maximum(levels.min(0) - margin, np.maximum(output.physical(safety.lowest_setpoint), output.low))
    high = np.minimum(levels.max(0) + margin, np.minimum(output.physical(safety.highest_setpoint), output.high))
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


def _extremes(ports: Converters, ticks: int) -> Inputs:
    """Random counts, mixed with the ends of the converter's range and of an int32."""
    rng = np.random.default_rng(0)

    def counts(converter: Converter) -> np.ndarray:
        full, shape = converter.full_scale, (ticks, len(converter.range.low))
        ends = rng.choice([0, full] * 3 * shape[1] + [-1, full + 1, -(2**31), 2**31 - 1], shape)
        values = np.where(rng.random(shape) < 0.6, ends, rng.integers(0, full + 1, shape))
        return np.vstack([values[: ticks // 2], held(rng, values[ticks // 2 :], 30)])

    return {"setpoint": counts(ports.setpoint), "measured": counts(ports.sensor)}
