"""Traces NumPy to a program, and prints it as Numba or C99 in float or fixed point. It knows nothing of control."""

from nncontrol.compiler.flow import narrow, repeat, to_integer, when
from nncontrol.compiler.module import Module, counter, flag, parameter, sample, scratch, state, weights
from nncontrol.compiler.program import Array, TraceError
from nncontrol.compiler.ring import Random, Ring

__all__ = [
    "Array",
    "Module",
    "Random",
    "Ring",
    "TraceError",
    "counter",
    "flag",
    "narrow",
    "parameter",
    "repeat",
    "sample",
    "scratch",
    "state",
    "to_integer",
    "weights",
    "when",
]
