"""Prints loops as Numba source. Each function takes the address of one block of memory that holds everything."""

import itertools
from collections.abc import Iterator
from typing import get_args

import numpy as np

from nncontrol.compiler.loops import Assign, Branch, Expr, Loop, Lowered, Statement, Storage, format_index, touches
from nncontrol.compiler.program import MATH, Role

ALIGNMENT = 64
HEADER = """\
import numpy as np
from numba import float32, float64, int64

from nncontrol.compiler.intrinsics import float32s, float64s, int32s, int64s, maximum, minimum, where
from nncontrol.compiler.intrinsics import numpy_maximum, numpy_minimum
"""
FORMS = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "floor_divide": "({} // {})",
    "power": "({} ** {})",
    "negative": "(-{})",
    "absolute": "abs({})",
    "minimum": "minimum({}, {})",
    "maximum": "maximum({}, {})",
    "clip": "minimum(maximum({}, {}), {})",
    "where": "where({}, {}, {})",
    "less": "({} < {})",
    "less_equal": "({} <= {})",
    "equal": "({} == {})",
    "not_equal": "({} != {})",
    "logical_and": "({} & {})",
    "logical_or": "({} | {})",
    "logical_not": "(not {})",
    "bitwise_and": "({} & {})",
    "to_integer": "int64({})",
    "arctan2": "np.arctan2({}, {})",
    **{function: f"np.{function}({{}})" for function in (*MATH, "floor")},
}


class Layout:
    """Where everything lies. The variables of one role are together, so that one copy hands them all over."""

    def __init__(self, lowered: Lowered) -> None:
        self.real = "float32" if lowered.program.arithmetic == "float32" else "float64"
        self.offsets: dict[Storage, int] = {}
        self.regions: dict[str, slice] = {}
        self.size = 0
        held = [storage for storage in lowered.storages() if not _is_local(storage)]
        for region in (*get_args(Role), "constant", "temporary"):
            start = self.size = _round_up(self.size, 8)
            for storage in (storage for storage in held if _region(storage) == region):
                width = np.dtype(self.dtype(storage)).itemsize
                aligned = storage.size * width >= ALIGNMENT and region not in ("input", "output")
                self.offsets[storage] = _round_up(self.size, ALIGNMENT if aligned else width)
                self.size = self.offsets[storage] + storage.size * width
            self.regions[region] = slice(start, _round_up(self.size, 8))

    def dtype(self, storage: Storage) -> str:
        if _region(storage) in ("input", "output"):
            return "float64"  # which holds any count exactly, so a caller need not know the arithmetic
        if storage.kind == "real":
            return self.real
        return "int32" if storage.low >= -(2**31) and storage.high < 2**31 else "int64"


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _is_local(storage: Storage) -> bool:
    return storage.is_temporary and storage.size == 1


def _region(storage: Storage) -> str:
    return storage.variable.role if storage.variable else "temporary" if storage.is_temporary else "constant"


class NumbaPrinter:
    def __init__(self, lowered: Lowered, layout: Layout) -> None:
        self.lowered, self.layout = lowered, layout
        local = [storage for storage in lowered.storages() if _is_local(storage)]
        self.names = {storage: storage.name or f"t{i}" for i, storage in enumerate(local)}

    def source(self) -> str:
        functions = (self._function(name, body) for name, body in self.lowered.functions.items())
        return HEADER + "\n".join(itertools.chain.from_iterable(functions)) + "\n"

    def _function(self, name: str, body: list[Statement]) -> Iterator[str]:
        yield f"\n\ndef {name}(memory):"
        for dtype in sorted({self.layout.dtype(storage) for storage in touches(body) if not _is_local(storage)}):
            yield f"    as_{dtype} = {dtype}s(memory)"
        yield from self._body(body, "    ")
        yield "    return 0"

    def _body(self, body: list[Statement], indent: str) -> Iterator[str]:
        for statement in body:
            if isinstance(statement, Assign):
                yield f"{indent}{self._place(statement.target)} = {self._expr(statement.value)}"
            elif isinstance(statement, Loop):
                yield f"{indent}for {statement.counter.name} in range({statement.count}):"
                yield from self._body(statement.body, indent + "    ")
            elif isinstance(statement, Branch):
                yield f"{indent}if {self._expr(statement.condition)}:"
                yield from self._body(statement.then, indent + "    ") if statement.then else [f"{indent}    pass"]
                if statement.otherwise:
                    yield f"{indent}else:"
                    yield from self._body(statement.otherwise, indent + "    ")

    def _place(self, element: Expr) -> str:
        storage, index = element.detail
        if _is_local(storage):
            return self.names[storage]
        dtype = self.layout.dtype(storage)
        return (
            f"as_{dtype}[{format_index(index, self.names, self.layout.offsets[storage] // np.dtype(dtype).itemsize)}]"
        )

    def _expr(self, expr: Expr) -> str:
        args = [self._expr(arg) for arg in expr.args]
        match expr.op:
            case "element":
                return self._read(expr)
            case "literal":
                return f"{self.layout.real}({expr.detail})" if expr.kind == "real" else repr(expr.detail)
            case "to_real":
                return f"{self.layout.real}({args[0]})"
            case "minimum" | "maximum" if (expr.kind, self.layout.real) == ("real", "float64"):  # float32 is as the C
                return f"numpy_{expr.op}({args[0]}, {args[1]})"
            case "round_shift":
                return f"(({args[0]} + {1 << (expr.detail - 1)}) >> {expr.detail})"
            case "right_shift":
                return f"({args[0]} >> {expr.detail})"
        return FORMS[expr.op].format(*args)

    def _read(self, element: Expr) -> str:
        storage, place = element.detail[0], self._place(element)
        if _is_local(storage):
            return place
        if storage.kind == "bool":
            return f"({place} != 0)"
        wanted = self.layout.real if storage.kind == "real" else "int64"
        return place if self.layout.dtype(storage) in (wanted, "int32") else f"{wanted}({place})"
