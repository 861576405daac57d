"""Writes a controller or a network as a folder of C."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from nncontrol import __version__
from nncontrol.errors import InputError, suggestion
from nncontrol.files import Content, check_writable, to_json, write_files
from nncontrol.firmware import stimuli, vectors
from nncontrol.firmware.export_result import Export
from nncontrol.firmware.folder import EDITABLE, SELF_TEST, surrounding_files
from nncontrol.firmware.footprint import require_fit
from nncontrol.firmware.from_network import design_network
from nncontrol.firmware.from_scenario import design_controller, fitted_to
from nncontrol.firmware.interface import MANIFEST, NAME_PATTERN, Interface
from nncontrol.firmware.networks import is_network_source
from nncontrol.firmware.source import Source
from nncontrol.firmware.twin import Twin
from nncontrol.scenario import load
from nncontrol.system import System
from nncontrol.targets import limits_of

LONGEST_NAME = 32
CHECKPOINT_TICKS = 100
# NAME_t or NAME.h would hide one of the standard library's.
STANDARD_NAMES = re.compile(
    r"u?int(\d+|ptr|max|_(least|fast)\d+)|s?size|ptrdiff|wchar|wint|time|clock|div|float|double|off|mode|pid|key|id|dev"
    r"|timer|std(int|def|io|lib|bool|arg)|string|strings|math|limits|assert|errno|signal|features|arduino",
    re.IGNORECASE,
)


class NetworkOptions(TypedDict, total=False):
    scaler: object  # scikit-learn's, that goes before its MLP
    activation: str
    input_range: Sequence[float] | Sequence[Sequence[float]]
    output_range: Sequence[float] | Sequence[Sequence[float]]
    max_error: float
    rate: float
    momentum: float
    bound: float


def export(
    source: Any,
    out: str | Path,
    *,
    name: str | None = None,
    format: str | None = None,
    target: str | None = None,
    untrained: bool = False,
    learn: bool = False,
    flash: int | None = None,
    ram: int | None = None,
    progress: Callable[[float], None] | None = None,
    **network_options: Unpack[NetworkOptions],
) -> Export:
    """Export a scenario's or a system's controller, or a network alone, to the folder `out`.

    It is refused if it needs more bytes than `flash` and `ram`, which default to the scenario's or the `target`'s.
    """
    for option in network_options.keys() - NetworkOptions.__annotations__:
        raise InputError(f"export has no option '{option}'; {suggestion(option, NetworkOptions.__annotations__)}")
    out, is_network = Path(out), is_network_source(source)
    name = _checked_name(("net" if is_network else "ctl") if name is None else name)
    check_writable(out, [MANIFEST, vectors.VECTORS, SELF_TEST, f"src/{name}.c", f"src/{name}.h"])
    if is_network:
        if untrained:
            raise InputError("--untrained is for a scenario; a network is exported with the weights that it has")
        limits = limits_of(target, flash, ram)
        design, native, inputs = design_network(source, name, format or "q15", learn, dict(network_options))
        simulated: list[vectors.Trial] = []
    else:
        if network_options or learn:
            option = next(iter(network_options), "learn").replace("_", "-")
            raise InputError(f"--{option} is for a network alone; a controller is set up by its scenario")
        scenario = source if isinstance(source, System) else load(source)
        cpu = scenario.settings.cpu
        if target in (None, cpu.target) or not cpu.target:
            target, flash, ram = target or cpu.target, flash or cpu.flash, ram or cpu.ram
        limits = limits_of(target, flash, ram)
        fitted = fitted_to(scenario, format or "fixed", target, limits)
        design, native, inputs, simulated = design_controller(
            fitted, name, format or "fixed", untrained, lambda draft: require_fit(draft, target, limits), progress
        )
        if fitted is not scenario:
            design.figures["fitted_to_ram"] = fitted.settings.cpu.ram
    interface = Interface(
        name=name,
        format=design.format,
        learning=design.learning.mode,
        target=target,
        limits=limits,
        estimates=require_fit(design, target, limits),
        functions=list(design.functions.values()),
        weights=design.weights,
        identity=design.identity,
    )

    twin, sources = Twin(design, native), Source(design).files()
    runs = [stimuli.record(twin, run, ports) for run, ports in inputs.items()]
    lively = inputs.get("harsh") or next(iter(inputs.values()))
    if design.weights:
        short = ({port: rows[:CHECKPOINT_TICKS] for port, rows in run.items()} for run in (lively, inputs["extremes"]))
        runs.append(stimuli.record_checkpoints(twin, *short))
    golden = vectors.Vectors(runs + simulated, vectors.tables_in(sources[f"src/{name}.c"]))
    manifest = interface.model_dump(mode="json") | {"checksum": interface.checksum, "nncontrol": __version__}
    manifest |= {"title": design.title, "period": design.period, **design.scales, **design.figures}
    files: dict[str, Content] = {**sources, **surrounding_files(design, twin, lively)}
    files |= {vectors.VECTORS: vectors.pack(golden, interface.functions), MANIFEST: to_json(manifest)}
    kept, sizes = write_files(out, files, editable=EDITABLE), interface.estimates
    return Export(out, sizes["flash_bytes"], sizes["state_bytes"] + sizes["stack_bytes"], kept, manifest)


def _checked_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name) or len(name) > LONGEST_NAME:
        raise InputError(
            f"the name {name!r} cannot start a C name; use up to {LONGEST_NAME} ASCII letters, digits and single "
            "underscores, beginning with a letter"
        )
    if STANDARD_NAMES.fullmatch(name):
        raise InputError(f"{name}_t or {name}.h is taken by the C library; choose another name, such as {name}_ctl")
    return name
