"""Calls the functions of a Cortex-M or RISC-V image on an emulated core."""

from collections.abc import Callable
from typing import Any, NamedTuple

import unicorn
from unicorn import arm_const as arm, riscv_const as riscv

from nncontrol.firmware.cycles import JUMP_CYCLES, block_cost
from nncontrol.firmware.toolchains import FLASH, RAM, REGION_BYTES, Image

ARM_MODELS = {
    "cortex-m0plus": arm.UC_CPU_ARM_CORTEX_M0,
    "cortex-m3": arm.UC_CPU_ARM_CORTEX_M3,
    "cortex-m4": arm.UC_CPU_ARM_CORTEX_M4,
    "cortex-m4f": arm.UC_CPU_ARM_CORTEX_M4,
}
RETURN = FLASH + REGION_BYTES - 16  # where every call returns to
STACK_TOP, STACK_BYTES = RAM + REGION_BYTES, 2**18
PAINT = b"\xa5"
MOST_INSTRUCTIONS = 2 * 10**9  # in one call


class Fault(Exception):
    """The code crashed or did not return."""


class Cost(NamedTuple):
    """Of one call, its return included. `cycles` is an estimate."""

    instructions: int
    cycles: int
    stack_bytes: int


class Emulator:
    """Memory is kept between calls. Arguments are up to four addresses or integers."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self._thumb = image.target in ARM_MODELS
        if self._thumb:
            # UC_MODE_MCLASS would make unicorn ignore the model, and run instructions that the core lacks.
            self.core = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
            self.core.ctl_set_cpu_model(ARM_MODELS[image.target])
            registers = arm.UC_ARM_REG_PC, arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR, arm.UC_ARM_REG_R0
        else:
            self.core = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            registers = riscv.UC_RISCV_REG_PC, riscv.UC_RISCV_REG_SP, riscv.UC_RISCV_REG_RA, riscv.UC_RISCV_REG_A0
        self._pc, self._sp, self._link, self._first_argument = registers
        self.core.mem_map(FLASH, REGION_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self.core.mem_map(RAM, REGION_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        for address, data in image.contents:
            self.write(address, data)
        self._free = RAM + image.ram_bytes + 64
        self._blocks: dict[tuple[int, int], tuple[int, int]] = {}

    def allocate(self, size: int) -> int:
        """The address of `size` bytes of RAM that the image does not use."""
        address = self._free + -self._free % 8
        self._free = address + size
        return address

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.core.mem_read(address, size))

    def write(self, address: int, data: bytes) -> None:
        self.core.mem_write(address, data)

    def call(self, function: str, *arguments: int, stack: int = STACK_TOP) -> int:
        """Returns the result register."""
        self._finish(function, self._enter(function, arguments, stack))
        return self.core.reg_read(self._first_argument)

    def measure(self, function: str, *arguments: int) -> Cost:
        """The same call, many times more slowly."""
        blocks: list[tuple[int, int]] = []

        # By block: a hook on instructions misses those that an IT block skips, which the core still issues.
        def on_block(core: Any, address: int, size: int, _: None) -> None:
            blocks.append((address, size))

        self.write(STACK_TOP - STACK_BYTES, PAINT * STACK_BYTES)
        hook = self.core.hook_add(unicorn.UC_HOOK_BLOCK, on_block)
        self._forget_translations()
        try:
            self.call(function, *arguments)
        finally:
            self.core.hook_del(hook)
            self._forget_translations()
        instructions = cycles = 0
        for (address, size), (following, _) in zip(blocks, [*blocks[1:], (RETURN, 0)], strict=True):
            if (address, size) not in self._blocks:
                self._blocks[address, size] = block_cost(self.image.target, self.read(address, size))
            count, cost = self._blocks[address, size]
            instructions += count
            cycles += cost + (following != address + size) * JUMP_CYCLES[self.image.target]
        stack = len(self.read(STACK_TOP - STACK_BYTES, STACK_BYTES).lstrip(PAINT))
        return Cost(instructions, cycles, stack + -stack % 4)

    def interrupt(self, function: str, *arguments: int, after: int, handler: Callable[[int], object]) -> bool:
        """Call a function, and `handler` `after` instructions into it; False if it had returned by then.

        The handler is given the `stack` for calls of its own.
        """
        stopped = self._run(function, self._enter(function, arguments, STACK_TOP), after)
        if stopped == RETURN:
            return False
        self._handle(function, handler, stopped)
        return True

    def intercept(self, function: str, *arguments: int, pointer: str, handler: Callable[[int], object]) -> None:
        """Call a function, and `handler` in place of its call through a global `pointer`."""
        self.write(self.image.addresses[pointer], (RETURN | self._thumb).to_bytes(4, "little"))
        self.call(function, *arguments)
        if self.core.reg_read(self._sp) != STACK_TOP:  # so it has not returned
            self._handle(function, handler, self.core.reg_read(self._link))

    def _handle(self, function: str, handler: Callable[[int], object], resume_at: int) -> None:
        registers = self.core.context_save()
        handler((self.core.reg_read(self._sp) - 32) & ~15)
        self.core.context_restore(registers)
        self._finish(function, resume_at)

    def _forget_translations(self) -> None:
        self.core.ctl_remove_cache(FLASH, FLASH + self.image.flash_bytes + 64)

    def _enter(self, function: str, arguments: tuple[int, ...], stack: int) -> int:
        for i, argument in enumerate(arguments):
            self.core.reg_write(self._first_argument + i, argument)
        self.core.reg_write(self._sp, stack)
        self.core.reg_write(self._link, RETURN | self._thumb)
        return self.image.addresses[function]

    def _run(self, function: str, start: int, instructions: int) -> int:
        try:
            self.core.emu_start(start | self._thumb, RETURN, count=instructions)
        except unicorn.UcError as error:
            raise Fault(f"{function} crashed: {error}") from error
        return self.core.reg_read(self._pc)

    def _finish(self, function: str, start: int) -> None:
        if self._run(function, start, MOST_INSTRUCTIONS) != RETURN:
            raise Fault(f"{function} had not returned after {MOST_INSTRUCTIONS:,} instructions")
