"""An export and a verification as text."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from nncontrol.reports.tables import table

if TYPE_CHECKING:
    from nncontrol.firmware.verify import Verification

MEMORIES = {"flash_bytes": "flash", "ram_bytes": "RAM", "state_bytes": "  state", "stack_bytes": "  stack"}


def export_text(export: dict[str, Any], out: Path) -> str:
    estimates = export["estimates"]
    parts = [f"{export['title']}: {export['format']}, learning {export['learning']}"]
    if quantisation := export.get("quantisation"):
        parts += [_signals(quantisation), _tracking(quantisation["tracking"]), _ports(export)]
    lines = [
        f"Estimated: {estimates['flash_bytes']:,} bytes of flash and "
        f"{estimates['state_bytes'] + estimates['stack_bytes']:,} of RAM; `verify --target` measures them.",
        *(f"Kept your {name}." for name in export["kept"]),
        f"Written to {out}",
    ]
    if ram := export.get("fitted_to_ram"):
        lines.insert(1, f"To fit, it has a shorter controller.replay. Simulate this one with --set cpu.ram={ram}")
    return "\n\n".join([*parts, "\n".join(lines)])


def _ports(export: dict[str, Any]) -> str:
    rows = []
    for name in ("setpoint", "measured", "command"):
        top, scales, offsets = (export[name][key] for key in ("top", "scale", "offset"))
        for i, (scale, low) in enumerate(zip(scales, offsets, strict=True), 1):
            reals = (f"{real:.6g}" for real in (low, low + top * scale, scale))
            rows.append([f"{name} {i}" if len(scales) > 1 else name, f"0 to {top:,}", *reals])
    note = "Check these against your converters: they come from the plant's ranges, sensor.bits and actuator.bits."
    return table(["port", "counts", "lowest means", "highest means", "one count"], rows) + "\n" + note


def _signals(quantisation: dict[str, Any]) -> str:
    rows = [
        [
            signal["name"],
            "float" if signal["type"] == "float" else f"{signal['type'].removesuffix('_t')} Q{signal['point']}",
            signal["bound"],
            signal["peak"],
            None if signal["saturated"] is None else f"{signal['saturated']:.2%}",
        ]
        for signal in quantisation["signals"]
    ]
    note = f"Saturated: the share of {quantisation['ticks_examined']:,} ticks examined with an element at its bound."
    return table(["signal", "format", "bound", "peak", "saturated"], rows) + "\n" + note


def _tracking(tracking: dict[str, dict[str, float]]) -> str:
    rows = [[name, m["rmse"], m["iae"], m["max_error"], f"{m['saturated']:.1%}"] for name, m in tracking.items()]
    return table(["arithmetic", "rmse", "iae", "max error", "command saturated"], rows)


def verify_text(result: "Verification") -> str:
    memory = [[name, getattr(result, key), result.basis[key]] for key, name in MEMORIES.items()]
    parts = [f"{result.name} on {result.target}, built with {result.compiler}", table(["", "bytes", ""], memory)]
    if result.functions:
        kinds = [kind for kind in ("instructions", "cycles") if kind in result.basis]
        keys = [key for kind in kinds for key in (kind, f"mean_{kind}")]
        header = [title for kind in kinds for title in (f"most {kind} ({result.basis[kind]})", "mean")]
        rows = [
            [name, *(figures[key] for key in keys), figures["stack_bytes"]]
            for name, figures in result.functions.items()
        ]
        parts.append(table(["", *header, "stack"], rows))
    return "\n\n".join([*parts, verdict(result)])


def verdict(result: "Verification") -> str:
    if first := result.first_mismatch:
        place = f" at tick {first['tick']:,} of the run '{first['run']}'" if "run" in first else ""
        lines = [
            f"FAILED: {result.mismatches:,} mismatches. The first is in {first['signal']}{place}: {first['cause']}."
        ]
    else:
        lines = [
            f"The C equals the simulation on all {sum(result.ticks.values()):,} ticks ({', '.join(result.ticks)})."
        ]
    for key, limit in result.exceeded.items():
        lines.append(f"FAILED: it needs {getattr(result, key):,} bytes of {MEMORIES[key]}, and there are {limit:,}.")
    return "\n".join(lines)
