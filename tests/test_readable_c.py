"""The exported C, measured by the rules that a reviewer would hold it to."""

import inspect
import re
import subprocess
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from exported import heater, needs, run_main

import nncontrol
from nncontrol.compiler import Module, parameter, state, when
from nncontrol.compiler.c_constants import Constants
from nncontrol.compiler.c_helpers import Helpers
from nncontrol.compiler.program import Program

FUNCTION = re.compile(r"^\w[^;{}=#/]*?(\w+)\([^;{}]*\)\s*(\{\n.*?^\})", re.MULTILINE | re.DOTALL)


class Filter(Module):
    """Two lags."""

    def __init__(self, gain):
        self.gain = parameter(gain, "a lag of some ticks */ #error", bits=16)  # of each lag
        self.first = state(0.0, 1)  # after one lag
        self.second = state(0.0, 1)

    def update(self, x):
        """The input after both lags."""
        gap = x - self.first
        self.first += self.gain * gap
        self.second += self.gain * (self.first - self.second)
        return self.second


@dataclass
class Long(nncontrol.Controller):
    """Too long for one function, in a row, in a branch and in init."""

    def setup(self, loop):
        self.setpoint, self.reading = Filter(0.3), Filter(0.3)
        self.taps = [Filter(0.01 * (i + 1)) for i in range(3)]
        for i in range(100):
            setattr(self, f"x{i}", state(0.001 * (i + 1), 1))

    def step(self, signals):
        error = self.setpoint.update(signals.reference) - self.reading.update(signals.measured)

        def shift():
            for i in range(99, 0, -1):
                setattr(self, f"x{i}", getattr(self, f"x{i - 1}") / 2)

        when(error > 0, shift)
        self.x0 = total = np.clip(sum(each.update(np.clip(error, -1, 1)) for each in self.taps), -1, 1)
        for i in range(100):
            total = np.clip(total + getattr(self, f"x{i}") / 64, -1, 1)
        return total


def network(folder):
    source = nncontrol.Network((4, *[6] * 12, 2), np.random.default_rng(0))
    nncontrol.export(source, folder, name="ctl", format="float32", learn=True)


def law(settings, **options):
    return lambda folder: nncontrol.export(heater({"duration": 600.0} | settings), folder, **options)


EXPORTS = {
    "default": law({}),
    "float32 in the background": law({"learning.mode": "background"}, format="float32"),
    "pid": law({"controller.kind": "pid"}),
    "bp-pid": law({"controller.kind": "bp-pid"}),
    "narma-l2": law({"controller.kind": "narma-l2"}),
    "long": law({"controller.kind": Long}),
    "network": network,
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp("c") for name in EXPORTS}
    for name, folder in folders.items():
        EXPORTS[name](folder)
    return folders


@pytest.fixture(params=EXPORTS)
def text(request, folders):
    return read(folders[request.param])


def read(folder):
    return (folder / "src/ctl.h").read_text() + (folder / "src/ctl.c").read_text()


def without_comments(text):
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def test_lines_and_functions_are_short(text):
    assert max(map(len, text.splitlines())) <= 120
    lengths = {found[1]: found[0].count("\n") + 1 for found in FUNCTION.finditer(text)}
    assert "ctl_init" in lengths and max(lengths.values()) <= 80


def test_no_function_is_pasted_twice(text):
    source = without_comments(text[text.index('#include "ctl.h"') :])
    bodies = Counter("".join(found[0].replace(found[1], "").split()) for found in FUNCTION.finditer(source))
    assert max(bodies.values()) == 1


def test_no_comment_quotes_python(text):
    assert not re.search(r"\bself\.|\bnp\.|\breturn .*\(", " ".join(re.findall(r"/\*.*?\*/", text, re.DOTALL)))


@pytest.mark.parametrize("name", [name for name in EXPORTS if name != "network"])
def test_hardly_any_local_is_numbered(name, folders):
    names = re.findall(r"^ +(?:int\w*|float) (\w+)", (folders[name] / "src/ctl.c").read_text(), re.MULTILINE)
    assert len([each for each in names if re.search(r"_\d+$", each)]) <= len(names) / 20


def test_the_default_controller_has_its_blocks_and_no_bare_constant(folders):
    text = read(folders["default"])
    functions = {found[1]: without_comments(found[2]) for found in FUNCTION.finditer(text)}
    assert {"ctl_supervisor_step", "ctl_feedback_error_step", "ctl_reference_model_advance"} <= set(functions)
    assert [name for name in functions if "forward" in name] == ["ctl_network_forward"]
    assert re.search(r"#define CTL_PID_KP \d+ /\* .*kp = ", text) and "CTL_PID_KP" in "".join(functions.values())
    step = text[text.index("ctl_control_unit_read(") : text.index("static const int32_t ctl_initial")]
    assert not [n for n in re.findall(r"(?<![.\w])\d{7,}\b(?! /\*)(?!, \d+\))", step) if (int(n) + 1).bit_count() > 1]


def test_like_blocks_share_a_type_a_parameter_and_a_function(folders):
    text = read(folders["long"])
    assert "    ctl_filter_t setpoint;\n    ctl_filter_t reading;" in text
    assert "int32_t first; /* Q29, within +-1: after one lag */" in text
    assert f"/* {inspect.getdoc(Filter.update)} */" in text and "int32_t gap = x - self->first;" in text
    assert text.count("ctl_filter_update(&self->") == 2
    assert re.search(r"#define CTL_LONG_FILTER_GAIN 19661 /\* 0.3 in Q16: of each lag; a lag of some ticks", text)


@pytest.mark.parametrize("name", ["long", "network"])
def test_what_was_split_still_equals_the_simulation(name, folders):
    assert "_part1(" in read(folders[name]) and nncontrol.verify(folders[name]).passed


@pytest.fixture(scope="module")
def constants():
    """C that is true only if each constant, as printed, is its integer."""
    rng, helpers = np.random.default_rng(0), Helpers("p", is_float=False)
    printer, checks = Constants(Program([], {}), helpers), []
    for _ in range(500):
        point, real = int(rng.integers(1, 31)), round(rng.uniform(-1, 1), int(rng.integers(1, 5)))
        counts = int(np.floor(real * 2**point + 0.5))
        checks.append(f"({printer.real(counts, point)} == {counts}L)")
    assert sum("P_Q" in check for check in checks) > 300
    return "#include <stdint.h>\n" + "\n".join(helpers.texts.values()) + f"\n#define ALL ({' & '.join(checks)})\n"


def test_a_real_constant_is_its_integer(constants, tmp_path):
    assert run_main([], constants + 'int main(void) { printf("%d", ALL); }', tmp_path) == [1]


@needs("avr-gcc")
def test_a_real_constant_is_its_integer_where_a_double_has_32_bits(constants, tmp_path):
    (tmp_path / "a.c").write_text(constants + "void wrong(void);\nint main(void) { if (!ALL) wrong(); }\n")
    subprocess.run(["avr-gcc", "-std=c99", "-mmcu=atmega328p", "-Os", "a.c"], cwd=tmp_path, check=True)
