"""The weights to go back to when a law misbehaves."""

from collections.abc import Callable
from dataclasses import replace

from nncontrol.compiler import Array, Module, counter, flag, when
from nncontrol.compiler.module import read, variables, write

KEEP_EVERY = 16.0  # time scales of learning, from one copy of the weights to the next


class Rollback(Module):
    """A copy of a law's weights, which belongs to learning."""

    def __init__(self, law: Module, time_scale: float) -> None:
        live = [each for each in variables(law).values() if each.role == "weights"]
        self.copy = [replace(each, value=each.value.copy(), role="state") for each in live]
        self.pairs = list(zip(live, self.copy, strict=True))
        self.restored = flag()
        self.since_kept = counter(round(KEEP_EVERY * time_scale))

    def update(self, fallen: Array, on_restore: Callable[[], None]) -> None:
        """Put the copy back once for each fall-back, and otherwise renew it now and then."""

        def restore() -> None:
            for live, copy in self.pairs:
                write(live, read(copy))
            on_restore()

        when(fallen & ~self.restored, restore)
        when(~fallen & (self.since_kept == 0), self.keep)
        self.restored = fallen
        self.since_kept += 1

    def keep(self) -> None:
        for live, copy in self.pairs:
            write(copy, read(live))
