"""Cuts a function that would be too long to read into parts."""

import itertools
from collections.abc import Iterator

from nncontrol.compiler.loops import Statement, Subroutine, bodies, flatten
from nncontrol.compiler.program import Call

LONGEST = 64  # lines of statements, which leaves room in 80 for a signature and for what a template adds


def split(body: list[Statement], lengths: dict[int, int]) -> bool:
    """Split each function once, given the lines of each statement by its id. Returns whether any needed it."""
    functions, changed = [(None, body), *((routine.call, routine.body) for routine in _routines(body))], False
    for call, statements in functions:
        if _length(statements, lengths) > LONGEST:
            numbers = itertools.count(1 + sum(bool(each.part) and each.call is call for each in _routines(body)))
            changed |= _split(statements, lengths, call, numbers)
    return changed


def _routines(body: list[Statement]) -> list[Subroutine]:
    return [statement for statement in flatten(body) if isinstance(statement, Subroutine)]


def _length(body: list[Statement], lengths: dict[int, int]) -> int:
    return sum(lengths[id(statement)] for statement in body)


def _split(body: list[Statement], lengths: dict[int, int], call: Call | None, numbers: Iterator[int]) -> bool:
    """At its long branches and loops, or else between statements."""

    def part(statements: list[Statement]) -> list[Statement]:
        return [Subroutine(call, [], list(statements), part=f"part{next(numbers)}")]

    nested = [inner for statement in body if not isinstance(statement, Subroutine) for inner in bodies(statement)]
    long = [inner for inner in nested if _length(inner, lengths) > LONGEST / 3 and _routines(inner)[:1] != inner]
    for inner in long:
        inner[:] = part(inner)
    if long:
        return True
    total, count = _length(body, lengths), len(body)
    size = total / (total // (LONGEST * 3 // 4) + 1)
    ends = itertools.accumulate(lengths[id(statement)] for statement in body)
    runs = itertools.groupby(zip(body, ends, strict=True), key=lambda pair: (pair[1] - 1) // size)
    groups = [[statement for statement, _ in run] for _, run in runs]
    if 1 < len(groups) < count:
        body[:] = [statement for group in groups for statement in (part(group) if group[1:] else group)]
    return len(body) < count
