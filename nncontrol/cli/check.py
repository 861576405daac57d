from pathlib import Path
from typing import Any

import click

from nncontrol.cli._common import json_option, out_option, progress_bar, report, scheduler_option, set_option


@click.command("check")
@click.argument("sources", nargs=-1, metavar="[SCENARIO or FOLDER]...")
@click.option("--update", is_flag=True, help="Record the baselines, and print what moved.")
@click.option("--seeds", type=click.IntRange(min=1), metavar="N", help="Run this many seeds, in place of expect.seeds.")
@click.option("--junit", type=click.Path(path_type=Path, dir_okay=False), help="Write JUnit XML to this file.")
@out_option("Write a report here, and the plots of failures, which otherwise go to nncontrol-failures.")
@scheduler_option
@set_option
@json_option
def command(sources: tuple[str, ...], settings: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Hold scenarios to their limits and baselines; by default, the built-in ones."""
    from nncontrol.studies.check import check

    with progress_bar("Checking") as progress:
        result = check(*sources, overrides=settings, progress=progress, **options)
    report(as_json, result.summary(), repr(result))
    if not result:
        raise SystemExit(1)
