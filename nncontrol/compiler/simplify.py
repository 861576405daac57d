"""Uses what only firmware knows, the value of every constant, to do less work for exactly the same results."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from nncontrol.compiler.intervals import Affine, Interval, affine, bounds, is_long
from nncontrol.compiler.outlining import choose_functions
from nncontrol.compiler.program import (
    Block,
    Call,
    Kind,
    Name,
    Node,
    Parameter,
    Program,
    Variable,
    lineage,
    moved,
    prune,
    walk,
)

NEVER_SHARED = ("constant", "literal", "load", "logical_not", "negative", "to_integer", "to_real")
NEVER_HANDED_OVER = ("absolute", "round_shift", "right_shift")  # they cost no more than an argument does
NEEDS_SHAPES = ("store", "join", "matmul", "reduce", "take", "view")
MOST_SHARED = 8  # elements of a rounded copy
MOST_TERMS = 4  # of an affine form


def simplified(program: Program) -> Program:
    """In the result, each operation's `call` and the scope of each name is a function of the C."""
    return replace(program, functions={name: Simplifier(program, name).result() for name in program.functions})


class Simplifier:
    def __init__(self, program: Program, function: str) -> None:
        self.source = source = program.functions[function]
        self.functions = choose_functions(source, program)
        self.new: dict[Node, Node] = {}
        self.first: dict[Node, Node] = {}  # the earliest node that is sure to have the same value
        self.written: dict[Variable, Node] = {}  # the last store that may have changed each variable
        self.forms: dict[Node, Affine] = {}
        self.truths: dict[Node, int] = {}  # the conditions that the enclosing branches have settled
        self.roundings: dict[Node, list[Node]] = defaultdict(list)  # of each 64-bit result
        for node in walk(source):
            if node.op == "round_shift" and is_long(node.args[0]):
                self.roundings[node.args[0]].append(node)
        self.block: Block = []

    def result(self) -> Block:
        result = self._block(self.source, {}, {})
        prune(result, set())
        return result

    def _block(self, block: Block, seen: dict[Any, Node], truths: dict[Node, int]) -> Block:
        outer, self.block, self.truths = (self.block, self.truths), [], self.truths | truths
        for old in block:
            if old not in self.new:
                self._add(old, old.call, seen)
            for rounding in self.roundings.get(old, ()):  # at once, so that 64 bits do not pass between functions
                self._add(rounding, old.call, seen)
        result, (self.block, self.truths) = self.block, outer
        return result

    def _add(self, old: Node, call: Call | None, seen: dict[Any, Node]) -> None:
        node = replace(old, call=self.functions[call], names=())
        node.args = tuple(self._operand(arg, node) for arg in old.args)
        if old.op == "repeat":
            self.written |= {inner.detail: old for inner in walk(old.blocks[0]) if inner.op == "store"}
            node.detail = (self._block(old.blocks[0], dict(seen), {}),)
        elif old.op == "when":
            ways = zip(old.blocks, (1, 0), strict=True)
            node.detail = tuple(self._block(way, dict(seen), self._implied(node.args[0], truth)) for way, truth in ways)
        elif old.op == "store":
            self.written[node.detail] = node
        names = tuple(map(self._scoped, sorted(old.names, key=self._is_inlined)))
        if node.op in ("store", "when", "repeat", "index"):
            self.block.append(self.first.setdefault(node, node))
        else:
            node = self._once(self._cheaper(node), names, seen)
        node.names += names
        self.new[old] = node

    def _scoped(self, name: Name) -> Name:
        return name._replace(scope=self.functions.get(name.scope)) if isinstance(name.scope, Call) else name

    def _is_inlined(self, name: Name) -> bool:
        return isinstance(name.scope, Call) and self.functions.get(name.scope) is self.functions.get(name.scope.parent)

    def _implied(self, condition: Node, truth: int) -> dict[Node, int]:
        truths = {self.first.get(condition, condition): truth}
        if condition.op in ("logical_not", "logical_and" if truth else "logical_or"):
            for arg in condition.args:
                truths |= self._implied(arg, truth ^ (condition.op == "logical_not"))
        return truths

    def _operand(self, old: Node, user: Node) -> Node:
        """An array of one element stands for a number, and a number for it, except where its shape matters."""
        node = self.new[old]
        if (truth := self.truths.get(self.first.get(node, node))) is not None:
            node = self._literal(truth, user, "bool")
        if node.shape != old.shape and user.op in NEEDS_SHAPES:
            axes = ((0, 1, None),) * len(node.shape)
            self.block.append(replace(node, op="view", args=(node,), shape=old.shape, detail=axes, call=user.call))
            self.first[self.block[-1]] = self.first.get(node, node)
            return self.block[-1]
        return node

    def _literal(self, value: int, user: Node, kind: Kind = "int") -> Node:
        node = Node("literal", (), (), kind, value, value, np.array(value), user.line, user.call)
        self.block.append(self.first.setdefault(node, node))
        return node

    def _once(self, node: Node, names: tuple[Name, ...], seen: dict[Any, Node]) -> Node:
        """Share numbers. A shared array would have to be stored, which takes RAM."""
        if node in self.first:
            return node
        if node.op in ("constant", "literal"):
            detail: Any = np.asarray(node.detail).tobytes(), *(n.scope for n in names if type(n.scope) is Parameter)
        else:
            detail = (node.detail, self.written.get(node.detail)) if node.op == "load" else node.detail
        key = (node.op, node.size > 1 and node.shape, node.kind, detail, *(self.first.get(a, a) for a in node.args))
        earlier = seen.get(key, node)
        self.first[node] = self.first.get(earlier, earlier)
        if earlier is not node and _is_worth_sharing(node) and _made_available(earlier, node.call):
            return earlier
        seen[key] = node
        self.block.append(node)
        return node

    def _cheaper(self, node: Node) -> Node:
        if node.kind != "real" and not any(arg.kind == "real" for arg in node.args):
            self._tighten(node)
            if node.low == node.high and node.op != "load" and not _is_negated_parameter(node):
                node.op, node.args, node.detail = "literal", (), np.array(node.low)
                return node
        same = _unchanged_operand(node)
        if same is not None and (same.shape == node.shape or node.size == 1):
            return same
        if same is not None and same.size == 1:
            node.op, node.args, node.detail = "view", (same,), ((0, 1, None),) * len(same.shape)
        elif node.op == "clip" and node.kind == "int" and node.size == 1:
            x, low, high = node.args
            if low.high <= x.low or max(x.high, low.high) <= high.low:
                node.op, node.args = ("minimum", (x, high)) if low.high <= x.low else ("maximum", (x, low))
        elif node.op == "round_shift" and node.args[0].op == "multiply" and is_long(node.args[0]):
            return self._short_product(node)
        return node

    def _tighten(self, node: Node) -> None:
        if node.op == "constant" and node.size:
            node.low, node.high = int(node.detail.min()), int(node.detail.max())
        elif node.op == "literal" and node.kind == "bool":
            node.low = node.high = int(node.detail)
        elif node.args:
            low, high = _verdict(node) if node.kind == "bool" else bounds(node.op, node.args, node.kind, node.detail)
            node.low, node.high = max(node.low, low), min(node.high, high)
            forms = [self.forms.get(arg) or Affine({self.first.get(arg, arg): 1.0}) for arg in node.args]
            if node.kind == "int" and (form := affine(node, forms)) and len(form.weights) <= MOST_TERMS:
                self.forms[node], (low, high) = form, form.bounds()
                node.low, node.high = max(node.low, low), min(node.high, high)

    def _short_product(self, node: Node) -> Node:
        """A rounded product with a constant of few bits, such as 7/8 or 3.5, needs no 64-bit multiplication."""
        x, constant = sorted(node.args[0].args, key=lambda arg: arg.op == "literal")
        if constant.op != "literal" or x.size != node.size or constant.low <= 0:
            return node
        zeros = min((int(constant.low) & -int(constant.low)).bit_length() - 1, node.detail)
        factor, bits = int(constant.low) >> zeros, node.detail - zeros
        made: Block = []

        def emit(op: str, *args: Node | int, detail: Any = None) -> Node:
            operands = tuple(arg if isinstance(arg, Node) else self._literal(arg, node) for arg in args)
            made.append(
                Node(
                    op, operands, node.shape, "int", *bounds(op, operands, "int", detail), detail, node.line, node.call
                )
            )
            return made[-1]

        def rounded(value: Node, by: int) -> Node:
            return emit("round_shift", value, detail=by) if by else value

        result = emit("multiply", x, factor) if factor > 1 else x
        if result is not x and constant.fraction_bits is not None:
            result.args[1].fraction_bits, result.args[1].names = (
                constant.fraction_bits - zeros,
                moved(constant.names, -zeros),
            )
        shorter = rounded(result, bits)
        if is_long(result) and 1 in ((factor - 1).bit_count(), (factor + 1).bit_count()):
            power = (factor + 1).bit_length() - 1 if (factor + 1).bit_count() == 1 else factor.bit_length() - 1
            start, rest = len(made), x if factor > 2**power else emit("negative", x)
            if bits > power:
                result = rounded(emit("add", x, emit("right_shift", rest, detail=power)), bits - power)
            else:
                result = emit(
                    "add", emit("multiply", x, 2 ** (power - bits)) if power > bits else x, rounded(rest, bits)
                )
            shorter = shorter if any(map(is_long, made[start:])) else result
        self.block += [self.first.setdefault(part, part) for part in made if part is not shorter]
        if shorter is not x:
            shorter.low, shorter.high, shorter.fraction_bits = node.low, node.high, node.fraction_bits
            if node in self.forms:
                self.forms[shorter] = self.forms[node]
        return shorter


