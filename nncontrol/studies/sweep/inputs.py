"""What a sweep's rows depend on besides its keys: the user's code, and the data that it and the scenario read."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from nncontrol.errors import InputError
from nncontrol.parallel.contents import digest_of_contents
from nncontrol.parallel.packing import portable
from nncontrol.scenario import Scenario
from nncontrol.studies.sweep.journal import label
from nncontrol.studies.sweep.plan import Plan


def variants(scenario: Scenario, settings: Iterable[Mapping[str, Any]]) -> Iterator[Scenario]:
    for setting in settings:
        try:
            yield scenario.with_settings(setting)
        except InputError as error:
            spelt = ", ".join(f"{key}={label(value)}" for key, value in setting.items())
            raise InputError(f"with {spelt}: {error}") from error


def digest_of_code(scenario: Scenario, plan: Plan) -> str:
    """Of the user's classes, with the globals and modules that they use, and of the files that the keys name."""
    named = [value for values in plan.grid.values() for value in values if not isinstance(value, int | float)]
    return digest_of_contents(portable([scenario.tables, named], scenario.files, attach=True))


def digest_of_data(scenario: Scenario, plan: Plan) -> str:
    """Of what each setting's plants, law and reference hold once they are made, which may read files again."""

    def made(variant: Scenario) -> list[Any]:
        later = (variant.make_plant(event.plant) for event in variant.settings.events if event.plant)
        parts = variant.plant.plant, *later, variant.draft.law, variant.draft.reference
        return list(map(vars, parts))

    return digest_of_contents([digest_of_contents(made(variant)) for variant in variants(scenario, plan.trials())])
