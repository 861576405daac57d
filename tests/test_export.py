"""Exported C on the host: it equals the simulation, drops into a project, and leaves the user's files alone."""

import itertools
import json
import re
import shutil
import subprocess
import zlib
from dataclasses import dataclass, replace

import numpy as np
import pytest
from click.testing import CliRunner
from exported import commands, functions_of, heater, needs, random_network, run_main, saved, steps
from random_programs import STRICT
from test_learning import DIFFERENTIABLE, X, Y

import nncontrol
from nncontrol import InputError
from nncontrol.cli import main
from nncontrol.firmware.boards import run_on_host
from nncontrol.firmware.checkpoint import Verdict, make_checkpoint, read_checkpoint
from nncontrol.firmware.interface import Call, read_interface
from nncontrol.firmware.vectors import interrupts, read_vectors
from nncontrol.firmware.verify import execute
from nncontrol.learning import Momentum
from nncontrol.networks import Network
from nncontrol.networks.activations import by_name

HARSH = {
    "reference": {"kind": "random-steps", "low": 30, "high": 310, "hold": 150.0},
    "sensor.noise": 3.0,
    "events": [{"at": 900.0, "duration": 30.0, "sensor": {"nan": True}}, {"at": 2000.0, "actuator": {"supply": 0.6}}],
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "fïrm ware"
    nncontrol.export(heater(), folder)
    return folder


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def invoke(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def assert_strictly_clean(folder, work):
    interface = read_interface(folder)
    runs = read_vectors(folder, interface.functions).runs
    for _, group in itertools.groupby(runs, lambda run: interrupts(run.calls)):
        alike = list(group)
        outcome = run_on_host(folder, interface, [call for run in alike for call in run.calls], work, STRICT)
        assert (outcome.fault, outcome.outputs) == (None, b"".join(run.expected for run in alike))


@pytest.mark.parametrize("format", ["fixed", "float32"])
def test_untrained_c_gives_the_commands_of_a_harsher_run(format, tmp_path):
    nncontrol.export(heater(), tmp_path, format=format, untrained=True)
    harsh = HARSH | {"reference.smoothing": heater().settings.reference.smoothing, "cpu.arithmetic": format}
    counts = nncontrol.Simulation(replace(heater(harsh).resolve(), counts=True)).run().counts()
    assert (counts["measured"] == -1).any() and len(np.unique(counts["command"])) > 100
    np.testing.assert_array_equal(commands(tmp_path, counts), counts["command"])
    assert_strictly_clean(tmp_path, tmp_path)


def test_the_weights_are_those_at_the_end_of_the_scenario(trained):
    simulation = nncontrol.Simulation(heater({"cpu.arithmetic": "fixed"}))
    before = simulation.controller.fork()
    simulation.run()
    weights = read_checkpoint(trained, saved(trained))
    assert any((values != before.real(name)).any() for name, values in weights.items())
    for name, values in weights.items():
        np.testing.assert_array_equal(values, simulation.controller.real(name))


def test_the_vectors_reach_the_integer_extremes_and_learn(trained):
    runs = {run.name: run for run in read_vectors(trained, read_interface(trained).functions).runs}
    inputs = np.frombuffer(b"".join(call.inputs for call in runs["extremes"].calls), "<i4")
    assert {-(2**31), -1, 0, 4095, 4096, 2**31 - 1} <= set(inputs.tolist())
    size = functions_of(trained)["save"].outputs[0].size
    assert all(runs[name].expected[:size] != runs[name].expected[-size:] for name in ("scenario", "harsh"))


@pytest.mark.parametrize("mode", ["background", "batch", "host", "frozen"])
def test_every_learning_mode_is_clean_and_equals_the_simulation(mode, tmp_path):
    scenario = heater({"learning.mode": mode, "learning.batch": 50})
    nncontrol.export(scenario, tmp_path, untrained=True)
    assert_strictly_clean(tmp_path, tmp_path)
    if mode != "host":  # whose weights come over a link
        counts = scenario.with_settings({"cpu.arithmetic": "fixed"}).run().counts()
        np.testing.assert_array_equal(commands(tmp_path, counts), counts["command"])


def test_several_channels_and_an_identifiers_prediction(tmp_path):
    scenario = nncontrol.load("identify-narendra-5", {"cpu.arithmetic": "fixed"})
    scenario = scenario.with_settings({"duration": 500 * scenario.settings.period})
    nncontrol.export(scenario, tmp_path, untrained=True)
    assert_strictly_clean(tmp_path, tmp_path)
    result, functions = scenario.run(), functions_of(tmp_path)
    after = [Call(functions[name], b"") for name in ("prediction", "learn")]
    calls = [call for step in steps(tmp_path, result.counts()) for call in (step, *after)]
    outputs = np.frombuffer(execute(tmp_path, [Call(functions["init"], b""), *calls]).outputs, "<i4").reshape(500, 4)
    np.testing.assert_array_equal(outputs[:, :2], result.counts()["command"])
    np.testing.assert_array_equal(outputs[:, 2:], result.converters.setpoint.to_counts(result.signals["predicted"]))


@pytest.mark.parametrize(("format", "learn"), [("q15", False), ("q7", False), ("q15", True), ("float32", True)])
def test_a_network_alone(format, learn, tmp_path):
    w = random_network(tmp_path / "net.npz", (3, 6, 2))
    export = nncontrol.export(tmp_path / "net.npz", tmp_path, format=format, learn=learn)
    assert_strictly_clean(tmp_path, tmp_path)
    x, ctype = np.array([0.5, -0.25, 0.125]), "float" if format == "float32" else "int16_t"
    counts = (x - export["input"]["offset"]) / export["input"]["scale"]
    call = "net_t n; net_init(&n); net_train(&n, x, x, y)" if learn else "net_forward(x, y)"
    program = f"""#include "net.h"
        int main(void) {{ {ctype} x[] = {{{", ".join(map(str, counts))}}}, y[2];
        {call}; printf("%f %f", (double)y[0], (double)y[1]); }}"""
    y = np.array(run_main([tmp_path], program, tmp_path)) * export["output"]["scale"] + export["output"]["offset"]
    truth = w["W1"] @ np.tanh(w["W0"] @ x + w["b0"]) + w["b1"]
    np.testing.assert_allclose(y, truth, atol=0.02 if format == "q7" else 1e-3)


@pytest.mark.parametrize(("format", "error"), [("q15", 3e-3), ("float32", 5e-5)])
@pytest.mark.parametrize("activation", DIFFERENTIABLE)
def test_every_differentiable_activation_predicts_and_trains_in_c(activation, format, error, tmp_path):
    x, y = X[:40], 0.5 * Y[:40, None]
    network = Network((2, 4, 1), np.random.default_rng(0), activation=by_name(activation))
    export = nncontrol.export(network, tmp_path, format=format, learn=True)
    assert nncontrol.verify(tmp_path).passed

    def counts(real, port):
        scaled = (real - export[port]["offset"]) / export[port]["scale"]
        return (np.rint(scaled).astype("<i2") if format == "q15" else scaled.astype("<f4")).tobytes()

    functions, rule, expected = functions_of(tmp_path), Momentum(network, 1 / 64, 7 / 8), []
    calls, untrained = [Call(functions["init"], b"")], network(x)
    for sample, target in zip(x, y, strict=True):
        calls.append(Call(functions["train"], counts(sample, "input") + counts(target, "output")))
        forward = network.forward(sample)
        rule.update(forward, target - forward.output)
        expected.append(forward.output[0])
    outputs = np.frombuffer(execute(tmp_path, calls).outputs, "<i2" if format == "q15" else "<f4")
    np.testing.assert_allclose(outputs * export["output"]["scale"] + export["output"]["offset"], expected, atol=error)
    assert np.abs(untrained[:, 0] - expected).max() > 0.1


def test_updates_smaller_than_one_bit_accumulate(tmp_path):
    np.savez(tmp_path / "net.npz", W0=np.zeros((1, 1)), b0=np.zeros(1))
    nncontrol.export(tmp_path / "net.npz", tmp_path, learn=True, rate=2**-12)
    program = """#include "net.h"
        int main(void) { net_t n; int16_t x = 0, target = 20, y; net_init(&n);
        for (int i = 1; i <= 10000; i++) { net_train(&n, &x, &target, &y);
            if (i == 3 || i == 10000) printf("%d ", y); }}"""
    assert run_main([tmp_path], program, tmp_path) == [0, pytest.approx(20, abs=2)]


def test_two_controllers_in_one_program_and_no_drift_in_a_million_steps(trained, tmp_path):
    nncontrol.export(heater({"controller.kind": "pid"}), tmp_path / "pid", name="Pid2")
    program = """#include "ctl.h"
        #include "Pid2.h"
        int main(void) { static ctl_t a; Pid2_t b; int32_t level = CTL_MEASURED_TO_COUNTS(195.0), u, v;
        ctl_init(&a); Pid2_init(&b);
        for (int i = 1; i <= 1000000; i++) {
            ctl_step(&a, &level, &level, &u); ctl_learn(&a); Pid2_step(&b, &level, &level, &v); Pid2_learn(&b);
            if (i == 1 || i == 1000000) printf("%d %d ", u, v);
        }}"""
    printed = run_main([trained, tmp_path / "pid"], program, tmp_path, ["-Wall", "-Wextra", "-Werror"])
    at_rest = round(heater().plant.initial_input[0] / 400 * 65535)
    assert printed[:2] == printed[2:] and printed[1] == at_rest


def test_the_helpers_convert_as_the_simulation_does(trained, tmp_path):
    program = """#include "ctl.h"
        int main(void) { volatile double zero = 0; const double nan = zero / zero;
        printf("%d %d %d %d %f ", CTL_MEASURED_TO_COUNTS(125.0), CTL_MEASURED_TO_COUNTS(-1e300),
            CTL_MEASURED_TO_COUNTS(1e300), CTL_MEASURED_TO_COUNTS(nan), CTL_COMMAND_FROM_COUNTS(21845));
        printf("%d %d %d %d %d", CTL_SETPOINT_DECIMALS, ctl_setpoint_to_counts(125000000),
            ctl_setpoint_to_counts(INT32_MIN), ctl_setpoint_to_counts(INT32_MAX), ctl_command_from_counts(21845)); }"""
    expected = [1433, -1, -1, -1, 400 / 3, 6, 1433, 0, 4095, 133333333]
    assert run_main([trained], program, tmp_path) == pytest.approx(expected, abs=1e-5)


def test_checkpoints_go_both_ways_exactly(trained):
    counts = heater({"cpu.arithmetic": "fixed", "duration": 1500.0}).run().counts()
    functions = functions_of(trained)
    block = saved(trained, [call for step in steps(trained, counts) for call in (step, Call(functions["learn"], b""))])
    assert block != saved(trained) and zlib.crc32(block[:-4]) == int.from_bytes(block[-4:], "little")
    assert make_checkpoint(trained, read_checkpoint(trained, block)) == block
    halved = {name: np.round(values * 64) / 128 for name, values in read_checkpoint(trained, block).items()}
    restored = read_checkpoint(trained, saved(trained, [Call(functions["restore"], make_checkpoint(trained, halved))]))
    assert all((restored[name] == values).all() for name, values in halved.items())
    with pytest.raises(InputError, match="lie within"):
        make_checkpoint(trained, {name: values + 1e9 for name, values in halved.items()})


def test_any_flipped_bit_or_foreign_block_is_refused(trained, tmp_path):
    nncontrol.export(heater(), tmp_path, name="other")
    good, functions = saved(trained), functions_of(trained)
    bad = [saved(tmp_path)] + [good[:i] + bytes([good[i] ^ 1 << i % 8]) + good[i + 1 :] for i in range(len(good))]
    restores = [Call(functions["restore"], block) for block in bad]
    verdicts = np.frombuffer(execute(trained, [Call(functions["init"], b""), *restores]).outputs, "<i4")
    assert verdicts[0] == Verdict.FOREIGN and verdicts.all()
    assert saved(trained, restores) == good
    for block in (*bad[:20], good[:-1], b""):
        with pytest.raises(InputError, match="the checkpoint"):
            read_checkpoint(trained, block)


@needs("cmake", "ctest", "g++")
def test_the_folder_builds_with_cmake_and_from_cpp_and_its_self_test_can_fail(copy, tmp_path):
    def self_test():
        subprocess.run(["cmake", "--build", tmp_path / "build"], check=True, capture_output=True)
        return subprocess.run(["ctest"], cwd=tmp_path / "build", capture_output=True).returncode

    subprocess.run(["cmake", "-S", copy, "-B", tmp_path / "build"], check=True, capture_output=True)
    assert self_test() == 0
    methods = "void begin(long); bool operator!(); void print(const char *); template <class T> void println(T);"
    (tmp_path / "Arduino.h").write_text(f"struct Port {{ {methods} }}; extern Port Serial;\n")
    sources = [copy / name for name in ("src/ctl.c", "examples/timer.c", "examples/self_test/self_test.ino")]
    flags = ["-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{copy / 'src'}", "-include", tmp_path / "Arduino.h"]
    subprocess.run(["g++", *flags, "-x", "c++", *sources], check=True)
    assert json.loads((copy / "library.json").read_text())["headers"] == "ctl.h"
    change_entry(copy / "src/ctl.c", r"initial\w*output_weights", 5_000_000)
    assert self_test() != 0


def change_entry(source, table, by):
    pattern = rf"({table}\w*\[\d+\][^=;]*= \{{\s*)(-?\d+)"
    changed, count = re.subn(pattern, lambda m: f"{m[1]}{int(m[2]) + by}", source.read_text(), count=1)
    assert count == 1
    source.write_text(changed)


@pytest.mark.parametrize("table", ["initial", "tanh"])
def test_verify_fails_when_one_table_entry_changes_by_one(table, copy):
    assert invoke("verify", copy).exit_code == 0
    change_entry(copy / "src/ctl.c", table, 1)
    result = invoke("verify", copy, "--json")
    assert result.exit_code == 1 and json.loads(result.stdout)["mismatches"] > 0


@pytest.mark.parametrize(("sabotage", "cause"), [("command[0]++", "the C gives"), ("*(volatile int *)0 = 0", "crash")])
def test_verify_names_the_first_tick_that_differs(sabotage, cause, copy):
    source = copy / "src/ctl.c"
    wrapper = f"""void ctl_step(ctl_t *c, const int32_t *setpoint, const int32_t *measured, int32_t *command) {{
        static int tick; real_step(c, setpoint, measured, command); if (tick++ == 77) {sabotage}; }}"""
    source.write_text(source.read_text().replace("void ctl_step(", "static void real_step(") + wrapper)
    first = nncontrol.verify(copy).first_mismatch
    assert (first["run"], first["tick"], first["signal"]) == ("scenario", 77, "command") and cause in first["cause"]


def test_exporting_again_is_identical_and_spares_the_users_files(trained, copy):
    for name in ("src/board.c", "examples/timer.c"):
        (copy / name).write_text("/* mine */")
    before = contents(copy)
    assert nncontrol.export(heater(), copy)["kept"] == ["examples/timer.c"]
    assert contents(copy) == before
    (copy / "src/ctl.c").write_text("/* mine too */")
    before = contents(copy)
    with pytest.raises(InputError, match=r"ctl\.c was edited"):
        nncontrol.export(heater({"seed": 5}), copy)
    assert contents(copy) == before


def test_a_fixed_point_source_is_freestanding_and_has_no_globals(trained):
    text = re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in trained.glob("src/*")), flags=re.DOTALL)
    assert set(re.findall(r"#include <(std\w+|math|string)\.h>", text)) <= {"stdint", "stddef"}
    assert not re.search(r"\b(float|double|malloc|main)\b|^static (?!const|inline)[^(]*[;=]", text, re.MULTILINE)


