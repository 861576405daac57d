import shutil

import numpy as np
import pytest

import nncontrol
from nncontrol.compiler import Module, repeat, state, when
from nncontrol.compiler.cost import cycles, prices
from nncontrol.compiler.module import trace
from nncontrol.compiler.native import in_arithmetic
from nncontrol.simulation import costing
from nncontrol.targets import TARGETS


class Parts(Module):
    def __init__(self):
        self.x = state(np.zeros(8), 1)

    def light(self):
        self.x = -self.x

    def heavy(self):
        self.x = np.tanh(self.x) / (1 + np.square(self.x))


@pytest.mark.parametrize("arithmetic", ["fixed", "float32"])
@pytest.mark.parametrize("target", TARGETS)
def test_a_branch_costs_its_slower_side_and_a_loop_all_its_turns(target, arithmetic):
    parts = Parts()
    functions = {
        "nothing": lambda: None,
        "heavy": parts.heavy,
        "either": lambda: when(parts.x[0] > 0, parts.light, parts.heavy),
        "ten times": lambda: repeat(10, lambda i: parts.heavy()),
    }
    program = in_arithmetic(trace(parts, functions), arithmetic)
    call, heavy, either, ten_times = (cycles(program, name, target) for name in functions)
    assert heavy <= either < 1.15 * heavy
    assert ten_times - call == pytest.approx(10 * (heavy - call), rel=0.05)


def test_every_target_has_every_price():
    assert list(prices()) == list(TARGETS)
    assert len({frozenset(table) for table in prices().values()}) == 1


@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="the prices are those of GCC's code")
@pytest.mark.parametrize("arithmetic", ["fixed", "float32"])
def test_estimates_are_within_a_quarter_of_verify(arithmetic, tmp_path):
    settings = {"controller.hidden": [11], "cpu.arithmetic": arithmetic, "duration": 10, "events": []}
    scenario = nncontrol.load("arm", settings)
    nncontrol.export(scenario, tmp_path, format=arithmetic)
    for target in ("cortex-m0plus", "cortex-m4f"):
        functions = nncontrol.verify(tmp_path, target, optimisation="Os").functions
        measured = {name: figures["cycles"] for name, figures in functions.items()}
        assert costing.cycles(scenario.resolve(), target) == pytest.approx(measured, rel=0.25)
