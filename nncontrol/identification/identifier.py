"""From records to a judged model."""

from collections.abc import Callable, Sequence

import numpy as np

from nncontrol.errors import InputError
from nncontrol.identification.ensemble import Member, average
from nncontrol.identification.excitation import excitation_warnings
from nncontrol.identification.features import Lags
from nncontrol.identification.fitting import least_squares
from nncontrol.identification.folds import FOLDS, Folds
from nncontrol.identification.model import MAX_SIGNALS, Extent, Model
from nncontrol.identification.result import Identification
from nncontrol.identification.score import Score
from nncontrol.identification.search import MOST_TRAINED, Search
from nncontrol.learning.levenberg import one_thread
from nncontrol.logs import Record
from nncontrol.logs.record import MAX_SAMPLES, check_alike, join

MIN_SAMPLES = 50
DEFAULT_SKIP = 20


def identify(
    records: Record | Sequence[Record],
    *,
    test: Record | None = None,
    skip: int | None = None,
    seed: int = 0,
    progress: Callable[[float], None] = lambda done: None,
) -> Identification:
    """Fit one NARX model to all of `records`, and score it in free run.

    `test` takes no part in the fit. Its first `skip` outputs start the model and are not scored.
    """
    logs = [records] if isinstance(records, Record) else list(records)
    record = join(logs)
    _check(record, seed)
    if test:
        check_alike(record, test)
        skip = min(DEFAULT_SKIP, len(test) // 5) if skip is None else skip
        if not 0 <= skip < test.age.max():
            raise InputError(f"cannot skip {skip} samples: the test log's longest stretch has {test.age.max() + 1}")
    extent = _extent(record)
    with one_thread():
        folds = Folds(record, extent.sensor_limits)
        search = Search(folds, seed, progress)
        finalists = search.run()
        arx_lags = _choose_arx(folds, finalists[0].delays)

        def as_model(member: Member) -> Model:
            return Model(record.inputs, record.outputs, record.period, *member, folds.scaling, extent)

        model = as_model(search.ensemble(finalists))
        by_fold = [average([search.fit(each, fold) for each in finalists]) for fold in range(FOLDS)]
        validation = _held_out_score(folds, by_fold, [_fit_arx(folds, arx_lags, fold) for fold in range(FOLDS)])
        tested = _test_score(test, skip or 0, model, as_model(_fit_arx(folds, arx_lags))) if test else None
    progress(1.0)
    notes = [note for log in [*logs, *([test] if test else [])] for note in log.notes]
    notes += [
        f"'{name}' saturates at {limit:g}, and so does the model's sensor"
        for name, limits in zip(record.outputs, extent.sensor_limits, strict=True)
        for limit in limits[np.isfinite(limits)]
    ]
    warnings = excitation_warnings(record) + (_extrapolation_warnings(record, test) if test else [])
    score = tested or validation
    warnings += [
        f"a linear ARX model does better for '{name}'; a longer or richer log should change that"
        for name, error, arx_error in zip(record.outputs, score.rmse, score.arx_rmse, strict=True)
        if error > 1.2 * arx_error + 1e-4 * np.ptp(record.y)
    ]
    return Identification(model, sum(log.rows for log in logs), validation, tested, notes, warnings)


def _check(record: Record, seed: int) -> None:
    if not MIN_SAMPLES * 0.9 <= len(record) <= MAX_SAMPLES:  # resampling can lose a few
        raise InputError(f"identification takes {MIN_SAMPLES} to {MAX_SAMPLES:,} samples, not {len(record):,}")
    if np.sum(record.age >= 3) < MIN_SAMPLES / 2:
        raise InputError("the log has so many gaps that too little is left; give --time and a longer --period")
    if max(len(record.inputs), len(record.outputs)) > MAX_SIGNALS:
        raise InputError(f"identification takes up to {MAX_SIGNALS} inputs and {MAX_SIGNALS} outputs")
    if seed < 0:
        raise InputError(f"the seed must not be negative, but is {seed}")
    if max(np.abs(record.u).max(), np.abs(record.y).max()) > 1e30:
        raise InputError("the log holds a value beyond 1e30, as instruments write for a failed reading; blank it out")
    if not np.ptp(record.u, axis=0).any():
        raise InputError(f"no excitation: the input '{record.inputs[0]}' never changes; `nncontrol excite` writes one")
    for name, moves in zip(record.outputs, np.abs(record.changes).max(axis=0), strict=True):
        if not moves:
            raise InputError(f"the output '{name}' never changes; check the column, or excite the plant harder")


def _extent(record: Record) -> Extent:
    input_range, output_range = (np.column_stack([x.min(axis=0), x.max(axis=0)]) for x in (record.u, record.y))
    outputs = zip(record.y.T, output_range, strict=True)
    saturates = [[_saturates(y, end, record.u) for end in ends] for y, ends in outputs]
    return Extent(
        input_range=input_range,
        output_range=output_range,
        largest_change=np.abs(record.changes).max(axis=0),
        first_input=record.u[0],
        first_output=record.y[0],
        sensor_limits=np.where(saturates, output_range, [-np.inf, np.inf]),
    )


def _saturates(y: np.ndarray, end: float, u: np.ndarray) -> bool:
    """Does the output run into this value and then stay exactly there, although an input moves?"""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], y == end, [0]]))).reshape(-1, 2)
    stays = [(start, stop) for start, stop in edges if start > 0 and stop - start >= 5]
    moved = [np.any(np.ptp(u[start : stop - 2], axis=0) > 0.15 * np.ptp(u, axis=0)) for start, stop in stays]
    nearby = np.sum(np.abs(y - end) < 0.02 * np.ptp(y))
    pinned = sum(stop - start for start, stop in stays)
    return bool(sum(moved) >= 2 and pinned > max(0.01 * len(y), 0.5 * nearby))


