"""Checks the estimates of nncontrol.compiler.cost against `verify` at -Os, on programs that were not fitted.

python benchmarks/cycles.py [--fit] [--keep FILE]

--fit first refits nncontrol/compiler/cycles.toml. --keep remembers what `verify` measured, which takes minutes.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

import nncontrol
from nncontrol.compiler import cost
from nncontrol.compiler.native import in_arithmetic
from nncontrol.errors import InputError
from nncontrol.firmware.interface import read_interface
from nncontrol.firmware.vectors import read_vectors
from nncontrol.firmware.verify import execute
from nncontrol.simulation import costing
from nncontrol.targets import TARGETS

TOLERANCE = 0.25
TICKS, HOLD = 1000, 60  # short holds, so that learning starts early
AVR_CALLS = 500  # simavr is slow, so it makes only the first of the calls that `verify` would
# A scenario, a law and its settings.
FITTED = [
    ("arm", "pid", {}),
    ("arm", "feedback-error", {"replay": 16}),
    ("motor", "feedback-error", {"hidden": [6, 6], "replay": 0}),
    ("arm", "feedback-error-kalman", {"hidden": [4]}),
    ("tank", "narma-l2", {"hidden": [3]}),
    ("arm", "neuron-pid", {}),
    ("motor", "feedback-error", {"hidden": [24], "replay": 0}),
    ("heater", "narma-l2", {"hidden": [8]}),
    ("tank", "predictive", {"hidden": [4]}),
]
HELD_OUT = [
    ("heater", "pid", {}),
    ("tank", "feedback-error", {"hidden": [16], "replay": 8}),
    ("motor", "bp-pid", {}),
    ("arm", "model-reference", {}),
    ("motor", "predictive", {"hidden": [10]}),
    ("arm", "feedback-error", {"hidden": [12, 8], "replay": 0}),
]
# Cycles from the instruction timings, which the fit leaves only as far as measurements ask: for a Cortex-M0+, a larger
# 32-bit core and an AVR.
FIRST_GUESS = {
    "call": (20, 20, 60),
    "function": (15, 8, 20),
    "turn": (5, 4, 10),
    "inner_turn": (5, 4, 10),
    "long_turn": (6, 5, 15),
    "read": (2, 1, 9),
    "write": (2.5, 1.5, 9),
    "sum": (1.5, 1, 6),
    "scaling": (1.5, 1, 25),
    "shift": (3, 2, 12),
    "truncation": (1.5, 1, 8),
    "shifted_bit": (0.01, 0.01, 6),
    "choice": (5, 3, 14),
    "clip": (16, 7, 50),
    "saturation": (6, 2, 20),
    "product": (2, 1, 70),
    "term": (4, 3, 80),
    "table_term": (4, 1.5, 50),
    "wide_term": (8, 4, 120),
    "long_term": (38, 5, 250),
    "long_product": (28, 2, 200),
    "short_product": (6, 2, 150),
    "rounded_product": (10, 4, 150),
    "long_sum": (6, 3, 70),
    "division": (100, 10, 650),
    "long_division": (330, 80, 800),
    "table": (25, 14, 150),
    "float_sum": (95, 50, 120),
    "float_product": (150, 45, 150),
    "float_term": (245, 95, 280),
    "float_division": (500, 160, 490),
    "float_comparison": (60, 35, 60),
    "float_clip": (130, 70, 130),
    "float_limit": (6, 4, 40),
    "float_conversion": (55, 30, 80),
}
WITH_FPU = {"float_sum": 1, "float_product": 1, "float_term": 4, "float_division": 14, "float_comparison": 4}
WITH_FPU |= {"float_clip": 10, "float_conversion": 2}
PULL = 0.1  # toward the first guess: doubling a price counts as much as an error of this share in one function


def first_guess(target):
    column = {"cortex-m0plus": 0, "atmega328p": 2}.get(target, 1)
    return {kind: row[column] for kind, row in FIRST_GUESS.items()} | (WITH_FPU if target == "cortex-m4f" else {})


def prepared(case, is_fixed):
    """What to export, how, and the program that results."""
    name, law, settings = case
    scenario = nncontrol.load(
        name, {"controller.kind": law, "events": []} | {f"controller.{k}": v for k, v in settings.items()}
    )
    period = scenario.settings.period
    scenario = scenario.with_settings({"duration": TICKS * period, "reference.hold": HOLD * period})
    traced = costing.exported_unit(scenario.resolve()).traced()
    format = "fixed" if is_fixed else "float32"
    return scenario, {"format": format}, in_arithmetic(traced, format)


def measure(source, options):
    """Each function's worst cycles on each target that has room for it."""
    found = {}
    with tempfile.TemporaryDirectory() as temporary:
        manifest = nncontrol.export(source, folder := Path(temporary), **options)
        runs, _ = read_vectors(folder, read_interface(folder).functions)
        calls = [call for run in runs for call in run.calls]
        for target, part in TARGETS.items():
            if manifest["estimates"]["state_bytes"] + manifest["estimates"]["stack_bytes"] > part.ram:
                continue
            try:
                outcome = execute(folder, calls[:AVR_CALLS] if target == "atmega328p" else calls, target, None, "Os")
            except InputError as error:
                print(f"  not on {target}: {str(error).splitlines()[-1]}")
                continue
            if not outcome.fault:
                found[target] = {name: max(cycles for _, cycles, _ in costs) for name, costs in outcome.costs.items()}
    return found


