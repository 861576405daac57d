"""The exported functions as the simulation computes them: what the C is compared with."""

from collections import deque
from collections.abc import Iterable
from functools import partial

import numpy as np

from nncontrol.compiler.native import Native
from nncontrol.firmware import checkpoint
from nncontrol.firmware.design import Design
from nncontrol.firmware.interface import Call, dtype


class Twin:
    """`native` is the design's program as the simulation compiled it, with the values that init gives."""

    def __init__(self, design: Design, native: Native) -> None:
        self.design, self.learning, self.initial = design, design.learning, native
        self.stepper = native.fork()
        self.learner = native.fork() if self.learning.length else self.stepper
        self.queue: deque[np.ndarray] = deque()
        self._main = partial(native.compiled(design.main).ctypes, self.stepper.memory.ctypes.data)
        self._layouts = {
            name: [(self.stepper[a.name], dtype(a.type), a.output) for a in function.arguments]
            for name, function in design.functions.items()
            if name not in ("save", "restore")
        }

    def play(self, calls: Iterable[Call]) -> list[bytes]:
        return [self.call(call) for call in calls]

    def call(self, call: Call) -> bytes:
        """The bytes of the call's outputs."""
        match name := call.function.name:
            case "init":
                self.stepper.memory[:] = self.learner.memory[:] = self.initial.memory
                self.queue.clear()
            case "learn":
                self._learn()
            case "save":
                stored = {format.name: self.stepper[format.name] for format in self.design.weights}
                return checkpoint.pack(self.design.weights, self.design.identity, stored)
            case "restore":
                return self._restore(call.inputs).to_bytes(4, "little")
            case self.design.main:
                self._step(call.inputs)
        return b"".join(port.astype(kind).tobytes() for port, kind, is_output in self._layouts[name] if is_output)

    def _step(self, inputs: bytes) -> None:
        offset = 0
        for port, kind, is_output in self._layouts[self.design.main]:
            if not is_output:
                port[...] = np.frombuffer(inputs, kind, port.size, offset)
                offset += port.size * kind.itemsize
        self._main()
        if len(self.queue) < self.learning.length:
            self.queue.append(self.stepper.region("sample").copy())

    def _learn(self) -> None:
        if self.learning.mode == "online":
            self.learner.call("learn")
        elif self.learning.mode == "background" and self.queue:
            self._learn_from([self.queue.popleft()])
        elif self.learning.mode == "batch" and len(self.queue) == self.learning.length:
            self._learn_from(list(self.queue) * self.learning.epochs)
            self.queue.clear()

    def _learn_from(self, samples: list[np.ndarray]) -> None:
        for sample in samples:
            self.learner.region("sample")[:] = sample
            self.learner.call("learn")
        self.stepper.region("weights")[:] = self.learner.region("weights")

    def _restore(self, block: bytes) -> checkpoint.Verdict:
        try:
            stored = checkpoint.unpack(self.design.weights, self.design.identity, block)
        except checkpoint.CheckpointError as error:
            return error.verdict
        for name, values in stored.items():
            self.stepper[name][...] = self.learner[name][...] = values
        for variable in self.design.learners_own:
            self.learner[variable.name][...] = self.initial[variable.name]
        return checkpoint.Verdict.RESTORED