def _fit_arx(folds: Folds, lags: Lags, without: int | None = None) -> Member:
    """The linear ARX model that a network has to beat."""
    return Member(lags, least_squares(folds.training_runs(lags, MOST_TRAINED, without)))


def _choose_arx(folds: Folds, delays: tuple[int, ...]) -> Lags:
    """The order and dead time that do best in free run on the held-out quarters."""

    def error(lags: Lags) -> float:
        held_out = enumerate(folds.held_out)
        return sum(folds.error(_fit_arx(folds, lags, fold), samples[:MOST_TRAINED]) ** 2 for fold, samples in held_out)

    dead_times = dict.fromkeys([delays, (0,) * len(delays)])
    return min((Lags.around(order, each) for each in dead_times for order in folds.orders), key=error)


def _held_out_score(folds: Folds, models: list[Member], arx: list[Member]) -> Score:
    record = folds.record
    simulated, linear = record.y.copy(), record.y.copy()
    for samples, model, baseline in zip(folds.held_out, models, arx, strict=True):
        simulated[samples] = folds.scaling.output(folds.simulate(model, samples))
        linear[samples] = folds.scaling.output(folds.simulate(baseline, samples))
    index, restarts = np.arange(len(record)), [samples[0] for samples in folds.held_out]
    return Score(record, simulated, linear, np.isin(index, folds.scored), np.isin(index, restarts))


def _test_score(test: Record, skip: int, model: Model, arx: Model) -> Score:
    start = max(skip, 1)  # a model cannot start from nothing
    return Score(test, model.free_run(test, start), arx.free_run(test, start), test.age >= start, test.age == 0)


def _extrapolation_warnings(record: Record, test: Record) -> list[str]:
    known, asked = (np.hstack([each.u, each.y]).T for each in (record, test))
    return [
        f"the test log takes '{name}' from {new.min():.4g} to {new.max():.4g}, beyond the {old.min():.4g} to "
        f"{old.max():.4g} that the model was fitted to"
        for name, old, new in zip(record.inputs + record.outputs, known, asked, strict=True)
        if max(new.max() - old.max(), old.min() - new.min()) > 0.1 * np.ptp(old)
    ]
