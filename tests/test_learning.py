import pickle

import numpy as np
import pytest

from nncontrol.compiler.module import trace, variables
from nncontrol.compiler.native import in_arithmetic
from nncontrol.errors import InputError
from nncontrol.learning import Adam, AdaptiveRate, Delta, GradientDescent, KalmanOutput, Momentum, Normalised, Regressor
from nncontrol.learning.epochs import in_batches, per_sample_compiled
from nncontrol.learning.levenberg import TableFit, WeightVector
from nncontrol.networks import Network
from nncontrol.networks.activations import ACTIVATIONS, by_name

X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
Y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2
POINTS = np.linspace(-3, 3, 42)  # none lies on a kink
PIECES = "linear(0.1) | -1 | tanh | 0.5 | sigmoid(3)"
DIFFERENTIABLE = [*sorted(set(ACTIVATIONS) - {"step", "sign"}), "sigmoid(2.5)", PIECES]
RULES = {
    "delta": lambda network: Delta(network, 0.05),
    "descent": lambda network: GradientDescent(network, 0.05),
    "momentum": lambda network: Momentum(network, 0.02, 0.5, bound=1),
    "adaptive": lambda network: AdaptiveRate(network, 0.05, window=10, bound=16),
    "adam": lambda network: Adam(network, 0.01, epsilon=1e-3, bound=4),
    "normalised": lambda network: Normalised(network, 0.1, 0.1),
    "kalman": lambda network: KalmanOutput(network, 1.0, drift=0.01),
}


def network(sizes=(2, 4, 1), **options):
    return Network(sizes, np.random.default_rng(1), **options)


def test_the_sigmoids_are_the_textbook_ones():
    decay = np.exp(-2.5 * POINTS)
    assert np.allclose(by_name("sigmoid(2.5)").apply(POINTS), 1 / (1 + decay))
    assert np.allclose(by_name("symmetric-sigmoid(2.5)").apply(POINTS), (1 - decay) / (1 + decay))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_an_activation_has_its_numerical_slope_and_traces_to_fixed_point(name):
    activation = pickle.loads(pickle.dumps(by_name(name)))
    numerical = (activation.apply(POINTS + 1e-6) - activation.apply(POINTS - 1e-6)) / 2e-6
    assert np.allclose(activation.slope(POINTS, activation.apply(POINTS)), numerical, atol=1e-6)
    rule = GradientDescent(network(activation=activation, bound=2), 0.01)
    program = trace(rule, {"learn": lambda: rule.update(rule.network.forward(X[0]), np.ones(1))})
    assert in_arithmetic(program, "fixed").functions["learn"]


def test_pieces_meet_and_the_one_at_zero_keeps_its_values():
    joined = by_name(PIECES).apply
    assert np.abs(np.diff(joined(np.linspace(-3, 3, 6001)))).max() <= 1e-3
    assert joined(0.3) == pytest.approx(np.tanh(0.3))


@pytest.mark.parametrize("name", RULES)
def test_a_rule_learns_the_same_compiled_as_in_numpy(name):
    results = []
    for train in (lambda *given, rng: in_batches(*given, 1, rng), per_sample_compiled):
        net = network(linear_path=True)
        epochs = train(net, RULES[name](net), X[:100], Y[:100, None], rng=np.random.default_rng(0))
        next(epochs), next(epochs)
        results.append(WeightVector(net).get())
    assert np.allclose(*results, atol=1e-5)
    assert np.mean((net(X)[:, 0] - Y) ** 2) < 0.5 * np.mean((network()(X)[:, 0] - Y) ** 2)


@pytest.mark.parametrize("name", RULES)
def test_a_rule_has_a_fixed_point_form(name):
    rule = RULES[name](network(bound=4))
    program = trace(rule, {"learn": lambda: rule.update(rule.network.forward(X[0]), np.ones(1))})
    assert all(
        each.fraction_bits is not None for each in in_arithmetic(program, "fixed").variables if each.role == "weights"
    )


def test_a_batch_moves_by_the_mean_of_its_samples():
    def step(x, error):
        net = network()
        GradientDescent(net, 0.1).update(net.forward(x), error)
        return WeightVector(net).get()

    assert np.allclose(step(X[:5], Y[:5, None]), np.mean([step(X[i], Y[i : i + 1]) for i in range(5)], axis=0))


