"""A user's SimPy process sets the set point and takes the processor, and gets the run that a scenario gives."""

import numpy as np
import pytest
import simpy
from loops import scenario

import nncontrol
from nncontrol import InputError
from nncontrol.compiler.reuse import reusing_programs
from nncontrol.simulation.course import CHUNK_TICKS

MODES = ["online", "background", "batch", "host", "frozen"]
PID = {"kp": 30.0, "ki": 250.0, "kd": 4.0, "filter": 0.02}


def arm(**keys):
    tables = {"period": 0.01, "duration": 6.0, "plant": {"kind": "arm"}, "controller": {"pid": PID}}
    tables["reference"] = {"kind": "steps", "values": [0.5, -0.5], "hold": 1.0, "smoothing": 0.15}
    return nncontrol.Scenario(tables, {key.replace("__", "."): value for key, value in keys.items()})


def run_with(loaded, *processes):
    simulation = nncontrol.Simulation(loaded)
    for process in processes:
        simulation.env.process(process(simulation))
    return simulation.run()


def assert_same_run(result, expected):
    np.testing.assert_equal(result.signals, expected.signals)
    assert result.metrics == expected.metrics


def setting(values, hold):
    def process(simulation):
        for value in values:
            simulation.setpoint = value
            yield simulation.timeout(hold)

    return process


@pytest.mark.parametrize("arithmetic", ["float64", "fixed"])
@pytest.mark.parametrize("smoothing", [0, 0.15])
def test_set_points_from_a_process_give_the_run_of_a_scenario_with_those_steps(arithmetic, smoothing):
    values, hold = [-0.25, 0.75, 0.1], 1.234  # which changes between two ticks
    keys = {"cpu__arithmetic": arithmetic, "reference__smoothing": smoothing, "controller__dead_time": 0.03}
    expected = arm(reference__values=values, reference__hold=hold, **keys).run()
    assert_same_run(run_with(arm(**keys), setting(values * 2, hold)), expected)


@pytest.mark.parametrize("hold", [CHUNK_TICKS - 1, CHUNK_TICKS, CHUNK_TICKS + 1, 2 * CHUNK_TICKS + 5])
def test_a_set_point_lasts_across_chunks_and_none_goes_back_to_the_scenarios(hold):
    keys = {"duration": 4.3 * hold * 0.01, "reference__hold": hold * 0.01, "controller__dead_time": 0.03}
    expected = arm(reference__values=[0.5, 0.2, 0.5, -0.5], **keys).run()
    assert_same_run(run_with(arm(**keys), setting([None, 0.2, None], hold * 0.01)), expected)


def test_a_set_point_does_not_leak_into_the_next_run_of_a_study():
    with reusing_programs():
        before = arm().run()
        run_with(arm(), setting([0.9], 1.0))
        assert_same_run(arm().run(), before)


def test_a_set_point_reaches_this_tick_unless_the_tick_has_been_read():
    def process(simulation):
        yield simulation.timeout(0.5)
        simulation.setpoint = 2
        assert simulation.setpoint == 2
        simulation.setpoint += 1

    assert run_with(scenario(), process).setpoint[4:8].tolist() == [1, 2, 3, 3]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (99, "setpoint: the set point 99 is outside the sensor's range"),
        (np.nan, "setpoint: should be a finite number"),
        ([0.1, 0.2], "setpoint: give each set point as one number or a list of 1"),
        ([[0.1], 0.2], "setpoint"),
        ("warm", "setpoint: should be a valid number"),
    ],
)
def test_a_bad_set_point_is_refused(value, message):
    with pytest.raises(InputError, match=message):
        nncontrol.Simulation(arm()).setpoint = value


def test_a_set_point_at_the_sensors_rail_is_refused_as_a_scenarios_is():
    simulation = nncontrol.Simulation(arm())
    rail = simulation.system.plant.output.high
    with pytest.raises(InputError, match="reference: the sensor cannot read past"):
        arm(reference__values=rail.tolist()).run()
    with pytest.raises(InputError, match="setpoint: the sensor cannot read past"):
        simulation.setpoint = rail


