"""Packs work for another process, with the user's own code by value: what runs there is what is in memory here."""

import contextlib
import dataclasses
import functools
import hashlib
import io
import os
import sys
import threading
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from nncontrol import catalog
from nncontrol.compiler.cache import cache_folder
from nncontrol.errors import InputError
from nncontrol.files import write_atomically

MAX_ATTACHED_BYTES = 256 * 2**20
_registry_lock = threading.Lock()


@dataclasses.dataclass
class Attachment:
    """A data file that a scenario names. Unpickled, it is the path of a copy."""

    path: Path

    def __reduce__(self) -> tuple[Any, ...]:
        if self.path.stat().st_size > MAX_ATTACHED_BYTES:
            raise InputError(f"{self.path} is too large to send: the limit is {MAX_ATTACHED_BYTES // 2**20} MiB")
        return _copy_of, (self.path.name, self.path.read_bytes())


def _copy_of(name: str, content: bytes) -> str:
    path = cache_folder() / "attachments" / hashlib.sha256(content).hexdigest()[:24] / name
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)
    return str(path)


def portable(value: Any, files: catalog.UserFiles, *, attach: bool = False) -> Any:
    """Tables or overrides with each `file.py:Class` as the class itself and, with `attach`, each data file in hand."""
    if isinstance(value, Mapping):
        return {key: portable(item, files, attach=attach) for key, item in value.items()}
    if isinstance(value, list) and not all(isinstance(item, int | float) for item in value):
        return [portable(item, files, attach=attach) for item in value]
    if isinstance(value, str | Path) and Path(value).suffix:
        folder, (file, _, name) = files.folder, str(value).rpartition(":")
        # Unlike pathlib, os.path takes any text, such as a description that is too long for a file's name.
        if file.endswith(".py") and os.path.isfile(folder / file):  # noqa: PTH113
            return getattr(files.module(file, "kind"), name, value)
        if attach and os.path.isfile(folder / value):  # noqa: PTH113
            return Attachment(folder / value)
    return value


class _Packer(cloudpickle.Pickler):
    def __init__(self, attach: bool) -> None:
        self.buffer, self.attach = io.BytesIO(), attach
        self.own = {name: module for name, module in list(sys.modules.items()) if _is_users(name, module)}
        super().__init__(self.buffer)

    def pack(self, thing: Any) -> bytes:
        with _registry_lock, contextlib.ExitStack() as stack:
            for name in self.own.keys() - cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(self.own[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, self.own[name])
            self.dump(thing)
        return self.buffer.getvalue()

    def reducer_override(self, thing: Any) -> Any:
        if hasattr(type(thing), "__portable__"):
            return thing.__portable__(self.attach)
        if callable(thing) and getattr(thing, "__module__", None) in ("__main__", *self.own):
            if isinstance(thing, type):
                _look_up_types(thing)
            elif hasattr(thing, "cache_parameters"):  # functools would pickle it by name
                return _cached, (thing.__wrapped__, thing.cache_parameters())
        return super().reducer_override(thing)


def _look_up_types(cls: type) -> None:
    """A field's type that is a string could not be looked up without its module, and would go unchecked."""
    for name, field in catalog.fields(cls).items():
        if isinstance(field.type, str) and name in cls.__annotations__:
            with contextlib.suppress(NameError, KeyError):
                field.type = eval(field.type, vars(sys.modules[cls.__module__]))


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)


def _is_users(name: str, module: Any) -> bool:
    is_named_so = type(module) is types.ModuleType and module.__name__ == name
    return is_named_so and catalog.is_users_module(name)


def pack(thing: Any, *, attach: bool = False) -> bytes:
    """For `pickle.loads`. With `attach` it needs none of this machine's files."""
    return _Packer(attach).pack(thing)
