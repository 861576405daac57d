"""`verify` interrupts the C's learning with steps, in the order of a simulated processor."""

import re
import shutil

import pytest
from exported import heater, needs

import nncontrol
from nncontrol.firmware.interface import read_interface
from nncontrol.firmware.vectors import read_vectors

KEYS = {"background": {"queue": 3}, "batch": {"batch": 12, "epochs": 2}}
ARM_GCC, AVR = needs("arm-none-eabi-gcc"), needs("avr-gcc", "simavr")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folders = {mode: tmp_path_factory.mktemp(mode) for mode in KEYS}
    for mode, folder in folders.items():
        nncontrol.export(heater({"learning": {"mode": mode, **KEYS[mode]}, "controller.replay": 8}), folder)
    return folders


def order_of_calls(folder):
    """A dot for each step, and brackets around each call of learn."""
    (run,) = (run for run in read_vectors(folder, read_interface(folder).functions).runs if run.name == "interrupted")
    return "".join({"step": ".", "learn": "(", "resume": ")"}.get(call.function.name, "") for call in run.calls)


def test_in_the_background_samples_wait_and_are_dropped(folders):
    order = order_of_calls(folders["background"])
    assert re.fullmatch(r"(\.|\(\.*\))*", order) and order.count(".") == 1000
    assert "(....." in order and ")()()(" in order and 500 < order.count("(") < 900


def test_a_batch_is_collected_and_then_learned_from_over_many_ticks(folders):
    assert re.fullmatch(r"(\.{12,15}\(\.{6,}\)){40,}\.*", order_of_calls(folders["batch"]))


@pytest.mark.parametrize("mode", KEYS)
@pytest.mark.parametrize(
    ("target", "compiler"),
    [
        ("host", None),
        ("cortex-m0plus", "zig"),
        ("rv32imc", "zig"),
        pytest.param("cortex-m4", "gcc", marks=ARM_GCC),
        pytest.param("atmega328p", "gcc", marks=AVR),
    ],
)
def test_the_c_gives_the_simulations_commands_and_weights(mode, target, compiler, folders):
    result = nncontrol.verify(folders[mode], target, compiler=compiler)
    assert result.passed and result.ticks["interrupted"] == 1000, result.first_mismatch


def test_so_does_float32_from_pretrained_weights(tmp_path):
    nncontrol.export(heater({"learning": {"mode": "background", "pretrain": True}}), tmp_path, format="float32")
    assert nncontrol.verify(tmp_path).passed


@pytest.mark.parametrize("target", ["host", "cortex-m0plus"])
@pytest.mark.parametrize(
    ("mode", "statements", "moved_before"),
    [
        pytest.param("background", r"ctl_publish\(c\);", r"ctl_learn_from\(", id="publishes before it learns"),
        pytest.param("background", r"c->waiting\[c->tail\] = 0;\s*c->tail = .*", r"ctl_publish\(", id="frees late"),
        pytest.param("batch", r"ctl_publish\(c\);", r"for \(int epoch", id="publishes an unfinished batch"),
        pytest.param("batch", r"c->full = 0;", r"for \(int epoch", id="collects while it learns"),
    ],
)
def test_a_fault_that_shows_only_when_learning_takes_time_is_caught(
    mode, statements, moved_before, target, folders, tmp_path
):
    source = shutil.copytree(folders[mode], tmp_path / "copy") / "src/ctl.c"
    head, learn = source.read_text().split("void ctl_learn(")
    moved = re.search(statements, learn)[0]
    learn = re.sub(f"(?={moved_before})", moved + "\n", learn.replace(moved, "", 1), count=1)
    source.write_text(f"{head}void ctl_learn({learn}")
    assert nncontrol.verify(tmp_path / "copy", target).first_mismatch["run"] == "interrupted"  # the last of the runs
