"""A program as machine code on this computer, with the memory that it runs on."""

import copy
from typing import Any

import numpy as np

from nncontrol.compiler import cache
from nncontrol.compiler.fixed import to_fixed
from nncontrol.compiler.floating import to_floating
from nncontrol.compiler.formats import quantise
from nncontrol.compiler.loops import Storage
from nncontrol.compiler.lowering import lower
from nncontrol.compiler.numba_printer import ALIGNMENT, Layout, NumbaPrinter
from nncontrol.compiler.program import Arithmetic, Program


def in_arithmetic(program: Program, arithmetic: Arithmetic) -> Program:
    """A traced program as it runs in one arithmetic: what the printers and `evaluate` take."""
    return to_fixed(program) if arithmetic == "fixed" else to_floating(program, arithmetic)


class Native:
    def __init__(self, program: Program) -> None:
        lowered = lower(program, vectorised=True)
        self.program = program
        self.layout = Layout(lowered)
        self.source = NumbaPrinter(lowered, self.layout).source()
        self.key = cache.digest(self.source, program.arithmetic)
        self.storages = {variable.name: storage for variable, storage in lowered.variables.items()}
        self._compiled: dict[str, Any] = {}
        self._views: dict[Storage, tuple[Any, ...]] = {}
        self.memory = _aligned_zeros(self.layout.size)
        for storage in self.layout.offsets:
            if not storage.is_temporary:
                self._view(storage)[...] = storage.variable.value if storage.variable else storage.values

    def __getitem__(self, name: str) -> np.ndarray:
        """A variable, in place: writing to the array changes the memory."""
        return self._view(self.storages[name])

    def real(self, name: str) -> np.ndarray:
        """A copy of a variable as real numbers, whatever its format."""
        return np.ldexp(self[name].astype(float), -(self.storages[name].fraction_bits or 0))

    def set_real(self, name: str, real: np.ndarray) -> None:
        storage = self.storages[name]
        scaled = storage.fraction_bits is not None
        self[name][...] = (
            np.clip(quantise(real, storage.fraction_bits or 0), storage.low, storage.high) if scaled else real
        )

    def region(self, role: str) -> np.ndarray:
        """The bytes of all the variables of one role, in place."""
        return self.memory[self.layout.regions[role]]

    def decode(self, role: str, copies: np.ndarray) -> dict[str, np.ndarray]:
        """Each variable of one role as real numbers, from rows that are copies of that role's region."""
        decoded = {}
        for name, storage in self.storages.items():
            if storage.variable and storage.variable.role == role:
                one, offset = self[name], self.layout.offsets[storage] - self.layout.regions[role].start
                shape, strides = (len(copies), *one.shape), (copies.strides[0], *one.strides)
                counts = np.ndarray(shape, one.dtype, copies.data, offset, strides)
                decoded[name] = np.ldexp(counts.astype(float), -(storage.fraction_bits or 0))
        return decoded

    def fork(self) -> "Native":
        """The same code on a copy of the memory."""
        twin = copy.copy(self)
        twin.memory = _aligned_zeros(self.layout.size)
        twin.memory[:] = self.memory
        return twin

    def compiled(self, function: str) -> Any:
        """A function of the program; its `address` takes the address of `memory`."""
        if function not in self._compiled:
            module, fast_math = cache.load_source(self.source, self.key), self.program.arithmetic == "float64"
            self._compiled[function] = cache.compile_function(vars(module)[function], self.key, fast_math=fast_math)
        return self._compiled[function]

    def call(self, function: str) -> None:
        self.compiled(function).ctypes(self.memory.ctypes.data)

    def _view(self, storage: Storage) -> np.ndarray:
        if storage not in self._views:
            dtype = np.dtype(self.layout.dtype(storage))
            self._views[storage] = dtype, self.layout.offsets[storage], [n * dtype.itemsize for n in storage.strides]
        dtype, offset, strides = self._views[storage]
        return np.ndarray(storage.shape, dtype, self.memory, offset, strides)


def _aligned_zeros(size: int) -> np.ndarray:
    block = np.zeros(size + 2 * ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + size + 8]
