"""`run_each` gives the same answers in this process, in others and on a cluster."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import distributed
import loky
import psutil
import pytest
from click.testing import CliRunner
from loops import scenario

import nncontrol
from nncontrol.cli import main
from nncontrol.studies.runs import run_each

several_cores = pytest.mark.skipif(loky.cpu_count() < 2, reason="needs two cores")

PLANT = """
from __future__ import annotations

import functools
from dataclasses import dataclass

from pydantic import PositiveFloat

import nncontrol
import friction_table


@functools.cache
def gain():
    return 2.0


@dataclass
class Cart(nncontrol.Plant):
    mass: PositiveFloat = 1.0

    input_range = (-10.0, 10.0)
    output_range = (-10.0, 10.0)
    initial_state = (0.0,)

    def derivative(self, t, x, u):
        return [(gain() * u - friction_table.VISCOUS * x[0]) / self.mass]

    def output(self, x):
        return x[0]
"""
SCENARIO = """
period = 0.01
duration = 5.0
plant.kind = "cart.py:Cart"
reference = { kind = "file", path = "profile.csv" }
controller = { kind = "pid", pid = { kp = 3.0, ki = 2.0 } }
sensor.noise = 0.05
"""


@pytest.fixture
def cart(tmp_path):
    folder = tmp_path / "my plant é"
    folder.mkdir()
    (folder / "cart.py").write_text(PLANT)
    (folder / "friction_table.py").write_text("VISCOUS = 0.5\n")
    (folder / "profile.csv").write_text("time,setpoint\n0,1\n2,3\n4,-1\n5,-1\n")
    (folder / "cart.toml").write_text(SCENARIO)
    yield nncontrol.load(folder / "cart.toml")
    del sys.modules["friction_table"]


def seeds(count):
    return [{"seed": seed} for seed in range(count)]


def iae(scenario):
    return scenario.run(trace=False).metrics["iae"]


def once_others_help(measure, folder):
    """`measure` and the process that ran it. This process dawdles until another has joined in."""
    parent, joined = os.getpid(), folder / "joined"

    def run(scenario):
        if os.getpid() != parent:
            time.sleep(0.01)
            joined.touch()
        else:
            deadline = time.monotonic() + 60
            while not joined.exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            time.sleep(0.02)
        return measure(scenario), os.getpid()

    return run


@several_cores
def test_other_processes_give_the_same_answers_in_order(cart, tmp_path):
    variants = [{"plant.mass": mass} | seed for mass in (1.0, 2.0, 3.0) for seed in seeds(30)]
    expected, told = [iae(cart.with_settings(variant)) for variant in variants], []
    found = list(run_each(once_others_help(iae, tmp_path), cart, variants, progress=told.append))
    assert [answer for answer, _ in found] == expected
    assert len({process for _, process in found}) > 1
    assert told == [done / 90 for done in range(1, 91)]


@several_cores
def test_other_processes_see_the_users_modules_as_they_are_in_memory(cart, tmp_path):
    sys.modules["friction_table"].VISCOUS = 1.5
    found = list(run_each(once_others_help(iae, tmp_path), cart, seeds(60)))
    assert [answer for answer, _ in found] == [iae(cart.with_settings(seed)) for seed in seeds(60)]
    assert len({process for _, process in found}) > 1


@several_cores
def test_an_error_comes_in_its_turn(tmp_path):
    def fussy(scenario):
        if scenario.settings.seed in (40, 45):
            raise nncontrol.InputError(f"seed {scenario.settings.seed}")
        return scenario.settings.seed

    found = []
    with pytest.raises(nncontrol.InputError, match="seed 40"):
        for answer, _ in run_each(once_others_help(fussy, tmp_path), scenario(), seeds(60)):
            found.append(answer)
    assert found == list(range(40))


@several_cores
def test_a_process_that_dies_loses_nothing(tmp_path):
    parent = os.getpid()

    def fatal(scenario):
        return scenario.settings.seed if os.getpid() == parent else os._exit(1)

    found = run_each(once_others_help(fatal, tmp_path), scenario(), seeds(20))
    assert [answer for answer, _ in found] == list(range(20))


def test_what_cannot_be_pickled_runs_here():
    numbers = (number for number in range(3000))
    assert list(run_each(lambda scenario: next(numbers), scenario(), seeds(3000))) == list(range(3000))


@several_cores
def test_a_script_needs_no_main_guard_and_ends_quietly(tmp_path):
    script = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
from dataclasses import dataclass
from pathlib import Path
from test_many_runs import *
from loops import Integrator

@dataclass
class Mine(Integrator):
    gain: float = 3.0

print("started")
found = list(run_each(once_others_help(iae, Path.cwd()), scenario(Mine), seeds(60)))
print(len({{answer for answer, _ in found}}), len({{process for _, process in found}}) > 1)

# As pytest and debuggers do, keep loky's thread and some modules until the very end.
import multiprocessing.util, threading
sys.kept = [threading, multiprocessing.util, threading.enumerate()]
"""
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert (done.stdout.split(), done.stderr) == (["started", "1", "True"], "")


