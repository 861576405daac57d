"""A module that is started, told the applied command and reset along with the block that holds it."""

import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, ClassVar

from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, Module

_told: ContextVar[set[tuple[int, str]] | None] = ContextVar("told", default=None)  # during the outermost call


def _reaching_children(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(block: "Block", *arguments: Any, **named: Any) -> Any:
        told = _told.get() or set()
        is_first, token = (id(block), name) not in told, _told.set(told)  # it is not, in a call of super()
        told.add((id(block), name))
        try:
            result = method(block, *arguments, **named)
            held, passed = list(_children(block, {id(block)})) if is_first else [], (*arguments, *named.values())
            if name == "follow" and sum(child.gives_command for child in held) > 1:
                passed = (passed[0], 0)  # each would take up the whole change
            for child in held:
                if (id(child), name) not in told:
                    getattr(child, name)(*passed)
            return result
        finally:
            _told.reset(token)

    return call


def _children(module: Module, seen: set[int]) -> Iterator["Block"]:
    """The nearest blocks inside a module, through any plain modules on the way."""
    for held in vars(module).values():
        for item in held if isinstance(held, list | tuple) else (held,):
            if isinstance(item, Module) and id(item) not in seen:
                seen.add(id(item))
                yield from [item] if isinstance(item, Block) else _children(item, seen)


class Block(Module):
    """After any of these three methods, the same is called on each block inside this one.

    To choose the order or the arguments, call a child's yourself: it is then not called again.
    """

    gives_command: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        for name in ("start", "follow", "reset"):
            method = getattr(cls, name)
            if not hasattr(method, "reaches_children"):
                setattr(cls, name, wrapped := _reaching_children(method, name))
                vars(wrapped)["reaches_children"] = True

    def start(self, signals: Signals) -> None:
        """Settle at rest on the first good reading, just before the first step."""

    def follow(self, command: Array, change: Array) -> None:
        """`command` was applied after this step. `change` is what was added to the block's own, limits aside."""

    def reset(self) -> None:
        """Earlier weights have been put back, so forget what learning had built on the later ones."""
