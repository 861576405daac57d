import json
import math
from dataclasses import dataclass

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import signal

import nncontrol
from nncontrol.cli import main
from nncontrol.synthesis.linearise import linearise
from nncontrol.synthesis.tuning import memory as tuner, strategy

PERIOD = 0.05
RANGES = {"input_range": [-10, 10], "output_range": [-2, 2]}


def scenario(plant, **tables):
    steps = {"kind": "random-steps", "low": -0.5, "high": 0.5, "first": 0, "hold": 15, "smoothing": 1}
    usual = {"period": PERIOD, "duration": 100, "reference": steps, "sensor": {"noise": 0.002}}
    return nncontrol.Scenario(usual | {"plant": plant, "controller": {"kind": "pid"}} | tables)


def transfer(numerator, denominator, **keys):
    return {"kind": "transfer-function", "numerator": numerator, "denominator": denominator} | RANGES | keys


@pytest.mark.parametrize("name", ["motor", "arm", "tank", "heater", "maglev", "narendra"])
def test_it_comes_within_a_tenth_of_each_benchmarks_pid(name):
    listed, tuning = nncontrol.load(name, {"controller.kind": "pid"}), nncontrol.tune(name)
    assert tuning.within_limits and tuning.operating_points == 6
    for own, other in zip(tuning.run(trace=False).segments, listed.run(trace=False).segments, strict=True):
        assert own.metrics["iae"] < 1.1 * other.metrics["iae"]


@pytest.mark.parametrize(
    ("numerator", "denominator", "delay"),
    [([-1], [1, 2, 1], 0), ([1], [1, 0, 0], 0), ([1], [1, -1], 2), ([1], [1, 1], 20), ([25], [1, 0.1, 25], 0)],
    ids=["reverse", "integrating", "unstable", "dead time", "resonant"],
)
def test_scipy_agrees_that_the_loop_is_stable_and_within_the_limits(numerator, denominator, delay):
    tuning = nncontrol.tune(scenario(transfer(numerator, denominator, dead_time=delay * PERIOD)))
    (b,), a, _ = signal.cont2discrete((numerator, denominator), PERIOD)
    kp, ki, kd, lag, *_ = tuning.pid.values()
    difference, smoothing = np.array([1, -1]), np.array([PERIOD + lag, -lag])
    pid = np.convolve(kp * difference + [ki * PERIOD, 0], smoothing) + kd * np.convolve(difference, difference)
    opened = np.pad(np.convolve(a, np.convolve(difference, smoothing)), (0, delay))
    closed = opened + np.pad(np.convolve(b, pid), (delay, 0))
    assert abs(np.roots(closed)).max() < 1
    assert abs(signal.freqz(opened, closed, 8192)[1]).max() == pytest.approx(tuning.sensitivity, rel=0.02)
    noise = np.sqrt(np.mean(abs(signal.freqz(np.convolve(a, pid), closed, 8192)[1]) ** 2)) * 0.002 / 20
    assert noise == pytest.approx(tuning.noise, rel=0.03) and tuning.within_limits


def test_a_fraction_of_a_tick_of_delay_is_exact():
    plant = scenario(transfer([1], [1, 1], dead_time=2.3 * PERIOD)).plant
    (model,), z = linearise(plant, np.zeros((1, 1)), 0.0, PERIOD, 0.1 * PERIOD), np.exp(1j * np.array([0.1, 1, 3]))
    whole, part = math.exp(-PERIOD), math.exp(-0.6 * PERIOD)
    assert model.response(z)[0, 0] == pytest.approx(5 * (1 - part + (part - whole) / z) / (z - whole) / z**2, rel=1e-5)


@dataclass
class InPython(nncontrol.Plant):
    input_range, output_range, initial_state = (-10, 10), (-2, 2), (0, 0)

    def derivative(self, t, x, u):
        return [x[1], u - math.sin(x[0]) - 0.5 * x[1]]

    def output(self, x):
        return x[0]


class Sticky(InPython):
    def derivative(self, t, x, u):
        return [x[1], 5 * (u - np.clip(u, -0.5, 0.5)) - x[1] - 0.2 * np.tanh(1000 * x[1])]


COUPLED = {"kind": "state-space", "a": -np.eye(2), "b": [[1, 0.6], [0.5, -1]], "c": np.eye(2)}


@pytest.mark.parametrize(
    ("plant", "tables"),
    [
        (transfer([1], [1, 1]), {"sensor": {}, "cpu": {"step_time": 0.04}}),
        (transfer([0.3], [1, -0.7], period=5 * PERIOD), {}),
        (transfer([0.01], [1, -0.99], period=PERIOD / 10), {}),
        (transfer([1], [1, 2, 1]), {"reference": {"values": [0.05]}}),
        ({"kind": InPython}, {}),
        ({"kind": Sticky}, {}),
        (COUPLED | {key: [span, span] for key, span in RANGES.items()}, {}),
    ],
    ids=["no noise, late", "slow discrete", "fast discrete", "constant", "python", "friction", "two loops"],
)
def test_a_scenario_without_gains_tracks(plant, tables):
    assert scenario(plant, **tables).run(trace=False).metrics["rmse"] < 0.015


def test_limits_that_cannot_be_met_are_eased_and_a_hopeless_plant_is_refused():
    tuning = nncontrol.tune(scenario(transfer([1], [1, -1], dead_time=0.6)))
    assert not tuning.within_limits and "eased" in repr(tuning) and tuning.run().metrics["rmse"] < 0.05
    with pytest.raises(nncontrol.InputError, match="no PID was found"):
        nncontrol.tune(scenario(transfer([1], [1, -1], dead_time=2.5)))


def test_the_answer_repeats_is_remembered_and_depends_on_the_plant_alone(tmp_path, monkeypatch):
    first = nncontrol.tune("narendra").pid
    monkeypatch.setattr(tuner, "_remembered", {})
    monkeypatch.setattr(tuner, "cache_folder", lambda: tmp_path)
    assert nncontrol.tune("narendra").pid == first
    (stored,) = tmp_path.rglob("*.json")
    for damage in ("{", '{"pid": 1}'):
        stored.write_text(damage)
        tuner._remembered.clear()
        assert nncontrol.tune("narendra").pid == first
    assert nncontrol.tune("narendra", {"plant.gain": 2}).pid["ki"] < 0.9 * first["ki"]
    tuner._remembered.clear()
    monkeypatch.setattr(strategy, "find_pid", None)
    others = {"seed": 5, "events": [], "controller.kind": "pid", "cpu.arithmetic": "fixed", "controller.pid.kp": 9}
    assert nncontrol.tune("narendra", others).pid == first


def test_the_command_obeys_a_tighter_limit_and_refuses_a_senseless_one():
    answer = json.loads(CliRunner().invoke(main, ["tune", "narendra", "--sensitivity", "1.3", "--json"]).stdout)
    assert answer["sensitivity"] == pytest.approx(1.3, abs=0.01) and {"kp", "ki", "kd", "filter"} < set(answer["pid"])
    assert CliRunner().invoke(main, ["tune", "narendra", "--sensitivity", "0.9"]).exit_code == 2


def test_it_shows_in_a_notebook_and_says_how_to_repeat_it():
    tuning = nncontrol.tune("narendra")
    assert tuning.to_pandas().ki.tolist() == [tuning.pid["ki"]] and "data:image/png" in tuning._repr_html_()
    assert nncontrol.tune(nncontrol.Scenario(tuning.summary()["scenario"])).pid == tuning.pid
