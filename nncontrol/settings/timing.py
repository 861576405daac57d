"""The keys that say when things happen: the processor, the way of learning and the link to a host."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from nncontrol.compiler.program import Arithmetic
from nncontrol.errors import suggestion
from nncontrol.settings.section import AnyCase, Interval, Seconds, Section
from nncontrol.targets import TARGETS, Limits, limits_of

MAX_TASKS = 64
FLASH_HERTZ = 24e6  # how fast flash can be read, as on an STM32F1 or G0
MOST_WAIT_STATES = 2  # that are felt: parts that need more have a cache
Mode = Literal["online", "background", "batch", "host", "frozen"]
Priority = Annotated[int, Field(ge=-(2**32), le=2**32)]


def _parse_clock(value: Any) -> Any:
    """48e6, '48M' and '48 MHz' are the same."""
    if isinstance(value, str) and (match := re.fullmatch(r"([\d.]+) *([kmg]?)(?:hz)?", value.strip().lower())):
        return float(match[1]) * {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}[match[2]]
    return value


class RandomCost(Section):
    min: Seconds
    max: Seconds

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min > self.max:
            raise ValueError("min is more than max")
        return self


Cost = Seconds | Annotated[list[Seconds], Field(min_length=1)] | RandomCost


class Job(Section):
    """Work that a SimPy process gives the processor."""

    seconds: Seconds
    priority: Priority
    name: str


class Task(Section):
    name: str = "task"
    period: Interval
    cost: Cost
    priority: Priority
    jitter: Seconds = 0.0
    mean_period: Interval | None = None  # makes it sporadic, with `period` as its shortest gap

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.jitter >= self.period:
            raise ValueError("jitter must be less than period")
        if self.mean_period and self.mean_period < self.period:
            raise ValueError("mean_period cannot be less than period, which is the shortest gap")
        return self


class Cpu(Section):
    arithmetic: Annotated[Arithmetic, AnyCase] = "float64"
    target: str | None = None
    clock: Annotated[float, BeforeValidator(_parse_clock), Field(ge=1e3, le=1e11)] | None = None
    wait_states: int | None = Field(default=None, ge=0, le=15)
    flash: PositiveInt | None = None  # the bytes that the controller may take
    ram: PositiveInt | None = None
    step_time: Cost | None = None
    learn_time: Cost | None = None
    jitter: Seconds = 0.0
    overrun: Annotated[Literal["skip", "late"], AnyCase] = "skip"
    actuation: Annotated[Literal["immediate", "latched"], AnyCase] = "immediate"
    tasks: list[Task] = Field(default=[], max_length=MAX_TASKS)

    @property
    def hertz(self) -> float | None:
        """The clock that was given, or else the target's usual one."""
        return self.clock or (TARGETS[self.target].clock if self.target else None)

    @property
    def limits(self) -> Limits:
        return limits_of(self.target, self.flash, self.ram)

    @property
    def usable_ram(self) -> int | None:
        return self.limits.get("ram_bytes")

    @property
    def flash_wait_states(self) -> int:
        """Those that were given, or else what is usual at this clock."""
        if self.wait_states is not None:
            return self.wait_states
        usual = min(math.ceil((self.hertz or FLASH_HERTZ) / FLASH_HERTZ) - 1, MOST_WAIT_STATES)
        return 0 if self.target == "atmega328p" else usual

    @field_validator("target")
    @classmethod
    def _known(cls, target: str | None) -> str | None:
        if target is not None and target.lower() not in TARGETS:
            raise ValueError(f"there is no '{target}'; {suggestion(target, TARGETS)}")
        return target and target.lower()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.clock or self.wait_states is not None) and not self.target:
            given = "a clock" if self.clock else "wait_states"
            raise ValueError(f"{given} needs a target to count cycles for; choose from {', '.join(TARGETS)}")
        return self


class Pretraining(Section):
    """By default, on the scenario's own plant before any event, for as long as the scenario."""

    duration: Interval | None = None
    plant: dict[str, Any] | None = None
    log: str | None = None
    input: str | int | list[str | int] | None = None
    output: str | int | list[str | int] | None = None
    time: str | int | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.log is None) != (self.input is None) or (self.log is None) != (self.output is None):
            raise ValueError("log, input and output go together")
        return self


class Learning(Section):
    mode: Annotated[Mode, AnyCase] = "online"
    queue: int = Field(default=4, ge=1, le=4096)
    batch: int = Field(default=200, ge=1, le=100_000)
    epochs: int = Field(default=2, ge=1, le=1000)
    host_epochs: int = Field(default=4, ge=1, le=1000)
    host_speed: PositiveFloat = 1e6  # learning steps a second
    freeze_at: Seconds | None = None
    pretrain: Annotated[
        Pretraining | None, BeforeValidator(lambda v: ({} if v else None) if type(v) is bool else v)
    ] = None


class Link(Section):
    latency: Seconds = 0.02
    bandwidth: float = Field(default=11_520.0, ge=1e-3)  # bytes a second: a UART at 115,200 baud
    loss: float = Field(default=0.0, ge=0, le=0.99)
