"""What users stored with each release still opens. The files under released/ are never regenerated."""

import runpy
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from exported import functions_of, saved

import nncontrol
from nncontrol.firmware.interface import Call
from nncontrol.studies.check.baseline import read_baseline


@pytest.fixture
def v1(tmp_path):
    return shutil.copytree(Path(__file__).parent / "released" / "v1", tmp_path / "v1")


def test_the_scenario_runs_and_its_baseline_is_read_whole(v1):
    scenario = nncontrol.load(v1 / "loop.toml")
    assert scenario.run(trace=False).metrics["rmse"] < scenario.settings.expect.rmse
    stored = tomllib.loads((v1 / "loop.baseline.toml").read_text())
    assert tomllib.loads(read_baseline(scenario, replacing=False).text()) == stored


def test_the_model_runs_as_a_plant_with_no_ranges_given(v1):
    scenario = nncontrol.load(v1 / "loop.toml", {"plant": {"kind": "model.json"}, "events": []})
    assert nncontrol.load_model(v1 / "model.json").period == 2.0
    assert scenario.run(trace=False).metrics["rmse"] < 2


@pytest.mark.parametrize("target", ["host", "cortex-m0plus"])
def test_the_export_verifies(target, v1):
    assert nncontrol.verify(v1 / "firmware", target).passed


def test_the_checkpoint_opens_in_python_and_in_a_new_export_over_the_old(v1):
    folder, block = v1 / "firmware", (v1 / "weights.checkpoint").read_bytes()
    weights = nncontrol.read_checkpoint(folder, block)
    assert nncontrol.make_checkpoint(folder, weights) == block
    assert nncontrol.export(v1 / "loop.toml", folder, untrained=True)["kept"] == []
    np.testing.assert_equal(nncontrol.read_checkpoint(folder, block), weights)
    assert saved(folder) != block == saved(folder, [Call(functions_of(folder)["restore"], block)])


def test_an_export_under_another_name_replaces_the_old_sources(v1):
    nncontrol.export(v1 / "loop.toml", v1 / "firmware", name="oven")
    assert sorted(path.name for path in (v1 / "firmware/src").iterdir()) == ["oven.c", "oven.h"]


def test_the_manuals_controller_learns_and_can_be_debugged_as_it_said(v1, monkeypatch):
    monkeypatch.chdir(v1 / "manual")
    pid, learner = (nncontrol.load("maglev", {"controller.kind": kind}).run() for kind in ("pid", "learner.py:Learner"))
    assert learner.metrics["iae"] < 0.7 * pid.metrics["iae"]
    assert runpy.run_path("debugging.py")["unit"].command > 0
    keys = {"controller.kind": "learner.py:Learner", "controller.pid.b": 0.5, "duration": 20.0, "sensor.noise": 0.0}
    assert nncontrol.load("heater", keys).run().command == pytest.approx(124, abs=1)
