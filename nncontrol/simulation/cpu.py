"""A processor with fixed priorities and pre-emption, as one SimPy process. It does no arithmetic: it writes a tape."""

from collections.abc import Callable, Generator, Iterator
from fractions import Fraction
from heapq import heappop, heappush
from typing import Any

import numpy as np
import simpy

from nncontrol.simulation.codes import Action
from nncontrol.simulation.tasks import Releases, Task, Workload, costs

Process = Generator[simpy.Event, Any, Any]

# Whose job it is. Other tasks count from 0; the log uses the same numbers for their response times.
TICK, STEP, LEARN, LEARNER = -1, -2, -3, -4
PAUSE = -9  # not a job: the last instant of a stretch, up to which the others run
# What else the log holds.
IDLE, DELAY, MISS, UPDATE_LATENCY = -5, -6, -7, -8

# A job is a list, so that the heap orders it by rank, which is minus its priority, and then by release.
RANK, RELEASE, OWNER, LEFT, ARRIVAL = range(5)
BACKLOG = 16  # unfinished jobs that a task may have; further ones are dropped, and logged as never ending
NEVER = 2**62


class Cpu:
    """At one instant, jobs finish first, then the tick samples, then jobs are released, the control task's first.

    An event costs more than a whole tick of compiled code, so the scheduler keeps its own `now`, and waits for SimPy
    only when another process could notice.
    """

    def __init__(self, env: simpy.Environment, workload: Workload, seed: int) -> None:
        self.env, self.workload, self.period = env, workload, workload.control.period
        tasks = {TICK: Task("tick", self.period), STEP: workload.control, **dict(enumerate(workload.others))}
        self.releases = {owner: Releases(task, seed, f"task {owner}") for owner, task in tasks.items()}
        self.others = list(workload.others)  # and the user's, once they have had a job
        self.learn_costs: Iterator[int] = costs(workload.learner.cost, seed, "learning")
        self.learn_count = 0
        self.tape: list[int] = []  # time, action, time, action...
        self.log: list[int] = []  # time, series, value...
        self.slices: list[tuple[int, int, int]] | None = None  # owner, start, end, when someone wants a chart
        self.ready: list[list[Any]] = []
        self.backlog = [0] * len(workload.others)
        self.now = self.tick = self.sampled = self.submitted = 0
        self.met = -self.period  # the latest tick whose job was done in time
        self.busy = False
        self.held: int | None = None  # the cost of a release that waits for the control task
        self.latch: int | None = None  # when the command that waits for the next tick was sampled
        self.learned: list[int] = []  # when the samples behind weights not yet in use were taken
        self.on_sample: Callable[[int], None] | None = None
        self.on_tick: Callable[[], bool] | None = None  # returns whether to stop

    def execute(self, cost: int) -> simpy.Event:
        """Work for the learner, below every task."""
        self.done = self.env.event()
        heappush(self.ready, [NEVER, self.now, LEARNER, cost, self.now])
        return self.done

    def submit(self, name: str, priority: int, cost: int) -> list[Any]:
        """A job of the user's, released after all the others of this instant. It has no deadline."""
        if (task := Task(name, NEVER)) not in self.others:
            self.others.append(task)
            self.backlog.append(0)
        self.submitted += 1
        release = self.now + Fraction(self.submitted, self.submitted + 1)
        heappush(self.ready, job := [-priority, release, self.others.index(task), cost, self.now])
        return job

    def least_wait(self, job: list[Any]) -> int:
        """How long until a job ends, if no other is released meanwhile."""
        return sum(other[LEFT] for other in self.ready if other <= job) if job in self.ready else 0

    def next_learn_cost(self) -> int:
        self.learn_count += 1
        return next(self.learn_costs)

    def fingerprint(self) -> tuple[Any, ...]:
        """All that the future depends on, at a tick, besides the releases."""
        now, phase = self.now, self.learn_count % len(self.workload.learner.cost.values)
        jobs = tuple((job[OWNER], job[LEFT], now - job[RELEASE], now - job[ARRIVAL]) for job in sorted(self.ready))
        times = (self.tick, self.latch, self.sampled if self.busy else None, *self.learned)
        return jobs, tuple(None if t is None else now - t for t in times), self.met == self.tick, self.held, phase

    def run(self, end: int) -> Process:
        """Everything that happens before `end`."""
        ready, log, backlog, shared = self.ready, self.log, self.backlog, self.on_sample is not None
        now, slices = self.now, self.slices
        for job in self._jobs(end):
            time, owner = job[RELEASE], job[OWNER]
            while ready:
                running = ready[0]
                finish = now + running[LEFT]
                if slices is not None:
                    slices.append((running[OWNER], now, min(finish, time)))
                if finish > time:
                    running[LEFT] = finish - time
                    break
                heappop(ready)
                now = finish
                if running[OWNER] >= 0:
                    backlog[running[OWNER]] -= 1
                    log += (now, running[OWNER], now - running[ARRIVAL])
                elif shared:
                    yield from self._with_others(now, self._finish, running)
                else:
                    self.now = now
                    self._finish(running)
            else:
                if time > now:
                    log += (time, IDLE, time - now)
            now = time
            if owner >= 0:
                if backlog[owner] < BACKLOG:
                    backlog[owner] += 1
                    heappush(ready, job)
                else:
                    log += (now, owner, NEVER)
                continue
            if shared and self.env.peek() <= now:
                yield from self._with_others(now, None, job)
            self.now = now
            if owner == STEP:
                self._release(job)
            elif owner == PAUSE or (self.on_tick and self.on_tick()):
                return
            else:
                self._tick()

    def _jobs(self, end: int) -> list[list[int]]:
        blocks = []
        for owner, source in self.releases.items():
            release, arrival, cost = source.before(end).T
            rank, owners = np.full_like(cost, -source.task.priority), np.full_like(cost, owner)
            blocks.append(np.column_stack([rank, release, owners, cost, arrival]))
        jobs = np.concatenate(blocks)
        return [*jobs[np.argsort(jobs[:, RELEASE], kind="stable")].tolist(), [0, end - 1, PAUSE]]

    def _with_others(self, now: int, act: Callable[[list[Any]], None] | None, job: list[Any]) -> Process:
        """Let the other processes catch up, act, and let them answer."""
        if now > self.env.now:
            yield self.env.timeout(now - self.env.now)
        self.now = now
        while self.env.peek() == now:
            yield self.env.timeout(0)
        if act:
            act(job)
            yield from self._with_others(now, None, job)

    def _tick(self) -> None:
        now = self.now
        if now and self.met != self.tick:
            self.log += (now, MISS, 1)
        if self.latch is not None:
            self._actuate(self.latch)
            self.latch = None
        self.tick = now
        self.tape += (now, Action.SAMPLE)

    def _release(self, job: list[Any]) -> None:
        if self.busy:
            self.held = job[LEFT] if self.workload.late else None
            return
        self.busy, self.sampled = True, self.tick
        self.tape += (self.now, Action.STEP)
        for sampled in self.learned:
            self.log += (self.now, UPDATE_LATENCY, self.now - sampled)
        self.learned.clear()
        heappush(self.ready, job)

    def _finish(self, job: list[Any]) -> None:
        if job[OWNER] == LEARNER:
            self.done.succeed()
            return
        if job[OWNER] == STEP:
            if self.workload.latched:
                self.latch = self.sampled
            else:
                self._actuate(self.sampled)
            if self.workload.learner.mode == "online":
                heappush(self.ready, [job[RANK], job[RELEASE], LEARN, self.next_learn_cost(), job[ARRIVAL]])
                return
            if self.on_sample:
                self.on_sample(self.sampled)
        else:
            self.tape += (self.now, Action.LEARN)
            self.learned.append(self.sampled)
        self.log += (self.now, STEP, self.now - job[ARRIVAL])
        self.busy, self.met = False, self.sampled
        if self.held is not None:
            cost, self.held = self.held, None
            self._release([job[RANK], self.now, STEP, cost, self.tick])

    def _actuate(self, sampled: int) -> None:
        self.tape += (self.now, Action.ACTUATE)
        self.log += (self.now, DELAY, self.now - sampled)
