"""What a scenario leaves to be worked out from its plant. A study works it out once, so that all its runs share it."""

from collections.abc import Iterable
from typing import Any

from nncontrol.scenario import Scenario
from nncontrol.studies.tune import tune
from nncontrol.synthesis.design import needs_tuning


def derived_settings(scenario: Scenario, variants: Iterable[Scenario], scheduler: str | None = None) -> dict[str, Any]:
    """As overrides: the value, for the scenario as written, of each key that any of its `variants` would derive."""
    derived: dict[str, Any] = {}
    for variant in variants:
        if "controller.pid" not in derived and needs_tuning(variant.draft):
            derived["controller.pid"] = tune(scenario, scheduler=scheduler).pid
        if variant.tables["plant"] != scenario.tables["plant"] and _is_comparable(variant, scenario):
            derived["nominal"] = scenario.tables["plant"]
    return derived


def _is_comparable(variant: Scenario, scenario: Scenario) -> bool:
    """Whether the controller made for the scenario's own plant could be put on the variant's."""
    shapes = {(each.plant.input.low.shape, each.plant.output.low.shape) for each in (variant, scenario)}
    return scenario.settings.nominal is None and len(shapes) == 1
