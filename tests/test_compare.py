import json
from dataclasses import dataclass

import numpy as np
import pytest
from click.testing import CliRunner

import nncontrol
from nncontrol.cli import main
from nncontrol.studies.compare.baselines import fit_feed_forward


@pytest.fixture(scope="module")
def study():
    return nncontrol.compare("maglev", {"seed": 7}, seeds=3)


def test_its_figures_are_those_of_plain_runs_on_the_same_seeds(study):
    for kind in ("pid", "feedback-error"):
        keys = {"controller.kind": kind, "controller.relax": True}  # which the law has, so the PID has too
        runs = [nncontrol.load("maglev", keys | {"seed": seed}).run() for seed in (7, 8, 9)]
        whole, figures = [run.metrics["iae"] for run in runs], study.controllers[kind]
        assert (figures["iae_median"], figures["iae_worst"]) == pytest.approx((np.median(whole), max(whole)))
        assert figures["iae_after_worst"] == pytest.approx(max(run.segments[1].metrics["iae"] for run in runs))


def test_it_shows_in_a_notebook_and_says_how_to_repeat_it(study):
    assert study.to_pandas().loc["pid", "ratio_median"] == 1 and "data:image/png" in study._repr_html_()
    assert (study.summary()["seed"], study.summary()["scenario"]["plant"]["kind"]) == (7, "maglev")


def test_the_frozen_twin_and_the_retuned_pid_part_from_their_originals_only_at_the_change(study):
    for twin, original in (("frozen", "feedback-error"), ("pid-retuned", "pid")):
        own, other = study.runs[twin][0].history, study.runs[original][0].history
        assert own[:10] == pytest.approx(other[:10]) and own[10:] != pytest.approx(other[10:], rel=0.01)


def test_each_baseline_is_a_real_rival_and_the_network_still_wins(study):
    ratio = {name: figures["ratio_median"] for name, figures in study.controllers.items()}
    assert ratio["feedback-error"] < ratio["no-hidden"] < 0.6 and ratio["pid-feed-forward"] < 0.5
    assert ratio["pid-retuned"] < 0.95 and study.verdict.startswith("The network is worth having")


def test_the_fitted_feed_forward_is_the_inverse_of_a_linear_plant():
    plant = {"kind": "transfer-function", "period": 1, "numerator": [0.2], "denominator": [1, -0.9]}
    keys = {"plant": plant | {"input_range": [-4, 4], "output_range": [-4, 4]}, "events": [], "sensor": {}}
    gains, _ = fit_feed_forward(nncontrol.load("narendra", keys | {"controller.kind": "pid", "reference.first": 0}))
    # u = (0.1 r + 0.9 (r - the last r)) / 0.2, and a rate is for 5 ticks.
    assert gains[0] == pytest.approx([0.5, 0.9, 0], abs=0.01)


def test_it_says_when_a_network_is_no_help():
    still = {"reference": {"values": [1.0], "smoothing": 5}, "events": []}
    study = nncontrol.compare("narendra", still, seeds=2)
    assert "not worth having" in study.verdict and "pid-retuned" not in study.controllers
    assert "no network" in nncontrol.compare("narendra", {"controller.kind": "pid"}, seeds=1).verdict


@dataclass
class Broken(nncontrol.Controller):
    def step(self, signals):
        return np.sqrt(signals.error - 5)


def test_a_controller_that_diverges_is_the_worst_and_can_still_be_reported(tmp_path):
    study = nncontrol.compare("narendra", {"controller.kind": Broken}, seeds=1)
    assert "diverged on 1 of 1" in study.verdict
    study.save(tmp_path)
    assert json.loads((tmp_path / "compare.json").read_text())["controllers"]["Broken"]["iae_worst"] is None


def test_the_command_writes_its_report_and_refuses_no_seeds(tmp_path):
    done = CliRunner().invoke(main, ["compare", "narendra", "--seeds", "2", "--json", "--out", str(tmp_path)])
    assert json.loads(done.stdout) == json.loads((tmp_path / "compare.json").read_text())
    assert "worth having" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert CliRunner().invoke(main, ["compare", "narendra", "--seeds", "0"]).exit_code == 2


def test_a_law_that_learns_nothing_gets_no_credit():
    study = nncontrol.compare("motor", {"controller.rate": 0}, seeds=2)
    assert study.controllers["feedback-error"]["ratio_median"] == pytest.approx(1, abs=0.03)
    assert study.summary()["worth_having"] is False and "not worth having" in study.verdict


@dataclass
class LateBloomer(nncontrol.Controller):
    """Half of the PID's gains at first, and then all of them."""

    def setup(self, loop):
        self.pid, self.ticks = nncontrol.Pid(), nncontrol.state(0.0, 1e6)
        self.pid.setup(loop)

    def step(self, signals):
        self.ticks += 1
        share = np.where(self.ticks < 1000, 0.5, 1.0)
        return self.pid.step(signals, factors=(share, share, share))


def test_the_verdict_says_that_it_was_worse_before_the_event():
    verdict = nncontrol.compare("narendra", {"controller.kind": LateBloomer}, seeds=1).verdict
    assert "it was worse than the PID" in verdict and "not worth having" in verdict
