"""Online or offline learning? Every mode on the same seeds, from the same weights, on a processor's real budget."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol.compiler.reuse import reusing_programs
from nncontrol.errors import InputError
from nncontrol.firmware import footprint
from nncontrol.firmware.design import Design
from nncontrol.firmware.from_scenario import draft_design
from nncontrol.scenario import Scenario, load
from nncontrol.settings.timing import FLASH_HERTZ, MOST_WAIT_STATES, Cpu
from nncontrol.simulation import costing
from nncontrol.simulation.loop import Simulation
from nncontrol.simulation.recovery import ErrorProfile
from nncontrol.simulation.tasks import Workload
from nncontrol.studies.latency.outcome import MODES, Case, ModeRun
from nncontrol.studies.latency.result import Latency
from nncontrol.studies.runs import run_each, seed_range

COMMON_TARGET = "cortex-m4f"
MAX_CASES = 64


def latency(
    scenario: str | Path | Scenario,
    overrides: Mapping[str, Any] | None = None,
    *,
    seeds: int = 10,
    targets: Sequence[str] = (),
    clocks: Sequence[float | str] = (),
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> Latency:
    """Compare the learning modes on the scenario's processor, or on each of `targets` at each of `clocks`."""
    loaded = load(scenario, overrides)
    chosen = seed_range(loaded, seeds)
    if not Simulation(loaded.with_settings({"learning": None}), trace=False).program.functions["learn"]:
        raise InputError(f"controller.kind: {loaded.settings.controller.kind} does not learn, so it has no modes")
    if max(len(targets), 1) * max(len(clocks), 1) > MAX_CASES:
        raise InputError(f"give at most {MAX_CASES} pairs of target and clock")
    processors, assumptions = _processors(loaded, targets, clocks)
    pretrain = {} if loaded.settings.learning.pretrain else {"learning.pretrain": True}
    variants = [
        processor | pretrain | {"learning.mode": mode, "seed": seed}
        for processor in processors
        for mode in MODES
        for seed in chosen
    ]
    runs = iter(list(run_each(_measure, loaded, variants, scheduler=scheduler, progress=progress)))
    chips = [loaded.with_settings(processor) for processor in processors]
    designs = {ram: _designs(chip) for ram, chip in {chip.settings.cpu.usable_ram: chip for chip in chips}.items()}
    with reusing_programs():  # most modes have the same loops
        cases = [
            _case(chip, {mode: list(islice(runs, seeds)) for mode in MODES}, designs[chip.settings.cpu.usable_ram])
            for chip in chips
        ]
    if not cases[0].runs["frozen"][0].profile.event:
        assumptions.append("Nothing changes during this scenario, so there is nothing to recover from; add an event.")
    return Latency(loaded, seeds, cases, assumptions)


def _processors(
    scenario: Scenario, targets: Sequence[str], clocks: Sequence[float | str]
) -> tuple[list[dict[str, Any]], list[str]]:
    cpu = scenario.settings.cpu
    measured = cpu.step_time is not None or cpu.learn_time is not None
    if measured and not targets and not clocks:
        free = not cpu.target and cpu.learn_time is None
        return [{}], ["cpu.learn_time is not given, so learning takes no time."] if free else []
    if measured and not targets:
        if not cpu.clock:
            raise InputError("cpu.clock: give the target and the clock at which the execution times were measured")
        own = cpu.model_dump(include={"step_time", "learn_time"}, exclude_none=True)
        given = [scenario.with_settings({"cpu.clock": clock}).settings.cpu.clock or 1 for clock in clocks]
        scaled = [{f"cpu.{key}": _scaled(own[key], cpu.clock / hz) for key in own} | {"cpu.clock": hz} for hz in given]
        return scaled, ["The measured execution times are scaled with the clock."]
    assumptions = [] if targets or cpu.target else [f"The scenario names no processor, so {COMMON_TARGET} is assumed."]
    assumptions.append("Execution times are estimated from the controller's slowest path, not measured.")
    assumptions += ["The scenario's measured times are for its own processor, and are not used."] * measured
    speeds: Sequence[float | str | None] = clocks if clocks else [cpu.clock]
    another_part = dict.fromkeys(("cpu.flash", "cpu.ram", "cpu.wait_states"))
    processors = [
        {"cpu.target": target, "cpu.clock": clock, "cpu.step_time": None, "cpu.learn_time": None}
        | (another_part if cpu.target and target.lower() != cpu.target else {})
        for target in targets or [cpu.target or COMMON_TARGET]
        for clock in speeds
    ]
    for processor in processors:
        scenario.with_settings(processor)  # refuses a bad one before any run
    return processors, assumptions


def _scaled(cost: Any, factor: float) -> Any:
    return {end: time * factor for end, time in cost.items()} if isinstance(cost, dict) else np.multiply(cost, factor)


