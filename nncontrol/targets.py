"""The processors that code can be exported for."""

from typing import Literal, NamedTuple

from nncontrol.errors import InputError, suggestion

KIB = 1024
OPTIMISATIONS = ("O2", "Os")
Limits = dict[Literal["flash_bytes", "ram_bytes"], int]


class Target(NamedTuple):
    """A core fixes no memory size, so `flash` and `ram` are the bytes of a roomy part that is built on it."""

    description: str
    flash: int
    ram: int
    clock: float  # a usual one, in Hz
    reserved_flash: int = 0  # for a boot loader, the Arduino core, Serial and the self-test
    reserved_ram: int = 0


TARGETS = {
    "cortex-m0plus": Target("Arm Cortex-M0+", 256 * KIB, 32 * KIB, 48e6),
    "cortex-m3": Target("Arm Cortex-M3", 512 * KIB, 64 * KIB, 72e6),
    "cortex-m4": Target("Arm Cortex-M4", 512 * KIB, 128 * KIB, 64e6),
    "cortex-m4f": Target("Arm Cortex-M4 with a floating-point unit", 1024 * KIB, 192 * KIB, 64e6),
    "rv32imc": Target("32-bit RISC-V with multiplication", 1024 * KIB, 256 * KIB, 160e6),
    "atmega328p": Target("8-bit AVR, as in the Arduino Uno", 32 * KIB, 2 * KIB, 16e6, 9 * KIB, 256),
}


def find_target(name: str) -> Target:
    if name not in TARGETS:
        raise InputError(f"unknown target '{name}'; {suggestion(name, TARGETS)}")
    return TARGETS[name]


def limits_of(target: str | None, flash: int | None, ram: int | None) -> Limits:
    """The memory that a design may take: what is given, or else what the target leaves for it."""
    if target and target != "host":
        part = find_target(target)
        flash, ram = flash or part.flash - part.reserved_flash, ram or part.ram - part.reserved_ram
    given: Limits = {"flash_bytes": flash or 0, "ram_bytes": ram or 0}
    return {key: limit for key, limit in given.items() if limit}
