import csv
import json
import math
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas
import pytest
from click.testing import CliRunner

import nncontrol
from nncontrol.cli import main
from nncontrol.studies.sweep import Between

PLANT = """
from dataclasses import dataclass

import nncontrol


@dataclass
class Runaway(nncontrol.Plant):
    heat: float = 0.0

    input_range = (-10.0, 10.0)
    output_range = (-10.0, 10.0)
    initial_state = (1.0,)

    def derivative(self, t, x, u):
        return [self.heat * x[0] * x[0] + 1.0 * u]

    def output(self, x):
        return x[0]
"""
SCENARIO = """
period = 0.01
duration = 4.0
seed = 7
plant.kind = "runaway.py:Runaway"
reference = { kind = "steps", values = [1, 2], hold = 2.0, smoothing = 0.1 }
controller = { kind = "pid", pid = { kp = 10.0, ki = 5.0 } }
sensor.noise = 0.05
"""
KP = "controller.pid.kp"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runaway.py").write_text(PLANT)
    Path("loop.toml").write_text(SCENARIO)


def cli(*words):
    return CliRunner().invoke(main, ["sweep", "loop.toml", "--out", "out", *words], catch_exceptions=False)


def rows(folder="out"):
    return list(csv.DictReader(Path(folder, "runs.csv").read_text(encoding="utf-8").splitlines()))


