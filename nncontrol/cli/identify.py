from pathlib import Path

import click

from nncontrol.cli._common import json_option, progress_bar, report
from nncontrol.errors import InputError
from nncontrol.files import check_writable

FILE = click.Path(path_type=Path)


@click.command("identify")
@click.argument("logs", nargs=-1, required=True, type=FILE, metavar="LOG...")
@click.option("--input", "inputs", multiple=True, required=True, metavar="COL", help="A name, or a number from 1.")
@click.option("--output", "outputs", multiple=True, required=True, metavar="COL", help="Repeat either for several.")
@click.option("--time", metavar="COL", help="By default, the column named time or t.")
@click.option("--period", type=float, metavar="S", help="Seconds between rows; with --time, resample to this.")
@click.option("--test", type=FILE, metavar="LOG", help="Score on this log, which takes no part in the fit.")
@click.option("--skip", type=click.IntRange(0), metavar="N", help="Test samples that start the model, unscored.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N")
@click.option("--out", type=FILE, metavar="MODEL.json", help="Also gives MODEL.png and, with --test, MODEL.test.csv.")
@json_option
def command(
    logs: tuple[Path, ...],
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    time: str | None,
    period: float | None,
    test: Path | None,
    skip: int | None,
    seed: int,
    out: Path | None,
    as_json: bool,
) -> None:
    """Fit a plant model to one or more logs, and judge it in free run.

    Exits with 1 if the model is no good.
    """
    from nncontrol.identification import identify
    from nncontrol.identification.result import file_names
    from nncontrol.logs import read_logs

    if skip is not None and not test:
        raise InputError("--skip counts samples of the test log, so it needs --test")
    if out:
        check_writable(out.parent, file_names(out, bool(test)))
    records = read_logs([*logs, test] if test else logs, inputs, outputs, time=time, period=period)
    unseen = records.pop() if test else None
    with progress_bar("Identifying") as progress:
        result = identify(records, test=unseen, skip=skip, seed=seed, progress=progress)
    files = [str(path) for path in result.save(out)] if out else []
    closing = f"Wrote {', '.join(files)}" if out else "Add --out MODEL.json to keep the model and see its plot."
    report(as_json, result.summary() | {"files": files}, f"{result!r}\n{closing}")
    if not result.usable:
        raise SystemExit(1)
