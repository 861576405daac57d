"""Every key and event does what it says, or is refused."""

import json
import math
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import nncontrol
from nncontrol import InputError
from nncontrol.parallel.packing import pack


@dataclass
class Echo(nncontrol.Plant):
    gain: float = 1.0
    start: float = 0.0
    limit: float = 50.0

    input_range = (-10.0, 10.0)

    def __post_init__(self):
        self.initial_state, self.output_range = (self.start,), (-2 * self.limit, 2 * self.limit)

    def next_state(self, t, x, u):
        return [np.minimum(self.gain * u, self.limit)]

    def output(self, x):
        return x[0]


class UntraceableEcho(Echo):
    def output(self, x):
        return math.fsum(x)


def echo(*events, **tables):
    plain = {"period": 1.0, "duration": 12.0, "plant": {"kind": Echo}, "reference": {"values": [1]}}
    return nncontrol.Scenario(plain | {"controller": {"kind": "open-loop"}, "events": list(events)} | tables)


def event(at, duration=None, every=None, **keys):
    (key, value), *_ = keys.items()
    part = "plant" if hasattr(Echo, key) or "initial" in key else "actuator" if key in ("load", "supply") else "sensor"
    return {"at": at, "duration": duration, "every": every, part: {key: value}}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([event(2, 6, load=1), event(4, 2, load=2)], "11224422111"),
        ([event(2, load=1), event(4, 2, load=2)], "11224422222"),
        ([event(2, 6, load=1), event(4, load=2)], "11224444333"),
        ([event(2, load=1), event(4, load=2), event(8, load=0)], "11223333111"),
        ([event(2, 8, load=1), event(4, load=0)], "11221111111"),
        ([event(2, load=1), event(4, 2, load=0)], "11221122222"),
        ([event(2, 8, load=1), event(3, load=0), event(5, load=2)], "11211333333"),
        ([event(2, 6, gain=2), event(4, gain=3)], "11223333333"),
        ([event(2, gain=2), event(4, 2, gain=3)], "11223322222"),
        ([event(4, 2, gain=3), event(2, 2, gain=2)], "11223311111"),
        ([event(2, 6, supply=2), event(4, supply=1)], "11221111111"),
        ([event(1, 2, 4, gain=2), event(5, 2, gain=3)], "12211331122"),  # in the order written
        ([event(1, every=4, gain=2), event(3, every=4, gain=3)], "12233223322"),
        ([event(2, gain=5), event(4, limit=3)], "11553333333"),  # a range that is in the equations too
        ([event(2, 6, offset=1), event(4, 2, offset=[2])], "12244221111"),
        ([event(3, 2, spike=4)], "11511111111"),
    ],
)
def test_overlapping_events(events, expected):
    np.testing.assert_allclose(echo(*events).run().measured[1:], list(map(int, expected)))


@pytest.mark.parametrize("duration", [None, 8])
@pytest.mark.parametrize(("fault", "cure"), [("missing", "missing"), ("nan", "missing"), ("missing", "nan")])
def test_clearing_a_fault_clears_it(fault, cure, duration):
    written = echo(event(2, duration, **{fault: True}), event(4, **{cure: False})).run()
    simulation = nncontrol.Simulation(echo(event(2, duration, **{fault: True})))

    def repair():
        yield simulation.timeout(4)
        simulation.fault(sensor={cure: False})

    simulation.env.process(repair())
    for result in (written, simulation.run()):
        assert np.flatnonzero(np.isnan(result.measured)).tolist() == [2, 3]


@pytest.mark.parametrize("seed", range(5))
def test_random_loads_add(seed):
    rng = np.random.default_rng(seed)
    loads = [(int(rng.integers(11)), int(rng.integers(1, 9)), rng.normal()) for _ in range(8)]
    result = echo(*(event(at, duration, load=load) for at, duration, load in loads)).run()
    expected = [1 + sum(load for at, duration, load in loads if at <= t < at + duration) for t in range(11)]
    np.testing.assert_allclose(result.output[1:], expected)


def test_an_event_at_the_start_comes_before_a_process_reads():
    simulation, seen = nncontrol.Simulation(echo(event(0, offset=5))), []

    def read():
        seen.append(simulation.measured)
        yield simulation.timeout(1)

    simulation.env.process(read())
    simulation.run()
    assert seen == [5]


