"""The cycles that a function takes on a microcontroller, estimated from its operations alone.

cycles.toml holds the price of each kind of work; benchmarks/cycles.py fits it. docs/cycles.md has the assumptions.
"""

import functools
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from nncontrol.compiler.intervals import is_long, magnitude
from nncontrol.compiler.loops import HOT
from nncontrol.compiler.outlining import outlined
from nncontrol.compiler.placement import Placement
from nncontrol.compiler.program import Block, Node, Program
from nncontrol.compiler.simplify import simplified

PRICES = Path(__file__).with_name("cycles.toml")
LONGEST_UNROLLED = 3  # turns of an inner loop, when building for size
CHOICES = ("minimum", "maximum", "absolute", "where")
COMPARISONS = ("less", "less_equal", "equal", "not_equal", "minimum", "maximum")


def cycles(program: Program, function: str, target: str) -> int:
    """The worst case of one function of a program in fixed point or float32."""
    return round(_total(work(program, function, target), prices()[target]))


@functools.cache
def prices() -> dict[str, dict[str, float]]:
    return tomllib.loads(PRICES.read_text(encoding="utf-8"))


def work(program: Program, function: str, target: str) -> Counter[str]:
    """How much of each kind of work lies on the function's slowest path."""
    block = simplified(replace(program, functions={function: program.functions[function]})).functions[function]
    block = outlined(block)
    return _slowest(block, Placement(block, vectorised=False).stored, prices()[target]) + Counter(call=1)


def _total(counts: Counter[str], price: dict[str, float]) -> float:
    return sum(count * price[kind] for kind, count in counts.items())


def _slowest(block: Block, stored: set[Node], price: dict[str, float]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for node in block:
        if node.op == "when":
            counts += max(
                (_slowest(branch, stored, price) for branch in node.blocks), key=lambda way: _total(way, price)
            )
            counts["choice"] += 1
        elif node.op == "call":
            counts += _slowest(node.blocks[0], stored, price) + Counter(function=1)
        elif node.op == "repeat":
            for kind, count in (_slowest(node.blocks[0], stored, price) + Counter(turn=1)).items():
                counts[kind] += count * (int(node.blocks[0][0].high) + 1)
        elif node.op != "view" and (node.args or node in stored):
            for kind, count in _work_of(node, stored):
                counts[kind] += count
    return counts


def _work_of(node: Node, stored: set[Node]) -> Iterator[tuple[str, int]]:
    result = node.args[0] if node.op == "store" else node
    terms = node.args[0].shape[-1] if node.op in ("matmul", "reduce") else 1
    count = result.size * terms
    for arg in node.args[: {"store": 1, "take": 1, "interpolate": 0}.get(node.op)]:
        if _is_in_memory(arg, stored):
            yield "read", arg.size if node.op == "join" else count
    if node.op == "store" or (node in stored and node.size > 1):
        yield "write", result.size
        if result.size > 1:  # short inner loops are unrolled
            yield "turn", max(result.shape) if min(result.shape) == 1 else result.shape[0]
    row = terms if result.size > 1 else 0
    if max(row, result.shape[1] if node.op == "store" and result.shape[1:] else 0) > LONGEST_UNROLLED:
        yield "inner_turn", count
    if terms > 1 and result.size == 1:
        yield "turn", terms
    if node.op not in ("store", "join", "take", "load"):
        for kind, times in _arithmetic(node, count):
            yield kind, count * times
            if kind in ("long_product", "long_term") and count > 1:  # these loops stay rolled, and short of registers
                yield "long_turn", count


def _is_in_memory(node: Node, stored: set[Node]) -> bool:
    while node.op == "view":
        node = node.args[0]
    return node.op == "load" or (node.size > 1 and (node.op == "constant" or node in stored))


def _arithmetic(node: Node, count: int) -> Iterator[tuple[str, int]]:
    op = node.detail if node.op == "reduce" else node.op
    if node.kind == "real" or node.args[0].kind == "real":
        yield _float_kind(node, op, count), 1
    elif op in ("multiply", "matmul"):
        yield _product_kind(node), 1
    elif op in ("floor_divide", "interpolate"):
        yield {"interpolate": "table"}.get(op, "long_division" if is_long(node.args[0]) else "division"), 1
    elif op == "round_shift" and node.args[0].op == "multiply" and is_long(node.args[0]):
        yield "rounded_product", 1
    elif is_long(node) or any(map(is_long, node.args)):
        yield "long_sum", 1
    elif op in ("round_shift", "right_shift"):
        yield from (("shift" if op == "round_shift" else "truncation", 1), ("shifted_bit", node.detail % 8))
    elif op == "clip":
        low, high = node.args[1].low, node.args[2].high
        yield "saturation" if low == -high - 1 else "clip", 1
    elif op != "to_integer":
        yield "choice" if op in CHOICES or node.kind == "bool" else "sum", 1


def _product_kind(node: Node) -> str:
    a, b = node.args
    if node.op == "multiply" and any(arg.op == "literal" and int(arg.low).bit_count() == 1 for arg in node.args):
        return "long_sum" if is_long(node) else "scaling"
    if magnitude(a) * magnitude(b) >= 2**31 and is_long(node):
        is_short = min(magnitude(a), magnitude(b)) <= 2**15
        return "long_term" if node.op == "matmul" else "short_product" if is_short else "long_product"
    if node.op == "multiply":
        return "product"
    return "wide_term" if is_long(node) else "table_term" if "constant" in (a.op, b.op) else "term"


def _float_kind(node: Node, op: str, count: int) -> str:
    if op == "clip":
        return "float_limit" if count >= HOT and node.args[1].low == -node.args[2].high else "float_clip"
    if op in COMPARISONS or op == "absolute":
        return "float_comparison"
    kinds = {"multiply": "float_product", "matmul": "float_term", "divide": "float_division", "where": "choice"}
    return kinds.get(op, "sum" if op == "negative" else "float_conversion" if op.startswith("to_") else "float_sum")
