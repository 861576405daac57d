import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import simpy
from loops import Integrator, scenario
from scipy import signal

import nncontrol
from nncontrol.compiler.reuse import reusing_programs
from nncontrol.simulation import recording


@pytest.mark.parametrize(("period", "duration", "ticks"), [(0.1, 0.3, 3), (0.1, 5000, 50_000), (1 / 3000, 7, 21_000)])
def test_a_run_has_exactly_duration_over_period_ticks(period, duration, ticks):
    result = scenario(period=period, duration=duration).run()
    assert result.ticks == len(result.time) == ticks
    np.testing.assert_allclose(result.output, result.time, rtol=1e-10)  # the plant's clock has not drifted either


@pytest.mark.parametrize("period", [0.1, 1 / 3000, 0.007])
def test_steps_and_events_due_at_a_tick_are_never_a_tick_late(period):
    reference = {"values": [1.0, -1.0], "hold": 3 * period}
    events = [{"at": 3000 * period, "sensor": {"offset": 1.0}}]
    result = scenario(period=period, duration=30_000 * period, reference=reference, events=events).run()
    np.testing.assert_array_equal(result.setpoint, np.resize([1, 1, 1, -1, -1, -1], 30_000))
    assert np.argmax(result.measured != result.output) == 3000


def test_the_reference_is_three_lags_then_the_dead_time_and_a_tick():
    reference = {"kind": "random-steps", "low": -1, "high": 1, "hold": 3.0, "smoothing": 0.4}
    result = scenario(reference=reference, controller__dead_time=0.29, duration=4000).run()
    smoothed, gain = result.setpoint, 1 - np.exp(-0.1 / 0.4)  # from the plant's first output, which is 0
    for _ in range(3):
        smoothed = signal.lfilter([gain], [1, gain - 1], smoothed)
    np.testing.assert_allclose(result.reference, np.append(np.zeros(4), smoothed[:-4]), atol=1e-12)
    assert len(np.unique(result.setpoint)) == len(result.setpoint[::30])


@pytest.mark.parametrize(
    ("keys", "formula"),
    [
        ({"kind": "sine", "frequency": 0.3, "phase": 1.0}, lambda t: np.sin(0.6 * np.pi * t + 1)),
        ({"kind": "square", "period": 2.0}, lambda t: signal.square(np.pi * (t + 0.01))),
        (
            {"kind": "chirp", "start_frequency": 0.1, "end_frequency": 1.0, "sweep_time": 2000.0},
            lambda t: signal.chirp(t, 0.1, 2000, 1.0, phi=-90),
        ),
    ],
)
def test_waves_agree_with_their_formulas(keys, formula):
    result = scenario(reference=keys | {"amplitude": 2.0, "offset": 1.0}, duration=2000).run()
    np.testing.assert_allclose(result.setpoint, 1 + 2 * formula(result.time), atol=1e-8)


def test_noise_is_drawn_once_a_sample_and_is_the_same_for_every_controller():
    runs = [
        scenario(controller=kind, controller__pid={"kp": 1}, sensor__noise=0.01, duration=3000, seed=seed).run()
        for kind, seed in (("pid", 1), ("feedback-error", 1), ("pid", 2))
    ]
    pid, learner, other_seed = (run.measured - run.output for run in runs)
    np.testing.assert_allclose(pid, learner, atol=1e-12)
    assert pid.std() == pytest.approx(0.01, rel=0.02)
    assert abs(np.corrcoef(pid[1:], pid[:-1])[0, 1]) < 0.03 > abs(np.corrcoef(pid, other_seed)[0, 1])


def test_converters_round_to_the_nearest_count():
    result = scenario(sensor__bits=6, actuator__bits=4).run()
    for values, steps in ((result.measured, 63), (result.command, 15)):
        counts = (values + 10) / 20 * steps
        np.testing.assert_allclose(counts, np.round(counts), atol=1e-9)
    assert np.abs(result.measured - result.output).max() <= 10 / 63 + 1e-12


