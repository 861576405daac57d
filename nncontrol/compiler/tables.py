"""Interpolation tables, which stand in for libm on a microcontroller."""

import math
from typing import NamedTuple

import numpy as np

from nncontrol.compiler.recorder import refuse

INTERPOLATION_BITS = 12  # between two entries of a fixed-point table
SEGMENTS = (32, 64, 128, 256, 512, 1024)
WANTED_ERROR = 1e-4  # of the largest result; a smaller table is used when it is this good
WORST_ERROR = 1e-2
EXP_SPAN = 15.0
TANH_DOMAIN = (-8.0, 7.999)  # beyond it, tanh is ±1 to within 3e-7


class Table(NamedTuple):
    """Entry i holds the function at (first + i) / 2**fraction_bits."""

    first: int
    fraction_bits: int
    entries: np.ndarray


def tabulate(function: str, low: float, high: float) -> Table:
    if not math.isfinite(high - low):
        refuse(f"np.{function} is exported as a table, so its argument needs a bound; clip it")
    if function == "exp":  # further down it is nothing beside its largest value, and the first entry serves
        low = max(low, high - EXP_SPAN)
    for segments in SEGMENTS:
        fraction_bits = math.floor(math.log2(segments / max(high - low, 2**-20)))
        first, last = math.floor(low * 2.0**fraction_bits), math.floor(high * 2.0**fraction_bits) + 1
        with np.errstate(all="ignore"):
            values = getattr(np, function)(np.arange(first, last + 0.25, 0.5) / 2.0**fraction_bits)
            entries, middles = values[::2], values[1::2]
            error = np.abs((entries[1:] + entries[:-1]) / 2 - middles).max() / np.abs(entries).max()
        if error <= WANTED_ERROR:
            break
    if not error <= WORST_ERROR:
        refuse(f"np.{function} cannot be tabulated from {low:g} to {high:g}; clip its argument to a narrower range")
    return Table(first, fraction_bits, entries)