def test_each_row_is_the_run_that_it_names():
    done = cli("--vary", f"{KP}=2,8", "--vary", "plant.heat=0:0.5:3", "--seeds", "2", "--json")
    table = rows()
    assert [(row[KP], row["plant.heat"], row["seed"]) for row in table] == [
        (kp, heat, seed) for kp in ("2", "8") for heat in ("0.0", "0.25", "0.5") for seed in ("7", "8")
    ]
    for row in table:
        alone = nncontrol.load("loop.toml", {key: json.loads(row[key]) for key in (KP, "plant.heat", "seed")}).run()
        assert {name: float(row[name]) for name in alone.metrics} == alone.metrics
    summary = json.loads(done.stdout)
    assert summary == json.loads(Path("out/sweep.json").read_text())
    assert summary["best"]["settings"] == {KP: 8, "plant.heat": 0}
    assert summary["worst"]["settings"] == {KP: 2, "plant.heat": 0.5}
    assert summary["scenario"]["sensor"]["noise"] == 0.05 and "numba" in summary["versions"]
    assert Path("out/plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_run_that_diverges_is_a_row_and_never_the_best():
    done = cli("--vary", "plant.heat=50,0", "--json")
    lost, fine = rows()
    assert (done.exit_code, lost["diverged"], fine["diverged"]) == (0, "1", "0")
    assert math.isnan(float(lost["iae"])) and int(lost["ticks"]) < int(fine["ticks"]) == 400
    assert json.loads(done.stdout)["best"]["settings"] == {"plant.heat": 0}
    assert cli("--vary", "plant.heat=50,60").exit_code == 1


def test_draws_are_repeatable_and_spread_as_asked():
    vary = {KP: Between(1, 100, log=True), "sensor.bits": Between(8, 10, whole=True)}
    frame = nncontrol.sweep("loop.toml", vary, draws=200).to_pandas()
    assert set(frame["sensor.bits"]) == {8, 9, 10}
    assert frame[KP].between(1, 100).all() and 80 < (frame[KP] < 10).sum() < 120
    cli("--draw", f"{KP}=1:100:log", "--draw", "sensor.bits=8:10:int", "--draws", "200")
    pandas.testing.assert_frame_equal(frame, pandas.read_csv("out/runs.csv"))


def test_values_may_be_words_lists_and_seeds():
    words = ("--vary", "solver=auto,rk4", "--vary", "reference.values=[1,2],[3]", "--vary", "seed=3,1", "--traces")
    assert cli(*words).exit_code == 0
    assert [list(row.values())[:3] for row in rows()[1:3]] == [["auto", "[1, 2]", "1"], ["auto", "[3]", "3"]]
    trace = pandas.read_csv("out/traces/3/trace.csv")
    assert np.abs(trace.reference - trace.output).max() == pytest.approx(float(rows()[2]["max_error"]))


def interrupted(after, **options):
    def progress(done):
        if done >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nncontrol.sweep("loop.toml", {KP: [2, 8]}, seeds=10, out="out", progress=progress, **options)


def test_it_carries_on_after_an_interrupt_and_a_torn_line():
    interrupted(0.35)
    assert len(rows()) == 7
    with next(Path("out").glob(".*.part")).open("ab") as journal:
        journal.write(b"2,14,0.12")
    told = []
    resumed = nncontrol.sweep("loop.toml", {KP: [2, 8]}, seeds=10, out="out", progress=told.append)
    whole = nncontrol.sweep("loop.toml", {KP: [2, 8]}, seeds=10, out="whole")
    assert (resumed.resumed, len(told)) == (7, 13)
    assert rows() == rows("whole") and resumed.to_pandas().equals(whole.to_pandas())


@pytest.mark.parametrize(("name", "old", "new"), [("runaway.py", "1.0 * u", "2.0 * u"), ("loop.toml", "5.0", "6.0")])
def test_it_starts_again_if_what_it_runs_has_changed(name, old, new):
    interrupted(0.5)
    Path(name).write_text(Path(name).read_text().replace(old, new))
    assert nncontrol.sweep("loop.toml", {KP: [2, 8]}, seeds=10, out="out").resumed == 0
    assert float(rows()[0]["iae"]) == nncontrol.load("loop.toml", {KP: 2}).run().metrics["iae"]


def test_it_carries_on_after_a_kill():
    command = [sys.executable, "-m", "nncontrol", "sweep", "loop.toml", "--seeds", "3000", "--out", "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not any(path.stat().st_size > 20_000 for path in Path().glob("out/.*.part")):
            time.sleep(0.01)
        second = cli("--seeds", "2")
        process.kill()
        process.communicate(timeout=30)  # its helper processes hold the pipes until they leave too
    assert second.exit_code == 2 and "another sweep" in second.stderr
    assert 0 < json.loads(cli("--seeds", "3000", "--json").stdout)["resumed"] < 3000
    assert [int(row["seed"]) for row in rows()] == list(range(7, 3007))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--vary", "plant.haet=1,2"], "did you mean 'heat'"),
        (["--vary", "period=0.01,-1"], "period=-1"),
        (["--vary", "plant.heat="], "at least one value"),
        (["--vary", "plant.heat"], "needs values"),
        (["--vary", "plant.heat=1:2"], "LOW:HIGH:COUNT"),
        (["--vary", "plant.heat=1", "--vary", "plant.heat=2"], "twice"),
        (["--draw", "plant.heat=0:1"], "number of draws"),
        (["--draw", "plant.heat=0:1:log", "--draws", "2"], "above zero"),
        (["--vary", "plant.heat=0:1:1000", "--seeds", "100000"], "100,000,000 runs"),
        (["--metric", "rsme"], "did you mean 'rmse'"),
    ],
)
def test_bad_input_is_refused(words, cause):
    done = cli(*words)
    assert done.exit_code == 2 and cause in done.stderr
    assert not Path("out/runs.csv").exists()


def test_the_users_own_file_is_kept():
    Path("out").mkdir()
    Path("out/runs.csv").write_text("mine")
    assert cli("--seeds", "2").exit_code == 2
    assert Path("out/runs.csv").read_text() == "mine"


def test_an_earlier_sweeps_files_do_not_stay_beside_a_new_ones():
    cli("--seeds", "3", "--traces")
    Path("out/traces/2/trace.csv").write_text("mine")
    interrupted(0.5)
    assert {path.as_posix() for path in Path("out").rglob("[a-z]*.*")} == {"out/runs.csv", "out/traces/2/trace.csv"}


def test_the_users_words_stay_words():
    words = ["=1+1", "<script>alert(1)</script>", "two\nlines $\\x$"]
    result = nncontrol.sweep("loop.toml", {"description": words}, out="out")
    assert [row["description"] for row in rows()] == ["'=1+1", words[1], json.dumps(words[2])]
    for page in (Path("out/report.html").read_text(encoding="utf-8"), result._repr_html_()):
        assert "<script" not in page and "&lt;script" in page and "<table>" in page
        assert page.count("src=") == page.count('src="data:image/png') == 1
