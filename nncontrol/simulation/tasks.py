"""What a processor is asked to do, in the clock's units, and the jobs that this releases."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nncontrol.system.clock import stream

NOT_RANDOM = np.random.default_rng(0)  # stands in for a stream that is never drawn from


@dataclass(frozen=True)
class Cost:
    """Execution times: `values` in turn or, with a `spread`, each up to that much longer at random."""

    values: tuple[int, ...] = (0,)
    spread: int = 0

    @property
    def worst(self) -> int:
        return max(self.values) + self.spread

    def draw(self, first: int, count: int, rng: np.random.Generator) -> np.ndarray:
        costs = np.array(self.values).take(np.arange(first, first + count) % len(self.values))
        return costs + rng.integers(self.spread + 1, size=count) if self.spread else costs


def costs(cost: Cost, seed: int, purpose: str) -> Iterator[int]:
    if not cost.spread:
        return itertools.cycle(cost.values)
    rng = stream(seed, purpose)
    return itertools.chain.from_iterable(cost.draw(0, 1024, rng).tolist() for _ in itertools.count())


@dataclass(frozen=True)
class Task:
    name: str
    period: int
    cost: Cost = Cost()
    priority: int = 0
    jitter: int = 0
    mean_slack: int = 0  # a sporadic task waits this much beyond its period, on average

    @property
    def is_random(self) -> bool:
        return bool(self.jitter or self.mean_slack or self.cost.spread)


@dataclass(frozen=True)
class Learner:
    """How samples and weights move. `batch` samples are learned from, `epochs` times over, for each update."""

    mode: str = "frozen"
    cost: Cost = Cost()
    publish_cost: int = 0
    queue: int = 0
    batch: int = 1
    epochs: int = 1
    sample_bytes: int = 0
    weight_bytes: int = 0


@dataclass(frozen=True)
class Link:
    latency: int = 0
    time_per_byte: float = 0.0
    loss: float = 0.0


@dataclass(frozen=True)
class Workload:
    control: Task
    others: tuple[Task, ...] = ()
    learner: Learner = Learner()
    link: Link = Link()
    late: bool = False  # whether a tick that finds the control task busy waits for it, rather than being skipped
    latched: bool = False

    @property
    def hyperperiod(self) -> int | None:
        """How often the releases repeat, unless something is random."""
        tasks = (self.control, *self.others)
        if any(task.is_random for task in tasks) or self.learner.cost.spread or self.link.loss:
            return None
        return math.lcm(*(task.period * len(task.cost.values) for task in tasks))


class Releases:
    """One task's jobs in order, as rows of release time, nominal arrival and cost."""

    def __init__(self, task: Task, seed: int, purpose: str) -> None:
        self.task = task
        # A stream for each thing that is random, so that the jobs do not depend on how many are asked for at a time.
        streams = (stream(seed, purpose + "'" * i) for i in itertools.count())
        self.slacks, self.jitters, self.costs = (
            next(streams) if width else NOT_RANDOM for width in (task.mean_slack, task.jitter, task.cost.spread)
        )
        self.waiting = np.empty((0, 3), np.int64)
        self.next_arrival = self.drawn = 0

    def before(self, end: int) -> np.ndarray:
        task = self.task
        while self.next_arrival < end:
            count = (end - self.next_arrival) // (task.period + task.mean_slack) + 1
            gaps = np.full(count, task.period)
            if task.mean_slack:
                gaps += np.minimum(self.slacks.exponential(task.mean_slack, count), 2**61).astype(np.int64)
            arrivals = self.next_arrival + np.cumsum(gaps) - gaps
            releases = arrivals + self.jitters.integers(task.jitter + 1, size=count) if task.jitter else arrivals
            jobs = np.column_stack([releases, arrivals, task.cost.draw(self.drawn, count, self.costs)])
            self.waiting = np.concatenate([self.waiting, jobs])
            self.next_arrival, self.drawn = int(arrivals[-1] + gaps[-1]), self.drawn + count
        due = np.searchsorted(self.waiting[:, 0], end)
        jobs, self.waiting = self.waiting[:due], self.waiting[due:]
        return jobs
