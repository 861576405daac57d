"""Runs an exported folder's C against what the simulation gave, and measures it."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol.errors import InputError
from nncontrol.firmware.avr import run_on_avr
from nncontrol.firmware.boards import Outcome, build_flags, run_emulated, run_on_host
from nncontrol.firmware.interface import Call, Interface, dtype, peak_stack, read_interface
from nncontrol.firmware.toolchains import find_toolchain, require_modules
from nncontrol.firmware.vectors import Trial, interrupts, read_vectors, tables_in
from nncontrol.firmware.verification import Verification
from nncontrol.targets import TARGETS

TICKING = ("step", "forward", "train")


def verify(
    folder: str | Path, target: str = "host", *, compiler: str | None = None, optimisation: str | None = None
) -> Verification:
    """Build the folder for a target, run it on the folder's vectors and compare every output and the weights."""
    folder = Path(folder)
    interface = read_interface(folder)
    runs, tables = read_vectors(folder, interface.functions)
    if not interface.source(folder).is_file():
        raise InputError(f"{interface.source(folder)} is missing; export again")
    plain = [run for run in runs if not interrupts(run.calls)]
    outcome = execute(folder, [call for run in plain for call in run.calls], target, compiler, optimisation)
    differences = [*_differing_calls(plain, outcome)]
    for run in runs:
        if interrupts(run.calls):  # in a build of its own, which is not the one to measure
            differences += _differing_calls([run], execute(folder, run.calls, target, compiler, optimisation))
    source = interface.source(folder).read_text(encoding="utf-8", errors="replace")
    differences += _differing_entries(tables, tables_in(source))

    functions = {name: _figures(costs) for name, costs in outcome.costs.items() if costs}
    stacks = [figures["stack_bytes"] for figures in functions.values()]
    measured = {"flash_bytes": outcome.flash_bytes, "state_bytes": outcome.state_bytes}
    measured["stack_bytes"] = peak_stack(interface.learning, stacks) if stacks else None
    sizes: dict[str, Any] = {
        key: guess if measured[key] is None else measured[key] for key, guess in interface.estimates.items()
    }
    sizes["ram_bytes"] = sizes["state_bytes"] + sizes["stack_bytes"] + outcome.static_bytes
    basis = {key: "estimated" if value is None else "measured" for key, value in measured.items()}
    basis["ram_bytes"] = basis["stack_bytes"]
    if functions:
        basis |= (
            {"cycles": "measured"} if target == "atmega328p" else {"instructions": "measured", "cycles": "estimated"}
        )
    return Verification(
        name=interface.name,
        target=target,
        compiler=outcome.compiler,
        ticks={run.name: sum(call.function.name in TICKING for call in run.calls) for run in runs},
        mismatches=len(differences),
        first_mismatch=differences[0] if differences else None,
        functions=functions,
        basis=basis,
        exceeded={key: limit for key, limit in _limits(interface, target).items() if sizes[key] > limit},
        **sizes,
    )


def execute(
    folder: Path,
    calls: Sequence[Call],
    target: str = "host",
    compiler: str | None = None,
    optimisation: str | None = None,
) -> Outcome:
    """Build an exported folder and make some calls."""
    interface = read_interface(folder)
    with tempfile.TemporaryDirectory() as work:
        if target == "host":
            if compiler or optimisation:
                raise InputError("--compiler and --optimisation are for an emulated target; on the host, set CC")
            return run_on_host(folder, interface, calls, Path(work))
        toolchain = find_toolchain(target, compiler, optimisation)
        toolchain = replace(toolchain, command=(*toolchain.command, *build_flags(calls)))
        if target == "atmega328p":
            return run_on_avr(folder, interface, calls, Path(work), toolchain)
        require_modules("unicorn", "capstone")
        return run_emulated(folder, interface, calls, Path(work), toolchain)


def _limits(interface: Interface, target: str) -> dict[str, int]:
    if target == "host":
        return {}
    own = interface.limits if interface.target in (None, target) else {}
    return {"flash_bytes": TARGETS[target].flash, "ram_bytes": TARGETS[target].ram, **own}  # type: ignore[dict-item]


def _figures(costs: list[tuple[int | None, int, int]]) -> dict[str, Any]:
    figures: dict[str, Any] = {"calls_measured": len(costs)}
    for name, values in zip(("instructions", "cycles", "stack_bytes"), zip(*costs, strict=True), strict=True):
        figures[name] = None if values[0] is None else max(values)
        if name != "stack_bytes":
            figures[f"mean_{name}"] = None if values[0] is None else round(sum(values) / len(values))
    return figures


def _differing_calls(runs: Sequence[Trial], outcome: Outcome) -> Iterator[dict[str, Any]]:
    """Ticks count from 0 within a run. A call that was never reached differs too."""
    outputs, start = outcome.outputs, 0
    for run in runs:
        got, start, at, tick = outputs[start : start + len(run.expected)], start + len(run.expected), 0, -1
        for function, _ in run.calls if got != run.expected else ():
            tick += function.name in TICKING
            for output in function.outputs:
                wanted, found = (data[at : at + output.size] for data in (run.expected, got))
                at += output.size
                if wanted != found:
                    signal = "weights" if function.name == "save" else output.name
                    place = {"run": run.name, "tick": max(tick, 0), "signal": signal}
                    if len(found) < output.size:
                        yield place | {"cause": outcome.fault or "it stopped"}
                    elif signal == "weights":
                        yield place | {"cause": "they are not the simulation's"}
                    else:
                        values = [np.frombuffer(data, dtype(output.type)).tolist() for data in (found, wanted)]
                        if values[0] != values[1]:  # -0.0 is 0.0
                            yield place | {"cause": f"the C gives {values[0]} and the simulation {values[1]}"}
    if outcome.fault and len(outputs) >= start:
        yield {"signal": "the code", "cause": outcome.fault}


def _differing_entries(exported: dict[str, list[str]], present: dict[str, list[str]]) -> Iterator[dict[str, Any]]:
    for name in exported:
        for i, (wanted, found) in enumerate(itertools.zip_longest(exported[name], present.get(name, exported[name]))):
            if wanted != found:
                yield {"signal": f"{name}[{i}]", "cause": f"it is {found} and was exported as {wanted}"}
