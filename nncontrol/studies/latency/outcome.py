"""What each learning mode achieved on each processor, and which is best."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict, get_args

from nncontrol.settings.timing import Mode
from nncontrol.simulation.outcome import CpuTiming
from nncontrol.simulation.recovery import ErrorProfile
from nncontrol.simulation.tasks import Workload
from nncontrol.targets import Limits

MODES = get_args(Mode)
SIMPLEST_FIRST = ("frozen", "online", "background", "batch", "host")
WORTH_HAVING = 1.05  # a less simple mode, or a faster clock, must lower the error by this factor


class ModeRun(NamedTuple):
    iae: float  # after the first event
    timing: CpuTiming
    profile: ErrorProfile
    workload: Workload


class ModeFigures(TypedDict):
    """Medians over the seeds. A time is in seconds, and infinite for never."""

    delay_median: float
    delay_max: float
    update_latency: float
    samples_learned: float
    cpu_load: float
    deadline_misses: float
    other_misses: float
    recovery_time: float
    ram_bytes: int
    stack_bytes: int
    flash_bytes: int
    fits: bool
    iae: float
    iae_best: float
    iae_worst: float
    speed_needed: float
    slowest_clock: float | None


@dataclass
class Case:
    """One processor."""

    target: str | None
    clock: float | None
    build: str  # what its execution times assume
    limits: Limits
    modes: dict[str, ModeFigures] = field(default_factory=dict)
    runs: dict[str, list[ModeRun]] = field(default_factory=dict)

    def is_timely(self, mode: str) -> bool:
        """The control task misses no deadline, and the others no more than they would without any learning."""
        figures = self.modes[mode]
        return not figures["deadline_misses"] and figures["other_misses"] <= self.modes["frozen"]["other_misses"]

    def standing(self, mode: str) -> tuple[bool, bool]:
        """To fit the memory matters most, since a faster clock cannot mend that."""
        return self.modes[mode]["fits"], self.is_timely(mode)

    @property
    def best(self) -> str:
        highest = max(map(self.standing, MODES))
        return self._simplest_good([mode for mode in SIMPLEST_FIRST if self.standing(mode) == highest])

    @property
    def best_with_more_memory(self) -> str:
        return self._simplest_good([mode for mode in SIMPLEST_FIRST if self.is_timely(mode) or mode == self.best])

    def summary(self) -> dict[str, Any]:
        processor = {"target": self.target, "clock": self.clock, "build": self.build, "limits": self.limits}
        return processor | {"best": self.best, "modes": self.modes}

    def _simplest_good(self, modes: list[str]) -> str:
        lowest = min(self.modes[mode]["iae"] for mode in modes)
        return next(mode for mode in modes if self.modes[mode]["iae"] <= WORTH_HAVING * lowest)
