"""An exported network is within 1% of each output's span, says how near it is, or is refused."""

import itertools
import json

import numpy as np
import pytest
from click.testing import CliRunner
from exported import functions_of
from sklearn.neural_network import MLPRegressor

import nncontrol
from nncontrol.cli import main
from nncontrol.firmware.interface import Call
from nncontrol.firmware.verify import execute
from nncontrol.learning.rules import Momentum
from nncontrol.networks import Network, Perceptron
from nncontrol.networks.activations import by_name

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
LEAKY = "linear(0.1) | 0 | linear"


def network(sizes, activation="relu", output_scales=1.0, seed=7):
    """With He's weights, which keep the signal's size from layer to layer as training does."""
    rng = np.random.default_rng(seed)
    made = Network(sizes, rng, activation=by_name(activation))
    for layer in made.layers:
        scale = np.reshape(output_scales if layer is made.output else 1.0, (-1, 1))
        layer.weights = scale * rng.normal(0, np.sqrt(2 / layer.shape[1]), layer.shape)
        layer.bias = scale[:, 0] * rng.normal(0, 0.1, layer.shape[0])
    return made


def counts(real, scales):
    return np.rint((real - scales["offset"]) / scales["scale"]).clip(-32768, 32767).astype("<i2").tobytes()


def in_c(folder, x, targets=None):
    """The compiled C's answers in real numbers: of the forward pass, or of one training step after another."""
    export, functions = json.loads((folder / "export.json").read_text()), functions_of(folder)
    if targets is None:
        calls = [Call(functions["forward"], counts(row, export["input"])) for row in x]
    else:
        pairs = [counts(a, export["input"]) + counts(b, export["output"]) for a, b in zip(x, targets, strict=True)]
        calls = [Call(functions["init"], b""), *(Call(functions["train"], pair) for pair in pairs)]
    outputs = np.frombuffer(execute(folder, calls).outputs, "<i2").reshape(len(x), -1)
    return outputs * export["output"]["scale"] + export["output"]["offset"]


def inputs(ranges):
    (low, high), rng = np.transpose(ranges), np.random.default_rng(99)
    return low + (high - low) * np.vstack([rng.random((200, len(low))), rng.integers(0, 2, (50, len(low)))])


def worst(found, wanted):
    return (np.abs(found - wanted).max(axis=0) / np.ptp(wanted, axis=0)).max()


@pytest.mark.parametrize(
    ("made", "input_range", "is_wide"),
    [
        (network((4, *[24] * 8, 2)), (-1, 1), False),
        (network((6, *[16] * 5, 1), LEAKY), (-20, 5), False),
        (network((10, 160, 160, 2)), (-1, 1), False),
        (network((4, *[16] * 5, 1), "tanh"), (-1, 1), False),
        (network((3, 16, 16, 3), output_scales=[1e4, 1, 1e-4]), [(0, 1e3), (-1e-3, 1e-3), (-1, 1)], False),
        (network((3, 16, 16, 16, 1)), (1000, 1000.5), False),
        (network((3, 16, 16, 1), "tanh"), (0.5, 0.501), True),
    ],
)
def test_q15_in_c_is_within_its_stated_error_of_numpy(made, input_range, is_wide, tmp_path):
    export = nncontrol.export(made, tmp_path, input_range=input_range)
    x = inputs(np.broadcast_to(input_range, (made.sizes[0], 2)))
    error = worst(in_c(tmp_path, x), made(x))
    assert error < 0.004 and export["error"] / 4 < error < 2 * export["error"]
    assert export["wide"] == is_wide
    assert not is_wide or nncontrol.verify(tmp_path).passed


def test_a_trained_network_with_outputs_in_their_own_units(tmp_path):
    x = inputs([(-2, 2)] * 3)
    y = np.column_stack([np.sin(x[:, 0]) * x[:, 1], 40 + 5 * abs(x[:, 2])])
    mlp = MLPRegressor(hidden_layer_sizes=(24,) * 5, max_iter=60, learning_rate_init=0.01, random_state=0).fit(x, y)
    nncontrol.export(mlp, tmp_path, input_range=(-2, 2))
    assert worst(in_c(tmp_path, x), mlp.predict(x)) < 0.004