def samples(cases, keep):
    """(label, program, function, target, cycles) of every function that does something."""
    kept = json.loads(keep.read_text()) if keep and keep.exists() else {}
    for case in cases:
        for is_fixed in (True, False):
            source, options, program = prepared(case, is_fixed)
            label = f"{' '.join(map(str, case))} {options['format']}"
            if label not in kept:
                print(f"measuring {label}", flush=True)
                kept[label] = measure(source, options)
                if keep:
                    keep.write_text(json.dumps(kept))
            for target, functions in kept[label].items():
                yield from (
                    (label, program, name, target, n) for name, n in functions.items() if program.functions[name]
                )


def fit(rows):
    prices, text = (
        cost.prices(),
        "# Cycles for each kind of work. `python benchmarks/cycles.py --fit` writes this file.\n",
    )
    for target in TARGETS:
        prices[target] = first_guess(target)
        guess = np.array(list(prices[target].values()), float)
        works = [(cost.work(program, name, target), n) for _, program, name, on, n in rows if on == target]
        shares = np.array([[work[kind] / n for kind in FIRST_GUESS] for work, n in works]) * guess
        factors, _ = nnls(
            np.vstack([shares, PULL * np.eye(len(guess))]), np.append(np.ones(len(works)), [PULL] * len(guess))
        )
        prices[target] = dict(zip(FIRST_GUESS, (factors * guess).round(2).tolist(), strict=True))
        text += f"\n[{target}]\n" + "".join(f"{kind} = {price}\n" for kind, price in prices[target].items())
    cost.PRICES.write_text(text)


def report(title, rows):
    errors = {}
    for label, program, name, target, measured in rows:
        errors.setdefault(f"{label} {name}", {})[target] = cost.cycles(program, name, target) / measured - 1
    print(f"\n{title}: estimate against verify, on {', '.join(TARGETS)}")
    for label, row in errors.items():
        print(*(f"{row[target]:+5.0%}" if target in row else "    -" for target in TARGETS), label)
    sizes = np.abs([error for row in errors.values() for error in row.values()])
    print(f"{len(sizes)} figures: median error {np.median(sizes):.0%}, worst {sizes.max():.0%}")
    return sizes.max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    if arguments.fit:
        rows = list(samples(FITTED, arguments.keep))
        fit(rows)
        report("fitted", rows)
    return int(report("held out", samples(HELD_OUT, arguments.keep)) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
