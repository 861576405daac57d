"""A law against the tuned PID on Åström and Hägglund's 133 processes (Journal of Process Control 14, 2004).

    python benchmarks/process_batch.py [STUDY ...] [--law NAME] [--half held-out] [--every N]

Ratios are of the IAE over the whole run, learning included. Below 1 beats the PID. "Further out" is the most by
which the output went beyond the PID's furthest, as a share of the sensor's range.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import nncontrol

LAGS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.3, 1.5, 2, 4, 6, 8, 10, 20, 50, 100, 200, 500, 1000)
DELAYS = (0.01, 0.02, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
TENTHS = [i / 10 for i in range(1, 12)]
QUICK, GENTLE = 0.06, 0.3  # smoothings, as shares of a process's span
INTEGRATING_SPAN = 5


class Process(NamedTuple):
    name: str
    lags: tuple[float, ...]
    dead_time: float = 0.0
    gain: float = 1.0
    inverse: float = 0.0  # the time constant of a zero in the right half-plane
    factor: tuple[float, ...] = (1.0,)  # of the denominator, besides the lags

    @property
    def span(self):
        """The sum of its dead time and time constants."""
        if self.factor[-1] == 0:
            return INTEGRATING_SPAN
        return self.dead_time + sum(self.lags) + self.inverse + sum(self.factor[-2:-1])

    def tables(self, smoothing):
        """Sixty random steps, with no word on the controller."""
        denominator, span, reach = np.array(self.factor), self.span, 3 / self.gain
        for lag in self.lags:
            denominator = np.polymul(denominator, [lag, 1])
        steps = {"kind": "random-steps", "low": -0.8, "high": 0.8, "first": 0, "hold": 8 * span}
        return {
            "period": span / 50,
            "duration": 60 * 8 * span,
            "plant": {
                "kind": "transfer-function",
                "numerator": [-self.gain * self.inverse, self.gain],
                "denominator": denominator.tolist(),
                "dead_time": self.dead_time,
                "input_range": [-reach, reach],
                "output_range": [-2, 2],
            },
            "reference": steps | {"smoothing": smoothing * span},
            "sensor": {"bits": 12, "noise": 0.002},
        }


def noisy(rng):
    """The steps, as an analogue input would give them."""
    return np.repeat(rng.uniform(-0.8, 0.8, 60), 400) + rng.normal(0, 0.01, 24_000)


def hand_turned(rng):
    """A knob, turned in up to three jerks to each new level."""
    ticks = np.arange(60)[:, None] * 400 + np.sort(rng.uniform(0, 150, (60, 6)))
    levels = rng.uniform(-0.8, 0.8, 61)
    shares = np.column_stack([np.zeros(60), np.repeat(rng.uniform(0.3, 1.1, (60, 2)), 2, axis=1), np.ones(60)])
    turned = levels[:-1, None] + shares * np.diff(levels)[:, None]
    return np.round(np.interp(np.arange(24_000), ticks.ravel(), turned.ravel()), 2)


BATCH = [
    *(Process(f"P1 T={t}", (t,), 1) for t in LAGS),
    *(Process(f"P2 T={t}", (t, t), 1) for t in (0.01, *LAGS[:-1])),
    *(Process(f"P3 T={t}", (1, t, t)) for t in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 2, 5, 10)),
    *(Process(f"P4 n={n}", (1,) * n) for n in range(3, 9)),
    *(Process(f"P5 a={a}", (1, a, a**2, a**3)) for a in TENTHS[:9]),
    *(Process(f"P6 L={delay}", (1 - delay,), delay, factor=(1, 0)) for delay in DELAYS),
    *(Process(f"P7 T={t} L={delay}", (t, 1 - delay), delay, gain=t) for t in (1, 2, 5, 10) for delay in DELAYS),
    *(Process(f"P8 a={a}", (1, 1, 1), inverse=a) for a in TENTHS),
    *(Process(f"P9 T={t}", (1,), factor=(t**2, 1.4 * t, 1)) for t in TENTHS[:10]),
]
HALVES = {"design": BATCH[::2], "held-out": BATCH[1::2]}  # defaults are chosen on the first alone


def from_file(setpoints):
    def reference(process, folder):
        values, path = setpoints(np.random.default_rng(0)), folder / "setpoints.csv"
        times = np.arange(len(values)) * process.span / 50
        np.savetxt(path, np.column_stack([times, values]), delimiter=",", header="time,setpoint", comments="")
        return {"kind": "file", "path": str(path)}

    return reference


def small_sine(spans):
    return lambda process, _: {"kind": "sine", "amplitude": 0.03, "period": spans * process.span}


# The smoothings, and the set points that replace the steps.
STUDIES = {
    "quick": ([QUICK], None),
    "gentle": ([GENTLE], None),
    "noisy": ([0, QUICK, GENTLE], from_file(noisy)),
    "hand-turned": ([0, QUICK, GENTLE], from_file(hand_turned)),
    "slow-sine": ([0, GENTLE], small_sine(20)),
    "fast-sine": ([0, GENTLE], small_sine(3)),
}


def against_pid(process, smoothing, reference, laws):
    """For each law, its IAE over the PID's, and how much further out it went."""
    tables = process.tables(smoothing)
    with tempfile.TemporaryDirectory() as folder:
        if reference:  # the PID stays the one tuned for the steps, as it would in a machine
            tables["controller"] = {"pid": nncontrol.Scenario(tables).gains().table()}
            tables["reference"] = reference(process, Path(folder)) | {"smoothing": smoothing * process.span}
        pid, *runs = (nncontrol.Scenario(tables, {"controller.kind": law}).run() for law in ("pid", *laws))
    return [
        (run.metrics["iae"] / pid.metrics["iae"], (abs(run.output).max() - abs(pid.output).max()) / 4) for run in runs
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", default=["quick", "gentle"], help=", ".join(STUDIES))
    parser.add_argument("--law", action="append")
    parser.add_argument("--half", action="append", choices=HALVES)
    parser.add_argument("--every", type=int, default=1, help="run only every Nth process")
    arguments = parser.parse_args()
    laws = arguments.law or ["feedback-error"]
    print("| set points | half | law | runs | geometric mean | worst | on | further out |\n" + "|---" * 8 + "|")
    for study in arguments.studies:
        smoothings, reference = STUDIES[study]
        for half in arguments.half or HALVES:
            cases = [(process, each) for process in HALVES[half][:: arguments.every] for each in smoothings]
            figures = np.array([against_pid(*case, reference, laws) for case in cases])
            for law, (ratios, further) in zip(laws, figures.transpose(1, 2, 0), strict=True):
                process, smoothing = cases[ratios.argmax()]
                row = [study, half, law, len(cases), f"{np.exp(np.log(ratios).mean()):.2f}", f"{ratios.max():.2f}"]
                row += [f"{process.name}, {smoothing}", f"{further.max():.3f}"]
                print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
