"""Choosing lags, dead time and size by free-run error on stretches that were left out of training."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from nncontrol.identification.ensemble import Member, average
from nncontrol.identification.features import Lags, Scaling, features_at
from nncontrol.identification.fitting import HORIZONS, Form, add_units, amplification, fit_linear, pole_radius, train
from nncontrol.identification.folds import FOLDS, Folds
from nncontrol.identification.simulation_error import FreeRuns, rms_error
from nncontrol.identification.statistics import correlation_time, spread
from nncontrol.learning.levenberg import WeightVector
from nncontrol.logs import Record

UNITS = 5  # to begin with; doubled while that helps
FINALISTS = 4
NEARLY_AS_GOOD = 1.5
SHORT = 3000  # samples; below this, chance matters more than time
MOST_TRAINED = 60_000  # samples; more add little, and they are spread over the whole record
MOST_JUDGED = 200_000
MAX_DELAY = 500  # samples


@dataclass(frozen=True)
class Structure:
    order: int
    delays: tuple[int, ...]
    units: int = 0
    form: Form = field(default_factory=Form)

    @property
    def lags(self) -> Lags:
        return Lags.around(self.order, self.delays)

    @property
    def handicap(self) -> float:
        """Of two structures that are about as good, the simpler should win."""
        return (1 + 0.02 * self.order + 0.01 * self.units) * (1.1 if self.units and not self.form.affine else 1)


class Search:
    def __init__(self, folds: Folds, seed: int, progress: Callable[[float], None]) -> None:
        self.folds = folds
        self.record = folds.record
        self.seed = seed
        self.progress = progress
        self.is_short = len(self.record) <= SHORT
        self.judges = FOLDS if self.is_short else 2  # the folds that every candidate meets
        slowness = correlation_time(folds.scaling.level(self.record.y[:MOST_JUDGED]))
        self.rows = min(len(self.record), int(np.clip(20 * slowness, 8000, MOST_TRAINED)))
        self.contenders: list[Structure] = []
        self.fitted: dict[tuple[Structure, int], Member] = {}
        self.errors: dict[tuple[Structure, int], float] = {}

    @property
    def best(self) -> Structure:
        return min(self.contenders, key=self.score)

    def run(self) -> list[Structure]:
        """Change one thing at a time. Returns the best structure, and those nearly as good."""
        self._choose_delays()
        self._choose_form()
        self._choose_order()
        for units in (2 * UNITS, 4 * UNITS):
            if self.best.units == units // 2:
                self._enter(replace(self.best, units=units))
        ranked = sorted(self.contenders, key=self.score)[:FINALISTS]
        final = {
            each: self.score(each, FOLDS)
            for each in ranked
            if self.score(each) <= NEARLY_AS_GOOD * self.score(ranked[0])
        }
        ranked = sorted(final, key=final.__getitem__)[: FINALISTS - self.is_short]  # a short log is due in seconds
        return [each for each in ranked if final[each] <= NEARLY_AS_GOOD * final[ranked[0]]]

    def fit(self, structure: Structure, fold: int) -> Member:
        """A network trained on all but one fold."""
        if (structure, fold) not in self.fitted:
            runs = self.folds.training_runs(structure.lags, self.rows, without=fold)
            if structure.units:
                linear = replace(structure, units=0, form=Form(structure.form.integrating))
                rng = np.random.default_rng([self.seed, fold, structure.order, structure.units, *structure.delays])
                network = add_units(self.fit(linear, fold).network, structure.units, rng)
                train(network, runs, structure.form, HORIZONS, rounds=3)
            else:
                network = fit_linear(runs, structure.form)
            member = self.fitted[structure, fold] = Member(structure.lags, network)
            unseen = self.folds.error(member, self.folds.held_out[fold][:MOST_JUDGED])
            # The final ensemble will have seen every fold, so this is too gloomy. As in the 0.632 bootstrap, the
            # training error tempers it, but only so far: or else overfitting would win.
            self.errors[structure, fold] = unseen * np.clip(rms_error(member.network, runs) / unseen, 1 / 3, 1) ** 0.368
            self.progress(0.7 * (1 - 0.97 ** (len(self.fitted) * 2 / self.judges)))
        return self.fitted[structure, fold]

    def score(self, structure: Structure, folds: int | None = None) -> float:
        """The geometric mean of its errors, so that one unlucky start does not decide."""
        judging = range(folds or self.judges)
        for fold in judging:
            self.fit(structure, fold)
        return float(np.exp(np.mean([np.log(self.errors[structure, fold]) for fold in judging]))) * structure.handicap

    def ensemble(self, finalists: list[Structure]) -> Member:
        """Finish each fold's network on all the data, and average those that turn out well."""
        scored = self.folds.scored[spread(len(self.folds.scored), 4 * self.rows)]
        starts = [(each, fold) for each in finalists for fold in range(FOLDS if each.units else 1)]
        rows = min(2 * self.rows, MOST_TRAINED)
        members = []
        for structure, fold in starts:
            member = copy.deepcopy(self.fit(structure, fold))
            runs = self.folds.training_runs(member.lags, rows)
            is_lost = rms_error(member.network, runs) > 3 * self.score(structure)
            train(member.network, runs, structure.form, HORIZONS[1:] if is_lost else (), rounds=2)
            members.append(member)
            self.progress(0.7 + 0.28 * len(members) / len(starts))
        errors = [_risk(member, self.folds.runs(member.lags, scored)) for member in members]
        if min(errors) > 1:  # worse than a constant: all have run away, so fall back on what is at least tame
            return self.fit(Structure(1, finalists[0].delays), 0)
        worst = min(2 * np.median(errors), (4 if self.is_short else 2) * min(errors))
        kept: list[Member] = []
        for i in np.argsort(errors):
            # The mean of stable models need not be stable, so each addition is tried in free run.
            if not kept or (
                errors[i] <= worst and self.folds.error(average([*kept, members[i]]), scored) <= 2.5 * errors[i]
            ):
                kept.append(members[i])
        return average(kept)

    def _choose_delays(self) -> None:
        self._enter(Structure(2, (0,) * len(self.record.inputs), UNITS))
        for i, lag in enumerate(_guess_delays(self.record, self.folds.scaling)):
            delays = self.best.delays
            # The guess is where the response is steepest, which in a noisy log is well after it begins.
            for start in (round(share * lag) for share in (1, 0.75, 0.5) if share * lag >= 2):
                self._enter(Structure(2, (*delays[:i], start - 1, *delays[i + 1 :]), UNITS))

    def _choose_form(self) -> None:
        plain = self.best
        self._enter(replace(plain, form=Form(affine=True)))
        lags, linear = self.fit(replace(plain, units=0), 0)
        if pole_radius(WeightVector(linear).get(), self.folds.training_runs(lags, 8)) > 1 - 4 / self.rows:
            self._enter(replace(plain, units=0, form=Form(integrating=True)))
            self._enter(replace(plain, form=Form(integrating=True, affine=True)))

    def _choose_order(self) -> None:
        delays, form, misses = self.best.delays, self.best.form, 0
        for order in self.folds.orders:
            wins = [self._enter(Structure(order, delays)), self._enter(Structure(order, delays, UNITS, form))]
            misses = 0 if any(wins) or order <= 2 else misses + 1
            if misses >= 2 and (order >= 8 or not self.is_short):
                break
        if 0 < max(delays) < self.best.order:
            self._enter(replace(self.best, delays=(0,) * len(delays)))
        if self.best.order != 2:
            self._enter(replace(self.best, units=UNITS, form=Form(affine=not form.affine)))

    def _enter(self, structure: Structure) -> bool:
        """Try a structure, giving up as soon as it falls well behind. Is it now the best?"""
        if self.contenders and not self._is_affordable(structure):
            return False
        if self.contenders and structure.units:
            for folds in range(1, self.judges):
                if self.score(structure, folds) > (1 + 1.5 / folds) * self.score(self.best, folds):
                    return False
        if structure not in self.contenders:
            self.contenders.append(structure)
        return self.best == structure

    def _is_affordable(self, structure: Structure) -> bool:
        """Is there data enough for its weights, and time? Counting rather than timing keeps results repeatable."""
        outputs = len(self.record.outputs)
        weights = (structure.units + outputs) * (len(structure.lags.keys(outputs)) + 1)
        most = 160_000 / min(len(self.record), 1000) if self.is_short else 450
        is_basic = structure.order <= 2 and structure.units <= UNITS
        return is_basic or (outputs * weights <= most and 4 * weights <= self.record.y.size)


