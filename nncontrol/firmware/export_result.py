"""What `export` wrote, and how that reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nncontrol.firmware.networks.report import accuracy_text
from nncontrol.reports.tables import table


@dataclass(frozen=True, repr=False)
class Export(Mapping[str, Any]):
    """Indexing it reads a key of export.json."""

    folder: Path
    flash_bytes: int  # estimated, as is the RAM
    ram_bytes: int
    kept: list[str]  # the files that were left alone, because the user edited them
    _manifest: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        return self._manifest | {"kept": self.kept}

    def __getitem__(self, key: str) -> Any:
        return self.summary()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.summary())

    def __len__(self) -> int:
        return len(self.summary())

    def __repr__(self) -> str:
        manifest = self._manifest
        if quantisation := manifest.get("quantisation"):
            tables = [_signals(quantisation), _tracking(quantisation["tracking"]), _ports(manifest)]
        else:
            tables = [accuracy_text(manifest)]
        lines = [
            f"Estimated: {self.flash_bytes:,} bytes of flash and {self.ram_bytes:,} of RAM; "
            "`verify --target` measures them.",
            *(f"Kept your {name}." for name in self.kept),
            f"Written to {self.folder}",
        ]
        if ram := manifest.get("fitted_to_ram"):
            lines.insert(1, f"To fit, it has a shorter controller.replay. Simulate this one with --set cpu.ram={ram}")
        heading = f"{manifest['title']}: {manifest['format']}, learning {manifest['learning']}"
        return "\n\n".join([heading, *tables, "\n".join(lines)])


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
