"""Interval arithmetic: the bounds of a result from those of its operands. Exact for integers."""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nncontrol.compiler.program import Kind, Node

Interval = tuple[Any, Any]
UNBOUNDED = (-math.inf, math.inf)
INCREASING = ("tanh", "arctan", "arcsin", "sinh", "exp", "expm1", "log", "log1p", "log2", "log10", "sqrt")


def bounds(op: str, args: tuple[Node, ...], kind: Kind, detail: Any) -> Interval:
    if kind == "bool":
        return 0, 1
    if op in INCREASING:
        with np.errstate(all="ignore"):
            low, high = getattr(np, op)([args[0].low, args[0].high]).tolist()
    elif op in _WITH_DETAIL:
        low, high = _WITH_DETAIL[op](args[0], detail)
    else:
        low, high = _RULES.get(op, lambda *_: UNBOUNDED)(*args)
    return (low, high) if low <= high else UNBOUNDED  # NaN compares false


def magnitude(node: Any) -> Any:
    return max(-node.low, node.high)


def is_long(node: Any) -> bool:
    """Whether an integer needs more than 32 bits."""
    return node.kind == "int" and not (node.low >= -(2**31) and node.high < 2**31)


def round_shift(counts: Any, bits: int) -> Any:
    """The one rounding rule: divide by 2**bits, to nearest, with ties going up."""
    return ((counts >> (bits - 1)) + 1) >> 1


def _span(values: list[Any]) -> Interval:
    return min(values), max(values)


def _hull(*nodes: Node) -> Interval:
    return min(node.low for node in nodes), max(node.high for node in nodes)


def _absolute(a: Node) -> Interval:
    return max(a.low, -a.high, 0), magnitude(a)


def _product(a: Node, b: Node) -> Interval:
    if a is b:
        low, high = _absolute(a)
        return low * low, high * high
    return _span([x * y if x and y else 0 for x in (a.low, a.high) for y in (b.low, b.high)])


def _quotient(a: Node, b: Node, divide: Callable[[Any, Any], Any]) -> Interval:
    if b.low <= 0 <= b.high or math.inf in (magnitude(a), magnitude(b)):
        return UNBOUNDED
    return _span([divide(x, y) for x in (a.low, a.high) for y in (b.low, b.high)])


def _matmul(a: Node, b: Node) -> Interval:
    low, high = _product(a, b if len(b.shape) == 1 else copy.copy(b))  # only a vector times itself is of squares
    low, high = low * a.shape[-1], high * a.shape[-1]
    for table, other, axis in ((a, b, -1), (b, a, 0)):
        if table.op == "constant" and magnitude(other) < math.inf:
            # Known weights bound the sum row by row, far below rows times the largest weight; partial sums too.
            up, down = (np.ravel(np.maximum(sign * table.detail, 0).sum(axis)).tolist() for sign in (1, -1))
            below, above = max(-other.low, 0), max(other.high, 0)
            low = max(low, -max(plus * below + minus * above for plus, minus in zip(up, down, strict=True)))
            high = min(high, max(plus * above + minus * below for plus, minus in zip(up, down, strict=True)))
    return low, high


def _rounded(a: Node, offset: float) -> Interval:
    return UNBOUNDED if magnitude(a) == math.inf else (math.floor(a.low + offset), math.floor(a.high + offset))


def _clip(a: Node, low: Node, high: Node) -> Interval:
    return min(max(a.low, low.low), high.low), min(max(a.high, low.high), high.high)


_RULES: dict[str, Callable[..., Interval]] = {
    "add": lambda a, b: (a.low + b.low, a.high + b.high),
    "subtract": lambda a, b: (a.low - b.high, a.high - b.low),
    "negative": lambda a: (-a.high, -a.low),
    "absolute": _absolute,
    "multiply": _product,
    "matmul": _matmul,
    "divide": lambda a, b: _quotient(a, b, lambda x, y: x / y),
    "floor_divide": lambda a, b: _quotient(a, b, lambda x, y: x // y),
    "bitwise_and": lambda a, mask: (0, mask.high),
    "minimum": lambda a, b: (min(a.low, b.low), min(a.high, b.high)),
    "maximum": lambda a, b: (max(a.low, b.low), max(a.high, b.high)),
    "clip": _clip,
    "where": lambda condition, a, b: _hull(a, b),
    "join": _hull,
    "view": _hull,
    "take": lambda a, index: _hull(a),
    "interpolate": lambda table, position: _hull(table),
    "to_real": _hull,
    "to_integer": lambda a: _rounded(a, 0.5) if a.kind == "real" else _hull(a),
    "floor": lambda a: _rounded(a, 0.0),
    "sin": lambda a: (-1.0, 1.0),
    "cos": lambda a: (-1.0, 1.0),
}

_WITH_DETAIL: dict[str, Callable[[Node, Any], Interval]] = {
    "narrow": lambda a, bound: _hull(a),
    "reduce": lambda a, op: (a.low * a.shape[-1], a.high * a.shape[-1]) if op == "add" else _hull(a),
    "round_shift": lambda a, bits: (round_shift(a.low, bits), round_shift(a.high, bits)),
    "right_shift": lambda a, bits: (a.low >> bits, a.high >> bits),
}


class Affine(NamedTuple):
    """An integer as a weighted sum of others, plus something from `low` to `high`.

    It knows what intervals forget: x + g (y - x) has only 1 - g of x in it, and so lies between x and y.
    """

    weights: dict[Node, float]
    low: float = 0.0
    high: float = 0.0

    def plus(self, other: "Affine", factor: float) -> "Affine":
        weights = self.weights | {node: self.weights.get(node, 0) + factor * w for node, w in other.weights.items()}
        low, high = sorted((factor * other.low, factor * other.high))
        return Affine(weights, self.low + low, self.high + high)

    def bounds(self) -> Interval:
        ends = [sorted((weight * node.low, weight * node.high)) for node, weight in self.weights.items()]
        low, high = self.low + sum(end[0] for end in ends), self.high + sum(end[1] for end in ends)
        slack = 1e-12 * max(-low, high, 2**31)  # for the rounding of these floats
        return math.ceil(low - slack), math.floor(high + slack)


def affine(node: Node, forms: list[Affine]) -> Affine | None:
    """Of an integer operation whose operands have these forms, if it is linear."""
    match node.op, forms:
        case "add" | "subtract", (a, b):
            return a.plus(b, 1 if node.op == "add" else -1)
        case "negative", (a,):
            return Affine({}).plus(a, -1)
        case "multiply", _ if node.args[0].low == node.args[0].high:
            return Affine({}).plus(forms[1], node.args[0].low)
        case "multiply", _ if node.args[1].low == node.args[1].high:
            return Affine({}).plus(forms[0], node.args[1].low)
        case "round_shift" | "right_shift", (a,):
            unit, half = 2.0**-node.detail, 0.5 * (node.op == "round_shift")
            return Affine({}, half - 1 + unit, half).plus(a, unit)
    return None
