"""A scenario: checked settings, and the plant, reference and controller that they name."""

import copy
import functools
import importlib.metadata
import importlib.resources
import json
import logging
import platform
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from nncontrol import __version__, catalog
from nncontrol.controllers.base import Controller
from nncontrol.controllers.identifier import OnlineIdentifier
from nncontrol.errors import InputError, suggestion
from nncontrol.plant import SETTABLE, Plant
from nncontrol.settings import Settings
from nncontrol.settings.reading import overridden, read_toml, validate
from nncontrol.simulation import references
from nncontrol.simulation.conditions import check_plant_changes
from nncontrol.simulation.derived import Derived
from nncontrol.simulation.description import Description, describe
from nncontrol.simulation.loop import Simulation
from nncontrol.simulation.result import Result
from nncontrol.simulation.unused import Unused, is_mistake, unused_keys


@functools.cache
def _built_in_folder() -> Path:
    return Path(str(importlib.resources.files("nncontrol.scenarios"))).absolute()


def built_in_scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_built_in_folder().glob("*.toml")) if "." not in path.stem}


def load(source: "str | Path | Scenario", overrides: Mapping[str, Any] | None = None) -> "Scenario":
    """A scenario from a built-in name or a TOML file, with some dotted keys set otherwise."""
    if isinstance(source, Scenario):
        return source.with_settings(overrides) if overrides else source
    path = Path(source)
    if not path.is_file():
        known = built_in_scenarios()
        if str(source) not in known:
            advice = "" if path.suffix or len(path.parts) > 1 else f"; {suggestion(str(source), known)}"
            raise InputError(f"{source} is neither a scenario file nor a built-in scenario{advice}")
        path = known[str(source)]
    tables = read_toml(path)
    try:
        return Scenario(tables, overrides, path=path)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error


