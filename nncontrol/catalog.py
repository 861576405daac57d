"""Finds plants and controllers by name, built in or in a user's file, and builds them from a scenario's keys."""

import copy
import dataclasses
import functools
import hashlib
import importlib.util
import linecache
import pkgutil
import site
import sys
import sysconfig
import threading
import types
import typing
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from nncontrol.compiler.module import Module, call_user_code
from nncontrol.errors import InputError, suggestion

PLANTS, CONTROLLERS = "nncontrol.plants", "nncontrol.controllers"
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_import_lock = threading.RLock()
_neighbours: set[str] = set()


def built_in(package: str) -> list[str]:
    """The files of a package that define a class of their own name: `feedback_error.py` and `FeedbackError`."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    names = (module.name.replace("_", "-") for module in modules)
    return sorted(name for name in names if _built_in_class(package, name))


def _built_in_class(package: str, name: str) -> type | None:
    module = f"{package}.{name.replace('-', '_')}"
    if not name.replace("-", "").isalnum() or not importlib.util.find_spec(module):
        return None
    found = getattr(importlib.import_module(module), name.title().replace("-", ""), None)
    return found if isinstance(found, type) and dataclasses.is_dataclass(found) else None


class UserFiles:
    """A scenario's Python files. Each runs once for it and its variants, since nothing tells what else a file reads."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._modules: dict[Path, types.ModuleType] = {}

    def module(self, name: str, key: str) -> types.ModuleType:
        path = (self.folder / name).absolute()
        with _import_lock:
            if path not in self._modules:
                if not path.is_file():
                    raise InputError(f"{key}: there is no file {path}")
                self._modules[path] = _run_file(path)
            return self._modules[path]


def find(kind: Any, package: str, base: type, files: UserFiles, section: str) -> Any:
    """What `kind` names: a class or, from Python, the object itself."""
    found = kind
    if isinstance(kind, str) and ".py" in kind:
        file, _, name = kind.rpartition(":") if not kind.endswith(".py") else (kind, "", "")
        module = files.module(file, f"{section}.kind")
        own = [key for key, item in vars(module).items() if getattr(item, "__module__", None) == module.__name__]
        if name not in vars(module):
            raise InputError(f"{section}.kind: write it as '{file}:Class'; for the class, {suggestion(name, own)}")
        found = vars(module)[name]
    elif isinstance(kind, str) and not (found := _built_in_class(package, kind.lower())):
        raise InputError(f"{section}.kind: there is no '{kind}'; {suggestion(kind, built_in(package))}")
    if not issubclass(found if isinstance(found, type) else type(found), base):
        raise InputError(f"{section}.kind: {kind} must derive from nncontrol.{base.__name__}")
    return found


def _run_file(path: Path) -> types.ModuleType:
    for name in _neighbours:  # another folder's `constants` is not this one's
        sys.modules.pop(name, None)
    _neighbours.clear()
    source = path.read_bytes()
    name = "nncontrol_user_" + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    linecache.checkcache()
    importlib.invalidate_caches()
    sys.path.insert(0, str(path.parent))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Neighbour)
    try:
        call_user_code(lambda: exec(compile(source, str(path), "exec"), vars(module)))
    finally:
        sys.meta_path.remove(_Neighbour)
        sys.path.remove(str(path.parent))
    return module


