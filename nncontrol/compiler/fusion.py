"""Tidies lowered code: merges neighbouring loops that walk the same elements, and drops what nothing reads."""

from collections import Counter
from collections.abc import Callable

from nncontrol.compiler.loops import (
    Assign,
    Loop,
    Statement,
    Storage,
    Subroutine,
    accesses,
    bodies,
    flatten,
    touches,
    writes,
)


def drop_unread(body: list[Statement]) -> list[Statement]:
    """Indexing an axis of length one leaves its index unused, which a C compiler would warn of."""
    reads = Counter(touches(body))
    reads.subtract(statement.target.detail[0] for statement in flatten(body) if isinstance(statement, Assign))
    unread = {
        storage for storage in writes(body) if (storage.is_temporary or _is_scratch(storage)) and not reads[storage]
    }
    return drop_unread(_without(unread, body)) if unread else body


def _is_scratch(storage: Storage) -> bool:
    return storage.variable is not None and storage.variable.role == "scratch"


def _without(unread: set[Storage], body: list[Statement]) -> list[Statement]:
    for statement in body:
        for inner in bodies(statement):
            inner[:] = _without(unread, inner)
        if isinstance(statement, Subroutine):
            statement.arguments = [each for each in statement.arguments if each.target.detail[0] not in unread]
    return [statement for statement in body if writes([statement]) - unread]


def fuse(body: list[Statement], vectorised: bool) -> list[Statement]:
    if vectorised:  # only an innermost loop vectorises, so a flat one must not move into a nested one
        return _fuse(body, lambda first, second: _is_innermost(first) == _is_innermost(second))
    # Two walks of one matrix gain the most, and another loop that joined the first could keep them apart.
    body = _fuse(
        body, lambda first, second: any(len(array.shape) > 1 for array in writes([first]) & {*touches([second])})
    )
    return _fuse(body, lambda first, second: True)


def _fuse(body: list[Statement], suits: Callable[[Loop, Loop], bool]) -> list[Statement]:
    fused: list[Statement] = []
    for statement in body:
        if isinstance(statement, Loop):
            last = len(fused) - 1
            while last >= 0 and isinstance(fused[last], Assign):
                last -= 1
            earlier = fused[last] if last >= 0 else None
            if (
                isinstance(earlier, Loop)
                and suits(earlier, statement)
                and _can_merge(earlier, fused[last + 1 :], statement)
            ):
                statement.body = earlier.body + statement.body
                del fused[last]
        for inner in bodies(statement):
            inner[:] = _fuse(inner, suits)
        fused.append(statement)
    return fused


def _can_merge(first: Loop, between: list[Statement], second: Loop) -> bool:
    if first.count != second.count or _shared(first.body, between):
        return False
    shared = _shared(first.body, second.body)
    places = {(storage, index) for storage, index in accesses(first.body + second.body) if storage in shared}
    return len(places) == len(shared) and all(
        first.counter in dict(index.terms) and all(counter.name for counter, _ in index.terms) for _, index in places
    )


def _shared(a: list[Statement], b: list[Statement]) -> set[object]:
    """What one of the two writes and the other touches."""
    return {*writes(a).intersection(touches(b)), *writes(b).intersection(touches(a))}


def _is_innermost(loop: Loop) -> bool:
    return all(isinstance(statement, Assign) for statement in loop.body)
