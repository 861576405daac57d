"""What a trace leaves: functions over shared variables, as lists of whole-array operations."""

import linecache
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from nncontrol.errors import InputError

Array = Any  # a number, a NumPy array or a traced stand-in for one
Kind = Literal["real", "int", "bool"]
Role = Literal["input", "output", "sample", "weights", "state", "scratch"]
Arithmetic = Literal["float64", "float32", "fixed"]
Shape = tuple[int, ...]

DTYPES: dict[Kind, type] = {"real": np.float64, "int": np.int64, "bool": np.bool_}
MATH = (
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh"),
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt"),
)


class Line(NamedTuple):
    """Where in the user's source an operation was written."""

    file: str
    number: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()

    def __str__(self) -> str:
        return f"{Path(self.file).name}, line {self.number}" + (f" (`{self.text}`)" if self.text else "")


class TraceError(InputError):
    """Code that is fine as NumPy but cannot be compiled."""

    def __init__(self, cause: str, line: Line | None = None) -> None:
        super().__init__(f"{line}: {cause}" if line else cause)


@dataclass(eq=False)
class Variable:
    """Memory that outlives an operation. Its value always lies from `low` to `high`."""

    value: np.ndarray
    kind: Kind
    role: Role
    low: float = -math.inf
    high: float = math.inf
    bits: int = 32
    name: str = ""
    fraction_bits: int | None = None  # in a fixed-point program, real = value / 2**fraction_bits
    line: Line | None = None

    @property
    def shape(self) -> Shape:
        return self.value.shape


@dataclass(eq=False)
class Parameter:
    """A constant with a name. `physical` is its value in the user's units, as text."""

    value: np.ndarray
    physical: str | None
    bits: int
    line: Line | None = None
    name: str = ""


@dataclass(eq=False, slots=True)
class Call:
    """One call of a Python function during a trace."""

    parent: "Call | None"
    function: str  # empty for a closure or a generator
    owner: str  # the class of which it is a method, if any
    block: str  # the dotted name of the module that it works for
    summary: str


class Name(NamedTuple):
    """What a result is called: as a local of a call, as a parameter or what is made of one, or else as a table."""

    scope: Call | Parameter | None
    text: str
    order: int = 0  # among the locals of a call, whose arguments come first
    fraction_bits: int | None = None
    is_rescaled: bool = False  # the name belongs to the same value in another format


@dataclass(eq=False, slots=True)
class Node:
    """One operation and its result, every element of which lies from `low` to `high`.

    `detail` holds what is not an operand:

    - constant, literal: the value. Only a literal is part of the program's structure; a constant is data.
    - load, store: the variable. A store's second operand, if any, is the row to write.
    - view: for each axis of the operand, (start, step, the axis of the result that walks it, or None).
    - join: the axis. reduce: the operation, applied along the last axis. narrow: the bound.
    - round_shift, right_shift: the number of bits.
    - when: two blocks. repeat: one block, whose first node is the `index`.
    - call: one block. Its operands are arrays that the block makes and must give.
    """

    op: str
    args: tuple["Node", ...]
    shape: Shape
    kind: Kind
    low: float
    high: float
    detail: Any
    line: Line | None
    call: Call | None = None
    names: tuple[Name, ...] = ()
    fraction_bits: int | None = None  # in a fixed-point program, the fractional bits that it was first given

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def blocks(self) -> tuple["Block", ...]:
        return self.detail if self.op in ("when", "repeat", "call") else ()


Block = list[Node]


@dataclass(eq=False)
class Program:
    variables: list[Variable]
    functions: dict[str, Block]
    arithmetic: Arithmetic = "float64"
    parameters: list[Parameter] = field(default_factory=list)
    blocks: dict[str, tuple[str, str]] = field(default_factory=dict)  # each module's class and summary, by dotted name

    def variable(self, name: str) -> Variable:
        return next(variable for variable in self.variables if variable.name == name)

    def accesses(self, function: str, op: Literal["load", "store"]) -> dict[Variable, Line | None]:
        """The variables that a function reads or writes, each with a line that does."""
        return {node.detail: node.line for node in walk(self.functions[function]) if node.op == op}


def walk(block: Block) -> Iterator[Node]:
    """Every node in the order written, those inside conditionals and loops included."""
    for node in block:
        yield node
        for inner in node.blocks:
            yield from walk(inner)


def base_of(node: Node) -> Node:
    """What a view is a view of."""
    return base_of(node.args[0]) if node.op == "view" else node


def lineage(call: Call | None) -> list[Call]:
    """A call, its caller, and so on."""
    return [call, *lineage(call.parent)] if call else []


def moved(names: tuple[Name, ...], bits: int, is_rescaled: bool = False) -> tuple[Name, ...]:
    """The names of the same value with so many more fractional bits."""
    return tuple(
        Name(*name[:3], name.fraction_bits + bits, is_rescaled) for name in names if name.fraction_bits is not None
    )


def summary(docstring: object) -> str:
    """The first paragraph, on one line."""
    return " ".join(docstring.split("\n\n")[0].split()) if isinstance(docstring, str) else ""


def prune(block: Block, needed: set[Node]) -> None:
    """Drop the operations whose results are never stored."""
    for node in reversed(block):
        for inner in node.blocks:
            prune(inner, needed)
        if node.op == "store" or node in needed or any(part.op != "index" for inner in node.blocks for part in inner):
            needed.add(node)
            needed.update(node.args)
    block[:] = [node for node in block if node in needed or node.op == "index"]
