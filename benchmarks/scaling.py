"""Time whole runs across laws, modes, arithmetics and sizes: the first run of each, and a tick once compiled."""

import argparse
import time
from dataclasses import dataclass

import numpy as np

import nncontrol
from nncontrol import catalog
from nncontrol.compiler.reuse import reusing_programs
from nncontrol.reports.tables import table


@dataclass
class Rod(nncontrol.Plant):
    """Heat flows along a radiating rod, from a heater at one end to a sensor a fifth of the way along."""

    cells: int = 50
    conductance: float = 1.0

    input_range = (-400.0, 400.0)
    output_range = (-320.0, 320.0)

    def __post_init__(self):
        self.initial_state = np.zeros(self.cells)

    def derivative(self, t, x, u):
        padded = np.concatenate([[u], x, x[-1:]])
        return self.conductance * (padded[:-2] - 2 * x + padded[2:]) - 1e-9 * x**3

    def output(self, x):
        return x[self.cells // 5]


def cases():
    laws = [law for law in catalog.built_in(catalog.CONTROLLERS) if law != "open-loop"]
    for law in laws:
        for arithmetic in ("float64", "float32", "fixed"):
            yield "laws", f"{law}, {arithmetic}", {"controller.kind": law, "cpu.arithmetic": arithmetic}
    for mode in ("online", "background", "batch", "host", "frozen"):
        yield "modes", mode, {"learning.mode": mode, "cpu.target": "cortex-m4f"}
    for hidden in ([4], [32], [256], [64, 64]):
        for arithmetic in ("float64", "fixed"):
            yield (
                "networks",
                f"{hidden} units, {arithmetic}",
                {"controller.hidden": hidden, "cpu.arithmetic": arithmetic},
            )
    for cells, conductance in ((1, 0.1), (10, 0.1), (50, 0.1), (10, 1e4), (50, 1e4)):
        plant = {"kind": Rod, "cells": cells, "conductance": conductance}
        loop = {"kind": "pid", "pid": {"kp": 0.2, "ki": 0.002}}
        yield (
            "plants",
            f"{cells} states{', stiff' * (conductance > 1)}",
            {"plant": plant, "controller": loop, "events": []},
        )


def seconds(job):
    started = time.process_time()
    job()
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["laws", "modes", "networks", "plants"])
    rows = []
    for group, name, overrides in cases():
        if group in parser.parse_args().groups:
            scenario = nncontrol.load("heater", overrides | ({"duration": 4000} if "stiff" in name else {}))
            with reusing_programs():
                first, later = seconds(scenario.run), min(seconds(scenario.run) for _ in range(3))
            rows.append([name, first, later / scenario.settings.ticks * 1e6])
    print(table(["", "first run, s", "us a tick"], rows))


if __name__ == "__main__":
    main()
