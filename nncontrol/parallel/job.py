"""A batch of runs, as another process receives it."""

import contextvars
import functools
import pickle
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from nncontrol import __version__
from nncontrol.catalog import UserFiles
from nncontrol.compiler.reuse import reusing_programs
from nncontrol.errors import InputError
from nncontrol.parallel.packing import pack, portable

BATCH_SECONDS = 0.25  # long beside a message's round trip, and short enough to lose to a kill
MOST_GROWTH = 8

in_worker = contextvars.ContextVar("in_worker", default=False)


class Job:
    """A function for each of some items, each a run of about `ticks`. The items may name the user's `files`."""

    def __init__(
        self, function: Callable[[Any], Any], items: Sequence[Any] = (), ticks: int = 0, files: UserFiles | None = None
    ) -> None:
        self.function, self.items, self.ticks, self.files = function, items, ticks, files
        with reusing_programs():  # for the runs alone, not for what the caller does between them
            self._context = contextvars.copy_context()

    def run(self, index: int) -> Any:
        return self.answer(self.items[index])

    def answer(self, item: Any) -> Any:
        return self._context.copy().run(self.function, item)

    def packed(self, *, attach: bool) -> bytes:
        # The random part keeps a worker from taking this for an earlier job, whose files may have changed since.
        return pack((self.function, uuid.uuid4().hex), attach=attach)

    def packed_batch(self, batch: range, *, attach: bool) -> bytes:
        items = [self.items[i] for i in batch]
        return pack(portable(items, self.files, attach=attach) if self.files else items)


def run_batch(job: bytes, batch: bytes, version: str) -> tuple[list[Any], float]:
    """The answers, and the seconds that they took."""
    if version != __version__:
        raise InputError(f"a worker has nncontrol {__version__}, but this is {version}; install the same on both")
    started, token = time.perf_counter(), in_worker.set(True)
    try:
        answers = list(map(_unpacked(job).answer, pickle.loads(batch)))
    finally:
        in_worker.reset(token)
    return answers, time.perf_counter() - started


@functools.lru_cache(maxsize=2)
def _unpacked(job: bytes) -> Job:
    return Job(pickle.loads(job)[0])


def next_size(last: int, seconds: float) -> int:
    return max(1, min(int(last * BATCH_SECONDS / (seconds + 1e-6)), last * MOST_GROWTH))


def next_batch(first: int, size: int, total: int, workers: int) -> range:
    """Batches shrink towards the end, so that the workers finish together."""
    return range(first, min(total, first + max(1, min(size, (total - first) // (workers + 1)))))
