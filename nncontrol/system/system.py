"""A complete system: its gains, timing, limits and first weights are numbers."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from nncontrol.blocks.fail_safe import Safety
from nncontrol.blocks.loop import Gains, LoadResponse, Loop, Range, no_gains
from nncontrol.blocks.response_watch import Responsiveness
from nncontrol.errors import InputError
from nncontrol.settings import Settings
from nncontrol.settings.reading import overridden, validate
from nncontrol.system.clock import stream
from nncontrol.system.converters import Converters, converters
from nncontrol.system.draft import Draft
from nncontrol.system.references import build

CIRCUMSTANCES = ("cpu.", "duration.", "events.", "learning.", "reference.", "seed.", "sensor.noise.")


class Timing(NamedTuple):
    """In ticks. A law may spend part of the dead time on a slower move, which is centred on the scenario's."""

    dead_time: int  # by which the scenario's reference is delayed
    time_scale: float  # of the law's reference
    delay: int  # by which that is delayed


@dataclass(frozen=True, eq=False, repr=False)
class System(Draft):
    gains: Gains | None  # an element for each loop; None if there are none, and the law needs none
    timing: Timing
    safety: Safety
    responsiveness: Responsiveness | None  # of a closed loop
    load_response: LoadResponse | None  # of a supervised one
    identifier_delay: int
    weights: tuple[tuple[str, np.ndarray], ...] = ()  # from pre-training, by name
    counts: bool = False  # whether, in floating point too, the controller works on converter counts as firmware does
    signal_seed: int | None = None  # of the noise and random set points, if it is not the controller's

    def __post_init__(self) -> None:
        held = (self.gains, self.safety, self.responsiveness, self.load_response, dict(self.weights).values())
        plant = (self.plant.initial_state, self.plant.initial_input, *self.plant.input, *self.plant.output)
        for item in itertools.chain(plant, *filter(None, held)):
            if isinstance(item, np.ndarray):
                item.flags.writeable = False

    @property
    def converters(self) -> Converters:
        return converters(self, self.counts or self.settings.cpu.arithmetic == "fixed")

    def loop(self, channel: int | slice = 0, rng: np.random.Generator | None = None) -> Loop:
        """What a law is set up with: for one input and output or, given a slice, for several."""
        settings, (dead_time, time_scale, delay) = self.settings, self.timing
        return Loop(
            period=settings.period,
            gains=partial(self.gains.of, channel) if self.gains else no_gains,
            time_scale=time_scale,
            delay=delay,
            output=Range(*(end[channel].copy() for end in self.plant.output)),
            input=Range(*(end[channel].copy() for end in self.plant.input)),
            initial_command=self.safety.initial_command[channel].copy(),
            disturbances=len(settings.sensor.disturbances),
            rng=rng or stream(settings.seed, "controller"),
            load_response=self.load_response and self.load_response.of(channel),
            smoothed=bool(settings.reference.smoothing),
            slowed=delay < dead_time,
            ram=settings.cpu.usable_ram,
        )

    def with_settings(self, overrides: Mapping[str, Any]) -> Self:
        """The same controller in other circumstances. Nothing is tuned, derived or trained again."""
        for key in overrides:
            if not f"{key}.".startswith(CIRCUMSTANCES) or key.startswith("learning.pretrain"):
                raise InputError(f"{key}: a system's controller is already made; set this on its scenario")
        sections, old = {key.partition(".")[0] for key in overrides}, self.settings
        tables = {name: getattr(old, name) for name in old.model_fields_set - sections}
        settings = validate(
            Settings, tables | overridden(old.model_dump(include=sections, exclude_unset=True), overrides)
        )
        if "reference" not in sections:
            return replace(self, settings=settings)
        if settings.reference.smoothing != old.reference.smoothing:
            raise InputError("reference.smoothing: a system's controller is already made; set this on its scenario")
        reference = build(settings.reference, Path(), self.plant.output, settings.period)
        return replace(self, settings=settings, reference=reference)

    def resolve(self) -> Self:
        return self

    def summary(self) -> dict[str, Any]:
        """What was derived, in seconds and the plant's units."""
        period, watch = self.settings.period, self.responsiveness
        return {
            "pid": self.gains and self.gains.table(),
            "dead_time": self.timing.dead_time * period,
            "time_scale": float(self.timing.time_scale * period),
            "safe": self.safety.physical_command.tolist(),
            "timeout": self.safety.timeout * period,
            "stuck_timeout": watch and (watch.patience * period).tolist(),
        }


class Resolvable(Protocol):
    """A system, or a scenario that has one."""

    def resolve(self) -> System: ...
