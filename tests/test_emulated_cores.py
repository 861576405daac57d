"""Exported C on emulated cores."""

import itertools
import re
import shutil
import subprocess

import numpy as np
import pytest
from exported import functions_of, heater, needs, random_network, steps

import nncontrol
from nncontrol import InputError
from nncontrol.firmware import boards, toolchains
from nncontrol.firmware.emulator import Emulator, Fault
from nncontrol.firmware.interface import Call, read_interface
from nncontrol.firmware.toolchains import Image, find_toolchain

ARM_GCC, AVR = needs("arm-none-eabi-gcc"), needs("avr-gcc", "simavr")
SOFT_FLOAT = re.compile(r"__aeabi_([fd]|u?[il]2[fd])|__\w*[sd]f\d?$|__fix|__fp_")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firmware")
    nncontrol.export(heater({"controller.replay": 32}), folder)
    return folder


@pytest.mark.parametrize(
    ("target", "compiler"),
    [
        ("cortex-m0plus", "zig"),
        ("rv32imc", "zig"),
        *(pytest.param(f"cortex-{core}", "gcc", marks=ARM_GCC) for core in ("m0plus", "m3", "m4", "m4f")),
        pytest.param("atmega328p", "gcc", marks=AVR),
    ],
)
def test_every_core_equals_the_simulation_with_no_floating_point(target, compiler, folder, tmp_path):
    result = nncontrol.verify(folder, target, compiler=compiler)
    assert result.passed, result.first_mismatch
    assert result.basis["cycles"] == ("measured" if target == "atmega328p" else "estimated")
    assert all(figures["cycles"] > (figures["instructions"] or 0) for figures in result.functions.values())
    assert result.ram_bytes == result.state_bytes + result.stack_bytes  # so no table has landed in RAM
    estimate = read_interface(folder).estimates["state_bytes"]
    if target == "atmega328p":  # which does not pad the structs
        estimate = nncontrol.export(heater({"controller.replay": 32}), tmp_path / "avr", target=target)["estimates"][
            "state_bytes"
        ]
    assert result.state_bytes == pytest.approx(estimate, abs=16)
    boards.build(folder, read_interface(folder), find_toolchain(target, compiler), tmp_path)
    assert not list(filter(SOFT_FLOAT.match, Image(tmp_path / "sized.elf", target).addresses))


@pytest.mark.parametrize("target", [pytest.param("cortex-m4f", marks=ARM_GCC), pytest.param("atmega328p", marks=AVR)])
@pytest.mark.parametrize(("format", "learn"), [("q15", False), ("q15", True), ("float32", True)])
def test_a_network_alone(target, format, learn, tmp_path):
    random_network(tmp_path / "net.npz", (3, 6, 2))
    nncontrol.export(tmp_path / "net.npz", tmp_path, format=format, learn=learn)
    result = nncontrol.verify(tmp_path, target)
    assert result.passed, result.first_mismatch
    assert (result.state_bytes > 0) == learn and result.ram_bytes == result.state_bytes + result.stack_bytes


@pytest.mark.parametrize("compiler", ["zig", pytest.param("gcc", marks=ARM_GCC)])
def test_the_whole_default_controller_fits_8_kib_with_no_c_library(compiler, tmp_path):
    nncontrol.export(heater(), tmp_path)
    roots = [f"ctl_{name}" for name in functions_of(tmp_path)]
    image = find_toolchain("cortex-m0plus", compiler).link([tmp_path / "src/ctl.c"], roots, tmp_path / "a.elf")
    assert image.flash_bytes <= 8192 and not [name for name in image.addresses if re.search("mem(cpy|set|clr)", name)]


@ARM_GCC
def test_counts_of_a_known_routine_and_a_crash(tmp_path):
    code = "push {r4, lr}; movs r4, #10; 1: ldr r1, [sp]; subs r4, #1; bne 1b; pop {r4, pc}".replace("; ", "\n")
    (tmp_path / "a.s").write_text(
        f".syntax unified\n.global f, g\n.thumb_func\nf: {code}\n.thumb_func\ng: ldr r0, [r0]\n"
    )
    emulator = Emulator(find_toolchain("cortex-m0plus", "gcc").link([tmp_path / "a.s"], ["f", "g"], tmp_path / "a.elf"))
    assert emulator.measure("f") == (2 + 3 * 10 + 1, 3 + 1 + (2 + 1) * 10 + 2 * 9 + 1 + 4, 8)
    with pytest.raises(Fault, match="g crashed"):
        emulator.call("g", 0)


