"""Ways to drive an exported folder's C."""

import itertools
import shutil
import subprocess

import numpy as np
import pytest
from random_programs import STRICT

import nncontrol
from nncontrol.firmware.host import build
from nncontrol.firmware.interface import Call, read_interface
from nncontrol.firmware.verify import execute


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}")


def heater(settings=None):
    return nncontrol.load("heater", {"duration": 6000.0, "events": []} | (settings or {}))


def random_network(path, sizes, seed=0):
    rng, arrays = np.random.default_rng(seed), {}
    for i, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        arrays |= {f"W{i}": rng.uniform(-0.6, 0.6, (outputs, inputs)), f"b{i}": rng.uniform(-0.2, 0.2, outputs)}
    np.savez(path, **arrays)
    return arrays


def functions_of(folder):
    return {function.name: function for function in read_interface(folder).functions}


def steps(folder, counts):
    step, rows = functions_of(folder)["step"], np.hstack([counts["setpoint"], counts["measured"]])
    return [Call(step, row.astype("<i4").tobytes()) for row in rows]


def commands(folder, counts):
    """What the C gives for a run's counts, learning after each step."""
    functions = functions_of(folder)
    calls = [call for step in steps(folder, counts) for call in (step, Call(functions["learn"], b""))]
    outputs = execute(folder, [Call(functions["init"], b""), *calls]).outputs
    return np.frombuffer(outputs, "<i4").reshape(len(counts["setpoint"]), -1)


def saved(folder, calls=()):
    functions = functions_of(folder)
    outputs = execute(folder, [Call(functions["init"], b""), *calls, Call(functions["save"], b"")]).outputs
    return outputs[-functions["save"].outputs[0].size :]


def run_main(folders, main, work, flags=STRICT):
    """The numbers that a C program prints, when it is built with these folders' sources."""
    (work / "main.c").write_text("#include <stdio.h>\n" + main)
    sources = [work / "main.c", *(source for folder in folders for source in folder.glob("src/*.c"))]
    program = build(sources, work / "main.exe", [*flags, *(f"-I{folder / 'src'}" for folder in folders)])
    return [float(word) for word in subprocess.run([program], capture_output=True, check=True).stdout.split()]
