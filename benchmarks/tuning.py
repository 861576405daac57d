"""The tuner against the PIDs listed in the six benchmark scenarios."""

import time

import numpy as np

import nncontrol
from nncontrol.reports.tables import table
from nncontrol.synthesis.tuning.memory import NOISE, SENSITIVITY
from nncontrol.synthesis.tuning.strategy import find_pid
from nncontrol.synthesis.tuning.trial import Trial


def iae(scenario):
    runs = [scenario.with_settings({"seed": seed}).run(trace=False) for seed in range(1, 6)]
    return np.mean([[segment.metrics["iae"] for segment in run.segments] for run in runs], axis=0)


if __name__ == "__main__":
    rows = []
    for name in ("motor", "arm", "tank", "heater", "maglev", "narendra"):
        scenario = nncontrol.load(name, {"controller.kind": "pid"})
        listed, started = iae(scenario), time.process_time()
        pid = find_pid(Trial(scenario.draft), SENSITIVITY, NOISE)["pid"]  # not tune(), which would remember the answer
        seconds = time.process_time() - started
        rows.append([name, *(iae(scenario.with_settings({"controller.pid": pid})) / listed).round(2), seconds])
    print(table(["", "IAE before the change", "after", "seconds"], rows))
