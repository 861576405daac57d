"""The supervisor, around laws that are bad on purpose."""

from dataclasses import dataclass

import numpy as np
import pytest
from loops import scenario

import nncontrol
from nncontrol.controllers.supervisor import MOST, Status

PERIOD, TAU = 0.1, 1.0
PID = {"kp": 2.0, "ki": 2.0}


@dataclass
class Lag(nncontrol.Plant):
    input_range = output_range = (-1.0, 1.0)
    initial_state = (0.0,)
    dead_time = PERIOD

    def derivative(self, t, x, u):
        return [u - x[0]]

    def output(self, x):
        return x[0]


@dataclass
class Wayward(nncontrol.Controller):
    """A PID until `turn` ticks have passed; then `gain` times the error is added, and a weight that runs away."""

    gain: float = 0.0
    drift: float = 0.0
    turn: float = 1000.0

    def setup(self, loop):
        self.pid = nncontrol.Pid()
        self.pid.setup(loop)
        self.ticks = nncontrol.sample(0.0, 1e6)
        self.weight = nncontrol.weights(0.0, 100)
        self.lessons = nncontrol.state(0.0, 1e6)

    def step(self, signals):
        self.ticks += 1
        return self.pid.step(signals) + self.weight + np.where(self.ticks > self.turn, self.gain * signals.error, 0.0)

    def follow(self, command, change):
        self.pid.follow(command, np.where(self.ticks > self.turn, 0.0, change))

    def learn(self):
        self.lessons += 1
        self.weight += np.where(self.ticks > self.turn, self.drift, 0.0)


def loop(controller=Wayward, supervisor=None, **keys):
    moves = {"kind": "steps", "values": [0.0, 0.2, -0.1], "hold": 8.0, "smoothing": TAU}
    keys = {"reference": moves, "duration": 200.0, "controller__pid": PID, "sensor__noise": 0.001, **keys}
    return scenario(Lag, controller, supervisor=supervisor or {}, **keys)


def watched(case, *names):
    """The result, and each variable after every tick."""
    simulation, rows = nncontrol.Simulation(case), []

    def watch():
        yield simulation.timeout(PERIOD / 2)
        while True:
            rows.append([simulation.variable(name).item() for name in names])
            yield simulation.timeout(PERIOD)

    simulation.env.process(watch())
    return simulation.run(), *np.array(rows).T


def test_an_oscillating_law_is_replaced_by_the_pid_and_the_run_says_so():
    result, status = watched(loop(controller__gain=14.0, duration=130.0), "law.status")
    assert (status[:1000] == Status.DRIVING).all()
    assert 1000 < np.argmax(status == Status.OSCILLATION) < 1060
    assert "status oscillation; fallbacks 1" in repr(result)
    assert np.ptp(np.diff(result.command[-100:])) < 0.05


def test_the_fall_back_has_no_bump_and_brings_back_the_last_good_weights():
    result, status, weight = watched(loop(controller__drift=0.05), "law.status", "law.law.weight")
    tick = np.argmax(status == Status.LARGE_ERROR)
    assert weight[tick - 1] > 0.5
    assert weight[tick] < 0.06
    error = result.reference[tick] - result.measured[tick]
    assert abs(result.command[tick] - result.command[tick - 1]) < abs(PID["ki"] * PERIOD * error) + 0.05


def test_a_law_that_keeps_failing_waits_longer_each_time():
    _, status = watched(loop(controller__gain=14.0, duration=400.0), "law.status")
    falls = np.flatnonzero(np.diff((status == Status.OSCILLATION).astype(int)) == 1)
    assert len(falls) >= 3
    assert (np.diff(falls)[1:] > 1.6 * np.diff(falls)[:-1]).all()


def test_a_law_that_asks_for_full_power_gets_only_its_authority():
    limits = {"authority": 0.02, "error": 1.0, "oscillation": 1.0}
    result, share = watched(loop(supervisor=limits, controller__drift=1.0), "law.correction")
    assert share.max() == pytest.approx(0.04)
    assert result.metrics["max_error"] < loop("pid").run().metrics["max_error"] + 0.02


def test_a_law_that_gives_nan_leaves_the_pid_in_charge():
    @dataclass
    class Broken(nncontrol.Controller):
        def step(self, signals):
            return np.sqrt(signals.measured - 2)

    assert loop(Broken).run().command == pytest.approx(loop("pid").run().command, abs=1e-9)


def test_slew_is_limited_in_the_plants_units():
    result = loop("pid", {"slew": 0.5}, reference={"kind": "steps", "values": [0.0, 0.4], "hold": 100.0}).run()
    assert abs(np.diff(result.command)).max() == pytest.approx(0.5 * PERIOD)
    assert result.output[-1] == pytest.approx(0.4, abs=0.005)


