"""Last touches to fused loops that will be printed as C: fewer arrays, fewer copies, and whole rows at once."""

from collections import Counter
from dataclasses import replace

from nncontrol.compiler.loops import (
    Assign,
    Branch,
    Expr,
    Index,
    Loop,
    Statement,
    Storage,
    accesses,
    bodies,
    flatten,
    is_same,
    known,
    touches,
)


def tidy(body: list[Statement]) -> list[Statement]:
    _replace(body, _arrays_to_numbers(body, Counter(touches(body)), set()))
    _replace(body, _copies(body))
    return _with_rows(body)


def _arrays_to_numbers(body: list[Statement], uses: Counter[Storage], counters: set[Storage]) -> dict[Storage, Storage]:
    """An array whose every element is made and used up within one turn of a loop can be one number."""
    numbers: dict[Storage, Storage] = {}
    for statement in body:
        inside = counters | {statement.counter} if isinstance(statement, Loop) else counters
        for inner in bodies(statement):
            numbers |= _arrays_to_numbers(inner, uses, inside)
        if isinstance(statement, Loop):
            for (storage, index), count in Counter(accesses(statement.body)).items():
                moved_by = {counter for counter, _ in index.terms}
                is_own = storage.is_temporary and not storage.is_argument
                if is_own and storage.size > 1 and count == uses[storage] and moved_by <= inside:
                    numbers[storage] = replace(storage, shape=(), strides=())
    return numbers


def _copies(body: list[Statement]) -> dict[Storage, Storage]:
    assignments = [statement for statement in flatten(body) if isinstance(statement, Assign)]
    writes = Counter(statement.target.detail[0] for statement in assignments)
    originals: dict[Storage, Storage] = {}
    for statement in assignments:
        if statement.value.op == "element":
            copy, original = statement.target.detail[0], statement.value.detail[0]
            if writes[copy] == 1 and _is_local(copy) and _is_local(original) and not copy.is_argument:
                originals[copy] = originals.get(original, original)
    return originals


def _is_local(storage: Storage) -> bool:
    return storage.is_temporary and storage.size == 1 and not storage.name


def _replace(body: list[Statement], numbers: dict[Storage, Storage]) -> None:
    def replaced(expr: Expr) -> Expr:
        if expr.op != "element":
            return expr._replace(args=tuple(map(replaced, expr.args)))
        storage, index = expr.detail
        terms = tuple((numbers.get(counter, counter), stride) for counter, stride in index.terms)
        return expr._replace(
            detail=(numbers[storage], Index()) if storage in numbers else (storage, Index(index.offset, terms))
        )

    for statement in flatten(body):
        if isinstance(statement, Assign):
            statement.target, statement.value = replaced(statement.target), replaced(statement.value)
        elif isinstance(statement, Branch):
            statement.condition = replaced(statement.condition)


def _with_rows(body: list[Statement]) -> list[Statement]:
    result: list[Statement] = []
    for statement in body:
        for inner in bodies(statement):
            inner[:] = _with_rows(inner)
        if isinstance(statement, Loop):
            if result and (dot := _dot(result[-1], statement)):
                result[-1] = dot
                continue
            statement = _momentum(statement) or statement
        elif isinstance(statement, Assign):
            if is_same(statement.value, statement.target):
                continue
            statement = _only_if(statement) or statement
        result.append(statement)
    return result


def _only_if(statement: Assign) -> Branch | None:
    """`x = c ? y : x` as `if (c) x = y`."""
    match statement.value:
        case Expr("where", (condition, new, old)) if is_same(old, statement.target) and not old.detail[1].terms:
            return Branch(condition, [Assign(statement.target, new)], [])
    return None


def _dot(start: Statement, loop: Loop) -> Assign | None:
    """`total = 0` and a loop that only adds up products of neighbouring elements, as one operation."""
    match start, loop.body:
        case (
            Assign(total, Expr("literal", detail=0)),
            [Assign(target, Expr("add", (earlier, Expr("multiply", (Expr("element") as a, Expr("element") as b)))))],
        ) if total == target == earlier and _is_local(total.detail[0]):
            rows = [_row(element, loop.counter) for element in (a, b)]
            if rows[0] and rows[1] and (total.kind == "real" or _fits(total, 32) & _fits(a, 16) & _fits(b, 16)):
                return Assign(total, Expr("dot", (rows[0], rows[1]), total.kind, total.low, total.high, loop.count))
    return None


def _momentum(loop: Loop) -> Assign | None:
    """A loop of `v = keep * v + gain * x` and `w = clip(w + v)` in float, as one operation on three rows."""
    match loop.body:
        case [
            Assign(v, Expr("add", (Expr("multiply", (keep, old_v)), Expr("multiply", (gain, x))), "real")),
            Assign(w, Expr("clip", (Expr("add", moved), low, high))),
        ] if old_v == v and moved == (w, v) and x.op == gain.op == "element" and x.detail[0].values is None:
            rows = [row for element in (w, v, x) if (row := _row(element, loop.counter))]
            steady = known(keep) is not None and _is_local(gain.detail[0])
            if len({row.detail[0] for row in rows}) == 3 and steady and -(known(low) or 0) == known(high) != 0:
                return Assign(rows[0], Expr("momentum", (*rows, keep, gain, high), "real", w.low, w.high, loop.count))
    return None


def _row(element: Expr, counter: Storage) -> Expr | None:
    storage, index = element.detail
    others = tuple(term for term in index.terms if term[0] is not counter)
    adjacent = [term for term in index.terms if term[0] is counter] == [(counter, 1)]
    return storage.at(Index(index.offset, others)) if adjacent and storage.kind != "bool" else None


def _fits(expr: Expr, bits: int) -> bool:
    storage = expr.detail[0]
    return storage.low >= -(2 ** (bits - 1)) and storage.high < 2 ** (bits - 1)
