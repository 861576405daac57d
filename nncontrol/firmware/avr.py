"""Makes calls on an ATmega328P in simavr, which counts cycles exactly."""

import itertools
import re
import struct
import subprocess
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from nncontrol.errors import InputError
from nncontrol.firmware import vectors
from nncontrol.firmware.boards import Outcome, build
from nncontrol.firmware.host import LONGEST_RUN
from nncontrol.firmware.interface import Call, Interface
from nncontrol.firmware.rendering import render
from nncontrol.firmware.toolchains import Image, Toolchain, require_program
from nncontrol.targets import TARGETS

DELAYS = (1000, 100_000)  # cycles: one within the timer's 16 bits, and one that overflows it once
DRIVER_BYTES = 64  # of RAM
TIMING = struct.Struct("<HHH")  # the timer, its overflows and the bytes of stack
LINE = re.compile(rb"<([otse])([0-9a-f]+)>")
CRASH = re.compile(rb"CORE:|avr_sadly_crashed|avr_gdb_init")
SCRIPT = """\
.section .progmem.script, "a"
.global script, script_end
script: .byte {}
script_end: .balign 2
"""


def run_on_avr(folder: Path, interface: Interface, calls: Sequence[Call], work: Path, toolchain: Toolchain) -> Outcome:
    """The calls share the flash with the code, so they go in parts, each starting from the state that the last left."""
    simavr, part = require_program("simavr"), TARGETS[toolchain.target]
    (code, *_), outcome = build(folder, interface, toolchain, work)
    if (outcome.flash_bytes or 0) > part.flash or (outcome.state_bytes or 0) > part.ram:
        outcome.fault = "it does not fit, so it was not run"
        return outcome
    largest = max(sum(argument.size for argument in function.arguments) for function in interface.functions)
    if (outcome.state_bytes or 0) + largest + DRIVER_BYTES > part.ram:
        raise InputError(f"the state leaves no room in the ATmega328P's RAM for {largest:,} bytes of test data")
    (work / "driver.c").write_text(render("driver.c", interface.name, interface=interface, port="avr", delays=DELAYS))
    driver = toolchain.compile(work / "driver.c", work / "driver.o", ["-iquote", str(folder.absolute() / "src")])

    def image(script: bytes) -> Image:
        (work / "script.s").write_text(SCRIPT.format(",".join(map(str, script))))
        return toolchain.link([driver, code, work / "script.s"], ["main"], work / "whole.elf")

    state = b"\xa5" * (outcome.state_bytes or 0)
    room = part.flash - image(state + bytes(8)).flash_bytes
    for some in _parts(calls, room):
        program = image(state + vectors.script(some, interface.functions)).path
        lines = _simulate([simavr, "-v", "-m", toolchain.target, "-f", "16000000", str(program)])
        outcome.outputs += lines[b"o"]
        if not lines[b"e"]:
            outcome.fault = "it crashed, or its stack ran into its state"
            break
        state = lines[b"s"]
        timed = [call.function.name for call in some if call.function in interface.working]
        for name, cost in zip(timed, _costs(lines[b"t"]), strict=True):
            outcome.costs.setdefault(name, []).append(cost)
    return outcome


def _simulate(command: list[str]) -> dict[bytes, bytes]:
    """What the driver printed, by kind."""
    lines: dict[bytes, bytes] = defaultdict(bytes)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        watchdog = threading.Timer(LONGEST_RUN, process.kill)
        watchdog.start()
        try:
            for line in process.stdout or ():
                if found := LINE.search(line):
                    lines[found[1]] += bytes.fromhex(found[2].decode())
                elif CRASH.search(line):  # simavr would now wait for a debugger
                    break
        finally:
            watchdog.cancel()
            process.kill()
    return lines


def _parts(calls: Sequence[Call], room: int) -> Iterator[Sequence[Call]]:
    """None ends inside an interrupted call."""
    is_interrupted, start, used = vectors.interrupts(calls), 0, 0
    ends = [i + 1 for i, call in enumerate(calls[:-1]) if call.function is vectors.RESUME or not is_interrupted]
    for first, end in itertools.pairwise([0, *ends, len(calls)]):
        size = sum(1 + len(call.inputs) for call in calls[first:end])
        if size > room:
            raise InputError("the code leaves no room in the ATmega328P's flash for the test vectors")
        if used + size > room:
            yield calls[start:first]
            start, used = first, 0
        used += size
    yield calls[start:]


def _costs(timings: bytes) -> list[tuple[None, int, int]]:
    (short, _, _), (long, _, _), *calls = TIMING.iter_unpack(timings)
    reading = short - DELAYS[0]
    interrupt = long + 2**16 - reading - DELAYS[1]
    return [(None, count + overflows * (2**16 - interrupt) - reading, stack) for count, overflows, stack in calls]