def _guess_delays(record: Record, scaling: Scaling) -> tuple[int, ...]:
    """For each input, the lag that best explains what the outputs' own past does not."""
    samples = np.flatnonzero(record.age > 0)
    samples = samples[spread(len(samples), 8000)]
    first = samples - record.age[samples]
    past = features_at(Lags(min(10, len(samples) // 20 + 1), ()), scaling, record, samples)
    basis = np.linalg.qr(np.column_stack([past, np.ones(len(samples))]))[0]

    def unexplained(signal: np.ndarray) -> np.ndarray:
        return signal - basis @ (basis.T @ signal)

    residual = unexplained(scaling.level(record.y[samples]))
    residual /= np.linalg.norm(residual, axis=0) + 1e-300
    delays, longest = [], min(MAX_DELAY, record.age.max() // 8)
    for u in ((record.u - scaling.input_offset) / scaling.input_scale).T:
        shifted = (unexplained(u[np.maximum(samples - lag, first)]) for lag in range(longest + 1))
        delays.append(int(np.argmax([np.sum((x @ residual) ** 2) / (x @ x + 1e-9) for x in shifted])))
    return tuple(delays)


def _risk(member: Member, runs: FreeRuns) -> float:
    """Its error, made larger if it is unstable and so follows the record only by a fine balance."""
    return rms_error(member.network, runs) * max(1.0, amplification(member.network, runs))
