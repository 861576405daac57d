"""The steps of tuning, and what to try when one of them fails."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nncontrol.blocks.loop import Gains
from nncontrol.compiler.reuse import reusing_programs
from nncontrol.errors import InputError
from nncontrol.synthesis.linearise import Model, distinct, linearise
from nncontrol.synthesis.tuning.margins import LinearLoops
from nncontrol.synthesis.tuning.search import Errors, Limits, crossovers, refine, search_linear
from nncontrol.synthesis.tuning.trial import Trial

MAX_STATES, MAX_LOOPS = 300, 8
RUNS = 400  # of the trial for each loop, at most
MOST_TICKS, MOST_TICKS_IN_PYTHON = 4_000_000, 30_000  # over all those runs
PREFERENCE = 1.6  # how many times better another start must do than the one for every operating point at rest
WEAK = 0.1  # of the largest gain at any operating point
RELAXED = 1.2  # times the least sensitivity that can be had: at the least itself, nothing is left for tracking
LONG_SATURATION = 12  # of the loop's own time constants
MOST_HALVINGS = 5


class Start(NamedTuple):
    gains: Gains
    loops: LinearLoops
    limits: Limits
    operating_points: int


def find_pid(trial: Trial, sensitivity: float, noise: float) -> dict[str, Any]:
    plant, period, limits = trial.plant, trial.period, Limits(sensitivity, noise)
    _check_size(trial)
    ratio = (plant.input.half_span / plant.output.half_span)[:, None]
    units = Gains(ratio, ratio / period, ratio * period, period, 1, 1)

    def physical(scaled: Gains) -> Gains:
        return Gains(*((gain * unit)[:, 0] for gain, unit in zip(scaled, units, strict=True)))

    def errors(scaled: Sequence[Gains]) -> list[float]:
        return trial.errors([physical(gains) for gains in scaled])

    with reusing_programs():
        budget = MOST_TICKS_IN_PYTHON if trial.runs_in_python else MOST_TICKS
        start = _best_start(trial, limits, errors)
        if not start:
            raise InputError(
                "controller.pid: no PID was found that makes this plant stable. Check that each input moves the "
                "output of the same number, or shorten the period or the dead time, or give the gains yourself"
            )
        # Over a long saturation, the error rewards a PID only for staying at the limit.
        for _ in range(MOST_HALVINGS):
            saturation = trial.longest_saturation(physical(start.gains)) * crossovers(start.loops, start.gains)
            if saturation.max() <= LONG_SATURATION:
                break
            trial.course = trial.course.halved()
        runs = min(RUNS * start.loops.loops, budget // trial.ticks)
        gains = refine(start.gains, start.loops, start.limits, errors, runs)
    margins = start.loops.margins(gains)
    return {
        "pid": _rounded(physical(gains)).table(),
        "sensitivity": float(margins.sensitivity.max()),
        "noise": float(margins.noise.max()),
        "operating_points": start.operating_points,
    }


def _best_start(trial: Trial, limits: Limits, errors: Errors) -> Start | None:
    timing = trial.duration / 2, trial.period, trial.settle_latency()
    points = trial.course.operating_points
    at_rest, moving = (linearise(trial.plant, points, *timing, moving) for moving in (False, True))
    starts = [_start(trial, at_rest, limits, len(at_rest))]
    # Friction damps a plant at rest, and a PID that counts on too much of that shakes once the plant moves.
    if len(distinct(at_rest + moving)) > len(distinct(at_rest)):
        starts.append(_start(trial, at_rest + moving, limits, len(at_rest)))
    # Where the input has almost no effect, as on the flat of a cubic, the limits would forbid integral action.
    gains = np.array([abs(model.response(np.array([np.exp(0.1j)]))).max() for model in at_rest])
    strong = [model for model, gain in zip(at_rest, gains, strict=True) if gain >= WEAK * gains.max()]
    if len(strong) < len(at_rest):
        starts.append(_start(trial, strong, limits, len(strong)))
    # A model that is wrong far from its data, or a gain that changes sign, can leave no good PID for every point.
    if not starts[0] or starts[0].limits != limits:
        near = [at_rest[: -(-len(at_rest) // 2)], at_rest[-1:], linearise(trial.plant, points[:0], *timing)]
        if len(distinct(at_rest + near[-1])) > 1:
            starts += [_start(trial, models, limits, len(models)) for models in near]
    found = [start for start in starts if start]
    if len(found) < 2:
        return found[0] if found else None
    preferences = [PREFERENCE if start is starts[0] else 1 for start in found]
    return found[np.argmin(np.divide(errors([start.gains for start in found]), preferences))]


def _start(trial: Trial, models: list[Model], limits: Limits, operating_points: int) -> Start | None:
    """The best PID for these linear models."""
    loops = LinearLoops(distinct(models), trial.reference(), trial.loads(), trial.noise(), trial.averaged)
    if not (gains := search_linear(loops, limits)):
        return None
    if (least := loops.margins(gains).sensitivity.max()) > 1.01 * limits.sensitivity:
        limits = limits._replace(sensitivity=RELAXED * least)
        gains = search_linear(loops, limits) or gains
    return Start(gains, loops, limits, operating_points)


def _check_size(trial: Trial) -> None:
    inputs, outputs, states = map(len, (trial.plant.input.low, trial.plant.output.low, trial.plant.initial_state))
    if inputs != outputs:
        raise InputError(f"controller.pid: a PID pairs inputs with outputs, but there are {inputs} and {outputs}")
    if states > MAX_STATES or outputs > MAX_LOOPS:
        raise InputError(
            f"controller.pid: tuning takes up to {MAX_STATES} states and {MAX_LOOPS} loops, not {states:,} and "
            f"{outputs}; give the gains yourself"
        )


def _rounded(gains: Gains) -> Gains:
    gains = gains._replace(filter=gains.filter * (gains.kd != 0), b=gains.b.round(2), c=gains.c.round(2))
    return Gains(*(np.array([float(f"{value:.4g}") + 0.0 for value in gain]) for gain in gains))