@pytest.fixture(scope="module")
def cluster():
    # Even with no dashboard the scheduler serves a few HTTP routes, by default on a fixed port.
    on_loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": on_loopback}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as made:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [each for process in processes for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        yield made


def test_a_cluster_needs_none_of_the_users_files(cart, cluster, monkeypatch):
    folder, there = cart.folder, {"scheduler": cluster.scheduler_address}

    def files(scenario):
        return type(scenario.settings.plant.kind), Path(scenario.draft.reference.path).is_relative_to(folder)

    assert list(run_each(files, cart, [{}], **there)) == [(type, False)]

    def connect_once_the_files_are_gone(*given, connect=distributed.Client, **options):
        shutil.rmtree(folder)
        return connect(*given, **options)

    expected = [iae(cart.with_settings(seed)) for seed in seeds(40)]
    monkeypatch.setattr(distributed, "Client", connect_once_the_files_are_gone)
    assert list(run_each(iae, cart, seeds(40), **there)) == expected and not folder.exists()


def test_a_sweep_survives_a_killed_worker(cart, cluster, tmp_path):
    killed = []

    def kill_one_midway(done):
        if done > 0.1 and not killed:
            killed.append(next(iter(cluster.workers.values())).process.process)
            psutil.Process(killed[0].pid).kill()

    grid = {"plant.mass": [1.0, 2.0, 3.0]}
    there = {"scheduler": cluster.scheduler_address, "progress": kill_one_midway}
    nncontrol.sweep(cart, grid, seeds=200, out=tmp_path / "there", **there)
    nncontrol.sweep(cart, grid, seeds=200, out=tmp_path / "here")
    assert not killed[0].is_alive()
    assert (tmp_path / "there/runs.csv").read_bytes() == (tmp_path / "here/runs.csv").read_bytes()


@pytest.mark.parametrize(
    "words",
    [
        ["tune"],
        ["compare", "--seeds", "2"],
        ["latency", "--seeds", "1", "--set", "controller.kind=feedback-error"],
        ["check", "--seeds", "3", "--set", "expect.iae=100"],
    ],
    ids=lambda words: words[0],
)
def test_a_command_gives_the_same_answer_on_a_cluster(words, cart, cluster, monkeypatch):
    def answer(*more):
        monkeypatch.setattr("nncontrol.synthesis.tuning.memory._remembered", {})
        monkeypatch.setattr("nncontrol.synthesis.tuning.memory.cache_folder", lambda: cart.folder / str(len(more)))
        done = CliRunner().invoke(main, [*words, str(cart.path), "--json", *more], catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return done.stdout

    tasks = cluster.scheduler.n_tasks
    assert answer("--scheduler", cluster.scheduler_address) == answer()
    assert cluster.scheduler.n_tasks > tasks


def test_a_cluster_passes_on_bad_input(cart, cluster):
    with pytest.raises(nncontrol.InputError, match=r"plant\.mass"):
        list(run_each(iae, cart, [{"plant.mass": -1.0}], scheduler=cluster.scheduler_address))


@pytest.mark.parametrize("scheme", ["tcp", "http"])
def test_a_scheduler_that_is_not_there_is_bad_input(scheme, monkeypatch):
    monkeypatch.setattr("nncontrol.parallel.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(nncontrol.InputError, match="no Dask scheduler"):
            list(run_each(iae, scenario(), [{}], scheduler=f"{scheme}://127.0.0.1:{ours.getsockname()[1]}"))
