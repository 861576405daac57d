"""The options and output that commands share."""

import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import click

from nncontrol.files import check_writable, to_json


def parse_value(text: str) -> Any:
    """A TOML value, or else a bare word."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def _parse_settings(ctx: click.Context, param: click.Parameter, settings: Sequence[str]) -> dict[str, Any]:
    pairs = [setting.partition("=") for setting in settings]
    for key, equals, _ in pairs:
        if not equals:
            raise click.BadParameter(f"'{key}' needs a value, as in {key}=1")
    return {key.strip(): parse_value(value.strip()) for key, _, value in pairs}


def _parse_json(ctx: click.Context, param: click.Parameter, wanted: bool) -> bool:
    if wanted:  # a print() in the user's plant must not spoil the JSON
        ctx.meta["stdout"] = sys.stdout
        ctx.with_resource(redirect_stdout(sys.stderr))
    return wanted


set_option = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", callback=_parse_settings, help="Override a scenario key."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_parse_json, help="Print one JSON object and nothing else."
)
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Send the runs to this Dask scheduler.")


def out_option(help: str, *, required: bool = False) -> Callable[[Any], Any]:
    return click.option("--out", type=click.Path(path_type=Path), metavar="DIR", required=required, help=help)


def report(as_json: bool, data: dict[str, Any], text: str) -> None:
    """Print a command's answer in the form that was asked for."""
    if as_json:
        click.echo(to_json(data), file=click.get_current_context().meta["stdout"], nl=False)
    else:
        click.echo(text)


def conduct(study: Callable[..., Any], description: str, out: Path | None, files: Sequence[str], as_json: bool) -> Any:
    """Run a study that takes `progress`, then save and print what it found."""
    if out:
        check_writable(out, files)
    with progress_bar(description) as progress:
        found = study(progress=progress)
    if out:
        found.save(out)
    report(as_json, found.summary(), (f"Written to {out}\n\n" if out else "") + repr(found))
    return found


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """A function to call with the fraction done. The bar shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(description, total=1.0)
        yield lambda done: progress.update(task, completed=done)
