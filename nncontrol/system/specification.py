"""What a plant says of itself, checked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nncontrol import catalog
from nncontrol.blocks.loop import Range
from nncontrol.compiler import Array
from nncontrol.compiler.module import call_user_code
from nncontrol.compiler.recorder import is_tracing
from nncontrol.compiler.value import lift
from nncontrol.errors import InputError
from nncontrol.plant import Plant
from nncontrol.settings import MAX_DELAY_TICKS

MAX_STATES, MAX_CHANNELS = 2000, 32


@dataclass(frozen=True)
class Specification:
    """A plant's own attributes, checked and as vectors."""

    plant: Plant
    input: Range
    output: Range
    initial_state: np.ndarray
    initial_input: np.ndarray
    dead_time: float
    period: float | None  # of a discrete plant

    def evaluate(self, t: Array, x: Array, u: Array) -> Array:
        """The derivative, or for a discrete plant the next state."""
        method = self.plant.next_state if self.period else self.plant.derivative
        return _vector(method(t, self._state(x), u.copy() if np.ndim(self.plant.input_range) == 2 else u[0]))

    def observe(self, x: Array) -> Array:
        return _vector(self.plant.output(self._state(x)))

    def initial_output(self) -> np.ndarray:
        """As the sensor would read it."""
        with np.errstate(all="ignore"):
            output = call_user_code(self.duplicate().observe, self.initial_state.copy())
        return np.clip(np.nan_to_num(np.resize(output, self.output.low.shape)), *self.output)

    def duplicate(self) -> "Specification":
        return replace(self, plant=catalog.duplicate(self.plant))

    def with_fields(self, values: dict[str, Array]) -> "Specification":
        """The same but for the equations, which take these fields, traced or not."""
        original: Any = self.plant
        plant = replace(original, **values)
        for name in ("input_range", "initial_state"):
            vars(plant)[name] = getattr(original, name)
        return replace(self, plant=plant)

    def _state(self, x: Array) -> Array:
        return x.copy() if np.ndim(self.plant.initial_state) else x[0]


def _vector(result: Any) -> Array:
    if is_tracing():
        return lift(result).astype(float).ravel()
    return np.empty(0) if result is None else np.asarray(result, float).ravel()


def specify(plant: Plant, period: float) -> Specification:
    name = type(plant).__name__

    def numbers(attribute: str, default: Any = None) -> np.ndarray:
        value = call_user_code(getattr, plant, attribute, default)
        try:
            if value is not None and np.isfinite(array := np.array(value, float)).all() and array.size:
                return array
        except (TypeError, ValueError):
            pass
        raise InputError(f"plant: {name} needs {attribute} as finite numbers, not {value!r:.60}")

    def span(attribute: str) -> Range:
        ends = np.atleast_2d(numbers(attribute))
        if ends.shape[1:] != (2,) or len(ends) > MAX_CHANNELS or (ends[:, 0] >= ends[:, 1]).any():
            raise InputError(
                f"plant: {name}.{attribute} must be (low, high), or a list of up to {MAX_CHANNELS} of them"
            )
        return Range(ends[:, 0], ends[:, 1])

    inputs, outputs, state = span("input_range"), span("output_range"), numbers("initial_state").ravel()
    rest, dead_time = numbers("initial_input", np.clip(0.0, *inputs)).ravel(), numbers("dead_time", 0.0)
    if rest.size not in (1, len(inputs.low)) or (rest < inputs.low).any() or (rest > inputs.high).any():
        raise InputError(f"plant: {name}.initial_input must lie within input_range, with a number for each input")
    if dead_time.ndim or not 0 <= dead_time <= MAX_DELAY_TICKS * period:
        raise InputError(f"plant: {name}.dead_time must be one number from 0 to {MAX_DELAY_TICKS:,} periods")
    if len(state) > MAX_STATES:
        raise InputError(f"plant: {name} has {len(state):,} states; the limit is {MAX_STATES:,}")
    if hasattr(plant, "derivative") == hasattr(plant, "next_state"):
        raise InputError(f"plant: {name} needs either derivative(self, t, x, u) or next_state(self, t, x, u)")
    own_period = None
    if hasattr(plant, "next_state"):
        own_period = float(numbers("period").flat[0]) if getattr(plant, "period", None) else period
    if own_period is not None and own_period < period / 1e4:
        raise InputError(f"plant: {name}.period must be at least a 10,000th of the scenario's period")
    return Specification(plant, inputs, outputs, state, rest + np.zeros(len(inputs.low)), float(dead_time), own_period)


def check_equations(specification: Specification) -> str | None:
    """Call the plant as plain Python, which finds the user's mistakes. Returns why it must stay so, if it must."""
    trial, name = specification.duplicate(), type(specification.plant).__name__
    x, u, before = trial.initial_state, trial.initial_input, repr(vars(trial.plant))
    with np.errstate(all="ignore"):
        first, second = (call_user_code(trial.evaluate, 0.0, x.copy(), u.copy()) for _ in range(2))
        output = call_user_code(trial.observe, x.copy())
    method = f"plant: {name}.{'next_state' if trial.period else 'derivative'}"
    if first.shape != x.shape:
        raise InputError(f"{method} returns {first.size} numbers, but initial_state has {x.size}")
    if output.shape != trial.output.low.shape:
        raise InputError(f"plant: {name}.output returns {output.size} numbers for {trial.output.low.size} output_range")
    if not np.array_equal(first, second, equal_nan=True):
        raise InputError(
            f"{method} gives two results for the same arguments; keep state in x and noise in the scenario"
        )
    return None if repr(vars(trial.plant)) == before else f"{name} changes its own attributes; keep all state in x"
