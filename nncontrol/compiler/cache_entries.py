"""Machine code on disk, under a checksum. Numba's own cache would jump into whatever it found there."""

import contextlib
import hashlib
import pickle
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from nncontrol.files import write_atomically

CHECKSUM_BYTES = hashlib.sha256().digest_size


def keep_on_disk(compiled: Any) -> None:
    """As `cache=True`, for a Numba function that is not compiled yet, but any damage is a miss and is written over."""
    with contextlib.suppress(RuntimeError, OSError):  # no folder can be written
        cache: Any = FunctionCache(compiled.__wrapped__)
        stem = Path(cache.cache_path) / cache._impl.filename_base
        cache._cache_file = Entries(stem, cache._impl.locator.get_source_stamp())
        compiled._cache = cache


class Entries:
    """One function's code, in a file for each signature and processor. There is no index to go wrong."""

    def __init__(self, stem: Path, source_stamp: object) -> None:
        self.stem, self.source_stamp = stem, source_stamp

    def load(self, key: object) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, code = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
        return pickle.loads(code) if checksum == self._checksum(key, code) else None

    def save(self, key: object, data: object) -> None:
        code = dumps(data)
        with contextlib.suppress(OSError):
            write_atomically(self._path(key), self._checksum(key, code) + code)

    def _path(self, key: object) -> Path:
        return Path(f"{self.stem}.{hashlib.sha256(repr((key, numba.__version__)).encode()).hexdigest()[:16]}.nbc")

    def _checksum(self, key: object, code: bytes) -> bytes:
        """It covers what the code is for, so a whole file that is stale or in the wrong place fails too."""
        return hashlib.sha256(repr((self._path(key).name, self.source_stamp)).encode() + code).digest()
