"""Overshoot and settling time after the set point's steps, found chunk by chunk."""

import math
from dataclasses import dataclass

import numpy as np

from nncontrol.simulation.loop import Simulation
from nncontrol.simulation.metrics import Chunk

SHORTEST_HOLD = 5  # ticks; a set point that moves sooner is a ramp or a wave
SMALLEST_SHARE = 0.25  # of the largest step; after a smaller one, noise would pass for overshoot
SMALLEST_STEP = 1e-4  # of the output's range


@dataclass(slots=True)
class Step:
    first: int
    size: float
    ticks: int = 0
    overshoot: float = 0.0  # as a fraction of the size
    unsettled: int = 0  # ticks until it last came into the band


class StepResponses:
    """Every step that each output was asked to make. The first is from wherever the output starts."""

    def __init__(self, simulation: Simulation, band: float) -> None:
        self.band, self.settings = band, simulation.system.settings
        output = simulation.system.plant.output
        self.smallest = SMALLEST_STEP * (output.high - output.low)
        self.steps: list[list[Step]] = [[] for _ in output.low]
        self.before: np.ndarray | None = None
        simulation.observe(self)

    def add(self, chunk: Chunk) -> None:
        if not len(chunk.output):
            return
        before = chunk.output[0] if self.before is None else self.before
        for channel, steps in enumerate(self.steps):
            setpoint, output = chunk.setpoint[:, channel], chunk.output[:, channel]
            jumps = np.diff(setpoint, prepend=before[channel])
            starts = np.union1d([0], np.flatnonzero(jumps))
            ends = np.append(starts[1:], len(setpoint))
            wanted = (ends - starts >= SHORTEST_HOLD) | (starts == 0) | (ends == len(setpoint))
            for start, end in zip(starts[wanted].tolist(), ends[wanted].tolist(), strict=True):
                if abs(jumps[start]) >= self.smallest[channel]:
                    steps.append(Step(chunk.first + start, float(jumps[start])))
                elif jumps[start] or not steps or steps[-1].first + steps[-1].ticks != chunk.first + start:
                    continue
                self._extend(steps[-1], (output[start:end] - setpoint[start]) / steps[-1].size)
        self.before = chunk.setpoint[-1].copy()

    def _extend(self, step: Step, excess: np.ndarray) -> None:
        step.overshoot = max(step.overshoot, float(excess.max()))
        if len(outside := np.flatnonzero(np.abs(excess) > self.band)):
            step.unsettled = step.ticks + int(outside[-1]) + 1
        step.ticks += len(excess)

    def figures(self, first: int, end: int) -> dict[str, float]:
        """The worst of the steps that begin from tick `first` up to `end`; nothing, if there are none."""
        counted = []
        for steps in self.steps:
            held = [step for step in steps if step.ticks >= SHORTEST_HOLD]
            if len(held) > 1 and held[-1].unsettled == held[-1].ticks < held[-2].ticks - 1:
                held.pop()  # the end of the run cut it short
            held = [step for step in held if first <= step.first < end]
            largest = max((abs(step.size) for step in held), default=0)
            counted += [step for step in held if abs(step.size) >= SMALLEST_SHARE * largest]
        if not counted:
            return {}
        settling = max(step.unsettled if step.unsettled < step.ticks else math.inf for step in counted)
        return {"overshoot": max(step.overshoot for step in counted), "settling_time": settling * self.settings.period}