@dataclass
class Integrator(nncontrol.Controller):
    bound: float = 1.0

    def setup(self, loop):
        self.total = nncontrol.state(loop.initial_command * 0, bound=self.bound)

    def step(self, signals):
        self.total += 0.02 * signals.error
        return np.clip(self.total + 8 * signals.error, -1, 1)


def test_the_report_counts_saturation(tmp_path):
    scenario = heater({"controller": {"kind": Integrator, "bound": 0.125}, "cpu.arithmetic": "fixed"})
    report = nncontrol.export(scenario, tmp_path)["quantisation"]
    counts = scenario.run()
    total, saturated = 0.0, []
    for error in (counts.reference - counts.measured) / 150:
        total = np.clip(total + 0.02 * error, -0.125, 0.125)
        saturated.append(abs(total) == 0.125)
    signal = next(signal for signal in report["signals"] if signal["name"] == "law.total")
    assert signal["bound"] == pytest.approx(0.125) and np.mean(saturated) > 0.1
    assert signal["saturated"] == pytest.approx(np.mean(saturated), abs=0.01)
    assert report["tracking"]["fixed"]["rmse"] == counts.metrics["rmse"]


@dataclass
class CoarseIntegrator(Integrator):
    def setup(self, loop):
        self.total = nncontrol.state(0.0, bound=1, bits=8)


def test_a_controller_that_fixed_point_breaks_is_refused(tmp_path):
    with pytest.raises(InputError, match="fixed point breaks this controller"):
        nncontrol.export(heater({"controller": {"kind": CoarseIntegrator}}), tmp_path)
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "atmega328p", "--set", "controller.replay=1024"], "RAM, and atmega328p has 2,048"),
        (["--flash", "500"], "bytes of flash"),
        (["--target", "cortex-m5"], "did you mean"),
        (["--format", "q15"], "no format 'q15'"),
        (["--name", "a*/b"], "cannot start a C name"),
        (["--name", "int32"], "taken by the C library"),
        (["--learn"], "for a network alone"),
    ],
)
def test_export_refuses_with_the_reason(arguments, message, tmp_path):
    result = invoke("export", "heater", "--out", tmp_path, *arguments)
    assert (result.exit_code, contents(tmp_path)) == (2, {}) and message in result.stderr


@pytest.mark.parametrize("name", ["export.json", "vectors.npz", "src/ctl.c"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:900])])
def test_verify_refuses_a_damaged_folder(name, damage, copy):
    damage(copy / name)
    result = invoke("verify", copy)
    assert result.exit_code == 2 and name.removeprefix("src/") in result.stderr
