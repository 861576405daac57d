import csv
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import nncontrol
from nncontrol.cli import main

PID = ("--set", "controller.kind=pid", "--set", "duration=20")


def cli(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


@pytest.fixture(autouse=True)
def new_project(tmp_path, monkeypatch):
    folder = tmp_path / "my files é"
    folder.mkdir()
    monkeypatch.chdir(folder)
    assert cli("new", "fan").exit_code == 0


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def test_run_writes_every_digit_of_the_trace():
    done = cli("run", "fan.toml", *PID, "--set", "cpu.arithmetic=fixed", "--out", "results", "--json")
    assert json.loads(done.stdout) == json.loads(Path("results/result.json").read_text())
    expected = nncontrol.load("fan.toml", {"controller.kind": "pid", "duration": 20, "cpu.arithmetic": "fixed"}).run()
    rows = list(csv.DictReader(Path("results/trace.csv").read_text().splitlines()))
    for name in ("time", "setpoint", "reference", "output", "measured", "command"):
        np.testing.assert_array_equal([float(row[name]) for row in rows], getattr(expected, name))
    np.testing.assert_allclose([int(row["measured_counts"]) * 400 / 4095 for row in rows], expected.measured)
    assert json.loads(done.stdout)["metrics"] == expected.metrics
    assert Path("results/plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_result_records_what_is_needed_to_repeat_it():
    recorded = json.loads(cli("run", "fan.toml", *PID, "--set", "seed=7", "--json").stdout)
    assert nncontrol.Scenario(recorded["scenario"]).run().metrics == recorded["metrics"]


def test_out_replaces_our_files_but_not_the_users():
    assert [cli("run", "fan.toml", *PID, "--out", ".").exit_code for _ in range(2)] == [0, 0]
    Path("trace.csv").write_text("mine")
    refused = cli("run", "fan.toml", *PID, "--out", ".")
    assert refused.exit_code == 2 and "trace.csv" in refused.stderr
    assert Path("trace.csv").read_text() == "mine"
    assert cli("new", "fan").exit_code == 2


def test_a_run_that_diverges_exits_1_with_its_files():
    edit("fan.py", "torque - self.drag", "torque + 50 * self.drag")
    done = cli("run", "fan.toml", *PID, "--out", "results", "--json")
    assert done.exit_code == 1 and "Diverged at" in done.stderr
    summary = json.loads(done.stdout)
    assert len(Path("results/trace.csv").read_text().splitlines()) == summary["ticks"] + 1 < 1000


def test_a_print_in_a_plant_does_not_spoil_the_json():
    edit("fan.py", "torque, speed = x", "torque, speed = x; print('hello')")
    assert json.loads(cli("run", "fan.toml", *PID, "--json").stdout)["ticks"] == 1000


def test_list_names_what_can_be_run():
    listed = json.loads(cli("list", "--json").stdout)
    assert {"pid", "feedback-error"} < set(listed["controllers"]) and "transfer-function" in listed["plants"]
    assert "cortex-m4" in listed["targets"]
    assert all(nncontrol.load(name).settings.description for name in listed["scenarios"])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("peroid=1", "peroid: there is no such key; did you mean 'period'?"),
        ("controller.pid.kq=1", "controller.pid.kq: there is no such key"),
        ("controller.kind=feedback_eror", "did you mean 'feedback-error'?"),
        ("controller.hiden=[4]", "did you mean 'hidden'?"),
        ("controller.hidden=[100000]", "controller.hidden"),
        ("plant.drug=1", "did you mean 'drag'?"),
        ("plant.drag=heavy", "plant.drag: should be a valid number"),
        ("plant.kind=fan.py:Fun", "choose from Fan"),
        ("plant.kind=none.py:Fan", "there is no file"),
        ("plant.dead_time=-1", "dead_time"),
        ("reference.kind=stairs", "reference.kind"),
        ("reference.values=[500]", "the set point 500 is outside the sensor's range, 0 to 400"),
        ("reference.values=[]", "reference.values"),
        ("reference.hold=0", "reference.hold"),
        ("period=-1", "period: should be greater"),
        ("period=nan", "period: should be a finite number"),
        ("duration=1e-5", "gives 0 ticks"),
        ("duration=3e9", "a run has from 1 to"),
        ("sensor.noise=[1,2]", "sensor.noise: give one number"),
        ("sensor.bits=64", "sensor.bits"),
        ("sensor=3", "sensor: should be a table"),
        ("events.0.plant.drug=1", "events.0.plant.drug"),
        ("events.3.at=1", "one of the list's 1 items"),
        ("cpu.target=cortex-m5", "cpu.target: there is no 'cortex-m5'"),
        ("cpu.clock=1e6", "a clock needs a target"),
        ("cpu.tasks=[{period=1,cost=-1,priority=1}]", "cpu.tasks.0.cost"),
        ("learning.mode=offline", "learning.mode"),
        ("version=2", "version"),
        ("seed", "needs a value"),
    ],
)
def test_a_mistake_in_a_scenario_names_the_key(setting, message):
    refused = cli("run", "fan.toml", "--set", setting)
    assert (refused.exit_code, refused.stdout) == (2, "") and message in refused.stderr


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("fan.toml", "hold = 12.0", "hold = 12,0", "line 13"),
        ("fan.toml", "period = 0.02", "", "period: is required"),
        ("fan.py", "torque, speed = x", "torque, speed = x,", "fan.py, line 24"),
        ("fan.py", "return x[1]", "return x[1", "fan.py, line 31"),
        ("fan.py", "/ self.inertia", "/ self.inertai", "fan.py, line 27"),
        ("fan.py", "(0.04, 100.0)", "(0.04, 100.0, 0.0)", "fan.py, line 24"),
        ("fan.py", "return x[1]", "return x", "output returns 2 numbers"),
        ("fan.py", "(0.0, 100.0)", "(100.0, 0.0)", "input_range must be (low, high)"),
        ("fan.py", "output_range =", "outputs =", "needs output_range"),
        ("fan.py", "(nncontrol.Plant)", "", "must derive from nncontrol.Plant"),
        ("fan.py", "@dataclass", "", "make it a field of a @dataclass"),
    ],
)
def test_a_mistake_in_a_file_names_the_line_or_the_attribute(file, old, new, message):
    edit(file, old, new)
    refused = cli("run", "fan.toml", *PID)
    assert refused.exit_code == 2 and message in refused.stderr


