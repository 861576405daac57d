"""Decides which results are stored, and which are computed where they are used."""

from collections import defaultdict
from typing import NamedTuple

from nncontrol.compiler.intervals import is_long
from nncontrol.compiler.program import Block, Node, base_of, walk

FREE = ("constant", "literal", "view", "load", "index")  # reading one costs no more than reading a stored copy
SUMS = ("matmul", "reduce")
DEEPEST = 12  # operations within one another in one expression


class Use(NamedTuple):
    root: Node  # the stored result whose loop reads the value
    aligned: bool  # it is read only at the element being written
    repeated: bool  # an element is read more than once


class Placement:
    """A value is stored when several loops need it, or one needs it repeatedly; a weight update is then one loop."""

    def __init__(self, block: Block, vectorised: bool) -> None:
        self.vectorised = vectorised
        self.nodes = list(walk(block))
        self.position = {node: i for i, node in enumerate(self.nodes)}
        self.home = {node: inner for outer in self.nodes for inner in outer.blocks for node in inner}
        self.calls: dict[Node, tuple[Node, ...]] = defaultdict(tuple)  # that each node is in, the outermost first
        for call in (node for node in self.nodes if node.op == "call"):
            for node in walk(call.blocks[0]):
                self.calls[node] += (call,)
        self.arguments: dict[Node, dict[Node, None]] = defaultdict(dict)  # what each call is handed
        self.results = {result for node in self.nodes if node.op == "call" for result in node.args}
        self.depth: dict[Node, int] = {}
        self.stores = [node for node in self.nodes if node.op == "store"]
        self.repeats = [(self.position[node], self._end(node)) for node in self.nodes if node.op == "repeat"]
        self.uses: dict[Node, list[Use]] = defaultdict(list)
        self.stored: set[Node] = set()
        for node in reversed(self.nodes):
            if self._must_store(node):
                self.stored.add(node)
            self._use_operands(node)

    def _must_store(self, node: Node) -> bool:
        uses = self.uses[node]
        if node.op == "load":
            return any(self._overwritten_before(node, use) for use in uses)
        if node.op in FREE or node in self.results:
            return node in self.results
        if node.op in ("store", "when", "repeat", "call", "join") or (node.op in SUMS and self.vectorised):
            return True
        root = uses[0].root
        if any(use.repeated or use.root is not root for use in uses) or self.home.get(node) is not self.home.get(root):
            return True
        if node.size > 1 or len(uses) > 1 or is_long(node):
            return node.size == 1 and len(uses) > 1
        is_named = any(name.scope is node.call and not name.is_rescaled for name in node.names)
        return (is_named and not self.vectorised) or self.depth[node] > DEEPEST

    def _use_operands(self, node: Node) -> None:
        uses = [Use(node, True, False)] if node in self.stored else self.uses[node]
        if node.op not in FREE:  # computed once for each element, however often it is used
            uses = [Use(uses[0].root, all(use.aligned for use in uses), False)]
        size = node.args[0].size if node.op == "store" else node.size
        for i, arg in enumerate(node.args):
            moved = node.op in ("view", "join", "take", *SUMS) or arg.size < size
            if node.op == "matmul":
                repeated = node.args[1 - i].size > node.args[0].shape[-1]
            else:
                repeated = (node.op in ("take", "interpolate") and i == 0) or (node.op != "join" and arg.size < size)
            self.depth[arg] = 1 if node in self.stored else self.depth.get(node, 0) + 1
            for root, aligned, again in uses:
                if call := self._handed_to(arg, root):
                    self.uses[arg] += [] if arg in self.arguments[call] else [Use(call, False, arg.size > 1)]
                    self.arguments[call][arg] = None
                else:
                    self.uses[arg].append(Use(root, aligned and not moved, again or repeated))

    def _handed_to(self, node: Node, root: Node) -> Node | None:
        """The call that takes `node` as an argument on its way to `root`. A constant needs no handing over."""
        if not self.calls[root] or base_of(node).op in ("constant", "literal") or node.size > base_of(node).size == 1:
            return None
        return next((call for call in self.calls[root] if call not in self.calls[node]), None)

    def _overwritten_before(self, load: Node, use: Use) -> bool:
        start, end = self.position[load], self.position[use.root]
        if use.root.op == "call" and use.repeated:  # it reads the array in place, for as long as it runs
            end = self._end(use.root) + 1
        end = max([end, *(last + 1 for first, last in self.repeats if start < first < end <= last)])
        in_place = use.aligned and len(use.root.args) == 1
        return any(
            start < self.position[store] < end or (store is use.root and not in_place and store.args[0].size > 1)
            for store in self.stores
            if store.detail is load.detail
        )

    def _end(self, node: Node) -> int:
        return self.position[node] + sum(1 for _ in walk(node.blocks[0]))
