"""An ONNX graph is followed exactly, or refused."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from nncontrol.errors import InputError
from nncontrol.firmware.networks.sources import read

RNG = np.random.default_rng(0)


def numbers(*shape):
    return RNG.uniform(0.5, 1.5, shape).astype(np.float32)


def dense(inputs, outputs):
    return ("MatMul", [numbers(inputs, outputs)], {})


def reshape(*shape):
    return ("Reshape", [np.array(shape)], {})


def normalise(channels, **settings):
    return ("BatchNormalization", [numbers(channels) for _ in range(4)], settings)


def graph_file(folder, shape, steps, version=17):
    nodes, constants = [], []
    for i, (op, operands, settings) in enumerate(steps):
        tensors = [numpy_helper.from_array(np.asarray(array), f"c{i}_{j}") for j, array in enumerate(operands)]
        settings = dict(settings)
        outputs = [f"x{i + 1}", *settings.pop("more_outputs", ())]
        nodes.append(helper.make_node(op, [f"x{i}", *(tensor.name for tensor in tensors)], outputs, **settings))
        constants += tensors
    first, last = (
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, sizes)
        for i, sizes in ((0, shape), (len(steps), None))
    )
    graph = helper.make_graph(nodes, "net", [first], [last], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", version)]), folder / "net.onnx")
    return folder / "net.onnx"


@pytest.mark.parametrize(
    ("shape", "steps"),
    [
        (["N", 4], [dense(4, 3), ("Dropout", [np.float32(0.5), False], {}), dense(3, 1), reshape(-1)]),
        ([5, 4], [reshape(0, -1), dense(4, 1), ("Squeeze", [np.array([1])], {}), ("Mul", [numbers()], {})]),
        ([4], [("Unsqueeze", [np.array([0])], {}), dense(4, 2), ("Add", [numbers(1, 1, 2)], {})]),
        ([1, 2, 3], [("Sub", [numbers(2, 1)], {}), normalise(2), ("Flatten", [], {}), dense(6, 2)]),
        ([1, 2, 2], [("Mul", [numbers(2)], {}), normalise(2), reshape(1, 4), dense(4, 2)]),
        ([3, 1, 4], [dense(4, 2), ("Tanh", [], {}), reshape(3, 2), ("Gemm", [numbers(2, 2), numbers(1)], {})]),
    ],
)
def test_shapes_are_followed_as_onnx_follows_them(shape, steps, tmp_path):
    path, x = graph_file(tmp_path, shape, steps), numbers(*(1 if size == "N" else size for size in shape))
    trained = read(path)
    sums = trained.sums(trained.before.of(x.reshape(-1, trained.sizes[0])))
    found = trained.after.of(trained.layers[-1].activation.apply(sums[-1]))
    np.testing.assert_allclose(found.ravel(), ReferenceEvaluator(str(path)).run(None, {"x0": x})[0].ravel(), rtol=1e-5)


@pytest.mark.parametrize("shape", [None, ["N", "features"]])
def test_an_input_of_unstated_size_takes_that_of_the_first_layer(shape, tmp_path):
    assert read(graph_file(tmp_path, shape, [("Sub", [numbers(4)], {}), dense(4, 2)])).sizes == (4, 2)


@pytest.mark.parametrize(
    ("shape", "steps", "version", "cause"),
    [
        ([1, 4], [dense(4, 2), ("Dropout", [np.float32(0.5), True], {})], 17, "Dropout .* training mode"),
        ([1, 4], [dense(4, 2), ("Dropout", [], {})], 6, "Dropout .* training mode"),
        ([1, 4], [dense(4, 2), normalise(2, training_mode=1)], 17, "training mode"),
        ([1, 4], [dense(4, 2), normalise(2, more_outputs="abcd")], 9, "training mode"),
        ([1, 4], [dense(4, 2), normalise(2, is_test=0)], 6, "training mode"),
        (["N", 4], [reshape(-1, 2), dense(2, 1)], 17, "Reshape .* changes the batch"),
        ([1, 4], [dense(4, 4), reshape(2, 2)], 17, "changes the batch"),
        ([2, 2], [reshape(1, 4), dense(4, 1)], 17, "changes the batch"),
        ([2, 2], [reshape(4), dense(4, 1)], 17, "changes the batch"),
        ([1, 2, 2], [("Flatten", [], {"axis": 2}), dense(2, 1)], 17, "Flatten .* changes the batch"),
        ([1, 1, 4], [dense(4, 2), reshape(1, 3)], 17, "Reshape"),
        ([1, 2, 2], [("Squeeze", [np.array([0])], {}), dense(2, 1)], 17, "changes the batch"),
        ([1, 4], [reshape(1, 2, 2), dense(2, 1)], 17, "whole samples"),
        ([1, 5, 3], [dense(3, 1)], 17, "whole samples"),
        ([1, 4], [dense(4, 2), ("Add", [numbers(2, 1)], {})], 17, "repeat the signal"),
        ([2, 4], [("Gemm", [numbers(4, 2), numbers(2, 1)], {})], 17, "from sample to sample"),
        ([1, 4], [("Div", [np.array([2])], {}), dense(4, 2)], 17, "divides integers"),
        ([1, 4], [dense(4, 2), ("Relu", [], {"alpha": 0.1})], 17, "attribute alpha"),
        ([1, 4], [dense(4, 2), ("Gather", [np.array([1, 0])], {"axis": 1})], 17, "only on constants"),
    ],
)
def test_what_would_be_ignored_is_refused(shape, steps, version, cause, tmp_path):
    with pytest.raises(InputError, match=rf"net\.onnx: .*{cause}"):
        read(graph_file(tmp_path, shape, steps, version))
