"""A report as one self-contained HTML page, or as a fragment for a notebook's `_repr_html_`."""

import base64
import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from nncontrol.files import to_json
from nncontrol.reports.figures import png
from nncontrol.reports.tables import cell

if TYPE_CHECKING:
    from jinja2 import Template
    from matplotlib.figure import Figure


class Heading(NamedTuple):
    text: str


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


class Details(NamedTuple):
    """Plain data, such as the resolved scenario, folded away under a caption."""

    caption: str
    data: Any


if TYPE_CHECKING:
    # A string is a paragraph, and bytes are a PNG that has been drawn already.
    Part = str | Heading | Table | Details | Figure | bytes


def page(title: str, parts: Iterable["Part"]) -> str:
    """A whole document, which loads nothing from anywhere else."""
    return _template().render(title=title, parts=map(_prepared, parts), whole=True)


def fragment(title: str, parts: Iterable["Part"]) -> str:
    return _template().render(title=title, parts=map(_prepared, parts), whole=False)


def _prepared(part: "Part") -> tuple[str, Any]:
    if isinstance(part, str):
        return "paragraph", part
    if isinstance(part, Heading):
        return "heading", part.text
    if isinstance(part, Table):
        return "table", Table(part.header, [[cell(value) for value in row] for row in part.rows])
    if isinstance(part, Details):
        return "details", Details(part.caption, to_json(part.data))
    return "image", base64.b64encode(part if isinstance(part, bytes) else png(part)).decode()


@functools.cache
def _template() -> "Template":
    import jinja2

    loader = jinja2.PackageLoader("nncontrol.reports")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, keep_trailing_newline=True)
    return environment.get_template("report.html")
