"""The chip's side of a converter: counts in and out, and scaled signals within."""

from typing import NamedTuple

import numpy as np

from nncontrol.compiler import Array, to_integer
from nncontrol.compiler.module import declare
from nncontrol.compiler.program import Role, Variable


class Port(NamedTuple):
    """How signals enter or leave: as a converter's counts up to its full scale, or with none as reals within ±1."""

    channels: int
    full_scale: int | None

    def declare(self, role: Role) -> Array:
        if self.full_scale is None:
            return declare(np.zeros(self.channels), 1.0, 32, role)
        return Variable(np.zeros(self.channels, np.int64), "int", role, -(2**31), 2**31 - 1)

    def is_good(self, raw: Array) -> Array:
        return abs(raw) <= 1 if self.full_scale is None else (raw >= 0) & (raw <= self.full_scale)

    def scaled(self, raw: Array) -> Array:
        if self.full_scale is None:
            return raw
        return np.clip(np.clip(raw, 0, self.full_scale) * (2 / self.full_scale) - 1, -1, 1)

    def raw(self, scaled: Array) -> Array:
        if self.full_scale is None:
            return scaled
        return np.clip(to_integer((scaled + 1) * (self.full_scale / 2)), 0, self.full_scale)
