"""Each law's integrated absolute error against the tuned PID's, on the same references and noise.

    python benchmarks/laws.py [STUDY ...] [--seeds 20] [--law NAME]

A cell is the median over seeds, with the worst in brackets. Below 1 beats the PID.
"""

import argparse
import functools
import json

import numpy as np

import nncontrol

PLANTS = ("motor", "arm", "tank", "heater", "maglev", "narendra")
LAWS = {
    "feedback-error": {},
    "feedback-error, hidden = []": {"controller.hidden": []},
    "feedback-error, relax = false": {"controller.relax": False},
    "feedback-error-kalman": {},
    "model-reference": {},
    "narma-l2": {},
    "predictive": {},
    "bp-pid": {},
    "neuron-pid": {},
    "neuron-pid, hebb": {"controller.rule": "hebb"},
    "neuron-pid, supervised-hebb": {"controller.rule": "supervised-hebb"},
}
FIXED = {"cpu.arithmetic": "fixed"}
PID = {"controller.kind": "pid"}
BEFORE, AFTER = 0, 1  # the plant's change; any other window is a pair of times
SOAK_TICKS = 1_000_000


def law_keys(name):
    return {"controller.kind": name.partition(",")[0], **LAWS[name]}


@functools.cache
def _segments(plant, keys):
    return nncontrol.load(plant, json.loads(keys)).run(trace=False).segments


@functools.cache
def _metrics(plant, keys, window):
    if window in (BEFORE, AFTER):
        return _segments(plant, keys)[window].metrics
    simulation = nncontrol.Simulation(nncontrol.load(plant, json.loads(keys)), trace=False)
    scored = simulation.window(*window)
    simulation.run()
    return scored.metrics()


def ratios(plant, seeds, keys, baseline, conditions, window, metric="iae"):
    """For each seed, a metric within `window` under `keys` over that under `baseline`."""

    def measure(own, seed):
        return _metrics(plant, json.dumps({**conditions, **own, "seed": seed}), window)[metric]

    return np.array([measure(keys, seed) / measure(baseline, seed) for seed in range(seeds)])


@functools.cache
def facts(plant):
    """How long a step and the run last, the set points, and the actuator's range."""
    scenario = nncontrol.load(plant)
    return (
        scenario.draft.reference.hold,
        scenario.settings.duration,
        scenario.reference,
        2 * scenario.plant.input.half_span[0],
    )


def load_steps(plant, start, size):
    hold, _, _, span = facts(plant)
    return {"at": start, "duration": hold, "every": 2 * hold, "actuator": {"load": size * span}}


def train_then_hold(plant, ticks):
    """Forty steps, and a long rest at the middle set point, from which it starts again."""
    hold, _, reference, _ = facts(plant)
    rests = round(ticks * nncontrol.load(plant).settings.period / hold)
    steps = np.random.default_rng(0).uniform(reference.low, reference.high, 39).tolist()
    values = [reference.first, *steps, *[reference.low + 0.7 * (reference.high - reference.low)] * rests]
    return {"reference.kind": "steps", "reference.values": values, "events": []}, len(values) * hold


def tracking(plant, seeds, keys, metric="iae"):
    """After the plant changes, the transient included."""
    return ratios(plant, seeds, keys, PID, {}, AFTER, metric)


def before(plant, seeds, keys):
    """From the first tick, with no training, until the plant changes."""
    return ratios(plant, seeds, keys, PID, {}, BEFORE)


def effort(plant, seeds, keys):
    """The command's total variation after the plant changes."""
    return tracking(plant, seeds, keys, "effort")


def fixed(plant, seeds, keys):
    """Fixed point against float, after the plant changes."""
    return ratios(plant, seeds, keys | FIXED, keys, {}, AFTER)


def loads(plant, seeds, keys):
    """Unmeasured load steps of 5% of the actuator's range at a constant set point, after forty steps of learning."""
    end = facts(plant)[1]
    conditions = train_then_hold(plant, 20_000)[0] | {"events": [load_steps(plant, 0.55 * end, 0.05)]}
    return ratios(plant, seeds, keys, PID, conditions, (0.55 * end, end))


def disturbance(plant, seeds, keys):
    """A measured load that comes and goes at a constant set point, from the first tick."""
    hold, end, reference, span = facts(plant)
    event, reach = load_steps(plant, hold, 0.15), 0.2 * span
    if plant == "motor":  # it has a load of its own, a torque
        event, reach = event | {"actuator": {}, "plant": {"load": 0.1}}, 0.15
    conditions = {"reference.kind": "steps", "reference.values": [reference.first], "events": [event]}
    return ratios(plant, seeds, keys, PID, conditions | {"sensor.disturbances": {"load": [-reach, reach]}}, (0, end))


def soak(plant, seeds, keys):
    """Fixed point: the largest error in a million ticks at one set point, after forty steps of learning."""
    conditions, end = train_then_hold(plant, SOAK_TICKS)
    window = (42 * facts(plant)[0], end)
    return ratios(plant, min(seeds, 2), keys, PID, conditions | FIXED | {"duration": end}, window, "max_error")


def after_soak(plant, seeds, keys):
    """Fixed point: ten steps after that rest, against the same steps after a short one."""
    scores = []
    for ticks in (SOAK_TICKS, 2000):
        conditions, end = train_then_hold(plant, ticks)
        conditions["reference.values"] += conditions["reference.values"][:10]
        window = (end, end + 10 * facts(plant)[0])
        scores.append(_metrics(plant, json.dumps(conditions | FIXED | keys | {"duration": window[1]}), window)["iae"])
    return np.array([scores[0] / scores[1]])


STUDIES = {each.__name__: each for each in (tracking, before, effort, fixed, loads, disturbance, soak, after_soak)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", default=["tracking"], help=", ".join(STUDIES))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--law", action="append", choices=LAWS)
    arguments = parser.parse_args()
    for study in (STUDIES[name] for name in arguments.studies):
        print(f"\n{study.__doc__}\n\n| law | {' | '.join(PLANTS)} | geometric mean |\n{'|---' * (len(PLANTS) + 2)}|")
        for law in arguments.law or (["feedback-error", "feedback-error-kalman"] if study is disturbance else LAWS):
            rows = [study(plant, arguments.seeds, law_keys(law)) for plant in PLANTS]
            cells = " | ".join(f"{np.median(row):.2f} ({row.max():.2f})" for row in rows)
            print(f"| {law} | {cells} | {np.exp(np.log([np.median(row) for row in rows]).mean()):.3f} |", flush=True)


if __name__ == "__main__":
    main()
