"""A batch of runs, as another process receives it."""

import contextvars
import functools
import pickle
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nncontrol import __version__
from nncontrol.errors import InputError
from nncontrol.scenario import Scenario
from nncontrol.simulation.reuse import reusing_programs
from nncontrol.studies.runs.parcel import pack, portable

BATCH_SECONDS = 0.25  # long beside a message's round trip, and short enough to lose to a kill
MOST_GROWTH = 8

in_worker = contextvars.ContextVar("in_worker", default=False)


class Job:
    """What `run_each` was asked to do."""

    def __init__(
        self, measure: Callable[[Scenario], Any], scenario: Scenario, variants: Sequence[Mapping[str, Any]] = ()
    ) -> None:
        self.measure, self.scenario, self.variants = measure, scenario, variants
        self._latest: tuple[dict[str, Any], Scenario] = {}, scenario
        with reusing_programs():  # for the runs alone, not for what the caller does between them
            self._context = contextvars.copy_context()

    def run(self, index: int) -> Any:
        return self.answer(self.variants[index])

    def answer(self, overrides: Mapping[str, Any]) -> Any:
        # A new seed alone is a cheap copy, so the other keys are applied only when they change.
        others, (latest, scenario) = {key: value for key, value in overrides.items() if key != "seed"}, self._latest
        if others.keys() != latest.keys() or not all(_same(others[key], latest[key]) for key in others):
            scenario = self.scenario.with_settings(others)
            self._latest = others, scenario
        if "seed" in overrides:
            scenario = scenario.with_settings({"seed": overrides["seed"]})
        return self._context.copy().run(self.measure, scenario)

    def packed(self, *, attach: bool) -> bytes:
        # The random part keeps a worker from taking this for an earlier job, whose files may have changed since.
        return pack((self.measure, self.scenario, uuid.uuid4().hex), attach=attach)

    def packed_batch(self, batch: range, *, attach: bool) -> bytes:
        return pack(portable([self.variants[i] for i in batch], self.scenario.files, attach=attach))


def _same(one: Any, other: Any) -> bool:
    return type(one) is type(other) and (one == other if type(one) in (int, float, str) else one is other)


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
    measure, scenario, _ = pickle.loads(job)
    return Job(measure, scenario)


def next_size(last: int, seconds: float) -> int:
    return max(1, min(int(last * BATCH_SECONDS / (seconds + 1e-6)), last * MOST_GROWTH))


def next_batch(first: int, size: int, total: int, workers: int) -> range:
    """Batches shrink towards the end, so that the workers finish together."""
    return range(first, min(total, first + max(1, min(size, (total - first) // (workers + 1)))))
