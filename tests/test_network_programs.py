import itertools

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from nncontrol.compiler.c_printer import CPrinter
from nncontrol.compiler.interpreter import evaluate
from nncontrol.compiler.lowering import lower
from nncontrol.errors import InputError
from nncontrol.firmware.networks import is_network_source, network_program
from nncontrol.identification.features import Lags, Scaling
from nncontrol.identification.model import Extent, Model
from nncontrol.identification.model_file import save_model
from nncontrol.learning.regressor import Regressor
from nncontrol.networks import Network, Perceptron

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SIZES = [(4, 8, 1), (6, 16, 1), (8, 32, 32, 2)]


class Running:
    """A network's program, taking and giving real numbers as its scales say."""

    def __init__(self, source, **options):
        self.made = network_program(source, **options)
        self.memory = {variable.name: variable.value.copy() for variable in self.made.program.variables}

    def __call__(self, x, target=None):
        self.write("input", x, self.made.input)
        if target is not None:
            self.write("target", target, self.made.output)
        evaluate(self.made.program, "forward" if target is None else "train", self.memory)
        return self.memory["output"] * self.made.output["scale"] + self.made.output["offset"]

    def write(self, port, real, scales):
        counts = (np.asarray(real) - scales["offset"]) / scales["scale"]
        is_fixed = self.made.program.arithmetic == "fixed"
        self.memory[port][:] = np.clip(np.rint(counts), -32768, 32767) if is_fixed else counts

    def over(self, rows):
        return np.array([self(x) for x in rows])


def glorot(sizes, seed=0):
    rng = np.random.default_rng(seed)
    return [
        [rng.uniform(-1, 1, (m, n)) * np.sqrt(6 / (m + n)), rng.uniform(-0.3, 0.3, m)]
        for n, m in itertools.pairwise(sizes)
    ]


def saved(layers, folder):
    np.savez(
        folder / "net.npz",
        **{f"{name}{i}": a for i, layer in enumerate(layers) for name, a in zip("Wb", layer, strict=True)},
    )
    return folder / "net.npz"


def results(layers, x):
    """Of each layer, the input first."""
    values = [x]
    for weights, bias in layers:
        total = values[-1] @ weights.T + bias
        values.append(np.tanh(total) if len(values) < len(layers) else total)
    return values


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize(("format", "error"), [("q15", 1e-3), ("q7", 6e-2), ("float32", 3e-6)])
def test_the_forward_pass_is_close_to_float64(sizes, format, error, tmp_path):
    layers, rng = glorot(sizes), np.random.default_rng(1)
    x = np.vstack([rng.uniform(-1, 1, (200, sizes[0])), rng.choice([-1, 1], (20, sizes[0]))])
    found = Running(saved(layers, tmp_path), format=format).over(x)
    np.testing.assert_allclose(found, results(layers, x)[-1], atol=error, rtol=0)


@pytest.mark.parametrize(("format", "ctype"), [("q15", "int16_t"), ("q7", "int8_t"), ("float32", "float")])
def test_weights_are_named_constant_tables(format, ctype, tmp_path):
    lowered = lower(network_program(saved(glorot((4, 8, 2)), tmp_path), format=format).program, vectorised=False)
    printer = CPrinter(lowered, "net")
    printer.body("forward", {storage: variable.name for variable, storage in lowered.variables.items()})
    assert f"static const {ctype} net_network_hidden_weights_table[32]" in printer.preamble()
    assert [variable.name for variable in lowered.variables] == ["input", "output"]


@pytest.mark.parametrize("sizes", SIZES[::2])
@pytest.mark.parametrize(("format", "error"), [("q15", 4e-3), ("float32", 2e-5)])
def test_training_follows_backpropagation_with_momentum(sizes, format, error, tmp_path):
    layers, rng = glorot(sizes), np.random.default_rng(2)
    running = Running(saved(layers, tmp_path), format=format, learn=True)
    velocities = [[0 * array for array in layer] for layer in layers]
    for x in rng.uniform(-1, 1, (400, sizes[0])):
        target, values = np.sin(x[: sizes[-1]] + x[-1]) / 2, results(layers, x)
        np.testing.assert_allclose(running(x, target), values[-1], atol=error, rtol=0)
        delta = (target - values[-1]) / 64
        for layer, velocity, below in reversed(list(zip(layers, velocities, values, strict=False))):
            steps, delta = (np.outer(delta, below), delta), (delta @ layer[0]) * (1 - below**2)
            for i, step in enumerate(steps):
                velocity[i] = 7 / 8 * velocity[i] + step
                layer[i] = np.clip(layer[i] + velocity[i], -4, 4)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_sample_leaves_float_weights_alone(bad, tmp_path):
    running = Running(saved(glorot((2, 3, 1)), tmp_path), format="float32", learn=True)
    before = running.memory["network.hidden.weights"].copy()
    with np.errstate(invalid="ignore"):
        running([bad, 0], [0])
        running([0.5, 0], [bad])
    np.testing.assert_array_equal(running.memory["network.hidden.weights"], before)