def _measure(scenario: Scenario) -> ModeRun:
    simulation = Simulation(scenario, trace=False)
    profile = ErrorProfile(simulation)
    after = simulation.window(profile.event * scenario.settings.period, scenario.settings.duration)
    result = simulation.run()
    iae = math.inf if result.divergence else after.metrics()["iae"]
    assert result.timing  # every variant has a [cpu] table
    return ModeRun(iae, result.timing, profile, simulation.workload)


def _case(scenario: Scenario, runs: dict[str, list[ModeRun]], designs: dict[str, Design]) -> Case:
    cpu = scenario.settings.cpu
    case = Case(cpu.target, cpu.hertz, _build(scenario), cpu.limits, runs=runs)
    usual = [run.profile.usual_error for run in runs["frozen"]]  # one yardstick for all the modes
    for mode, own in runs.items():
        errors = [run.iae for run in own]
        recoveries = [run.profile.recovery_time(level) for run, level in zip(own, usual, strict=True)]
        needed, memory = _speed_needed(own[0].workload), footprint.estimate(designs[mode], cpu.target)
        case.modes[mode] = {
            "delay_median": _median(run.timing["delay_median"] for run in own),
            "delay_max": _median(run.timing["delay_max"] for run in own),
            "update_latency": _median(run.timing["update_latency"] for run in own),
            "samples_learned": _median(run.timing["samples_learned"] for run in own),
            "cpu_load": _median(run.timing["cpu_load"] for run in own),
            "deadline_misses": _median(run.timing["deadline_misses"] for run in own),
            "other_misses": _median([sum(task["deadline_misses"] for task in run.timing["tasks"][1:]) for run in own]),
            "recovery_time": _median(recoveries),
            "ram_bytes": memory["state_bytes"],
            "stack_bytes": memory["stack_bytes"],
            "flash_bytes": memory["flash_bytes"],
            "fits": not footprint.excess(memory, case.limits),
            "iae": _median(errors),
            "iae_best": min(errors),
            "iae_worst": max(errors),
            "speed_needed": needed,
            "slowest_clock": _slowest_clock(cpu, needed),
        }
    return case


def _build(scenario: Scenario) -> str:
    cpu = scenario.settings.cpu
    given = [name for name in ("step", "learn") if getattr(cpu, f"{name}_time") is not None]
    if not cpu.target or len(given) == 2:
        return "that the given times are the worst, with your own margin in them"
    arithmetic = costing.costed_arithmetic(scenario.draft).replace("fixed", "fixed point")
    stalls = f"{cpu.flash_wait_states or 'no'} flash wait state{'s' * (cpu.flash_wait_states != 1)}"
    estimated = f"{arithmetic} built at -Os, {stalls} and a margin of {costing.MARGIN:.0%}"
    return f"the given time for {given[0]}, and otherwise {estimated}" if given else estimated


def _designs(scenario: Scenario) -> dict[str, Design]:
    """Each mode as `export` would size it, so that a mode that is advised is not refused."""
    program = costing.exported_program(scenario.with_settings({"learning": None}).resolve())
    return {mode: draft_design(scenario.with_settings({"learning.mode": mode}).draft, program) for mode in MODES}


def _slowest_clock(cpu: Cpu, speed_needed: float) -> float | None:
    """The least clock from which on the deadlines are met. A faster one may bring another wait state."""
    if not cpu.hertz or cpu.step_time is not None or cpu.learn_time is not None:
        return None
    cycles_a_second, slowest = speed_needed / costing.budgeted_seconds(cpu, 1), 0.0
    for band in range(MOST_WAIT_STATES + 1):
        start, end = band * FLASH_HERTZ, (band + 1) * FLASH_HERTZ
        needed = end * costing.budgeted_seconds(cpu.model_copy(update={"clock": end}), cycles_a_second)
        slowest = needed if needed > start else slowest
    return slowest


def _median(values: Iterable[float | None]) -> float:
    return float(np.median([math.inf if value is None else value for value in values]))


def _speed_needed(workload: Workload) -> float:
    """The least speed, as a fraction of this processor's, at which the control task always ends before the next tick.

    By response-time analysis, with the other tasks taking the seconds that they are given.
    """
    control, learner = workload.control, workload.learner
    work = control.cost.worst + (learner.cost.worst if learner.mode == "online" else 0)
    higher = [task for task in workload.others if task.priority >= control.priority]
    deadline = control.period - control.jitter
    ends = {deadline, *(end for task in higher for end in range(task.period - task.jitter, deadline, task.period))}
    room = max(end - sum(-(-(end + task.jitter) // task.period) * task.cost.worst for task in higher) for end in ends)
    return work / room if room > 0 else math.inf
