"""The converters between a plant's units and a controller's ports."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nncontrol.blocks.converter import Port
from nncontrol.blocks.loop import Range
from nncontrol.errors import InputError
from nncontrol.system.draft import Draft

DEFAULT_BITS, MOST_BITS = 16, 24
MISSING = -1.0  # the level of a reading that did not come


class Scale(NamedTuple):
    """A converter's arithmetic: physical units, then levels from 0 to its full scale, then what is on the port.

    NumPy runs these methods on all the channels at once, and the compiled loop runs them on one.
    """

    low: np.ndarray
    high: np.ndarray
    per_level: np.ndarray
    levels_per_unit: np.ndarray
    quantised: bool
    port_per_level: float
    levels_per_port: float
    port_offset: float

    def to_level(self, physical: np.ndarray) -> np.ndarray:
        level = (physical - self.low) * self.levels_per_unit
        return np.floor(level + 0.5) if self.quantised else level

    def to_physical(self, level: np.ndarray) -> np.ndarray:
        return self.low + level * self.per_level

    def to_port(self, level: np.ndarray) -> np.ndarray:
        return level * self.port_per_level + self.port_offset

    def from_port(self, port: np.ndarray) -> np.ndarray:
        level = (port - self.port_offset) * self.levels_per_port
        return np.floor(level + 0.5) if self.quantised else level


@dataclass(frozen=True)
class Converter:
    """With no `bits` it is ideal. With `counts` the controller sees its counts, as firmware does; otherwise ±1."""

    range: Range
    bits: int | None
    counts: bool

    @property
    def full_scale(self) -> int:
        return 2**self.bits - 1 if self.bits else 1

    @property
    def per_count(self) -> np.ndarray:
        return (self.range.high - self.range.low) / self.full_scale

    @property
    def port(self) -> Port:
        return Port(len(self.range.low), self.full_scale if self.counts else None)

    @property
    def scale(self) -> Scale:
        per_count, (gain, offset) = self.per_count, (1.0, 0.0) if self.counts else (2 / self.full_scale, -1.0)
        return Scale(*self.range, per_count, 1 / per_count, self.bits is not None, gain, 1 / gain, offset)

    def channels(self) -> list[Scale]:
        return [Scale(*channel) for channel in np.broadcast(*self.scale)]

    def to_counts(self, physical: np.ndarray) -> np.ndarray:
        """The nearest counts; a missing reading is -1."""
        return np.nan_to_num(self.scale._replace(quantised=True).to_level(physical), nan=MISSING).astype(np.int64)

    def to_port(self, physical: np.ndarray) -> np.ndarray:
        scale = self.scale
        return scale.to_port(scale.to_level(np.clip(physical, *self.range)))

    def from_port(self, port: np.ndarray) -> np.ndarray:
        scale = self.scale._replace(quantised=False)  # a prediction may lie between two levels
        return scale.to_physical(scale.from_port(port))


@dataclass(frozen=True)
class Converters:
    setpoint: Converter
    sensor: Converter  # the outputs, then any measured disturbances
    actuator: Converter


def converters(loop: Draft, counts: bool) -> Converters:
    settings, plant = loop.settings, loop.plant
    sensor_bits = settings.sensor.bits or (_bits_for_encoder(loop) if counts else None)
    actuator_bits = settings.actuator.bits or (DEFAULT_BITS if counts else None)
    extra = np.reshape(list(settings.sensor.disturbances.values()), (-1, 2))
    if (extra[:, 0] >= extra[:, 1]).any():
        raise InputError("sensor.disturbances: each range must be [low, high]")
    sensed = Range(np.append(plant.output.low, extra[:, 0]), np.append(plant.output.high, extra[:, 1]))
    return Converters(
        Converter(plant.output, sensor_bits, counts),
        Converter(sensed, sensor_bits, counts),
        Converter(plant.input, actuator_bits, counts),
    )


def _bits_for_encoder(loop: Draft) -> int:
    """The default, unless that would be coarser than the encoder."""
    encoder, output = loop.settings.sensor.encoder, loop.plant.output
    if not encoder:
        return DEFAULT_BITS
    step = encoder.resolution / (loop.settings.period if encoder.speed else 1)
    steps = min(float(np.max(output.high - output.low)) / step, 2.0**MOST_BITS - 1)
    return max(DEFAULT_BITS, math.ceil(steps).bit_length())


def per_channel(value: Any, channels: int, key: str) -> np.ndarray:
    if np.size(value) not in (1, channels):
        raise InputError(f"{key}: give one number or a list of {channels}, not {value}")
    return np.zeros(channels) + value
