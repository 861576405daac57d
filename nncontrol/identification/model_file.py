"""A model as JSON. Numbers are written with every digit, so they come back exactly."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from nncontrol.errors import InputError
from nncontrol.files import write_files
from nncontrol.identification.ensemble import Member
from nncontrol.identification.features import Lags, Scaling
from nncontrol.identification.model import MAX_SIGNALS, Extent, Model
from nncontrol.logs.record import check_period
from nncontrol.networks import Network

FORMAT = "nncontrol-model"
VERSION = 1
MAX_BYTES = 20_000_000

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
    scaling, extent = model.scaling, model.extent
    inputs = [
        _Input(
            name=name,
            offset=scaling.input_offset[i],
            scale=scaling.input_scale[i],
            range=extent.input_range[i],
            first=extent.first_input[i],
            lags=(model.lags.inputs[i][0], model.lags.inputs[i][-1]),
        )
        for i, name in enumerate(model.inputs)
    ]
    limits = np.where(np.isfinite(extent.sensor_limits), extent.sensor_limits.astype(object), np.array(None))
    outputs = [
        _Output(
            name=name,
            offset=scaling.output_offset[i],
            scale=scaling.output_scale[i],
            range=extent.output_range[i],
            first=extent.first_output[i],
            change_scale=scaling.change_scale[i],
            largest_change=extent.largest_change[i],
            sensor_limits=limits[i],
        )
        for i, name in enumerate(model.outputs)
    ]
    layers = [
        _Layer(weights=layer.weights.tolist(), bias=layer.bias.tolist() if layer.has_bias else None)
        for layer in model.network.layers
    ]
    file = _File(
        format="nncontrol-model",
        version=1,
        period=model.period,
        inputs=inputs,
        outputs=outputs,
        output_lags=model.lags.outputs,
        layers=layers,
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

    def of_inputs(key: str) -> np.ndarray:
        return np.array([getattr(each, key) for each in file.inputs], float)

    def of_outputs(key: str) -> np.ndarray:
        return np.array([getattr(each, key) for each in file.outputs], float)

    limits = of_outputs("sensor_limits")
    return Model(
        [each.name for each in file.inputs],
        [each.name for each in file.outputs],
        file.period,
        Member(file.lags, network),
        Scaling(of_inputs("offset"), of_inputs("scale"), *map(of_outputs, ("offset", "scale", "change_scale"))),
        Extent(
            input_range=of_inputs("range"),
            output_range=of_outputs("range"),
            largest_change=of_outputs("largest_change"),
            first_input=of_inputs("first"),
            first_output=of_outputs("first"),
            sensor_limits=np.where(np.isnan(limits), [-np.inf, np.inf], limits),
        ),
    )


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
