"""With no word on the controller, no law loses to the PID. benchmarks/process_batch.py measures 133 processes."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.signal import lfilter
from test_supervisor import PERIOD, TAU, loop, watched

import nncontrol

# Numerator, denominator, dead time, and a good PID.
PROCESSES = {
    "dead time": ([1], [0.1, 1], 1.0, {"kp": 0.3, "ki": 0.62}),
    "inverse response": ([-1, 1], [1, 3, 3, 1], 0.0, {"kp": 0.65, "ki": 0.25, "kd": 0.45, "filter": 0.1}),
    "six lags": ([1], np.poly([-1] * 6).tolist(), 0.0, {"kp": 0.8, "ki": 0.19, "kd": 1.1, "filter": 0.2}),
}


def process(name, smoothing, **tables):
    numerator, denominator, dead_time, pid = PROCESSES[name]
    span = dead_time + denominator[-2] + abs(sum(numerator[:-1]))
    plant = {"kind": "transfer-function", "numerator": numerator, "denominator": denominator, "dead_time": dead_time}
    steps = {"kind": "random-steps", "low": -0.8, "high": 0.8, "first": 0, "hold": 8 * span}
    return nncontrol.Scenario(
        {
            "period": span / 50,
            "duration": 480 * span,
            "plant": plant | {"input_range": [-3, 3], "output_range": [-2, 2]},
            "reference": steps | {"smoothing": smoothing * span},
            "controller": {"pid": pid},
            "sensor": {"bits": 12, "noise": 0.002},
        }
        | tables
    )


def beside_the_pid(case):
    return case.run(), case.with_settings({"controller.kind": "pid"}).run()


@pytest.mark.parametrize("smoothing", [0.06, 0.3])
@pytest.mark.parametrize("name", PROCESSES)
def test_the_default_law_wins_where_the_plant_answers_late(name, smoothing):
    learned, pid = beside_the_pid(process(name, smoothing))
    assert learned.metrics["iae"] < 0.8 * pid.metrics["iae"]
    assert abs(learned.output).max() < abs(pid.output).max() + 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_large_inverse_response_is_not_blamed_on_the_law(seed):
    case = process("inverse response", 0.06, seed=seed, period=0.05, duration=1500.0).with_settings(
        {
            "plant.numerator": [-2, 1],
            "plant.denominator": [1, 2, 1],
            "reference.hold": 30.0,
            "reference.smoothing": 0.3,
            "controller.pid": {"kp": 0.43, "ki": 0.25, "kd": 0.21},
        }
    )
    learned, pid = beside_the_pid(case)
    assert learned.metrics["iae"] < 0.6 * pid.metrics["iae"] and not learned.trips


@pytest.mark.parametrize("name", PROCESSES)
def test_a_law_that_is_told_the_wrong_delay_is_locked_out(name):
    learned, pid = beside_the_pid(process(name, 0.06).with_settings({"controller.dead_time": 0.0}))
    assert learned.metrics["iae"] < 1.1 * pid.metrics["iae"]


@pytest.mark.parametrize("smoothing", [0.0, 0.06])
def test_a_noisy_set_point_does_no_harm(smoothing, tmp_path):
    rng, steps = np.random.default_rng(0), process("dead time", smoothing).settings
    values = np.repeat(rng.uniform(-0.8, 0.8, 60), 400) + rng.normal(0, 0.01, steps.ticks)
    np.savetxt(tmp_path / "knob.csv", np.c_[np.arange(steps.ticks) * steps.period, values], delimiter=",")
    reference = {"kind": "file", "path": str(tmp_path / "knob.csv"), "smoothing": steps.reference.smoothing}
    learned, pid = beside_the_pid(process("dead time", smoothing, reference=reference))
    assert learned.metrics["iae"] < 1.1 * pid.metrics["iae"]


def delay(name):
    case = process(name, 0.3)
    return case.resolve().timing.delay * case.settings.period


def test_the_delay_of_a_first_order_plant_is_its_dead_time():
    assert delay("dead time") == pytest.approx(1.0, abs=0.03)


def test_an_inverse_response_and_further_lags_count_as_delay():
    assert 1 <= delay("inverse response") < 2.5
    assert 1.5 < delay("six lags") < 4


def test_a_pid_has_no_use_for_a_delayed_reference():
    assert process("dead time", 0.3).with_settings({"controller.kind": "pid"}).resolve().timing.dead_time == 0


@dataclass
class Meddler(nncontrol.Controller):
    """A PID, and a share of the command that the plant needs to follow the reference."""

    share: float = 0.6

    def setup(self, loop):
        self.pid = nncontrol.Pid()
        self.pid.setup(loop)

    def step(self, signals):
        return self.pid.step(signals, self.share * (signals.ahead + signals.rate))


def test_the_supervisor_knows_what_the_pid_alone_would_have_left():
    keys = {"controller__dead_time": 0.0, "sensor__noise": 0.0}
    result, estimate = watched(loop(Meddler, **keys), "law.counterfactual.without_law")
    pid = loop("pid", **keys).run()
    share = PERIOD / TAU
    truth = lfilter([share], [1, share - 1], abs(pid.reference - pid.output))
    assert result.metrics["iae"] < 0.85 * pid.metrics["iae"]
    assert estimate.mean() == pytest.approx(truth.mean(), rel=0.05)


def test_any_law_that_is_steadily_a_little_worse_is_noticed():
    keys = {"controller__share": -0.3, "duration": 3000.0}
    pid = loop("pid", duration=3000.0).run().metrics["iae"]
    assert loop(Meddler, **keys).with_settings({"supervisor": None}).run().metrics["iae"] > 1.25 * pid
    assert loop(Meddler, **keys).run().metrics["iae"] < 1.06 * pid


@pytest.mark.parametrize("smoothing", [0.0, 20.0])
def test_a_plain_step_or_a_cool_down_is_no_reason_to_fall_back(smoothing):
    reference = {"kind": "steps", "values": [210, 210, 280, 20], "hold": 1800.0, "smoothing": smoothing}
    fan = {"at": 200.0, "duration": 200.0, "every": 400.0, "plant": {"convection": 0.7}}
    keys = {"reference": reference, "events": [fan], "duration": 14_400.0, "plant.start": 20.0}
    result = nncontrol.load("heater", keys | {"sensor.disturbances": {"convection": [0.4, 1.1]}}).run()
    assert result.controller["fallbacks"] == 0 and result.controller["ticks_driven"] > 0
