"""Runs of calls with the outputs that the simulation gave, as they are kept in an exported folder."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nncontrol.errors import InputError
from nncontrol.firmware.archives import read_arrays
from nncontrol.firmware.interface import Call, Function

VECTORS, VERSION = "vectors.npz", 2  # which added RESUME
MOST_BYTES = 2**30
# In a run that has these, each call of learn is interrupted by the calls that follow it, up to the next of them.
RESUME = Function(name="resume", state="none")
COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
TABLE = re.compile(r"\bconst \w+ (\w+)\[\d+\][^=;(){}]*=\s*\{([^}]*)\}")


class Trial(NamedTuple):
    name: str
    calls: list[Call]
    expected: bytes  # the outputs of every call, one after another


class Vectors(NamedTuple):
    runs: list[Trial]
    tables: dict[str, list[str]]  # no run reaches every entry of a table, so the entries are kept too


def tables_in(source: str) -> dict[str, list[str]]:
    """The entries of each constant array in some C."""
    return {name: entries.replace(",", " ").split() for name, entries in TABLE.findall(COMMENT.sub("", source))}


def interrupts(calls: Sequence[Call]) -> bool:
    return any(call.function is RESUME for call in calls)


def script(calls: Sequence[Call], functions: Sequence[Function]) -> bytes:
    """For each call, the number of its function and then its inputs."""
    numbers = {function.name: bytes([i]) for i, function in enumerate([*functions, RESUME])}
    return b"".join(numbers[call.function.name] + call.inputs for call in calls)


def pack(vectors: Vectors, functions: Sequence[Function]) -> bytes:
    parts = {"version": bytes([VERSION])}
    for run in vectors.runs:
        parts |= {f"calls/{run.name}": script(run.calls, functions), f"expected/{run.name}": run.expected}
    parts |= {f"table/{name}": " ".join(entries).encode() for name, entries in vectors.tables.items()}
    file = io.BytesIO()
    arrays: dict[str, Any] = {name: np.frombuffer(data, np.uint8) for name, data in parts.items()}
    np.savez(file, **arrays)
    return file.getvalue()


def read_vectors(folder: Path, functions: Sequence[Function]) -> Vectors:
    functions = [*functions, RESUME]
    try:
        parts = {name: array.tobytes() for name, array in read_arrays(folder / VECTORS, MOST_BYTES).items()}
        if parts["version"] not in (bytes([1]), bytes([VERSION])):
            raise ValueError("it is from another version")
        names = [name.removeprefix("calls/") for name in parts if name.startswith("calls/")]
        runs = [Trial(name, _calls(parts[f"calls/{name}"], functions), parts[f"expected/{name}"]) for name in names]
        sizes = {function.name: sum(output.size for output in function.outputs) for function in functions}
        if not runs or any(sum(sizes[call.function.name] for call in run.calls) != len(run.expected) for run in runs):
            raise ValueError("it does not match export.json")
    except (ValueError, LookupError) as error:
        raise InputError(f"{folder / VECTORS} cannot be used ({error}); export again") from error
    tables = {name.removeprefix("table/"): data for name, data in parts.items() if name.startswith("table/")}
    return Vectors(runs, {name: data.decode(errors="replace").split() for name, data in tables.items()})


def _calls(data: bytes, functions: Sequence[Function]) -> list[Call]:
    sizes = [sum(argument.size for argument in function.inputs) for function in functions]
    calls, at = [], 0
    while at < len(data):
        calls.append(Call(functions[data[at]], data[at + 1 : at + 1 + sizes[data[at]]]))
        at += 1 + sizes[data[at]]
    return calls
