"""A study of a scenario without gains judges one PID: that of the scenario as written."""

import pytest

import nncontrol
from nncontrol.synthesis.tuning import strategy

RANGES = {"input_range": [-10, 10], "output_range": [-2, 2]}
PLANT = {"kind": "transfer-function", "numerator": [1], "denominator": [1, 1], "dead_time": 0.2} | RANGES
TABLES = {"period": 0.05, "duration": 40.0, "plant": PLANT, "reference": {"values": [0, 1], "hold": 10.0}}
HOPELESS = {"plant.denominator": [1, -1], "plant.dead_time": 2.5}


@pytest.fixture
def lag():
    return nncontrol.Scenario(TABLES | {"controller": {"kind": "pid"}})


def iae(scenario, overrides):
    return scenario.with_settings(overrides).run(trace=False).metrics["iae"]


def test_a_sweep_holds_the_pid_unless_it_is_told_to_retune(lag):
    pid, vary = nncontrol.tune(lag).pid, {"plant.dead_time": [0.2, 0.4]}
    held, retuned = nncontrol.sweep(lag, vary), nncontrol.sweep(lag, vary, retune=True)
    assert held.figures["iae"][1] == iae(lag, {"plant.dead_time": 0.4, "controller.pid": pid}) == iae(lag, held.worst)
    assert retuned.figures["iae"][1] == iae(lag, {"plant.dead_time": 0.4}) < held.figures["iae"][1]
    assert held.summary()["derived"] == {"controller.pid": pid, "nominal": lag.tables["plant"]}
    assert f"kp = {pid['kp']}" in repr(held)
    assert held.summary()["scenario"]["controller"]["pid"] == pid


def test_a_varied_gain_leaves_the_others_tuned(lag):
    found = nncontrol.sweep(lag, {"controller.pid.kp": [1.0]})
    assert found.figures["iae"][0] == iae(lag, {"controller.pid": nncontrol.tune(lag).pid | {"kp": 1.0}})


@pytest.mark.parametrize("vary", [{"controller.kind": ["pid"]}, {"controller": [{"kind": "pid"}]}])
def test_the_pid_is_held_for_a_law_that_only_a_setting_names(lag, vary):
    found = nncontrol.sweep(lag.with_settings({"controller.kind": "open-loop"}), vary | {"plant.dead_time": [0.4]})
    assert found.figures["iae"][0] == iae(lag, {"plant.dead_time": 0.4, "controller.pid": nncontrol.tune(lag).pid})


def test_nothing_is_tuned_for_a_law_without_a_pid(lag, monkeypatch):
    monkeypatch.setattr(strategy, "find_pid", None)
    open_loop = lag.with_settings({"controller.kind": "open-loop", "plant.dead_time": 0.35})
    assert not nncontrol.sweep(open_loop, seeds=2).derived


def test_where_one_pid_cannot_be_had_it_says_so_unless_gains_are_varied(lag):
    with pytest.raises(nncontrol.InputError, match=r"no PID was found.*--retune"):
        nncontrol.sweep(lag.with_settings(HOPELESS), {"plant.dead_time": [0.1]})
    assert not nncontrol.sweep(lag.with_settings(HOPELESS), {"controller.pid.kp": [1.0]}).derived
    identity = [[1, 0], [0, 1]]
    pair = {"kind": "state-space", "a": [[-1, 0], [0, -1]], "b": identity, "c": identity}
    with pytest.raises(nncontrol.InputError, match="numbers of outputs"):
        nncontrol.sweep(lag, {"plant": [PLANT, pair | {key: [span, span] for key, span in RANGES.items()}]})


def test_a_check_nudges_the_noise_without_retuning(lag, tmp_path, monkeypatch):
    pid = nncontrol.tune(lag).pid
    monkeypatch.setattr(strategy, "find_pid", None)
    result = nncontrol.check(nncontrol.Scenario(lag.tables, path=tmp_path / "lag.toml"), update=True, seeds=2)
    assert result.passed and result.summary()["scenarios"][0]["scenario"]["controller"]["pid"] == pid
