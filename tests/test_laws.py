"""The built-in learning laws. benchmarks/laws.py measures them on every plant."""

from dataclasses import dataclass

import numpy as np
import pytest
from loops import scenario

import nncontrol
from nncontrol.blocks.reference_model import ReferenceModel, course, forecast
from nncontrol.blocks.signals import Signals
from nncontrol.blocks.smoothing import Smoothed
from nncontrol.compiler.module import variables

# The most IAE that each may leave, against the PID's.
LAWS = {
    "feedback-error": 0.35,
    "feedback-error-kalman": 0.35,
    "model-reference": 0.35,
    "narma-l2": 0.5,
    "predictive": 0.7,
    "bp-pid": 0.8,
    "neuron-pid": 0.8,
}
HOLD, HALF = 3.6, 144.0  # seconds, of the maglev scenario's steps and until its plant changes
REST = {"reference.kind": "steps", "reference.values": [2.5]}

each_law = pytest.mark.parametrize("law", LAWS)


def maglev(law, keys=None):
    """One structure for each law, so that each is compiled once."""
    return nncontrol.load("maglev", {"controller.kind": law, "cpu.arithmetic": "fixed", **(keys or {})})


def error(result, start, end=np.inf):
    return abs(result.reference - result.output)[(start <= result.time) & (result.time < end)]


def against_pid(law, keys=None, start=HALF):
    return error(maglev(law, keys).run(), start).sum() / error(maglev("pid", keys).run(), start).sum()


@each_law
def test_it_beats_the_pid_after_the_plant_changes(law):
    assert np.median([against_pid(law, {"seed": seed}) for seed in range(3)]) < LAWS[law]


@each_law
def test_it_beats_its_twin_that_stopped_learning_early(law):
    frozen = maglev(law, {"learning.freeze_at": HOLD}).run()
    assert error(maglev(law).run(), HALF).sum() < 0.85 * error(frozen, HALF).sum()


@each_law
def test_under_loads_at_a_constant_set_point_it_is_the_pid(law):
    keys = REST | {"events": [{"at": HOLD, "duration": HOLD, "every": 2 * HOLD, "actuator": {"load": 0.25}}]}
    assert against_pid(law, keys, start=0) == pytest.approx(1, abs=0.01)


@each_law
def test_no_weight_moves_and_nothing_bursts_in_a_long_rest(law):
    values = [2.5, 1.5, 2.8, 2.0] * 5 + [2.0] * 560
    keys = REST | {"reference.values": values, "duration": len(values) * HOLD, "events": []}
    result = maglev(law, keys).run()
    resting = result.weight_time > 22 * HOLD
    assert resting.sum() > 10
    assert all((history[resting] == history[-1]).all() for history in result.weights.values())
    assert error(result, 22 * HOLD).max() < 1.5 * error(maglev("pid", keys).run(), 22 * HOLD).max()


@each_law
@pytest.mark.parametrize(
    "fault",
    [
        {"sensor": {"nan": True}},
        {"sensor": {"stuck": True}, "at": 15.7 * HOLD, "duration": 0.2 * HOLD},
        {"sensor": {"spike": 1.0}},
        {"actuator": {"stalled": True}},
        {"actuator": {"supply": 0.5}},
        {"actuator": {"backlash": 0.3}},
        {"actuator": {"dead_zone": 0.5}},
    ],
    ids=str,
)
def test_tracking_recovers_when_a_fault_clears(law, fault):
    keys = {"events": [{"at": 15.1 * HOLD, "duration": 2 * HOLD, **fault}]}
    keys["sensor.timeout"] = 3 * HOLD  # the safe command would drop the magnet
    result = maglev(law, keys).run()
    assert result.divergence is None
    assert ((result.command >= -1) & (result.command <= 4)).all()
    assert error(result, HALF).sum() < 1.1 * error(maglev("pid", {"events": []}).run(), HALF).sum()


def test_a_fault_that_defeats_the_pid_too_does_not_make_the_supervisor_tolerant():
    keys = {"events": [{"at": 34.0, "duration": 4.5, "sensor": {"stuck": True}}], "sensor.stuck_timeout": 1e3}
    learned, pid = (nncontrol.load("arm", keys | {"controller.kind": law}).run() for law in ("predictive", "pid"))
    assert error(pid, 34).max() > np.pi
    assert error(learned, 60).sum() < 1.1 * error(pid, 60).sum()


@pytest.mark.parametrize("law", ["feedback-error", "narma-l2"])
def test_fixed_point_tracks_as_float_does(law):
    def iae(arithmetic):
        return np.median(
            [maglev(law, {"cpu.arithmetic": arithmetic, "seed": s}).run().metrics["iae"] for s in range(5)]
        )

    assert iae("fixed") == pytest.approx(iae("float64"), rel=0.05 if law == "feedback-error" else 0.1)


def test_nan_readings_leave_every_variable_finite():
    events = [{"at": 1.0, "duration": 0.1, "every": 1.0, "sensor": {"nan": True}}]
    simulation = nncontrol.Simulation(maglev("narma-l2", {"cpu.arithmetic": "float64", "events": events}))
    assert simulation.run().controller["ticks_driven"] > 0
    assert all(np.isfinite(simulation.variable(name)).all() for name in variables(simulation.unit) if "law" in name)


@each_law
def test_the_exported_c_equals_the_simulation(law, tmp_path):
    nncontrol.export(maglev(law, {"duration": 20 * HOLD, "events": []}), tmp_path)
    assert nncontrol.verify(tmp_path).passed


