"""Scalar loops: the one lowered form, which is printed both as Numba and as C."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nncontrol.compiler.program import Call, Kind, Node, Program, Shape, Variable

HOT = 4  # code that runs this many times in a call is printed for speed, and the rest for size
LARGEST_UNROLLED = 800  # accesses to elements and their counters


class Index(NamedTuple):
    """offset + the sum of stride * counter over the terms."""

    offset: int = 0
    terms: tuple[tuple["Storage", int], ...] = ()

    def times(self, factor: int) -> "Index":
        return Index(self.offset * factor, tuple((counter, stride * factor) for counter, stride in self.terms))

    def plus(self, other: "Index") -> "Index":
        return Index(self.offset + other.offset, self.terms + other.terms)


@dataclass(eq=False)
class Storage:
    """A variable, a constant (which has `values`) or else a temporary of one function."""

    kind: Kind
    low: float
    high: float
    shape: Shape = ()
    strides: tuple[int, ...] = ()
    variable: Variable | None = None
    values: np.ndarray | None = None
    name: str = ""  # only loop counters have one
    node: Node | None = None  # whose result it holds
    is_argument: bool = False
    fraction_bits: int | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_temporary(self) -> bool:
        return self.variable is None and self.values is None

    def at(self, index: Index = Index()) -> "Expr":  # noqa: B008
        return Expr("element", (), self.kind, self.low, self.high, (self, index))


class Expr(NamedTuple):
    """A program's operation on single numbers, a `literal`, or an `element` whose detail is (storage, index)."""

    op: str
    args: tuple["Expr", ...]
    kind: Kind
    low: float
    high: float
    detail: Any = None
    node: Node | None = None  # of a literal


@dataclass
class Assign:
    target: Expr
    value: Expr


@dataclass
class Loop:
    counter: Storage
    count: int
    body: list["Statement"]


@dataclass
class Branch:
    condition: Expr
    then: list["Statement"]
    otherwise: list["Statement"]


@dataclass
class Subroutine:
    """Statements that C has as a function. An array among the `arguments` is not copied: it is the same memory."""

    call: Call | None
    arguments: list[Assign]
    body: list["Statement"]
    results: list[Storage] = field(default_factory=list)  # arrays that it gives even if nothing reads them
    part: str = ""  # which, if it is only a part of the call


Statement = Assign | Loop | Branch | Subroutine
Access = tuple[Storage, Index]


@dataclass
class Lowered:
    program: Program
    variables: dict[Variable, Storage]
    functions: dict[str, list[Statement]]

    def storages(self) -> list[Storage]:
        """The variables, then everything else that the functions touch, in order of first use."""
        touched = (storage for body in self.functions.values() for storage in touches(body))
        return list(dict.fromkeys([*self.variables.values(), *touched]))


def bodies(statement: Statement) -> list[list[Statement]]:
    if isinstance(statement, Branch):
        return [statement.then, statement.otherwise]
    return [] if isinstance(statement, Assign) else [statement.body]


def flatten(body: list[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, Subroutine):
            yield from statement.arguments
        for inner in bodies(statement):
            yield from flatten(inner)


def known(expr: Expr) -> float | None:
    """The value of a single number that is printed in place."""
    if expr.op == "literal":
        return float(expr.detail) if expr.kind == "real" else expr.detail
    values = expr.detail[0].values if expr.op == "element" else None
    return values.item() if values is not None and values.size == 1 else None


def is_same(expr: Expr, element: Expr) -> bool:
    return expr.op == "element" and expr.detail == element.detail


def elements(expr: Expr) -> Iterator[Access]:
    if expr.op == "element":
        yield expr.detail
        yield from ((counter, Index()) for counter, _ in expr.detail[1].terms)
    for arg in expr.args:
        yield from elements(arg)


def accesses(body: list[Statement]) -> Iterator[Access]:
    """Every element that is read or written."""
    for statement in flatten(body):
        if isinstance(statement, Assign):
            yield from elements(statement.value)
            yield from elements(statement.target)
        elif isinstance(statement, Branch):
            yield from elements(statement.condition)
        elif isinstance(statement, Subroutine):
            yield from ((storage, Index()) for storage in statement.results)


def touches(body: list[Statement]) -> Iterator[Storage]:
    return (storage for storage, _ in accesses(body))


def writes(body: list[Statement]) -> set[Storage]:
    assignments = [statement for statement in flatten(body) if isinstance(statement, Assign)]
    velocities = [each.value.args[1] for each in assignments if each.value.op == "momentum"]
    return {element.detail[0] for element in (*(each.target for each in assignments), *velocities)}


def unrolled_turns(loop: Loop, is_hot: bool) -> int:
    """How many turns of a loop to print in a row. That pays only for short arithmetic that runs often."""
    values = [statement.value for statement in loop.body if isinstance(statement, Assign)]
    if (
        not is_hot
        or len(values) < len(loop.body)
        or any(map(_is_slow, values))
        or not any(each.args for each in values)
    ):
        return 1
    most = max(1, LARGEST_UNROLLED // sum(1 for _ in accesses(loop.body)))
    return next(turns for turns in range(min(most, loop.count), 0, -1) if loop.count % turns == 0 or turns == 4)


def _is_slow(expr: Expr) -> bool:
    is_long_product = expr.op == "multiply" and expr.kind == "int" and max(-expr.low, expr.high) > 2**31
    return (
        is_long_product
        or expr.op in ("divide", "floor_divide", "interpolate", "interpolate_odd")
        or any(map(_is_slow, expr.args))
    )


def format_index(index: Index, names: Any, base: int = 0) -> str:
    """An index as source text, which reads the same in Python and in C."""
    parts = [names[counter] if stride == 1 else f"{stride} * {names[counter]}" for counter, stride in index.terms]
    offset = base + index.offset
    return " + ".join([*parts, str(offset)] if offset or not parts else parts)
