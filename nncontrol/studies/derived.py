"""What a scenario leaves to be worked out from its plant. A study works it out once, so that all its runs share it."""

from collections.abc import Iterable
from typing import Any

from nncontrol.scenario import Scenario
from nncontrol.studies.tune.study import needs_tuning, tune


def derived_settings(scenario: Scenario, variants: Iterable[Scenario], scheduler: str | None = None) -> dict[str, Any]:
    """As overrides: the value, for the scenario as written, of each key that any of its `variants` would derive."""
    derived: dict[str, Any] = {}
    for variant in variants:
        if "controller.pid" not in derived and needs_tuning(variant):
            derived["controller.pid"] = tune(scenario, scheduler=scheduler).pid
    return derived
