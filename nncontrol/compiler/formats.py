"""A real number as an integer with a binary point, and its arithmetic. docs/arithmetic.md is the specification."""

import math
from dataclasses import dataclass

import numpy as np

from nncontrol.compiler.intervals import is_long, magnitude, round_shift
from nncontrol.compiler.program import Array, Variable, moved
from nncontrol.compiler.recorder import refuse
from nncontrol.compiler.value import Value, constant, elementwise, known, lift

# The largest magnitude of each width. An int32 leaves room for the rounding of both terms of a sum.
INT16, INT32, INT64 = 2**15, 2**31 - 2, 2**62
CONSTANT_BITS, SHORT_BITS = 30, 15
FEWEST_SHORT_BITS = 11  # for each loop, in an array of 16-bit parameters
FINE = 2**24  # counts of a signal whose own format will do for a constant beside it
ENOUGH_BITS = 20  # a clip that would leave fewer works on the unrounded 64-bit value instead
FEWEST_BITS = 8
MOST_DROPPED = 5  # bits, to make a sum of narrow products fit an int32; a longer sum takes 64 bits


def most_fraction_bits(bound: float, limit: int) -> int:
    """The most fractional bits with which `bound` stays within `limit`."""
    return math.frexp(limit / bound)[1] - 1 if bound else 1000


def variable_format(variable: Variable) -> tuple[int, int, int]:
    """A variable's fractional bits and its lowest and highest counts. 32 bits keep two spare, so sums fit too."""
    full_scale = 2 ** min(variable.bits - 1, 29)
    fraction_bits = most_fraction_bits(variable.high, full_scale)
    reach = math.floor(math.ldexp(variable.high, fraction_bits))
    has_room = variable.bits == 32 and variable.value.size == 1 and variable.role in ("state", "sample", "scratch")
    return fraction_bits, -reach, reach if has_room else min(reach, full_scale - 1)


def bound_of(x: Array) -> float:
    """The power of two that a traced value is known to stay within; infinity for anything else."""
    bound = magnitude(x.node) if isinstance(x, Value) else math.inf
    return 2.0 ** math.ceil(math.log2(bound)) if 0 < bound < math.inf else math.inf