def _is_worth_sharing(node: Node) -> bool:
    is_doubling = node.op == "multiply" and any(arg.op == "literal" and arg.fraction_bits is None for arg in node.args)
    is_small = node.size == 1 or (node.op == "round_shift" and node.size <= MOST_SHARED)
    return is_small and node.op not in NEVER_SHARED and not is_doubling and not is_long(node)


def _made_available(node: Node, function: Call | None) -> bool:
    """Whether `function` can be given the result. One made in an earlier function moves to the caller of both."""
    callers = lineage(function)
    if node.size > 1 or (node.op in NEVER_HANDED_OVER and not is_long(node.args[0])):
        return node.call is function
    if node.call is None or node.call in callers:
        return True
    common = next((call for call in lineage(node.call) if call in callers), None)
    left = [call for call in lineage(node.call) if call not in callers][-1]
    if any(left in lineage(arg.call) and arg.op not in ("constant", "literal") for arg in node.args):
        return False
    node.call = common
    return True


def _is_negated_parameter(node: Node) -> bool:
    return node.op == "negative" and any(type(name.scope) is Parameter for name in node.args[0].names)


def _verdict(node: Node) -> Interval:
    """The bounds of a condition. A C compiler warns of a comparison that can go only one way."""
    if node.op in ("logical_and", "logical_or"):
        combine = min if node.op == "logical_and" else max
        return combine(arg.low for arg in node.args), combine(arg.high for arg in node.args)
    if node.op == "logical_not":
        return 1 - node.args[0].high, 1 - node.args[0].low
    if node.op not in ("less", "less_equal", "equal", "not_equal"):
        return 0, 1
    a, b = node.args
    low, high = (0, 0) if a is b else (a.low - b.high, a.high - b.low)
    answers = [int(getattr(np, node.op)(np.sign(float(gap)), 0)) for gap in (low, high, min(max(low, 0), high))]
    return min(answers), max(answers)


