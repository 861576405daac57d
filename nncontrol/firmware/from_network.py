"""The design and test inputs of a network alone."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nncontrol.compiler import TraceError
from nncontrol.compiler.native import Native
from nncontrol.errors import InputError
from nncontrol.firmware.design import Design, Learning
from nncontrol.firmware.interface import Argument, dtype
from nncontrol.firmware.networks.accuracy import Accuracy, measure, shares
from nncontrol.firmware.networks.program import NetworkProgram, Sizing, network_program
from nncontrol.firmware.stimuli import Inputs, held

TICKS, FEWEST_TICKS, WEIGHT_VISITS = 400, 20, 10**6  # a large network gets fewer ticks, to keep emulation quick
MAX_ERROR = 0.01  # of an output's span
MARGIN = 3  # a sample of inputs misses the very worst, so a result this near the limit is worth a better attempt
LEARNING_OPTIONS = ("rate", "momentum", "bound")


class Attempt(NamedTuple):
    error: float
    sizing: Sizing
    network: NetworkProgram
    native: Native
    accuracy: Accuracy


def design_network(
    source: Any, name: str, format: str, learn: bool, options: dict[str, Any]
) -> tuple[Design, Native, dict[str, Inputs]]:
    options = dict(options)
    max_error = options.pop("max_error", MAX_ERROR)
    if not 0 < max_error < math.inf:
        raise InputError(f"--max-error must be a positive share of an output's span, such as 0.02, not {max_error}")
    if not learn and (unused := [option for option in LEARNING_OPTIONS if option in options]):
        raise InputError(f"--{unused[0]} does nothing without --learn")
    best = _best_attempt(source, format, learn, options, max_error)
    network, sizes, is_assumed = best.network, best.network.exact.sizes, options.get("input_range") is None
    if not best.error <= max_error:
        raise InputError(_refusal(best, format, max_error, is_assumed))

    origin = f" from {Path(source).name}" if isinstance(source, str | Path) else ""
    title = f"A {'-'.join(map(str, sizes))} network{origin}"
    scales = {"input": network.input, "output": network.output}
    learning = Learning("online" if learn else "frozen")
    figures = {"sizes": sizes, "error": best.error, "accuracy": best.accuracy, "wide": best.sizing == "wide"}
    figures |= {"input_range": network.input_range, "input_range_assumed": is_assumed}
    design = Design(name, title, format, network.program, learning, scales, figures=figures)

    rng, ports = np.random.default_rng(0), design.functions[design.main].inputs
    ticks = int(np.clip(WEIGHT_VISITS // np.dot(sizes[:-1], sizes[1:]), FEWEST_TICKS, TICKS))
    runs: dict[str, Inputs] = {
        "random": {port.name: _typical(rng, port, ticks) for port in ports},
        "extremes": {port.name: held(rng, rng.choice(_extremes(port), (ticks, port.count)), 8) for port in ports},
    }
    return design, best.native, runs


def _best_attempt(source: Any, format: str, learn: bool, options: dict[str, Any], max_error: float) -> Attempt:
    """The first that is well within the limit, or else the nearest. Learning prefers formats that cannot saturate."""
    sizings: list[Sizing] = ["worst case"] if learn and format == "q15" else []
    sizings += ["fitted", "wide"] if format == "q15" else ["fitted"]
    attempts: list[Attempt] = []
    for sizing in sizings:
        try:
            network = network_program(source, format=format, learn=learn, sizing=sizing, **options)
        except TraceError as error:  # the bounds leave some value no bits
            if attempts or sizing != sizings[-1]:
                continue
            raise InputError(f"{format} cannot hold this network; check --input-range, or use float32") from error
        native = Native(network.program)
        accuracy = measure(network, native)
        attempts.append(Attempt(float(shares(accuracy).max()), sizing, network, native, accuracy))
        if attempts[-1].error <= max_error / MARGIN:
            break
    return min(attempts, key=lambda attempt: attempt.error)


def _refusal(attempt: Attempt, format: str, max_error: float, is_assumed: bool) -> str:
    ranges = dict.fromkeys(f"{low:.7g} to {high:.7g}" for low, high in attempt.network.input_range)
    worst = shares(attempt.accuracy).argmax() + 1
    better = {"q7": "use --format q15, ", "q15": "use --format float32, "}.get(format, "")
    better += "check --output-range, " if attempt.network.is_output_range_given else ""
    return (
        f"in {format}, output {worst} differs from float64 by {100 * attempt.error:.3g}% "
        f"of its span, and the limit is {100 * max_error:g}%, so nothing was written. The inputs were "
        f"{'assumed' if is_assumed else 'said'} to run from {', '.join(ranges)}. "
        f"Give their real range with --input-range, {better}or raise --max-error"
    )


def _typical(rng: np.random.Generator, port: Argument, ticks: int) -> np.ndarray:
    full_scale = 1.0 if port.type == "float" else np.iinfo(dtype(port.type)).max
    return rng.uniform(-1, 1, (ticks, port.count)) * full_scale / (8 if port.name == "target" else 1)


def _extremes(port: Argument) -> list[float]:
    if port.type == "float":
        return [-1e6, -30, -1, 0, 1e-6, 1, 30, 1e6]
    limits = np.iinfo(dtype(port.type))
    return [limits.min, limits.min, limits.min + 1, -1, 0, 1, limits.max, limits.max]
