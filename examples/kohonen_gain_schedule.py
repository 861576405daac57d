"""A Kohonen map finds a plant's operating regions, and each region gets a PID of its own."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import nncontrol
from nncontrol.controllers.base import Gains
from nncontrol.networks import Kohonen
from nncontrol.reports.figures import stacked_axes

REGIONS = 6
SCENARIO = nncontrol.load("narendra", {"controller.kind": "pid", "events": []})


@dataclass
class Scheduled(nncontrol.Controller):
    """Every region's PID runs, and the one nearest to the reference and the last command drives."""

    centres: np.ndarray
    tables: list[dict]

    def setup(self, loop):
        self.command = nncontrol.state(loop.initial_command, bound=1)
        self.pids = [nncontrol.Pid(weighted=False) for _ in self.tables]
        for pid, table in zip(self.pids, self.tables, strict=True):
            pid.setup(replace(loop, gains=partial(Gains, **table)))

    def step(self, signals):
        distances = np.sum((self.centres - np.stack([signals.reference, self.command])) ** 2, axis=1)
        nearest = np.where(distances <= np.min(distances), 1.0, 0.0)
        commands = np.stack([pid.step(signals) for pid in self.pids])
        self.command = nearest @ commands / np.maximum(np.sum(nearest), 1)
        for i, pid in enumerate(self.pids):
            pid.follow(self.command, self.command - commands[i])
        return self.command


def tuned(outputs):
    low, middle, high = np.percentile(outputs, [5, 50, 95]).round(2)
    keys = {"reference.low": low, "reference.high": high, "reference.first": middle, "plant.start": middle}
    return nncontrol.tune(SCENARIO, keys).pid


def main(seeds=20):
    trace = SCENARIO.with_settings({"seed": 100}).run()
    X = np.column_stack([SCENARIO.plant.output.scaled(trace.reference), SCENARIO.plant.input.scaled(trace.command)])
    regions = Kohonen(REGIONS).fit(X)
    region = regions.predict(X)
    schedule = Scheduled(regions.weights, [tuned(trace.reference[region == i]) for i in range(REGIONS)])

    def iae(kind, seed):
        return SCENARIO.with_settings({"controller.kind": kind, "seed": seed}).run(trace=False).metrics["iae"]

    ratios = [iae(schedule, seed) / iae("pid", seed) for seed in range(seeds)]
    figure, (ax,) = stacked_axes(1, height=2.8, width=7)
    ax.scatter(*X.T, c=region, s=2, cmap="tab10", vmin=0, vmax=9)
    ax.plot(*regions.weights.T, "ko-")
    for centre, table in zip(regions.weights, schedule.tables, strict=True):
        ax.annotate(f"ki {table['ki']:.2f}", centre, (10, -14), textcoords="offset points")
    ax.set(xlabel="reference, scaled", ylabel="command, scaled")
    figure.savefig("kohonen.png", dpi=80)
    return {"IAE against one PID, median": np.median(ratios), "IAE against one PID, worst": max(ratios)}


if __name__ == "__main__":
    for name, value in main().items():
        print(f"{name}: {value:.3g}")