def test_ranges_and_the_activation_can_be_given(tmp_path):
    (w0, b0), (w1, b1) = layers = glorot((2, 5, 1))
    running = Running(saved(layers, tmp_path), activation="relu", input_range=[(0, 10), (-3, -1)])
    x = np.random.default_rng(0).uniform([0, -3], [10, -1], (50, 2))
    np.testing.assert_allclose(running.over(x), np.maximum(x @ w0.T + b0, 0) @ w1.T + b1, atol=3e-3)
    limited = Running(saved(layers, tmp_path), output_range=(-0.25, 0.25))
    np.testing.assert_allclose(limited.over(x / 10), np.clip(results(layers, x / 10)[-1], -0.25, 0.25), atol=1e-3)


def onnx_file(folder, steps, inputs=3):
    """`steps` are (operation, constant operands, attributes), each applied to the result of the one before."""
    nodes, constants = [], []
    for i, (op, operands, settings) in enumerate(steps):
        tensors = [numpy_helper.from_array(np.asarray(a, np.float32), f"c{i}_{j}") for j, a in enumerate(operands)]
        nodes.append(helper.make_node(op, [f"x{i}", *(t.name for t in tensors)], [f"x{i + 1}"], f"n{i}", **settings))
        constants += tensors
    ends = [
        [helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, [None, n])]
        for i, n in ((0, inputs), (len(steps), None))
    ]
    onnx.save(helper.make_model(helper.make_graph(nodes, "net", *ends, constants)), folder / "net.onnx")
    return folder / "net.onnx"


@pytest.mark.parametrize(("format", "error"), [("q15", 2e-3), ("float32", 2e-5)])
def test_onnx_gives_what_its_reference_runtime_gives(format, error, tmp_path):
    a, b, c, d = glorot((3, 6, 5, 4, 2))
    steps = [
        ("Sub", [[10, 0, -5]], {}),
        ("Div", [[2, 1, 4]], {}),
        ("Flatten", [], {}),
        ("Gemm", a, {"transB": 1}),
        ("LeakyRelu", [], {"alpha": 0.1}),
        ("MatMul", [b[0].T], {}),
        ("Add", [b[1]], {}),
        ("BatchNormalization", [np.full(5, 0.8), b[1], -b[1], np.full(5, 2.0)], {}),
        ("Tanh", [], {}),
        ("Gemm", [c[0].T, c[1]], {"alpha": 0.5, "beta": 2.0}),
        ("Clip", [-1, 1], {}),
        ("Gemm", d[:1], {"transB": 1}),
        ("Sigmoid", [], {}),
        ("Mul", [[3, -2]], {}),
    ]
    path = onnx_file(tmp_path, steps)
    x = np.random.default_rng(0).uniform([6, -2, -13], [14, 2, 3], (50, 3)).astype(np.float32)
    (expected,) = ReferenceEvaluator(str(path)).run(None, {"x0": x})
    np.testing.assert_allclose(Running(path, format=format).over(x), expected, atol=error)


def test_a_cast_a_view_and_weights_in_a_second_file_as_pytorch_writes_them(tmp_path):
    layers, x = glorot((3, 2)), np.array([[0.5, -0.25, 0.125]])
    steps = [("Cast", [], {"to": onnx.TensorProto.FLOAT}), ("Reshape", [], {}), ("Gemm", layers[0], {"transB": 1})]
    model = onnx.load(path := onnx_file(tmp_path, steps))
    model.graph.node[1].input.append("shape")
    model.graph.node.insert(1, helper.make_node("Concat", ["sizes"], ["shape"], axis=0))
    model.graph.node.insert(1, helper.make_node("Shape", ["x1"], ["sizes"]))
    onnx.save(model, path, save_as_external_data=True, location="net.onnx.data", size_threshold=0)
    np.testing.assert_allclose(Running(path).over(x), results(layers, x)[-1], atol=1e-3)
    (tmp_path / "net.onnx.data").unlink()
    with pytest.raises(InputError, match=r"net\.onnx\.data"):
        network_program(path)


@pytest.mark.parametrize("op", ["Conv", "LSTM", "Softmax", "Gelu", "Transpose"])
def test_an_unsupported_layer_is_refused_by_name(op, tmp_path):
    with pytest.raises(InputError, match=rf"net\.onnx: {op}"):
        network_program(onnx_file(tmp_path, [("Gemm", glorot((3, 2))[0], {"transB": 1}), (op, [], {})]))


def table():
    x = np.random.default_rng(0).uniform([100, -0.01], [300, 0.03], (200, 2))
    return x, 500 + 20 * np.sin(x[:, 0] / 50) + 300 * x[:, 1]


