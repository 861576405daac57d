"""Prints constants so that they can be read: a parameter as a macro, and any other number with its real value."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from nncontrol.compiler.c_helpers import Helpers
from nncontrol.compiler.c_layout import comment, number, trailing
from nncontrol.compiler.c_names import common_start, global_name, path, remark, unique, with_format
from nncontrol.compiler.program import Node, Parameter, Program

DIGITS = 6  # of a real value


class Constants:
    def __init__(self, program: Program, helpers: Helpers) -> None:
        self.helpers, self.prefix = helpers, helpers.prefix.upper()
        self.stems, stems = dict[Parameter, str](), set[str]()
        alike: dict[tuple[str, str], dict[object, list[Parameter]]] = defaultdict(lambda: defaultdict(list))
        for each in program.parameters:
            block, _, attribute = each.name.rpartition(".")
            alike[program.blocks[block][0], attribute][each.value.tobytes(), each.physical, each.bits].append(each)
        for words, values in alike.items():
            for group in values.values():  # blocks of one class that agree have one name, so that they can share code
                where = common_start([path(program, each.name) for each in group]) if len(values) > 1 else []
                stem = global_name(*where) if where and len(group) == 1 else global_name(*where, *words)
                self.stems |= dict.fromkeys(group, unique([stem], stems))
        self.macros: dict[str, dict[tuple[str, str, int | None], str]] = defaultdict(dict)
        self.taken: set[str] = set()

    def number(self, value: float, node: Node | None) -> str:
        if node and node.fraction_bits and value:
            return self.macro(number(value), node) or self.real(int(value), node.fraction_bits)
        return self.macro(number(value), node) or number(value)

    def real(self, counts: int, fraction_bits: int) -> str:
        """As a real number if every C compiler will make `counts` of it, even one whose double has 32 bits."""
        exact = math.ldexp(counts, -fraction_bits)
        if 0 < fraction_bits < 63 and abs(counts) <= 2**30:
            decimals = [float(f"{exact:.{digits}g}") for digits in range(1, DIGITS + 1)]
            for decimal in [exact] if exact in decimals else decimals:
                half = math.copysign(0.5, decimal)
                if all(
                    int(real(decimal) * real(2**fraction_bits) + real(half)) == counts for real in (float, np.float32)
                ):
                    return f"{self.helpers.macro('q')}({decimal:g}, {fraction_bits})"
        return f"{number(counts)} /* {exact:.{DIGITS}g} */"

    def macro(self, text: str, node: Node | None) -> str | None:
        """The macro that stands for `text`, if `node` is a parameter or is made from one."""
        for name in node.names if node else ():
            if isinstance(name.scope, Parameter) and name.scope in self.stems:
                macros, key = self.macros[self.stems[name.scope]], (text, name.text, name.fraction_bits)
                if key not in macros:
                    stem = global_name(self.stems[name.scope], name.text)
                    macros[key] = f"{self.prefix}_{unique([stem, with_format(stem, name)], self.taken).upper()}"
                return macros[key]
        return None

    def definitions(self) -> Iterator[str]:
        """The parameters, for the header."""
        for stem, parameter in {stem: each for each, stem in self.stems.items()}.items():
            value = ", ".join(f"{real:.{DIGITS}g}" for real in parameter.value.flat[:DIGITS])
            value += ", ..." * (parameter.value.size > DIGITS)
            meaning = "; ".join(filter(None, [remark(parameter.line), parameter.physical]))
            if not self.macros[stem]:
                yield comment(f"{self.prefix}_{stem.upper()} is {value}, worked into the code: {meaning}".strip(": "))
            for (text, part, fraction_bits), macro in self.macros[stem].items():
                note = f"{'made from ' * bool(part)}{value}{f' in Q{fraction_bits}' * (fraction_bits is not None)}"
                body = f"({text})" if text.startswith("-") else text.replace("\n", " \\\n")
                definition, about = f"#define {macro} {body}", trailing(note, meaning)
                yield f"{about.lstrip()}\n{definition}" if "\n" in body else definition + about
