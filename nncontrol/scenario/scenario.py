"""A scenario: checked settings, and the plant, reference and controller that they name."""

import copy
import functools
import importlib.resources
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from nncontrol import catalog
from nncontrol.blocks.loop import Gains
from nncontrol.catalog import Recipe, UserFiles
from nncontrol.compiler.reuse import reused, reusing_programs
from nncontrol.controllers.base import Controller
from nncontrol.controllers.identifier import OnlineIdentifier
from nncontrol.errors import InputError, suggestion
from nncontrol.plant import SETTABLE, Plant
from nncontrol.scenario.unused import Unused, is_mistake, unused_keys
from nncontrol.settings import Settings
from nncontrol.settings.reading import overridden, read_toml, validate
from nncontrol.settings.timing import Pretraining
from nncontrol.simulation.conditions import check_plant_changes
from nncontrol.simulation.loop import Simulation
from nncontrol.simulation.result import Result
from nncontrol.synthesis.design import Designer, design, design_without_gains
from nncontrol.synthesis.pretraining import pretrain
from nncontrol.system import Draft, System, references
from nncontrol.system.converters import per_channel
from nncontrol.system.specification import Specification, specify


@functools.cache
def _built_in_folder() -> Path:
    return Path(str(importlib.resources.files("nncontrol.scenarios"))).absolute()


def built_in_scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_built_in_folder().glob("*.toml")) if "." not in path.stem}


def load(source: "str | Path | Scenario", overrides: Mapping[str, Any] | None = None) -> "Scenario":
    """A scenario from a built-in name or a TOML file, with some dotted keys set otherwise."""
    if isinstance(source, Scenario):
        return source.with_settings(overrides) if overrides else source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"give a scenario, its file or its name, not a {type(source).__name__}")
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


def run(
    scenario: "str | Path | Scenario",
    overrides: Mapping[str, Any] | None = None,
    *,
    trace: bool = True,
    progress: Callable[[float], None] | None = None,
) -> Result:
    """Load a scenario and simulate it."""
    return load(scenario, overrides).run(trace=trace, progress=progress)


