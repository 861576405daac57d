import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from nncontrol.cli import main
from nncontrol.compiler import Module, state
from nncontrol.compiler.module import trace
from nncontrol.compiler.native import Native, in_arithmetic
from nncontrol.errors import InputError
from nncontrol.identification import Record, excite, identify, load_model, save_model
from nncontrol.identification.ensemble import Member, average
from nncontrol.identification.excitation import excitation_warnings
from nncontrol.identification.features import Lags, Scaling, features_at
from nncontrol.identification.model import Extent, Model
from nncontrol.identification.simulation_error import GUARD, FreeRuns, SimulationError
from nncontrol.learning.levenberg import WeightVector
from nncontrol.logs import read_columns
from nncontrol.networks import Network

NOISE = 0.01


def signal(seed, samples=400, inputs=1):
    return excite(-1, 1, 1, samples, settling_time=15, inputs=inputs, seed=seed)[1]


def valve(seed, samples=400):
    """A second-order plant behind a saturating valve and nine samples of dead time."""
    u, y = signal(seed, samples)[:, 0], np.zeros(samples)
    for k in range(9, samples):
        y[k] = 1.3 * y[k - 1] - 0.5 * y[k - 2] + 0.2 * np.tanh(3 * u[k - 9])
    return Record.from_arrays(u, y + np.random.default_rng(seed).normal(0, NOISE, samples), 0.1)


def coupled(seed, samples=300):
    """Narendra and Parthasarathy's example 5."""
    u, y = signal(seed, samples, inputs=2), np.zeros((samples, 2))
    for k in range(1, samples):
        y[k] = np.array([y[k - 1, 0], y[k - 1].prod()]) / (1 + y[k - 1, 1] ** 2) + u[k - 1]
    return Record.from_arrays(u, y)


def random_member(lags, units, outputs, seed):
    rng = np.random.default_rng(seed)
    network = Network((len(lags.keys(outputs)), *units, outputs), rng, linear_path=True)
    weights = WeightVector(network)
    weights.set(rng.uniform(-0.2, 0.2, weights.size))
    return Member(lags, network)


def save(path, record, header="time,u,y"):
    table = np.column_stack([np.arange(len(record)) * record.period, record.u, record.y])
    np.savetxt(path, table, "%.10g", ",", header=header, comments="")
    return path


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def result():
    return identify([valve(0), valve(1, 200)], test=valve(2), skip=20)


def test_it_finds_the_dead_time_and_comes_close_to_the_noise(result):
    assert result.usable and result.rows == 600 and not result.warnings
    assert 9 in result.model.lags.inputs[0]
    assert result.test.rmse[0] < 3 * NOISE < result.test.arx_rmse[0] / 3


def test_it_shows_in_a_notebook_and_saves_from_python(result, tmp_path):
    assert repr(result).endswith(result.verdict) and "data:image/png" in result._repr_html_()
    model, plot, table = result.save(tmp_path / "my model é.json")
    assert load_model(model).lags == result.model.lags and plot.read_bytes().startswith(b"\x89PNG")
    assert np.array_equal(np.loadtxt(table, delimiter=",", skiprows=1)[:, 1:], result.to_pandas().to_numpy()[:, 1:])


def test_several_inputs_and_outputs():
    score = identify(coupled(0), test=coupled(1)).test
    assert np.all(np.array(score.rmse) < 0.6 * np.array(score.arx_rmse))


def test_the_score_is_a_free_run_that_never_sees_the_scored_outputs(result):
    test = valve(2)
    simulated = result.model.simulate(test.u, test.y[:20])
    assert np.array_equal(simulated, result.test.simulated)
    assert result.test.rmse[0] == pytest.approx(np.sqrt(np.mean((simulated - test.y)[20:] ** 2)))


