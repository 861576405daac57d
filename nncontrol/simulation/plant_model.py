"""A user's plant as functions that compiled code can call: traced if it can be, and otherwise called in Python."""

import copy
import ctypes
import functools
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from nncontrol.compiler import Module, TraceError
from nncontrol.compiler.agreement import HINT, Memory, disagreement, remember, trials_due
from nncontrol.compiler.module import call_user_code, declare, trace, variables
from nncontrol.compiler.native import Native, in_arithmetic
from nncontrol.compiler.program import Program
from nncontrol.compiler.reuse import reused
from nncontrol.simulation.codes import Status
from nncontrol.simulation.records import NULL, address
from nncontrol.system.specification import Specification, check_equations

Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


class Equations(Module):
    """The plant between ports, which the solver and the loop write and read. `live` fields are a port too."""

    def __init__(self, specification: Specification, live: Mapping[str, float] | None = None) -> None:
        self.specified, self.live_names = specification, list(live or ())
        self.live = declare(list((live or {}).values()), math.inf, 32, "input")
        self.time = declare(0.0, math.inf, 32, "input")
        self.span = declare(0.0, math.inf, 32, "input")
        self.input = declare(specification.initial_input, math.inf, 32, "input")
        self.probe = declare(specification.initial_state, math.inf, 32, "input")
        self.state = declare(specification.initial_state, math.inf, 32, "state")
        self.slope = declare(np.zeros_like(specification.initial_state), math.inf, 32, "output")
        self.output = declare(np.zeros_like(specification.output.low), math.inf, 32, "output")

    @property
    def specification(self) -> Specification:
        if not self.live_names:
            return self.specified
        return self.specified.with_fields(dict(zip(self.live_names, self.live, strict=True)))

    def observe(self) -> None:
        self.output = self.specification.observe(self.state)

    def derivative(self) -> None:
        self.slope = self.specification.evaluate(self.time, self.probe, self.input)

    def next_state(self) -> None:
        self.state = self.specification.evaluate(self.time, self.state, self.input)

    def rk4(self) -> None:
        f, t, h, x, u = self.specification.evaluate, self.time, self.span, self.state, self.input
        k1 = f(t, x, u)
        k2 = f(t + h / 2, x + h / 2 * k1, u)
        k3 = f(t + h / 2, x + h / 2 * k2, u)
        k4 = f(t + h, x + h * k3, u)
        self.state = x + h / 6 * (k1 + 2 * (k2 + k3) + k4)


class PlantModel:
    """`ports` are arrays in place; `observe` and `advance` are addresses of functions that take `memory`."""

    def __init__(self, specification: Specification, solver: str, live: Mapping[str, float] | None = None) -> None:
        self.specification = specification
        self.method = "next_state" if specification.period else "rk4" if solver == "rk4" else "derivative"
        self.error: BaseException | None = None  # ctypes would swallow it
        self.slow: str | None = None
        reason = check_equations(specification)
        try:
            equations = Equations(specification.duplicate(), live)
            traced = trace(equations, {name: getattr(equations, name) for name in ("observe", self.method)})
            program = in_arithmetic(traced, "float64")
            reason = reason or _disagreement(program, specification)
        except TraceError as error:
            reason = str(error)
        if reason and live:
            raise TraceError(reason)
        if reason:
            self._in_python(specification, reason)
            return
        self._use(Native(program))

    def fork(self) -> "PlantModel":
        """The same equations on a state of their own."""
        fork = copy.copy(self)
        fork._in_python(self.specification, self.slow) if self.slow else fork._use(self._native.fork())
        return fork

    def _use(self, native: Native) -> None:
        self._native = native
        self.ports = {name: self._native[name] for name in self._native.storages}
        self.memory = address(native.memory)
        self.observe, self.advance = (self._native.compiled(name).address for name in ("observe", self.method))

    def _in_python(self, specification: Specification, reason: str) -> None:
        self.slow = reason
        _say_once(f"The plant runs in Python, about 100 times slower than it could: {reason}")
        equations = Equations(specification.duplicate())
        self.ports = {name: variable.value for name, variable in variables(equations).items()}
        self.memory = NULL
        results = {"observe": "output", self.method: "slope" if self.method == "derivative" else "state"}
        self._callbacks = [self._callback(getattr(equations, name), self.ports[port]) for name, port in results.items()]
        self.observe, self.advance = (ctypes.cast(callback, ctypes.c_void_p).value for callback in self._callbacks)

    def _callback(self, function: Callable[[], None], result: np.ndarray) -> Any:
        def call(memory: int) -> int:
            try:
                call_user_code(function)
            except BaseException as error:
                if not _is_numerical(error.__cause__):
                    self.error = error
                    return Status.RAISED
                result[...] = np.nan  # as NumPy would give, so that the solver can try a shorter step
            return Status.FINE

        return Callback(call)


def plant_model(specification: Specification, solver: str) -> PlantModel:
    return reused((specification, solver), lambda: PlantModel(specification, solver), PlantModel.fork)


def first_plant_model(specification: Specification, solver: str) -> PlantModel:
    """The seeds of a study share one specification, so its identity finds the model sooner than its contents."""
    return reused((id(specification), solver), lambda: (specification, plant_model(specification, solver)))[1].fork()


def _disagreement(program: Program, specification: Specification) -> str | None:
    plain = Equations(specification.duplicate())
    functions = {name: getattr(plain, name) for name in program.functions}
    trials = trials_due(program)
    if name := disagreement(program, functions, variables(plain), _points(specification, max(1, trials))):
        return f"compiled, it gave another {name}; {HINT}"
    if trials:
        remember(program)
    return None


def _points(specification: Specification, count: int) -> Iterator[Memory]:
    """The first is near the start, and the rest ever further out, on the scale of the outputs too."""
    rng, start = np.random.default_rng(0), specification.initial_state
    for i in range(count):
        scale = 1 + abs(start) if i % 3 < 2 else np.abs(specification.output).max()
        state = start + scale * (rng.uniform(-1, 1, start.shape) * i / 3 if i else 0.1 * rng.random(start.shape))
        drive = rng.uniform(*specification.input)
        yield {"time": 0.7 * 2**i, "span": 1e-6, "input": drive, "state": state, "probe": state}


def _is_numerical(error: BaseException | None) -> bool:
    """Whether Python raised where NumPy would have given NaN or infinity."""
    out_of_domain = isinstance(error, ValueError) and str(error).startswith(("math domain", "expected a"))
    return out_of_domain or isinstance(error, ArithmeticError)


@functools.cache
def _say_once(message: str) -> None:
    logging.getLogger("nncontrol").warning(message)
