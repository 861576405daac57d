"""Rewrites a traced program in integers. Every format follows from the declared bounds, so nothing can overflow."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from nncontrol.compiler import formats
from nncontrol.compiler.formats import INT16, INT32, Fixed
from nncontrol.compiler.interpreter import rewrite, unchanged
from nncontrol.compiler.program import MATH, Name, Node, Parameter, Program, TraceError, Variable, walk
from nncontrol.compiler.recorder import refuse
from nncontrol.compiler.tables import INTERPOLATION_BITS, TANH_DOMAIN, tabulate
from nncontrol.compiler.value import Value, constant, emit, known, labelled, store

# Operations whose operands need no more fractional bits than their result.
SAME_FORMAT = ("add", "subtract", "negative", "view", "join", "where", "minimum", "maximum", "clip")
MOST_TRUNCATED = 8  # weights in a row


def to_fixed(program: Program) -> Program:
    conversion = Conversion(program)
    functions = rewrite(program, conversion.rule)
    return replace(program, variables=list(conversion.variables.values()), functions=functions, arithmetic="fixed")


def _integer_variable(variable: Variable) -> Variable:
    if variable.kind != "real":
        return variable
    if variable.high == math.inf:
        raise TraceError(f"fixed point needs a bound for {variable.name}", variable.line)
    fraction_bits, low, high = formats.variable_format(variable)
    counts = np.asarray(np.clip(formats.quantise(variable.value, fraction_bits), low, high))
    return replace(variable, value=counts, kind="int", low=low, high=high, fraction_bits=fraction_bits)


class Conversion:
    def __init__(self, program: Program) -> None:
        self.variables = {variable: _integer_variable(variable) for variable in program.variables}
        self.uses = Counter(arg for block in program.functions.values() for node in walk(block) for arg in node.args)
        self.wanted: dict[Node, int] = {}  # the fractional bits of the 32-bit variable that a result only goes to
        for node in reversed([node for block in program.functions.values() for node in walk(block)]):
            if node.op == "store" and node.detail.kind == "real" and node.detail.bits == 32:
                self._want(node.args[0], self.variables[node.detail].fraction_bits or 0)
            elif node in self.wanted and node.op in SAME_FORMAT:
                for arg in node.args:
                    self._want(arg, self.wanted[node])

    def _want(self, node: Node, fraction_bits: int) -> None:
        if self.uses[node] == 1:
            self.wanted[node] = fraction_bits

    def rule(self, node: Node, args: list[Any]) -> Any:
        if node.kind != "real" and not any(isinstance(arg, Fixed) for arg in args):
            return unchanged(node, args)
        result = self.convert(node, args)
        if isinstance(result, Fixed) and node.names:
            result.counts.node.names += tuple(Name(*name[:3], result.fraction_bits) for name in node.names)
        if isinstance(result, Fixed) and self.uses[node] > 1:  # kept in an int32, and never computed again from more
            result = replace(result.within(INT32), unrounded=None)
        return result

    def convert(self, node: Node, args: list[Any]) -> Any:
        x = args[0] if args else None
        match node.op, x:
            case "constant", _:
                is_short = any(isinstance(name.scope, Parameter) and name.scope.bits == 16 for name in node.names)
                return Fixed.of(node.detail, formats.SHORT_BITS if is_short else formats.CONSTANT_BITS)
            case "load", _:
                variable = self.variables[node.detail]
                counts = emit("load", (), node.shape, "int", variable, (variable.low, variable.high))
                return Fixed(counts, variable.fraction_bits or 0)
            case "store", Fixed():
                formats.require_resolution(x, node.detail.high, f"the value for {node.detail.name}")
                counts = formats.saturate(x, *formats.variable_format(node.detail))
                return store(self.variables[node.detail], counts, *args[1:])
            case "to_real", Value():
                return Fixed(x.astype(int), 0)
            case "to_integer", Fixed():
                return formats.saturate(x, 0, *(int(np.clip(end, -INT32, INT32)) for end in (node.low, node.high)))
            case "floor", Fixed():
                return _floor(x)
            case "floor_divide", Fixed():
                return _floor(formats.divide(*args))
            case "narrow", Fixed():
                return _narrow(replace(x, truncates=_is_short_row_of_weights(node.args[0])), node.detail)
            case "add" | "subtract", Fixed():
                return formats.add(x, args[1], 1 if node.op == "add" else -1, self.wanted.get(node))
            case "multiply" | "matmul" | "divide", _:
                return getattr(formats, node.op)(*args)
            case "clip", Fixed():
                clipped = formats.clip(x, args[1], args[2], self.wanted.get(node))
                formats.require_resolution(x, clipped.bound, "the value before clipping")
                return clipped
            case "view", Fixed():
                return _view(node, x)
            case function, Fixed() if function in MATH:
                return _interpolate(function, x)
            case "power" | "arctan2", _:
                refuse(f"np.{node.op} cannot be exported; only whole powers and functions of one argument can")
        return _in_common_format(node, args, self.wanted.get(node))


def _in_common_format(node: Node, args: list[Any], wanted: int | None) -> Any:
    """Selections, comparisons, joins and sums: the same operation on counts that share a format."""
    reals = [arg for arg in args if isinstance(arg, Fixed)]
    terms = node.args[0].shape[-1] if (node.op, node.detail) == ("reduce", "add") else 1
    fraction_bits = formats.common_fraction_bits(
        *reals,
        result_bound=reals[0].bound * terms * (1 + terms / INT32),
        wanted=wanted if node.op in SAME_FORMAT else None,
    )
    counts = [arg.at(fraction_bits) if isinstance(arg, Fixed) else arg for arg in args]
    result = emit(node.op, counts, node.shape, "bool" if node.kind == "bool" else "int", node.detail)
    return result if node.kind == "bool" else Fixed(result, fraction_bits)


def _floor(x: Fixed) -> Fixed:
    x = x.within(INT32)
    return Fixed(x.counts // 2 ** min(x.fraction_bits, 31), 0) if x.fraction_bits > 0 else x


def _view(node: Node, x: Fixed) -> Fixed:
    counts = emit("view", (x.counts,), node.shape, "int", node.detail)
    return replace(x, counts=counts, unrounded=x.unrounded and _view(node, x.unrounded))


def _is_short_row_of_weights(node: Node) -> bool:
    """Learning makes up for bits that a weight drops. In a long sum the errors would add up."""
    return node.op == "load" and node.detail.role == "weights" and node.shape[-1:] <= (MOST_TRUNCATED,)


def _narrow(x: Fixed, bound: float) -> Fixed:
    if x.counts.shape and known(x.counts) is not None and x.reach:  # drop the bits that are zero in every entry
        bits = int(np.bitwise_or.reduce(known(x.counts), axis=None))
        x = x.rounded(x.fraction_bits - (bits & -bits).bit_length() + 1)
    if x.bound <= bound:
        return x.within(INT16)
    fraction_bits = min(x.fraction_bits, formats.most_fraction_bits(bound, INT16))
    reach = math.floor(math.ldexp(bound, fraction_bits))
    return Fixed(formats.saturate(x, fraction_bits, -reach, min(reach, INT16 - 1)), fraction_bits)


def _interpolate(function: str, x: Fixed) -> Fixed:
    """Look a function up in a 16-bit table, with a straight line between entries."""
    first, step_bits, entries = tabulate(function, *(TANH_DOMAIN if function == "tanh" else (x.low, x.high)))
    fraction_bits = formats.most_fraction_bits(np.abs(entries).max(), INT16)
    counts = np.clip(formats.quantise(entries, fraction_bits), 1 - INT16, INT16 - 1)
    table = Fixed(labelled(constant(counts), function), fraction_bits)
    start, end = first << INTERPOLATION_BITS, (first + len(entries) - 1) << INTERPOLATION_BITS
    position = formats.saturate(x, step_bits + INTERPOLATION_BITS, start, end - 1)
    origin = -first if start <= 0 < end else 0  # the entry that positions count from
    position = position if origin else position + -start
    return Fixed(emit("interpolate", (table.counts, position), position.shape, "int", origin), fraction_bits)
