"""NumPy's functions, in terms of the few primitives that the rest of the compiler knows."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from nncontrol.compiler.callers import is_inside_numpy
from nncontrol.compiler.intervals import magnitude
from nncontrol.compiler.program import DTYPES, MATH, Array, Kind
from nncontrol.compiler.recorder import recorder, refuse
from nncontrol.compiler.value import (
    OPERATIONS,
    Value,
    broadcast,
    convert,
    derived,
    elementwise,
    emit,
    exact_kind,
    join,
    known,
    lift,
    promote,
)

LARGEST_UNROLLED_POWER = 16


def primitive(op: str, operands: Kind = "int", result: Kind | None = None) -> Callable[..., Value]:
    return lambda *items: elementwise(op, promote(items, operands), result)


def keeping_booleans(operation: Callable[..., Value]) -> Callable[..., Value]:
    """The result for booleans is a boolean, to which + is `or`."""

    def apply(*items: Array) -> Value:
        result = operation(*items)
        return result > 0 if result.kind == "int" and all(lift(item).kind == "bool" for item in items) else result

    return apply


def logical(op: str) -> Callable[..., Value]:
    return lambda *items: elementwise(op, [convert(lift(item), "bool") for item in items])


def bitwise(op: str) -> Callable[..., Value]:
    def apply(*items: Array) -> Value:
        if any(lift(item).kind != "bool" for item in items):
            refuse("&, | and ~ combine conditions; put each comparison in parentheses")
        return logical(op)(*items)

    return apply


def with_identity(op: str, identity: int, boolean: str) -> Callable[..., Value]:
    """An operation that vanishes when a literal operand is its identity."""

    def apply(*items: Array) -> Value:
        a, b = promote(items)
        if a.kind == "bool":
            if op == "add" and is_inside_numpy(sys._getframe()):  # np.sum would have counted them
                refuse("NumPy cannot tell that this list holds conditions; make it an array with np.stack")
            return logical(boolean)(a, b)
        for this, other in ((a, b), (b, a)):
            if other.node.op == "literal" and known(other) == identity:
                return this
        return elementwise(op, (a, b))

    return apply


def divide(a: Array, b: Array) -> Value:
    a, b = promote((a, b), "real")
    if known(b) is not None and known(b).all():
        product = a * derived(1 / known(b), b, "inverse")
        recorder().quotients[product.node] = a.copy(), b
        return product
    return elementwise("divide", (a, b))


def rounding(ufunc: np.ufunc, function: Callable[[Any], Array]) -> Callable[[Array], Array]:
    """49 * (1 / 49) is just under 1, so a quotient that is about to be rounded is worked out exactly."""

    def apply(a: Array) -> Array:
        if lift(a).kind != "real" and ufunc(DTYPES[a.kind](1)).dtype == a.dtype:  # so it is since NumPy 2.1
            return a
        quotient = recorder().quotients.get(lift(a).node)
        return function(elementwise("divide", quotient) if quotient else a)

    return apply


def floor_divide(a: Array, b: Array) -> Array:
    a, b = promote((a, b), "int")
    if a.kind == "real":
        is_exact = known(b) is not None and (np.frexp(known(b))[0] == 0.5).all()  # 1 / 0.1 is 10, but 1 // 0.1 is 9
        return np.floor(elementwise("divide", (a, b))) if is_exact else elementwise("floor_divide", (a, b))
    if b.node.low <= 0:
        refuse("an integer divisor must be known to be positive")
    if _is_power_of_two(b):
        return elementwise("right_shift", (a,), detail=int(known(b)).bit_length() - 1)
    return elementwise("floor_divide", (a, b))


def remainder(a: Array, b: Array) -> Value:
    a, b = promote((a, b), "int")
    if a.kind == "real":
        return a - b * (a // b)
    if a.node.low >= 0 and a.node.high < b.node.low:
        return a
    if _is_power_of_two(b):
        return elementwise("bitwise_and", (a, lift(int(known(b)) - 1)))
    wraps_once = a.node.low >= 0 and a.node.high < 2 * b.node.low
    result = where(a < b, a, a - b) if wraps_once else a - b * (a // b)
    result.node.low, result.node.high = 0, b.node.high - 1
    return result


def _is_power_of_two(value: Value) -> bool:
    return value.node.op == "literal" and known(value) > 0 and int(known(value)).bit_count() == 1


def power(base: Array, exponent: Array) -> Array:
    if isinstance(exponent, int | float | np.number):
        (base,) = promote((base,), "int" if isinstance(exponent, int | np.integer) else "real")
        exponent = float(exponent)
        if exponent == 0.5:
            return np.sqrt(base)
        if abs(exponent) <= LARGEST_UNROLLED_POWER and exponent == (n := int(exponent)):
            if n < 2:
                return 1.0 / power(base, -n) if n < 0 else base if n else np.ones_like(base)
            half = power(base, n // 2)
            return half * half * base if n % 2 else half * half
    return primitive("power", "real")(base, exponent)


def where(condition: Array, a: Array, b: Array) -> Value:
    return elementwise("where", (convert(lift(condition), "bool"), *promote((a, b))))


def clip(a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None) -> Array:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if low is None or high is None:
        return np.minimum(a, high) if low is None else np.maximum(a, low)
    return keeping_booleans(primitive("clip"))(a, low, high)


def sign(a: Value) -> Value:
    return _or_nan(convert(convert(a > 0, "int") - convert(a < 0, "int"), a.kind), a)


def heaviside(a: Array, at_zero: Array) -> Value:
    a = lift(a)
    return _or_nan(where(a == 0, at_zero, convert(a > 0, "real")), a)


def _or_nan(result: Value, a: Value) -> Value:
    """`result`, or NaN where `a` is. What may be NaN has no bounds."""
    if a.kind != "real" or magnitude(a.node) < math.inf:
        return result
    kept = where(a == a, result, a)
    kept.node.low, kept.node.high = result.node.low, result.node.high
    return kept


def rint(a: Array) -> Array:
    nearest = np.floor(a + 0.5)
    return where((nearest - a == 0.5) & (nearest % 2 == 1), nearest - 1, nearest)  # NumPy sends ties to even


def round_to(a: Value, decimals: int = 0) -> Array:
    if a.kind == "int" and decimals >= 0:
        return a
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(a / scale) * scale if decimals < 0 else np.rint(a * scale) / scale
    return convert(rounded, "int") if a.kind == "int" else rounded


def reciprocal(a: Value) -> Value:
    return 1.0 / a if a.kind == "real" else refuse("np.reciprocal of an integer is an integer; write 1 / x")


def filled_like(fill: int) -> Callable[..., Value]:
    return lambda a, dtype=None: lift(np.full(a.shape, fill, DTYPES[a.kind if dtype is None else exact_kind(dtype)]))


def polyval(p: Array, x: Array) -> Array:
    terms = list(p)
    return functools.reduce(lambda total, c: total * x + c, terms if terms[1:] else [0, *terms])


def matmul(a: Array, b: Array) -> Value:
    a, b = promote((a, b), "int")
    if not a.shape or not b.shape or a.shape[-1] != b.shape[0]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not fit a matrix product")
    shape = a.shape[:-1] + b.shape[1:]
    return emit("matmul", (a, b), shape, a.kind) if a.shape[-1] else lift(np.zeros(shape))


def reduction(op: str) -> Callable[..., Value]:
    def apply(a: Array, axis: Any = None, *, keepdims: bool = False) -> Value:
        (value,) = promote((a,), "int")
        if isinstance(axis, tuple):
            axes = normalize_axis_tuple(axis, value.ndim)
            if not axes:
                return value
            axis = axes[0] if len(axes) == 1 else None
        if keepdims:
            return reshape(apply(value, axis), np.empty(value.shape, bool).any(axis, keepdims=True).shape)
        if not value.size:
            return lift(getattr(np, op).reduce(np.zeros(value.shape), axis))
        if value.ndim == 2 and axis is None:
            return apply(apply(value, 1))
        value = value.T if axis in (0, -2) else value
        return emit("reduce", (value,), value.shape[:-1], value.kind, op) if value.shape else value

    return apply


def mean(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    total = reduction("add")(a, axis, keepdims=keepdims)
    return total / (a.size // max(total.size, 1))


def extreme(op: str) -> Callable[..., Value]:
    return lambda a, *axis, **options: keeping_booleans(lambda a: reduction(op)(a, *axis, **options))(a)


def reshape(a: Array, shape: Any) -> Value:
    value = lift(a)
    shape = np.empty(value.shape, bool).reshape(shape).shape
    if not value.size:
        return lift(np.zeros(shape))
    if [n for n in shape if n != 1] == [n for n in value.shape if n != 1]:
        squeezed = value[tuple(0 if n == 1 else slice(None) for n in value.shape) or ...]
        return squeezed[tuple(None if n == 1 else slice(None) for n in shape) or ...]
    flat = join(list(value), 0) if value.ndim == 2 else value
    return flat if len(shape) == 1 else join([flat[None, i : i + shape[1]] for i in range(0, flat.size, shape[1])], 0)


def at_least(ndim: int, a: Array) -> Value:
    value = lift(a)
    return value[(None,) * (ndim - value.ndim) + (...,)]


def hstack(parts: Sequence[Array]) -> Value:
    return join([at_least(1, part) for part in parts], -1)


def stack(parts: Sequence[Array], axis: int = 0) -> Value:
    stacked = join([lift(part)[None] for part in parts], 0)
    return stacked.T if axis in (1, -1) else stacked


def roll(a: Value, shift: int, axis: int = 0) -> Value:
    if a.ndim > 1:
        refuse("np.roll can be compiled only for a vector")
    cut = -shift % len(a)
    return join([a[cut:], a[:cut]], 0)


def split(a: Value, sections: Any) -> list[Value]:
    return [a[part[0] : part[-1] + 1] if len(part) else a[:0] for part in np.split(np.arange(len(a)), sections)]


def interp(x: Value, xp: Any, fp: Any) -> Value:
    """A sum of ramps, one for each segment, and of steps where a breakpoint is repeated."""
    xp, fp = np.asarray(xp, float), np.asarray(fp, float)
    if (xp[1:] < xp[:-1]).any() or np.isnan(xp).any() or np.isinf(xp).all() or not np.isfinite(fp).all():
        refuse("np.interp needs breakpoints in increasing order, and finite values")
    xp, fp = xp[np.isfinite(xp)], fp[np.isfinite(xp)]  # a segment that never ends has no slope
    widths, rises, column = np.diff(xp), np.diff(fp), x[..., None]
    ramps = (clip(column, xp[:-1], xp[1:]) - xp[:-1]) @ (rises / np.where(widths, widths, np.inf)) + fp[0]
    return ramps if widths.all() else ramps + (column >= xp[1:][widths == 0]) @ rises[widths == 0]


OPERATIONS.update({getattr(np, name): primitive(name, "real") for name in (*MATH, "arctan2")})
OPERATIONS.update({getattr(np, name): primitive(name) for name in ("subtract", "negative")})
OPERATIONS.update({getattr(np, name): keeping_booleans(primitive(name)) for name in ("absolute", "minimum", "maximum")})
OPERATIONS.update({getattr(np, name): logical(name) for name in ("logical_and", "logical_or", "logical_not")})
OPERATIONS.update(
    {getattr(np, name): primitive(name, result="bool") for name in ("less", "less_equal", "equal", "not_equal")}
)
OPERATIONS.update(
    {
        np.add: with_identity("add", 0, "logical_or"),
        np.multiply: with_identity("multiply", 1, "logical_and"),
        np.divide: divide,
        np.reciprocal: reciprocal,
        np.floor_divide: floor_divide,
        np.remainder: remainder,
        np.power: power,
        np.square: lambda a: power(a, 2),
        np.hypot: lambda a, b: np.sqrt(np.square(lift(a)) + np.square(lift(b))),
        np.positive: lambda a: a,
        np.fabs: primitive("absolute", "real"),
        np.sign: sign,
        np.copysign: lambda a, b: where(lift(b) < 0, -np.fabs(a), np.fabs(a)),
        np.heaviside: heaviside,
        np.floor: rounding(np.floor, primitive("floor", "real")),
        np.ceil: rounding(np.ceil, lambda a: -np.floor(-a)),
        np.trunc: lambda a: where(a < 0, np.ceil(a), np.floor(a)),
        np.rint: rounding(np.rint, rint),
        np.round: round_to,
        np.deg2rad: lambda a: a * (math.pi / 180),
        np.radians: lambda a: a * (math.pi / 180),
        np.rad2deg: lambda a: a * (180 / math.pi),
        np.degrees: lambda a: a * (180 / math.pi),
        np.greater: lambda a, b: OPERATIONS[np.less](b, a),
        np.greater_equal: lambda a, b: OPERATIONS[np.less_equal](b, a),
        np.bitwise_and: bitwise("logical_and"),
        np.bitwise_or: bitwise("logical_or"),
        np.invert: bitwise("logical_not"),
        np.where: where,
        np.clip: clip,
        np.interp: interp,
        np.polyval: polyval,
        np.matmul: keeping_booleans(matmul),
        np.dot: lambda a, b: np.matmul(a, b) if np.ndim(a) and np.ndim(b) else a * b,
        np.outer: lambda a, b: reshape(a, (-1, 1)) * reshape(b, (-1,)),
        np.linalg.norm: lambda a: np.sqrt(np.sum(a * a)),
        np.sum: reduction("add"),
        np.min: extreme("minimum"),
        np.max: extreme("maximum"),
        np.mean: mean,
        np.any: lambda a, axis=None: np.max(convert(a, "bool"), axis),
        np.all: lambda a, axis=None: np.min(convert(a, "bool"), axis),
        np.concatenate: lambda parts, axis=0: join(parts, axis),
        np.append: lambda a, b: hstack([reshape(a, (-1,)), reshape(b, (-1,))]),
        np.hstack: hstack,
        np.vstack: lambda parts: join([at_least(2, part) for part in parts], 0),
        np.stack: stack,
        np.split: split,
        np.roll: roll,
        np.diff: lambda a: (np.not_equal if a.kind == "bool" else np.subtract)(a[..., 1:], a[..., :-1]),
        np.reshape: reshape,
        np.ravel: lambda a: reshape(a, -1),
        np.squeeze: lambda a: reshape(a, [n for n in a.shape if n != 1]),
        np.transpose: lambda a: a.T,
        np.broadcast_to: lambda a, shape: broadcast(a, np.broadcast_shapes(shape)),
        np.atleast_1d: lambda a: at_least(1, a),
        np.atleast_2d: lambda a: at_least(2, a),
        np.copy: lambda a: a.copy(),
        np.zeros_like: filled_like(0),
        np.empty_like: filled_like(0),
        np.ones_like: filled_like(1),
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a: a.size,
    }
)
