"""The files around the source that let an exported folder drop into a project."""

import numpy as np

from nncontrol import __version__
from nncontrol.firmware.design import Design
from nncontrol.firmware.footprint import estimate
from nncontrol.firmware.interface import Call, dtype
from nncontrol.firmware.rendering import render
from nncontrol.firmware.stimuli import Inputs, tick_calls
from nncontrol.firmware.twin import Twin
from nncontrol.targets import TARGETS

# A user may make these their own; exporting again then leaves them alone.
EDITABLE = {
    "README.md": "README.md",
    "CMakeLists.txt": "CMakeLists.txt",
    "library.properties": "library.properties",
    "library.json": "library.json",
    "examples/timer.c": "timer.c",
    "examples/self_test/self_test.ino": "self_test.ino",
    "examples/self_test/main.c": "self_test_main.c",
}
SELF_TEST = "examples/self_test/self_test.c"
GOLDEN_TICKS, FEWEST_TICKS, GOLDEN_BYTES = 256, 4, 3072


def surrounding_files(design: Design, twin: Twin, inputs: Inputs) -> dict[str, str]:
    values = {"design": design, "main": design.functions[design.main], "version": __version__}
    values["spare_avr_bytes"] = estimate(design, "atmega328p")["stack_bytes"] + TARGETS["atmega328p"].reserved_ram
    files = {path: render(template, design.name, **values) for path, template in EDITABLE.items()}
    return files | {SELF_TEST: render("self_test.c", design.name, **values, **_golden(design, twin, inputs))}


def _golden(design: Design, twin: Twin, inputs: Inputs) -> dict[str, object]:
    functions, main = design.functions, design.functions[design.main]
    ticks = int(np.clip(GOLDEN_BYTES // sum(port.size for port in main.arguments), FEWEST_TICKS, GOLDEN_TICKS))
    calls = tick_calls(design, inputs)[:ticks]
    start, learn = ([Call(functions[name], b"")] if name in functions else [] for name in ("init", "learn"))
    twin.play(start)
    outputs = b"".join(twin.play([call, *learn])[0] for call in calls)
    columns = {port.name: np.asarray(inputs[port.name][:ticks], dtype(port.type)) for port in main.inputs}
    output = main.outputs[0]
    columns[output.name] = np.frombuffer(outputs, dtype(output.type))
    checksum = twin.call(Call(functions["save"], b""))[-4:] if design.weights else b""
    largest = design.scales[output.name].get("top") or float(np.abs(columns[output.name]).max())
    return {"ticks": len(calls), "columns": columns, "checksum": list(checksum), "largest": float(largest)}
