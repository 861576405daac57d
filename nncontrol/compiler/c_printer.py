"""Prints loops as C99."""

from collections.abc import Iterator

import numpy as np

from nncontrol.compiler.c_expressions import SUM, Expressions, number, storage_type, working_type
from nncontrol.compiler.c_helpers import Helpers
from nncontrol.compiler.c_names import Names, comment, identifier, unique
from nncontrol.compiler.loops import (
    Assign,
    Expr,
    Loop,
    Lowered,
    Statement,
    Storage,
    flatten,
    format_index,
    touches,
    unrolled_turns,
)
from nncontrol.compiler.program import Line
from nncontrol.compiler.tables import Label

__all__ = ["CPrinter", "describe", "initialiser", "number", "storage_type", "working_type"]

WIDTH = 100
HOT = 4  # code that runs this many times in a call is printed for speed, and the rest for size


def initialiser(values: np.ndarray, indent: str = "    ") -> str:
    """The braces that hold an array's values, row after row."""
    lines = [indent]
    for text in (number(value) + "," for value in values.ravel().tolist()):
        if len(lines[-1]) + len(text) >= WIDTH:
            lines.append(indent)
        lines[-1] += text + " "
    return "{\n" + "\n".join(line.rstrip() for line in lines) + f"\n{indent[4:]}}}"


def describe(storage: Storage) -> str:
    """A storage's shape and format, for a comment."""
    notes = [" x ".join(map(str, storage.shape))] if len(storage.shape) > 1 else []
    if storage.point is not None:
        notes.append(f"Q{storage.point}, within +-{max(-storage.low, storage.high) * 2.0**-storage.point:.3g}")
    return ", ".join(notes)


class CPrinter:
    """`places` gives the C text of each variable that the caller holds; the rest are local to a function."""

    def __init__(self, lowered: Lowered, prefix: str, places: dict[Storage, str]) -> None:
        self.lowered, self.prefix, self.places = lowered, prefix, places
        self.tables: dict[Storage, str] = {}
        self.helpers = Helpers(prefix, lowered.program.arithmetic != "fixed")
        self.expressions = Expressions(self.helpers, self._place)

    def body(self, function: str, places: dict[Storage, str] | None = None) -> str:
        """The statements of one function, to go between its braces."""
        statements = self.lowered.functions[function]
        touched = list(dict.fromkeys(touches(statements)))
        for storage in touched:
            if storage.values is not None and storage.size > 1 and storage not in self.tables:
                name = identifier(storage.line.file) if isinstance(storage.line, Label) else "constant"
                self.tables[storage] = unique(f"{self.prefix}_{name}_table", set(self.tables.values()))
        self.names = Names(self.prefix, self.places | self.tables | (places or {}))
        self.line: Line | None = None
        lines = list(self._declare([storage for storage in touched if storage.variable], "    "))
        return "\n".join([*lines, *self._block(statements, "    ")])

    def preamble(self) -> str:
        """The helper functions and tables that the bodies printed so far need."""
        tables = [self._table(storage, name) for storage, name in self.tables.items()]
        return "\n\n".join([*self.helpers.texts.values(), *tables])

    def _table(self, storage: Storage, name: str) -> str:
        ctype = storage_type(storage)
        where = "" if ctype == "int64_t" else " " + self.helpers.macro("rom")
        declaration = f"static const {ctype} {name}[{storage.size}]{where} = {initialiser(np.asarray(storage.values))};"
        return f"{_note(storage)}\n{declaration}".strip()

    def _block(self, body: list[Statement], indent: str, turns: int = 1) -> Iterator[str]:
        for statement in body:
            line = next((inner.line for inner in flatten([statement]) if not isinstance(inner, Loop)), None)
            if line and line != self.line and not isinstance(line, Label) and line.text:
                yield indent + comment(line.text)
            self.line, self.expressions.is_hot = line, turns >= HOT
            if isinstance(statement, Assign):
                yield from self._assign(statement, indent)
            elif isinstance(statement, Loop):
                i, count = statement.counter.name, statement.count
                yield from self._declare(self._outliving(statement, body), indent)
                yield f"{indent}{self.helpers.macro('unroll')}({unrolled_turns(statement, turns >= HOT)})"
                yield f"{indent}for ({'int' if count < 2**7 else 'int32_t'} {i} = 0; {i} < {count}; {i}++) {{"
                if count == 2 and any(isinstance(inner, Loop) for inner in statement.body):
                    yield f"{indent}    {self.helpers.macro('one_copy')}({i});"
                yield from self._scope(statement.body, indent, turns * count)
                if any(map(_is_plain_copy, statement.body)):
                    yield f"{indent}    {self.helpers.macro('no_memcpy')};"
                yield indent + "}"
            else:
                yield f"{indent}if ({self.expressions.text(statement.condition).source}) {{"
                yield from self._scope(statement.then, indent, turns)
                if statement.otherwise:
                    yield indent + "} else {"
                    yield from self._scope(statement.otherwise, indent, turns)
                yield indent + "}"

    def _scope(self, body: list[Statement], indent: str, turns: int) -> Iterator[str]:
        taken = set(self.names.taken)
        yield from self._block(body, indent + "    ", turns)
        self.names.taken = taken

    def _outliving(self, loop: Loop, body: list[Statement]) -> list[Storage]:
        """The arrays that a loop fills for later statements."""
        later = set(touches(body[next(i for i, statement in enumerate(body) if statement is loop) + 1 :]))
        return [storage for storage in dict.fromkeys(touches([loop])) if storage.is_temporary and storage in later]

    def _declare(self, storages: list[Storage], indent: str) -> Iterator[str]:
        for storage in storages:
            if storage not in self.names:
                length = f"[{storage.size}]" if storage.size > 1 else ""
                ctype = working_type(storage) if storage.is_temporary and not length else storage_type(storage)
                yield f"{indent}{ctype} {self.names.add(storage)}{length};{_note(storage)}"

    def _assign(self, statement: Assign, indent: str) -> Iterator[str]:
        storage, value = statement.target.detail[0], self.expressions.text(statement.value)
        if statement.value.op == "momentum":  # it writes its own rows
            yield f"{indent}{value.source};"
            return
        if storage.size == 1 and storage not in self.names:
            yield f"{indent}{working_type(storage)} {self.names.add(storage)} = {value.source};{_note(storage)}"
            return
        yield from self._declare([storage], indent)
        place = self._place(statement.target)
        if storage.is_temporary and storage.size == 1:
            if statement.value.op == "add" and statement.value.args[0] == statement.target:
                yield f"{indent}{place} += {self.expressions.text(statement.value.args[1]).within(SUM)};"
                return
        elif storage_type(storage) != working_type(statement.value) and statement.value.op != "literal":
            value = value.cast(storage_type(storage))
        yield f"{indent}{place} = {value.source};"

    def _place(self, element: Expr) -> str:
        storage, index = element.detail
        return self.names[storage] + (f"[{format_index(index, self.names)}]" if storage.size > 1 else "")


def _is_plain_copy(statement: Statement) -> bool:
    if not isinstance(statement, Assign) or statement.target.detail[0].size == 1:
        return False
    return not statement.value.args


def _note(storage: Storage) -> str:
    return f" {comment(note)}" if (note := describe(storage)) else ""
