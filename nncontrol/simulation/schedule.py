"""When the controller's work happens: the processor's tape, replayed once it repeats, and its timing figures."""

import functools
import math
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
import simpy

from nncontrol.simulation import cpu
from nncontrol.simulation.modes import Learning
from nncontrol.simulation.outcome import CpuTiming
from nncontrol.simulation.tasks import Workload
from nncontrol.system.clock import Clock, stream

JOBS_ON_A_TAPE = 4_000
LONGEST_SEARCH = 100_000  # jobs simulated in the hope of a repeat


class Tape(NamedTuple):
    """Instants and their actions. With a `cycle`, the entries from `repeat_from` on recur that much later, forever."""

    times: np.ndarray
    actions: np.ndarray
    repeat_from: int = 0
    cycle: int = 0


class Tally:
    """One series of the processor's log. For the median, values are counted to four digits."""

    def __init__(self) -> None:
        self.count = self.total = self.highest = 0
        self.lowest = math.inf
        self.histogram: Counter[int] = Counter()

    def add(self, values: np.ndarray, counts: np.ndarray, for_median: bool) -> None:
        self.count += int(counts.sum())
        self.total += int(values @ counts)
        self.lowest, self.highest = min(self.lowest, int(values.min())), max(self.highest, int(values.max()))
        if for_median:
            unit = 10 ** np.maximum(np.log10(values + 1).astype(int) - 3, 0)
            rounded, which = np.unique((values + unit // 2) // unit * unit, return_inverse=True)
            self.histogram.update(dict(zip(rounded.tolist(), np.bincount(which, counts).tolist(), strict=True)))

    @property
    def median(self) -> float:
        values = sorted(self.histogram)
        middle = values[np.searchsorted(np.cumsum([self.histogram[value] for value in values]), self.count / 2)]
        return min(max(middle, self.lowest), self.highest)


class Schedule:
    """It runs in a SimPy environment of its own, ahead of the loop as far as `horizon`: it depends on no signal."""

    def __init__(self, workload: Workload, end: int, seed: int = 0, *, may_repeat: bool = False) -> None:
        self.workload, self.end = workload, end
        self.env = simpy.Environment()
        self.cpu = cpu.Cpu(self.env, workload, seed)
        away = workload.learner.mode not in ("online", "frozen")
        self.learning = Learning(self.cpu, stream(seed, "link")) if away else None
        self.time_per_job = 1 / sum(1 / source.task.period for source in self.cpu.releases.values())
        self.hyperperiod = workload.hyperperiod if may_repeat else None
        self.seen: dict[Any, tuple[int, int, int]] = {}
        self.repeating: Tape | None = None
        self.tallies: dict[int, Tally] = defaultdict(Tally)
        self.late: Counter[int] = Counter()
        self.reached = 0  # all before it has been simulated
        self.horizon = cpu.NEVER

    @property
    def has_tape(self) -> bool:
        return self.reached <= self.horizon or bool(self.cpu.tape)

    def next_tape(self) -> Tape:
        if self.reached == 0 and self.hyperperiod:
            self._search_for_repeat()
        elif not self.repeating and self.reached <= self.horizon:
            self.simulate(JOBS_ON_A_TAPE)
        if self.repeating:
            return self.repeating
        self._tally(np.array(self.cpu.log, np.int64).reshape(-1, 3))
        tape = Tape(*_merged(self.cpu.tape))
        del self.cpu.log[:], self.cpu.tape[:]
        return tape

    def simulate(self, jobs: int) -> None:
        # Up to and including the tick after the last, which tells whether that one met its deadline.
        ahead = min(self.reached + max(int(jobs * self.time_per_job), 1), self.horizon + 1)
        self.reached = min(ahead, self.end + 1) if self.reached <= self.end else ahead
        self.env.run(self.env.process(self.cpu.run(self.reached)))

    def skip(self, until: int) -> None:
        """Pass over the tape before an instant, and go no further until the horizon is moved."""
        self.horizon = until - 1
        while self.has_tape:
            self.next_tape()

    def allow(self, horizon: int) -> None:
        self.horizon = max(self.horizon, horizon)

    def reach(self, now: int) -> None:
        """Simulate up to and including an instant."""
        self.allow(now)
        self.simulate(JOBS_ON_A_TAPE)  # even if it is there already, since a job may have come that takes no time
        while self.reached <= now:
            self.simulate(JOBS_ON_A_TAPE)

    def actions(self) -> list[int]:
        """Those of each entry before the end, on a new schedule."""
        self.horizon = self.end - 1
        self.reach(self.horizon)
        return self.next_tape().actions.tolist()

    def slices(self) -> list[tuple[int, int, int]]:
        """Who has the processor, from when to when, over the whole of a new schedule."""
        self.cpu.slices = []
        self.reach(self.end)
        return self.cpu.slices

    def timing(self, clock: Clock) -> CpuTiming:
        self.allow(self.end)
        while not self.repeating and (self.reached <= self.end or self.cpu.log):
            self.next_tape()
        delay, update = self.tallies[cpu.DELAY], self.tallies[cpu.UPDATE_LATENCY]

        def seconds(tally: Tally, figure: str) -> float | None:
            return clock.seconds(getattr(tally, figure)) if tally.count and getattr(tally, figure) < cpu.NEVER else None

        owners = {cpu.STEP: self.workload.control, **dict(enumerate(self.cpu.others))}
        misses = {**self.late, cpu.STEP: self.tallies[cpu.MISS].count}
        return {
            "delay_min": seconds(delay, "lowest"),
            "delay_median": seconds(delay, "median"),
            "delay_max": seconds(delay, "highest"),
            "cpu_load": 1 - self.tallies[cpu.IDLE].total / self.end,
            "deadline_misses": misses[cpu.STEP],
            "update_latency": seconds(update, "median"),
            "samples_learned": update.count / (self.end // self.cpu.period),
            "tasks": [
                {
                    "name": task.name,
                    "response_max": seconds(self.tallies[i], "highest"),
                    "deadline_misses": misses.get(i, 0),
                }
                for i, task in owners.items()
            ],
        }

    def _search_for_repeat(self) -> None:
        self.cpu.on_tick = self._note_repeat
        jobs = 8
        while not self.repeating and self.reached <= self.end and jobs <= LONGEST_SEARCH:
            self.simulate(jobs)
            jobs *= 2
        self.cpu.on_tick = None
        self.seen.clear()

    def _note_repeat(self) -> bool:
        now, tape, log = self.cpu.now, self.cpu.tape, self.cpu.log
        if now % (self.hyperperiod or 1):
            return False
        state = self.cpu.fingerprint(), self.learning and self.learning.fingerprint()
        then, on_tape, in_log = self.seen.setdefault(state, (now, len(tape), len(log)))
        if then == now:
            return False
        opening, cycle = _merged(tape[:on_tape]), _merged(tape[on_tape:])
        times, actions = (np.concatenate(pair) for pair in zip(opening, cycle, strict=True))
        self.repeating = Tape(times, actions, len(opening[0]), now - then)
        self._tally(np.array(log, np.int64).reshape(-1, 3), in_log // 3, now - then)
        return True

    def _tally(self, log: np.ndarray, repeat_from: int = 0, cycle: int = 0) -> None:
        time, series, values = log.T
        counts = (time <= self.end).astype(np.int64)
        if cycle:
            counts[repeat_from:] = np.maximum((self.end - time[repeat_from:]) // cycle + 1, 0)
        for name in np.unique(series[counts > 0]).tolist():
            rows = np.flatnonzero((series == name) & (counts > 0))
            self.tallies[name].add(values[rows], counts[rows], name in (cpu.DELAY, cpu.UPDATE_LATENCY))
            if name >= 0:
                self.late[name] += int(counts[rows] @ (values[rows] > self.cpu.others[name].period))


def _merged(entries: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Actions of one instant share an entry, as long as they come in the order in which the loop takes them."""
    times, actions = np.array(entries, np.int64).reshape(-1, 2).T
    starts = np.flatnonzero((np.diff(times, prepend=-1) > 0) | (np.diff(actions, prepend=0) <= 0))
    return times[starts], np.add.reduceat(actions, starts)


def schedule_for(workload: Workload, end: int, seed: int) -> tuple[Schedule, Tape]:
    """A schedule and its first tape. One that repeats is worked out once, and serves every seed."""
    if workload.hyperperiod and (known := _repeating(workload, end)):
        return known, known.next_tape()
    schedule = Schedule(workload, end, seed)
    return schedule, schedule.next_tape()


@functools.lru_cache(maxsize=64)
def _repeating(workload: Workload, end: int) -> Schedule | None:
    schedule = Schedule(workload, end, may_repeat=True)
    schedule.next_tape()
    return schedule if schedule.repeating else None
