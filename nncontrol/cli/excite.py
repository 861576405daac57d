from pathlib import Path
from typing import Any

import click

from nncontrol.cli._common import json_option, report
from nncontrol.files import write_files


@click.command("excite")
@click.option("--low", type=float, required=True, help="The lowest input that is safe.")
@click.option("--high", type=float, required=True, help="The highest input that is safe.")
@click.option("--period", type=float, required=True, metavar="S", help="Seconds between samples.")
@click.option("--duration", type=float, required=True, metavar="S", help="20 settling times or more is good.")
@click.option("--settling-time", type=float, metavar="S", help="Roughly how long the plant takes to settle.")
@click.option("--kind", type=click.Choice(["steps", "binary", "multisine"]), default="steps", show_default=True)
@click.option("--inputs", type=click.IntRange(1), default=1, metavar="N", help="How many independent signals.")
@click.option("--max-rate", type=float, help="The most that the input may change in a second.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N")
@click.option("--out", type=click.Path(path_type=Path), default="excitation.csv", metavar="FILE", show_default=True)
@json_option
def command(out: Path, as_json: bool, **options: Any) -> None:
    """Write a test signal to play into a plant while you log it."""
    from nncontrol.identification.excitation import excite
    from nncontrol.reports.csv_text import signals_csv

    times, signals = excite(**options)
    names = ["u"] if options["inputs"] == 1 else [f"u{i + 1}" for i in range(options["inputs"])]
    write_files(out.parent, {out.name: signals_csv({"time": times} | dict(zip(names, signals.T, strict=True)))})
    data = {
        "file": str(out),
        "rows": len(times),
        "period": options["period"],
        "low": signals.min(),
        "high": signals.max(),
    }
    summary = f"{len(times):,} samples, from {signals.min():g} to {signals.max():g}"
    report(as_json, data, f"Wrote {out}: {summary}. Play it, log the output, then run nncontrol identify.")
