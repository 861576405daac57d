from typing import Any

import click

from nncontrol.cli._common import json_option, report, scheduler_option, set_option


@click.command("tune")
@click.argument("scenario")
@click.option("--sensitivity", type=float, metavar="MS", help="Limit on the peak sensitivity.  [default: 1.8]")
@click.option(
    "--noise", type=float, metavar="SHARE", help="Limit on the command's rms noise.  [default: 0.02 of range]"
)
@scheduler_option
@set_option
@json_option
def command(scenario: str, settings: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Find the best PID for a scenario's plant, within a robustness and a noise limit."""
    from nncontrol.studies.tune import tune

    tuning = tune(scenario, settings, **{name: value for name, value in options.items() if value is not None})
    report(as_json, tuning.summary(), repr(tuning))
