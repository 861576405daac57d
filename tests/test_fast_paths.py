"""Each core's fast paths give the same bits as the program evaluated in NumPy."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from random_programs import WARNINGS, RandomProgram, c_source, run_c, run_on_core

from nncontrol.compiler import Module, narrow, state
from nncontrol.compiler.interpreter import evaluate
from nncontrol.compiler.module import trace, write
from nncontrol.compiler.native import in_arithmetic
from nncontrol.firmware.networks import network_program
from nncontrol.networks import Network

SEEDS = range(int(os.environ.get("RANDOM_PROGRAMS", 2)))


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}")


CORES = [
    *(
        pytest.param(core, "gcc", marks=needs("arm-none-eabi-gcc"))
        for core in ("cortex-m0plus", "cortex-m3", "cortex-m4f")
    ),
    *((core, "zig") for core in ("cortex-m0plus", "cortex-m4f", "rv32imc")),
    pytest.param("atmega328p", "gcc", marks=needs("avr-gcc", "simavr")),
]


class Extremes(Module):
    """Long products and quotients, with operands at and near the ends of their ranges."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        ends = np.array([1, -1, 0, 2**-29, -(2**-29), 1 - 2**-14, 0.5])
        self.a, self.b = (
            state(rng.permutation([*ends, *rng.uniform(-1, 1, 9) ** rng.choice([1, 3, 9], 9)]), 1) for _ in range(2)
        )
        self.products = [state(np.zeros(16), 2.0**bits) for bits in (-2, 0, 3, 4, 20)]
        self.quotient, self.large_quotient = state(np.zeros(16), 2), state(np.zeros(16), 2**13)
        self.scaled, self.total, self.long_total = state(np.zeros(16), 1), state(0.0, 16), state(0.0, 256)

    def run(self):
        for product in self.products:
            write(product, self.a * self.b)
        self.quotient = self.a / (0.5 + abs(self.b))
        self.large_quotient = self.a / (2**-13 + abs(self.b))
        self.scaled = 0.875 * self.a + 1.25 * self.b - 15 / 512 * self.a
        self.total = self.a @ self.b
        self.long_total = narrow(np.concatenate([self.a] * 5)) @ narrow(np.concatenate([self.b] * 5))
        self.a, self.b = np.roll(self.a, 1), self.scaled


def network(sizes, format, **options):
    """Its weights are large enough to reach their bound in a few steps."""
    source = Network(sizes, np.random.default_rng(0), spread=0.95)
    program = network_program(source, format=format, **options).program
    for variable in program.variables:
        if variable.role == "input":
            ends = np.resize([1, -1, 0.3, -0.7, 0.9], variable.shape)
            variable.value = ends if format == "float32" else np.clip(ends * 2**15, -32768, 32767).astype(int)
    return program


def traced(module, arithmetic):
    return in_arithmetic(trace(module, {"run": module.run}), arithmetic)


PROGRAMS = {
    "extremes": lambda: traced(Extremes(0), "fixed"),
    "q15": lambda: network((5, 8, 7, 2), "q15"),
    "q7": lambda: network((5, 8, 2), "q7"),
    "q15 training": lambda: network((5, 8, 6, 2), "q15", learn=True, bound=1, rate=0.1),
    "float32 training": lambda: network((5, 8, 6, 2), "float32", learn=True, bound=1, rate=0.1),
    **{f"random {seed}": lambda seed=seed: traced(RandomProgram(seed), "fixed") for seed in SEEDS},
    **{f"random float32 {seed}": lambda seed=seed: traced(RandomProgram(seed), "float32") for seed in SEEDS[::2]},
}
CALLS = 16


def check(name, run):
    program = PROGRAMS[name]()
    (function,) = program.functions
    real = np.float32 if program.arithmetic == "float32" else float
    expected = {v.name: v.value.astype(real if v.kind == "real" else np.int64) for v in program.variables}
    for _ in range(CALLS):
        evaluate(program, function, expected)
    for variable, found in run(program, function).items():
        # NumPy adds up floats in another order.
        np.testing.assert_allclose(found, expected[variable], 0, 1e-3 * (real is np.float32), err_msg=variable)


@pytest.mark.parametrize("flags", [[], ["-DNNCONTROL_PORTABLE"]])
@pytest.mark.parametrize("name", [name for name in PROGRAMS if "random" not in name])
def test_on_the_host(name, flags, tmp_path):
    check(name, lambda program, function: run_c(program, function, CALLS, tmp_path, flags))


@pytest.mark.parametrize(("core", "compiler"), CORES)
@pytest.mark.parametrize("name", [name for name in PROGRAMS if "float32" not in name])
def test_fixed_point_on_each_core(name, core, compiler, tmp_path):
    check(name, lambda program, function: run_on_core(program, function, CALLS, tmp_path, core, compiler))


@pytest.mark.parametrize(("core", "compiler"), CORES)
@pytest.mark.parametrize("name", [name for name in PROGRAMS if "float32" in name])
def test_float32_on_each_core_is_as_on_the_host(name, core, compiler, tmp_path):
    program = PROGRAMS[name]()
    (function,) = program.functions
    expected = run_c(program, function, CALLS, tmp_path, ["-DNNCONTROL_PORTABLE"])
    for variable, found in run_on_core(program, function, CALLS, tmp_path, core, compiler).items():
        np.testing.assert_array_equal(found, expected[variable], err_msg=variable)


@pytest.mark.parametrize(
    "compiler", [pytest.param(["g++"], marks=needs("g++")), [sys.executable, "-m", "ziglang", "c++"]]
)
def test_it_is_clean_as_cpp(compiler, tmp_path):
    for name, make in PROGRAMS.items():
        program = make()
        (tmp_path / "main.cpp").write_text(c_source(program, *program.functions, 1)[0])
        command = [*compiler, *WARNINGS, "-std=c++11", "-c", "main.cpp", "-o", "main.o"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, f"{name}: {done.stderr}"
