"""Seeded random programs, and ways to run any program's C."""

import re
import subprocess

import numpy as np

from nncontrol.compiler import Module, Random, Ring, counter, narrow, repeat, scratch, state, to_integer, when
from nncontrol.compiler.c_expressions import storage_type
from nncontrol.compiler.c_layout import initialiser
from nncontrol.compiler.c_names import identifier
from nncontrol.compiler.c_printer import CPrinter
from nncontrol.compiler.lowering import lower
from nncontrol.firmware.emulator import Emulator
from nncontrol.firmware.host import build
from nncontrol.firmware.toolchains import find_toolchain

WARNINGS = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow"]
STRICT = [*WARNINGS, "-fsanitize=undefined,address", "-fno-sanitize-recover=all"]
AVR_MAIN = """
#include <avr/interrupt.h>
#include <avr/sleep.h>
static void put(char c) { while (!(UCSR0A & 32)) {} UDR0 = c; }
static void show(const void *start, int size) {
    for (const uint8_t *p = start; size--; p++) {
        put('='); put("0123456789abcdef"[*p >> 4]); put("0123456789abcdef"[*p & 15]); put(10);
    }
}
int main(void) { UCSR0B = 8; run(); %s cli(); sleep_mode(); }
"""


class RandomProgram(Module):
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.seed = seed
        self.n, self.m = (int(size) for size in rng.choice([1, 2, 3, 5, 8], 2))
        self.number = state(rng.uniform(-1, 1), 2)
        self.a = state(rng.uniform(-1, 1, self.n), 3)
        self.b = state(rng.uniform(-1, 1, self.n), 1)
        self.c = state(rng.uniform(-1, 1, self.m), 2)
        self.matrix = state(rng.uniform(-1, 1, (self.m, self.n)), 2)
        self.total = scratch(np.zeros(self.n), 8)
        self.ticks = counter(3)
        self.ring = Ring(int(rng.integers(1, 6)), (self.n,), 2, bits=16)
        self.random = Random(seed)

    def run(self):
        rng = np.random.default_rng([self.seed, 1])
        held = [self.a, self.b]  # read before any write, so they must keep their old values
        for _ in range(5):
            self.statement(rng, held, 2)
        self.ticks += 1

    def vector(self, rng, held, depth):
        if depth == 0:
            return [lambda: self.a, lambda: self.b, lambda: held[rng.integers(len(held))]][rng.integers(3)]()
        x, y, gain = self.vector(rng, held, depth - 1), self.vector(rng, held, depth - 1), rng.uniform(-1.5, 1.5)
        forms = [
            lambda: x + y,
            lambda: gain * x - y / 4,
            lambda: x * y * 0.25 + self.number,
            lambda: narrow(x) * narrow(y, 16) / 3,
            lambda: x / (1 + y * y),
            lambda: np.tanh(x) - np.sin(np.clip(y, -2, 2)),
            lambda: np.minimum(x, y) + np.maximum(-x, gain),
            lambda: np.where((x > y + 0.01) | (self.ticks == 1), x, y) - abs(y),
            lambda: np.clip(x, -0.3, abs(y)),
            lambda: x[::-1] - np.roll(y, 1),
            lambda: np.hstack([x[1:], np.mean(y)]),
            lambda: (self.matrix @ x) @ self.matrix / 32,
            lambda: narrow(self.c) @ narrow(self.matrix) / 8 + y,
            lambda: rng.uniform(-1, 1, (self.n, self.n)) @ x / 2,
            lambda: (self.matrix.T @ self.matrix).sum(axis=0) / 64 + np.max(x) * np.min(y) / 4,
            lambda: x * (y @ y) / 32 + np.sum(self.matrix) / 16,
            lambda: self.ring.ago(0) + self.ring.pick(self.random),
            lambda: 0.875 * x - 3 * y / 8 + 1.0625 * self.a,
            lambda: narrow(rng.uniform(-1, 1, (self.n, self.n))) @ narrow(np.tanh(x), 0.99) / 2,
            lambda: x + self.c[to_integer(np.clip(self.ticks * 0.9, 0, self.m - 1))],
        ]
        result = forms[rng.integers(len(forms))]()
        held.append(result)
        return result

    def statement(self, rng, held, depth):
        x = self.vector(rng, held, 2)

        def nested(seed):
            return lambda: self.statement(np.random.default_rng(seed), list(held), depth - 1)

        def accumulate(i):
            self.total += x[::-1] * self.c[i] / 4
            self.b = self.b * 0.5 + held[1] / 4

        match rng.integers(8 if depth else 6):
            case 0:
                self.a = x
            case 1:
                self.b += x / 2
            case 2:
                self.matrix = 0.875 * self.matrix + np.outer(self.c, x) / 8
                self.c = self.matrix[:, 0] - self.c[::-1]
            case 3:
                self.number = np.sum(x) / 4
            case 4:
                self.ring.push(x)
            case 5:
                self.total = 0.0
                repeat(self.m, accumulate)
                self.a = self.total
            case _:
                when(self.ticks < 2, nested(rng.integers(99)), nested(rng.integers(99)))


