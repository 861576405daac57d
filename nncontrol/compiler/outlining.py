"""Chooses the Python calls that become C functions, and gathers their operations."""

from collections import Counter, defaultdict
from dataclasses import replace

from nncontrol.compiler.program import Block, Call, Node, Program, base_of, lineage, walk

FEWEST_LINES, FEWEST_OPERATIONS = 3, 24  # a call with fewer of both is written out where it is made


def choose_functions(block: Block, program: Program) -> dict[Call | None, Call | None]:
    """The function in which each call's operations go. None is the outermost."""
    nodes = [node for node in walk(block) if node.args]
    within = Counter(call for node in nodes for call in lineage(node.call))
    inlined = {call for call, count in within.items() if count == len(nodes) or not call.function}
    lines: dict[Call | None, set[object]] = defaultdict(set)
    operations: Counter[Call | None] = Counter(node.call for node in nodes if node.op != "view")
    fusing = _called_once(program) - {call for node in nodes if node.op == "store" for call in lineage(node.call)}
    for node in nodes:
        lines[node.call].add(node.line)
        for arg in (arg for arg in map(base_of, node.args) if arg.args and arg.size > 1):
            makers, users = {*lineage(arg.call)}, {*lineage(node.call)}
            # To hand a matrix over would take its RAM, and a vector's loop is better joined to the one that uses it.
            inlined |= makers ^ users if max(arg.shape) < arg.size else (makers - users) & fusing
    calls = dict.fromkeys(call for node in walk(block) for call in lineage(node.call)[::-1])  # callers first
    for call in reversed(calls):
        if len(lines[call]) < FEWEST_LINES and operations[call] < FEWEST_OPERATIONS:
            inlined.add(call)
        lines[call.parent] |= lines[call] if call in inlined else {call}
        operations[call.parent] += operations[call] if call in inlined else 1
    functions: dict[Call | None, Call | None] = {None: None}
    for call in calls:
        functions[call] = functions[call.parent] if call in inlined else replace(call, parent=functions[call.parent])
    return functions


def _called_once(program: Program) -> set[Call]:
    nodes = (node for block in program.functions.values() for node in walk(block))
    calls = {call for innermost in {node.call for node in nodes} for call in lineage(innermost)}
    counts = Counter((call.owner, call.function) for call in calls)
    return {call for call in calls if counts[call.owner, call.function] == 1}


def outlined(block: Block, function: Call | None = None) -> Block:
    """The block with a `call` for each function. It comes after any operation that was moved out of that function."""
    depth = len(lineage(function))
    inner = {node: lineage(node.call)[: -depth or None] for node in block}
    last = {call: node for node in block for call in inner[node]}
    bodies: dict[Call | None, Block] = defaultdict(list)
    for node in block:
        if node.blocks:
            node.detail = tuple(outlined(nested, node.call) for nested in node.blocks)
        bodies[node.call if inner[node] else function].append(node)
        for call in inner[node]:
            if last[call] is node:
                bodies[call.parent].append(Node("call", (), (), "bool", 0, 1, (bodies[call],), node.line, call))
    return bodies[function]


def equalise_results(blocks: list[Block]) -> None:
    """Make calls that do the same work give the same arrays, wanted or not, so that they can be one function."""
    alike: dict[object, list[tuple[Node, list[Node]]]] = defaultdict(list)
    uses = Counter(base_of(arg) for block in blocks for node in walk(block) if node.op != "view" for arg in node.args)
    for call in (node for block in blocks for node in walk(block) if node.op == "call"):
        nodes = [node for node in walk(call.blocks[0]) if node.args and node.op != "view"]
        alike[tuple((node.op, node.shape, node.line) for node in nodes)].append((call, nodes))
    for calls in alike.values():
        leaving: set[int] = set()
        for _, nodes in calls:
            inside = Counter(base_of(arg) for node in nodes for arg in node.args)
            leaving |= {i for i, node in enumerate(nodes) if node.size > 1 and inside[node] < uses[node]}
        for call, nodes in calls:
            call.args = tuple(nodes[i] for i in sorted(leaving))
