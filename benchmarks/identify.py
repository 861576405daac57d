"""Free-run error and CPU time of identification with its defaults, on measured records.

    python benchmarks/identify.py DATA [RECORD ...] [--seeds 5]
    python benchmarks/identify.py --rows 1000000

DATA holds a folder for each record, with train.csv and test.csv: time, then the inputs, then as many outputs.
With --rows, the whole command runs on a made-up log of that length, from an empty cache, for its time and memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from nncontrol.identification import excite, identify
from nncontrol.logs import read_log
from nncontrol.reports.tables import table

SKIP = {"cascaded_tanks": 50, "silverbox": 50, "emps": 20}  # as their publishers score them; otherwise 10


def measure(folder, seeds):
    with (folder / "train.csv").open() as file:
        signals = file.readline().strip().split(",")[1:]
    inputs, outputs = signals[: len(signals) // 2], signals[len(signals) // 2 :]
    train, test = (read_log(folder / name, inputs, outputs) for name in ("train.csv", "test.csv"))
    scores, seconds = [], []
    for seed in range(seeds):
        start = time.process_time()
        scores.append(identify(train, test=test, skip=SKIP.get(folder.name, 10), seed=seed).test)
        seconds.append(time.process_time() - start)
    errors = np.array([score.rmse for score in scores]).T
    baselines = zip(scores[0].arx_rmse, scores[0].constant_rmse, strict=True)
    return [
        [f"{folder.name} {name}", np.median(each), each.min(), each.max(), *baseline, np.median(seconds)]
        for name, each, baseline in zip(outputs, errors, baselines, strict=True)
    ]


def whole_command(rows):
    import resource  # here, so that the rest runs on Windows too

    times, u = excite(-1, 1, 0.01, rows * 0.01, settling_time=0.3)
    y = np.zeros(rows)
    for k in range(2, rows):
        y[k] = 1.5 * y[k - 1] - 0.6 * y[k - 2] - 0.05 * y[k - 1] ** 3 + 0.1 * u[k - 1, 0]
    y += np.random.default_rng(0).normal(0, 0.01, rows)
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/log.csv", np.column_stack([times, u, y]), "%.9g", ",", header="time,u,y", comments="")
        command = [sys.executable, "-m", "nncontrol", "identify", f"{folder}/log.csv", "--input", "u", "--output", "y"]
        subprocess.run(
            [*command, "--out", f"{folder}/m.json"], env=os.environ | {"NUMBA_CACHE_DIR": folder}, check=True
        )
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("records", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=int)
    arguments = parser.parse_args()
    if arguments.rows:
        return whole_command(arguments.rows)
    if not arguments.data:
        parser.error("give the data folder, or --rows")
    names = arguments.records or sorted(path.parent.name for path in arguments.data.glob("*/train.csv"))
    rows = [row for name in names for row in measure(arguments.data / name, arguments.seeds)]
    print(table(["free-run RMSE", "median", "best", "worst", "ARX", "constant", "seconds"], rows))


if __name__ == "__main__":
    main()
