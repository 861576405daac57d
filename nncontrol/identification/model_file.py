"""A model as JSON. Numbers are written with every digit, so they come back exactly."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from nncontrol.errors import InputError
from nncontrol.files import write_files
from nncontrol.identification.features import Lags, Scaling
from nncontrol.identification.model import MAX_SIGNALS, Extent, Model
from nncontrol.logs.record import check_period
from nncontrol.networks import Network

FORMAT = "nncontrol-model"
VERSION = 1
MAX_BYTES = 20_000_000
# For each key of a signal in the file, the array of Scaling or Extent in which that signal has a row.
INPUT_ARRAYS = {"offset": "input_offset", "scale": "input_scale", "range": "input_range", "first": "first_input"}
OUTPUT_ARRAYS = {"offset": "output_offset", "scale": "output_scale", "range": "output_range", "first": "first_output"}
OUTPUT_ARRAYS |= {key: key for key in ("change_scale", "largest_change", "sensor_limits")}

Positive = Annotated[float, Field(gt=0)]
Lag = Annotated[int, Field(ge=0, le=10_000)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Signal(_Strict):
    name: str
    offset: float
    scale: Positive
    range: tuple[float, float]
    first: float

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.range[0] > self.range[1]:
            raise ValueError("its range must run from low to high")
        return self


class _Input(_Signal):
    lags: tuple[Lag, Lag]  # the newest and the oldest


class _Output(_Signal):
    change_scale: Positive
    largest_change: Positive
    sensor_limits: tuple[float | None, float | None]


class _Layer(_Strict):
    weights: list[list[float]]
    bias: list[float] | None


class _File(_Strict):
    format: Literal["nncontrol-model"]
    version: Literal[1]
    period: Positive
    inputs: list[_Input] = Field(min_length=1, max_length=MAX_SIGNALS)
    outputs: list[_Output] = Field(min_length=1, max_length=MAX_SIGNALS)
    output_lags: int = Field(ge=1, le=100)
    layers: list[_Layer]  # hidden, output and linear path; or, in a linear model, output alone

    @property
    def lags(self) -> Lags:
        return Lags(self.output_lags, tuple(range(each.lags[0], each.lags[1] + 1) for each in self.inputs))

    @property
    def sizes(self) -> tuple[int, ...]:
        units = [len(self.layers[0].weights)] if len(self.layers) == 3 else []
        return (len(self.lags.keys(len(self.outputs))), *units, len(self.outputs))

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        features, *units, outputs = self.sizes
        wanted: list[tuple[int, int, int | None]] = [(outputs, (units or [features])[0], outputs)]
        if units:
            wanted = [(units[0], features, units[0]), *wanted, (outputs, features, None)]
        found = [
            (len(layer.weights), *{len(row) for row in layer.weights}, None if layer.bias is None else len(layer.bias))
            for layer in self.layers
        ]
        if found != wanted or not all(self.lags.inputs):
            raise ValueError(f"the layers do not fit the lags, which call for a network of sizes {self.sizes}")
        return self


def to_text(model: Model) -> str:
    arrays, limits = vars(model.scaling) | vars(model.extent), model.extent.sensor_limits
    arrays["sensor_limits"] = np.where(np.isfinite(limits), limits.astype(object), np.array(None))

    def signals(names: tuple[str, ...], keys: dict[str, str]) -> list[dict[str, Any]]:
        return [{"name": name} | {key: arrays[keys[key]][i] for key in keys} for i, name in enumerate(names)]

    inputs = zip(signals(model.inputs, INPUT_ARRAYS), model.lags.inputs, strict=True)
    file = _File(
        format="nncontrol-model",
        version=1,
        period=model.period,
        inputs=[_Input(**signal, lags=(window[0], window[-1])) for signal, window in inputs],
        outputs=[_Output(**signal) for signal in signals(model.outputs, OUTPUT_ARRAYS)],
        output_lags=model.lags.outputs,
        layers=[
            _Layer(weights=layer.weights.tolist(), bias=layer.bias.tolist() if layer.has_bias else None)
            for layer in model.network.layers
        ],
    )
    return json.dumps(file.model_dump(), indent=1) + "\n"


def save_model(model: Model, path: str | Path) -> None:
    write_files(Path(path).parent, {Path(path).name: to_text(model)})


def load_model(path: str | Path) -> Model:
    file = _read(Path(path))
    check_period(file.period, f"{path}: ")
    network = Network(file.sizes, np.random.default_rng(0), linear_path=True)
    for layer, saved in zip(network.layers, file.layers, strict=True):
        layer.weights = np.array(saved.weights)
        if layer.has_bias:
            layer.bias = np.array(saved.bias)
    arrays = {
        array: np.array([getattr(signal, key) for signal in signals], float)
        for signals, keys in ((file.inputs, INPUT_ARRAYS), (file.outputs, OUTPUT_ARRAYS))
        for key, array in keys.items()
    }
    arrays["sensor_limits"] = np.where(np.isnan(arrays["sensor_limits"]), [-np.inf, np.inf], arrays["sensor_limits"])
    scaling = Scaling(**{field.name: arrays.pop(field.name) for field in fields(Scaling)})
    inputs, outputs = (tuple(signal.name for signal in signals) for signals in (file.inputs, file.outputs))
    return Model(inputs, outputs, file.period, file.lags, network, scaling, Extent(**arrays))


def _read(path: Path) -> _File:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 10**6} MB")
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a model file: {error}") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(f"{path} is not a model file; `nncontrol identify --out` writes one")
    if data.get("version") != VERSION:
        raise InputError(f"{path} has version {data.get('version')!r:.40}, and this nncontrol reads version {VERSION}")
    try:
        return _File.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "layers"
        raise InputError(f"{path}: {place}: {first['msg'].removeprefix('Value error, ')}") from None
