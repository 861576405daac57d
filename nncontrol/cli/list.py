import click

from nncontrol.cli._common import json_option, report


@click.command("list")
@json_option
def command(as_json: bool) -> None:
    """Show the built-in scenarios, plants, controllers and targets."""
    from nncontrol import listing

    found = listing.list()
    report(as_json, found.summary(), repr(found))
