"""The keys of a scenario file. docs/scenarios.md says what each one means."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

from nncontrol.settings.expect import Expect
from nncontrol.settings.section import AnyCase, Interval, Seconds, Section
from nncontrol.settings.timing import Cpu, Learning, Link

MAX_TICKS = 10**10
MAX_DELAY_TICKS = 100_000
MAX_TIMEOUT_TICKS = 16_000_000
MAX_EVENTS = 10_000
MAX_JOBS_A_TICK = 10_000
MAX_LAYERS, MAX_UNITS = 16, 1024

Bits = Annotated[int, Field(ge=1, le=24)]
PerLoop = float | list[float]


class Choice(Section):
    """A section whose other keys are the fields of the class that `kind` names."""

    model_config = ConfigDict(extra="allow")
    kind: Any

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Reference(Choice):
    kind: str = "steps"
    smoothing: Seconds = 0.0


class Pid(Section):
    kp: PerLoop = 0.0
    ki: PerLoop = 0.0
    kd: PerLoop = 0.0
    filter: NonNegativeFloat | list[NonNegativeFloat] = 0.0
    b: PerLoop = 1.0
    c: PerLoop = 1.0


class Controller(Choice):
    kind: Any = "feedback-error"
    hidden: Annotated[int, Field(ge=0, le=MAX_UNITS)] | list[Annotated[int, Field(ge=1, le=MAX_UNITS)]] | None = None
    dead_time: Seconds | None = None
    pid: Pid | None = None

    @property
    def parameters(self) -> dict[str, Any]:
        hidden = ([self.hidden] if self.hidden else []) if isinstance(self.hidden, int) else self.hidden
        shared = {"hidden": hidden, "dead_time": self.dead_time}  # for a law that has fields of these names
        return super().parameters | {key: shared[key] for key in shared.keys() & self.model_fields_set}

    @property
    def title(self) -> str:
        """The kind as it was written or, from Python, its class's name."""
        return self.kind if isinstance(self.kind, str) else getattr(self.kind, "__name__", type(self.kind).__name__)

    @model_validator(mode="after")
    def _limit_depth(self) -> Self:
        if len(self.parameters.get("hidden", ())) > MAX_LAYERS:
            raise ValueError(f"hidden has more than {MAX_LAYERS} layers")
        return self


class Encoder(Section):
    resolution: PositiveFloat
    speed: bool = False


class Sensor(Section):
    bits: Bits | None = None
    noise: NonNegativeFloat | list[NonNegativeFloat] = 0.0
    encoder: Encoder | None = None
    disturbances: dict[str, tuple[float, float]] = Field(default={})
    timeout: Seconds | None = None
    stuck_timeout: Interval | None = None


class Actuator(Section):
    bits: Bits | None = None
    safe: PerLoop | None = None


class SensorFault(Section):
    stuck: bool | list[bool] = False
    missing: bool | list[bool] = False
    nan: bool | list[bool] = False
    offset: PerLoop = 0.0
    spike: PerLoop = 0.0


class ActuatorFault(Section):
    load: PerLoop = 0.0
    supply: PerLoop = 1.0
    stalled: bool = False
    backlash: NonNegativeFloat | list[NonNegativeFloat] = 0.0
    dead_zone: NonNegativeFloat | list[NonNegativeFloat] = 0.0


class Event(Section):
    at: Seconds
    duration: Interval | None = None
    every: Interval | None = None
    plant: dict[str, Any] = Field(default={})
    sensor: SensorFault = Field(default_factory=SensorFault)
    actuator: ActuatorFault = Field(default_factory=ActuatorFault)

    @property
    def change(self) -> dict[str, dict[str, Any]]:
        return self.model_dump(include={"plant", "sensor", "actuator"}, exclude_unset=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.plant or self.sensor.model_fields_set or self.actuator.model_fields_set):
            raise ValueError("an event needs something to change: plant, sensor or actuator")
        if self.every and self.duration and self.duration >= self.every:
            raise ValueError("duration must be shorter than every")
        return self


class Settings(Section):
    version: Literal[1] = 1
    description: str = ""
    period: Interval
    duration: Interval
    seed: Annotated[int, Field(ge=0)] = 0
    solver: Annotated[Literal["auto", "rk4"], AnyCase] = "auto"
    plant: Choice
    nominal: Choice | None = None
    reference: Reference
    controller: Controller = Field(default_factory=Controller)
    supervisor: dict[str, Any] | None = None
    identifier: dict[str, Any] | None = None
    sensor: Sensor = Field(default_factory=Sensor)
    actuator: Actuator = Field(default_factory=Actuator)
    cpu: Cpu = Field(default_factory=Cpu)
    learning: Learning = Field(default_factory=Learning)
    link: Link = Field(default_factory=Link)
    events: list[Event] = Field(default=[], max_length=MAX_EVENTS)
    expect: Expect = Field(default_factory=Expect)
    unused: list[str] | None = None  # keys that are known to have no effect in this run

    @property
    def ticks(self) -> int:
        return round(self.duration / self.period)

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if not 1 <= self.ticks <= MAX_TICKS:
            raise ValueError(f"duration / period gives {self.ticks:,} ticks; a run has from 1 to {MAX_TICKS:,}")
        if (self.controller.dead_time or 0) > MAX_DELAY_TICKS * self.period:
            raise ValueError(f"controller.dead_time is more than {MAX_DELAY_TICKS:,} periods")
        for key in ("timeout", "stuck_timeout"):
            if (getattr(self.sensor, key) or 0) > MAX_TIMEOUT_TICKS * self.period:
                raise ValueError(f"sensor.{key} is more than {MAX_TIMEOUT_TICKS:,} periods")
        if self.cpu.jitter >= self.period:
            raise ValueError("cpu.jitter must be less than period")
        if sum(self.period / task.period for task in self.cpu.tasks) > MAX_JOBS_A_TICK:
            raise ValueError(f"cpu.tasks are released more than {MAX_JOBS_A_TICK:,} times a tick")
        if any(event.every and event.every < self.period for event in self.events):
            raise ValueError("events: every must be at least one period")
        return self
