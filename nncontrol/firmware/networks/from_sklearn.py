"""Reads a fitted scikit-learn MLP with its scalers. It goes by attributes, so scikit-learn is never imported."""

from dataclasses import replace
from typing import Any

import numpy as np

from nncontrol.errors import InputError
from nncontrol.firmware.networks.dense import Dense, Scaling, Trained, standardised_range
from nncontrol.networks.activations import LINEAR, RELU, TANH, sigmoid

ACTIVATIONS = {"identity": LINEAR, "logistic": sigmoid(), "tanh": TANH, "relu": RELU}
SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")


def from_sklearn(source: Any) -> Trained:
    """From an MLP, a Pipeline or sequence of scalers that ends in one, or a TransformedTargetRegressor round either."""
    *scalers, model = _steps(source)
    if hasattr(model, "regressor_"):
        trained = from_sklearn([*scalers, model.regressor_])
        if model.transformer is None and model.func is None:
            return trained
        return replace(trained, after=trained.after.then(_scaling(model.transformer_).inverse()))
    if not hasattr(model, "coefs_"):
        raise InputError(f"{type(model).__name__} cannot be exported: expected a fitted MLPRegressor or MLPClassifier")
    names = [model.activation] * (len(model.coefs_) - 1) + [model.out_activation_]
    if others := set(names) - set(ACTIVATIONS):
        raise InputError(f"a {others.pop()} layer cannot be exported; {', '.join(ACTIVATIONS)} can")
    layers = [
        Dense(weights.T.astype(float), bias.astype(float), ACTIVATIONS[name])
        for weights, bias, name in zip(model.coefs_, model.intercepts_, names, strict=True)
    ]
    before, input_range = Scaling(), None
    for scaler in scalers:
        if hasattr(scaler, "data_min_"):
            input_range = before.inverse().of(np.stack([scaler.data_min_, scaler.data_max_])).T
        before = before.then(_scaling(scaler))
    if scalers and input_range is None:
        input_range = standardised_range(before)
    return Trained(layers, before=before, input_range=input_range)


def _steps(source: Any) -> list[Any]:
    if isinstance(source, list | tuple):
        return [step for part in source for step in _steps(part)]
    if hasattr(source, "steps"):
        return _steps([step for _, step in source.steps if step not in (None, "passthrough")])
    return [source]


def _scaling(scaler: Any) -> Scaling:
    name = type(scaler).__name__
    if name not in SCALERS or not hasattr(scaler, "n_features_in_") or getattr(scaler, "clip", False):
        raise InputError(f"{name} cannot be exported: expected a fitted {', '.join(SCALERS)} that does not clip")
    if name == "MinMaxScaler":
        return Scaling(scaler.scale_, scaler.min_)
    centre = scaler.mean_ if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
    return Scaling(1.0 if scaler.scale_ is None else scaler.scale_, 0.0 if centre is None else centre).inverse()
