from pathlib import Path

import click

from nncontrol.cli._common import json_option, report
from nncontrol.targets import OPTIMISATIONS, TARGETS


@click.command("verify")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--target", default="host", metavar="T", help=f"host (default), {', '.join(TARGETS)}.")
@click.option("--compiler", type=click.Choice(["gcc", "zig"]), help="By default GCC if it is installed, otherwise zig.")
@click.option("--optimisation", type=click.Choice(OPTIMISATIONS), help="By default O2, or Os for the AVR.")
@json_option
def command(folder: Path, target: str, compiler: str | None, optimisation: str | None, as_json: bool) -> None:
    """Run exported C against the simulation, on this computer or an emulated core."""
    from nncontrol.firmware.verify import verify

    result = verify(folder, target, compiler=compiler, optimisation=optimisation)
    report(as_json, result.summary(), repr(result))
    if not result.passed:
        if as_json:
            click.echo(result.verdict, err=True)
        raise SystemExit(1)
