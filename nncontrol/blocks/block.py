"""A module that is started, told the applied command and reset along with the block that holds it."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, Module


class Block(Module):
    """Each of these three methods is called on every block of a controller, children first."""

    gives_command: ClassVar[bool] = False  # as a controller does

    def start(self, signals: Signals) -> None:
        """Settle at rest on the first good reading, just before the first step."""

    def follow(self, command: Array, change: Array) -> None:
        """`command` was applied after this step. `change` is what was added to the law's own, limits aside."""

    def reset(self) -> None:
        """Earlier weights have been put back, so forget what learning had built on the later ones."""


def tell(block: Block, event: Literal["start", "follow", "reset"], *arguments: Any) -> None:
    """Call a method of a block and of all the blocks inside it.

    A controller that has the method itself decides what the controllers inside it are told.
    """
    name = "doubt" if event == "reset" and block.gives_command else event  # a law may use `reset` for something else
    method, children = getattr(type(block), name), list(_children(block, {id(block)}))
    decides = block.gives_command and method is not getattr(Block, event)
    # Each of several controllers would take up the whole change.
    is_shared = event == "follow" and sum(child.gives_command for child in children) > 1
    for child in children:
        if not (decides and child.gives_command):
            tell(child, event, *((arguments[0], 0) if is_shared else arguments))
    method(block, *arguments)


def _children(module: Module, seen: set[int]) -> Iterator[Block]:
    """The nearest blocks inside a module, through any plain modules on the way."""
    for held in vars(module).values():
        for item in held if isinstance(held, list | tuple) else (held,):
            if isinstance(item, Module) and id(item) not in seen:
                seen.add(id(item))
                yield from [item] if isinstance(item, Block) else _children(item, seen)
