"""The ways of learning that happen away from the control task: policies for moving samples and weights."""

import math
from typing import Any

import numpy as np

from nncontrol.simulation.codes import Action
from nncontrol.simulation.cpu import Cpu, Process
from nncontrol.simulation.tasks import Learner

PACKET_BYTES = 256


class SampleQueue:
    """Which samples are kept, and when they are learned from. It holds the times at which they were taken."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.waiting: list[int] = []
        self.in_hand: list[int] = []

    @property
    def has_batch(self) -> bool:
        return len(self.waiting) >= self.learner.batch

    def offer(self, sampled: int) -> bool:
        """Whether it was kept. A batch is trained where it was collected, so collecting waits for the new weights."""
        collecting = self.learner.mode == "background" or not self.in_hand
        if is_kept := collecting and len(self.waiting) < self.learner.queue:
            self.waiting.append(sampled)
        return is_kept

    def take(self) -> None:
        self.in_hand, self.waiting = self.waiting[: self.learner.batch], self.waiting[self.learner.batch :]

    def finish(self) -> list[int]:
        learned, self.in_hand = self.in_hand, []
        return learned


class Learning:
    """A SimPy process that takes queued samples, has them learned from on a copy of the weights, and publishes it."""

    def __init__(self, cpu: Cpu, rng: np.random.Generator) -> None:
        self.cpu, self.env, self.rng = cpu, cpu.env, rng
        self.learner, self.link = cpu.workload.learner, cpu.workload.link
        self.queue, self.arrived = SampleQueue(self.learner), self.env.event()
        cpu.on_sample = self._offer
        self.env.process(self._learn())

    def fingerprint(self) -> tuple[Any, ...]:
        now, lists = self.cpu.now, (self.queue.waiting, self.queue.in_hand)
        ends = [(len(times), *(now - time for time in times[:8] + times[-8:])) for times in lists]
        return *ends, self.env.peek() - now

    def _offer(self, sampled: int) -> None:
        if self.queue.offer(sampled):
            self.cpu.tape += (self.cpu.now, Action.ENQUEUE)
            if self.queue.has_batch and not self.arrived.triggered:
                self.arrived.succeed()

    def _learn(self) -> Process:
        learner, cpu = self.learner, self.cpu
        while True:
            if not self.queue.has_batch:
                self.arrived = self.env.event()
                yield self.arrived
            if learner.mode != "host" and cpu.ready:  # a sample stays in the queue until the learner can run
                yield cpu.execute(0)
            self.queue.take()
            cpu.tape += (int(self.env.now), Action.TRAIN)
            work = sum(cpu.next_learn_cost() for _ in range(learner.batch * learner.epochs))
            if learner.mode == "host":
                yield from self._send(learner.batch * learner.sample_bytes)
                yield self.env.timeout(work)
                yield from self._send(learner.weight_bytes)
            else:
                yield cpu.execute(work + learner.publish_cost)
            cpu.tape += (int(self.env.now), Action.PUBLISH)
            cpu.learned += self.queue.finish()

    def _send(self, size: int) -> Process:
        """Packets follow one another; those that were lost are sent again once a round trip has shown it."""
        packets = math.ceil(size / PACKET_BYTES)
        while True:
            yield self.env.timeout(
                self.link.latency + round(min(size, packets * PACKET_BYTES) * self.link.time_per_byte)
            )
            packets = int(self.rng.binomial(packets, self.link.loss))
            if not packets:
                return
            yield self.env.timeout(self.link.latency)
