"""Runs on this machine's cores.

Setting up a run is Python, so threads would not do. A process takes a second to start, so this one never waits for
that: it works through the runs itself, and others join in once they are ready.
joblib would leave this process idle and start one more, which makes `compare heater` 14% slower on two cores.
"""

import collections
import contextlib
import functools
import logging
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
import weakref
from collections.abc import Generator
from concurrent.futures import BrokenExecutor, Future
from pathlib import Path
from typing import Any

from nncontrol import __version__
from nncontrol.parallel.job import BATCH_SECONDS, Job, next_batch, next_size, run_batch

PATIENCE = 1.5  # seconds of runs, done or foreseen, that make other processes worth starting
LEAST_SHARED = 0.1  # seconds of runs that are worth packing for processes that have started
SETUP_SECONDS, TICK_SECONDS = 1e-3, 1e-7  # the least that a run costs
IDLE_SECONDS = 60  # after which the other processes leave
BATCHES_AHEAD = 8  # for each process: bounds the answers that wait for a slow reader

_seconds_spent = 0.0


def run_locally(job: Job) -> Generator[Any, None, None]:
    global _seconds_spent
    share, started = _Share(job), time.perf_counter()
    foreseen = len(job.items) * (SETUP_SECONDS + job.ticks * TICK_SECONDS)
    recruiter = threading.Timer(max(PATIENCE - _seconds_spent, LEAST_SHARED) - foreseen, share.recruit)
    recruiter.daemon = True
    recruiter.start()
    try:
        yield from share.answers()
    finally:
        recruiter.cancel()
        share.close()
        _seconds_spent += time.perf_counter() - started


class _Share:
    """Hands out a job's runs in order: one at a time to this process, and in batches to the others."""

    def __init__(self, job: Job) -> None:
        self.job, self.total, self.handed_out, self.cores = job, len(job.items), 0, 1
        self.waiting: collections.deque[tuple[range, Future[list[Any] | None]]] = collections.deque()
        self.changed = threading.Condition()
        self.pool: Any = None

    def answers(self) -> Generator[Any, None, None]:
        quickest = math.inf
        while self.waiting or self.handed_out < self.total:
            if not (self.waiting and self.waiting[0][1].done()) and (taken := self._take(1)):
                (batch, future), started = taken, time.perf_counter()
                try:
                    future.set_result([self.job.run(batch[0])])
                    quickest = min(quickest, time.perf_counter() - started)
                except Exception as error:  # raised in its turn, after the answers before it
                    future.set_exception(error)
                    self._hand_out_no_more()
                continue
            batch, future = self.waiting[0]
            try:  # a process is slow over its first run, so a short one is sooner done here than waited for
                is_short = len(batch) == 1 and quickest < BATCH_SECONDS
                answers = future.result(quickest if is_short else None)
            except TimeoutError:
                answers = None
            with self.changed:
                self.waiting.popleft()
                self.changed.notify_all()
            # What failed elsewhere is run here: either it could not travel, or it raises with its own traceback.
            yield from map(self.job.run, batch) if answers is None else answers

    def recruit(self) -> None:
        import loky

        self.cores = min(loky.cpu_count(), self.total)
        if self.cores < 2 or self.handed_out == self.total:
            return
        with contextlib.suppress(Exception):  # a job that cannot be pickled stays in this process
            packed_job = self.job.packed(attach=False)
            self.pool = _pool(loky.cpu_count() - 1)
            for _ in range(self.cores - 1):
                threading.Thread(target=self._keep_one_busy, args=(packed_job,), daemon=True).start()

    def close(self) -> None:
        self._hand_out_no_more()
        if self.pool and not all(future.done() for _, future in self.waiting):
            _pool.cache_clear()
            self.pool.shutdown(wait=True, kill_workers=True)

    def _hand_out_no_more(self) -> None:
        with self.changed:
            self.total = self.handed_out
            self.changed.notify_all()

    def _take(self, size: int) -> tuple[range, Future[list[Any] | None]] | None:
        with self.changed:
            if not (batch := next_batch(self.handed_out, size, self.total, self.cores)):
                return None
            self.waiting.append((batch, Future()))
            self.handed_out = batch.stop
            return self.waiting[-1]

    def _keep_one_busy(self, packed_job: bytes) -> None:
        size = 1
        mine: collections.deque[range] = collections.deque(maxlen=BATCHES_AHEAD)

        def may_go_on() -> bool:
            unread = self.waiting and self.waiting[0][0].start <= mine[0].start
            return len(mine) < BATCHES_AHEAD or not unread or self.handed_out == self.total

        try:
            self.pool.submit(os.getpid).result()
            while taken := self._take(size):
                (batch, future), answers = taken, None
                try:
                    packed = self.job.packed_batch(batch, attach=False)
                    answers, seconds = self.pool.submit(_run_in, Path.cwd(), packed_job, packed).result()
                finally:
                    future.set_result(answers)
                size = next_size(len(batch), seconds)
                mine.append(batch)
                with self.changed:
                    self.changed.wait_for(may_go_on)
        except BrokenExecutor:  # a process died; the next job starts new ones
            _pool.cache_clear()
        except Exception:  # `answers` runs the batch again
            pass


@functools.lru_cache(maxsize=1)
def _pool(processes: int) -> Any:
    """Unlike multiprocessing, loky does not run the user's script again, so that needs no `__main__` guard."""
    import loky

    pool = loky.ProcessPoolExecutor(processes, timeout=IDLE_SECONDS, initializer=_settle_in, initargs=_lifeline()[:1])
    pool.submit(os.getpid)
    # Exit would wait for a process that is still starting. This hook, unlike atexit's, comes before that wait.
    threading._register_atexit(_dismiss, weakref.ref(pool))  # type: ignore[attr-defined]
    return pool


def _dismiss(reference: weakref.ref[Any]) -> None:
    """It lets go of the pool too: collected later, while modules are torn down, loky would print an error."""
    if pool := reference():
        pool.shutdown(kill_workers=True)
    _pool.cache_clear()


@functools.cache
def _lifeline() -> Any:
    """A pipe that nothing is sent down. It closes when this process ends, even by a kill."""
    return multiprocessing.Pipe(duplex=False)


def _settle_in(lifeline: Any) -> None:
    def leave_with_parent() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=leave_with_parent, daemon=True).start()
    sys.stdout = sys.stderr  # a print() in the user's plant must not spoil --json
    logging.getLogger("nncontrol").setLevel(logging.ERROR)  # the parent has given the warnings
    import numba  # noqa: F401


def _run_in(folder: Path, packed_job: bytes, batch: bytes) -> tuple[list[Any], float]:
    with contextlib.chdir(folder):
        return run_batch(packed_job, batch, __version__)
