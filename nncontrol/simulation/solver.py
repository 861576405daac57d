"""The default solver: Dormand and Prince's explicit pair, or Hairer and Wanner's RODAS once a plant proves stiff."""

import math

import numpy as np

from nncontrol.compiler.intrinsics import call, float64s, int64s, maximum, minimum, part, record_at
from nncontrol.simulation.codes import Status
from nncontrol.simulation.records import ERROR, MATRIX, PIVOTS, STAGES, TIME_SLOPE, TRIAL, Solver

solver_at = record_at(Solver)
FINE, STIFF, STALLED = Status.FINE, Status.STIFF, Status.STALLED

# Of the furthest that a state has moved, so that its offset and unit do not matter. RODAS's estimate is the more
# pessimistic, being of third order.
EXPLICIT_TOLERANCE, IMPLICIT_TOLERANCE = 1e-7, 3e-6
EXPLICIT_ATTEMPTS, MOST_ATTEMPTS = 100, 1_000_000  # in one interval; the first for a small plant
ROUGH_ATTEMPTS, SLIDING_STEPS = 50, 256
# A switch is a value of one state at which its slope jumps, as a speed's does at zero under dry friction.
BAND_NUDGES = 4  # a state this near is on it, so that the Jacobian's differences are too
SEARCH_TOLERANCES, SEARCH_BANDS, BISECTIONS = 30, 32, 40
SMOOTH_SLOPE = 100.0  # per second: a slope that differs by less than this across the band does not jump
COUPLING = 1e-4  # the share of a jump that may reach another held state
POLE = 16.0  # how much more the slopes must differ across the band than across the whole search

SWITCHES = STAGES + 6  # RODAS has a stage fewer. All bits clear means none, so a switch at zero is -0.0.

EXPLICIT_TIMES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
EXPLICIT_WEIGHTS = np.array(
    [
        *(1 / 5, 3 / 40, 9 / 40, 44 / 45, -56 / 15, 32 / 9),
        *(19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        *(9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
        *(35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    ]
)
EXPLICIT_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])

GAMMA = 0.25
IMPLICIT_TIMES = np.array([0, 0.386, 0.21, 0.63, 1, 1])
IMPLICIT_DRIFT = np.array([0.25, -0.1043, 0.1035, -0.0362, 0, 0])
_FIFTH = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895)
IMPLICIT_WEIGHTS = np.array(
    [
        *(1.544, 0.9466785280815826, 0.2557011698983284),
        *(3.314825187068521, 2.896124015972201, 0.9986419139977817),
        *_FIFTH,
        *(*_FIFTH, 1),
    ]
)
IMPLICIT_COUPLING = np.array(
    [
        *(-5.6688, -2.430093356833875, -0.2063599157091915),
        *(-0.1073529058151375, -9.594562251023355, -20.47028614809616),
        *(7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616),
        *(8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054),
    ]
)


