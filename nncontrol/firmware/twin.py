"""The exported functions as the simulation computes them: what the C is compared with."""

from collections.abc import Iterable
from dataclasses import astuple
from functools import partial

import numpy as np

from nncontrol.compiler.native import Native
from nncontrol.firmware import checkpoint
from nncontrol.firmware.design import Design
from nncontrol.firmware.interface import Call, dtype
from nncontrol.simulation.chip import Chip
from nncontrol.simulation.codes import Action
from nncontrol.simulation.modes import SampleQueue
from nncontrol.simulation.tasks import Learner


def saved(design: Design, native: Native) -> bytes:
    return checkpoint.pack(design.weights, design.identity, {each.name: native[each.name] for each in design.weights})


class Twin:
    """`native` is the design's program as the simulation compiled it, with the values that init gives."""

    def __init__(self, design: Design, native: Native) -> None:
        self.design, self.initial, self.stepper = design, native, native.fork()
        self._init()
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
                self._init()
            case "learn":
                self._learn()
            case "save":
                return saved(self.design, self.stepper)
            case "restore":
                return self._restore(call.inputs).to_bytes(4, "little")
            case self.design.main:
                self._step(call.inputs)
        return b"".join(port.astype(kind).tobytes() for port, kind, is_output in self._layouts[name] if is_output)

    def _init(self) -> None:
        self.stepper.memory[:] = self.initial.memory
        mode, length, epochs = astuple(self.design.learning)
        self.queue = SampleQueue(Learner(mode, queue=length, batch=length if mode == "batch" else 1, epochs=epochs))
        self.chip = Chip(self.stepper, self.queue.learner) if length else None

    def _step(self, inputs: bytes) -> None:
        offset = 0
        for port, kind, is_output in self._layouts[self.design.main]:
            if not is_output:
                port[...] = np.frombuffer(inputs, kind, port.size, offset)
                offset += port.size * kind.itemsize
        self._main()
        if self.chip and self.queue.offer(0):
            self.chip.learn_apart(Action.ENQUEUE)

    def _learn(self) -> None:
        """As the simulation learns when that takes no time."""
        if self.design.learning.mode == "online":
            self.stepper.call("learn")
        elif self.chip and self.queue.has_batch:
            self.queue.take()
            self.chip.learn_apart(Action.TRAIN)
            self.chip.learn_apart(Action.PUBLISH)
            self.queue.finish()

    def _restore(self, block: bytes) -> checkpoint.Verdict:
        try:
            stored = checkpoint.unpack(self.design.weights, self.design.identity, block)
        except checkpoint.CheckpointError as error:
            return error.verdict
        for name, values in stored.items():
            self.stepper[name][...] = values
        learner = self.chip.learner if self.chip else self.stepper
        for variable in self.design.learners_own:
            learner[variable.name][...] = self.initial[variable.name]
        return checkpoint.Verdict.RESTORED
