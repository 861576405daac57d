import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from nncontrol.cli._common import (
    json_option,
    out_option,
    parse_value,
    progress_bar,
    report,
    scheduler_option,
    set_option,
)
from nncontrol.errors import InputError

NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"


def _values(key: str, text: str) -> list[Any]:
    import numpy as np

    from nncontrol.studies.sweep.plan import MAX_RUNS, Between

    if spaced := re.fullmatch(rf"{NUMBER}:{NUMBER}:(\d+)(:log)?", text):
        span, count = Between(float(spaced[1]), float(spaced[2]), log=bool(spaced[4])), int(spaced[3])
        if count > MAX_RUNS:
            raise InputError(f"{key}: a sweep has at most {MAX_RUNS:,} runs")
        values = [float(f"{span.at(fraction):.12g}") for fraction in np.linspace(0, 1, count)]
        return [int(value) for value in values] if all(value.is_integer() for value in values) else values
    if re.fullmatch(rf"{NUMBER}:{NUMBER}(:\w*)*", text):
        raise InputError(f"--vary {key}: a range is LOW:HIGH:COUNT or LOW:HIGH:COUNT:log; --draw draws at random")
    listed = parse_value(f"[{text}]")
    return listed if isinstance(listed, list) else [parse_value(word.strip()) for word in text.split(",")]


def _range(key: str, text: str) -> Any:
    from nncontrol.studies.sweep.plan import Between

    if not (parts := re.fullmatch(rf"{NUMBER}:{NUMBER}(:log)?(:int)?", text)):
        raise InputError(f"--draw {key}: give LOW:HIGH, and then :log or :int if wanted, not '{text}'")
    return Between(float(parts[1]), float(parts[2]), log=bool(parts[3]), whole=bool(parts[4]))


def _varied(grids: Sequence[str], ranges: Sequence[str]) -> dict[str, Any]:
    vary = {}
    for parse, options in ((_values, grids), (_range, ranges)):
        for option in options:
            key, equals, text = (part.strip() for part in option.partition("="))
            if not equals:
                raise InputError(f"'{option}' needs values, as in {option}={'1,2,3' if parse is _values else '1:3'}")
            if key in vary:
                raise InputError(f"{key} is varied twice")
            vary[key] = parse(key, text)
    return vary


@click.command("sweep")
@click.argument("scenario")
@click.option("--vary", multiple=True, metavar="KEY=A,B,C", help="Try each value, or LOW:HIGH:COUNT[:log] of them.")
@click.option("--draw", multiple=True, metavar="KEY=LOW:HIGH", help="Draw a key at random; add :log or :int.")
@click.option("--draws", type=click.IntRange(min=1), metavar="N", help="How many random draws to make.")
@click.option("--seeds", type=click.IntRange(min=1), default=1, metavar="N", help="Seeds for each setting.")
@click.option("--metric", default="iae", show_default=True, help="What to rank and plot the settings by.")
@click.option("--traces", is_flag=True, help="Keep each run's trace too.")
@click.option("--retune", is_flag=True, help="With no gains given, tune a PID for each setting, not one for all.")
@out_option("Write runs.csv, a plot and a report here. An interrupted sweep carries on.", required=True)
@scheduler_option
@set_option
@json_option
def command(
    scenario: str,
    vary: Sequence[str],
    draw: Sequence[str],
    out: Path,
    settings: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """Run a scenario over a grid or random draws of its keys, on every core or a cluster."""
    from nncontrol.scenario import load
    from nncontrol.studies.sweep import sweep

    with progress_bar("Sweeping") as progress:
        result = sweep(load(scenario, settings), _varied(vary, draw), out=out, progress=progress, **options)
    report(as_json, result.summary(), f"{result!r}\n\nWritten to {out}")
    if result.diverged == len(result):
        raise SystemExit(1)