@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler])
@pytest.mark.parametrize("activation", ["tanh", "relu", "logistic"])
def test_a_scikit_learn_pipeline_keeps_its_scaling(scaler, activation):
    x, y = table()
    mlp = MLPRegressor(hidden_layer_sizes=(8, 4), activation=activation, max_iter=30, random_state=0)
    model = TransformedTargetRegressor(make_pipeline(scaler(), mlp), transformer=StandardScaler()).fit(x, y)
    assert is_network_source(model)
    for format in ("q15", "float32"):
        np.testing.assert_allclose(Running(model, format=format).over(x[:20])[:, 0], model.predict(x[:20]), atol=0.05)


def test_a_classifier_gives_its_probability():
    x, y = table()
    scaler = StandardScaler().fit(x)
    mlp = MLPClassifier(hidden_layer_sizes=(6,), max_iter=50, random_state=0).fit(scaler.transform(x), y > 500)
    expected = mlp.predict_proba(scaler.transform(x))[:, 1:]
    np.testing.assert_allclose(Running(mlp, scaler=scaler).over(x), expected, atol=1e-3)
    with pytest.raises(InputError, match="PCA"):
        network_program([PCA().fit(x), mlp])
    with pytest.raises(InputError, match="softmax"):
        network_program(mlp.fit(x, np.arange(len(x)) % 3))


@pytest.mark.parametrize("hidden", [(), (4,), (4, 3)])
def test_an_ensemble_becomes_one_network(hidden):
    x, y = table()
    regressor = Regressor(hidden=hidden, ensemble=2, linear_path=True, epochs=20).fit(x, y)
    for format in ("q15", "float32"):
        np.testing.assert_allclose(Running(regressor, format=format).over(x)[:, 0], regressor.predict(x), atol=0.1)


def test_a_perceptron_gives_its_labels_and_goes_on_learning():
    x = table()[0]
    x = x[abs(x[:, 0] - 200) > 10]
    labels = np.sign(x[:, 0] - 200)
    perceptron = Perceptron().fit(x, labels)
    np.testing.assert_allclose(Running(perceptron).over(x)[:, 0], labels, atol=1e-4)
    learning = Running(perceptron, learn=True, rate=1 / 4)
    for _ in range(8):
        found = [learning(row, [-label])[0] for row, label in zip(x, labels, strict=True)]
    assert np.mean(np.sign(found) == -labels) > 0.95


def test_an_identified_model_predicts_the_next_change(tmp_path):
    rng, one = np.random.default_rng(0), np.ones(1)
    network = Network((4, 3, 1), rng, linear_path=True)
    network.linear.weights = rng.uniform(-1, 1, (1, 4))
    extent = Extent(
        np.array([[0, 10.0]]), np.array([[20, 80.0]]), 3 * one, one, 20 * one, np.array([[-np.inf, np.inf]])
    )
    model = Model(
        ["u"],
        ["y"],
        0.1,
        Lags(2, (range(2),)),
        network,
        Scaling(5 * one, 3 * one, 50 * one, 20 * one, one),
        extent,
    )
    save_model(model, tmp_path / "model.json")
    running = Running(tmp_path / "model.json")
    assert running.made.input["names"] == ["y[k-1]", "y[k-1] - y[k-2]", "u[k]", "u[k-1]"]
    for y, change, *u in rng.uniform([20, -1, 0, 0], [80, 1, 10, 10], (30, 4)):
        expected = model.predict(np.array([[y], [y - change]]), np.reshape(u, (2, 1))) - y
        np.testing.assert_allclose(running([y, change, *u]), expected, atol=3e-3)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"W0": np.ones((2, 3))}, "expected the arrays W0, b0"),
        ({"W0": np.ones((2, 3)), "b0": np.ones(3)}, "layer 0 needs"),
        ({"W0": np.ones((2, 3)), "b0": np.ones(2), "W1": np.ones((1, 3)), "b1": np.ones(1)}, "layer 1 takes 3"),
        ({"W0": np.full((2, 3), np.nan), "b0": np.ones(2)}, "not finite"),
        ({"W0": np.array([[None]]), "b0": np.ones(1)}, "real numbers"),
        ({"W0": np.ones((600, 600)), "b0": np.ones(600)}, "at most 250,000"),
    ],
)
def test_a_bad_archive_is_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=rf"bad\.npz: .*{message}"):
        network_program(tmp_path / "bad.npz")


@pytest.mark.parametrize("name", ["text.npz", "text.onnx", "text.json"])
def test_a_file_of_another_kind_is_refused(name, tmp_path):
    (tmp_path / name).write_text("not a network")
    with pytest.raises(InputError, match=name):
        network_program(tmp_path / name)


@pytest.mark.parametrize(
    "options",
    [
        {"format": "q16"},
        {"format": "q7", "learn": True},
        {"rate": 0},
        {"input_range": (1, 0)},
        {"learn": True, "bound": 0.1},
    ],
)
def test_bad_options_are_refused(options, tmp_path):
    with pytest.raises(InputError):
        network_program(saved(glorot((2, 3, 1)), tmp_path), **options)
