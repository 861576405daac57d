"""Tuned gains, kept in memory and on disk under a digest of all that they depend on."""

import contextlib
import copy
import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from nncontrol.compiler.cache import cache_folder
from nncontrol.compiler.reuse import reused, reusing_programs
from nncontrol.errors import InputError
from nncontrol.files import write_atomically
from nncontrol.parallel.contents import digest_of_contents
from nncontrol.simulation.equivalence import traced_operations
from nncontrol.synthesis.tuning.trial import Trial
from nncontrol.system import Draft

FORMAT_VERSION = 1
SENSITIVITY, NOISE = 1.8, 0.02

_remembered: dict[Any, dict[str, Any]] = {}


class Tuned(NamedTuple):
    pid: dict[str, Any]
    sensitivity: float
    noise: float
    operating_points: int


def tuned(draft: Draft, sensitivity: float = SENSITIVITY, noise: float = NOISE, scheduler: str | None = None) -> Tuned:
    return Tuned(**copy.deepcopy(_remembered_or_found(Trial(draft, scheduler), float(sensitivity), float(noise))))


def _remembered_or_found(trial: Trial, *limits: float) -> dict[str, Any]:
    """Only a trace shows all that a plant computes, so the gains of one that runs in Python never go to disk."""
    path = None
    with contextlib.suppress(InputError):
        operations = reused((trial.plant,), lambda: digest_of_contents(traced_operations(trial.plant)))
        path = cache_folder() / "tuned" / f"{trial.fingerprint([operations, limits])}.json"
        if found := _remembered.get(path) or _read(path):
            return found
    in_python = type(trial.plant.plant), trial.fingerprint([trial.plant.plant, limits])
    if found := _remembered.get(in_python):
        return found
    from nncontrol.synthesis.tuning.strategy import find_pid  # here, because SciPy is slow to import

    with reusing_programs():
        found, path = find_pid(trial, *limits), None if trial.runs_in_python else path
    _remembered[path or in_python] = found
    if path:
        with contextlib.suppress(OSError):
            write_atomically(path, json.dumps({"version": FORMAT_VERSION, "found": found, "seal": _seal(found)}))
    return found


def _read(path: Path) -> dict[str, Any] | None:
    try:
        stored = json.loads(path.read_bytes())
        return stored["found"] if stored["seal"] == _seal(stored["found"]) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _seal(found: dict[str, Any]) -> int:
    """One wrong digit would still be a PID."""
    return zlib.crc32(json.dumps(found).encode())
