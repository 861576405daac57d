"""Writes a design's header and source file."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nncontrol.blocks.status import Status
from nncontrol.compiler.c_layout import comment, fitted, initialiser, number
from nncontrol.compiler.c_names import identifier, unique
from nncontrol.compiler.c_printer import CPrinter
from nncontrol.compiler.c_scope import Places, Scope
from nncontrol.compiler.c_structs import Struct, describe
from nncontrol.compiler.loops import touches
from nncontrol.compiler.program import Role, Variable
from nncontrol.compiler.splitting import LONGEST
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
        self.printer = CPrinter(design.lowered, self.prefix, is_compact=design.main == "step")
        self.structs = self.printer.structs
        self.roots = {
            "weights": self._hold(Struct("weights", f"{self.prefix}_weights_t"), "weights"),
            "sample": self._hold(Struct("sample", f"{self.prefix}_sample_t"), "sample"),
            "state": self._hold(Struct("", f"{self.prefix}_t", taken=set(RESERVED)), "state", "output"),
        }
        self.tables: list[str] = []
        self.table_names: set[str] = set()

    def files(self) -> dict[str, str]:
        design, own = self.design, (f"{self.prefix}_t *{self.state}", self.state)
        copied: tuple[Role, ...] = ("weights", "sample") if design.learning.length else ()
        afresh = design.learners_own if design.weights else []
        initial = [variable for variable in design.held if variable not in afresh and self._needs_setting(variable)]
        values: dict[str, Any] = {
            "design": design,
            "learning": design.learning,
            "functions": design.functions,
            "c": self.state,
            "members": {variable: self._member(variable) for variable in design.held},
            "typedefs": self.structs.typedefs,
            "structs": self.roots,
            "channels": list(self._channels()),
            "checkpoint": checkpoint,
            "statuses": Status,
            "bodies": {function: self._body(function) for function in design.lowered.functions},
            "initial": self._in_parts("init", *own, list(map(self._initialise, initial))),
            "afresh": self._in_parts("begin_learning", *own, list(map(self._initialise, afresh))),
            "copies": {role: self._copies(role) for role in copied},
            "arrays": [(self._member(design.program.variable(f.name)), f, math.prod(f.shape)) for f in design.weights],
        }
        values["preamble"] = "\n\n".join(filter(None, [self.printer.preamble(), *self.tables]))
        values["parameters"] = list(self.printer.constants.definitions())
        templates = {"h": "header.h", "c": "source.c"}
        return {
            f"src/{self.prefix}.{end}": fitted(render(name, self.prefix, **values)) for end, name in templates.items()
        }

    def _hold(self, root: Struct, *roles: Role) -> Struct:
        return self.structs.hold(root, (self.design.storages[each.name] for each in self.design.of_role(*roles)))

    def _member(self, variable: Variable) -> str:
        """The way to a variable from the outermost struct of its kind."""
        storage = self.design.storages[variable.name]
        return self.structs.route(self.structs.holders[storage].lineage[0], storage)

    def _addresses(self, function: str) -> Places:
        learning, state = self.design.learning, self.state
        swapped = f"&{state}->weights[0]" if function == "init" else "weights"
        addresses = {
            "state": state,
            "weights": swapped if learning.swaps_weights else f"&{state}->weights",
            "sample": "sample" if learning.length and function == "learn" else f"&{state}->sample",
        }
        return {self.roots[kind]: text for kind, text in addresses.items() if self.roots[kind].members}

    def _body(self, function: str) -> str:
        storages, holders = self.design.storages, self.structs.holders
        places = self._addresses(function)
        for port in PORTS.get(function, ()):
            places[storages[port]] = port if storages[port].size > 1 else f"{port}[0]"
        used = touches(self.design.lowered.functions[function])
        touched = {holders[each].lineage[0] if each in holders else each for each in used}
        pointers = {each: re.findall(r"\w+", place)[0] for each, place in places.items()}
        unused = set(pointers.values()) - {pointer for each, pointer in pointers.items() if each in touched}
        return "".join(f"    (void){pointer};\n" for pointer in sorted(unused)) + self.printer.body(function, places)

    def _needs_setting(self, variable: Variable) -> bool:
        """Once init has cleared the struct."""
        return any(variable.value.astype(dtype(self.design.argument(variable.name).type)).tobytes())

    def _initialise(self, variable: Variable) -> str:
        held, storage = self.design.argument(variable.name), self.design.storages[variable.name]
        values = variable.value.astype(dtype(held.type))
        first = values.flat[0].item()
        value = (
            self.printer.constants.real(first, variable.fraction_bits)
            if first and variable.fraction_bits
            else number(first)
        )
        if len(np.unique(values)) > 1:
            helpers = self.printer.helpers
            table = f"{self.prefix}_{unique([identifier(f'initial {self._member(variable)}')], self.table_names)}"
            declaration = f"static const {held.type} {table}[{held.count}] {helpers.macro('rom')}"
            self.tables.append(f"{comment(describe(storage) or 'float')}\n{declaration} = {initialiser(values)};")
            value = f"({held.type}){helpers.read(held.type, f'{table}[i]')}"
        return self._fill(variable, Scope(self.structs, None, self._addresses("init"), Counter())[storage], value)

    def _copies(self, role: Role) -> list[str]:
        members = {variable: self._member(variable) for variable in self.design.of_role(role)}
        lines = [self._fill(v, f"to->{m}", f"from->{m}" + "[i]" * (v.value.size > 1)) for v, m in members.items()]
        struct = self.roots[role].type
        return self._in_parts(f"copy_{role}", f"{struct} *to, const {struct} *from", "to, from", lines)

    def _fill(self, variable: Variable, place: str, value: str) -> str:
        if variable.value.size == 1:
            return f"{place} = {value};"
        body = f"        {place}[i] = {value};\n        {self.printer.helpers.macro('no_memcpy')};"
        return f"for (size_t i = 0; i < {variable.value.size}; i++) {{\n{body}\n    }}"

    def _in_parts(self, name: str, parameters: str, arguments: str, statements: list[str]) -> list[str]:
        """The statements of a function or, if they are too many, calls of functions that share them out."""
        ends = list(itertools.accumulate(fitted(f"    {each}").count("\n") + 1 for each in statements))
        if not ends or ends[-1] <= LONGEST:
            return statements
        calls = []
        for part, run in itertools.groupby(zip(statements, ends, strict=True), lambda pair: pair[1] // LONGEST + 1):
            body = "".join(f"    {statement}\n" for statement, _ in run)
            self.tables.append(f"static void {self.prefix}_{name}_part{part}({parameters}) {{\n{body}}}")
            calls.append(f"{self.prefix}_{name}_part{part}({arguments});")
        return calls

    def _channels(self) -> Iterator[Channel]:
        for port, scales in self.design.scales.items():
            storage = self.design.storages[port]
            if storage.kind == "int":
                low, high = (0, scales["top"]) if "top" in scales else (int(storage.low), int(storage.high))
                for i, (scale, offset) in enumerate(zip(scales["scale"], scales["offset"], strict=True)):
                    yield Channel(port if storage.size == 1 else f"{port}_{i + 1}", scale, offset, low, high)
