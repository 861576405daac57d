"""The inputs and calls that exported code is tried on."""

import zlib
from collections.abc import Iterator, Mapping

import numpy as np

from nncontrol.firmware.checkpoint import HEADER, WORD
from nncontrol.firmware.design import Design
from nncontrol.firmware.interface import Call, dtype
from nncontrol.firmware.twin import Twin, saved
from nncontrol.firmware.vectors import RESUME, Trial
from nncontrol.simulation.codes import Action
from nncontrol.simulation.loop import Simulation
from nncontrol.simulation.schedule import Schedule

Inputs = Mapping[str, np.ndarray]  # for each input port, a row for each tick


def held(rng: np.random.Generator, values: np.ndarray, longest: int) -> np.ndarray:
    """As many rows as `values` has, each of which stays for up to `longest` ticks."""
    return np.repeat(values, rng.integers(1, longest + 1, len(values)), axis=0)[: len(values)]


def tick_calls(design: Design, inputs: Inputs) -> list[Call]:
    main = design.functions[design.main]
    columns = [np.ascontiguousarray(inputs[port.name], dtype(port.type)).view(np.uint8) for port in main.inputs]
    return [Call(main, row.tobytes()) for row in np.hstack(columns)]


def record(twin: Twin, name: str, inputs: Inputs) -> Trial:
    """A run from init, which compares the weights at both ends."""
    design, functions = twin.design, twin.design.functions
    save = [Call(functions["save"], b"")] if design.weights else []
    calls = [Call(functions["init"], b""), *save] if "init" in functions else []
    readers = [Call(functions[port.name], b"") for port in design.of_role("output")]
    for call, learning in zip(tick_calls(design, inputs), _learning_calls(design), strict=False):
        calls += [call, *readers, *([Call(functions["learn"], b"")] * learning if learning else [])]
    return Trial(name, calls + save, b"".join(twin.play(calls + save)))


def record_checkpoints(twin: Twin, inputs: Inputs, upsetting: Inputs) -> Trial:
    """Restores blocks that must be refused and one that must not, and carries on from it.

    Then it restores that block again after learning, and twice amid `upsetting` inputs, which make a law fall back.
    """
    functions = twin.design.functions
    first, ticks = record(twin, "", inputs), tick_calls(twin.design, inputs)
    good = twin.call(save := Call(functions["save"], b""))
    flipped = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in (0, 4, 8, HEADER.size, len(good) - 1)]
    unbounded = good[: HEADER.size] + b"\xff\xff\xff\x7f" + good[HEADER.size + WORD : -WORD]
    calls = [first.calls[0]]
    for block in (*flipped, unbounded + zlib.crc32(unbounded).to_bytes(WORD, "little"), good):
        calls += [Call(functions["restore"], block), ticks[0]]
    calls += [save, *first.calls[2:]]
    calls += [Call(functions["restore"], good), *record(twin, "", upsetting).calls[2:]] * 2
    return Trial("checkpoints", calls, b"".join(twin.play(calls)))


def record_simulation(design: Design, simulation: Simulation, name: str) -> Trial:
    """The calls in the order of a simulated processor, with the commands and last weights of that very run."""
    result, functions = simulation.run(), design.functions
    counts, schedule = result.counts(), Schedule(simulation.workload, result.ticks * simulation.clock.period)
    calls, steps, unfinished = [Call(functions["init"], b"")], iter(tick_calls(design, counts)), None
    for actions in schedule.actions():
        if actions & Action.STEP:
            calls.append(next(steps))
        if actions & Action.PUBLISH:
            calls.append(Call(RESUME, b""))
            unfinished = None
        if actions & Action.TRAIN:
            unfinished = len(calls)
            calls.append(Call(functions["learn"], b""))
    if unfinished:  # its weights never came into use
        del calls[unfinished]
    commands = counts["command"].astype(dtype(functions["step"].outputs[0].type)).tobytes()
    if result.divergence:  # which may have come between the last tick and its weights
        return Trial(name, calls, commands)
    return Trial(name, [*calls, Call(functions["save"], b"")], commands + saved(design, simulation.controller))


def _learning_calls(design: Design) -> Iterator[int]:
    """How often learn is called after each step. A background task falls behind, overflows and catches up."""
    rng, learning = np.random.default_rng(0), design.learning
    while True:
        if "learn" not in design.functions:
            yield 0
        elif learning.mode == "background":
            idle = int(rng.integers(min(learning.length, 100) + 3))
            yield from [1] * 8 + [0] * idle + [2] * (idle + 1)
        elif learning.mode == "batch":
            yield from [1] + [0] * (learning.length - 2 + int(rng.integers(4))) + [1]
        else:
            yield 1
