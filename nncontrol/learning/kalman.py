"""Recursive least squares, for weights in which the output is linear."""

import numpy as np

from nncontrol.blocks.block import Block
from nncontrol.compiler import Array, Module, state
from nncontrol.learning.rules import output_layers
from nncontrol.networks.backprop import Network, Pass

INITIAL_VARIANCE, LARGEST_GAIN = 100.0, 8.0


class Kalman(Block):
    """The covariance P of `size` weights. For each sample: `weights += kalman.gain(features) * error`.

    `noise` is the variance of the error. `drift` is how far each weight's variance grows in a sample, back up to
    its `initial` value; with none, this is plain recursive least squares. The clips hold intervals tight enough
    for fixed point, where rounding can also leave P slightly indefinite.
    """

    def __init__(
        self,
        size: int,
        noise: float,
        drift: float = 0.0,
        initial: float = INITIAL_VARIANCE,
        largest_gain: float = LARGEST_GAIN,
        *,
        resets: bool = False,
    ) -> None:
        self.resets = resets
        self.noise = noise
        self.drift = drift
        self.initial = initial
        self.largest_gain = largest_gain
        self.bound = 1.25 * initial
        self.covariance = state(initial * np.eye(size), self.bound)

    def gain(self, features: Array) -> Array:
        """How far each weight should move for a unit error at these features. Updates the covariance."""
        spread = self.covariance @ features
        variance = self.noise + np.maximum(features @ spread, 0.0)
        gain = np.clip(spread / variance, -self.largest_gain, self.largest_gain)
        covariance = self.covariance - np.clip(np.outer(gain, spread), -self.bound, self.bound)
        self.covariance = covariance + np.where(covariance < self.initial, self.drift * np.eye(len(spread)), 0.0)
        return gain

    def reset(self) -> None:
        """If it `resets`, become as ready to learn as at first, as suits a model of a plant that has changed."""
        if self.resets:
            self.covariance = self.initial * np.eye(len(self.covariance))


class KalmanOutput(Module):
    """Trains a network's output layer and linear path, a sample at a time. Hidden layers stay as they are."""

    def __init__(
        self,
        network: Network,
        noise: float,
        drift: float = 0.0,
        initial: float = INITIAL_VARIANCE,
        largest_gain: float = LARGEST_GAIN,
        *,
        resets: bool = False,
    ) -> None:
        self.network = network
        self.kalman = Kalman(output_size(network), noise, drift, initial, largest_gain, resets=resets)

    def update(self, forward: Pass, error: Array) -> None:
        gain = self.kalman.gain(output_features(self.network, forward))
        correct_output(self.network, gain, error)


def output_size(network: Network) -> int:
    """How many weights each output is linear in."""
    return 1 + network.sizes[-2] + (network.sizes[0] if network.linear else 0)


def output_features(network: Network, forward: Pass) -> Array:
    """What multiplies each of those weights: 1 for the bias, the last hidden layer, then the linear path's input."""
    return np.concatenate([np.ones(1), *(x for _, x in output_layers(network, forward))])


def correct_output(network: Network, gain: Array, error: Array) -> None:
    """Add gain times error to those weights: one gain and an error for each output, or a row of gain for each."""
    network.output.bias += gain[..., 0] * error
    start = 1
    for layer in filter(None, (network.output, network.linear)):
        stop = start + layer.shape[1]
        layer.weights += np.reshape(error, (-1, 1)) * gain[..., start:stop]
        start = stop
