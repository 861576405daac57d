"""What is built in."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass

from nncontrol import catalog
from nncontrol.reports.tables import table
from nncontrol.scenario import built_in_scenarios
from nncontrol.settings.reading import read_toml
from nncontrol.targets import TARGETS


@dataclass(frozen=True, repr=False)
class Listing:
    """Each name, with a line that describes it."""

    scenarios: dict[str, str]
    plants: dict[str, str]
    controllers: dict[str, str]
    targets: dict[str, str]

    def summary(self) -> dict[str, Sequence[str]]:
        return {group: [*items] for group, items in vars(self).items()}

    def __repr__(self) -> str:
        rows = {group: [[f"  {name}", line] for name, line in items.items()] for group, items in vars(self).items()}
        return "\n\n".join(table([group, ""], rows[group]) for group in rows)


def list() -> Listing:
    """The built-in scenarios, plants, controllers and targets."""
    scenarios = {name: read_toml(path).get("description", "") for name, path in built_in_scenarios().items()}
    targets = {name: target.description for name, target in TARGETS.items()}
    return Listing(scenarios, _described(catalog.PLANTS), _described(catalog.CONTROLLERS), targets)


def _described(package: str) -> dict[str, str]:
    modules = {name: f"{package}.{name.replace('-', '_')}" for name in catalog.built_in(package)}
    return {name: (importlib.import_module(module).__doc__ or "").splitlines()[0] for name, module in modules.items()}
