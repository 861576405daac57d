"""Trades speed for precision in fixed point."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nncontrol.compiler.floating import tanh
from nncontrol.compiler.interpreter import rewrite, unchanged
from nncontrol.compiler.program import Node, Program


def widened(program: Program) -> Program:
    """The same program with nothing narrowed to 16 bits, and with tanh worked out where it was looked up."""
    return replace(program, functions=rewrite(program, _rule))


def _rule(node: Node, args: list[Any]) -> Any:
    if node.op == "narrow":
        return np.clip(args[0], -node.detail, node.detail) if node.detail < math.inf else args[0]
    if node.op == "tanh":  # the clips tell the intervals what is known, which saves bits
        half = np.clip(tanh(args[0] / 2, halvings=0), -1.0, 1.0)
        return np.clip(2 * half / (1 + half * half), -1.0, 1.0)
    return unchanged(node, args)