def test_adam_follows_its_published_recurrence():
    net = network((1, 1), quiet=True)
    rule, mean, square, bias = Adam(net, 0.1), 0, 0, 0
    for t, gradient in enumerate(Y[:20], 1):
        rule.update(net.forward(np.zeros(1)), np.array([gradient]))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        bias += 0.1 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
    assert net.output.bias == pytest.approx(bias)


def test_the_adaptive_rate_grows_while_the_error_falls_and_shrinks_when_it_rises():
    rule = AdaptiveRate(network(), 0.01)
    for error in (1.0, 0.9, 0.8, 2.0):
        rule.update(rule.network.forward(X[0]), np.array([error]))
    assert rule.rate == pytest.approx(0.01 * 1.05**2 * 0.7)


@pytest.mark.parametrize(("batch_size", "epochs"), [(200, 3000), (32, 400)])
def test_the_adaptive_rate_neither_wrecks_a_network_nor_dies_away(batch_size, epochs):
    x = X * [2, 1]
    model = Regressor(rule="adaptive", batch_size=batch_size, rate=0.1, epochs=epochs)
    curve = model.fit(x, x[:, 0] / (1 + x[:, 0] ** 2) + x[:, 1] ** 3).loss_curves_[0]
    assert max(curve[20:]) < curve[0] and curve[-1] < 0.01  # a straight line leaves 0.04


def test_kalman_without_drift_is_ridge_regression():
    net = network((2, 1), quiet=True)
    next(in_batches(net, KalmanOutput(net, noise=2.0), X, Y[:, None], 1, np.random.default_rng(0)))
    design = np.column_stack([X, np.ones(len(X))])
    assert np.allclose(WeightVector(net).get(), np.linalg.solve(design.T @ design + 0.02 * np.eye(3), design.T @ Y))
    assert set(variables(net)) == {"output.weights", "output.bias"}


def test_the_jacobian_gives_the_numerical_gradient():
    fit = TableFit(network((2, 3, 3, 2), linear_path=True), X, np.column_stack([Y, -Y]))
    weights = fit.weights.get()
    steps = 1e-6 * np.eye(len(weights))
    numerical = [(fit.squared_error(weights - h) - fit.squared_error(weights + h)) / 4e-6 for h in steps]
    fit.squared_error(weights)
    assert np.allclose(fit.linearise()[1], numerical, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 0.9999),
        ({"ensemble": 3, "restarts": 2, "validation": 0.2, "epochs": 30}, 0.999),
        *(({"rule": rule}, 0.95) for rule in ("gradient-descent", "momentum", "adaptive", "adam")),
        ({"rule": "adaptive", "batch_size": 150, "epochs": 500}, 0.95),
        ({"rule": "normalised", "epochs": 20}, 0.95),
        ({"rule": "kalman", "hidden": (30,), "epochs": 2}, 0.9),
        ({"rule": "delta", "hidden": (30,), "activation": "sign"}, 0.7),
        *(({"activation": name, "epochs": 40}, 0.97) for name in DIFFERENTIABLE if name != "linear"),
    ],
    ids=str,
)
def test_the_regressor_predicts_unseen_rows(options, least):
    model = Regressor(**options).fit(100 * X[:150] + 500, 1000 * Y[:150])
    assert model.score(100 * X[150:] + 500, 1000 * Y[150:]) > least


def test_early_stopping_beats_fitting_the_noise():
    noisy = Y[:80] + np.random.default_rng(2).normal(0, 0.3, 80)
    stopped, overfitted = (Regressor(hidden=(20,), validation=share).fit(X[:80], noisy) for share in (0.25, 0))
    assert len(stopped.loss_curves_[0]) < 60
    assert stopped.score(X[80:], Y[80:]) > max(0.8, overfitted.score(X[80:], Y[80:]))


def test_the_regressor_works_inside_scikit_learn():
    selection = pytest.importorskip("sklearn.model_selection")
    search = selection.GridSearchCV(Regressor(epochs=20), {"hidden": [(), (6,)]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"hidden": (6,)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "adamm"}, "did you mean 'adam'"),
        ({"activation": "step"}, "no slope"),
        ({"activation": "tanh | 1 | relu | 0 | tanh"}, "increasing breaks"),
        ({"hidden": (0,)}, "at least 1"),
        ({"hidden": (100, 100)}, "5,000 weights"),
        ({"rule": "gradient-descent", "rate": 50.0}, "diverged"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Regressor(**options).fit(X, Y)
