from functools import partial
from pathlib import Path
from typing import Any

import click

from nncontrol.cli._common import conduct, json_option, out_option, set_option


@click.command("run")
@click.argument("scenario")
@out_option("Write the trace, the figures and a plot here.")
@set_option
@json_option
def command(scenario: str, out: Path | None, settings: dict[str, Any], as_json: bool) -> None:
    """Simulate a scenario: a built-in name or a TOML file."""
    from nncontrol.scenario import load
    from nncontrol.simulation.result import FILES

    result = conduct(partial(load(scenario, settings).run, trace=bool(out)), "Simulating", out, FILES, as_json)
    if result.divergence:
        if as_json:
            click.echo(result.divergence, err=True)
        raise SystemExit(1)
