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
    assert scenario.resolve() is system and any(weights.any() for weights in dict(system.weights).values())
    for name in ("Scenario.gains", "pretrain", "design"):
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
    for array in (system.gains.kp, system.safety.command, system.plant.initial_state, *dict(system.weights).values()):
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
    first, second = (nncontrol.Simulation(system).run().command for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_a_law_that_wants_no_gains_has_none_tuned():
    assert nncontrol.load("motor", {"controller": {"kind": "open-loop"}}).resolve().gains is None


def test_a_system_exports_as_its_scenario_does(tmp_path):
    scenario = nncontrol.load("heater", {"duration": 2000.0, "events": [], "cpu.arithmetic": "fixed"})
    for name, source in (("a", scenario), ("b", scenario.resolve())):
        assert "step" not in nncontrol.export(source, tmp_path / name)
    assert (tmp_path / "a/src/ctl.c").read_text() == (tmp_path / "b/src/ctl.c").read_text()


def test_a_system_takes_other_circumstances_but_no_other_controller():
    scenario, keys = nncontrol.load("motor", {"duration": 30.0}), {"seed": 4, "duration": 20.0, "events": []}
    changed = nncontrol.Simulation(scenario.resolve().with_settings(keys)).run()
    np.testing.assert_array_equal(changed.command, scenario.with_settings(keys).run().command)
    for key in ("controller.pid.kp", "reference.smoothing", "sensor.bits", "period"):
        with pytest.raises(nncontrol.InputError, match=f"{key}: .* already made"):
            scenario.resolve().with_settings({key: 8})
    with pytest.raises(nncontrol.InputError, match="not a System"):
        nncontrol.compare(scenario.resolve())


@pytest.mark.parametrize(
    ("plan", "message"), [({"plant": {"output_range": [0, 190]}}, "set point"), ({"duration": 0.1}, "at least")]
)
def test_pretraining_that_cannot_teach_is_refused(plan, message):
    with pytest.raises(nncontrol.InputError, match=f"learning.pretrain.*{message}"):
        nncontrol.load("heater", {"learning.pretrain": plan}).resolve()
