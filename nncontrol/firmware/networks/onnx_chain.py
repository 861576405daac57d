"""What each ONNX operator does to a chain of dense layers. Whatever would not be followed exactly is refused."""

import math
from typing import Any

import numpy as np

from nncontrol.errors import InputError
from nncontrol.firmware.networks.dense import Dense, Scaling, Trained, standardised_range
from nncontrol.networks.activations import LINEAR, RELU, SATURATION, TANH, Activation, linear, piecewise, sigmoid

ACTIVATIONS = {"Tanh": TANH, "Relu": RELU, "Sigmoid": sigmoid()}
FLOAT_TYPES = (1, 10, 11, 16)  # ONNX's numbers for float, half, double and bfloat16
SCALINGS = ("Add", "Sub", "Mul", "Div", "BatchNormalization")
RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
# Each operator's attributes that are followed, or that cannot change a result.
ATTRIBUTES = {
    "Gemm": {"alpha", "beta", "transA", "transB", "broadcast"},
    **{op: set() for op in ("MatMul", *ACTIVATIONS, "Identity")},
    "LeakyRelu": {"alpha"},
    "Clip": {"min", "max"},
    **{op: {"broadcast", "axis"} for op in SCALINGS},
    "BatchNormalization": {"epsilon", "momentum", "spatial", "is_test", "training_mode"},
    "Dropout": {"ratio", "seed", "is_test"},
    "Flatten": {"axis"},
    "Reshape": {"allowzero"},
    "Squeeze": {"axes"},
    "Unsqueeze": {"axes"},
    "Cast": {"to", "saturate", "round_mode"},
}


class Chain:
    """`shape` is that of the latest result: a batch of samples, each of which must stay whole and apart."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.batch = shape[0] if len(shape) > 1 else 1
        self.layers: list[Dense] = []
        self.before = Scaling()
        self.pending = Scaling()  # since the last layer
        self.last = ""

    def add(self, op: str, operands: list[Any], settings: dict[str, Any]) -> None:
        """Among `operands`, None stands for the signal or for one that is left out."""
        if settings.get("training_mode") or not settings.get("is_test", True):
            raise InputError("it is in training mode; export the model for inference, after model.eval() in PyTorch")
        if op in ("Gemm", "MatMul"):
            self._dense(op, operands, settings)
        elif op in SCALINGS:
            self.pending = self.pending.then(self._scaling(op, operands, settings))
            if (self.last, op) == ("MatMul", "Add"):  # its bias
                self._absorb()
        elif op == "Cast" and settings.get("to") not in FLOAT_TYPES:
            raise InputError("it must give real numbers")
        elif op not in ("Identity", "Dropout", "Cast"):
            activation = _activation(op, operands, settings)
            self._absorb()
            self.layers[-1] = self.layers[-1]._replace(activation=activation)
        self.last = op

    def reshape(self, shape: tuple[int, ...]) -> None:
        is_one_sample = self.batch == 1 and len(shape) <= 1
        if not is_one_sample and shape[:1] != (self.batch,):
            raise InputError(f"it changes the batch, from the shape {self.shape} to {shape}")
        self.shape = shape

    def finished(self) -> Trained:
        is_scaled = np.any(self.before.scale != 1) or np.any(self.before.offset)
        input_range = standardised_range(self.before) if is_scaled and np.all(self.before.scale) else None
        return Trained(self.layers, before=self.before, after=self.pending, input_range=input_range)

    def _dense(self, op: str, operands: list[Any], settings: dict[str, Any]) -> None:
        signal, matrix, *bias = operands
        if signal is not None or np.ndim(matrix) != 2 or settings.get("transA"):
            raise InputError("it must multiply the signal by a constant matrix")
        weights = settings.get("alpha", 1.0) * (matrix if settings.get("transB") else matrix.T)
        rows = self.shape[:-1]
        if self.shape[-1:] != weights.shape[1:] or math.prod(rows) != self.batch:
            raise InputError(f"it must take whole samples of {weights.shape[1]} numbers, not the shape {self.shape}")
        self.shape = (self.batch, len(weights)) if op == "Gemm" else (*rows, len(weights))
        offset = settings.get("beta", 1.0) * self._per_channel(bias[0]) if bias and bias[0] is not None else 0.0
        if not self.layers:
            self.before, self.pending = self.pending, Scaling()
        self.layers.append(Dense(weights, np.zeros(len(weights)) + offset).after(self.pending))
        self.pending = Scaling()

    def _absorb(self) -> None:
        if not self.layers or self.layers[-1].activation is not LINEAR:
            raise InputError("it must follow a dense layer")
        self.layers[-1], self.pending = self.layers[-1].then(self.pending), Scaling()

    def _scaling(self, op: str, operands: list[Any], settings: dict[str, Any]) -> Scaling:
        axis = settings.get("axis", 1 if op == "BatchNormalization" else None)
        numbers = [self._per_channel(operand, axis) for operand in operands if operand is not None]
        signal_first = operands[0] is None
        match op:
            case "Add":
                return Scaling(1.0, numbers[0])
            case "Sub":
                return Scaling(1.0, -numbers[0]) if signal_first else Scaling(-1.0, numbers[0])
            case "Mul":
                return Scaling(numbers[0])
            case "Div" if signal_first and numbers[0].all():
                return Scaling(1 / numbers[0])
            case "BatchNormalization" if signal_first:
                gain, bias, mean, variance = numbers
                scale = gain / np.sqrt(variance + settings.get("epsilon", 1e-5))
                return Scaling(scale, bias - mean * scale)
        raise InputError("it is not a fixed scale and offset")

    def _per_channel(self, constant: np.ndarray, axis: int | None = None) -> np.ndarray:
        """What each number of a sample meets when `constant` is broadcast: from `axis` on, or else from the end."""
        if axis is not None:
            constant = constant.reshape(constant.shape + (1,) * (len(self.shape[axis:]) - constant.ndim))
        shape = np.broadcast_shapes(self.shape, constant.shape)
        if math.prod(shape) != math.prod(self.shape):
            raise InputError(f"its constant would repeat the signal, from the shape {self.shape} to {shape}")
        self.reshape(shape)
        rows = np.broadcast_to(constant, shape).reshape(self.batch, -1)
        if not np.array_equal(rows[1:], rows[:-1], equal_nan=True):
            raise InputError("its constant differs from sample to sample of the batch")
        return rows[0]


def _activation(op: str, operands: list[Any], settings: dict[str, Any]) -> Activation:
    if op == "LeakyRelu":
        return piecewise([linear(settings.get("alpha", 0.01)), LINEAR], [0.0])
    if op == "Clip" and (operands[1:] or [settings.get("min"), settings.get("max")]) == [-1, 1]:
        return SATURATION
    if op not in ACTIVATIONS:
        raise InputError("only a Clip from -1 to 1 is supported")
    return ACTIVATIONS[op]
