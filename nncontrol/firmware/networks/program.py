"""Traces a network alone, with or without its training step, into a program for firmware."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.compiler import Array, Module, narrow, when
from nncontrol.compiler.fixed import to_fixed
from nncontrol.compiler.floating import to_floating
from nncontrol.compiler.interpreter import frozen
from nncontrol.compiler.module import declare, trace
from nncontrol.compiler.program import Program, Role
from nncontrol.compiler.widening import widened
from nncontrol.errors import InputError, suggestion
from nncontrol.firmware.networks.dense import Scaling, Trained
from nncontrol.firmware.networks.eight_bits import in_8_bits
from nncontrol.firmware.networks.extents import worst_case
from nncontrol.firmware.networks.fitting import Fitted, for_inference, for_learning, power_of_two
from nncontrol.firmware.networks.sources import read
from nncontrol.learning.rules import Momentum
from nncontrol.networks.activations import LINEAR, SIGN, STEP, Activation, by_name
from nncontrol.networks.backprop import Network

FORMATS = ("q15", "q7", "float32")
WEIGHT_BOUND = 4.0
LARGEST_SQUARE = 1e30  # of a float32 sample; a NaN or an infinity would spoil the weights for good
LARGEST_SUM = 1e150  # its square is still finite

# How fixed point gets its formats: from what the weights could give, from what they do give, or that in 32 bits.
Sizing = Literal["worst case", "fitted", "wide"]


class Scales(TypedDict):
    """real = count * scale + offset, for each channel."""

    scale: list[float]
    offset: list[float]
    names: NotRequired[list[str]]


@dataclass(frozen=True)
class NetworkProgram:
    program: Program  # with the function `forward` or `train`, and the ports `input`, `output` and perhaps `target`
    input: Scales
    output: Scales
    exact: Trained  # in float64, for inputs within ±1
    input_range: list[list[float]]
    is_output_range_given: bool


class Standalone(Module):
    """A network between ports. In fixed point they hold 16-bit counts, and in float32 the user's own units."""

    def __init__(self, fitted: Fitted, weight_bound: float) -> None:
        def port(channels: int, bound: float, role: Role) -> Array:
            return declare(np.zeros(channels), bound if self.is_fixed else math.inf, 16, role)

        trained, self.output_bound = fitted.trained, fitted.output_bound
        self.is_fixed = self.output_bound < math.inf
        activations = [layer.activation for layer in trained.layers]
        network = Network(
            trained.sizes,
            np.random.default_rng(0),
            activation=list(map(_saturating, activations, fitted.hidden_bounds)),
            linear_path=trained.linear is not None,
            spread=0,
            bound=weight_bound,
        )
        for layer, dense in zip(network.layers, trained.layers, strict=False):
            layer.weights, layer.bias = dense.weights, dense.bias
        if network.linear:
            network.linear.weights = trained.linear
        self.input = port(trained.sizes[0], 1.0, "input")
        self.output = port(trained.sizes[-1], self.output_bound, "output")
        self.network = network
        self.last: Activation = activations[-1]
        self.before, self.after = (Scaling(), fitted.to_port) if self.is_fixed else (trained.before, trained.after)

    def learn_with(self, rate: float, momentum: float, weight_bound: float) -> None:
        self.target = declare(np.zeros(self.network.sizes[-1]), self.output_bound, 16, "input")
        self.momentum = Momentum(self.network, rate, momentum, weight_bound if self.is_fixed else math.inf)
        self.network.largest_gain = 1.0

    def forward(self) -> None:
        self.output = self.after.of(self.last.apply(self.network(self.before.of(self.input))))

    def train(self) -> None:
        forward = self.network.forward(self.before.of(self.input))
        result = self.last.apply(forward.output)
        self.output = self.after.of(result)
        error = self.after.inverse().of(self.target) - result
        if self.is_fixed:  # targets are far smaller than the output's bound, unless that is tight
            limit = min(2 * self.output_bound, max(self.output_bound / 2, WEIGHT_BOUND))
            error = narrow(np.clip(error, -limit, limit))
        if self.last not in (LINEAR, SIGN, STEP):  # a threshold learns by the perceptron's rule
            error = error * narrow(self.last.slope(forward.output, result))
        is_sound = self.is_fixed or np.sum(error * error) + np.sum(self.input * self.input) < LARGEST_SQUARE
        when(is_sound, lambda: self.momentum.update(forward, error))


def _saturating(activation: Activation, bound: float) -> Activation:
    return replace(activation, apply=lambda total: narrow(activation.apply(total), bound))


