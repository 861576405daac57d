"""Going through a program again: on NumPy arrays to evaluate it, or on traced values to rewrite it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nncontrol.compiler.flow import repeat, when
from nncontrol.compiler.intervals import round_shift
from nncontrol.compiler.program import Block, Node, Program
from nncontrol.compiler.recorder import is_tracing, recorder, recording
from nncontrol.compiler.tables import INTERPOLATION_BITS
from nncontrol.compiler.value import Value, constant, emit, labelled, viewed

Rule = Callable[[Node, list[Any]], Any]


def interpret(block: Block, rule: Rule, results: dict[Node, Any]) -> None:
    """Give each operation, with the results for its operands, to `rule`."""
    for node in block:
        if is_tracing():
            recorder().origin = node
        args = [results[arg] for arg in node.args]
        if node.op == "when":
            when(args[0], *(partial(interpret, branch, rule, results) for branch in node.blocks))
        elif node.op == "repeat":
            repeat(int(node.blocks[0][0].high) + 1, partial(_interpret_body, node.blocks[0], rule, results))
        else:
            results[node] = result = rule(node, args)
            if node.names and type(result) is Value:
                result.node.names += node.names


def _interpret_body(body: Block, rule: Rule, results: dict[Node, Any], index: Any) -> None:
    results[body[0]] = index
    if type(index) is Value:
        index.node.names = body[0].names
    interpret(body[1:], rule, results)


def rewrite(program: Program, rule: Rule) -> dict[str, Block]:
    functions = {}
    for name, block in program.functions.items():
        with recording() as functions[name]:
            interpret(block, rule, {})
    return functions


def unchanged(node: Node, args: list[Value]) -> Value:
    return emit(node.op, args, node.shape, node.kind, node.detail, (node.low, node.high))


def frozen(program: Program) -> Program:
    """The same program with its weights as constants, which keep their names."""

    def rule(node: Node, args: list[Value]) -> Value:
        if node.op == "load" and node.detail.role == "weights":
            return labelled(constant(node.detail.value), node.detail.name)
        return unchanged(node, args)

    kept = [variable for variable in program.variables if variable.role != "weights"]
    return replace(program, variables=kept, functions=rewrite(program, rule))


def evaluate(program: Program, function: str, memory: dict[str, np.ndarray]) -> None:
    """Run one function of a program in NumPy, on `memory`, which holds each variable by name."""
    real = np.float32 if program.arithmetic == "float32" else np.float64
    dtypes = {"real": real, "int": np.int64, "bool": np.bool_}

    def rule(node: Node, args: list[Any]) -> Any:
        if node.op == "store":
            memory[node.detail.name][args[1] if args[1:] else ...] = args[0]
            return None
        result = memory[node.detail.name] if node.op == "load" else _apply(node, args)
        return np.array(result, dtypes[node.kind]).reshape(node.shape)

    interpret(program.functions[function], rule, {})


def _apply(node: Node, args: list[Any]) -> Any:
    match node.op:
        case "constant" | "literal":
            return np.broadcast_to(node.detail, node.shape)
        case "to_real" | "to_integer":
            return args[0]
        case "view":
            return viewed(args[0], node.shape, node.detail)
        case "take":
            return args[0][args[1]]
        case "interpolate":
            entry, fraction = np.divmod(args[1], 2**INTERPOLATION_BITS)
            below, above = args[0][node.detail + entry], args[0][node.detail + entry + 1]
            return below + round_shift((above - below) * fraction, INTERPOLATION_BITS)
        case "join":
            return np.concatenate(args, node.detail)
        case "reduce":
            return getattr(np, node.detail).reduce(args[0], axis=-1)
        case "round_shift":
            return round_shift(args[0], node.detail)
        case "right_shift":
            return args[0] >> node.detail
    return getattr(np, node.op)(*args)
