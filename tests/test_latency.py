import contextlib
import json
import math

import pytest
from click.testing import CliRunner
from exported import needs
from loops import scenario

import nncontrol
from nncontrol.cli import main
from nncontrol.simulation.recovery import ErrorProfile


def errors(name):
    study = nncontrol.latency(name, seeds=3)
    return study.chosen.best, {mode: figures["iae"] for mode, figures in study.modes.items()}


def test_online_learning_wins_clearly_on_a_busy_chip():
    best, iae = errors("busy-chip")
    assert best == "online" and iae.pop("online") < 0.85 * min(iae.values())


def test_background_learning_wins_on_a_slow_chip():
    best, iae = errors("slow-chip")
    assert best == "background" and iae["background"] < 0.5 * min(iae["online"], iae["frozen"])


def test_a_slow_link_makes_the_host_lose():
    best, iae = errors("slow-link")
    fast_link = nncontrol.latency("slow-link", {"link": {}}, seeds=3).modes["host"]["iae"]
    assert best == "online" and iae["host"] > 1.4 * max(iae["batch"], fast_link)


def test_the_slowest_clock_is_where_deadlines_begin_to_be_missed():
    tasks = [{"period": 0.003, "cost": 0.0007, "priority": 1}]
    loaded = nncontrol.load("slow-link", {"cpu.tasks": tasks, "duration": 3, "learning.mode": "online"})
    clock = nncontrol.latency(loaded, seeds=1).modes["online"]["slowest_clock"]
    above, below = (loaded.with_settings({"cpu.clock": clock * factor}).run().timing for factor in (1.001, 0.999))
    assert above["deadline_misses"] == 0 < below["deadline_misses"]


def test_the_command_assumes_a_processor_says_so_and_gives_null_for_never(tmp_path):
    done = CliRunner().invoke(
        main, ["latency", "arm", "--seeds", "1", "--clock", "8MHz,16e6", "--json", "--out", tmp_path]
    )
    answer = json.loads(done.stdout)
    assert "cortex-m4f is assumed" in answer["assumptions"][0]
    assert [case["clock"] for case in answer["cases"]] == [8e6, 16e6]
    assert answer["modes"]["frozen"]["update_latency"] is None
    assert answer["modes"]["online"]["update_latency"] == pytest.approx(0.01)
    assert (tmp_path / "latency.png").stat().st_size and answer["verdict"] in (tmp_path / "report.html").read_text()


def test_a_controller_that_does_not_learn_is_refused():
    with pytest.raises(nncontrol.InputError, match="does not learn"):
        nncontrol.latency("arm", {"controller.kind": "pid"})


@pytest.mark.parametrize(
    ("pole", "expected"), [(0.99, math.log(0.01 / 1.0) / math.log(0.99) * 0.1), (0.9999, math.inf)]
)
def test_recovery_is_when_a_decaying_error_reaches_twice_the_usual(pole, expected):
    # With no input the output is an offset of 0.01, the usual error, plus a kick of 1 that decays.
    plant = {"kind": "state-space", "a": pole, "b": 1, "c": 1, "offset": 0.01, "period": 0.1}
    plant |= {"input_range": [-10, 10], "output_range": [-10, 10]}
    kick = [{"at": 100, "duration": 0.1, "actuator": {"load": 1.0}}]
    simulation = nncontrol.Simulation(
        scenario(reference__values=[0], duration=300).with_settings({"plant": plant, "events": kick})
    )
    profile = ErrorProfile(simulation)
    simulation.run()
    assert profile.recovery_time() == pytest.approx(expected, abs=0.25)


def test_measured_times_scale_with_the_clock():
    cpu = {"target": "cortex-m3", "clock": 8e6, "step_time": 0.002, "learn_time": [0.009]}
    slow, fast = nncontrol.latency("arm", {"cpu": cpu, "duration": 3}, seeds=1, clocks=["8MHz", "16MHz"]).cases
    assert slow.modes["online"]["deadline_misses"] > 0
    assert fast.modes["online"]["cpu_load"] == pytest.approx(0.55)


def test_only_a_mode_that_export_accepts_is_advised(tmp_path):
    loaded = nncontrol.load("slow-link", {"cpu.ram": 1500, "controller.replay": 128, "duration": 120})
    study = nncontrol.latency(loaded, seeds=1)
    assert study.modes[study.chosen.best]["fits"] and not study.modes["online"]["fits"]
    assert "bytes of RAM where 1,500 are free" in study.summary()["verdict"]
    for mode, figures in study.modes.items():
        with contextlib.nullcontext() if figures["fits"] else pytest.raises(nncontrol.InputError, match="RAM"):
            nncontrol.export(loaded.with_settings({"learning.mode": mode}), tmp_path)


def test_the_verdict_says_when_nothing_fits_and_a_processor_that_fits_is_preferred():
    loaded = nncontrol.load("slow-link", {"cpu.ram": 100, "duration": 3})
    assert nncontrol.latency(loaded, seeds=1).summary()["verdict"].startswith("No mode fits the memory")
    assert nncontrol.latency(loaded, seeds=1, targets=["cortex-m0plus", "cortex-m4"]).chosen.target == "cortex-m4"


@needs("arm-none-eabi-gcc")
def test_the_time_allowed_covers_an_arduino_build_with_wait_states_and_the_verdict_says_so(tmp_path):
    loaded = nncontrol.load(
        "arm", {"cpu": {"target": "cortex-m3", "arithmetic": "fixed"}, "duration": 10, "events": []}
    )
    nncontrol.export(loaded, tmp_path)
    measured = nncontrol.verify(tmp_path, "cortex-m3", optimisation="Os").functions["step"]["cycles"] / 72e6
    usual, from_ram = (nncontrol.latency(loaded, keys, seeds=1) for keys in ({}, {"cpu.wait_states": 0}))
    assert 1.05 * measured < from_ram.modes["online"]["delay_max"] < usual.modes["online"]["delay_max"] / 1.3
    assert "-Os, 2 flash wait states and a margin of 25%" in usual.summary()["verdict"]


@pytest.mark.parametrize("period", [1e-3, 5e-4, 3e-4])
def test_the_slowest_clock_allows_for_its_own_wait_states(period):
    loaded = nncontrol.load("slow-link", {"period": period, "duration": 0.1, "learning.mode": "online", "events": []})
    clock = nncontrol.latency(loaded, seeds=1).modes["online"]["slowest_clock"]
    misses = [
        loaded.with_settings({"cpu.clock": clock * factor}).run().timing["deadline_misses"]
        for factor in (0.999, 1.001, 1.1, 1.3)
    ]
    assert misses[0] > 0 and not any(misses[1:])
