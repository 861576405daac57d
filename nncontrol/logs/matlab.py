"""The signals in a MATLAB file."""

import functools
import hashlib
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol.errors import InputError

LOAD = """
import pickle, scipy.io, sys
pickle.dump(scipy.io.loadmat(sys.argv[1], simplify_cells=True), sys.stdout.buffer)
"""


def read_vectors(path: Path) -> dict[str, np.ndarray]:
    """Each vector of real numbers, in a struct or not, and each signal of a matrix."""
    with path.open("rb") as file:
        pending = list(_variables(path, hashlib.file_digest(file, "sha256").digest()).items())
    vectors = {}
    while pending:
        name, value = pending.pop(0)
        if isinstance(value, dict):
            pending += [(f"{name}.{key}", item) for key, item in value.items()]
        elif isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.ndim == 1:
            vectors[name] = value.astype(float)
        elif isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.ndim == 2:
            signals = value.T if len(value) > value.shape[1] else value
            vectors |= {f"{name}_{i + 1}": signal.astype(float) for i, signal in enumerate(signals)}
    if not vectors:
        raise InputError(f"{path} holds no vectors of real numbers")
    return vectors


@functools.lru_cache(maxsize=2)  # a sweep reads its reference for every setting
def _variables(path: Path, digest: bytes) -> dict[str, Any]:
    """Read in another process, because one wrong byte can crash SciPy's reader."""
    done = subprocess.run([sys.executable, "-P", "-c", LOAD, path], capture_output=True)
    if not done.returncode:
        return pickle.loads(done.stdout)
    cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if cause.startswith("NotImplementedError"):
        raise InputError(f"{path} is a MATLAB 7.3 file; save it again with save(..., '-v7')")
    raise InputError(f"{path} is not a readable MATLAB file: {cause.partition(': ')[2] or 'it is damaged'}")
