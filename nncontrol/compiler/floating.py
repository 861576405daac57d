"""Prepares a traced program to run in floating point."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nncontrol.compiler.interpreter import rewrite, unchanged
from nncontrol.compiler.intervals import magnitude
from nncontrol.compiler.program import MATH, Arithmetic, Array, Node, Program
from nncontrol.compiler.recorder import refuse
from nncontrol.compiler.tables import tabulate
from nncontrol.compiler.value import Value, constant, convert, elementwise, emit, labelled, store

LARGEST_INTEGER = 2**31 - 1


def to_floating(program: Program, arithmetic: Arithmetic) -> Program:
    """Float64 may call libm. Float32 is what a microcontroller runs, so it is reduced to +, -, * and /."""
    functions = rewrite(program, partial(_rule, arithmetic == "float32"))
    return replace(program, functions=functions, arithmetic=arithmetic)


def _rule(freestanding: bool, node: Node, args: list[Any]) -> Any:
    match node.op:
        case "narrow":
            return args[0]
        case "store" if node.detail.kind == "real" and node.detail.high < math.inf:
            return store(node.detail, np.clip(args[0], node.detail.low, node.detail.high), *args[1:])
        case "tanh":
            result = tanh(args[0], halvings=1 if freestanding else 2)
        case "sin" | "cos" if not freestanding:
            result = sine(args[0], half_turns=0.5 if node.op == "cos" else 0.0)
        case "to_integer" if args[0].kind == "real":
            return _floor_to_integer(args[0] + 0.5)
        case "floor" if freestanding:
            result = convert(_floor_to_integer(args[0]), "real")
        case "floor_divide" if freestanding and node.kind == "real":
            return convert(_floor_to_integer(elementwise("divide", args)), "real")
        case "power" | "arctan2" if freestanding:
            return refuse(f"np.{node.op} cannot be exported; only whole powers and functions of one argument can")
        case function if function in MATH and freestanding:
            result = _interpolate(function, args[0])
        case _:
            return unchanged(node, args)
    result.node.low, result.node.high = node.low, node.high
    return result


def tanh(x: Array, halvings: int) -> Array:
    """Lambert's continued fraction at x / 2**halvings, doubled back up: unlike libm's tanh, it vectorises.

    The error is below 2e-7 with one halving and 1e-12 with two.
    """
    scale = 2.0**-halvings
    a = np.clip(x * scale, -4.0, 4.0)
    square = a * a
    odd = a * (135135 + square * (17325 + square * (378 + square)))
    even = 135135 + square * (62370 + square * (3150 + square * 28))
    for _ in range(halvings):
        odd, even = (odd + odd) * even, odd * odd + even * even
    return odd / even


def sine(x: Array, half_turns: float) -> Array:
    """sin(x + π half_turns) by Taylor's series, to about 1e-15 of |x| + 1. It is quicker than libm."""
    nearest = np.floor(x * (1 / math.pi) + (0.5 + half_turns))
    rest = x - (nearest - half_turns) * math.pi if half_turns else x - nearest * math.pi
    sign = 1 - 2 * nearest + 4 * np.floor(nearest * 0.5)
    terms: list[Array] = [(-1) ** n / math.factorial(2 * n + 1) for n in range(10)]
    power = rest * rest
    while len(terms) > 1:  # in pairs, which shortens the chain of operations that wait for each other
        terms = [terms[i] + terms[i + 1] * power if terms[i + 1 :] else terms[i] for i in range(0, len(terms), 2)]
        power = power * power
    return sign * rest * terms[0]


def _floor_to_integer(x: Value) -> Value:
    if magnitude(x.node) > LARGEST_INTEGER:
        refuse("a real number that becomes an integer needs a bound within ±2**31; clip it")
    low, high = math.floor(x.node.low), math.floor(x.node.high)
    # Converting NaN, or a number that rounding pushed out of its bounds, must not give a wild index.
    safe: Any = np.minimum(np.where(x > float(low), x, float(low)), high + 0.5)
    whole = emit("to_integer", (safe,), x.shape, "int", interval=(low, high + 1))
    floor = whole if low >= 0 else whole - (whole > safe)
    floor.node.low, floor.node.high = low, high
    return floor


def _interpolate(function: str, x: Value) -> Value:
    first, fraction_bits, entries = tabulate(function, x.node.low, x.node.high)
    position = np.clip(x * 2.0**fraction_bits - float(first), 0.0, len(entries) - 1.001)
    index, table = _floor_to_integer(position), labelled(constant(entries), function)
    below = table[index]
    return below + (table[index + 1] - below) * (position - index)