def test_an_encoder_counts_position_and_differences_it_for_speed():
    position = scenario(sensor__encoder={"resolution": 0.37}).run()
    np.testing.assert_allclose(position.measured, np.floor(position.output / 0.37) * 0.37)
    speed = scenario(sensor__encoder={"resolution": 0.037, "speed": True}).run()
    np.testing.assert_allclose(np.cumsum(speed.measured) * 0.1, np.floor(speed.time**2 / 2 / 0.037) * 0.037, atol=1e-9)


def test_metrics_are_exact_when_the_trace_is_thinned(monkeypatch):
    loaded = nncontrol.load("tank", {"controller.kind": "pid"})
    whole = loaded.run()
    error = whole.reference - whole.output
    assert whole.metrics["rmse"] == pytest.approx(np.sqrt(np.mean(error**2)))
    assert whole.metrics["max_error"] == np.abs(error).max()
    assert whole.metrics["effort"] == pytest.approx(np.abs(np.diff(whole.command)).sum())
    assert whole.segments[1].metrics["iae"] == pytest.approx(np.abs(error[15_000:]).sum())
    monkeypatch.setattr(recording, "MAX_TRACE_NUMBERS", 22_000)
    thinned = loaded.run()
    assert thinned.stride == 7 and thinned.metrics == whole.metrics
    np.testing.assert_array_equal(thinned.output, whole.output[::7])
    np.testing.assert_array_equal(thinned.time, whole.time[::7])


def test_a_process_can_watch_the_loop_without_changing_it():
    loaded, seen = nncontrol.load("tank", {"controller.kind": "pid"}), []
    simulation = nncontrol.Simulation(loaded)

    def watch():
        while True:
            seen.append((simulation.now, simulation.output, simulation.command))
            yield simulation.timeout(128.0)

    simulation.env.process(watch())
    watched = simulation.run()
    np.testing.assert_array_equal(watched.output, loaded.run().output)
    np.testing.assert_array_equal(seen, np.column_stack([watched.time, watched.output, watched.command])[::128])


def test_a_process_in_the_users_environment_changes_the_plant_as_an_event_would():
    env = simpy.Environment(initial_time=5)
    simulation = nncontrol.Simulation(scenario(), env)

    def interfere():
        while simulation.output < 0.65:
            yield simulation.timeout(0.1)
        yield simulation.timeout(0.025)
        simulation.change(gain=-1.0)

    env.process(interfere())
    expected = scenario(events=[{"at": 0.725, "plant": {"gain": -1.0}}]).run()
    np.testing.assert_array_equal(simulation.run().output, expected.output)
    assert expected.output[-1] == pytest.approx(0.725 - 1.175)


def test_watching_at_the_instant_that_an_event_ends_changes_nothing():
    loaded = scenario(events=[{"at": 0.5, "duration": 0.5, "sensor": {"offset": 1.0}}])
    simulation = nncontrol.Simulation(loaded)

    def watch():
        yield simulation.timeout(1.0)
        assert simulation.measured == simulation.output

    simulation.env.process(watch())
    np.testing.assert_array_equal(simulation.run().measured, loaded.run().measured)


def test_a_result_pickles_with_its_weights():
    result = nncontrol.load("tank", {"duration": 900}).run()
    name = next(iter(result.weights))
    copied = pickle.loads(pickle.dumps(nncontrol.load("tank", {"duration": 900}).run()))
    np.testing.assert_array_equal(copied.weights[name], result.weights[name])
    assert len(result.weight_time) == len(result.weights[name]) and np.ptp(result.weights[name], axis=0).any()


def test_a_misspelt_change_is_refused():
    with pytest.raises(nncontrol.InputError, match="did you mean 'gain'"):
        nncontrol.Simulation(scenario()).change(gian=2.0)