class Scenario:
    """`tables` are those of a scenario file. From Python, a `kind` may also be a class or an instance."""

    def __init__(
        self, tables: Mapping[str, Any], overrides: Mapping[str, Any] | None = None, *, path: Path | None = None
    ) -> None:
        self._load(tables, overrides or {}, path, None)

    def _load(
        self, tables: Mapping[str, Any], overrides: Mapping[str, Any], path: Path | None, files: UserFiles | None
    ) -> None:
        self.path = path and path.absolute()
        built_in = not self.path or self.path.parent == _built_in_folder()
        self.folder = self.path.parent if self.path and not built_in else Path.cwd()  # where its files are
        self.files = files or UserFiles(self.folder)
        self.name = path.stem if path else "scenario"
        self.tables = overridden(tables, overrides)
        self._drop_keys_of_replaced_kinds(overrides)
        self.draft = self._drafted(validate(Settings, self.tables))
        Designer(self.draft).check()
        check_plant_changes(self.draft)
        self._objections = self._judge_unused_keys(tables, overrides)
        self._unseeded = self  # whose design the scenarios of other seeds share
        self._system: System | None = None

    @property
    def settings(self) -> Settings:
        return self.draft.settings

    @property
    def plant(self) -> Specification:
        return self.draft.plant

    def with_settings(self, overrides: Mapping[str, Any]) -> "Scenario":
        """The same scenario with some dotted keys set otherwise."""
        if overrides.keys() == {"seed"} and type(overrides["seed"]) is int and overrides["seed"] >= 0:
            twin = copy.copy(self)  # nothing else depends on the seed, so nothing needs checking again
            twin.tables, twin.draft = self.tables | dict(overrides), self.draft.with_sections(**overrides)
            twin._objections, twin._system = [], None
            return twin
        twin = Scenario.__new__(Scenario)  # it shares the user's modules, which a new one would run again
        twin._load(self.tables, overrides, self.path, self.files)
        return twin

    def resolve(self) -> System:
        """Its system, worked out once: a PID is tuned if none is given, timing and limits are derived from the plant,
        and weights are pre-trained if that is asked for."""
        if self._system is None:
            with reusing_programs():
                system, learning = replace(self._unseeded._designed, settings=self.settings), self.settings.learning
                if learning.pretrain or learning.mode == "frozen":
                    plan = learning.pretrain or Pretraining()
                    system = pretrain(system, plan.duration or self.settings.duration, self._pretraining_plant(plan))
            self._system = system
        return self._system

    def gains(self) -> Gains:
        """Those that it gives, or else tuned ones: a vector of each, with an element for each loop."""
        pid, loops = self.settings.controller.pid, len(self.plant.output.low)
        if pid:
            table = dict(pid)
        else:
            from nncontrol.synthesis.tuning.memory import tuned  # a short run would notice the import

            table = tuned(self.draft).pid
        return Gains(**{name: per_channel(gain, loops, f"controller.pid.{name}") for name, gain in table.items()})

    def run(self, *, trace: bool = True, progress: Callable[[float], None] | None = None) -> Result:
        """Simulate it. Without `trace`, only the metrics are kept."""
        for unused in self._objections:
            if unused.verdict == "run":
                raise InputError(str(unused))
            logging.getLogger("nncontrol").warning(unused)
        return Simulation(self, trace=trace).run(progress)

    def make_plant(self, changes: Mapping[str, Any] | None = None) -> Plant:
        """A new instance of its plant, with some fields set otherwise."""
        return self.draft.plant_recipe.make(changes)

    def provenance(self) -> dict[str, Any]:
        """All that is needed to repeat a result."""
        return self.draft.provenance()

    @functools.cached_property
    def _designed(self) -> System:
        untuned = None if self.settings.controller.pid else design_without_gains(self.draft)
        return untuned or design(self.draft, self.gains())

    def _drafted(self, settings: Settings) -> Draft:
        plant_recipe = self._plant_recipe(settings.plant.kind, settings.plant.parameters, "plant", settings.period)
        plant = nominal = specify(plant_recipe.make(), settings.period)
        if choice := settings.nominal:
            recipe = self._plant_recipe(choice.kind, choice.parameters, "nominal", settings.period)
            nominal = specify(recipe.make(), settings.period)
            if (nominal.input.low.shape, nominal.output.low.shape) != (plant.input.low.shape, plant.output.low.shape):
                raise InputError("nominal: it must have as many inputs and outputs as the plant")
            nominal = replace(nominal, input=plant.input, output=plant.output)  # between the real one's converters
        reference = references.build(settings.reference, self.folder, plant.output, settings.period)
        kind, own_keys = self._find("controller", settings.controller.kind), type(settings.controller).model_fields
        law = Recipe(kind, settings.controller.parameters, "controller", siblings=tuple(own_keys))
        identifier = None
        if settings.identifier is not None:
            (identifier := Recipe(OnlineIdentifier, settings.identifier, "identifier")).make()
        return Draft(self.name, settings, plant, plant_recipe, nominal, reference, law.make(), law, identifier)

    def _plant_recipe(self, kind: Any, parameters: dict[str, Any], section: str, period: float) -> Recipe:
        cls, fields = self._plant_kind(kind)
        if fields.get("period") is True:  # a discrete system that leaves its period open
            fields = fields | {"period": period}
        return Recipe(cls, fields | parameters, section, SETTABLE)

    def _pretraining_plant(self, plan: Pretraining) -> Recipe | None:
        keys, own, section = dict(plan.plant or {}), self.draft.plant_recipe, "learning.pretrain.plant"
        if plan.log:
            keys["kind"] = reused((self.folder, plan), lambda: _model_of_log(self.folder, plan))
        if "kind" not in keys:
            return replace(own, settings={**own.settings, **keys}, section=section) if keys else None
        # The weights mean something only on the same scales.
        ranges = {name: getattr(self.plant.plant, name) for name in ("input_range", "output_range")}
        return self._plant_recipe(keys.pop("kind"), ranges | keys, section, self.settings.period)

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
        found = unused_keys(self.draft, overrides)
        mistakes = [unused for unused in found if is_mistake(unused, self.tables, written, overrides)]
        if fatal := [unused for unused in mistakes if unused.verdict == "load"]:
            raise InputError(str(fatal[0]))
        entries = sorted({unused.entry for unused in found}) or None
        self.tables = overridden(self.tables, {"unused": entries})
        self.draft = self.draft.with_sections(unused=entries)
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

    def __portable__(self, attach: bool) -> tuple[Any, ...]:
        """How another process makes it again."""
        from nncontrol.parallel.packing import portable

        return functools.partial(Scenario, path=self.path), (portable(self.tables, self.files, attach=attach),)

    def __repr__(self) -> str:
        return f"<Scenario {self.name}: {self.settings.ticks:,} ticks>"


def _model_of_log(folder: Path, plan: Pretraining) -> Any:
    from nncontrol.identification import identify  # which is slow to import
    from nncontrol.logs import read_log

    assert plan.log and plan.input is not None and plan.output is not None
    found = identify(read_log(folder / plan.log, plan.input, plan.output, time=plan.time))
    if found.failures:
        raise InputError(f"learning.pretrain.log: {plan.log} gives no useful model. {found.failures[0]}")
    return found.model