@dataclass
class Mixer(nncontrol.Plant):
    """Lags from inputs to outputs. A fan cools the first in proportion to its temperature."""

    gains: tuple[tuple[float, ...], ...] = ((1.0,),)
    fan: float = 0.0

    def __post_init__(self):
        self.input_range = self.output_range = [(-1.0, 1.0)] * len(self.gains)
        self.initial_state = [0.0] * len(self.gains)

    def derivative(self, t, x, u):
        return np.array(self.gains) @ np.atleast_1d(u) - x - self.fan * (x + 0.5)

    def output(self, x):
        return x


def mixer(law, sign=1.0, **keys):
    moves = {"kind": "random-steps", "low": -0.3, "high": 0.3, "first": 0.0, "hold": 15.0, "smoothing": 1.0}
    keys = {"reference": moves, "duration": 600.0, "sensor__noise": 0.0005, "plant__gains": [[sign]], **keys}
    return scenario(Mixer, law, controller__pid={"kp": sign, "ki": 1.5 * sign}, **keys).run()


def gain_on_mixer(law, **keys):
    return error(mixer(law, **keys), 300).sum() / error(mixer("pid", **keys), 300).sum()


@each_law
def test_it_helps_a_reverse_acting_plant_with_no_hidden_units(law):
    assert gain_on_mixer(law, sign=-1.0, controller__hidden=[]) < LAWS[law]


def test_a_measured_fan_is_cancelled_at_a_constant_set_point():
    fan = {"at": 15.0, "duration": 15.0, "every": 30.0, "plant": {"fan": 0.5}}
    rest = {"kind": "steps", "values": [0.0], "smoothing": 1.0}
    assert gain_on_mixer("feedback-error", reference=rest, events=[fan], sensor__disturbances={"fan": [0, 1]}) < 0.25


def test_one_network_decouples_two_loops():
    first_moves = {"kind": "steps", "values": [[0, 0], [0.3, 0], [-0.2, 0], [0.1, 0]], "hold": 15.0, "smoothing": 1.0}
    keys = {"plant__gains": [[1.0, 0.4], [0.6, 1.0]], "reference": first_moves}
    learned, pid = (error(mixer(law, **keys), 300).sum(axis=0) for law in ("feedback-error", "pid"))
    assert (learned < 0.3 * pid).all()


@pytest.mark.parametrize("size", [0.3, 0.003])
def test_unsmoothed_steps_are_left_to_the_pid(size):
    steps = {"kind": "steps", "values": [0.0, size, -size], "hold": 15.0}
    assert mixer("feedback-error", reference=steps).command == pytest.approx(mixer("pid", reference=steps).command)


def test_an_unsmoothed_sine_is_learned_without_shaking_the_actuator():
    keys = {"reference": {"kind": "sine", "amplitude": 0.3, "period": 20.0}, "sensor__bits": 12}
    learned, pid = (mixer(law, **keys).metrics for law in ("feedback-error", "pid"))
    assert learned["iae"] < 0.2 * pid["iae"]
    assert learned["effort"] < 1.1 * pid["effort"]


@pytest.mark.parametrize("term", range(3))
def test_the_adaptive_pids_split_the_error_as_the_transfer_function_does(term):
    """A gain's part is (∂C/∂log gain) / C times the error; here that is differentiated numerically."""
    from scipy.signal import lfilter

    law = nncontrol.Simulation(maglev("neuron-pid", {"controller.pid.b": 1.0})).unit.law[0].law
    errors, parts = np.random.default_rng(term).normal(0, 0.05, 200), []
    for each in errors:
        law.step(Signals(each, 0.0, 0.0, 0.0, 0.0, 0.0, None))
        parts.append(law.latest[term])

    def numerator(p, i, d):
        pid, difference, lag = law.base, np.array([1, -1]), np.array([1, law.base.alpha - 1])
        derivative = d * pid.kd * pid.alpha * np.convolve(difference, difference)
        return p * pid.kp * np.convolve(difference, lag) + i * pid.ki * np.append(lag, 0) + derivative

    slope = (numerator(*1 + 1e-6 * np.eye(3)[term]) - numerator(1, 1, 1)) / 1e-6
    assert parts == pytest.approx(lfilter(slope, numerator(1, 1, 1), errors), abs=1e-6)


@pytest.mark.parametrize("tau", [1.0, 4.5, 200.0])
def test_the_forecast_is_what_the_reference_model_goes_on_to_do(tau):
    model = ReferenceModel(1, tau, tau, 0)
    for setpoint in np.repeat([0.5, -0.3, 0.8], round(tau)):
        _, ahead, rate, curvature = (each[0] for each in model.advance(np.array([setpoint])))
    future = forecast(tau, 50) @ course(Signals(0.0, 0.0, ahead, rate, curvature, 0.8, None))
    assert future == pytest.approx([ahead, *(model.advance(np.array([0.8]))[1][0] for _ in range(49))])


def test_smoothing_is_two_first_order_lags():
    from scipy.signal import lfilter

    signal, smoothed, values = np.random.default_rng(0).uniform(-1, 1, 100), Smoothed(0.0, 10.0), []
    for each in signal:
        smoothed.update(each)
        values.append(smoothed.value)
    pole = np.exp(-1 / 3.5)
    assert values == pytest.approx(lfilter([(1 - pole) ** 2], np.poly([pole, pole]), signal))


def test_a_horizon_beyond_the_limit_is_refused():
    with pytest.raises(nncontrol.InputError, match="ticks ahead"):
        maglev("predictive", {"reference.smoothing": 1000.0}).run()
