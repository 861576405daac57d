"""Whatever is kept between runs is dropped when what it was computed from changes, and only then."""

import json
import os
import py_compile
import subprocess
import sys
from pathlib import Path

import pytest

import nncontrol
from nncontrol.synthesis.tuning import memory as tuner, strategy

SOURCE = """
import functools, math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import nncontrol
from parts import constants

def read():
    return float(Path(__file__).with_name("gain.txt").read_text())

AT_IMPORT, once = read(), functools.cache(read)

@dataclass
class Lag(nncontrol.Plant):
    load: float = 0.0

    input_range, output_range, initial_state = (-5.0, 5.0), (-2.0, 2.0), (0.0,)

    def __post_init__(self):
        {made}

    def derivative(self, t, x, u):
        return [np.interp(x[0], [0.7, 0.8], [1, {gain}]) * u - {state} + self.load]

    def output(self, x):
        return x[0]

@dataclass
class Law(nncontrol.Controller):
    def setup(self, loop):
        self.gain = {gain}

    def step(self, signals):
        return np.clip(self.gain * signals.error, -1, 1)
"""
SCENARIO = """
period = 0.05
duration = 25.0
plant.kind = "own.py:Lag"
reference = { kind = "file", path = "profile.csv" }
controller.kind = "pid"
"""
WAYS = {
    "at import": {"gain": "AT_IMPORT"},
    "in a module": {"gain": "constants.GAIN"},
    "when made": {"gain": "self.gain", "made": "self.gain = read()"},
    "when first wanted": {"gain": "once()"},
    "in Python": {"gain": "AT_IMPORT", "state": "math.sin(x[0])"},
}
GAINS = {"controller.pid": {"kp": 2.0, "ki": 2.0}}
each_way = pytest.mark.parametrize("way", WAYS)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tuner, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(tuner, "_remembered", {})
    Path("parts").mkdir()
    Path("loop.toml").write_text(SCENARIO)
    Path("profile.csv").write_text("time,setpoint\n0,0.5\n10,1\n")
    write("at import")


@pytest.fixture
def searches(monkeypatch):
    """Stands in for the search, so that each one gives a PID of its own."""
    made = []

    def find_pid(trial, *limits):
        made.append(trial)
        pid = {"kp": float(len(made)), "ki": 1.0, "kd": 0.0, "filter": 0.0, "b": 1.0, "c": 1.0}
        return {"pid": pid, "sensitivity": 1.5, "noise": 0.01, "operating_points": 1}

    monkeypatch.setattr(strategy, "find_pid", find_pid)
    return made


def write(way):
    Path("own.py").write_text(SOURCE.format(**{"made": "pass", "state": "x[0]"} | WAYS[way]))
    set_gain(1.0)


def set_gain(gain):
    Path("gain.txt").write_text(f"{gain}")
    Path("parts/constants.py").write_text(f"GAIN = {gain}")


def new_process():
    tuner._remembered.clear()


def kp(overrides=None):
    return nncontrol.tune("loop.toml", overrides).pid["kp"]


@each_way
def test_gains_do_not_survive_an_edit_that_shows_only_far_from_the_start(way, searches):
    write(way)
    assert kp() == 1
    set_gain(3.0)
    assert kp() == 2


def test_gains_survive_what_changes_no_result_unless_the_plant_cannot_be_traced(searches):
    kp()
    Path("own.py").write_text("# A remark.\n" + Path("own.py").read_text())
    new_process()
    assert kp({"controller.dead_time": 1.0}) == 1
    write("in Python")
    nncontrol.load("loop.toml").run()
    new_process()
    assert kp() == 3


def test_gains_do_not_survive_a_late_row_of_the_reference(searches):
    for number, last in enumerate((1.0, 1.5), 1):
        Path("profile.csv").write_text(f"time,setpoint\n0,0.5\n10,1\n9000,{last}\n")
        assert kp({"duration": 10_000.0}) == number


def test_a_wrong_digit_in_the_kept_gains_is_a_miss(searches):
    kp()
    (kept,) = Path("tuned").iterdir()
    kept.write_text(kept.read_text().replace('"kp": 1.0', '"kp": 7.0'))
    new_process()
    assert kp() == 2


def iae(overrides=GAINS):
    return nncontrol.load("loop.toml", overrides).run(trace=False).metrics["iae"]


@each_way
def test_loading_again_sees_an_edit(way):
    write(way)
    before = iae()
    set_gain(3.0)
    assert iae() != before


def test_a_scenario_and_its_variants_keep_the_code_that_was_loaded():
    scenario, before = nncontrol.load("loop.toml", GAINS), iae()
    Path("own.py").write_text("half an edit")
    assert scenario.with_settings({"plant.load": 0.0}).run(trace=False).metrics["iae"] == before


def test_an_edit_of_the_same_length_within_a_second_is_seen():
    write("in a module")
    py_compile.compile("parts/constants.py")
    before, stat = iae(), Path("parts/constants.py").stat()
    set_gain(3.0)
    os.utime("parts/constants.py", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert iae() != before


def sweep(overrides=GAINS, progress=None):
    scenario = nncontrol.load("loop.toml", overrides)
    return nncontrol.sweep(scenario, {"plant.load": [0.0, 0.1, 0.2, 0.3]}, out="out", progress=progress)


def interrupt(done):
    if done >= 0.5:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("way", "overrides"),
    [
        *((way, GAINS) for way in WAYS),
        (
            "when first wanted",
            {"plant.kind": "own.py:Lag", "controller.kind": "own.py:Law", "reference": {"values": [0.3]}},
        ),
    ],
    ids=[*WAYS, "a law's"],
)
def test_a_sweep_carries_on_only_with_the_same_data(way, overrides):
    write(way)
    for gain, resumed in ((1.0, 2), (3.0, 0)):
        with pytest.raises(KeyboardInterrupt):
            sweep(overrides, interrupt)
        set_gain(gain)
        new_process()
        result = sweep(overrides)
        assert (result.resumed, result.figures["iae"][0]) == (resumed, iae(overrides))


def test_another_process_carries_on_a_sweep_of_the_users_own_plant():
    with pytest.raises(KeyboardInterrupt):
        sweep(progress=interrupt)
    words = ["loop.toml", "--vary=plant.load=0.0,0.1,0.2,0.3", "--set=controller.pid={kp=2.0,ki=2.0}", "--out=out"]
    done = subprocess.run([sys.executable, "-m", "nncontrol", "sweep", *words, "--json"], capture_output=True)
    assert json.loads(done.stdout)["resumed"] == 2


def test_a_sweep_whose_data_changes_under_it_keeps_no_rows():
    write("when made")
    with pytest.raises(nncontrol.InputError, match="changed during the sweep"):
        sweep(progress=lambda done: set_gain(3.0))
    assert not Path("out/runs.csv").read_text()
