"""The weights to go back to when a law misbehaves."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nncontrol.compiler import Array, Module, counter, flag, when
from nncontrol.compiler.module import read, variables, write

KEEP_EVERY = 16.0  # time scales of learning, from one copy of the weights to the next


class Rollback(Module):
    """A copy of a law's weights, which belongs to learning.

    The first copy is taken when learning begins, since pre-training, an export or a checkpoint may have set them.
    """

    def __init__(self, law: Module, time_scale: float) -> None:
        live = [each for each in variables(law).values() if each.role == "weights"]
        self.copy = [replace(each, value=np.zeros_like(each.value), role="state") for each in live]
        self.pairs = list(zip(live, self.copy, strict=True))
        self.kept = flag()  # whether there is a copy yet
        self.restored = flag()  # whether it has been put back for this fall-back
        self.since_kept = counter(round(KEEP_EVERY * time_scale))  # updates since the last copy

    def update(self, fallen: Array, on_restore: Callable[[], None]) -> None:
        """Put the copy back once for each fall-back, and otherwise renew it now and then."""
        renewing, restoring = ~self.kept | (~fallen & (self.since_kept == 0)), fallen & ~self.restored

        def make_alike() -> None:
            for live, copy in self.pairs:
                write(copy, np.where(renewing, read(live), read(copy)))
                write(live, read(copy))

        when(renewing | restoring, make_alike)
        when(restoring, on_restore)
        self.kept, self.restored = True, fallen
        self.since_kept += 1