def periodic(task, reads=False):
    def process(simulation):
        while True:
            if reads:
                assert np.isfinite(simulation.output)
            simulation.execute(task["cost"], priority=task["priority"], name=task["name"])
            yield simulation.timeout(task["period"])

    return process


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("priority", [1, 0, -1])
@pytest.mark.parametrize("is_random", [False, True])
def test_jobs_from_a_process_give_the_run_of_the_same_task(mode, priority, is_random):
    own = [{"name": "bus", "period": 0.004, "cost": 0.0005, "priority": 2}]
    cpu = {"step_time": 0.002, "learn_time": 0.003, "overrun": "late" if priority else "skip"}
    if is_random:
        own[0] |= {"jitter": 0.001, "mean_period": 0.006, "cost": {"min": 0.0001, "max": 0.001}}
        cpu |= {"jitter": 0.001, "step_time": {"min": 0.001, "max": 0.002}}
    added = [
        {"name": "logger", "period": 0.125, "cost": 0.022, "priority": priority},
        {"name": "display", "period": 0.25, "cost": 0.001, "priority": priority},
    ]
    keys = {"learning": {"mode": mode} | ({"batch": 20} if mode in ("batch", "host") else {}), "duration": 3.0}
    expected = arm(cpu=cpu | {"tasks": own + added}, **keys).run()

    def both(simulation):
        logger, display = (periodic(task, reads=is_random)(simulation) for task in added)
        while True:  # in the order of the list, whenever they coincide
            wait = next(logger)
            next(display)
            yield wait
            yield next(logger)

    result = run_with(arm(cpu=cpu | {"tasks": own}, **keys), both)
    assert_same_run(result, expected)
    assert result.timing == expected.timing
    assert (result.timing["delay_max"] > 0.005) == (priority >= 0) or is_random


@pytest.mark.parametrize("jitter", [0, 0.001])
def test_a_first_job_late_in_a_long_run_leaves_the_past_as_it_was(jitter):
    hold = (CHUNK_TICKS + 700) * 0.01
    task = {"name": "process", "period": hold, "cost": [0, 0.035], "priority": 1}
    keys = {"duration": 1.99 * hold, "learning__mode": "background"}
    cpu = {"step_time": 0.002, "learn_time": 0.013, "jitter": jitter}

    def process(simulation):
        yield simulation.timeout(hold)
        assert np.isfinite(simulation.command)
        yield simulation.execute(0.035, priority=1)

    result, expected = run_with(arm(cpu=cpu, **keys), process), arm(cpu=cpu | {"tasks": [task]}, **keys).run()
    assert_same_run(result, expected)
    assert result.timing == expected.timing and result.timing["deadline_misses"] == 4  # held up for 37 ms


def test_a_job_waits_for_higher_priorities_and_for_earlier_jobs():
    env, ended = simpy.Environment(initial_time=5000), {}
    simulation = nncontrol.Simulation(scenario(cpu__step_time=0.02), env)

    def job(name, start, seconds, priority):
        yield simulation.timeout(start)
        yield simulation.execute(seconds, priority=priority)
        ended[name] = round(simulation.now, 9)

    for arguments in [("low", 0, 0.1, -1), ("next", 0, 0.01, -1), ("high", 0.05, 0.03, 1), ("none", 0.51, 0, -1)]:
        env.process(job(*arguments))
    timing = simulation.run().timing
    assert ended == {"high": 0.08, "low": 0.17, "next": 0.18, "none": 0.52}
    assert timing["cpu_load"] == pytest.approx((20 * 0.02 + 0.14) / 2)
    assert timing["tasks"][1] == {"name": "process", "response_max": pytest.approx(0.18), "deadline_misses": 0}


def test_a_job_shows_in_the_timing_of_a_scenario_with_no_cpu():
    def process(simulation):
        yield simulation.timeout(0.45)
        yield simulation.execute(0.08, priority=1)

    assert run_with(scenario(), process).timing["delay_max"] == pytest.approx(0.03)


@pytest.mark.parametrize(
    ("seconds", "priority", "key"),
    [(-1, 1, "seconds"), (np.inf, 1, "seconds"), (1, 0.5, "priority"), (1, 2**70, "pri")],
)
def test_a_bad_job_is_refused(seconds, priority, key):
    with pytest.raises(InputError, match=key):
        nncontrol.Simulation(scenario()).execute(seconds, priority=priority)
