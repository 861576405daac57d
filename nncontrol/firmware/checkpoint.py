"""Weights as the block of bytes that the C's save and restore exchange. docs/firmware.md gives the format."""

import math
import struct
import zlib
from collections.abc import Mapping, Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np

from nncontrol.compiler.formats import quantise
from nncontrol.errors import InputError
from nncontrol.firmware.interface import Format, read_interface

MAGIC, VERSION = b"NNCW", 1
HEADER = struct.Struct("<4sII")  # the magic, the version, the identity
WORD = 4


class Verdict(IntEnum):
    """What the C's restore returns."""

    RESTORED = 0
    NOT_A_CHECKPOINT = 1
    FOREIGN = 2
    CORRUPT = 3
    BUSY = 4


class CheckpointError(InputError):
    def __init__(self, verdict: Verdict, cause: str) -> None:
        super().__init__(f"the checkpoint {cause}")
        self.verdict = verdict


def block_bytes(formats: Sequence[Format]) -> int:
    return HEADER.size + WORD * sum(math.prod(format.shape) for format in formats) + WORD


def pack(formats: Sequence[Format], identity: int, stored: Mapping[str, np.ndarray]) -> bytes:
    body = HEADER.pack(MAGIC, VERSION, identity)
    body += b"".join(np.asarray(stored[format.name]).astype(_word(format)).tobytes() for format in formats)
    return body + zlib.crc32(body).to_bytes(WORD, "little")


def unpack(formats: Sequence[Format], identity: int, block: bytes) -> dict[str, np.ndarray]:
    if len(block) < HEADER.size or HEADER.unpack_from(block)[:2] != (MAGIC, VERSION):
        raise CheckpointError(Verdict.NOT_A_CHECKPOINT, f"does not begin as one of version {VERSION} does")
    if HEADER.unpack_from(block)[2] != identity:
        raise CheckpointError(Verdict.FOREIGN, "belongs to another controller or network")
    end = block_bytes(formats) - WORD
    if zlib.crc32(block[:end]).to_bytes(WORD, "little") != block[end : end + WORD]:
        raise CheckpointError(Verdict.CORRUPT, "is corrupt or cut short: its checksum is wrong")
    stored, offset = {}, HEADER.size
    for format in formats:
        values = np.frombuffer(block, _word(format), math.prod(format.shape), offset).reshape(format.shape)
        if not ((values >= format.low) & (values <= format.high)).all():
            raise CheckpointError(Verdict.CORRUPT, f"is corrupt: {format.name} is beyond its bound")
        stored[format.name], offset = values, offset + values.nbytes
    return stored


def read_checkpoint(folder: str | Path, block: bytes) -> dict[str, np.ndarray]:
    """The weights, as real numbers, in a block that the C of an exported folder saved."""
    interface = read_interface(folder)
    stored = unpack(interface.weights, interface.identity, bytes(block))
    return {format.name: np.ldexp(stored[format.name].astype(float), -format.point) for format in interface.weights}


def make_checkpoint(folder: str | Path, weights: Mapping[str, np.ndarray]) -> bytes:
    """A block of these real weights that the C of an exported folder will restore."""
    interface, stored = read_interface(folder), {}
    if set(weights) != {format.name for format in interface.weights}:
        raise InputError(f"give exactly these weights: {', '.join(format.name for format in interface.weights)}")
    for format in interface.weights:
        real = np.asarray(weights[format.name], float)
        bound = math.ldexp(max(-format.low, format.high), -format.point)
        if real.shape != format.shape or not (np.abs(real) <= bound).all():
            raise InputError(f"{format.name} must have the shape {format.shape} and lie within ±{bound:g}")
        values = real if format.type == "float" else quantise(real, format.point)
        stored[format.name] = np.clip(values, format.low, format.high)
    return pack(interface.weights, interface.identity, stored)


def _word(format: Format) -> str:
    return "<f4" if format.type == "float" else "<i4"