def test_a_choice_may_be_in_any_letter_case():
    words = {"solver": "RK4", "cpu.arithmetic": "Fixed", "learning.mode": "BATCH", "cpu.target": "Cortex-M4"}
    lower = {key: word.lower() for key, word in words.items()}
    assert nncontrol.load("fan.toml", words).provenance() == nncontrol.load("fan.toml", lower).provenance()


def test_a_scenario_saved_on_windows_reads_the_same():
    before = nncontrol.load("fan.toml").provenance()
    Path("fan.toml").write_bytes(Path("fan.toml").read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert nncontrol.load("fan.toml").provenance() == before


@pytest.mark.parametrize(
    "text", ["time,speed\n0,100\n0.1,150\n0.17,120\n", "Profile\nt (ms);rpm\n0;100,0\n100;150\n\n170;120\n"]
)
def test_set_points_come_from_a_file_beside_the_scenario(text, monkeypatch):
    Path("profile.csv").write_text(text)
    path = Path("fan.toml").absolute()
    monkeypatch.chdir("..")
    overrides = {"reference.kind": "file", "reference.path": "profile.csv", "duration": 0.24, "controller.kind": "pid"}
    assert nncontrol.load(path, overrides).run().setpoint.tolist() == [100] * 5 + [150] * 4 + [120] * 3
