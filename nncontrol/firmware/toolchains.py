"""Cross-compiles C into an image with no start-up code, and reads the image's sizes and symbols."""

import importlib.metadata
import importlib.util
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nncontrol.errors import InputError
from nncontrol.firmware.host import C_FLAGS, run_compiler
from nncontrol.targets import OPTIMISATIONS, find_target

GCC = {
    "cortex-m0plus": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m0plus",
    "cortex-m3": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m3",
    "cortex-m4": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m4 -mfloat-abi=soft",
    "cortex-m4f": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16",
    "atmega328p": "avr-gcc -mmcu=atmega328p",
}
ZIG = {
    "cortex-m0plus": "-target thumb-freestanding-eabi -mcpu=cortex_m0plus",
    "cortex-m3": "-target thumb-freestanding-eabi -mcpu=cortex_m3",
    "cortex-m4": "-target thumb-freestanding-eabi -mcpu=cortex_m4",
    "cortex-m4f": "-target thumb-freestanding-eabihf -mcpu=cortex_m4+vfp4d16sp",
    "rv32imc": "-target riscv32-freestanding-none -mcpu=generic_rv32+m+c",
}
INSTALL = {
    "arm-none-eabi-gcc": "apt install gcc-arm-none-eabi libnewlib-arm-none-eabi",
    "avr-gcc": "apt install gcc-avr avr-libc",
    "simavr": "apt install simavr",
}
FLASH, RAM, REGION_BYTES = 0x08000000, 0x20000000, 2**24  # nothing is at 0, so a null pointer faults
LINKER_SCRIPT = f"""
MEMORY {{
  flash (rx) : ORIGIN = {FLASH}, LENGTH = {REGION_BYTES - 16}
  ram (rw) : ORIGIN = {RAM}, LENGTH = {REGION_BYTES}
}}
SECTIONS {{
  .text : {{ *(.text*) *(.rodata*) *(.srodata*) }} > flash
  .data : {{ *(.data*) *(.sdata*) }} > ram AT > flash
  .bss (NOLOAD) : {{ *(.bss*) *(.sbss*) *(COMMON) }} > ram
  /DISCARD/ : {{ *(.ARM.exidx*) *(.ARM.extab*) *(.eh_frame*) }}
}}
"""


def require_program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise InputError(f"{name} is not on the PATH; on Debian or Ubuntu, `sudo {INSTALL[name]}` installs it")


def require_modules(*names: str) -> None:
    for name in names:
        if not importlib.util.find_spec(name):
            raise InputError(f'{name} is not installed; `pip install "nncontrol[emulate]"` installs it')


class Image:
    """A linked program. `flash_bytes` is its code, constants and initial values; `ram_bytes` its variables."""

    def __init__(self, path: Path, target: str) -> None:
        from elftools.elf.constants import SH_FLAGS
        from elftools.elf.elffile import ELFFile

        self.path, self.target = path, target
        with path.open("rb") as file:
            elf = ELFFile(file)
            sections = [section for section in elf.iter_sections() if section["sh_flags"] & SH_FLAGS.SHF_ALLOC]
            self.contents = [(s["sh_addr"], s.data()) for s in sections if s["sh_type"] != "SHT_NOBITS"]
            symbols = [symbol for table in elf.iter_sections("SHT_SYMTAB") for symbol in table.iter_symbols()]  # type: ignore[attr-defined]
        self.flash_bytes = sum(len(data) for _, data in self.contents)
        self.ram_bytes = sum(section["sh_size"] for section in sections if section["sh_flags"] & SH_FLAGS.SHF_WRITE)
        self.addresses = {symbol.name: symbol["st_value"] for symbol in symbols}
        self.sizes = {symbol.name: symbol["st_size"] for symbol in symbols}


@dataclass(frozen=True)
class Toolchain:
    target: str
    compiler: str
    optimisation: str
    command: tuple[str, ...]

    def describe(self) -> str:
        if self.compiler == "zig":
            return f"zig cc {importlib.metadata.version('ziglang')} -{self.optimisation}"
        version = run_compiler([self.command[0], "-dumpversion"]).strip()
        return f"{Path(self.command[0]).stem} {version} -{self.optimisation}"

    def compile(self, source: Path, output: Path, flags: Sequence[str] = ()) -> Path:
        run_compiler([*self.command, *flags, "-c", str(source.absolute()), "-o", str(output)])
        return output

    def link(self, sources: Sequence[Path], roots: Sequence[str], output: Path, flags: Sequence[str] = ()) -> Image:
        """An image of C or object files that keeps only what the symbols in `roots` reach."""
        if self.target == "atmega328p":
            layout = [f"-Wl,-u,{root}" for root in roots] + ([] if "main" in roots else ["-nostartfiles"])
        else:
            script = output.with_suffix(".ld")
            script.write_text(f"EXTERN({' '.join(roots)}){LINKER_SCRIPT}")
            layout = ["-T", str(script), f"-Wl,-e,{roots[0]}"]
            layout += ["-nostartfiles", "--specs=nano.specs"] if self.compiler == "gcc" else []
        files = [str(source.absolute()) for source in sources]
        run_compiler([*self.command, *flags, *layout, "-Wl,--gc-sections", *files, "-o", str(output)])
        return Image(output, self.target)


def find_toolchain(target: str, compiler: str | None = None, optimisation: str | None = None) -> Toolchain:
    """Unless one is asked for: GCC if it is installed, since most firmware is built with it, and otherwise zig."""
    find_target(target)
    require_modules("elftools")
    optimisation = optimisation or ("Os" if target == "atmega328p" else "O2")
    if optimisation not in OPTIMISATIONS:
        raise InputError(f"there is no optimisation '{optimisation}'; choose from {', '.join(OPTIMISATIONS)}")
    has_gcc = target in GCC and shutil.which(GCC[target].split()[0])
    compiler = compiler or ("gcc" if has_gcc or target not in ZIG else "zig")
    if compiler == "gcc" and target in GCC:
        program, *flags = GCC[target].split()
        command = [require_program(program)]
    elif compiler == "zig" and target in ZIG:
        require_modules("ziglang")
        command, flags = [sys.executable, "-m", "ziglang", "cc"], [*ZIG[target].split(), "-fomit-frame-pointer"]
        flags += ["-g"] * (optimisation == "Os")  # or zig strips the symbols
    else:
        raise InputError(f"{compiler} cannot be used for {target}; leave the compiler out to have one chosen")
    flags += [f"-{optimisation}", "-ffunction-sections", "-fdata-sections"]
    return Toolchain(target, compiler, optimisation, (*command, *C_FLAGS, *flags))
