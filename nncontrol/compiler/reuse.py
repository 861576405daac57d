"""Lets the runs of one study share their traced programs, which take longer to build than a short run to simulate."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import numpy as np

from nncontrol.compiler.fingerprint import fingerprint
from nncontrol.compiler.program import Variable

KEPT = 64
Built = TypeVar("Built")
_kept: ContextVar[dict[bytes, tuple[Any, Any]] | None] = ContextVar("kept", default=None)


@contextmanager
def reusing_programs() -> Iterator[None]:
    """Inside, a plant or law equal to an earlier one is not traced again, so its code and globals must not change."""
    kept = _kept.get()
    token = _kept.set({} if kept is None else kept)
    try:
        yield
    finally:
        _kept.reset(token)


def reused(
    source: tuple[Any, ...],
    build: Callable[[], Built],
    fork: Callable[[Built], Built] = lambda built: built,
    data: Collection[Variable] = (),
) -> Built:
    """What `build` makes of `source`, or a fork of what it made of an equal source.

    The values in the variables of `data` do not count: what is built ignores them, or `fork` puts them in.
    """
    kept = _kept.get()
    if kept is None:
        return build()
    key = fingerprint(source, partial(_structure, set(data)))
    if key is None:
        return build()
    if key not in kept:
        if len(kept) >= KEPT:
            del kept[next(iter(kept))]
        kept[key] = source, build()  # holding the source keeps the ids in its key from being used again
    return fork(kept[key][1])


def _structure(data: set[Variable], item: Any) -> Any:
    """What stands for a variable of `data`, and for a generator, whose draws are already among the attributes."""
    if type(item) is Variable and item in data:
        return item.value.shape, item.role, item.kind, item.high, item.bits
    return () if type(item) is np.random.Generator else None
