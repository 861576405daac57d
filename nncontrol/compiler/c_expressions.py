"""Prints one expression as C99 that assumes nothing about the width of `int`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nncontrol.compiler.c_constants import Constants
from nncontrol.compiler.c_helpers import Helpers, width
from nncontrol.compiler.intervals import is_long, magnitude
from nncontrol.compiler.loops import Expr, Storage, known
from nncontrol.compiler.program import TraceError

# How tightly text binds. Operators that readers mix up, and compilers warn of, are all LOOSE.
LOOSE, BOTH, COMPARISON, SUM, PRODUCT, TIGHT = range(6)
OPERATORS = {
    "add": ("+", SUM),
    "subtract": ("-", SUM),
    "multiply": ("*", PRODUCT),
    "divide": ("/", PRODUCT),
    "less": ("<", COMPARISON),
    "less_equal": ("<=", COMPARISON),
    "equal": ("==", COMPARISON),
    "not_equal": ("!=", COMPARISON),
    "logical_and": ("&&", BOTH),
    "logical_or": ("||", LOOSE),
    "bitwise_and": ("&", LOOSE),
}


class Text(NamedTuple):
    source: str
    binding: int = TIGHT

    def within(self, binding: int) -> str:
        return self.source if self.binding >= binding else f"({self.source})"

    def cast(self, ctype: str) -> "Text":
        return Text(f"({ctype}){self.within(TIGHT)}")


def storage_type(of: Storage | Expr) -> str:
    """The smallest type that holds every value."""
    if of.kind != "int":
        return "float" if of.kind == "real" else "uint8_t"
    for bits in (8, 16, 32, 64):
        if -(2 ** (bits - 1)) <= of.low and of.high < 2 ** (bits - 1):
            return f"int{bits}_t"
    raise TraceError(f"an integer could reach {max(-of.low, of.high):g}, which does not fit 64 bits")


def working_type(*exprs: Storage | Expr) -> str:
    """The type to compute in: never narrower than 32 bits."""
    types = {storage_type(expr) for expr in exprs}
    return next((name for name in ("float", "int64_t") if name in types), "int32_t")


def local_type(storage: Storage) -> str:
    """A number that is only a step in a calculation is kept as it is computed."""
    if storage.is_temporary and storage.size == 1:
        return "int" if storage.kind == "bool" else working_type(storage)
    return storage_type(storage)


class Expressions:
    """`place` gives the C text of an element."""

    def __init__(self, helpers: Helpers, constants: Constants, place: Callable[[Expr], str]) -> None:
        self.helpers, self.constants, self.place = helpers, constants, place
        self.is_hot = False

    def text(self, expr: Expr) -> Text:
        if (value := known(expr)) is not None:
            source = self.constants.number(value, expr.node if expr.op == "literal" else expr.detail[0].node)
            return Text(source, LOOSE if source.startswith("-") else TIGHT)
        if expr.op == "element":
            return Text(self._read(expr, self.place(expr)))
        if special := self._special(expr):
            return Text(special)
        ctype = working_type(expr, *expr.args)
        text = self._operation(expr, ctype)
        return text if expr.kind == "bool" or ctype == working_type(expr) else text.cast(working_type(expr))

    def _read(self, element: Expr, place: str) -> str:
        storage = element.detail[0]
        return place if storage.values is None else self.helpers.read(storage_type(storage), place)

    def _as(self, ctype: str, expr: Expr) -> Text:
        """An operand, widened first: on an 8-bit core, int16 * int16 would wrap at 16 bits."""
        return self.text(expr) if _certain_type(expr) == ctype else self.text(expr).cast(ctype)

    def _call(self, name: str, *args: Expr | str | int) -> str:
        return f"{name}({', '.join(self.text(arg).source if isinstance(arg, Expr) else str(arg) for arg in args)})"

    def _special(self, expr: Expr) -> str | None:
        """A call of a helper that some processors do better than the plain expression."""
        use, a = self.helpers.use, expr.args[0]
        match expr.op:
            case "interpolate" | "interpolate_odd":
                return self._call(use(expr.op), self._address(a), expr.args[1])
            case "momentum":
                return self._call(use("momentum"), *map(self._address, expr.args[:3]), *expr.args[3:], expr.detail)
            case "dot":
                return self._dot(expr)
            case "multiply" if _is_product_of_int32s(expr):
                return self._call(use("multiply_long"), *expr.args)
            case "round_shift" if _is_product_of_int32s(a) and not is_long(expr):
                wide, short = sorted(a.args, key=magnitude, reverse=True)
                if magnitude(short) <= 2**15 and expr.detail < 47:
                    return self._call(use("multiply_short"), wide, short, expr.detail)
                return self._call(use("multiply"), *a.args, expr.detail)
            case "round_shift" if not is_long(a) and expr.detail < 31 and a.high + 2 ** (expr.detail - 1) < 2**31:
                return self._call(use("round"), a, expr.detail)
            case "right_shift" if not is_long(a) and 8 < expr.detail < 31:
                return self._call(use("truncate"), a, expr.detail)
            case "floor_divide" if is_long(a) and not is_long(expr) and not is_long(expr.args[1]):
                return self._call(use("divide"), *expr.args)
            case "clip" if (high := known(expr.args[2])) is not None and high > 0:
                return self._symmetric_clip(expr, known(expr.args[1]), high)
        return None

    def _symmetric_clip(self, expr: Expr, low: float | None, high: float) -> str | None:
        use, (x, _, bound) = self.helpers.use, expr.args
        if expr.kind == "real":
            return (
                self._call(use("limitf"), x, bound) if low == -high and np.float32(high) > 0 and self.is_hot else None
            )
        if is_long(x) or is_long(bound):
            return None
        if low == -high:
            return self._call(use("saturate"), x) if high == 2**29 else self._call(use("limit"), x, bound)
        is_range_of_bits = low == -high - 1 and int(high + 1).bit_count() == 1 and high < 2**30
        return self._call(use("saturate_to"), x, int(high + 1).bit_length()) if is_range_of_bits else None

    def _address(self, element: Expr) -> str:
        return f"&{self.place(element)}"

    def _dot(self, expr: Expr) -> str:
        (a, b), ctype = expr.args, working_type(expr)
        first, second = storage_type(a.detail[0]), storage_type(b.detail[0])
        widened = "" if expr.kind == "real" else "(int32_t)"
        product = f"{widened}{self._read(a, 'a[i]')} * {self._read(b, 'b[i]')}"
        kinds = [width(storage_type(row.detail[0])) + "c" * (row.detail[0].values is not None) for row in (a, b)]
        name = self.helpers.use("dot", "_" + "_".join(kinds), T=ctype, A=first, B=second, product=product)
        return self._call(name, self._address(a), self._address(b), expr.detail)

    def _operation(self, expr: Expr, ctype: str) -> Text:
        a, *others = expr.args
        match expr.op:
            case "to_real" | "to_integer":
                return self.text(a).cast("float") if expr.kind == "real" else self.text(a)
            case "where":
                condition, then, otherwise = (self.text(arg).within(COMPARISON) for arg in expr.args)
                return Text(f"{condition} ? {then} : {otherwise}", LOOSE)
            case "logical_not":
                return Text(f"!{self.text(a).within(TIGHT)}", COMPARISON)
            case "negative":
                return Text(f"-{self._as(ctype, a).within(TIGHT)}", SUM)
            case "right_shift":
                return Text(f"{self._as(ctype, a).within(TIGHT)} >> {min(expr.detail, int(width(ctype)) - 1)}", LOOSE)
            case "round_shift":
                bits = min(expr.detail, int(width(ctype))) - 1
                return Text(f"(({self._as(ctype, a).within(TIGHT)} >> {bits}) + 1) >> 1", LOOSE)
            case op if op in OPERATORS:
                symbol, binding = OPERATORS[op]
                if binding == COMPARISON and known(a) is not None:  # x > 5 reads better than 5 < x
                    symbol, a, others = symbol.replace("<", ">"), others[0], [a]
                plain = a.kind == "bool" or binding == COMPARISON or _certain_type(others[0]) == ctype
                left, right = self.text(a) if plain else self._as(ctype, a), self.text(others[0])
                if op == "multiply" and others[0].op == "literal" and (bits := _large_shift(others[0])):
                    right = Text(self.constants.real(2**bits, bits))
                if binding == LOOSE:
                    return Text(f"{left.within(LOOSE if a.op == op else TIGHT)} {symbol} {right.within(TIGHT)}", LOOSE)
                return Text(
                    f"{left.within(binding + (binding == COMPARISON))} {symbol} {right.within(binding + 1)}", binding
                )
        return Text(self._call(self.helpers.typed(expr.op, ctype), *expr.args))


def _large_shift(factor: Expr) -> int:
    """The bits by which a factor moves the binary point, if there are too many to tell at a glance."""
    is_shift = (
        factor.kind == "int" and factor.node and factor.node.fraction_bits is None and factor.detail.bit_count() == 1
    )
    return factor.detail.bit_length() - 1 if is_shift and factor.detail > 256 else 0


def _is_product_of_int32s(expr: Expr) -> bool:
    if expr.op != "multiply" or not is_long(expr) or any(map(is_long, expr.args)):
        return False
    return not any(int(known(arg) or 0).bit_count() == 1 for arg in expr.args)  # that is only a shift


def _certain_type(expr: Expr) -> str | None:
    """The C type of an expression as printed, unless that depends on the width of `int`."""
    if expr.kind != "int":
        return "float" if expr.kind == "real" else None
    if expr.op == "to_integer" and expr.args[0].kind == "real":
        return working_type(expr)
    if expr.op != "element":
        return None if expr.op in ("literal", "where", "to_integer") else working_type(expr)
    storage = expr.detail[0]
    if storage.name or known(expr) is not None:
        return None
    return local_type(storage)