@AVR
def test_avr_cycles_are_exact_and_a_crash_is_a_mismatch(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    random_network(tmp_path / "net.npz", (3, 6, 2))
    nncontrol.export(tmp_path / "net.npz", copy)

    def verified(statement):
        signature = "void net_forward(const int16_t *input, int16_t *output)"
        (copy / "src/net.c").write_text(f'#include "net.h"\n{signature} {{ {statement}; }}\n')
        return nncontrol.verify(copy, "atmega328p")

    short, long = (verified(f"__builtin_avr_delay_cycles({n})").functions["forward"]["cycles"] for n in (50, 200_050))
    assert 58 <= short <= 70 and long - short == 200_000  # a call and a return take 8, and the arguments a few
    assert "crashed" in verified("*(volatile char *)0x5000 = 1").first_mismatch["cause"]


@pytest.mark.parametrize("mode", ["background", "batch"])
def test_a_step_that_interrupts_learning_sees_the_old_weights_or_the_new(mode, tmp_path):
    scenario = heater({"learning.mode": mode, "learning.batch": 3, "learning.epochs": 2, "cpu.arithmetic": "fixed"})
    nncontrol.export(scenario, tmp_path)
    interface, toolchain = read_interface(tmp_path), find_toolchain("cortex-m0plus")
    board = boards.Board(boards.build(tmp_path, interface, toolchain, tmp_path)[0], interface, toolchain, tmp_path)
    init, learn, save = (Call(functions_of(tmp_path)[name], b"") for name in ("init", "learn", "save"))

    def in_turn(*calls):
        board.rewind(start)
        for call in calls:
            board.call(call)
        return board.snapshot()

    board.call(init)
    for step, tick in itertools.pairwise(steps(tmp_path, scenario.run().counts())[400:]):  # noqa: B007
        board.call(step)
        start, old = board.snapshot(), board.call(save)
        board.call(learn)
        if (new := board.call(save)) != old:
            break
    step_first, learn_first = in_turn(tick, learn), in_turn(learn, tick)
    assert old != new and step_first != learn_first
    board.rewind(start)
    symbol, arguments = board.prepare(learn)
    length = board.emulator.measure(symbol, *arguments).instructions
    seen = []

    def handler(stack):
        seen.append(board.call(save, stack=stack))
        board.call(tick, stack=stack)

    for after in sorted({*range(1, 150), *np.linspace(1, length - 1, 300).astype(int), *range(length - 150, length)}):
        board.rewind(start)
        assert board.emulator.interrupt(symbol, *arguments, after=int(after), handler=handler)
        assert seen[-1] in (old, new) and board.call(save) == new
        if mode == "background" or seen[-1] == old:  # a batch may drop the sample just after its weights are in
            assert board.snapshot() == (step_first if seen[-1] == old else learn_first)
    assert seen == sorted(seen, key=[old, new].index) and seen[0] == old and seen[-1] == new


@ARM_GCC
def test_the_whole_source_links_with_no_c_library(tmp_path):
    nncontrol.export(heater({"learning.mode": "background"}), tmp_path)
    flags = ["-O2", "-nostdlib", "-Wl,-e,ctl_step", "src/ctl.c", "-lgcc"]
    done = subprocess.run([*toolchains.GCC["cortex-m0plus"].split(), *flags], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


STARTUP = """
int main(void);
static void finish(int code) { __asm__ volatile("mov r1, %0; mov r0, #0x18; bkpt 0xab" : : "r"(code) : "r0", "r1"); }
static void fault(void) { finish(0); }
void reset(void) {
    *(volatile unsigned *)0xe000ed88 |= 15u << 20; /* switches the floating-point unit on */
    __asm__ volatile("dsb; isb");
    finish(main() ? 0 : 0x20026); /* the semihosting code for a normal exit */
}
__attribute__((section(".vectors"), used))
static void (*const vectors[])(void) = {(void (*)(void))0x20010000, reset, fault, fault};
"""
LAYOUT = "SECTIONS { .text 0 : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } .bss 0x20000000 : { *(.bss*) } }"


@needs("arm-none-eabi-gcc", "qemu-system-arm")
@pytest.mark.parametrize("format", ["fixed", "float32"])
def test_the_self_test_passes_on_a_booted_board(format, tmp_path):
    nncontrol.export(heater(), tmp_path, format=format)
    (tmp_path / "startup.c").write_text(STARTUP)
    (tmp_path / "board.ld").write_text(LAYOUT)
    sources = ["startup.c", "src/ctl.c", "examples/self_test/main.c", "examples/self_test/self_test.c"]
    flags = ["-O2", "-Isrc", "-nostartfiles", "-Tboard.ld", "-o", "image.elf"]  # and so with fused multiply-adds
    subprocess.run([*toolchains.GCC["cortex-m4f"].split(), *flags, *sources], cwd=tmp_path, check=True)
    qemu = ["qemu-system-arm", "-M", "mps2-an386", "-display", "none", "-nic", "none", "-semihosting", "-kernel"]
    assert subprocess.run([*qemu, "image.elf"], cwd=tmp_path, timeout=60, capture_output=True).returncode == 0


def test_a_missing_tool_comes_with_the_command_that_installs_it(folder, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="apt install gcc-avr"):
        nncontrol.verify(folder, "atmega328p")
    assert find_toolchain("cortex-m4").compiler == "zig"
    monkeypatch.setattr(toolchains.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "nncontrol\[emulate\]"'):
        nncontrol.verify(folder, "cortex-m4")
