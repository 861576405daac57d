"""A complete system: its gains, timing, limits and first weights are numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from nncontrol.controllers.base import Gains, LoadResponse
from nncontrol.controllers.fail_safe import Safety
from nncontrol.controllers.response_watch import Responsiveness
from nncontrol.system.converters import Converters, converters
from nncontrol.system.draft import Draft


class Timing(NamedTuple):
    """In ticks. A law may spend part of the dead time on a slower move, which is centred on the scenario's."""

    dead_time: int  # by which the scenario's reference is delayed
    time_scale: float  # of the law's reference
    delay: int  # by which that is delayed


@dataclass(frozen=True, eq=False, repr=False)
class System(Draft):
    gains: Gains | None  # an element for each loop; None if there are none, and the law needs none
    timing: Timing
    safe_command: np.ndarray  # in the plant's units
    safety: Safety
    responsiveness: Responsiveness | None  # of a closed loop
    load_response: LoadResponse | None  # of a supervised one
    identifier_delay: int
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)  # from pre-training
    counts: bool = False  # whether, in floating point too, the controller works on converter counts as firmware does
    signal_seed: int | None = None  # of the noise and random set points, if it is not the controller's

    @property
    def converters(self) -> Converters:
        return converters(self, self.counts or self.settings.cpu.arithmetic == "fixed")

    def resolve(self) -> Self:
        return self

    def summary(self) -> dict[str, Any]:
        """What was derived, in seconds and the plant's units."""
        period, watch = self.settings.period, self.responsiveness
        return {
            "pid": self.gains and self.gains.table(),
            "dead_time": self.timing.dead_time * period,
            "time_scale": float(self.timing.time_scale * period),
            "safe": self.safe_command.tolist(),
            "timeout": self.safety.timeout * period,
            "stuck_timeout": watch and (watch.patience * period).tolist(),
        }


class Resolvable(Protocol):
    """A system, or a scenario that has one."""

    def resolve(self) -> System: ...
