"""Start, the applied command and reset reach every block, and a law runs alone in plain NumPy."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from loops import scenario
from scipy.signal import lfilter
from test_supervisor import Wayward, loop

import nncontrol as nn
from nncontrol import catalog
from nncontrol.controllers.feedback_error import FeedbackError
from nncontrol.parallel.packing import pack


class Witness(nn.Block):
    def __init__(self):
        self.starts, self.follows, self.resets = (nn.counter(10**6) for _ in range(3))
        self.applied = nn.state(0.0, 1)

    def start(self, signals):
        self.starts += 1

    def follow(self, command, change):
        self.follows += 1
        self.applied = command

    def reset(self):
        self.resets += 1


class Holder(nn.Module):
    def __init__(self):
        self.witnesses = [Witness(), Witness()]


@dataclass
class Forgetful(nn.Controller):
    """It has methods of its own, and passes nothing on."""

    reset: float = 3.0  # which has nothing to do with the protocol

    def setup(self, loop):
        self.holder = Holder()

    def start(self, signals):
        pass

    def step(self, signals):
        return self.reset * signals.setpoint + 1

    def follow(self, command, change):
        pass


def final(case, *names):
    simulation = nn.Simulation(case)
    simulation.run()
    return [simulation.variable(name).item() for name in names]


@pytest.mark.parametrize("child", [0, 1])
def test_each_child_is_started_once_and_told_each_applied_command_once(child):
    names = [f"law.holder.witnesses.{child}.{name}" for name in ("starts", "follows", "applied")]
    assert final(scenario(controller=Forgetful), *names) == [1, 20, 1]


def test_the_applied_command_is_the_fail_safes_while_it_ramps():
    outage = [{"at": 0.2, "duration": 1.0, "sensor": {"missing": True}}]
    case = scenario(controller=Forgetful, events=outage, sensor__timeout=0.2, duration=1.5)
    command = case.run().command[-1]
    assert 0 < command < 2
    assert final(case, "law.holder.witnesses.0.applied") == [pytest.approx(command / 10)]


def test_a_fall_back_resets_the_children_and_calls_doubt():
    @dataclass
    class Watched(Wayward):
        def setup(self, loop):
            super().setup(loop)
            self.witness, self.doubts = Witness(), nn.counter(100)

        def reset(self, something_else):
            raise AssertionError

        def doubt(self):
            super().doubt()
            self.doubts += 1

    case = loop(Watched, controller__gain=14.0, duration=130.0)
    assert final(case, "law.fallbacks", "law.law.witness.resets", "law.law.doubts") == [1, 1, 1]


def test_a_change_is_not_taken_up_twice_by_two_pids():
    class Pair(nn.Controller):
        def setup(self, loop):
            self.pids = [nn.Pid().build(loop) for _ in range(self.count)]

    for count, integrals in ((1, [0.25]), (2, [0, 0])):
        Pair.count = count
        law = Pair().build(nn.Loop(0.1, nn.Gains(kp=1, ki=1)))
        nn.tell(law, "follow", 0.5, 0.25)
        assert [pid.integral for pid in law.pids] == integrals


def test_a_law_with_its_own_follow_decides_what_its_pid_is_told():
    class Halving(nn.Controller):
        def setup(self, loop):
            self.pid = nn.Pid().build(loop)

        def follow(self, command, change):
            self.pid.follow(command, change / 2)

    law = Halving().build(nn.Loop(0.1, nn.Gains(kp=1, ki=1)))
    nn.tell(law, "follow", 0.5, 0.25)
    assert law.pid.integral == 0.125


def test_a_law_that_starts_and_follows_can_be_sent_to_another_process():
    case = scenario(controller=Forgetful)
    np.testing.assert_array_equal(pickle.loads(pack(case)).run().command, case.run().command)


def test_a_pid_steps_in_plain_numpy_as_its_transfer_function_does():
    errors = np.append(0, np.random.default_rng(0).normal(0, 0.02, 50))
    pid = nn.Pid().build(nn.Loop(period=0.1, gains=nn.Gains(kp=2, ki=3, kd=0.4)))
    commands = [pid(nn.Signals(reference=error, measured=0.0)) for error in errors]
    assert commands == pytest.approx(2 * errors + 0.3 * np.cumsum(errors) + 4 * lfilter([1, -1], 1, errors))


def test_a_pid_inside_a_law_starts_without_a_bump_whatever_its_set_point_weight():
    @dataclass
    class Wrapper(nn.Controller):
        def setup(self, loop):
            self.pid = nn.Pid().build(loop)

        def step(self, signals):
            return self.pid.step(signals)

    keys = {"controller.kind": Wrapper, "controller.pid.b": 0.5, "duration": 100.0, "sensor.noise": 0.0}
    heater = nn.load("heater", keys)
    assert heater.run().command[:10] == pytest.approx(heater.plant.initial_input[0], abs=1)


def test_the_default_law_learns_without_the_supervisor():
    class Alone(FeedbackError):
        supervised = False

    pid, alone = (nn.load("arm", {"controller.kind": kind}).run() for kind in ("pid", Alone))
    assert alone.controller == {}
    assert alone.metrics["iae"] < 0.5 * pid.metrics["iae"]


def test_the_default_law_learns_in_plain_numpy():
    """At rest this plant needs a command equal to its output."""
    law, output = FeedbackError(hidden=()).build(nn.Loop(0.1, nn.Gains(kp=1, ki=2))), 0.0
    for reference in 0.4 * np.sin(np.arange(1500) / 50):
        output += 0.5 * (law(nn.Signals(reference, output)) - output)
    assert law.feed_forward == pytest.approx(reference, abs=0.03)


def test_every_listed_law_steps_alone():
    for name in catalog.built_in(catalog.CONTROLLERS):
        law = nn.load("motor", {"controller.kind": name}).draft.law_recipe.make()
        assert abs(law.build(nn.Loop(0.1, nn.Gains(kp=1, ki=1)))(nn.Signals(0.1, 0.0))) <= 1, name
