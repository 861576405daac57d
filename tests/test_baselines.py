"""The built-in scenarios keep to their limits and baselines, which catch real faults and not last digits."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import nncontrol
from nncontrol.controllers.feedback_error import FeedbackError
from nncontrol.scenario import built_in_scenarios

PLANTS = ["motor", "arm", "tank", "heater", "maglev", "narendra"]


@pytest.fixture(autouse=True)
def plots_go_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", built_in_scenarios())
def test_a_built_in_scenario_keeps_to_its_limits_and_its_baseline(name):
    assert nncontrol.load(name).settings.expect.limits()
    assert built_in_scenarios()[name].with_suffix(".baseline.toml").is_file()
    nncontrol.assert_tracks(name)


def test_every_baseline_has_a_scenario():
    folder = built_in_scenarios()["motor"].parent
    assert {path.name.partition(".")[0] for path in folder.glob("*.baseline.toml")} <= set(built_in_scenarios())


@dataclass
class Uphill(FeedbackError):
    """The gradient's sign is flipped: each weight moves the other way."""

    def learn(self):
        names = [(layer, "weights") for layer in self.network.layers]
        names += [(layer, "bias") for layer in self.network.layers if layer.has_bias]
        before = [getattr(*name).copy() for name in names]
        super().learn()
        for name, old in zip(names, before, strict=True):
            setattr(*name, 2 * old - getattr(*name))


def one_tick_late(name):
    scenario = nncontrol.load(name)
    return {"plant.dead_time": scenario.plant.dead_time + scenario.settings.period}


FAULTS = {
    "flipped gradient": lambda name: {"controller.kind": Uphill},
    "learning off": lambda name: {"learning.freeze_at": 0.0},
    "a tick of delay": one_tick_late,
}


@pytest.mark.parametrize("name", PLANTS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_real_fault_is_caught(fault, name, monkeypatch):
    monkeypatch.setattr("nncontrol.studies.check.gate.save", lambda *_, **__: None)  # drawing is slow
    verdict = nncontrol.check(name, overrides=FAULTS[fault](name)).verdicts[0]
    assert verdict.divergence or any(row.figure.endswith(("iae", "rmse")) for row in verdict.failures)


@pytest.mark.parametrize("name", PLANTS)
@pytest.mark.parametrize("nudge", [1e-13, 1e-7])
def test_a_nudged_initial_state_passes(name, nudge):
    state = nncontrol.load(name).plant.initial_state
    nncontrol.assert_tracks(name, {"plant.initial_state": state + nudge * (1 + abs(state))})


def test_code_compiled_for_a_generic_cpu_passes():
    cache = Path(os.environ["NNCONTROL_CACHE"]) / "generic"
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NNCONTROL_CACHE": str(cache)}
    done = subprocess.run([sys.executable, "-m", "nncontrol", "check", *PLANTS], env=generic, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
