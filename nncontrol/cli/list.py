import importlib

import click

from nncontrol.cli._common import json_option, report


@click.command("list")
@json_option
def command(as_json: bool) -> None:
    """Show the built-in scenarios, plants, controllers and targets."""
    from nncontrol import catalog
    from nncontrol.reports.tables import table
    from nncontrol.scenario import built_in_scenarios
    from nncontrol.settings.reading import read_toml
    from nncontrol.targets import TARGETS

    def summaries(package: str) -> dict[str, str]:
        modules = {name: f"{package}.{name.replace('-', '_')}" for name in catalog.built_in(package)}
        return {
            name: (importlib.import_module(module).__doc__ or "").splitlines()[0] for name, module in modules.items()
        }

    groups = {
        "scenarios": {name: read_toml(path).get("description", "") for name, path in built_in_scenarios().items()},
        "plants": summaries(catalog.PLANTS),
        "controllers": summaries(catalog.CONTROLLERS),
        "targets": {name: target.description for name, target in TARGETS.items()},
    }
    report(
        as_json,
        {group: [*items] for group, items in groups.items()},
        "\n\n".join(table([group, ""], [[f"  {k}", v] for k, v in items.items()]) for group, items in groups.items()),
    )