def test_in_shadow_the_pid_drives_while_the_network_learns_the_plant():
    simulation = nncontrol.Simulation(loop("feedback-error", {"shadow": True}, controller__hidden=[], duration=600.0))
    result = simulation.run()
    assert result.command == pytest.approx(loop("pid", duration=600.0).run().command, abs=1e-9)
    assert result.controller["status"] == "shadow"
    assert result.controller["would_change_command_by"] > 0
    # At rest this plant needs a command equal to the reference, which the network is given times 1.8.
    assert 1.8 * simulation.variable("law.law.network.output.weights")[0, 0] == pytest.approx(1.0, abs=0.1)


@pytest.mark.parametrize(
    "keys",
    [
        {"reference": {"kind": "steps", "values": [0.0], "smoothing": TAU}},
        {"events": [{"at": 1.0, "sensor": {"missing": True}}]},
        {"events": [{"at": 0.0, "actuator": {"load": 3.0}}]},
    ],
    ids=["no excitation", "bad samples", "saturation"],
)
def test_learning_pauses(keys):
    def lessons(case):
        simulation = nncontrol.Simulation(case)
        simulation.run()
        return simulation.variable("law.law.lessons")

    assert lessons(loop()) > 1500
    assert lessons(loop(**keys)) == 0


@pytest.mark.parametrize(
    "keys",
    [
        {"reference": {"kind": "sine", "amplitude": 0.2, "period": 3.0}},
        {"events": [{"at": 5.0, "duration": 12.0, "every": 24.0, "actuator": {"load": 0.2}}]},
        {"sensor__noise": 0.03},
    ],
    ids=["a sine", "load steps", "noise"],
)
def test_an_error_that_the_law_did_not_cause_is_no_oscillation(keys):
    assert loop(controller__gain=1.0, controller__turn=0.0, **keys).run().controller["fallbacks"] == 0


@pytest.mark.parametrize(
    ("table", "message"),
    [({"autority": 0.1}, "authority"), ({"authority": 2}, "supervisor.authority"), ({"slew": [1, 2]}, "slew")],
)
def test_a_bad_table_is_refused(table, message):
    with pytest.raises(nncontrol.InputError, match=message):
        loop(supervisor=table).run()


def test_a_load_beyond_the_actuator_is_reported_as_saturation():
    assert "at a limit" in repr(loop(events=[{"at": 50.0, "actuator": {"load": 3.0}}]).run())


def test_a_tally_stops_at_its_top_instead_of_wrapping():
    supervisor = nncontrol.Simulation(loop()).unit.law[0]
    supervisor.driven = MOST - 1
    for _ in range(3):
        supervisor.step(nncontrol.Signals(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, None))
    assert supervisor.report()["ticks_driven"] == MOST


# Its output first moves the wrong way, which the laws that invert or predict a second-order model do not expect.
INVERSE_RESPONSE = {"kind": "transfer-function", "numerator": [-0.5, 2], "denominator": [200, 45, 1], "dead_time": 3}


@pytest.mark.parametrize("law", ["narma-l2", "predictive"])
def test_a_law_that_is_steadily_worse_than_the_pid_is_benched(law):
    plant = INVERSE_RESPONSE | {"input_range": [0, 100], "output_range": [0, 200], "initial_input": 50}
    reference = {"kind": "random-steps", "low": 80, "high": 130, "first": 100, "hold": 375, "smoothing": 25}
    tables = {"period": 1, "duration": 22_500, "plant": plant, "reference": reference}
    loaded = nncontrol.Scenario(tables | {"controller": {"kind": law, "dead_time": 3}, "sensor": {"noise": 0.2}})
    for seed in range(3):
        result = loaded.with_settings({"seed": seed}).run(trace=False)
        pid = loaded.with_settings({"seed": seed, "controller.kind": "pid"}).run(trace=False)
        assert result.metrics["iae"] < 1.4 * pid.metrics["iae"]
        assert 0 < result.controller["ticks_driven"] < 0.6 * result.ticks


def test_a_law_that_never_drove_is_not_blamed_for_the_pids_steps():
    reference = {"kind": "square", "amplitude": 4, "period": 20}
    result = scenario(
        controller="feedback-error", controller__pid={"kp": 5, "ki": 1}, reference=reference, duration=100
    ).run()
    assert result.metrics["saturated"] > 0
    assert result.controller == {"status": "standby", "fallbacks": 0, "ticks_driven": 0}
