from functools import partial
from pathlib import Path
from typing import Any

import click

from nncontrol.cli._common import conduct, json_option, out_option, scheduler_option, set_option


@click.command("compare")
@click.argument("scenario")
@click.option("--seeds", default=20, show_default=True, help="Runs of each controller.")
@out_option("Write the figures, a plot and a report here.")
@scheduler_option
@set_option
@json_option
def command(scenario: str, out: Path | None, settings: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Say whether the network is worth having, beside fair baselines."""
    from nncontrol.studies.compare import Comparison, compare

    study = partial(compare, scenario, settings, **options)
    found = conduct(study, "Running every controller", out, Comparison.FILES, as_json)
    if found.controllers[found.name]["diverged"]:
        raise SystemExit(1)
