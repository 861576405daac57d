"""The converters between a plant's units and a controller's ports."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from nncontrol.blocks.converter import Port
from nncontrol.blocks.loop import Range
from nncontrol.errors import InputError
from nncontrol.settings import Settings
from nncontrol.system.specification import Specification

DEFAULT_BITS, MOST_BITS = 16, 24


@dataclass(frozen=True)
class Converter:
    """With no `bits` it is ideal. With `counts` the controller sees its counts, as firmware does."""

    range: Range
    bits: int | None
    counts: bool

    @property
    def top(self) -> int:
        return 2**self.bits - 1 if self.bits else 1

    @property
    def per_count(self) -> np.ndarray:
        return (self.range.high - self.range.low) / self.top

    @property
    def port(self) -> Port:
        return Port(len(self.range.low), self.top if self.counts else None)

    def to_counts(self, physical: np.ndarray) -> np.ndarray:
        """The nearest counts; a missing reading is -1."""
        return np.nan_to_num(np.floor((physical - self.range.low) / self.per_count + 0.5), nan=-1).astype(np.int64)

    def from_port(self, raw: np.ndarray) -> np.ndarray:
        return self.range.low + raw * self.per_count if self.counts else self.range.physical(raw)

    def to_port(self, physical: np.ndarray) -> np.ndarray:
        if self.counts:
            return self.to_counts(physical)
        levels = self.to_counts(physical) if self.bits else (physical - self.range.low) / self.per_count
        return np.minimum(levels * (2 / self.top) - 1, 1.0)


@dataclass(frozen=True)
class Converters:
    setpoint: Converter
    sensor: Converter  # the outputs, then any measured disturbances
    actuator: Converter


class Sampled(Protocol):
    """A system or a scenario."""

    @property
    def settings(self) -> Settings: ...

    @property
    def plant(self) -> Specification: ...


def converters(loop: Sampled, counts: bool) -> Converters:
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


def _bits_for_encoder(loop: Sampled) -> int:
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