def test_the_one_corner_that_chance_would_never_find_does_not_saturate(tmp_path):
    signs = np.random.default_rng(0).choice([-1.0, 1.0], 400)
    made = network((400, 2, 2, 1))
    made.hidden[0].weights, made.hidden[0].bias = np.outer([1, -1], signs), [0, 0]
    made.hidden[1].weights, made.hidden[1].bias = np.eye(2), [-200, -200]  # dead for all but the furthest inputs
    nncontrol.export(made, tmp_path)
    x = np.outer([-1, -0.7, 0, 0.7, 1], signs)
    assert worst(in_c(tmp_path, x), made(x)) < 0.004


def test_a_deep_network_learns_as_it_does_in_float(tmp_path):
    made, x = network((4, *[12] * 6, 1)), inputs([(-1, 1)] * 4)[:60]
    export = nncontrol.export(made, tmp_path, learn=True, rate=2**-10)
    rule, targets, expected, untrained = Momentum(made, 2**-10, 7 / 8), np.sin(2 * x[:, :1]), [], made(x)
    for row, target in zip(x, targets, strict=True):
        expected.append((forward := made.forward(row)).output)
        rule.update(forward, target - forward.output)
    assert export["error"] < 0.01 and worst(in_c(tmp_path, x, targets), np.array(expected)) < 0.01
    assert worst(untrained, np.array(expected)) > 0.1
    assert nncontrol.verify(tmp_path).passed


def test_a_network_that_has_learned_nothing_yet_and_a_threshold_are_not_refused(tmp_path):
    quiet = Network((2, 4, 1), np.random.default_rng(0), spread=0.01)
    assert nncontrol.export(quiet, tmp_path / "quiet", learn=True)["error"] < 1e-3
    x = inputs([(-1, 1)] * 2)
    assert nncontrol.export(Perceptron().fit(x, np.sign(x[:, 0] + x[:, 1] / 3 + 0.1)), tmp_path)["error"] < 1e-3


def export_command(made, folder, *options):
    arrays = itertools.chain.from_iterable(
        ((f"W{i}", layer.weights), (f"b{i}", layer.bias)) for i, layer in enumerate(made.layers)
    )
    np.savez(folder / "net.npz", **dict(arrays))
    words = ["export", str(folder / "net.npz"), "--activation", "relu", "--out", str(folder / "c"), *options]
    return CliRunner().invoke(main, words)


def test_export_says_its_error_and_the_range_that_it_assumed(tmp_path):
    text = export_command(network((2, 8, 1)), tmp_path).stdout
    export = json.loads((tmp_path / "c/export.json").read_text())
    assert f"error against float64: {100 * export['error']:.2g}%" in text
    assert "assumed" in text and "--input-range" in text and export["input_range"] == [[-1, 1]] * 2
    text = export_command(network((2, 8, 1)), tmp_path, "--input-range", "-3", "4", "--output-range", "-1", "1").stdout
    assert "assumed" not in text and "--output-range saturates output 1" in text


def test_too_large_an_error_is_refused_until_the_user_accepts_it(tmp_path):
    made = network((4, *[16] * 10, 4))
    refused = export_command(made, tmp_path, "--format", "q7")
    assert refused.exit_code == 2 and not (tmp_path / "c").exists()
    assert all(advice in refused.stderr for advice in ("--format q15", "--input-range", "--max-error"))
    accepted = export_command(made, tmp_path, "--format", "q7", "--max-error", "0.5", "--json")
    x = inputs([(-1, 1)] * 4)
    assert 0.01 < worst(in_c(tmp_path / "c", x), made(x)) < 2 * json.loads(accepted.stdout)["error"]


@pytest.mark.parametrize("options", [("--max-error", "0"), ("--max-error", "nan"), ("--rate", "0.1")])
def test_an_option_that_would_do_nothing_is_refused(options, tmp_path):
    refused = export_command(network((2, 8, 1)), tmp_path, *options)
    assert refused.exit_code == 2 and options[0] in refused.stderr
