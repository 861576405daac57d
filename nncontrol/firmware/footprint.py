"""The memory that a design will take, estimated with no compiler."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np

from nncontrol.compiler.c_expressions import storage_type
from nncontrol.compiler.loops import Statement, Storage, Subroutine, accesses, bodies, flatten, touches
from nncontrol.compiler.program import Variable
from nncontrol.errors import InputError
from nncontrol.firmware.checkpoint import block_bytes
from nncontrol.firmware.design import Design
from nncontrol.firmware.interface import dtype, peak_stack
from nncontrol.targets import Limits, find_target, limits_of

# Bytes of code for each element that the source reads or writes, and of saved registers and spills in a call.
CODE_BYTES, FRAME_BYTES = 7, 96
CALL_BYTES, AVR_CALL_BYTES = 20, 3  # more for each function within a call
OTHER_CODE_BYTES = {("rv32imc", "fixed"): 9, ("atmega328p", "fixed"): 19, ("atmega328p", "float32"): 16}
SAVE_FRAME_BYTES = 32
MEMORIES = {"flash_bytes": "flash", "ram_bytes": "RAM"}

Estimates = dict[Literal["flash_bytes", "state_bytes", "stack_bytes"], int]


def estimate(design: Design, target: str | None) -> Estimates:
    functions, learning = design.lowered.functions.values(), design.learning
    state, sample, weights = (
        _struct_bytes(design, design.of_role(*roles), target)
        for roles in (("state", "output"), ("sample",), ("weights",))
    )
    state += weights * (1 + learning.swaps_weights) + sample * (1 + learning.length)
    # The flags and indices that the header adds: busy, in_use, and a queue's own.
    state += (
        bool(weights) + learning.swaps_weights + {"background": 8 + learning.length, "batch": 5}.get(learning.mode, 0)
    )
    tables = {
        storage for body in functions for storage in touches(body) if storage.values is not None and storage.size > 1
    }
    tables |= {design.storages[variable.name] for variable in design.held if np.ptp(variable.value * 1.0)}
    routines = [each for body in functions for each in flatten(body) if isinstance(each, Subroutine)]
    sizes = [
        (each.call and each.call.function, _accesses(each.body)) for each in routines
    ]  # like ones are one function
    code = sum(map(_accesses, functions)) + sum(size for _, size in set(sizes))
    call_bytes = AVR_CALL_BYTES if target == "atmega328p" else CALL_BYTES
    stacks = [FRAME_BYTES + _deepest(body, set(), call_bytes) for body in functions if body]
    stack = peak_stack(learning.mode, stacks)
    if target == "atmega328p" and design.weights:  # so small that the self-test's checkpoint counts
        stack = max(stack, block_bytes(design.weights) + SAVE_FRAME_BYTES)
    return {
        "flash_bytes": _bytes(tables) + code * OTHER_CODE_BYTES.get((str(target), design.format), CODE_BYTES),
        "state_bytes": state,
        "stack_bytes": stack,
    }


def excess(estimates: Estimates, limits: Limits) -> Limits:
    """What is needed of each memory that is too small."""
    needs = {"flash_bytes": estimates["flash_bytes"], "ram_bytes": estimates["state_bytes"] + estimates["stack_bytes"]}
    return {key: needs[key] for key, limit in limits.items() if needs[key] > limit}


def require_fit(design: Design, target: str | None, limits: Limits) -> Estimates:
    estimates = estimate(design, target)
    for key, needed in excess(estimates, limits).items():
        memory, room = MEMORIES[key], f"it may take {limits[key]:,}"
        if target and limits[key] == limits_of(target, None, None).get(key):
            whole = getattr(find_target(target), memory.lower())
            room = f"{target} has {whole:,}"
            room += f", of which the Arduino core and Serial leave {limits[key]:,}" * (limits[key] < whole)
        raise InputError(
            f"not exported: it needs about {needed:,} bytes of {memory}, and {room}. "
            + (_largest_part(design) if key == "ram_bytes" else "")
            + f"Make it smaller or, if it may take more, say so with --{memory.lower()}"
        )
    return estimates


def _largest_part(design: Design) -> str:
    sizes = {variable.name: _bytes([design.storages[variable.name]]) for variable in design.held}
    if design.learning.length:
        sample = sum(sizes[variable.name] for variable in design.of_role("sample"))
        sizes["the waiting samples"] = design.learning.length * sample
    if not sizes:
        return ""
    largest = max(sizes, key=sizes.__getitem__)
    key = "; controller.replay sets its length" * largest.endswith("buffer.examples.items")
    return f"The largest part is {largest}, with {sizes[largest]:,}{key}. "


def _calls(body: list[Statement]) -> Iterator[Subroutine]:
    for statement in body:
        if isinstance(statement, Subroutine):
            yield statement
        else:
            yield from (call for inner in bodies(statement) for call in _calls(inner))


def _accesses(body: list[Statement]) -> int:
    """Those of one function, without the functions that it calls."""
    return len([*accesses(body)]) - sum(len([*accesses(call.body)]) for call in _calls(body))


def _deepest(body: list[Statement], outer: set[Storage], call_bytes: int) -> int:
    """The bytes of the local arrays of a function, and of its deepest chain of calls."""
    uses, calls = Counter(touches(body)), list(_calls(body))
    inner = {each for call in calls for each, count in Counter(touches(call.body)).items() if count == uses[each]}
    own = {each for each in uses.keys() - inner - outer if each.size > 1 and _is_local(each) and not each.is_argument}
    return _bytes(own) + max((call_bytes + _deepest(call.body, outer | own, call_bytes) for call in calls), default=0)


def _struct_bytes(design: Design, variables: list[Variable], target: str | None) -> int:
    """Each block has a struct, which ends on a multiple of its widest member, except on an AVR."""
    blocks: dict[str, list[Storage]] = defaultdict(list)
    for variable in variables:
        blocks[variable.name.rpartition(".")[0]].append(design.storages[variable.name])
    widths = {block: max(_bytes([each]) // each.size for each in members) for block, members in blocks.items()}
    padding = sum(-_bytes(members) % widths[block] for block, members in blocks.items())
    return sum(map(_bytes, blocks.values())) + padding * (target != "atmega328p")


def _is_local(storage: Storage) -> bool:
    return storage.variable.role == "scratch" if storage.variable else storage.is_temporary


def _bytes(storages: Iterable[Storage]) -> int:
    return sum(storage.size * dtype(storage_type(storage)).itemsize for storage in storages)
