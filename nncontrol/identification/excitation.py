"""Test signals that show a plant's behaviour, and checks of whether a log did."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from nncontrol.errors import InputError
from nncontrol.logs import Record
from nncontrol.logs.record import check_period

Kind = Literal["steps", "binary", "multisine"]
KINDS = get_args(Kind)
MAX_VALUES, MAX_INPUTS = 5_000_000, 100
FEW_SWEEPS = 3  # times that an input crosses its whole range, in total


class Stimulus(NamedTuple):
    time: np.ndarray
    values: np.ndarray  # a column for each input


def excite(
    low: float,
    high: float,
    period: float,
    duration: float,
    *,
    settling_time: float | None = None,
    kind: Kind = "steps",
    inputs: int = 1,
    max_rate: float | None = None,
    seed: int = 0,
) -> Stimulus:
    """A signal from `low` to `high` for each of several independent inputs.

    The signal is paced by the plant's `settling_time`, by default a twentieth of the duration or 100 periods if less.
    """
    check_period(period)
    positive = {"duration": duration, "settling time": settling_time, "largest rate": max_rate}
    for name, value in positive.items():
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"the {name} must be a positive number, not {value}")
    if not -1e30 < low < high < 1e30:
        raise InputError(f"the low limit, {low:g}, must be below the high limit, {high:g}, and both within ±1e30")
    if kind not in KINDS or not 1 <= inputs <= MAX_INPUTS or seed < 0:
        raise InputError(f"kind is one of {', '.join(KINDS)}; inputs is 1 to {MAX_INPUTS}, and seed at least 0")
    if not 49.5 <= duration / period <= MAX_VALUES / inputs:
        raise InputError(f"duration / period is {duration / period:,.0f} samples; give 50 to {MAX_VALUES // inputs:,}")
    count = round(duration / period)
    if settling_time and settling_time > duration / 4:
        raise InputError(
            f"a plant that settles in {settling_time:g} s needs a duration of at least {4 * settling_time:g} s"
        )
    settling = max(4.0, settling_time / period if settling_time else min(count / 20, 100))
    signals = np.empty((count, inputs))
    for signal, rng in zip(signals.T, np.random.default_rng(seed).spawn(inputs), strict=True):
        share = _multisine(count, settling, rng) if kind == "multisine" else _steps(count, settling, kind, rng)
        signal[:] = np.clip(low + (high - low) * share, low, high)
        if max_rate:
            _limit_steps(signal, max_rate * period)
    return Stimulus(np.arange(count) * period, signals)


def _steps(count: int, settling: float, kind: Kind, rng: np.random.Generator) -> np.ndarray:
    """Short holds show the dynamics, and holds as long as the settling time show the steady state."""
    holds = np.ceil(settling * np.exp(rng.uniform(np.log(0.1), np.log(1.2), count))).astype(int)
    holds = holds[: np.searchsorted(np.cumsum(holds), count) + 1]
    levels = np.arange(len(holds)) % 2.0 if kind == "binary" else rng.permutation(np.linspace(0, 1, len(holds)))
    return np.repeat(levels, holds)[:count]


def _multisine(count: int, settling: float, rng: np.random.Generator) -> np.ndarray:
    """Equal power with random phases, up to several times the plant's bandwidth."""
    spectrum = np.zeros(count // 2 + 1, complex)
    highest = int(min(4 / settling, 0.4) * count)
    spectrum[1 : highest + 1] = np.exp(2j * np.pi * rng.uniform(size=highest))
    wave = np.fft.irfft(spectrum, count)
    return (wave - wave.min()) / np.ptp(wave)


def _limit_steps(signal: np.ndarray, largest: float) -> None:
    level = signal[0]
    for k, wanted in enumerate(signal.tolist()):
        signal[k] = level = min(max(wanted, level - largest), level + largest)


def excitation_warnings(record: Record) -> list[str]:
    """The ways in which the inputs left the plant's behaviour unseen."""
    found = [
        f"too little excitation: '{name}' {fault}"
        for name, u in zip(record.inputs, record.u.T, strict=True)
        if (fault := _fault(u))
    ]
    moving = np.flatnonzero(np.ptp(record.u, axis=0))
    alike = np.abs(np.atleast_2d(np.corrcoef(record.u[:, moving].T))) > 0.98
    for i, j in moving[np.argwhere(np.triu(alike, 1))]:
        pair = f"'{record.inputs[i]}' and '{record.inputs[j]}'"
        found.append(f"too little excitation: {pair} move together, so their effects cannot be told apart")
    for name, u in zip(record.inputs, record.u.T, strict=True):
        if np.ptp(u) and np.mean(np.abs(u - (u.min() + u.max()) / 2) > 0.4 * np.ptp(u)) > 0.95:
            found.append(f"'{name}' keeps to two levels, so the model is a guess between them")
    return found


def _fault(u: np.ndarray) -> str | None:
    if not np.ptp(u):
        return "never changes, so the model knows nothing of its effect"
    coarse = np.rint(10 * (u - u.min()) / np.ptp(u))  # noise is no excitation
    if (sweeps := np.abs(np.diff(coarse)).sum() / 10) < FEW_SWEEPS:
        return f"covers its range only {sweeps:.2g} times in all; record more steps, up and down"
    power = np.abs(np.fft.rfft((u - u.mean()) * np.hanning(len(u)))) ** 2
    peak = int(np.argmax(power))
    if peak > 2 and power[peak - 2 : peak + 3].sum() > 0.98 * power.sum():
        return "is a single sine, which shows the plant at one frequency only"
    return None
