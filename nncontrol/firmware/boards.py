"""Builds an exported folder for the host or an emulated core, makes calls there and measures them."""

import itertools
import random
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nncontrol.firmware import host, vectors
from nncontrol.firmware.interface import Call, Interface
from nncontrol.firmware.rendering import render
from nncontrol.firmware.toolchains import Toolchain

STATE, INTERRUPT = "nncontrol_state", "nncontrol_interrupt"
MEASURED_CALLS, MEASURED_INSTRUCTIONS, MEASURED_BYTES = 150, 2_000_000, 2**26  # at most, for each function
# Undefined behaviour then stops the program, and needs no run-time library.
TRAPS = ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")
Costs = dict[str, list[tuple[int | None, int, int]]]


@dataclass
class Outcome:
    """`costs` holds, for a function, the instructions, cycles and bytes of stack of each call that was measured."""

    compiler: str
    outputs: bytes = b""
    fault: str | None = None
    state_bytes: int | None = None
    flash_bytes: int | None = None
    static_bytes: int = 0
    costs: Costs = field(default_factory=dict)


def build_flags(calls: Sequence[Call]) -> list[str]:
    return ["-DNNCONTROL_VERIFY"] if vectors.interrupts(calls) else []


def run_on_host(
    folder: Path, interface: Interface, calls: Sequence[Call], work: Path, flags: Sequence[str] = TRAPS
) -> Outcome:
    (work / "driver.c").write_text(render("driver.c", interface.name, interface=interface, port="host"))
    (work / "calls.bin").write_bytes(vectors.script(calls, interface.functions))
    sources = [work / "driver.c", interface.source(folder)]
    flags = [*flags, *build_flags(calls), "-iquote", str(folder.absolute() / "src")]
    program = host.build(sources, work / "driver.exe", flags)
    outcome = Outcome(" ".join(Path(word).name for word in host.find_compiler()))
    try:
        done = subprocess.run([program], cwd=work, capture_output=True, timeout=host.LONGEST_RUN)
        if done.returncode:
            outcome.fault = f"it crashed or did something undefined (status {done.returncode})"
        else:
            outcome.state_bytes = int(done.stdout.split()[-1])
    except subprocess.TimeoutExpired:
        outcome.fault = f"it had not finished after {host.LONGEST_RUN} s"
    outcome.outputs = (work / "outputs.bin").read_bytes()
    return outcome


def build(folder: Path, interface: Interface, toolchain: Toolchain, work: Path) -> tuple[list[Path], Outcome]:
    """The object files, and the sizes of what a loop needs of them: init and the functions that run every tick."""
    objects = [toolchain.compile(interface.source(folder), work / "code.o")]
    roots = [f"{interface.name}_{function.name}" for function in interface.working]
    if interface.has_state:
        (work / "state.c").write_text(f'#include "{interface.name}.h"\n{interface.name}_t {STATE};\n')
        flags = ["-fno-common", "-iquote", str(folder.absolute() / "src")]
        objects.append(toolchain.compile(work / "state.c", work / "state.o", flags))
        roots += [f"{interface.name}_init", STATE]
    image = toolchain.link(objects, roots, work / "sized.elf")
    state_bytes = image.sizes.get(STATE, 0)
    outcome = Outcome(toolchain.describe(), state_bytes=state_bytes, flash_bytes=image.flash_bytes)
    outcome.static_bytes = image.ram_bytes - state_bytes
    return objects, outcome


class Board:
    """An exported folder's functions on an emulated Cortex-M or RISC-V core."""

    def __init__(self, objects: list[Path], interface: Interface, toolchain: Toolchain, work: Path) -> None:
        from nncontrol.firmware.emulator import Emulator

        roots = [f"{interface.name}_{function.name}" for function in interface.functions]
        image = toolchain.link(objects, roots + [STATE] * interface.has_state, work / "whole.elf")
        self.emulator, self.prefix = Emulator(image), interface.name
        self.state, self.state_bytes = image.addresses.get(STATE, 0), image.sizes.get(STATE, 0)
        self.buffers = {
            function.name: [(argument, self.emulator.allocate(argument.size)) for argument in function.arguments]
            for function in interface.functions
        }

    def prepare(self, call: Call) -> tuple[str, list[int]]:
        """Put a call's inputs in memory; returns its symbol and its arguments."""
        buffers, offset = self.buffers[call.function.name], 0
        for argument, address in buffers:
            if not argument.output:
                self.emulator.write(address, call.inputs[offset : offset + argument.size])
                offset += argument.size
        state = [] if call.function.state == "none" else [self.state]
        return f"{self.prefix}_{call.function.name}", state + [address for _, address in buffers]

    def call(self, call: Call, **options: int) -> bytes:
        symbol, arguments = self.prepare(call)
        result = self.emulator.call(symbol, *arguments, **options)
        outputs = [self.emulator.read(at, a.size) for a, at in self.buffers[call.function.name] if a.output]
        return b"".join(outputs) + (result.to_bytes(4, "little") if call.function.returns else b"")

    def play(self, calls: Iterator[Call], outputs: list[bytes], **options: int) -> None:
        """Make calls up to the next RESUME. Those that follow a call of learn interrupt it."""
        for call in itertools.takewhile(lambda call: call.function is not vectors.RESUME, calls):
            if call.function.name == "learn":
                symbol, arguments = self.prepare(call)
                self.emulator.intercept(
                    symbol, *arguments, pointer=INTERRUPT, handler=lambda stack: self.play(calls, outputs, stack=stack)
                )
            else:
                outputs.append(self.call(call, **options))

    def snapshot(self) -> bytes:
        return self.emulator.read(self.state, self.state_bytes) if self.state_bytes else b""

    def rewind(self, snapshot: bytes) -> None:
        if snapshot:
            self.emulator.write(self.state, snapshot)


def run_emulated(
    folder: Path, interface: Interface, calls: Sequence[Call], work: Path, toolchain: Toolchain
) -> Outcome:
    from nncontrol.firmware.emulator import Fault

    objects, outcome = build(folder, interface, toolchain, work)
    board = Board(objects, interface, toolchain, work)
    outputs: list[bytes] = []
    try:
        if vectors.interrupts(calls):
            board.play(iter(calls), outputs)
        else:
            outcome.costs = _measured(board, interface, calls, outputs)
    except Fault as fault:
        outcome.fault = str(fault)
    outcome.outputs = b"".join(outputs)
    return outcome


def _measured(board: Board, interface: Interface, calls: Sequence[Call], outputs: list[bytes]) -> Costs:
    """Counting is slow, so every call is made first, and then a sample of them again."""
    most, samples, rng = min(MEASURED_CALLS, MEASURED_BYTES // (board.state_bytes + 1) + 2), {}, random.Random(0)
    for function in interface.working:
        first, *others = [i for i, call in enumerate(calls) if call.function.name == function.name]
        samples[function.name] = [first, *rng.sample(others, min(most - 1, len(others)))]
    snapshots = {i: b"" for sample in samples.values() for i in sample}
    for i, call in enumerate(calls):
        if i in snapshots:
            snapshots[i] = board.snapshot()
        outputs.append(board.call(call))
    costs: Costs = {name: [] for name in samples}
    for name, sample in samples.items():
        spent = 0
        for i in sample:
            board.rewind(snapshots[i])
            symbol, arguments = board.prepare(calls[i])
            costs[name].append(cost := board.emulator.measure(symbol, *arguments))
            if (spent := spent + cost.instructions) > MEASURED_INSTRUCTIONS:
                break
    return costs