def quantise(real: np.ndarray | float, fraction_bits: int) -> np.ndarray:
    return np.floor(np.ldexp(real, fraction_bits) + 0.5).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Fixed:
    """real = counts / 2**fraction_bits."""

    counts: Value
    fraction_bits: int
    unrounded: "Fixed | None" = None  # what it was rounded from, so that dropping more bits rounds only once
    truncates: bool = False  # whether the bits that it loses are only dropped

    def __post_init__(self) -> None:
        if self.counts.node.fraction_bits is None:
            self.counts.node.fraction_bits = self.fraction_bits

    @classmethod
    def of(cls, real: np.ndarray, bits: int) -> "Fixed":
        if not np.isfinite(real).all():
            refuse("fixed point has no infinity or NaN")
        if real.ndim:
            columns = np.abs(np.atleast_2d(real)).max(axis=0, initial=0)
            largest, least = columns.max(initial=0), columns.min(initial=math.inf, where=columns > 0)
            fraction_bits = max(
                most_fraction_bits(largest, 2**bits), most_fraction_bits(min(least, largest), 2**FEWEST_SHORT_BITS)
            )
            fraction_bits = min(fraction_bits, most_fraction_bits(largest, 2**CONSTANT_BITS), 62)
            return cls(constant(quantise(real, fraction_bits)), fraction_bits)
        mantissa, exponent = math.frexp(real)
        if abs(mantissa) in (0, 0.5):  # multiplying by a power of two only moves the binary point
            return cls(constant(int(2 * mantissa), op="literal"), 1 - exponent)
        # Bounded by the powers of two on either side, so that a nearby gain gives the same program.
        ends = sorted(int(math.copysign(2**power, mantissa)) for power in (bits - 1, bits))
        return cls(constant(quantise(mantissa, bits), (ends[0], ends[1])), bits - exponent)

    @property
    def reach(self) -> int:
        return magnitude(self.counts.node)

    @property
    def low(self) -> float:
        return math.ldexp(self.counts.node.low, -self.fraction_bits)

    @property
    def high(self) -> float:
        return math.ldexp(self.counts.node.high, -self.fraction_bits)

    @property
    def bound(self) -> float:
        return max(-self.low, self.high)

    def at(self, fraction_bits: int) -> Value:
        """The counts with this many fractional bits."""
        counts, source = Fixed(self._shifted(fraction_bits), fraction_bits).counts, self.counts.node
        if source.names and counts.node is not source:
            # 64 bits are only a step on the way to an int32, which has the better right to the name.
            counts.node.names += moved(
                source.names, fraction_bits - self.fraction_bits, is_rescaled=not is_long(source)
            )
        return counts

    def _shifted(self, fraction_bits: int) -> Value:
        bits, node = self.fraction_bits - fraction_bits, self.counts.node
        if bits == 0 or self.reach == 0:
            return self.counts
        if bits > self.reach.bit_length() + 1:
            return constant(np.zeros(node.shape, int), op="constant" if node.shape else "literal")
        if self.reach << max(-bits, 0) > INT64:
            refuse(f"a value as large as {self.bound:g} does not fit beside one so much smaller; clip it")
        if (value := known(self.counts)) is not None:
            if self.unrounded:
                return self.unrounded.at(fraction_bits)
            ends = [round_shift(n, bits) if bits > 0 else n * 2**-bits for n in (value, node.low, node.high)]
            return constant(ends[0], (ends[1], ends[2]), node.op)
        if bits < 0:
            return self.counts * 2**-bits
        if self.unrounded:
            return self.unrounded.at(fraction_bits)
        return elementwise("right_shift" if self.truncates else "round_shift", (self.counts,), detail=bits)

    def rounded(self, fraction_bits: int) -> "Fixed":
        return (
            self
            if fraction_bits >= self.fraction_bits
            else Fixed(self.at(fraction_bits), fraction_bits, self.unrounded or self)
        )

    def within(self, limit: int) -> "Fixed":
        return self.rounded(most_fraction_bits(self.bound, limit))

    def __neg__(self) -> "Fixed":
        return Fixed(-self.counts, self.fraction_bits)


def common_fraction_bits(*operands: Fixed, result_bound: float = 0.0, wanted: int | None = None) -> int:
    """The format in which operands meet: the finest of theirs that keeps each, and the result, in an int32."""
    signals = [operand for operand in operands if known(operand.counts) is None]
    deciding = signals if any(signal.reach >= FINE for signal in signals) else operands
    finest = max((operand.fraction_bits for operand in deciding if operand.reach), default=0)
    finest = finest if wanted is None else min(finest, wanted)
    return min(finest, most_fraction_bits(max(result_bound, *(operand.bound for operand in operands)), INT32))


def add(a: Fixed, b: Fixed, sign: int = 1, wanted: int | None = None) -> Fixed:
    ends = (a.low + b.low, a.high + b.high) if sign > 0 else (a.low - b.high, a.high - b.low)
    fraction_bits = common_fraction_bits(
        a, b, result_bound=max(map(abs, ends)), wanted=None if a.fraction_bits == b.fraction_bits else wanted
    )
    return Fixed(
        a.at(fraction_bits) + b.at(fraction_bits) if sign > 0 else a.at(fraction_bits) - b.at(fraction_bits),
        fraction_bits,
    )


def multiply(a: Fixed, b: Fixed) -> Fixed:
    for this, other in ((a, b), (b, a)):
        if other.counts.node.op == "literal" and other.reach == 1:
            unrounded = this.unrounded and Fixed(
                this.unrounded.counts, this.unrounded.fraction_bits + other.fraction_bits
            )
            scaled = Fixed(this.counts, this.fraction_bits + other.fraction_bits, unrounded)
            return scaled if known(other.counts) > 0 else -scaled
    first = a.within(INT32)
    second = first if a is b else b.within(INT32)
    return Fixed(first.counts * second.counts, first.fraction_bits + second.fraction_bits)