class Scenario:
    """`tables` are those of a scenario file. From Python, a `kind` may also be a class or an instance."""

    def __init__(
        self,
        tables: Mapping[str, Any],
        overrides: Mapping[str, Any] | None = None,
        *,
        path: Path | None = None,
        files: catalog.UserFiles | None = None,
    ) -> None:
        self.path = path and path.absolute()
        built_in = not self.path or self.path.parent == _built_in_folder()
        self.folder = self.path.parent if self.path and not built_in else Path.cwd()  # where its files are
        self.files = files or catalog.UserFiles(self.folder)
        self.name = path.stem if path else "scenario"
        self.tables = overridden(tables, overrides or {})
        self._drop_keys_of_replaced_kinds(overrides or {})
        self.settings = validate(Settings, self.tables)
        self._own_plant = self._plant_kind(self.settings.plant.kind)
        self.plant: Description = describe(self.make_plant(), self.settings.period)
        self.reference = references.build(self.settings.reference, self.folder, self.plant.output, self.settings.period)
        self._law_kind = self._find("controller", self.settings.controller.kind)
        self.law = self.make_law()  # as configured; each run sets up a new one
        self.make_identifier()
        self.derived = Derived(self)  # which its seeds share
        self.derived.check()
        check_plant_changes(self)
        self._objections = self._judge_unused_keys(tables, overrides or {})

    def with_settings(self, overrides: Mapping[str, Any]) -> "Scenario":
        """The same scenario with some dotted keys set otherwise."""
        if overrides.keys() == {"seed"} and type(overrides["seed"]) is int and overrides["seed"] >= 0:
            twin = copy.copy(self)  # nothing else depends on the seed, so nothing needs checking again
            twin.tables, twin.settings = self.tables | dict(overrides), self.settings.model_copy(update=overrides)
            twin._objections = []
            return twin
        return Scenario(self.tables, overrides, path=self.path, files=self.files)

    def run(self, *, trace: bool = True, progress: Callable[[float], None] | None = None) -> Result:
        """Simulate it. Without `trace`, only the metrics are kept."""
        for unused in self._objections:
            if unused.verdict == "run":
                raise InputError(str(unused))
            logging.getLogger("nncontrol").warning(unused)
        return Simulation(self, trace=trace).run(progress)

    def resolved(self) -> dict[str, Any]:
        """Every key, defaults included, as plain data."""
        tables = self.settings.model_dump(exclude_none=True)
        for section, made in (
            ("plant", self.plant.plant),
            ("reference", self.reference),
            ("controller", self.law),
        ):
            tables[section] |= {name: getattr(made, name) for name in catalog.fields(made)}
        tables["events"] = [event.model_dump(exclude_unset=True) for event in self.settings.events]
        return json.loads(json.dumps(tables, default=_plain))

    def provenance(self) -> dict[str, Any]:
        """All that is needed to repeat a result."""
        packages = {name: importlib.metadata.version(name) for name in ("numpy", "numba", "simpy")}
        versions = {"nncontrol": __version__, "python": platform.python_version(), **packages}
        return {"seed": self.settings.seed, "scenario": self.resolved(), "versions": versions}

    def make_plant(self, changes: Mapping[str, Any] | None = None, section: str = "plant") -> Plant:
        return self._build_plant(*self._own_plant, self.settings.plant.parameters | dict(changes or {}), section)

    def make_nominal_plant(self) -> Plant:
        choice = self.settings.nominal or self.settings.plant
        return self._build_plant(*self._plant_kind(choice.kind), choice.parameters, "nominal")

    def make_law(self) -> Controller:
        choice = self.settings.controller
        return catalog.build(self._law_kind, choice.parameters, "controller", siblings=type(choice).model_fields)

    def make_identifier(self) -> OnlineIdentifier | None:
        keys = self.settings.identifier
        return None if keys is None else catalog.build(OnlineIdentifier, keys, "identifier")

    def _build_plant(self, kind: Any, fields: dict[str, Any], parameters: dict[str, Any], section: str) -> Plant:
        if fields.get("period") is True:  # a discrete system that leaves its period open
            fields = fields | {"period": self.settings.period}
        return catalog.build(kind, fields | parameters, section, settable=SETTABLE)

    def _find(self, section: str, kind: Any) -> Any:
        if section == "reference":
            return references.find(kind)
        if section == "controller":
            return catalog.find(kind, catalog.CONTROLLERS, Controller, self.files, section)
        return self._plant_kind(kind)[0]

    def _plant_kind(self, kind: Any) -> tuple[Any, dict[str, Any]]:
        """The plant's class, and the fields that `kind` itself gives it."""
        if isinstance(kind, str | Path) and str(kind).lower().endswith(".json"):
            from nncontrol.identification.model_file import load_model

            kind = load_model(self.folder / kind)
        if hasattr(kind, "free_run"):
            return self._plant_kind("identified")[0], {"model": kind}
        if hasattr(kind, "to_ss"):
            state_space = self._plant_kind("state-space")[0]
            return state_space, state_space.fields_for(kind)
        return catalog.find(kind, catalog.PLANTS, Plant, self.files, "plant"), {}

    def _judge_unused_keys(self, written: Mapping[str, Any], overrides: Mapping[str, Any]) -> list[Unused]:
        """Refuse what no command could use, and return what `run` cannot.

        All are listed in `unused`, so that a copy made from the tables, or from a result, is not judged again.
        """
        found = unused_keys(self, overrides)
        mistakes = [unused for unused in found if is_mistake(unused, self, written, overrides)]
        if fatal := [unused for unused in mistakes if unused.verdict == "load"]:
            raise InputError(str(fatal[0]))
        entries = sorted({unused.entry for unused in found}) or None
        self.tables = overridden(self.tables, {"unused": entries})
        self.settings = self.settings.model_copy(update={"unused": entries})
        return mistakes

    def _drop_keys_of_replaced_kinds(self, overrides: Mapping[str, Any]) -> None:
        """So that `controller.kind=pid` works on a file that sets another law's keys."""
        for section in ("plant", "reference", "controller"):
            if overrides.get(f"{section}.kind") is not None:
                model: Any = Settings.model_fields[section].annotation
                known = {*model.model_fields, *catalog.fields(self._find(section, self.tables[section]["kind"]))}
                self.tables[section] = {
                    key: value
                    for key, value in self.tables[section].items()
                    if key in known or f"{section}.{key}" in overrides or (section == "plant" and key in SETTABLE)
                }

    def __repr__(self) -> str:
        return f"<Scenario {self.name}: {self.settings.ticks:,} ticks>"


def _plain(item: Any) -> Any:
    """What stands for an object in a record of a run: the same in every process, and without this machine's paths."""
    if hasattr(item, "tolist"):
        return item.tolist()
    return item.name if isinstance(item, Path) else f"<{getattr(item, '__name__', type(item).__name__)}>"
