from pathlib import Path
from typing import Any

import click

from nncontrol.cli._common import json_option, out_option, progress_bar, report, set_option
from nncontrol.errors import InputError
from nncontrol.targets import TARGETS

BYTES = click.IntRange(min=1)


@click.command("export")
@click.argument("source")
@out_option("Write the C, its manifests and its test vectors here.", required=True)
@click.option("--name", help="The prefix of every C name: by default ctl, or net for a network.")
@click.option("--format", metavar="F", help="fixed (default) or float32; for a network q15 (default), q7 or float32.")
@click.option("--target", metavar="T", help=f"Refuse what does not fit its memory: {', '.join(TARGETS)}.")
@click.option("--flash", type=BYTES, metavar="BYTES", help="The flash that it may take.")
@click.option("--ram", type=BYTES, metavar="BYTES", help="The RAM that it may take.")
@click.option("--untrained", is_flag=True, help="Export the weights at the scenario's start, not at its end.")
@click.option("--learn", is_flag=True, help="For a network: export the training step.")
@click.option("--rate", type=float, help="With --learn: the learning rate (default 1/64).")
@click.option("--momentum", type=float, help="With --learn: the momentum (default 7/8).")
@click.option("--bound", type=float, help="With --learn: the largest weight (default 4).")
@click.option("--activation", help="For a network: that of the hidden layers.")
@click.option("--input-range", type=(float, float), metavar="LOW HIGH", multiple=True, help="Once, or for each input.")
@click.option("--output-range", type=(float, float), metavar="LOW HIGH", multiple=True, help="Likewise.")
@click.option("--max-error", type=float, help="For a network: the share of an output's span allowed (default 0.01).")
@set_option
@json_option
def command(source: str, out: Path, settings: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Write C: a scenario's controller, or a network from .npz, .onnx or an identified model."""
    from nncontrol.firmware.export import export
    from nncontrol.firmware.networks import is_network_source
    from nncontrol.scenario import load

    if settings and is_network_source(source):
        raise InputError("--set is for a scenario, not for a network")
    given = {key: value for key, value in options.items() if value not in (None, ())}
    with progress_bar("Training") as progress:
        exported = export(load(source, settings) if settings else source, out, progress=progress, **given)
    report(as_json, exported.summary(), repr(exported))