@dataclass
class Echo(Integrator):
    """Its output is the input that reached it in the tick before."""

    derivative = property()

    def next_state(self, t, x, u):
        return [u]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"load": 0.5}, [1.5, 2.5, 1.5, -0.5]),
        ({"supply": 0.5}, [0.5, 1.0, 0.5, -0.5]),
        ({"stalled": True}, [0.0, 0.0, 0.0, 0.0]),
        ({"dead_zone": 1.5}, [0.0, 0.5, 0.0, 0.0]),
        ({"backlash": 1.0}, [0.5, 1.5, 1.5, -0.5]),
    ],
)
def test_actuator_faults_come_and_go(fault, expected):
    reference, events = {"values": [0, 1, 2, 1, -1, 3], "hold": 0.1}, [{"at": 0.1, "duration": 0.4, "actuator": fault}]
    result = scenario(Echo, reference=reference, events=events).run()
    np.testing.assert_allclose(result.output[2:7], [*expected, 3], atol=1e-12)


def test_sensor_faults_come_and_go():
    events = [
        {"at": 0.2, "duration": 0.2, "sensor": {"stuck": True}},
        {"at": 0.5, "duration": 0.1, "every": 1.0, "sensor": {"missing": True}},
        {"at": 0.95, "duration": 0.3, "sensor": {"spike": 5.0}},
    ]
    result = scenario(events=events).run()
    expected = result.time.copy()
    expected[[2, 3, 5, 10, 15]] = 0.1, 0.1, np.nan, 6.0, np.nan
    np.testing.assert_allclose(result.measured, expected, atol=1e-12)


@pytest.mark.parametrize("arithmetic", ["float64", "fixed"])
def test_a_missing_reading_holds_the_command_and_poisons_nothing(arithmetic):
    events = [{"at": 0.5, "duration": 0.3, "sensor": {"nan": True}}]
    result = scenario(
        controller="pid", controller__pid={"kp": 3, "ki": 1}, events=events, duration=30, cpu__arithmetic=arithmetic
    ).run()
    assert (result.command[5:8] == result.command[4]).all() and result.command[8] != result.command[4]
    assert result.output[-1] == pytest.approx(1, abs=1e-3)


@dataclass
class Seeded(nncontrol.Controller):
    def setup(self, loop):
        drawn = loop.rng.uniform()
        self.offset = lambda: drawn
        self.level = nncontrol.state(loop.rng.uniform(), bound=1)

    def step(self, signals):
        return self.level - self.offset()


@pytest.mark.parametrize("controller", [Seeded, "feedback-error"])
def test_sharing_programs_between_runs_changes_no_result(controller):
    base = scenario(controller=controller, controller__pid={"kp": 2}, reference__values=[1, 2], reference__hold=0.5)
    variants = [{"seed": 1}, {"seed": 2}, {"controller.pid.kp": 3}, {"plant.gain": 2}, {"seed": 1}]
    apart = [base.with_settings(variant).run().output for variant in variants]
    with reusing_programs():
        np.testing.assert_array_equal([base.with_settings(variant).run().output for variant in variants], apart)


def test_a_new_gain_seed_or_plant_parameter_is_the_same_machine_code():
    for arithmetic in ("float64", "fixed"):
        base = nncontrol.load("arm", {"cpu.arithmetic": arithmetic})
        # In fixed point no constant may cross a power of two, and the supervisor's follow from the plant.
        mass = 1.1 if arithmetic == "float64" else 0.95
        changed = base.with_settings({"seed": 5, "controller.pid.kd": 9.4, "plant.mass": mass, "plant.start": 0.5})
        assert nncontrol.Simulation(base).controller.key == nncontrol.Simulation(changed).controller.key


@dataclass
class HoldsANetworkInADict(nncontrol.Controller):
    def setup(self, loop):
        self.parts = {"fixed": nncontrol.Network((1, 1), loop.rng)}  # out of the tracer's reach, so constants

    def step(self, signals):
        return self.parts["fixed"](signals.setpoint[None])[0] / 4


def test_sharing_programs_keeps_each_seeds_own_constants():
    seeds = [scenario(controller=HoldsANetworkInADict, seed=seed) for seed in (1, 2)]
    apart = [each.run().output for each in seeds]
    with reusing_programs():
        np.testing.assert_array_equal([each.run().output for each in seeds], apart)
