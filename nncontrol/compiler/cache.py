"""Compiles Python functions with Numba, once: the result is kept on disk, and a damaged copy is only a miss."""

import contextlib
import gc
import hashlib
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import platformdirs

from nncontrol.files import write_atomically

# Never "nnan" or "ninf": a run that diverges must be seen to.
FAST_MATH = {"contract", "reassoc", "nsz"}
OWN_SOURCES = (Path(__file__), Path(__file__).with_name("intrinsics.py"))  # Numba notices changes to neither

_lock = threading.RLock()
_compiled: dict[tuple[str, str], Any] = {}


def cache_folder() -> Path:
    return Path(os.environ.get("NNCONTROL_CACHE") or platformdirs.user_cache_dir("nncontrol")).absolute()


def digest(*parts: str | Path) -> str:
    texts = (part.read_bytes() if isinstance(part, Path) else part.encode() for part in (*parts, *OWN_SOURCES))
    return hashlib.sha256(b"\0".join(texts)).hexdigest()[:24]


def compile_function(function: Callable[..., Any], key: str, *, fast_math: bool) -> Any:
    """`function` as C's `int64 f(int64)`. `key` is the digest of all the source that it depends on."""
    from numba import int64
    from numba.core.ccallback import CFunc

    from nncontrol.compiler.cache_entries import keep_on_disk

    folder = cache_folder() / key / "objects"
    with _lock, _set_up_to_compile(CACHE_DIR=str(folder), SLP_VECTORIZE=1):
        if (key, function.__name__) not in _compiled:
            options = {"error_model": "numpy", "_nrt": False, "no_rewrites": True, "fastmath": fast_math and FAST_MATH}
            compiled = CFunc(function, ((int64,), int64), {}, options)
            keep_on_disk(compiled)
            is_cached = any(folder.glob(f"*/*.{function.__name__}-*.nbc"))
            with contextlib.nullcontext() if is_cached else _turn_to_compile(folder):
                compiled.compile()
            _compiled[key, function.__name__] = compiled
        return _compiled[key, function.__name__]


@contextlib.contextmanager
def _turn_to_compile(folder: Path) -> Iterator[None]:
    """Processes that need the same code wait for one of them to compile it, and then load it."""
    import filelock

    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, NotImplementedError):  # where there can be no lock, each compiles its own
            held.enter_context(filelock.FileLock(folder.with_name("lock")))
        yield


def load_source(source: str, key: str) -> types.ModuleType:
    """A module made from generated source. Numba caches only functions that have a file."""
    name = f"nncontrol_{key}"
    with _lock:
        if name not in sys.modules:
            path = cache_folder() / key / "program.py"
            with contextlib.suppress(OSError):
                if not path.exists() or path.read_bytes() != source.encode():
                    write_atomically(path, source)
            module = types.ModuleType(name)
            exec(compile(source, str(path), "exec"), vars(module))
            sys.modules[name] = module
        return sys.modules[name]


@contextlib.contextmanager
def _set_up_to_compile(**settings: Any) -> Iterator[None]:
    from numba import config

    before = {name: getattr(config, name) for name in settings}
    collecting = gc.isenabled()
    vars(config).update(settings)
    gc.disable()  # looking for cycles among Numba's many small objects takes a fifth of its time
    try:
        yield
    finally:
        vars(config).update(before)
        if collecting:
            gc.enable()
