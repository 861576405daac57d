"""A program with ports, and how it is to be wrapped as firmware: the same for a controller and a network."""

import json
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from nncontrol.compiler.c_expressions import storage_type
from nncontrol.compiler.loops import Lowered, Storage, touches
from nncontrol.compiler.lowering import lower
from nncontrol.compiler.program import Program, Role, Variable
from nncontrol.compiler.reuse import reused
from nncontrol.firmware.checkpoint import block_bytes
from nncontrol.firmware.interface import Argument, CType, Format, Function

# The ports that each function takes. Any other output port is kept in the state and has a function to read it.
PORTS = {
    "step": ("setpoint", "measured", "command"),
    "forward": ("input", "output"),
    "train": ("input", "target", "output"),
}
LARGEST_FLOAT = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Learning:
    """`length` is the number of samples in the queue or the batch."""

    mode: str = "online"
    length: int = 0
    epochs: int = 1

    @property
    def runs_on_chip(self) -> bool:
        return self.mode in ("online", "background", "batch")

    @property
    def swaps_weights(self) -> bool:
        """Whether weights may arrive while a step can interrupt."""
        return self.mode in ("background", "batch", "host")


@dataclass(frozen=True)
class Design:
    """The variables of `program` hold their values after init. `scales` has each port's `scale` and `offset`."""

    name: str
    title: str
    format: str
    program: Program
    learning: Learning
    scales: dict[str, Any]
    period: float | None = None
    figures: dict[str, Any] = field(default_factory=dict)  # more for export.json
    nominal_scales: dict[str, Any] | None = None  # for the identity, where finer ones leave the weights' meaning alone

    @cached_property
    def main(self) -> str:
        return next(function for function in PORTS if function in self.program.functions)

    @cached_property
    def lowered(self) -> Lowered:
        kept = [name for name in self.program.functions if name != "learn" or self.learning.runs_on_chip]
        functions = {name: self.program.functions[name] for name in kept}
        program = replace(self.program, functions=functions)
        return reused((id(self.program), kept), lambda: (self.program, lower(program, vectorised=False)))[1]

    @cached_property
    def storages(self) -> dict[str, Storage]:
        return {variable.name: storage for variable, storage in self.lowered.variables.items()}

    @cached_property
    def held(self) -> list[Variable]:
        """What the caller's struct keeps."""
        touched = {storage for body in self.lowered.functions.values() for storage in touches(body)}
        return [
            variable
            for variable, storage in self.lowered.variables.items()
            if variable.name not in PORTS[self.main] and variable.role != "scratch"
            if storage in touched or (variable.role == "weights" and self.main != "forward")
        ]

    def of_role(self, *roles: Role) -> list[Variable]:
        return [variable for variable in self.held if variable.role in roles]

    @cached_property
    def learners_own(self) -> list[Variable]:
        """The state that learning keeps beside the weights. It describes the weights, so it starts afresh with them."""
        written = [
            self.program.accesses(name, "store") for name in ("learn", "train") if name in self.lowered.functions
        ]
        return [variable for variable in self.of_role("state") if any(variable in stores for stores in written)]

    @cached_property
    def weights(self) -> list[Format]:
        return [self.format_of(variable) for variable in self.program.variables if variable in self.of_role("weights")]

    @cached_property
    def identity(self) -> int:
        """Weights mean something only in the same arrays, between the same scales, at the same period."""
        scales = self.nominal_scales or self.scales
        described = [self.name, [format.model_dump() for format in self.weights], scales, self.period]
        return zlib.crc32(json.dumps(described).encode())

    @cached_property
    def functions(self) -> dict[str, Function]:
        ports = [self.argument(port) for port in PORTS[self.main]]
        if self.main == "forward":
            return {"forward": Function(name="forward", state="none", arguments=ports)}
        functions = [Function(name="init"), Function(name=self.main, arguments=ports)]
        functions += [Function(name="learn")] if self.main == "step" else []
        for port in self.of_role("output"):
            functions.append(Function(name=port.name, state="reads", arguments=[self.argument(port.name)]))
        if self.weights:
            block = Argument(name="block", type="uint8_t", count=block_bytes(self.weights))
            functions.append(
                Function(name="save", state="reads", arguments=[block.model_copy(update={"output": True})])
            )
            functions.append(Function(name="restore", arguments=[block], returns=True))
        return {function.name: function for function in functions}

    def argument(self, name: str) -> Argument:
        storage = self.storages[name]
        ctype, role = cast(CType, storage_type(storage)), self.program.variable(name).role
        return Argument.model_construct(name=name, type=ctype, count=storage.size, output=role == "output")

    def format_of(self, variable: Variable) -> Format:
        ends = [variable.low, variable.high]
        low, high = np.clip(ends, -LARGEST_FLOAT, LARGEST_FLOAT).astype(np.float32).tolist()
        if variable.kind != "real":
            low, high = map(int, ends)
        ctype = self.argument(variable.name).type
        return Format(
            name=variable.name, shape=variable.shape, type=ctype, point=variable.fraction_bits or 0, low=low, high=high
        )