def integrate(address: int) -> int:
    """Cross one interval, whose start and length are in the plant's time ports, in steps that meet the tolerance."""
    solver = solver_at(address)
    n, work, state = solver.size, float64s(solver.work), float64s(solver.states)
    origin, excursion = float64s(solver.origins), float64s(solver.excursions)
    start, span = float64s(solver.time_port)[0], float64s(solver.span_port)[0]
    for i in range(n):
        work[i] = state[i]
    tolerance = IMPLICIT_TOLERANCE if solver.is_implicit else EXPLICIT_TOLERANCE
    done, shortest, attempts, rough = 0.0, 0.0, 0, 0
    if solver.is_implicit:  # each step damps what the one before left of a fast transient
        solver.next_step = minimum(solver.next_step, span / 4)
    while done < span:
        last = solver.next_step * 1.05 >= span - done
        step = span - done if last else solver.next_step
        solver.time, solver.step, solver.is_last = start + done, step, last
        status = call(solver.attempt, address)
        if status != FINE:
            return status
        error, is_rough = 0.0, False
        for i in range(n):
            trial, estimate = work[TRIAL * n + i], abs(work[ERROR * n + i])
            allowed = tolerance * maximum(abs(trial - origin[i]), excursion[i]) + 1e-12 * abs(trial) + 1e-14
            ratio = minimum(math.inf, estimate / allowed)  # which turns NaN into infinity
            if ratio > error:
                error, is_rough = ratio, 100 * estimate > abs(trial - work[i])
        attempts += 1
        rough += is_rough
        floor = 1.05 * shortest
        accepted = error <= 1 or (step <= floor and error < math.inf)
        if accepted:
            done = span if last else done + step
            for i in range(n):
                work[i] = work[TRIAL * n + i]
                excursion[i] = maximum(excursion[i], abs(work[i] - origin[i]))
        # A step that was cut short to end the interval says little about the next one.
        if not (accepted and step < solver.next_step and error < 0.5):
            growth = minimum(maximum(0.9 / math.sqrt(math.sqrt(error)), 0.2), 5.0)
            solver.next_step = maximum(step * growth, shortest)
        if attempts > EXPLICIT_ATTEMPTS + 10 * n and not solver.is_implicit:
            solver.next_step = span
            return STIFF
        # Errors as large as the moves mean a jump that flips at every step, and that no one state can be held on,
        # as between the two sides of a clutch. No step is short enough for that, so fixed ones slide along it.
        if solver.is_implicit and rough > ROUGH_ATTEMPTS and 2 * rough > attempts:
            shortest = span / SLIDING_STEPS
        if attempts > MOST_ATTEMPTS or (not accepted and step <= maximum(floor, 1e-25 * span)):
            return STALLED
    for i in range(n):
        state[i] = work[i]
    return FINE


