from pathlib import Path

import click

from nncontrol.starter import new


@click.command("new")
@click.argument("name", type=click.Path(path_type=Path))
def command(name: Path) -> None:
    """Write NAME.toml and NAME.py: a scenario and a plant to start from."""
    click.echo(repr(new(name)))
