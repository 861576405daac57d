"""Reads a trained network from wherever it is kept."""

import re
from pathlib import Path

from nncontrol.errors import InputError
from nncontrol.firmware.archives import read_arrays
from nncontrol.firmware.networks.dense import MAX_WEIGHTS, Dense, Trained
from nncontrol.firmware.networks.from_onnx import from_onnx
from nncontrol.networks.activations import LINEAR, TANH

SUFFIXES = (".npz", ".onnx", ".json")
LARGEST_FILE = 64 * MAX_WEIGHTS  # bytes


def is_network_source(source: object) -> bool:
    """Whether `source` stands for a network alone, not for a scenario."""
    if isinstance(source, str | Path):
        return Path(source).suffix.lower() in SUFFIXES
    return isinstance(source, list | tuple) or any(hasattr(source, name) for name in ("fit", "forward", "network"))


def read(source: object) -> Trained:
    if not isinstance(source, str | Path):
        from nncontrol.firmware.networks.from_own import from_object  # it imports SciPy

        return from_object(source).checked()
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.suffix.lower() == ".json":
        from nncontrol.identification.model_file import load_model

        return read(load_model(path))
    try:
        if (size := path.stat().st_size) > LARGEST_FILE:
            raise InputError(f"it holds {size:,} bytes, too many for the {MAX_WEIGHTS:,} weights that can be exported")
        return (from_onnx if path.suffix.lower() == ".onnx" else _from_npz)(path).checked()
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error


def _from_npz(path: Path) -> Trained:
    found = read_arrays(path, LARGEST_FILE)
    arrays = {name: array for name, array in found.items() if re.fullmatch(r"[Wb]\d+", name)}
    if others := [name for name, array in arrays.items() if array.dtype.kind not in "fiub"]:
        raise InputError(f"{others[0]} does not hold real numbers")
    arrays = {name: array.astype(float) for name, array in arrays.items()}
    count = max(1, (len(arrays) + 1) // 2)
    if set(arrays) != {f"{part}{i}" for i in range(count) for part in "Wb"}:
        raise InputError(f"expected the arrays W0, b0, W1, b1 and so on, but it holds {', '.join(found) or 'nothing'}")
    return Trained([Dense(arrays[f"W{i}"], arrays[f"b{i}"], TANH if i < count - 1 else LINEAR) for i in range(count)])