def explicit(address: int) -> int:
    """Fill TRIAL and ERROR for one step from STATE."""
    solver = solver_at(address)
    n, h, work = solver.size, solver.step, float64s(solver.work)
    probe, slope = float64s(solver.probe_port), float64s(solver.slope_port)
    for stage in range(7):
        for i in range(n):
            total = 0.0
            for earlier in range(stage):
                total += EXPLICIT_WEIGHTS[stage * (stage - 1) // 2 + earlier] * work[(STAGES + earlier) * n + i]
            work[TRIAL * n + i] = probe[i] = work[i] + h * total
        float64s(solver.time_port)[0] = solver.time + EXPLICIT_TIMES[stage] * h
        status = call(solver.derivative, solver.plant)
        if status != FINE:
            return status
        for i in range(n):
            work[(STAGES + stage) * n + i] = slope[i]
            work[ERROR * n + i] = (work[ERROR * n + i] if stage else 0.0) + h * EXPLICIT_ERROR[stage] * slope[i]
    return FINE


def implicit(address: int) -> int:
    """As `explicit`, for a stiff plant."""
    solver = solver_at(address)
    n, h, work = solver.size, solver.step, float64s(solver.work)
    probe, slope = float64s(solver.probe_port), float64s(solver.slope_port)
    has_switch = False
    for i in range(n):
        has_switch |= int64s(solver.work)[SWITCHES * n + i] != 0
    status = _linearise(address, has_switch)
    _factorise(solver.work, n)
    for stage in range(6):
        first, k = stage * (stage - 1) // 2, (STAGES + stage) * n
        for i in range(n):
            probe[i], work[k + i] = work[i], h * IMPLICIT_DRIFT[stage] * work[TIME_SLOPE * n + i]
            for earlier in range(stage):
                probe[i] += IMPLICIT_WEIGHTS[first + earlier] * work[(STAGES + earlier) * n + i]
                work[k + i] += IMPLICIT_COUPLING[first + earlier] / h * work[(STAGES + earlier) * n + i]
        float64s(solver.time_port)[0] = solver.time + IMPLICIT_TIMES[stage] * h
        status = status or (_slope(address, TRIAL * n) if has_switch else call(solver.derivative, solver.plant))
        for i in range(n):
            work[k + i] += slope[i]
        _solve(solver.work, n, k)
    for i in range(n):
        work[ERROR * n + i] = work[(STAGES + 5) * n + i]
        work[TRIAL * n + i] = probe[i] + work[ERROR * n + i]
    # Error in a mode that dies within one step is gone by the end of the interval, which is all that is seen.
    # Discounting it steps over the transient after each new command, rather than tracing it.
    if not solver.is_last:
        _solve(solver.work, n, ERROR * n)
        for i in range(n):
            work[ERROR * n + i] /= GAMMA * h
    worst, roughest = 1.0, -1
    for i in range(n):
        error = abs(work[ERROR * n + i])
        ratio = error / (IMPLICIT_TOLERANCE * float64s(solver.excursions)[i] + 1e-14)
        if ratio > worst and 100 * error > abs(work[TRIAL * n + i] - work[i]):
            worst, roughest = ratio, i
    if status or roughest < 0 or _is_on_switch(address, roughest, work[roughest]):
        return status
    return _find_switch(address, roughest)


@part
def _nudge(address: int, i: int, value: float) -> float:
    return 1e-8 * (abs(value) + float64s(solver_at(address).excursions)[i]) + 1e-13


@part
def _is_on_switch(address: int, i: int, value: float) -> bool:
    solver = solver_at(address)
    cell = SWITCHES * solver.size + i
    switch = float64s(solver.work)[cell]
    return int64s(solver.work)[cell] != 0 and abs(value - switch) <= BAND_NUDGES * _nudge(address, i, switch)


@part
def _slope(address: int, spare: int) -> int:
    """The plant's derivative at the probe. It may overwrite two rows from `spare`.

    A state that is pushed back onto its switch from both sides stays there, under Filippov's mixture of the two.
    """
    solver = solver_at(address)
    n, work, probe, slope = solver.size, float64s(solver.work), float64s(solver.probe_port), float64s(solver.slope_port)
    status, total, below, is_held = call(solver.derivative, solver.plant), spare, spare + n, False
    for i in range(n):
        value = probe[i]
        if not _is_on_switch(address, i, value):
            continue
        for j in range(0 if is_held else n):
            work[total + j] = slope[j]
        is_held, switch = True, work[SWITCHES * n + i]
        band = BAND_NUDGES * _nudge(address, i, switch)
        status = status or _slope_at(address, i, switch - band)
        for j in range(n):
            work[below + j] = slope[j]
        status = status or _slope_at(address, i, switch + band)
        probe[i], rise, fall = value, work[below + i], slope[i]
        for j in range(n):
            jump = work[below + j] - slope[j]
            work[below + j] = jump if abs(jump) > SMOOTH_SLOPE * band else 0.0  # or a held speed's position would creep
            if j != i and abs(work[below + j]) > COUPLING * (rise - fall) and _is_on_switch(address, j, probe[j]):
                rise = fall = 0.0  # two switches that act on each other's states cannot be settled one at a time
        if rise > fall:
            wanted = minimum(maximum(0.0, fall), rise)
            share = (wanted - work[total + i]) / (rise - fall)
            for j in range(n):
                work[total + j] += 0.0 if _is_on_switch(address, j, probe[j]) else share * work[below + j]
            work[total + i] = wanted
    for j in range(n if is_held else 0):
        slope[j] = work[total + j]
    return status


@part
def _slope_at(address: int, i: int, value: float) -> int:
    solver = solver_at(address)
    float64s(solver.probe_port)[i] = value
    return call(solver.derivative, solver.plant)


@part
def _find_switch(address: int, i: int) -> int:
    """If state i is caught beside a switch that stays put as time and the other states move, set it on it."""
    solver = solver_at(address)
    n, work, probe, slope = solver.size, float64s(solver.work), float64s(solver.probe_port), float64s(solver.slope_port)
    excursion, time = float64s(solver.excursions), float64s(solver.time_port)
    time[0] = solver.time
    for j in range(n):
        probe[j] = work[j]
    band = BAND_NUDGES * _nudge(address, i, work[i])
    reach = SEARCH_TOLERANCES * IMPLICIT_TOLERANCE * excursion[i] + SEARCH_BANDS * band
    low, high = work[i] - reach, work[i] + reach
    status, rise = _slope_at(address, i, low), slope[i]
    status, fall = status or _slope_at(address, i, high), slope[i]
    if not rise > 0 > fall:
        return status
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        status = status or _slope_at(address, i, middle)
        low, high = (middle, high) if slope[i] > 0 else (low, middle)
    switch, jump = low if abs(low) > band else -0.0, rise - fall
    for moved in range(2):
        status, rise = status or _slope_at(address, i, switch - band), slope[i]
        status, fall = status or _slope_at(address, i, switch + band), slope[i]
        if rise - fall > POLE * jump and not moved:
            return STALLED
        if not (0.95 * jump < rise - fall < 1.05 * jump if moved else rise - fall > jump / 2):
            return status  # it moves with the others, or is smooth
        jump = rise - fall
        time[0] += float64s(solver.span_port)[0] / 10
        for j in range(n):
            probe[j] += (reach + SEARCH_TOLERANCES * IMPLICIT_TOLERANCE * excursion[j]) * math.sqrt(j + 2)
    work[SWITCHES * n + i], work[i] = switch, switch + 0.0
    return status


@part
def _linearise(address: int, has_switch: bool) -> int:
    """Fill MATRIX with I / (GAMMA h) - ∂f/∂x, and TIME_SLOPE with ∂f/∂t, which is taken as one more column.

    Of two neighbouring differences the smaller is kept: one across a jump in f would freeze that state.
    """
    solver = solver_at(address)
    n, work, probe, slope = solver.size, float64s(solver.work), float64s(solver.probe_port), float64s(solver.slope_port)
    time, base, near = float64s(solver.time_port), TRIAL * n, ERROR * n
    time[0] = solver.time
    for i in range(n):
        probe[i] = work[i]
    status = _slope(address, STAGES * n)
    for i in range(n):
        work[base + i] = slope[i]
        if slope[i] == 0 and _is_on_switch(address, i, work[i]):
            work[i] = probe[i] = work[SWITCHES * n + i] + 0.0
    for j in range(n + 1):
        moved, place = (probe, j) if j < n else (time, 0)
        value = moved[place]
        nudge = _nudge(address, j, value) if j < n else 1e-8 * (abs(value) + solver.step) + 1e-13
        for distance in range(1, 3):
            moved[place] = value + distance * nudge
            status = status or (_slope(address, STAGES * n) if has_switch else call(solver.derivative, solver.plant))
            for i in range(n):
                if distance == 1:
                    work[near + i] = slope[i]
                    continue
                inner, outer = work[near + i] - work[base + i], slope[i] - work[near + i]
                change = (outer if abs(outer) < abs(inner) / 2 else inner) / nudge
                if j < n:
                    work[(MATRIX + i) * n + j] = (i == j) / (GAMMA * solver.step) - change
                else:
                    work[TIME_SLOPE * n + i] = change
        moved[place] = value
    return status


@part
def _factorise(address: int, n: int) -> None:
    """LU with row pivoting, in place. np.linalg.solve would add seconds to the first run."""
    pivots, a = float64s(address + 8 * PIVOTS * n), float64s(address + 8 * MATRIX * n)
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            best = i if abs(a[i * n + k]) > abs(a[best * n + k]) else best
        pivots[k] = best
        for j in range(k, n):
            a[k * n + j], a[best * n + j] = a[best * n + j], a[k * n + j]
        for i in range(k + 1, n):
            factor = a[i * n + k] = a[i * n + k] / a[k * n + k]
            for j in range(k + 1, n if factor else 0):
                a[i * n + j] -= factor * a[k * n + j]


@part
def _solve(address: int, n: int, start: int) -> None:
    pivots, a, b = float64s(address + 8 * PIVOTS * n), float64s(address + 8 * MATRIX * n), float64s(address + 8 * start)
    for k in range(n):
        best = int(pivots[k])
        b[k], b[best] = b[best], b[k]
        for i in range(k + 1, n):
            b[i] -= a[i * n + k] * b[k]
    for k in range(n - 1, -1, -1):
        for j in range(k + 1, n):
            b[k] -= a[k * n + j] * b[j]
        b[k] /= a[k * n + k]