def matmul(a: Fixed, b: Fixed) -> Fixed:
    """Narrow operands accumulate in 32 bits and others in 64; the wider one loses bits until the sum fits."""
    a, b = [a.within(INT32)] * 2 if a is b else (a.within(INT32), b.within(INT32))
    is_narrow = max(a.reach, b.reach) <= INT16 and magnitude((a.counts @ b.counts).node) <= INT32 << MOST_DROPPED
    limit = INT32 if is_narrow else INT64
    while magnitude((total := a.counts @ b.counts).node) > limit:
        if a is b:
            a = b = a.rounded(a.fraction_bits - 1)
        else:
            a, b = (a.rounded(a.fraction_bits - 1), b) if _spare(a) > _spare(b) else (a, b.rounded(b.fraction_bits - 1))
    return Fixed(total, a.fraction_bits + b.fraction_bits)


def _spare(operand: Fixed) -> int:
    """Rounding a constant costs nothing at run time, so it gives up three bits before a signal gives up one."""
    return operand.reach * (1 if known(operand.counts) is None else 12)


def divide(a: Fixed, b: Fixed) -> Fixed:
    a, b = a.within(INT32), b.within(INT32)
    if b.high < 0:
        a, b = -a, -b
    if b.low <= 0:
        refuse(f"fixed point needs a denominator bounded away from zero, but this one spans {b.low:g} to {b.high:g}")
    fraction_bits = min(
        most_fraction_bits(a.bound / b.low, INT32), most_fraction_bits(a.bound, INT64 // 2) - b.fraction_bits
    )
    return Fixed((a.at(fraction_bits + b.fraction_bits) + b.counts // 2) // b.counts, fraction_bits)


def clip(x: Fixed, low: Fixed, high: Fixed, wanted: int | None = None) -> Fixed:
    if low.high <= x.low and x.high <= high.low and not (low.counts.shape or high.counts.shape):
        return x
    reach = max(-min(max(x.low, low.low), high.low), min(max(x.high, low.high), high.high), x.bound)
    if 0 < 2 * reach < max(low.bound, high.bound):  # limits that may be far away must not coarsen what they let through
        reach = 2.0 ** math.ceil(math.log2(reach))
        low, high = (_held(limit, reach) for limit in (low, high))
    fraction_bits, kept = common_fraction_bits(x, low, high, wanted=wanted), min(x.bound, max(low.bound, high.bound))
    if fraction_bits < x.fraction_bits and math.ldexp(kept, fraction_bits) < 2**ENOUGH_BITS:
        fraction_bits = min(x.fraction_bits, most_fraction_bits(max(low.bound, high.bound), INT32))
    return Fixed(
        _clipped(x.at(fraction_bits), low.at(fraction_bits), high.at(fraction_bits), fraction_bits), fraction_bits
    )


def saturate(x: Fixed, fraction_bits: int, low: int, high: int) -> Value:
    """The counts of `x` with so many fractional bits, held from `low` to `high`."""
    if (
        fraction_bits > x.fraction_bits and math.ldexp(x.bound, fraction_bits) > INT32
    ):  # clip first, so that the shift stays in an int32
        coarse = -(-max(-low, high) >> (fraction_bits - x.fraction_bits))
        x = Fixed(_clipped(x.counts, -coarse, coarse, x.fraction_bits), x.fraction_bits)
    counts = x.at(fraction_bits)
    return counts if low <= counts.node.low and counts.node.high <= high else _clipped(counts, low, high, fraction_bits)


def _held(x: Fixed, bound: float) -> Fixed:
    x = x.within(INT32)
    full_scale = math.ceil(math.ldexp(bound, x.fraction_bits))
    return Fixed(saturate(x, x.fraction_bits, -full_scale, full_scale), x.fraction_bits)


def _clipped(counts: Array, low: Array, high: Array, fraction_bits: int) -> Array:
    ends: list[Array] = [Fixed(lift(end), fraction_bits).counts for end in (low, high)]
    return np.clip(counts, ends[0], ends[1])


def require_resolution(x: Fixed, bound: float, what: str) -> None:
    """Refuse a value whose own bound is so wide that, cut down to ±`bound`, little is left of it."""
    bits = math.floor(math.log2(bound) + x.fraction_bits) + 1 if bound else FEWEST_BITS
    if x.reach > INT16 and bits < FEWEST_BITS:
        refuse(
            f"{what} could reach ±{x.bound:.3g}, which leaves it {max(bits, 0)} bits within ±{bound:g}; "
            "tighten a bound, or clip what it is computed from"
        )