def _unchanged_operand(node: Node) -> Node | None:
    match node.op, node.args:
        case "view" | "reduce", (a,) if a.size == node.size == 1:
            return a.args[0] if a.op == "view" and a.args[0].size == 1 else a
        case _ if any(arg.kind == "real" for arg in node.args) and node.op != "where":
            return None
        case "where", (condition, a, b) if condition.low == condition.high:
            return a if condition.low else b
        case "multiply" | "add" | "logical_and" | "logical_or", (a, b):
            identity = int(node.op in ("multiply", "logical_and"))
            return b if a.low == a.high == identity else a if b.low == b.high == identity else None
        case "subtract", (a, b) if b.low == b.high == 0:
            return a
        case "clip", (a, low, high) if low.high <= a.low and a.high <= high.low:
            return a
        case "minimum" | "maximum", (a, b) if a.high <= b.low or b.high <= a.low:
            return a if (a.high <= b.low) == (node.op == "minimum") else b
        case "equal", (number, one) if one.low == one.high == 1 and number.op == "to_integer":
            return number.args[0] if number.args[0].kind == "bool" else None
        case "less", (zero, number) if zero.low == zero.high == 0 and number.op == "to_integer":  # np.all and np.any
            return number.args[0] if number.args[0].kind == "bool" else None
    return None
