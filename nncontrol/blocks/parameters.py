"""Gains in the forms that fixed point multiplies by cheaply."""

import math

import numpy as np

from nncontrol.compiler import Array, parameter


def pace(ticks: float) -> float:
    """The gain of a lag of roughly so many ticks: a power of two, which takes only a shift."""
    return 2.0 ** -round(math.log2(max(ticks, 1)))


def gain(value: Array, physical: str | None = None) -> Array:
    """A parameter of 15 significant bits. An array shares one exponent, so it keeps them all."""
    return parameter(value, physical, bits=16 if np.size(value) == 1 else 32)


def lag(ticks: float) -> Array:
    """The gain of a lag of so many ticks, as a parameter."""
    return gain(1 / ticks, f"a time constant of {ticks:.4g} ticks")


def figures(values: Array) -> str:
    """For the physical value of a parameter."""
    return ", ".join(f"{value:.5g}" for value in np.ravel(values))
