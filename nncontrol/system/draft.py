"""A system as its scenario asks for it, before anything has been tuned or derived."""

import importlib.metadata
import json
import platform
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from nncontrol import __version__, catalog
from nncontrol.catalog import Recipe
from nncontrol.controllers.base import Controller
from nncontrol.settings import Settings
from nncontrol.system.references import Setpoints
from nncontrol.system.specification import Specification


@dataclass(frozen=True, eq=False, repr=False)
class Draft:
    name: str
    settings: Settings
    plant: Specification
    plant_recipe: Recipe  # from which events make changed plants
    nominal: Specification  # the plant that the controller is made for
    reference: Setpoints
    law: Controller  # as configured; each run sets up a new one
    law_recipe: Recipe
    identifier_recipe: Recipe | None

    @property
    def supervised(self) -> bool:
        return self.law.supervised or self.settings.supervisor is not None

    def with_sections(self, **sections: Any) -> Self:
        """With these of its settings replaced, unchecked. Nothing that was made or derived from them changes."""
        return replace(self, settings=self.settings.model_copy(update=sections))

    def keys(self) -> dict[str, Any]:
        """Every key of its scenario, defaults included, as plain data."""
        tables = self.settings.model_dump(exclude_none=True)
        for section, made in (("plant", self.plant.plant), ("reference", self.reference), ("controller", self.law)):
            tables[section] |= {name: getattr(made, name) for name in catalog.fields(made)}
        tables["events"] = [event.model_dump(exclude_unset=True) for event in self.settings.events]
        return json.loads(json.dumps(tables, default=_plain))

    def provenance(self) -> dict[str, Any]:
        """All that is needed to repeat a result."""
        packages = {name: importlib.metadata.version(name) for name in ("numpy", "numba", "simpy")}
        versions = {"nncontrol": __version__, "python": platform.python_version(), **packages}
        return {"seed": self.settings.seed, "scenario": self.keys(), "versions": versions}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {self.settings.ticks:,} ticks>"


def _plain(item: Any) -> Any:
    """What stands for an object in a record of a run: the same in every process, and without this machine's paths."""
    if hasattr(item, "tolist"):
        return item.tolist()
    return item.name if isinstance(item, Path) else f"<{getattr(item, '__name__', type(item).__name__)}>"
