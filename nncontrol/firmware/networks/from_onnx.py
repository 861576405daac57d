"""Reads a chain of dense layers from an ONNX file."""

import importlib.util
import math
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol.errors import InputError
from nncontrol.firmware.networks.dense import MAX_WEIGHTS, Trained
from nncontrol.firmware.networks.onnx_chain import ATTRIBUTES, RESHAPES, SCALINGS, Chain

# For weights that are stored another way round, and for the shape that `x.view(x.size(0), -1)` computes on the side.
ON_CONSTANTS = (
    *("Constant", "Identity", "Transpose", "Cast", "Shape", "Gather", "Slice", "Concat", "Add", "Sub", "Mul", "Div"),
    *RESHAPES,
)
MOST_NUMBERS = 2**22
LAST_VERSION_WITH_IS_TEST = 6


def from_onnx(path: Path) -> Trained:
    if not importlib.util.find_spec("onnx"):
        raise InputError('onnx is not installed; `pip install "nncontrol[onnx]"` installs it')
    import onnx

    try:
        model = onnx.load(path, load_external_data=False)
        if (count := sum(math.prod(tensor.dims) for tensor in model.graph.initializer)) > 2 * MAX_WEIGHTS:
            raise ValueError(f"it holds {count:,} numbers, and at most {MAX_WEIGHTS:,} weights can be exported")
        onnx.load_external_data_for_model(model, str(path.parent))  # PyTorch keeps the weights in NAME.onnx.data
        graph = model.graph
        constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    except Exception as error:  # a damaged file can make ONNX raise anything
        raise InputError(f"not an ONNX model that can be read ({error})") from error
    if others := sorted({_operator(node) for node in graph.node} - {*ATTRIBUTES, *ON_CONSTANTS}):
        raise InputError(f"{', '.join(others)} cannot be exported; a network may hold only {', '.join(ATTRIBUTES)}")
    inputs = [each for each in graph.input if each.name not in constants]
    if len(inputs) != 1 or len(graph.output) != 1:
        raise InputError(f"a network needs one input and one output, not {len(inputs)} and {len(graph.output)}")

    version = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 1)
    reader = Reader(inputs[0].name, _input_shape(inputs[0], graph, constants), constants, version)
    for node in graph.node:
        try:
            reader.read(node)
        except (ValueError, TypeError, LookupError, AttributeError, RuntimeError, ArithmeticError) as error:
            raise InputError(f"{node.op_type} '{node.name}' cannot be exported: {error}") from error
    if reader.latest != graph.output[0].name:
        raise InputError("its output is not the result of its last layer")
    return reader.chain.finished()


def _operator(node: Any) -> str:
    return str(node.op_type) if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _input_shape(port: Any, graph: Any, constants: dict[str, Any]) -> tuple[int, ...]:
    """A size that is left open is 1, but for the last, which is what the first matrix takes."""
    sizes = [dimension.dim_value for dimension in port.type.tensor_type.shape.dim] or [1, 0]
    first = next((node for node in graph.node if node.op_type in ("Gemm", "MatMul")), None)
    matrix = constants.get(first.input[1]) if first and first.input[1:] else None
    if sizes[-1] <= 0 and first and matrix is not None and matrix.ndim == 2:
        sizes[-1] = matrix.shape[any(each.name == "transB" and each.i for each in first.attribute)]
    shape = tuple(max(size, 1) for size in sizes)
    if math.prod(shape) > MOST_NUMBERS:
        raise InputError(f"its input has the shape {shape}, which is too large")
    return shape


class Reader:
    """Follows the signal from node to node, and works out whatever does not depend on its values."""

    def __init__(self, name: str, shape: tuple[int, ...], constants: dict[str, Any], version: int) -> None:
        self.latest, self.chain = name, Chain(shape)
        self.shapes = {name: shape}  # of each signal so far
        self.constants, self.version = constants, version

    def read(self, node: Any) -> None:
        signals = [name for name in node.input if name and name not in self.constants]
        if not signals or node.op_type == "Shape":
            self.constants[node.output[0]] = self._evaluate(node)
            return
        if signals != [self.latest]:
            raise InputError("it does not take just the result of the layer before, so this is no plain chain")
        if node.op_type not in ATTRIBUTES:
            raise InputError("it may work only on constants and shapes")
        if node.op_type not in SCALINGS and node.input[0] != self.latest:
            raise InputError("the signal must be its first input")
        settings = self._settings(node)
        if node.op_type in RESHAPES:
            self.chain.reshape(self._evaluate(node).shape)
        else:
            operands: list[Any] = [self.constants.get(name) for name in node.input]
            if node.op_type == "Div" and any(item is not None and item.dtype.kind in "iu" for item in operands):
                raise InputError("it divides integers, which drops the remainder")
            self.chain.add(node.op_type, [None if item is None else item.astype(float) for item in operands], settings)
        self.latest = node.output[0]
        self.shapes[self.latest] = self.chain.shape

    def _settings(self, node: Any) -> dict[str, Any]:
        """A node's attributes, with training mode said in one way; ONNX has had four."""
        from onnx.helper import get_attribute_value

        op, settings = node.op_type, {each.name: get_attribute_value(each) for each in node.attribute}
        if unknown := sorted(set(settings) - ATTRIBUTES[op]):
            raise InputError(f"its attribute {unknown[0]} is not supported")
        if op in ("Dropout", "BatchNormalization") and self.version <= LAST_VERSION_WITH_IS_TEST:
            settings.setdefault("is_test", False)
        if op == "Dropout" and any(node.input[2:]):
            settings["training_mode"] = self.constants[node.input[2]].any()
        if op == "BatchNormalization" and any(node.output[1:]):
            settings["training_mode"] = True
        return settings

    def _evaluate(self, node: Any) -> np.ndarray:
        """A node's result by ONNX's own evaluator, with zeros for a signal."""
        from onnx.reference import ReferenceEvaluator

        if node.op_type not in ON_CONSTANTS:
            raise InputError("it does not take the signal")
        zeros = {name: np.broadcast_to(0.0, shape) for name, shape in self.shapes.items()}
        operands = {name: (zeros | self.constants)[name] for name in node.input if name}
        most = math.prod(map(np.size, operands.values()))  # numbers that combining them could give
        if node.op_type in ("Gather", "Concat", *SCALINGS) and most > MOST_NUMBERS:
            raise InputError("its constants are too large to combine")
        results: Any = ReferenceEvaluator(node, opsets={node.domain: self.version}).run(None, operands)
        return np.asarray(results[0])