def c_source(program, function, calls):
    """C in which run() calls the function on global arrays, and the name of each variable's array."""
    lowered = lower(program, vectorised=False)
    kept = {storage: "g_" + identifier(v.name) for v, storage in lowered.variables.items() if v.role != "scratch"}
    printer = CPrinter(lowered, "p")
    body = printer.body(function, {storage: name + "[0]" * (storage.size == 1) for storage, name in kept.items()})
    lines = ["#include <stdint.h>", printer.preamble()]
    lines += [f"{storage_type(s)} {name}[] = {initialiser(s.variable.value)};" for s, name in kept.items()]
    lines += [
        f"static void once(void) {{\n{body}\n}}",
        f"void run(void) {{ for (int i = 0; i < {calls}; i++) once(); }}",
    ]
    return "\n".join(lines) + "\n", kept


def run_c(program, function, calls, folder, flags=()):
    """Every variable after some calls of the program's C, built with every warning and sanitiser."""
    source, kept = c_source(program, function, calls)
    shown = [
        f'for (int i = 0; i < {storage.size}; i++) printf("%.17g ", (double){name}[i]);\nputs("");'
        for storage, name in kept.items()
    ]
    (folder / "main.c").write_text("\n".join([source, "#include <stdio.h>", "int main(void) { run();", *shown, "}\n"]))
    executable = build([folder / "main.c"], folder / "main.exe", [*STRICT, *flags])
    rows = subprocess.run([executable], capture_output=True, text=True, check=True).stdout.splitlines()
    return {s.variable.name: np.array(row.split(), float).reshape(s.shape) for s, row in zip(kept, rows, strict=True)}


def run_on_core(program, function, calls, folder, target, compiler=None):
    """The same, cross-compiled and emulated."""
    source, kept = c_source(program, function, calls)
    dtypes = {s: np.dtype(storage_type(s).removesuffix("_t").replace("float", "float32")) for s in kept}
    sizes = {name: storage.size * dtypes[storage].itemsize for storage, name in kept.items()}
    is_avr = target == "atmega328p"
    main = AVR_MAIN % " ".join(f"show({name}, {size});" for name, size in sizes.items()) if is_avr else ""
    (folder / "main.c").write_text(source + main)
    roots = ["main"] if is_avr else ["run", *sizes]
    image = find_toolchain(target, compiler).link([folder / "main.c"], roots, folder / "main.elf", WARNINGS)
    if is_avr:
        done = subprocess.run(["simavr", "-m", target, "-f", "16000000", image.path], capture_output=True, timeout=60)
        memory = bytes.fromhex(b"".join(re.findall(rb"=([0-9a-f]{2})", done.stdout + done.stderr)).decode())
    else:
        emulator = Emulator(image)
        emulator.call("run")
        memory = b"".join(emulator.read(image.addresses[name], size) for name, size in sizes.items())
    starts = np.cumsum([0, *sizes.values()])
    return {
        s.variable.name: np.frombuffer(memory, dtypes[s], s.size, start).reshape(s.shape)
        for s, start in zip(kept, starts, strict=False)
    }
