import os

import numpy as np
import pytest
from random_programs import RandomProgram, run_c

from nncontrol.compiler.interpreter import evaluate
from nncontrol.compiler.module import trace, variables
from nncontrol.compiler.native import Native, in_arithmetic

CALLS = 3
SEEDS = sorted({*range(int(os.environ.get("RANDOM_PROGRAMS", 8))), 14, 20})  # those two have scratch in branches


def prepare(seed, arithmetic):
    """The program, and every variable after some calls as plain NumPy."""
    module = RandomProgram(seed)
    program = in_arithmetic(trace(module, {"run": module.run}), arithmetic)
    plain = RandomProgram(seed)
    for _ in range(CALLS):
        plain.run()
    return program, {name: v.value for name, v in variables(plain).items() if v.role != "scratch"}


def run_numba(program):
    native = Native(program)
    for _ in range(CALLS):
        native.call("run")
    return native


def run_numpy(program):
    memory = {variable.name: variable.value.copy() for variable in program.variables}
    for _ in range(CALLS):
        evaluate(program, "run", memory)
    return memory


@pytest.mark.parametrize("seed", SEEDS)
def test_float64_is_what_numpy_gives(seed):
    program, plain = prepare(seed, "float64")
    native = run_numba(program)
    for name, expected in plain.items():
        np.testing.assert_allclose(native[name], expected, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("seed", SEEDS)
def test_float32_is_the_same_in_numba_and_c(seed, tmp_path):
    program, plain = prepare(seed, "float32")
    native = run_numba(program)
    for name, in_c in run_c(program, "run", CALLS, tmp_path).items():
        np.testing.assert_array_equal(native[name], in_c, err_msg=name)
        np.testing.assert_allclose(in_c, plain[name], atol=5e-3, err_msg=name)


@pytest.mark.parametrize("seed", SEEDS)
def test_fixed_point_is_the_same_in_numpy_numba_and_c(seed, tmp_path):
    program, plain = prepare(seed, "fixed")
    native, evaluated = run_numba(program), run_numpy(program)
    for name, in_c in run_c(program, "run", CALLS, tmp_path).items():
        np.testing.assert_array_equal(native[name], in_c, err_msg=name)
        np.testing.assert_array_equal(evaluated[name], in_c, err_msg=name)
        np.testing.assert_allclose(native.real(name), plain[name], atol=2e-2, err_msg=name)
