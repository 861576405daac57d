"""Bad scenarios, bad caches, full disks and interruptions."""

import _thread
import contextlib
import errno
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings, strategies as st

import nncontrol
from nncontrol.cli import main
from nncontrol.files import write_files

KEYS = """period duration seed solver version description plant plant.kind plant.mass plant.length plant.start
plant.dead_time plant.input_range plant.output_range plant.initial_state plant.initial_input reference reference.kind
reference.low reference.high reference.first reference.hold reference.smoothing controller controller.kind
controller.hidden controller.dead_time controller.pid.kp controller.pid.ki controller.pid.filter controller.pid.b
sensor.bits sensor.noise sensor.encoder sensor.encoder.resolution sensor.disturbances sensor.disturbances.mass
actuator.bits cpu.arithmetic cpu.step_time cpu.learn_time cpu.jitter cpu.tasks cpu.target cpu.clock learning.mode
learning.batch learning.freeze_at learning.host_speed link.bandwidth events events.0.at events.0.every
events.0.duration events.0.plant.mass events.0.plant.dead_time events.0.sensor.offset events.0.actuator.load
identifier.activation expect.rmse""".split()  # noqa: SIM905
NUMBERS = st.sampled_from([0, 1, -1, 3, 0.5, -0.0, 1e-300, 1e-9, 1e9, 1e300, 2**70, float("nan"), float("inf"), True])
WORDS = st.sampled_from(["", "pid", "sine", "file", "motor", "x.py", "x.json", "a.b", "../", "é", "\0", "1"])
VALUES = st.recursive(
    NUMBERS | WORDS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=1), max_leaves=3
)
PID = {"controller.kind": "pid", "duration": 0.2, "events.0.at": 0.1}


@settings(
    max_examples=int(os.environ.get("BAD_SCENARIOS", 400)),
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
@given(st.sampled_from(KEYS), VALUES)
def test_any_value_of_any_key_gives_a_result_or_a_message(key, value):
    with contextlib.suppress(nncontrol.InputError):
        scenario = nncontrol.load("arm", PID).with_settings({key: value})
        if scenario.settings.ticks <= 1000 and scenario.settings.controller.pid:
            result = scenario.run()
            assert result.divergence or result.ticks == scenario.settings.ticks
            assert result.summary() and repr(result)


def start_run(cache):
    command = [sys.executable, "-m", "nncontrol", "run", "narendra", "--set", "controller.kind=pid", "--json"]
    return subprocess.Popen(command, env=os.environ | {"NNCONTROL_CACHE": str(cache)}, stdout=subprocess.PIPE)


def finish(process):
    output = process.communicate()[0]
    assert process.returncode == 0
    return output


def test_the_cache_survives_two_compilers_at_once_and_damage_and_is_not_written_again(tmp_path):
    cache = tmp_path / "my cache é"
    first, second = (finish(process) for process in [start_run(cache), start_run(cache)])
    objects = {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")}
    assert objects and first == second == finish(start_run(cache))
    assert objects == {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")}
    for path in [*objects, *cache.rglob("*.py")]:
        path.write_bytes(path.read_bytes()[:100])
    assert finish(start_run(cache)) == first


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder inside a file
    assert b'"ticks": 6000' in finish(start_run(tmp_path / "file" / "cache"))


def test_a_full_disk_leaves_the_old_files_whole(tmp_path):
    def filling():
        yield b"half"
        raise OSError(errno.ENOSPC, "No space left on device")

    write_files(tmp_path, {"a.txt": "old", "b.txt": "old"})
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(OSError, match=r"No space.*b\.txt"):
        write_files(tmp_path, {"a.txt": "new", "b.txt": filling()})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_ctrl_c_stops_a_long_compiled_run_and_writes_nothing(tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    nncontrol.load("arm", PID).run()
    threading.Timer(1.0, _thread.interrupt_main).start()
    words = ["run", "arm", "--set", "controller.kind=pid", "--set", "duration=9e7", "--out", str(tmp_path / "out")]
    done = CliRunner().invoke(main, words)
    assert (done.exit_code, done.stderr) == (130, "Interrupted.\n")
    assert not Path(tmp_path / "out").exists()
