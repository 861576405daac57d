"""Collects the helper functions and macros that printed C needs, from templates/helpers.h."""

import functools
import re
from pathlib import Path
from typing import Any

NEEDS = {
    "unroll": ["inline"],
    "rom": ["inline"],
    "multiply_short": ["multiply"],
    "leaf": ["function"],
    "round": ["truncate"],
    "multiply": ["product"],
    "multiply_long": ["product"],
    "divide": ["unroll"],
    "segment": ["rom", "round"],
    "interpolate": ["segment"],
    "interpolate_odd": ["segment"],
    "dot": ["unroll"],
    "momentum": ["unroll", "limitf"],
}


@functools.cache
def _template() -> Any:
    import jinja2

    text = (Path(__file__).parent / "templates" / "helpers.h").read_text(encoding="utf-8")
    return jinja2.Template(text, trim_blocks=True, undefined=jinja2.StrictUndefined)


class Helpers:
    def __init__(self, prefix: str, is_float: bool) -> None:
        self.prefix = prefix
        self.shared = {"p": prefix, "P": prefix.upper(), "is_float": is_float}
        self.texts: dict[str, str] = {}  # each after those that it needs

    def use(self, block: str, suffix: str = "", **values: str) -> str:
        """The name of a helper, which is printed from now on."""
        name = f"{self.prefix}_{block}{suffix}"
        if name not in self.texts:
            for needed in NEEDS.get(block, ["inline"] * (block != "inline")):
                self.use(needed)
            context = _template().new_context({**self.shared, "name": name, **values})
            self.texts[name] = "".join(_template().blocks[block](context)).strip()
        return name

    def macro(self, block: str, suffix: str = "") -> str:
        return self.use(block).upper() + suffix

    def typed(self, block: str, ctype: str) -> str:
        return self.use(block, "_long" if ctype == "int64_t" else "" if ctype == "int32_t" else "f", T=ctype)

    def read(self, ctype: str, entry: str) -> str:
        """An entry of a constant table."""
        return entry if ctype == "int64_t" else f"{self.macro('rom', width(ctype).upper())}({entry})"


def width(ctype: str) -> str:
    return re.sub(r"\D", "", ctype) or "f"
