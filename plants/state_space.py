"""A linear plant: x' = a x + b u, or with a `period` x(k+1) = a x + b u, and y = c x + offset."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from nncontrol.compiler import Array
from nncontrol.errors import InputError
from nncontrol.plant import Plant

ROUNDING = 1e-10

Ranges = tuple[float, float] | list[tuple[float, float]]


@dataclass(kw_only=True)
class Linear(Plant):
    """It starts in the steady state of `initial_input`, or at zero if there is none."""

    input_range: Ranges
    output_range: Ranges
    initial_input: float | list[float] | None = None
    offset: float | list[float] = 0.0  # the output at zero state, such as the ambient temperature
    dead_time: NonNegativeFloat = 0.0
    period: PositiveFloat | None = None

    def realise(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
        self.matrices = a, b, c
        if self.initial_input is None:
            self.initial_input = np.clip(0.0, *np.transpose(self.input_range)).tolist()
        rest = (np.eye(len(a)) if self.period else 0) - a
        drive = b @ np.broadcast_to(self.initial_input, b.shape[1])
        rates = np.abs(np.linalg.eigvals(rest))  # rounding leaves an integrator's not quite at zero
        settles = rates.min() > (1e-7 if self.period else 1e-12 * rates.max())
        self.initial_state = np.linalg.solve(rest, drive) if settles else np.zeros(len(a))

    def __getattr__(self, name: str) -> Any:
        if name in ("derivative", "next_state") and (name == "next_state") == bool(self.period):
            return self._equations
        raise AttributeError(name)

    def _equations(self, t: Array, x: Array, u: Array) -> Array:
        a, b, _ = self.matrices
        return a @ x + b @ np.atleast_1d(u)

    def output(self, x: Array) -> Array:
        return self.matrices[2] @ x + np.array(self.offset)


@dataclass(kw_only=True)
class StateSpace(Linear):
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray

    def __post_init__(self) -> None:
        a = np.atleast_2d(self.a)
        if a.shape != (len(a), len(a)) or np.size(self.b) % len(a) or np.size(self.c) % len(a):
            raise InputError("plant: a must be square, with as many rows as b has, and as c has columns")
        self.realise(a, np.reshape(self.b, (len(a), -1)), np.reshape(self.c, (-1, len(a))))

    @classmethod
    def fields_for(cls, system: Any) -> dict[str, Any]:
        """Those that make this plant a system of scipy.signal or python-control."""
        try:
            # python-control needs Slycot to realise transfer functions of more than one input or output.
            is_matrix = hasattr(system, "num") and hasattr(system, "issiso") and not system.issiso()
            a, b, c, d = _realised(system) if is_matrix else (getattr(system.to_ss(), name) for name in "ABCD")
        except ValueError as error:
            raise InputError(f"plant.kind: the system has no state-space form: {error}") from None
        if np.any(d):
            raise InputError("plant.kind: the system passes its input straight to its output; add the sensor's lag")
        return {"a": a, "b": b, "c": c, "period": system.dt or None}


def _realised(system: Any) -> tuple[np.ndarray, ...]:
    """A matrix of transfer functions, with states of its own for each element."""
    from scipy.linalg import block_diag

    inputs, outputs = np.eye(system.ninputs), np.eye(system.noutputs)
    parts = [(i, j, system[i, j].to_ss()) for i in range(len(outputs)) for j in range(len(inputs))]
    a = block_diag(*(part.A for _, _, part in parts))
    b = np.vstack([np.outer(part.B, inputs[j]) for _, j, part in parts])
    c = np.hstack([np.outer(outputs[i], part.C) for i, _, part in parts])
    poles = np.linalg.eigvals(a)
    if ((abs(poles) - 1 if system.dt else poles.real) > ROUNDING).any():
        # Copies of an unstable pole that elements share would run away from each other, whatever the controller did.
        a, b, c = _reachable(a, b, c)
        a, c, b = (matrix.T for matrix in _reachable(a.T, c.T, b.T))
    return a, b, c, np.array([part.D for _, _, part in parts])


def _reachable(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, ...]:
    """The same system on only those states that its inputs can move."""
    from scipy.linalg import orth

    basis = orth(b)
    while (wider := orth(np.hstack([basis, a @ basis / np.linalg.norm(a)]), ROUNDING)).shape[1] > basis.shape[1]:
        basis = wider
    return basis.T @ a @ basis, basis.T @ b, c @ basis
