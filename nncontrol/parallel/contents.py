"""A digest of all that an object holds in memory, the same in every process."""

import contextlib
import dis
import hashlib
import types
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np

from nncontrol import catalog

ATOMS = (str, bytes, int, float, complex, type(None))


def digest_of_contents(thing: Any) -> str:
    """The user's classes and functions count by their code and the globals that it names; a library's, by name."""
    digest, pending = hashlib.sha256(), [thing]
    seen: dict[int, tuple[int, Any]] = {}  # holding each object keeps its id from being used again
    while pending:
        item = pending.pop()
        if isinstance(item, ATOMS):
            digest.update(b"%d:%b" % (len(text := item if isinstance(item, bytes) else ascii(item).encode()), text))
        elif id(item) in seen:
            digest.update(b"@%d;" % seen[id(item)][0])
        else:
            if not isinstance(item, tuple):  # whether equal tuples are one object is up to the interpreter
                seen[id(item)] = len(seen), item
            pending += (parts := _parts(item))
            digest.update(b"(%d;" % len(parts))
    return digest.hexdigest()


def _parts(item: Any) -> list[Any]:
    if type(item) in (list, tuple):
        return list(item)
    if type(item) is dict:
        return list(item.items())
    if isinstance(item, set | frozenset):
        return sorted(map(digest_of_contents, item))
    if isinstance(item, np.ndarray):
        return [item.shape, item.dtype.str, item.tolist() if item.dtype.hasobject else item.tobytes()]
    if isinstance(item, types.CodeType):
        return [item.co_code, item.co_consts, item.co_names]
    if isinstance(item, types.ModuleType):
        return _attributes(item) if catalog.is_users_module(item.__name__, vars(item)) else [item.__name__]
    if isinstance(item, type):
        return [item.__qualname__, *([item.__bases__, *_attributes(item)] if _is_users_class(item) else [])]
    if isinstance(item, types.FunctionType):
        return _function(item)
    if isinstance(item, PurePath):  # a project may be moved
        return [item.name]
    if isinstance(item, property):
        return [item.fget]
    with contextlib.suppress(Exception):  # such as a lock or an open file, which count only by their type
        if wrapped := getattr(item, "__wrapped__", None) or getattr(item, "func", None):
            return [wrapped, getattr(item, "args", None), getattr(item, "keywords", None)]
        recipe = item.__reduce_ex__(4)
        return [list(part) if isinstance(part, Iterator) else part for part in recipe]
    return [type(item)]


def _is_users_class(cls: type) -> bool:
    functions = (item for item in vars(cls).values() if isinstance(item, types.FunctionType))
    return catalog.is_users_module(cls.__module__) or any(map(_is_users_function, functions))


def _is_users_function(function: types.FunctionType) -> bool:
    return catalog.is_users_module(function.__globals__.get("__name__", ""), function.__globals__)


def _attributes(holder: Any) -> list[Any]:
    """Without Python's own records, such as `__file__` and `__dataclass_fields__`."""
    return [(name, item) for name, item in vars(holder).items() if name[:2] != "__" or type(item) is types.FunctionType]


def _function(function: types.FunctionType) -> list[Any]:
    """A library's may still be a closure over the user's, as a decorator makes."""
    parts: list[Any] = [function.__qualname__]
    with contextlib.suppress(ValueError):  # a cell that is not filled yet
        parts += [cell.cell_contents for cell in function.__closure__ or ()]
    if _is_users_function(function):
        parts += [function.__code__, function.__defaults__, function.__kwdefaults__]
        parts += [function.__globals__.get(name) for name in _globals_named(function.__code__)]
    return parts


def _globals_named(code: types.CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
        elif isinstance(instruction.argval, types.CodeType):
            yield from _globals_named(instruction.argval)
