import math
from functools import partial
from pathlib import Path
from typing import Any

import click

from nncontrol.cli._common import conduct, json_option, out_option, scheduler_option, set_option


def _split(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",")]


@click.command("latency")
@click.argument("scenario")
@click.option("--seeds", default=10, show_default=True, help="Runs of each mode.")
@click.option("--target", "targets", multiple=True, callback=_split, help="Processors; repeat it or use commas.")
@click.option("--clock", "clocks", multiple=True, callback=_split, help="Clocks, such as 16MHz,48e6.")
@out_option("Write the figures, a plot and a report here.")
@scheduler_option
@set_option
@json_option
def command(scenario: str, out: Path | None, settings: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Compare online and offline learning on a processor."""
    from nncontrol.studies.latency import Latency, latency

    study = partial(latency, scenario, settings, **options)
    case = conduct(study, "Running every mode", out, Latency.FILES, as_json).chosen
    if math.isinf(case.modes[case.best]["iae"]):
        raise SystemExit(1)
