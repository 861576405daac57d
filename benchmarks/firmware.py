"""Instructions, accuracy and memory of exported C, beside the targets.

python benchmarks/firmware.py [--compiler gcc|zig]
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np

import nncontrol
from nncontrol.compiler.native import Native
from nncontrol.firmware.emulator import Emulator
from nncontrol.firmware.from_network import design_network
from nncontrol.firmware.networks import network_program
from nncontrol.firmware.toolchains import find_toolchain
from nncontrol.networks.activations import by_name

SIZES = [(4, 8, 1), (6, 16, 1), (8, 32, 32, 2)]
INSTRUCTIONS = {
    ("q15", "forward", "cortex-m0plus"): (520, 1200, 9400),
    ("q15", "forward", "cortex-m4"): (260, 520, 3200),
    ("q15", "train", "cortex-m0plus"): (2500, 5900, 60000),
    ("q15", "train", "cortex-m4"): (1450, 3400, 36000),
    ("float32", "train", "cortex-m4f"): (1211, 2414, 20195),
}
LARGEST_ERROR = 1e-3
DEEP_SIZES = [(4, *[32] * 6, 1), (8, *[64] * 10, 2), (16, 256, 256, 4)]
DEEP_SEEDS = range(100, 103)
FLASH, RAM = 8192, 2048
AVR_REPLAY = 32


def network(sizes, seed=0):
    return nncontrol.Network(sizes, np.random.default_rng(seed))


def largest_error(sizes, seed):
    made = network_program(source := network(sizes, seed))
    native, worst = Native(made.program), 0.0
    forward = native.compiled("forward").ctypes
    for x in np.random.default_rng(seed).uniform(-1, 1, (2000, sizes[0])):
        native["input"][:] = np.minimum(np.rint(x / made.input["scale"]), 32767)
        forward(native.memory.ctypes.data)
        worst = max(worst, np.abs(native["output"] * made.output["scale"] + made.output["offset"] - source(x)).max())
    return worst


def deep_error(sizes, activation, format, seed):
    """As a share of an output's span, with He's weights for a ReLU and LeCun's for tanh."""
    rng = np.random.default_rng(seed)
    source = nncontrol.Network(sizes, rng, activation=by_name(activation))
    for layer in source.layers:
        layer.weights = rng.normal(0, np.sqrt((2 if activation == "relu" else 1) / layer.shape[1]), layer.shape)
    figures = design_network(source, "net", format, False, {"max_error": 0.01 if format == "q15" else 1})[0].figures
    return figures["error"], figures["wide"]


def instructions(sizes, format, function, target, compiler):
    """The mean of some calls, with inputs and targets within ±1."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        manifest = nncontrol.export(network(sizes), folder, format=format, learn=function == "train")
        roots = [f"net_{function}"] + ["net_init"] * (function == "train")
        emulator = Emulator(find_toolchain(target, compiler).link([folder / "src/net.c"], roots, folder / "net.elf"))
    state, x, goal, output = (emulator.allocate(2**16) for _ in range(4))
    if function == "train":
        emulator.call("net_init", state)
    counts = []
    for _ in range(20):
        for address, port in ((x, "input"), (goal, "output")):
            values = rng.uniform(-1, 1, len(manifest[port]["scale"])) / manifest[port]["scale"]
            emulator.write(address, values.astype(np.int16 if format == "q15" else np.float32).tobytes())
        arguments = (state, x, goal, output) if function == "train" else (x, output)
        counts.append(emulator.measure(roots[0], *arguments).instructions)
    return round(np.mean(counts))


def verified(scenario, targets, compiler):
    with tempfile.TemporaryDirectory() as folder:
        nncontrol.export(scenario, folder)
        results = [nncontrol.verify(folder, target, compiler=compiler) for target in targets]
    assert not any(result.mismatches for result in results)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", default="gcc", choices=["gcc", "zig"])
    compiler, missed = parser.parse_args().compiler, False

    print("instructions, with the target in brackets, for", " / ".join("-".join(map(str, sizes)) for sizes in SIZES))
    for (format, function, target), limits in INSTRUCTIONS.items():
        counts = [instructions(sizes, format, function, target, compiler) for sizes in SIZES]
        missed |= any(np.greater(counts, limits))
        print(f"  {format} {function} on {target}:", " / ".join(map("{} ({})".format, counts, limits)))
    errors = [max(largest_error(sizes, seed) for seed in range(3)) for sizes in SIZES]
    missed |= max(errors) > LARGEST_ERROR
    print(f"largest q15 error against float64 ({LARGEST_ERROR}):", " / ".join(f"{error:.1e}" for error in errors))

    print("largest error of a span, for", " / ".join("-".join(map(str, sizes)) for sizes in DEEP_SIZES))
    for format, activation in itertools.product(("q15", "q7"), ("relu", "tanh")):
        worst = [max(deep_error(sizes, activation, format, seed) for seed in DEEP_SEEDS) for sizes in DEEP_SIZES]
        print(f"  {format} {activation}:", " / ".join(f"{error:.2%}{' in 32 bits' * wide}" for error, wide in worst))

    print(f"the default controller on the arm (flash {FLASH}, RAM {RAM}); the worst call of each function")
    results = verified("arm", ["cortex-m0plus", "cortex-m4"], compiler)
    missed |= any(result.flash_bytes > FLASH or result.ram_bytes > RAM for result in results)
    results += verified(nncontrol.load("arm", {"controller.replay": AVR_REPLAY}), ["atmega328p"], "gcc")
    for result in results:
        unit = "cycles" if result.target == "atmega328p" else "instructions"
        costs = ", ".join(f"{name} {figures[unit]}" for name, figures in result.functions.items())
        print(f"  {result.target}: flash {result.flash_bytes}, RAM {result.ram_bytes}; {unit}: {costs}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
