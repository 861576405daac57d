"""Saturation at the start or on the way down must not change which PID is best."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import nncontrol
from nncontrol.blocks.loop import Gains
from nncontrol.synthesis.tuning.trial import Trial

LOAD = [{"at": 3600.0, "actuator": {"load": 20.0}}]


def heater(values, **plant):
    reference = {"values": values, "hold": 900.0, "smoothing": 60.0}
    tables = {"period": 2.0, "duration": 7200.0, "controller": {"kind": "pid"}, "sensor": {"bits": 12, "noise": 0.6}}
    return nncontrol.Scenario(tables | {"plant": {"kind": "heater", **plant}, "reference": reference})


@pytest.mark.parametrize(
    ("values", "start"),
    [([195, 170], 20.0), ([195, 170, 20.1], 195.0), ([260, 25], 20.0)],
    ids=["cold start", "cool-down", "nothing else"],
)
def test_the_pid_is_as_good_on_a_warm_heater_as_one_tuned_there(values, start):
    warm, pid = heater([195, 170]).with_settings({"events": LOAD}), nncontrol.tune(heater(values, start=start)).pid
    iae = warm.with_settings({"controller.pid": pid}).run(trace=False).metrics["iae"]
    assert iae < 1.05 * warm.run(trace=False).metrics["iae"]


@dataclass
class Lag(nncontrol.Plant):
    """It can hold from 20 to 120, and its start cannot be set."""

    input_range, output_range = (0.0, 100.0), (0.0, 200.0)

    @property
    def initial_state(self):
        return (20.0,)

    def derivative(self, t, x, u):
        return [(u + 20 - x[0]) / 50]

    def output(self, x):
        return x[0]


def test_the_trial_starts_at_rest_and_skips_what_the_plant_cannot_hold():
    reference = {"values": [0, 70, 180, 90, 0], "hold": 100.0}
    course = Trial(
        nncontrol.Scenario({"period": 1, "duration": 500, "plant": {"kind": Lag}, "reference": reference}).draft
    ).course
    assert course.setpoints[::100, 0].tolist() == [70, 70, 70, 90, 90]
    assert course.operating_points[:, 0] == pytest.approx(np.linspace(70, 90, 6))
    assert [*course.plant.initial_state, *course.plant.initial_input] == pytest.approx([70, 50])


def test_a_cold_plants_trial_begins_with_the_command_that_holds_it_warm():
    trial = Trial(heater([195, 170], start=20.0).draft)
    result = nncontrol.Simulation(trial.system(Gains(*np.c_[[5.3, 0.13, 0, 0, 1, 1]]))).run()
    assert abs(result.output[:400] - 195).max() < 1


TWO_HEATERS = {
    "kind": "state-space",
    "a": [[-1 / 150, 0.0004, 0, 0], [0.002, -1 / 170, 0, 0], [0.05, 0, -0.05, 0], [0, 0.05, 0, -0.05]],
    "b": [[0.0035, 0], [0, 0.002], [0, 0], [0, 0]],
    "c": [[0, 0, 1, 0], [0, 0, 0, 1]],
    "input_range": [[0, 100]] * 2,
    "output_range": [[-10, 50]] * 2,
}
INTEGRATOR = {"kind": "transfer-function", "numerator": [0.01], "denominator": [10, 1, 0]}


@pytest.mark.parametrize(
    ("plant", "values"),
    [
        (TWO_HEATERS, [[20, 12], [28, 16], [16, 14]]),
        (INTEGRATOR | {"input_range": [-100, 100], "output_range": [-50, 50]}, [-40, 40]),
    ],
    ids=["two heaters", "an integrator, whose steps need no integral action"],
)
def test_a_lasting_load_leaves_no_error(plant, values):
    tables = {"period": 3.0, "duration": 9000.0, "plant": plant, "sensor": {"bits": 10, "noise": 0.1}}
    scenario = nncontrol.Scenario(tables | {"reference": {"values": values, "hold": 600.0}})
    loaded = {"reference.values": values[:1], "sensor": {}, "events": [{"at": 4500.0, "actuator": {"load": 10.0}}]}
    result = scenario.with_settings(loaded | {"controller": {"kind": "pid", "pid": nncontrol.tune(scenario).pid}}).run()
    error = abs(result.signals["output"] - result.signals["reference"])[1500:]
    assert (error[600] < 0.05 * error.max(axis=0)).all()


def test_it_beats_a_pi_picked_by_hand_on_a_model_of_two_heaters_that_starts_cold():
    reference = {"values": [[40, 32], [48, 36], [36, 34], [44, 38]], "hold": 600.0, "smoothing": 40.0}
    plant, sensor = {"kind": Path(__file__).with_name("two_heaters.json")}, {"bits": 10, "noise": 0.1}
    lab = nncontrol.Scenario({"period": 3, "duration": 18000, "plant": plant, "reference": reference, "sensor": sensor})
    by_hand = lab.with_settings({"controller": {"kind": "pid", "pid": {"kp": [16, 13.47], "ki": [0.14, 0.4226]}}})
    assert nncontrol.tune(lab).run(trace=False).metrics["iae"] < by_hand.run(trace=False).metrics["iae"]
