"""Measures the program that is exported against the network in float64."""

from typing import TypedDict

import numpy as np

from nncontrol.compiler.native import Native
from nncontrol.firmware.networks import fitting
from nncontrol.firmware.networks.dense import Trained
from nncontrol.firmware.networks.extents import extremes, probes
from nncontrol.firmware.networks.program import NetworkProgram, Scales
from nncontrol.networks.activations import SIGN, STEP

SEED = fitting.SEED + 1  # other inputs than those that fitted the formats
LOWEST_COUNT, HIGHEST_COUNT = -(2**15), 2**15 - 1
LEAST_LEARNING_SPAN = 1.0  # before learning, an output may hardly move
FLAT = 1e-12  # of an output's size: less movement than that is float64's own rounding
UNDECIDED = 1e-4  # of a sum's span: so near to a step, either answer is right


class Accuracy(TypedDict):
    """Each list has an element for each output, in the user's units."""

    inputs_tried: int
    low: list[float]
    high: list[float]
    span: list[float]
    error: list[float]
    saturated: list[float]  # the share of the inputs tried that take the output beyond the range given for it


def measure(network: NetworkProgram, native: Native) -> Accuracy:
    trained = network.exact
    x = probes(trained, np.random.default_rng(SEED))
    x = _clear_of_steps(trained, np.vstack([x, extremes(trained, len(trained.layers) - 1, x)]))
    wanted = trained.after.of(trained.layers[-1].activation.apply(trained.sums(x)[-1]))
    found, held = _outputs(network, native, trained.before.inverse().of(x)), wanted
    if network.is_output_range_given and network.program.arithmetic == "fixed":
        held = np.clip(wanted, *np.sort(_real([[LOWEST_COUNT], [HIGHEST_COUNT + 1]], network.output), axis=0))

    unit, span, size = np.abs(trained.after.scale), np.ptp(held, axis=0), np.abs(held).max(axis=0)
    span = np.where(span > FLAT * size, span, np.maximum(size, unit))
    if "train" in network.program.functions:
        span = np.maximum(span, LEAST_LEARNING_SPAN * unit)
    return Accuracy(
        inputs_tried=len(x),
        low=wanted.min(axis=0).tolist(),
        high=wanted.max(axis=0).tolist(),
        span=span.tolist(),
        error=np.nan_to_num(np.abs(found - held), nan=np.inf).max(axis=0).tolist(),
        saturated=(held != wanted).mean(axis=0).tolist(),
    )


def shares(accuracy: Accuracy) -> np.ndarray:
    """Each output's largest error as a share of its span."""
    return np.divide(accuracy["error"], accuracy["span"])


def _clear_of_steps(trained: Trained, x: np.ndarray) -> np.ndarray:
    is_clear = np.ones(len(x), bool)
    for layer, sums in zip(trained.layers, trained.sums(x), strict=True):
        if layer.activation in (SIGN, STEP):
            is_clear &= (np.abs(sums) >= UNDECIDED * np.ptp(sums, axis=0)).all(axis=1)
    return x[is_clear] if is_clear.any() else x


def _outputs(network: NetworkProgram, native: Native, inputs: np.ndarray) -> np.ndarray:
    """From real numbers to real numbers, so that the rounding at both ports counts too."""
    counts = (inputs - network.input["offset"]) / network.input["scale"]
    if network.program.arithmetic == "fixed":
        counts = np.rint(counts).clip(LOWEST_COUNT, HIGHEST_COUNT)
    (function,), running = network.program.functions, native.fork()
    initial_weights, results = native.region("weights"), []
    weights, port, output = running.region("weights"), running["input"], running["output"]
    for row in counts:
        weights[:], port[:] = initial_weights, row
        running.call(function)
        results.append(output.copy())
    return _real(results, network.output)


def _real(counts: list, scales: Scales) -> np.ndarray:
    return np.multiply(counts, scales["scale"]) + scales["offset"]