class _Neighbour(SourceFileLoader):
    """Finds and loads the user's own modules that a file imports."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package = name.rpartition(".")[0]
        if (package and package not in _neighbours) or not (spec := PathFinder.find_spec(name, path)):
            return None
        if not _is_users(name, spec.origin or next(iter(spec.submodule_search_locations or ()))):
            return None
        _neighbours.add(name)
        if spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = cls(name, spec.origin)
        return spec

    def get_code(self, fullname: str) -> types.CodeType:
        """Never from a .pyc, which misses an edit of the same length within a second."""
        return self.source_to_code(self.get_data(self.path), self.path)


def is_users_module(name: str, namespace: Mapping[str, Any] | None = None) -> bool:
    """Whether it is the user's own Python, in a file or a notebook, rather than an installed package's."""
    file = (namespace or getattr(sys.modules.get(name), "__dict__", {})).get("__file__") or ""
    return name == "__main__" or (file.endswith(".py") and _is_users(name, file))


def _is_users(name: str, place: str) -> bool:
    is_installed = place.startswith(_INSTALLED) or "site-packages" in place
    return not is_installed and name.partition(".")[0] != "nncontrol"


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to make something of which each run needs a new one."""

    kind: Any  # a dataclass, or an instance of one
    settings: Mapping[str, Any]
    section: str
    settable: tuple[str, ...] = ()  # keys that become attributes even if they are not fields
    siblings: tuple[str, ...] = ()  # the section's own keys, which are dropped if they are not fields

    def make(self, changes: Mapping[str, Any] | None = None, section: str | None = None) -> Any:
        """A new instance, with its fields checked against their types."""
        settings, section = {**self.settings, **(changes or {})}, section or self.section
        cls = self.kind if isinstance(self.kind, type) else type(self.kind)
        known = fields(cls)
        for key in settings:
            if key not in (keys := [*known, *self.settable, *self.siblings]):
                advice = suggestion(key, keys)
                if hasattr(cls, key) and not callable(getattr(cls, key)):
                    advice = f"make it a field of a @dataclass, as in `{key}: float = ...`"
                raise InputError(f"{section}.{key}: {cls.__name__} has no such setting; {advice}")
        given = {key: _checked(cls, key, value, section) for key, value in settings.items() if key in known}
        attributes = [key for key in self.settable if key not in known]
        if isinstance(self.kind, type):
            if issubclass(cls, Module) and dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen:
                raise InputError(f"{section}.kind: {cls.__name__} keeps state, so it cannot be a frozen dataclass")
            for name, field in known.items():
                if name not in given and field.default is field.default_factory is dataclasses.MISSING:
                    raise InputError(f"{section}.{name}: is required")
            instance = call_user_code(cls, **given)
        else:
            instance = call_user_code(dataclasses.replace, self.kind, **given) if given else duplicate(self.kind)
            for key in attributes:
                if key in vars(self.kind) and key not in vars(instance):  # assigned to it, not derived by it
                    object.__setattr__(instance, key, vars(self.kind)[key])
        for key in (key for key in settings if key in attributes):
            if isinstance(getattr(cls, key, None), property):
                advice = "works this out from its fields, so set those instead"
                raise InputError(f"{section}.{key}: {cls.__name__} {advice}")
            object.__setattr__(instance, key, settings[key])
        return instance


def duplicate(thing: Any) -> Any:
    try:
        return copy.deepcopy(thing)
    except (TypeError, ValueError):  # it holds a module, a file or the like
        return copy.copy(thing)


def fields(cls: Any) -> dict[str, dataclasses.Field[Any]]:
    declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return {field.name: field for field in declared if field.init}


def _checked(cls: type, key: str, value: Any, section: str) -> Any:
    try:
        return _adapter(cls, key).validate_python(value.tolist() if hasattr(value, "tolist") else value)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        if isinstance(value, int | float) and problem["type"] in ("list_type", "tuple_type"):
            return _checked(cls, key, [value], section)
        raise InputError(f"{section}.{key}: {problem['msg'].removeprefix('Input ')}, not {value!r:.60}") from None


@functools.lru_cache(maxsize=1024)
def _adapter(cls: type, key: str) -> pydantic.TypeAdapter[Any]:
    hint: Any = fields(cls)[key].type
    try:
        hint = eval(hint, vars(sys.modules[cls.__module__])) if isinstance(hint, str) else hint
    except (NameError, KeyError):  # known only to a type checker
        hint = np.ndarray if "array" in hint.lower() else Any
    if "array" in str(hint).lower():
        hint = typing.Annotated[Any, pydantic.AfterValidator(lambda value: np.array(value, float)[()])]
    config = pydantic.ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    return pydantic.TypeAdapter(hint, config=config)