def test_a_drifting_output_is_no_good_although_it_is_easy_one_step_ahead(tmp_path):
    drift = np.random.default_rng(0).normal(size=300).cumsum()
    log = save(tmp_path / "log.csv", Record.from_arrays(signal(0, 300), drift))
    answer = run("identify", log, "--input", "u", "--output", "y", "--out", tmp_path / "m.json", "--json")
    report = json.loads(answer.stdout)
    assert answer.exit_code == 1 and not report["usable"] and "nncontrol excite" in report["verdict"]
    assert report["test"]["rmse"][0] > 3 * np.std(np.diff(drift))
    assert load_model(tmp_path / "m.json").outputs == ("y",)


def test_one_step_predictions_traced_and_fed_back_give_the_free_run(result):
    class Plant(Module):
        def __init__(self, model, y, u):
            self.model, self.y, self.u = model, state(y), state(u)

        def step(self):
            self.y = np.vstack([self.model.predict(self.y, self.u), self.y[:-1]])

    model, test = result.model, valve(2)
    history = model.lags.input_history
    plant = Plant(model, test.y[29::-1][: model.lags.outputs], np.zeros((history, 1)))
    native = Native(in_arithmetic(trace(plant, {"step": plant.step}), "float64"))
    for k, expected in enumerate(model.simulate(test.u, test.y[:30])[30:], 30):
        native["u"][...] = test.u[k::-1][:history]
        native.call("step")
        assert native["y"][0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("units", [(), (3,)])
@pytest.mark.parametrize("order", [1, 2, 4])
def test_the_compiled_free_run_is_predict_fed_back_even_where_it_runs_away(units, order):
    record = coupled(0)
    member = random_member(Lags(order, (range(2), range(1, 4))), units, 2, seed=0)
    member.network.output.bias += [0.0, 8.0]  # drives the second output into its guard
    extent = Extent(*[np.zeros(2)] * 5, sensor_limits=np.array([[-np.inf, np.inf]] * 2))
    model = Model(record.inputs, record.outputs, 1.0, *member, Scaling.of(record), extent)
    y = record.y.copy()
    for k in range(5, len(y)):
        y[k] = model.predict(y[k - 1 :: -1], record.u[k::-1])
    assert model.scaling.level(y).max() == pytest.approx(GUARD)
    assert model.simulate(record.u, record.y[:5]) == pytest.approx(y, abs=1e-10)


def test_importing_and_printing_a_result_leave_matplotlib_unloaded():
    program = (
        "import sys; from nncontrol.identification import Record, excite, identify\n"
        "u = excite(-1, 1, 1, 60)[1]; print(identify(Record.from_arrays(u, 2 * u)))\n"
        "sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_plain_network_takes_and_gives_what_its_names_say(result):
    model, test, k = result.model, valve(0), 100
    plain = model.as_network()
    x = np.array([eval(name, {"u": test.u[:, 0], "y": test.y[:, 0], "k": k}) for name in plain.input_names])
    scaled = (x - plain.input_offset) / plain.input_scale
    assert np.abs(scaled).max() <= 1 + 1e-12 and plain.output_names == ["y[k] - y[k-1]"]
    change = plain.network(scaled) * plain.output_scale + plain.output_offset
    assert test.y[k - 1] + change == pytest.approx(model.predict(test.y[k - 1 :: -1], test.u[k::-1]))


@pytest.mark.parametrize("units", [(), (3,)])
def test_dynamic_backpropagation_gives_the_numerical_gradient(units):
    record = coupled(0, 1100)  # more than one block
    lags, network = random_member(Lags(3, (range(2), range(1, 3))), units, 2, seed=0)
    limits = np.array([[-1.0, np.inf], [-np.inf, 1.0]])
    runs = FreeRuns.of(record, np.arange(3, 1100), lags, Scaling.of(record), limits)
    error = SimulationError(network, runs.cut(np.arange(len(runs)), every=6))
    weights = error.vector.get()
    steps = 1e-6 * np.eye(len(weights))
    numerical = [(error.squared_error(weights - h) - error.squared_error(weights + h)) / 4e-6 for h in steps]
    error.squared_error(weights)
    assert np.allclose(error.linearise()[1], numerical, rtol=1e-4, atol=1e-3)


def test_an_ensemble_predicts_the_mean_of_members_with_different_lags():
    record, samples = coupled(0), np.arange(10, 50)
    members = [
        random_member(Lags(1, (range(2), range(4, 6))), (3,), 2, seed=0),
        random_member(Lags(3, (range(1, 5), range(1))), (), 2, seed=1),
    ]
    first, second, mean = (
        network(features_at(lags, Scaling.of(record), record, samples))
        for lags, network in [*members, average(members)]
    )
    assert np.allclose(mean, (first + second) / 2)


def test_the_model_file_round_trips_exactly(result, tmp_path):
    save_model(result.model, tmp_path / "a.json")
    loaded = load_model(tmp_path / "a.json")
    save_model(loaded, tmp_path / "b.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()
    assert np.array_equal(loaded.free_run(valve(2), 20), result.test.simulated)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"period": -1}, "period"),
        ({"output_lags": 40}, "do not fit"),
        ({"format": 0}, "not a"),
    ],
)
def test_a_damaged_model_file_is_refused(result, tmp_path, change, message):
    path = tmp_path / "model.json"
    save_model(result.model, path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_model(path)


def test_the_command_writes_a_row_for_each_test_row_and_repeats_itself(tmp_path):
    train, test = (save(tmp_path / f"{seed}.csv", valve(seed, 150), "t,u,=level") for seed in (0, 1))
    arguments = ["identify", train, "--input", "u", "--output", "3", "--test", test, "--skip", 12]
    report = json.loads(run(*arguments, "--out", tmp_path / "m.json", "--json").stdout)
    with (tmp_path / "m.test.csv").open() as file:
        simulated = np.array([float(row["simulated_=level"]) for row in csv.DictReader(file)])
    assert (report["rows"], report["period"]) == (150, 0.1)
    assert report["test"]["rmse"] == pytest.approx([np.sqrt(np.mean((simulated - valve(1, 150).y[:, 0])[12:] ** 2))])
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")
    assert f"{report['test']['rmse'][0]:.4g}" in run(*arguments).stdout


def test_the_users_own_file_is_not_overwritten(tmp_path):
    (tmp_path / "m.json").write_text("mine")
    answer = run(
        "identify", save(tmp_path / "a.csv", valve(0)), "--input", 2, "--output", 3, "--out", tmp_path / "m.json"
    )
    assert answer.exit_code == 2 and (tmp_path / "m.json").read_text() == "mine"


def test_fifty_rows_are_enough_and_an_input_may_act_at_once():
    u = np.random.default_rng(0).uniform(-1, 1, 50)
    assert identify(Record.from_arrays(u, 2 * u + 1)).validation.rmse[0] < 1e-3
    with pytest.raises(InputError, match="not 30"):
        identify(Record.from_arrays(u[:30], u[:30]))


@pytest.mark.parametrize(
    ("u", "message"),
    [
        (np.arange(400) > 50, "covers its range only 1 times"),
        (np.sin(np.arange(400) / 3), "single sine"),
        (np.hstack([signal(0), -2 * signal(0)]), "move together"),
        (np.sign(signal(0)), "two levels"),
    ],
)
def test_poor_excitation_is_named(u, message):
    assert message in excitation_warnings(Record.from_arrays(u, np.arange(400)))[0]


@pytest.mark.parametrize("kind", ["steps", "multisine"])
def test_excite_fills_its_limits_with_a_signal_that_passes_the_checks(tmp_path, kind):
    limits = ["--low", 10, "--high", 80, "--period", 0.1, "--duration", 100]
    assert run("excite", *limits, "--kind", kind, "--inputs", 2, "--out", tmp_path / "u.csv").exit_code == 0
    times, u = read_columns(tmp_path / "u.csv")
    assert np.allclose(times, np.arange(1000) / 10) and u.shape == (1000, 2) and (u.min(), u.max()) == (10, 80)
    assert not excitation_warnings(Record.from_arrays(u, times))


def test_excite_keeps_to_a_rate_limit():
    assert np.abs(np.diff(excite(0, 1, 0.1, 100, max_rate=0.5)[1], axis=0)).max() == pytest.approx(0.05)
