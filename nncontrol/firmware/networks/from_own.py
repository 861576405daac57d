"""Reads the networks that nncontrol itself trains."""

from dataclasses import replace
from functools import singledispatch

import numpy as np
from scipy.linalg import block_diag

from nncontrol.firmware.networks.dense import DEVIATIONS, Dense, Scaling, Trained, standardised_range
from nncontrol.firmware.networks.from_sklearn import from_sklearn
from nncontrol.identification.model import Model
from nncontrol.learning.regressor import Regressor
from nncontrol.networks import Network, Perceptron
from nncontrol.networks.samples import learned

HEADROOM = 2.0  # times the range that training covered

from_object = singledispatch(from_sklearn)  # any object of a class that is not ours is taken for scikit-learn's


@from_object.register
def from_network(network: Network) -> Trained:
    hidden = [Dense(layer.weights, layer.bias, network.activation_of(i)) for i, layer in enumerate(network.hidden)]
    output = Dense(network.output.weights, network.output.bias)
    return Trained([*hidden, output], network.linear.weights if network.linear else None)


@from_object.register
def from_perceptron(perceptron: Perceptron) -> Trained:
    (layer,) = from_network(perceptron.network).layers
    middle, half = perceptron.input_range.mean(axis=1), np.ptp(perceptron.input_range, axis=1) / 2
    input_range = np.column_stack([middle - HEADROOM * half, middle + HEADROOM * half])
    return Trained([layer._replace(activation=perceptron.activation)], input_range=input_range)


@from_object.register
def from_model(model: Model) -> Trained:
    scaled = model.as_network()
    inputs = Scaling(scaled.input_scale, scaled.input_offset)
    ends = np.array([[-HEADROOM], [HEADROOM]])
    return replace(
        from_network(scaled.network),
        before=inputs.inverse(),
        after=Scaling(scaled.output_scale, scaled.output_offset),
        input_range=inputs.of(ends).T,
        largest_result=2 * HEADROOM,
        names=(scaled.input_names, scaled.output_names),
    )


@from_object.register
def from_regressor(regressor: Regressor) -> Trained:
    """An ensemble becomes one network, with its members side by side."""
    members = [from_network(network) for network in learned(regressor, "networks_")]
    layers, last = [], len(members[0].layers) - 1
    for i, parts in enumerate(zip(*(member.layers for member in members), strict=True)):
        weights, biases = [part.weights for part in parts], [part.bias for part in parts]
        if i == last:
            joined = np.hstack(weights) if i else np.sum(weights, axis=0)
            layers.append(Dense(joined / len(parts), np.mean(biases, axis=0)))
        else:
            joined = block_diag(*weights) if i else np.vstack(weights)
            layers.append(Dense(joined, np.hstack(biases), parts[0].activation))
    paths = [member.linear for member in members if member.linear is not None]
    before = Scaling(regressor.input_scale_, regressor.input_offset_).inverse()
    return Trained(
        layers,
        np.mean(paths, axis=0) if paths else None,
        before,
        Scaling(regressor.output_scale_, regressor.output_offset_),
        standardised_range(before),
        largest_result=4 * DEVIATIONS,
    )
