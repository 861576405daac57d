"""Writes a design's header and source file."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nncontrol.blocks.status import Status
from nncontrol.compiler.c_names import comment, identifier, unique
from nncontrol.compiler.c_printer import CPrinter, describe, initialiser, number
from nncontrol.compiler.loops import touches
from nncontrol.compiler.program import Role, Variable
from nncontrol.firmware import checkpoint
from nncontrol.firmware.design import PORTS, Design
from nncontrol.firmware.interface import dtype
from nncontrol.firmware.rendering import render

RESERVED = {"weights", "sample", "queue", "waiting", "head", "tail", "in_use", "full", "busy"}  # the struct's own


class Channel(NamedTuple):
    """One signal of a port: real = count * scale + offset, for counts from `low` to `high`."""

    name: str
    scale: float
    offset: float
    low: int
    high: int

    @property
    def ends(self) -> tuple[float, float]:
        return self.low * self.scale + self.offset, self.high * self.scale + self.offset

    @property
    def decimals(self) -> int:
        """The most with which an int32 holds every value."""
        return math.floor(math.log10(1e9 / max(map(abs, self.ends))))

    @property
    def whole_ends(self) -> list[int]:
        return [round(end * 10.0**self.decimals) for end in self.ends]


class Source:
    def __init__(self, design: Design) -> None:
        self.design, self.prefix = design, design.name
        self.state = "c" if design.main == "step" else "n"
        taken = set(RESERVED)
        self.members = {v: unique(identifier(re.sub(r"^law\.(?!\d)", "", v.name)), taken) for v in design.held}
        self.printer = CPrinter(design.lowered, self.prefix, {})
        self.tables: list[str] = []

    def files(self) -> dict[str, str]:
        design = self.design
        copied: tuple[Role, ...] = ("weights", "sample") if design.learning.length else ()
        afresh = design.learners_own if design.weights else []
        values: dict[str, Any] = {
            "design": design,
            "learning": design.learning,
            "functions": design.functions,
            "c": self.state,
            "members": self.members,
            "declare": self._declare,
            "channels": list(self._channels()),
            "checkpoint": checkpoint,
            "statuses": Status,
            "bodies": {function: self._body(function) for function in design.lowered.functions},
            "initial": [self._initialise(v) for v in design.held if v not in afresh and self._needs_setting(v)],
            "afresh": list(map(self._initialise, afresh)),
            "copies": {role: list(map(self._copy, design.of_role(role))) for role in copied},
            "arrays": [(self.members[design.program.variable(f.name)], f, math.prod(f.shape)) for f in design.weights],
        }
        values["preamble"] = "\n\n".join(filter(None, [self.printer.preamble(), *self.tables]))
        templates = {"h": "header.h", "c": "source.c"}
        return {f"src/{self.prefix}.{end}": render(name, self.prefix, **values) for end, name in templates.items()}

    def _declare(self, variable: Variable) -> str:
        held, note = self.design.argument(variable.name), describe(self.design.storages[variable.name])
        length = f"[{held.count}]" if held.count > 1 else ""
        return f"{held.type} {self.members[variable]}{length};" + (f" {comment(note)}" if note else "")

    def _place(self, variable: Variable, function: str) -> str:
        learning, holder = self.design.learning, f"{self.state}->"
        if variable.role == "weights" and learning.swaps_weights:
            holder = f"{holder}weights[0]." if function == "init" else "weights->"
        elif variable.role == "sample" and learning.length and function == "learn":
            holder = "sample->"
        elif variable.role in ("weights", "sample"):
            holder += f"{variable.role}."
        return holder + self.members[variable]

    def _body(self, function: str) -> str:
        storages = self.design.storages
        places = {storages[variable.name]: self._place(variable, function) for variable in self.design.held}
        for port in PORTS.get(function, ()):
            places[storages[port]] = port if storages[port].size > 1 else f"{port}[0]"
        touched = set(touches(self.design.lowered.functions[function]))
        pointers = {storage: re.split(r"\W", place)[0] for storage, place in places.items()}
        unused = set(pointers.values()) - {pointer for storage, pointer in pointers.items() if storage in touched}
        return "".join(f"    (void){pointer};\n" for pointer in sorted(unused)) + self.printer.body(function, places)

    def _needs_setting(self, variable: Variable) -> bool:
        """Once init has cleared the struct."""
        return any(variable.value.astype(dtype(self.design.argument(variable.name).type)).tobytes())

    def _initialise(self, variable: Variable) -> str:
        held, place = self.design.argument(variable.name), self._place(variable, "init")
        values = variable.value.astype(dtype(held.type))
        value = number(values.flat[0].item())
        if len(np.unique(values)) > 1:
            table, helpers = f"{self.prefix}_initial_{self.members[variable]}", self.printer.helpers
            note = comment(f"{variable.name}: {describe(self.design.storages[variable.name]) or 'float'}")
            declaration = f"static const {held.type} {table}[{held.count}] {helpers.macro('rom')}"
            self.tables.append(f"{note}\n{declaration} = {initialiser(values)};")
            value = f"({held.type}){helpers.read(held.type, f'{table}[i]')}"
        return self._fill(variable, place, value)

    def _copy(self, variable: Variable) -> str:
        member = self.members[variable]
        return self._fill(variable, f"to->{member}", f"from->{member}" + "[i]" * (variable.value.size > 1))

    def _fill(self, variable: Variable, place: str, value: str) -> str:
        if variable.value.size == 1:
            return f"{place} = {value};"
        guard = self.printer.helpers.macro("no_memcpy")
        return f"for (size_t i = 0; i < {variable.value.size}; i++) {{ {place}[i] = {value}; {guard}; }}"

    def _channels(self) -> Iterator[Channel]:
        for port, scales in self.design.scales.items():
            storage = self.design.storages[port]
            if storage.kind == "int":
                low, high = (0, scales["top"]) if "top" in scales else (int(storage.low), int(storage.high))
                for i, (scale, offset) in enumerate(zip(scales["scale"], scales["offset"], strict=True)):
                    yield Channel(port if storage.size == 1 else f"{port}_{i + 1}", scale, offset, low, high)