CHIRP = {"kind": "chirp", "amplitude": 1, "start_frequency": 0, "sweep_time": 5}
LEARNER = {"controller": {"pid": {"ki": 0.1}}}


@pytest.mark.parametrize(
    ("tables", "key"),
    [
        ({"events": [event(100, gain=3)]}, "events.0.at"),
        ({"events": [event(11.5, offset=3)]}, "events.0.at"),
        ({"events": [event(2.2, 0.5, offset=5)]}, "events.0.sensor"),
        ({"events": [event(2.2, 0.5, 2, offset=5)]}, "events.0.sensor"),
        ({"events": [event(2.2, 0.5, load=5)]}, "events.0"),
        ({"events": [event(2.2, 0.5, gain=5)]}, "events.0"),
        ({"events": [event(2, every=3, load=5)]}, "events.0.every"),
        ({"events": [event(5, input_range=[-1, 1])]}, "events.0.plant.input_range"),
        ({"events": [event(5, initial_state=[7])]}, "events.0.plant.initial_state"),
        ({"events": [event(5, initial_state=[7])], "plant": {"kind": UntraceableEcho}}, "events.0.plant.initial_state"),
        ({"events": [event(5, initial_input=1)]}, "events.0.plant.initial_input"),
        ({"events": [event(2, start=0), {"at": 5, "plant": {"gain": 2, "start": 3}}]}, "events.1.plant.start"),
        ({"reference": {"values": [1, 2, 3]}}, "reference.hold"),
        ({"reference": {"kind": "sine", "amplitude": 1, "frequency": 1}}, "reference.frequency"),
        ({"reference": {"kind": "sine", "amplitude": 1, "period": 2}}, "reference.period"),
        ({"reference": {"kind": "square", "amplitude": 1, "period": 1.9}}, "reference.period"),
        ({"reference": CHIRP | {"end_frequency": 0.6}}, "reference.end_frequency"),
        ({"controller": {"kind": "pid", "hidden": [4]}}, "controller.hidden"),
        ({"identifier": {"momentum": 0.9}}, "identifier.momentum"),
        ({"learning": {"mode": "batch"}}, "learning.mode"),
        ({"cpu": {"learn_time": 0.1}}, "cpu.learn_time"),
        (LEARNER | {"learning": {"batch": 5}}, "learning.batch"),
        (LEARNER | {"link": {"loss": 0.5}}, "link.loss"),
        (LEARNER | {"learning": {"freeze_at": 50}}, "learning.freeze_at"),
        (LEARNER | {"learning": {"pretrain": {"time": "t"}}}, "learning.pretrain.time"),
    ],
)
def test_a_key_with_no_effect_is_refused(tables, key):
    with pytest.raises(InputError, match=f"^{key}: "):
        echo(**tables).run()
    with pytest.raises(InputError, match=f"^{key}: "):
        echo().with_settings(tables).run()


def test_a_process_cannot_change_the_start_either():
    with pytest.raises(InputError, match=r"plant\.start: cannot change"):
        nncontrol.Simulation(echo()).change(start=3.0)


def test_a_key_that_an_override_left_unused_is_no_mistake():
    short = nncontrol.load("motor", {"duration": 0.1, "controller.kind": "pid"})
    result = short.run()
    recorded = json.loads(json.dumps(result.summary()["scenario"]))
    for copy in (pickle.loads(pack(short)), nncontrol.Scenario(recorded), short.with_settings({"solver": "auto"})):
        np.testing.assert_array_equal(copy.run().output, result.output)
    assert len(short.with_settings({"duration": 31}).run(trace=False).segments) == 2
    with pytest.raises(InputError, match=r"events\.0\.at"):
        short.with_settings({"events.0.at": 5})


def test_a_file_that_names_its_mode_keeps_the_keys_of_others_for_latency(caplog):
    scenario = echo(**LEARNER, learning={"mode": "online", "batch": 5})
    assert scenario.run().ticks == 12
    assert "learning.batch: has no effect" in caplog.text
    assert scenario.with_settings({"learning.mode": "host", "learning.queue": 9}).run().ticks == 12
    with pytest.raises(InputError, match=r"learning\.queue"):
        scenario.with_settings({"learning.queue": 9}).run()
