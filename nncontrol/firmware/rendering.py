"""Fills in the templates of C and of manifests."""

import functools
from typing import Any

import jinja2

from nncontrol.compiler.c_layout import comment, initialiser, number
from nncontrol.firmware.interface import Function


def signature(function: Function, prefix: str, state: str = "c") -> str:
    struct = {"none": [], "reads": [f"const {prefix}_t *{state}"], "writes": [f"{prefix}_t *{state}"]}[function.state]
    arguments = [f"{'' if a.output else 'const '}{a.type} *{a.name}" for a in function.arguments]
    return f"{'int' if function.returns else 'void'} {prefix}_{function.name}({', '.join(struct + arguments)})"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nncontrol.firmware"),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(comment=comment, initialiser=initialiser, number=number, signature=signature)
    return environment


def render(template: str, prefix: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.jinja").render(p=prefix, P=prefix.upper(), **values)
