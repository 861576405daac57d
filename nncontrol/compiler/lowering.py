"""Turns whole-array operations into scalar loops."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from nncontrol.compiler.fusion import drop_unread, fuse
from nncontrol.compiler.intervals import magnitude
from nncontrol.compiler.loops import Assign, Branch, Expr, Index, Loop, Lowered, Statement, Storage, Subroutine
from nncontrol.compiler.outlining import equalise_results, outlined
from nncontrol.compiler.placement import SUMS, Placement
from nncontrol.compiler.program import Block, Node, Program, Shape, Variable
from nncontrol.compiler.simplify import simplified
from nncontrol.compiler.tables import INTERPOLATION_BITS
from nncontrol.compiler.tidying import tidy

Position = tuple[Index, ...]  # of one element: an index for each axis


def lower(program: Program, *, vectorised: bool) -> Lowered:
    """`vectorised` lays arrays out for a processor with SIMD; without it, they suit one with few registers."""
    if not vectorised:
        program = simplified(program)
        program.functions = {name: outlined(block) for name, block in program.functions.items()}
        equalise_results(list(program.functions.values()))
    lowering = Lowering(program, vectorised)
    functions = {
        name: fuse(drop_unread(lowering.function(block)), vectorised) for name, block in program.functions.items()
    }
    if not vectorised:
        functions = {name: tidy(body) for name, body in functions.items()}
    return Lowered(program, lowering.variables, functions)


@dataclass
class Scope:
    counter: Storage | None = None
    body: list[Statement] = field(default_factory=list)
    computed: dict[tuple[Node, Position], Expr] = field(default_factory=dict)


class Lowering:
    def __init__(self, program: Program, vectorised: bool) -> None:
        self.vectorised = vectorised
        # Half a table of an odd function costs a few instructions: worth it, unless the program is only a forward pass.
        self.halves_tables = not vectorised and any(variable.role == "weights" for variable in program.variables)
        self.variables = {variable: self._storage(variable) for variable in program.variables}
        self.tables: dict[tuple[Shape, str, bytes], Storage] = {}
        self.counters: list[Storage] = []
        self.stored: dict[Node, Storage] = {}
        self.indices: dict[Node, Storage] = {}
        self.scopes: list[Scope] = []  # the current block, then the loops of the statement being written
        self.depth = 0

    def function(self, block: Block) -> list[Statement]:
        self.placement = Placement(block, self.vectorised)
        return self._block(block)

    def _block(self, block: Block) -> list[Statement]:
        outer, body = self.scopes, []
        for node in block:
            if node in self.placement.stored:
                self.scopes = [Scope()]
                self._statement(node)
                body += self.scopes[0].body
        self.scopes = outer
        return body

    def _statement(self, node: Node) -> None:
        if node.op == "when":
            condition = self._element(node.args[0], ())
            then, otherwise = (self._block(block) for block in node.blocks)
            self.scopes[0].body.append(Branch(condition, then, otherwise))
        elif node.op == "call":
            arguments = {each: self._argument(each) for each in reversed(self.placement.arguments[node])}
            inside = {each: argument.target.detail[0] for each, argument in arguments.items()}
            outside, self.stored = self.stored, self.stored | inside
            body, results = self._block(node.blocks[0]), [self.stored[each] for each in node.args]
            self.scopes[0].body.append(Subroutine(node.call, list(arguments.values()), body, results))
            self.stored = {each: storage for each, storage in self.stored.items() if each not in inside} | outside
        elif node.op == "repeat":
            index = node.blocks[0][0]
            with self._loop(int(index.high) + 1, always=True) as counter:
                self.indices[index] = counter.terms[0][0]
                self.scopes[-1].body += self._block(node.blocks[0])
        elif node.op == "store":
            row = tuple(self._index(arg, ()) for arg in node.args[1:])
            with self._loops(node.args[0].shape) as at:
                self._assign(_cell(self.variables[node.detail], row + at), self._element(node.args[0], at))
        else:
            self.stored[node] = self._store_result(node)

    def _argument(self, node: Node) -> Assign:
        """A number is handed over as its value, and an array as its first element."""
        axes = range(len(node.shape))
        first, formal = self._element(node, tuple(Index() for _ in axes)), self._storage(node)
        if node.size > 1:
            steps = [self._element(node, tuple(Index(int(i == axis)) for i in axes)).detail[1] for axis in axes]
            strides = tuple(step.offset - first.detail[1].offset for step in steps)
            formal = replace(formal, low=first.detail[0].low, high=first.detail[0].high, strides=strides)
        formal.is_argument = True
        return Assign(formal.at(), first)

    def _store_result(self, node: Node) -> Storage:
        result = self._storage(node)
        if node.op == "join":
            start = 0
            for part in node.args:
                with self._loops(part.shape) as at:
                    moved = tuple(i.plus(Index(start)) if axis == node.detail else i for axis, i in enumerate(at))
                    self._assign(_cell(result, moved), self._element(part, at))
                start += part.shape[node.detail]
        elif self._runs_along_result(node):
            with self._loops(node.shape) as at:
                self._assign(_cell(result, at), self._term(node, at, Index()))
            with self._loop(node.args[0].shape[-1] - 1) as k, self._loops(node.shape) as at:
                self._accumulate(_cell(result, at), "add", self._term(node, at, k.plus(Index(1))))
        else:
            with self._loops(node.shape) as at:
                self._assign(_cell(result, at), self._compute(node, at))
        return result

    def _element(self, node: Node, at: Position) -> Expr:
        """One element of a node, as an expression that may rest on statements written just now."""
        at = tuple(Index() if n == 1 else at[axis] for axis, n in enumerate(node.shape, -len(node.shape)))
        for scope in self.scopes:
            if (node, at) in scope.computed:
                return scope.computed[node, at]
        expr = _cell(self.stored[node], at) if node in self.stored else self._compute(node, at)
        scope = self._outermost_scope(expr) if expr.op == "element" else self.scopes[-1]
        shared = node not in self.stored and expr.args and len(self.placement.uses[node]) > 1
        if shared or scope is not self.scopes[-1]:
            local = Storage(node.kind, node.low, node.high, node=node, fraction_bits=node.fraction_bits).at()
            scope.body.append(Assign(local, expr))
            expr = scope.computed[node, at] = local
        return expr

    def _outermost_scope(self, element: Expr) -> Scope:
        """Where to read an element: outside the loops that do not move it, since aliasing stops a compiler."""
        storage, index = element.detail
        moving = {counter for counter, _ in index.terms}
        in_register = storage.is_temporary and storage.size == 1
        inlined = storage.values is not None and not storage.shape and not self.vectorised
        if in_register or inlined or not all(counter.name for counter in moving):
            return self.scopes[-1]
        return next((scope for scope in reversed(self.scopes) if scope.counter in moving), self.scopes[0])

    def _compute(self, node: Node, at: Position) -> Expr:
        match node.op:
            case "literal":
                return Expr("literal", (), node.kind, node.low, node.high, node.detail.item(), node)
            case "index":
                return self.indices[node].at()._replace(low=node.low, high=node.high)
            case "constant":
                return _cell(self._constant(node), at)
            case "load":
                return _cell(self.variables[node.detail], at)
            case "view":
                axes = [Index(s) if axis is None else at[axis].times(n).plus(Index(s)) for s, n, axis in node.detail]
                return self._element(node.args[0], tuple(axes))
            case "take":
                table, index = node.args
                return self._element(table, (self._index(index, at), *at[len(index.shape) :]))
            case "interpolate":
                return self._interpolate(node, at)
            case op if op in SUMS:
                return self._sum(node, at)
        args = tuple(self._element(arg, at) for arg in node.args)
        return Expr(node.op, args, node.kind, node.low, node.high, node.detail)

    def _interpolate(self, node: Node, at: Position) -> Expr:
        entries, position = node.args[0].detail, self._element(node.args[1], at)
        if self.halves_tables and np.array_equal(entries, -entries[::-1]) and 2 * node.detail + 1 == len(entries):
            half = np.append(entries[node.detail :], entries[-1])  # the lowest position looks one entry further
            table = self._constant(replace(node.args[0], shape=half.shape, detail=half))
            return Expr("interpolate_odd", (table.at(), position), "int", node.low, node.high)
        table = self._constant(node.args[0])
        if not self.vectorised:
            return Expr("interpolate", (table.at(Index(node.detail)), position), "int", node.low, node.high)

        def int32(op: str, *args: Expr, detail: int | None = None) -> Expr:
            return Expr(op, args, "int", -(2**31), 2**31 - 1, detail)

        position = self._local(position)
        entry = Index(
            node.detail, ((self._local(int32("right_shift", position, detail=INTERPOLATION_BITS)).detail[0], 1),)
        )
        below, fraction = (
            table.at(entry),
            int32("bitwise_and", position, int32("literal", detail=2**INTERPOLATION_BITS - 1)),
        )
        rise = int32("multiply", int32("subtract", table.at(entry.plus(Index(1))), below), fraction)
        return int32("add", below, int32("round_shift", rise, detail=INTERPOLATION_BITS))._replace(
            low=node.low, high=node.high
        )

    def _local(self, expr: Expr, node: Node | None = None) -> Expr:
        self._assign(local := Storage(expr.kind, expr.low, expr.high, node=node).at(), expr)
        return local

    def _sum(self, node: Node, at: Position) -> Expr:
        op, count = node.detail or "add", node.args[0].shape[-1]
        if count == 1:
            return self._term(node, at, Index())
        total = Storage(node.kind, min(node.low, 0), max(node.high, 0), node=node, fraction_bits=node.fraction_bits)
        zero = Expr("literal", (), node.kind, 0, 0, 0)
        self._assign(total.at(), zero if op == "add" else self._term(node, at, Index()))
        with self._loop(count) as k:
            self._accumulate(total.at(), op, self._term(node, at, k))
        return total.at()

    def _term(self, node: Node, at: Position, k: Index) -> Expr:
        rows = len(node.args[0].shape) - 1
        a = self._element(node.args[0], (*at[:rows], k))
        if node.op == "reduce":
            return a
        b = self._element(node.args[1], (k, *at[rows:]))
        if (a.op, a.detail) == ("literal", 1):
            return b
        reach = min(magnitude(node), max(-a.low, a.high) * max(-b.low, b.high))
        return Expr("multiply", (a, b), node.kind, -reach, reach)

    def _runs_along_result(self, node: Node) -> bool:
        """Whether a matrix-vector product is best done a whole column at a time."""
        if node.op != "matmul" or len(node.shape) != 1 or node.size == 1 or not self.vectorised:
            return False
        side = len(node.args[1].shape) - 1
        return self._contiguous_axis(node.args[side]) == side

    def _contiguous_axis(self, matrix: Node) -> int | None:
        if matrix not in self.stored and matrix.args and len(matrix.args[0].shape) == 2:
            inner = self._contiguous_axis(matrix.args[0])
            return matrix.detail[inner][2] if matrix.op == "view" and inner is not None else inner
        return 0 if self._by_columns(matrix.shape) else 1

    def _by_columns(self, shape: Shape) -> bool:
        return self.vectorised and len(shape) == 2 and shape[0] >= shape[1]

    def _index(self, node: Node, at: Position) -> Index:
        expr = self._element(node, at)
        if expr.op == "literal":
            return Index(expr.detail)
        if expr.op != "element" or not expr.detail[0].is_temporary or expr.detail[0].size > 1:
            expr = self._local(expr, node)
        return Index(0, ((expr.detail[0], 1),))

    def _storage(self, of: Node | Variable) -> Storage:
        shape = of.shape
        strides = (1,) * len(shape) if len(shape) < 2 else (1, shape[0]) if self._by_columns(shape) else (shape[1], 1)
        if isinstance(of, Variable):
            return Storage(of.kind, of.low, of.high, shape, strides, of, fraction_bits=of.fraction_bits)
        return Storage(of.kind, of.low, of.high, shape, strides, node=of, fraction_bits=of.fraction_bits)

    def _constant(self, node: Node) -> Storage:
        storage = self.stored.get(node) or self._storage(node)
        storage.values = np.asarray(node.detail)
        if node.size > 1 and not self.vectorised:  # in a simulation, equal parameters may differ in the next run
            storage = self.tables.setdefault((node.shape, node.kind, storage.values.tobytes()), storage)
        self.stored[node] = storage
        return storage

    def _assign(self, target: Expr, value: Expr) -> None:
        self.scopes[-1].body.append(Assign(target, value))

    def _accumulate(self, total: Expr, op: str, term: Expr) -> None:
        self._assign(total, Expr(op, (total, term), total.kind, total.low, total.high))

    @contextmanager
    def _loop(self, count: int, always: bool = False) -> Iterator[Index]:
        if count == 1 and not always:
            yield Index()
            return
        if self.depth == len(self.counters):  # one counter for each depth, so that like loops can be fused
            self.counters.append(
                Storage("int", 0, 2**22, name="ijk"[self.depth] if self.depth < 3 else f"i{self.depth}")
            )
        counter = self.counters[self.depth]
        self.scopes.append(Scope(counter))
        self.depth += 1
        yield Index(0, ((counter, 1),))
        self.depth -= 1
        body = self.scopes.pop().body
        if count:
            self.scopes[-1].body.append(Loop(counter, count, body))

    @contextmanager
    def _loops(self, shape: Shape) -> Iterator[Position]:
        order = -1 if self._by_columns(shape) else 1
        with ExitStack() as loops:
            yield tuple([loops.enter_context(self._loop(count)) for count in shape[::order]][::order])


def _cell(storage: Storage, at: Position) -> Expr:
    index = Index()
    for i, stride, length in zip(at, storage.strides, storage.shape, strict=True):
        index = index.plus(i.times(stride)) if length > 1 else index
    return storage.at(index)
