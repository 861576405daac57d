import os
import subprocess
import sys

import pytest

PROGRAM = """
import numpy as np
from nncontrol.compiler import Module, state
from nncontrol.compiler.module import trace
from nncontrol.compiler.native import Native, in_arithmetic

class Squares(Module):
    def __init__(self):
        self.x = state(np.arange(40.0))
    def square(self):
        self.x = self.x * self.x
    def negate(self):
        self.x = -self.x

module = Squares()
native = Native(in_arithmetic(trace(module, {"square": module.square, "negate": module.negate}), "float64"))
native.call("square")
native.call("negate")
print(native["x"].sum(), native.compiled("square").cache_hits + native.compiled("negate").cache_hits)
"""
ANSWER = -float(sum(n * n for n in range(40)))


def run(cache):
    """The answer, and how many of the two functions came from the cache."""
    environment = os.environ | {"NNCONTROL_CACHE": str(cache)}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, check=True)
    answer, hits = done.stdout.split()
    return float(answer), int(hits)


def zero_a_sector_of_the_machine_code(entries, cache):
    for path in entries:
        content = path.read_bytes()
        start = max(content.find(b"\x7fELF"), 0) + 64
        path.write_bytes(content[:start] + bytes(512) + content[start + 512 :])


def swap_whole_files(entries, cache):
    for path, content in zip(entries, [path.read_bytes() for path in reversed(entries)], strict=True):
        path.write_bytes(content)


def empty_every_file(entries, cache):
    for path in cache.rglob("*"):
        if path.is_file():
            path.write_bytes(b"")


@pytest.mark.parametrize("damage", [zero_a_sector_of_the_machine_code, swap_whole_files, empty_every_file])
def test_damage_is_one_miss_and_heals(damage, tmp_path):
    assert run(tmp_path) == (ANSWER, 0)
    damage(sorted(tmp_path.rglob("*.nbc")), tmp_path)
    assert run(tmp_path) == (ANSWER, 0)
    assert run(tmp_path) == (ANSWER, 2)