def network_program(
    source: object,
    *,
    format: str = "q15",
    learn: bool = False,
    scaler: object = None,
    activation: str | None = None,
    input_range: ArrayLike | None = None,
    output_range: ArrayLike | None = None,
    rate: float = 1 / 64,
    momentum: float = 7 / 8,
    bound: float | None = None,
    sizing: Sizing = "fitted",
) -> NetworkProgram:
    """The program of a network from a file or an object.

    `scaler` goes before a scikit-learn MLP. `activation` replaces that of the hidden layers. A range is (low, high),
    or one such pair for each channel, in the user's units; fixed point saturates there. An output's is widened to a
    power of two. Learning keeps the weights within ±`bound`: by default 4, or a power of two that holds them.
    """
    if format not in FORMATS:
        raise InputError(f"a network has no format '{format}'; {suggestion(format, FORMATS)}")
    if learn and format == "q7":
        raise InputError("a weight update is far smaller than one bit of q7; learn in q15 or float32")
    if not (0 < rate < math.inf and 0 <= momentum < 1):
        raise InputError(f"the rate must be positive and the momentum from 0 to below 1, not {rate} and {momentum}")
    trained = read(source if scaler is None else [scaler, source])
    if activation:
        hidden = [layer._replace(activation=by_name(activation)) for layer in trained.layers[:-1]]
        trained = replace(trained, layers=[*hidden, trained.layers[-1]])
    if input_range is None:
        low, high = np.transpose([(-1.0, 1.0)] if trained.input_range is None else trained.input_range)
    else:
        low, high = _ends(input_range, trained.sizes[0], "input_range")
    inputs = Scaling(np.where(high > low, (high - low) / 2, 1.0), (high + low) / 2)
    exact = trained.taking(inputs)
    with np.errstate(all="ignore"):
        if not all((np.abs(sums) < LARGEST_SUM).all() for sums in worst_case(exact)):
            raise InputError("its weights are so large that its sums could overflow even float64")
    ends = None if output_range is None else _ends(output_range, trained.sizes[-1], "output_range")
    ends = None if ends is None else np.sort(trained.after.inverse().of(ends), axis=0)
    if format == "float32":
        fitted = Fitted(trained, [math.inf] * (len(trained.layers) - 1), math.inf)
    else:
        fitted = for_learning(exact, ends, saturating=sizing != "worst case") if learn else for_inference(exact, ends)
    if format == "q7":
        fitted = fitted._replace(trained=in_8_bits(fitted.trained))

    if learn:
        weight_bound = _weight_bound(fitted.trained, bound)
        module = Standalone(fitted, weight_bound)
        module.learn_with(rate, momentum, weight_bound)
        program = trace(module, {"train": module.train})
    else:
        module = Standalone(fitted, math.inf)
        program = frozen(trace(module, {"forward": module.forward}))

    if format == "float32":
        program, from_input, from_output = to_floating(program, "float32"), Scaling(), Scaling()
    else:
        program = to_fixed(widened(program) if sizing == "wide" else program)
        from_input = Scaling(2.0**-15).then(inputs)
        from_output = Scaling(fitted.output_bound * 2.0**-15).then(fitted.trained.after)
    return NetworkProgram(
        program,
        _lists(from_input, trained.sizes[0], trained.names[0]),
        _lists(from_output, trained.sizes[-1], trained.names[1]),
        exact,
        inputs.of(np.outer([-1.0, 1.0], np.ones(trained.sizes[0]))).T.tolist(),
        output_range is not None,
    )


def _weight_bound(trained: Trained, given: float | None) -> float:
    largest = max(float(np.abs(array).max()) for array in trained.arrays)
    if given is not None and not largest <= given < math.inf:
        raise InputError(f"the bound must be finite and hold the weights, which reach {largest:.4g}; it is {given:g}")
    return given or max(WEIGHT_BOUND, power_of_two(largest))


def _ends(span: ArrayLike, channels: int, name: str) -> np.ndarray:
    try:
        ends = np.broadcast_to(np.asarray(span, float), (channels, 2)).T
    except (TypeError, ValueError):
        ends = np.zeros((2, 1))
    if not ((np.abs(ends) < 1e30).all() and (ends[0] < ends[1]).all()):
        raise InputError(f"{name} must be (low, high), or one such pair for each of {channels} channels, not {span!s}")
    return ends


def _lists(scaling: Scaling, channels: int, names: list[str]) -> Scales:
    scale, offset = ((np.zeros(channels) + part).tolist() for part in scaling)
    return Scales(scale=scale, offset=offset, names=names) if names else Scales(scale=scale, offset=offset)
