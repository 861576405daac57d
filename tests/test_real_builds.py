"""An export builds as people build it: with Arduino's tools, an old GCC or a bare CMake project."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from exported import commands, heater, needs

import nncontrol
from nncontrol import InputError
from nncontrol.compiler import c_helpers

ARDUINO = needs("arduino-builder", "avr-gcc", "simavr")


def build_sketch(library, work):
    work.mkdir()
    options = {
        "-tools": "/usr/bin",
        "-fqbn": "arduino:avr:uno",
        "-libraries": library.parent,
        "-build-path": work,
        "-prefs": "compiler.cpp.extra_flags=-DDECIMAL_DIG=9",  # which Debian's core needs
    }
    command = ["arduino-builder", "-hardware", "/usr/share/arduino/hardware", "-hardware", "/usr/share/arduino-builder"]
    command += [word for pair in options.items() for word in pair]
    return subprocess.run([*command, library / "examples/self_test/self_test.ino"], capture_output=True, text=True)


def verdict_of(image):
    """The sketch never ends. After a crash simavr waits for a debugger, and says so."""
    command = ["timeout", "120", "stdbuf", "-oL", "simavr", "-m", "atmega328p", "-f", "16000000", image]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as simulator:
        found = (re.search(rb"passed|FAILED|avr_gdb_init", line) for line in simulator.stdout)
        verdict = next((match[0].decode() for match in found if match), None)
        simulator.terminate()
    return verdict


@ARDUINO
@pytest.mark.parametrize(
    ("settings", "format"),
    [({}, "fixed"), ({"controller.hidden": 4}, "float32"), ({"learning.mode": "background"}, "fixed")],
)
def test_the_largest_controller_that_is_exported_for_an_uno_passes_its_self_test_there(settings, format, tmp_path):
    library = tmp_path / "libraries" / "ctl"

    def export(replay):
        scenario = heater(settings | {"controller.replay": replay})
        return nncontrol.export(scenario, library, format=format, target="atmega328p")

    small, sample_bytes = export(8), 8 if format == "fixed" else 16
    spare = small["limits"]["ram_bytes"] - small["estimates"]["state_bytes"] - small["estimates"]["stack_bytes"]
    longest = 8 + (spare - 2) // sample_bytes  # the ring's two counters may each take a byte more
    with pytest.raises(InputError, match=r"core and Serial leave 1,792.*controller\.replay"):
        export(longest + 2)
    export(longest)
    built = build_sketch(library, tmp_path / "build")
    assert built.returncode == 0, built.stderr
    assert verdict_of(tmp_path / "build/self_test.ino.elf") == "passed"


@pytest.mark.parametrize("disturbances", [{}, {"convection": [0, 2], "ambient": [0, 40]}])
def test_the_default_law_fits_an_uno_and_says_how_to_simulate_it(disturbances, tmp_path):
    keys = {"sensor.disturbances": disturbances, "cpu.arithmetic": "fixed"}
    exported = nncontrol.export(heater(keys), tmp_path, target="atmega328p", untrained=True)
    counts = heater(keys | {"cpu.ram": exported["fitted_to_ram"]}).run().counts()
    assert (commands(tmp_path, counts) == counts["command"]).all()
    assert "fitted_to_ram" not in nncontrol.export(heater(), tmp_path, target="cortex-m0plus", ram=2048)


@ARDUINO
def test_a_sketch_with_no_room_for_its_stack_does_not_compile(tmp_path):
    nncontrol.export(heater({"controller.replay": 140}), tmp_path / "libraries" / "ctl")
    assert "too little RAM" in build_sketch(tmp_path / "libraries" / "ctl", tmp_path / "build").stderr


def test_the_c_uses_only_built_ins_that_gcc_4_has():
    templates = [Path(c_helpers.__file__).parent / "templates", Path(nncontrol.__file__).parent / "firmware/templates"]
    texts = [path.read_text() for folder in templates for path in folder.iterdir() if path.name != "avr.c.jinja"]
    used = set(re.findall(r"__builtin_\w+|__has_\w+|arm_acle", "".join(texts)))
    assert used == {"__builtin_expect", "__builtin_memcpy"}


@needs("cmake", "gcc")
@pytest.mark.parametrize(
    ("options", "level"),
    [
        ([], "-O2"),
        (["-DCMAKE_BUILD_TYPE=Debug"], "-O2"),
        (["-DCMAKE_BUILD_TYPE=MinSizeRel"], "-Os"),
        (["-DCMAKE_C_FLAGS=-Og"], "-Og"),
    ],
)
def test_cmake_optimises_unless_the_project_chooses_a_level(options, level, tmp_path):
    nncontrol.export(heater({"controller.kind": "pid"}), tmp_path / "ctl")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(a C)\nadd_subdirectory(ctl)"
    )
    command = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", "-DCMAKE_EXPORT_COMPILE_COMMANDS=1", *options]
    subprocess.run(command, check=True, capture_output=True)
    (entry,) = json.loads((tmp_path / "build/compile_commands.json").read_text())
    assert re.findall(r"-O\w", entry["command"]) == [level]
