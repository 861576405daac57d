"""Python has ways to keep, change or inspect a value that a trace cannot follow, so a user's code is run both ways."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from nncontrol.compiler.floating import to_floating
from nncontrol.compiler.interpreter import evaluate
from nncontrol.compiler.program import Block, Program, TraceError, Variable, walk

TRIALS = 12
MOST_OPERATIONS = 50_000  # in all trials together, so a long program gets fewer
COUNT_BITS = (8, 10, 12, 12, 16)  # an integer input is drawn below one of these powers of two
HINT = "look for an array that is changed in place, a test of a signal's type, or Python state set inside when()"

Memory = dict[str, Any]

_agreed: set[int] = set()  # the structures that have passed, so that a new gain or seed costs nothing


def trials_due(program: Program) -> int:
    if _structure(program) in _agreed:
        return 0
    return min(TRIALS, MOST_OPERATIONS // max(1, sum(map(_operations, program.functions.values()))))


def remember(program: Program) -> None:
    _agreed.add(_structure(program))


def disagreement(
    program: Program,
    functions: Mapping[str, Callable[[], object]],
    variables: Mapping[str, Variable],
    points: Iterable[Memory],
) -> str | None:
    """The name of a variable to which a float64 `program` and the `functions`, as plain NumPy, give different values.

    Each point sets some of the `variables`, which the functions act on; they are put back afterwards.
    """
    before = {name: item.value for name, item in variables.items()}
    try:
        for point in points:
            for name, variable in variables.items():
                carried = variable.value if np.isfinite(variable.value).all() else before[name]
                variable.value = np.array(point.get(name, carried), variable.value.dtype)
            if differing := _differing(program, functions, variables):
                return differing
    finally:
        for name, variable in variables.items():
            variable.value = before[name]
    return None


def require_agreement(traced: Program, functions: Mapping[str, Callable[[], object]], owner: str) -> None:
    if not (trials := trials_due(traced)):
        return
    try:
        program = to_floating(traced, "float64")
    except TraceError:  # which is for whoever asks for float64 to say
        return
    if name := disagreement(
        program, functions, {each.name: each for each in traced.variables}, _points(traced, trials)
    ):
        raise TraceError(f"compiled, {owner} would give {name} another value than NumPy does; {HINT}")
    remember(traced)


def _points(program: Program, trials: int) -> Iterator[Memory]:
    """First a short run on random inputs, and then random states too."""
    rng = np.random.default_rng(0)
    for trial in range(trials):
        bits, is_running = rng.choice(COUNT_BITS), trial < trials / 2
        varied = [each for each in program.variables if each.role == "input" or not is_running]
        yield {variable.name: _random(variable, rng, bits) for variable in varied}


def _random(variable: Variable, rng: np.random.Generator, bits: int) -> np.ndarray:
    if variable.kind == "real":
        return rng.uniform(-1, 1, variable.shape) * min(variable.high, 2.0)
    return rng.integers(0, min(int(variable.high) + 1, 2**bits), variable.shape)


def _differing(
    program: Program, functions: Mapping[str, Callable[[], object]], variables: Mapping[str, Variable]
) -> str | None:
    for function in program.functions:
        memory = {each.name: each.value.copy() for each in program.variables}
        memory |= {name: each.value.copy() for name, each in variables.items() if each.value.size}
        try:
            with np.errstate(all="ignore"):
                functions[function]()
                evaluate(program, function, memory)
        except Exception:  # the point may lie outside the code's domain
            return None
        if not all(np.isfinite(each.value).all() for each in variables.values()):
            return None
        for name, plain in variables.items():
            if plain.value.size and not np.allclose(memory[name], plain.value, rtol=1e-6, atol=1e-9):
                return name
    return None


def _operations(block: Block) -> int:
    total = len(block)
    for node in block:
        turns = int(node.blocks[0][0].high) + 1 if node.op == "repeat" else 1
        total += turns * sum(map(_operations, node.blocks))
    return total


def _structure(program: Program) -> int:
    steps = tuple((node.op, node.shape, node.line) for block in program.functions.values() for node in walk(block))
    return hash((steps, frozenset(line.text for line in {line for _, _, line in steps} if line)))
