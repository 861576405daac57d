"""A scenario resolves into a system, below which nothing is tuned, trained or kept on disk."""

import dataclasses
import pickle

import numpy as np
import pytest

import nncontrol

UNTUNED = {"controller.pid": None, "duration": 30.0, "learning.pretrain": True}


def test_a_system_runs_without_tuning_or_training(monkeypatch):
    scenario = nncontrol.load("motor", UNTUNED)
    system, expected = scenario.resolve(), scenario.run()
    assert scenario.resolve() is system and any(weights.any() for weights in system.weights.values())
    for name in ("tuned", "pretrain", "design"):
        monkeypatch.setattr(f"nncontrol.scenario.scenario.{name}", None)
    for copy in (system, pickle.loads(pickle.dumps(system))):
        np.testing.assert_array_equal(nncontrol.Simulation(copy).run().command, expected.command)


def test_a_result_records_the_gains_that_repeat_it():
    result = nncontrol.load("motor", UNTUNED).run()
    again = nncontrol.load("motor", UNTUNED | {"controller.pid": result.summary()["derived"]["pid"]}).run()
    np.testing.assert_array_equal(again.command, result.command)


def test_a_system_cannot_be_changed_and_running_it_changes_nothing():
    system = nncontrol.load("motor", UNTUNED).resolve()
    with pytest.raises(dataclasses.FrozenInstanceError):
        system.gains = None
    for array in (system.gains.kp, system.safety.command, system.plant.initial_state, *system.weights.values()):
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
    first, second = (nncontrol.Simulation(system).run().command for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_a_law_that_wants_no_gains_has_none_tuned():
    assert nncontrol.load("motor", {"controller": {"kind": "open-loop"}}).resolve().gains is None
