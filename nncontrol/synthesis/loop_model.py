"""What the linearised loop says of a controller's timing, and of how the PID would answer a push."""

import contextlib
import math
from functools import cached_property

import numpy as np

from nncontrol.blocks.counterfactual import LAGS, LARGEST_TAP
from nncontrol.blocks.loop import Gains, LoadResponse
from nncontrol.blocks.parameters import pace
from nncontrol.blocks.reference_model import frequency_response, lag_gain
from nncontrol.errors import InputError
from nncontrol.settings import MAX_DELAY_TICKS
from nncontrol.synthesis.linearise import Model, linearise
from nncontrol.system.specification import Specification

MAX_STATES = 300  # a larger plant is known by its dead time alone
FREQUENCIES = np.geomspace(1e-6, np.pi, 240)  # radians a tick
Z = np.exp(1j * FREQUENCIES)
DIFFERENCE = 1 - 1 / Z
BAND_WIDTH = np.sqrt(FREQUENCIES)  # weights the grid so that a sum of squares is an integral
NEGLIGIBLE_LAG = 0.25  # ticks: a longer look-ahead must save more error than this lag would leave
LONGEST_LAG = 30  # time scales beyond the dead time that are searched for the delay
RESPONSE_SHARE = 0.6  # of a loop's response time, as the shortest time scale; chosen on half of the process batch
OTHER_POINTS = (-0.5, 0.5)  # scaled outputs at which a nonlinear loop may be quicker than where it starts
RIDGE = 1e-4  # keeps the taps of a fit from growing large only to cancel


class LoopModel:
    """Input i with output i, at the plant's initial output. Times are in ticks, and signals scaled to ±1."""

    def __init__(self, plant: Specification, period: float, latency: float, gains: Gains | None) -> None:
        self.plant, self.period, self.latency, self.gains = plant, period, latency, gains
        self.dead_time = math.floor((plant.dead_time + latency) / period + 1e-9)

    def effective_delay(self, time_scale: float) -> int:
        """The look-ahead with which multiples of the reference, its rate and its curvature best invert the plant.

        Those three undo two lags. Dead time, an inverse response and further lags can only be waited for.
        """
        if self._response is None:
            return self.dead_time
        gain = lag_gain(time_scale, 1)
        smoothed_step = abs(frequency_response(gain, Z)) / abs(DIFFERENCE) * BAND_WIDTH * (gain / 30 < FREQUENCIES)
        beyond = np.unique(np.round(np.geomspace(1, LONGEST_LAG * time_scale, 160)) - 1)
        delays = np.minimum(self.dead_time + beyond, MAX_DELAY_TICKS)
        wanted = smoothed_step[:, None] * Z[:, None] ** -(1 + delays)
        features = smoothed_step[:, None] * (DIFFERENCE[:, None] / gain) ** np.arange(3)
        errors = np.mean([_fit(own[:, None] * features, wanted)[1] for own in _diagonal(self._response)], axis=0)
        negligible = NEGLIGIBLE_LAG * np.linalg.norm(smoothed_step * DIFFERENCE)
        return int(delays[np.argmax(errors <= errors.min() + negligible)])

    def followable_time_scale(self, smoothing: float) -> float:
        """The reference's own time scale or, if the quickest loop is much slower than that, a share of the loop's.

        Feedback teaches the network, and mends what it misses. It can do neither for a move that is over before the
        loop answers.
        """
        if RESPONSE_SHARE * self._response_time(self._response) <= smoothing:  # spares the other operating points
            return smoothing
        return max(smoothing, RESPONSE_SHARE * (self.response_time - self.effective_delay(smoothing)))

    @cached_property
    def response_time(self) -> float:
        """Of the quickest loop, at the operating point where that is quickest."""
        return min(map(self._response_time, [self._response, *self._responses(np.array(OTHER_POINTS)[:, None])]))

    def load_response(self, time_scale: float) -> LoadResponse:
        """Each loop's error, under its PID, after a step is added to its command."""
        if self._response is None:  # a tuned loop passes what is slow, a dead time late
            responses = _lag(lag_gain(time_scale, 1)) * Z ** -(1 + self.dead_time) / self._pid.T
        else:
            responses = _diagonal(self._sensitivity(self._response) @ self._response)
        smoothing = pace(time_scale / 3)  # what is quicker hardly moves a mean over a time scale
        # It must be right for a law that shakes the command too, so above its peak all frequencies count alike.
        peak = FREQUENCIES[abs(_lag(smoothing) * responses).max(axis=0).argmax()]
        weight = BAND_WIDTH * _lag(smoothing) * np.hypot(1, abs(DIFFERENCE) / peak)
        wanted = (weight * responses / DIFFERENCE).T
        gains = 2.0 ** -np.arange(17)  # which fixed point multiplies by with a shift
        fits = [_fit(weight[:, None] * _chain(gain), wanted, RIDGE) for gain in gains]
        best = np.argmin([np.sum(missed / np.linalg.norm(wanted, axis=0)) for _, missed in fits])
        return LoadResponse(smoothing, float(gains[best]), np.clip(fits[best][0], -LARGEST_TAP, LARGEST_TAP))

    @cached_property
    def _response(self) -> np.ndarray | None:
        """A matrix for each frequency."""
        return next(iter(self._responses(self.plant.output.scaled(self.plant.initial_output())[None])), None)

    def _responses(self, outputs: np.ndarray) -> list[np.ndarray]:
        plant, models = self.plant, list[Model]()
        if len(plant.initial_state) <= MAX_STATES and plant.input.low.shape == plant.output.low.shape:
            with contextlib.suppress(InputError):  # its equations are not finite there, which a run reports
                models = linearise(plant, plant.output.physical(outputs), 0.0, self.period, self.latency)
        with np.errstate(all="ignore"):
            responses = [np.moveaxis(model.response(Z), -1, 0) for model in models]
        return [response for response in responses if np.isfinite(response).all() and _diagonal(response).all()]

    @cached_property
    def _pid(self) -> np.ndarray:
        """A row for each frequency, and a column for each loop."""
        assert self.gains
        gains, rate = self.gains, DIFFERENCE[:, None] / self.period
        pid = gains.kp + gains.ki / rate + gains.kd * rate / (1 + gains.filter * rate)
        return np.where(pid == 0, 1e-9, pid) * self.plant.output.half_span / self.plant.input.half_span

    def _sensitivity(self, response: np.ndarray) -> np.ndarray:
        return np.linalg.inv(np.eye(response.shape[1]) + response * self._pid[:, None, :])

    def _response_time(self, response: np.ndarray | None) -> float:
        """One over the bandwidth, up to which feedback removes half of an error's power; 0 if there is none."""
        if response is None:
            return 0.0
        edge = np.argmax(abs(_diagonal(self._sensitivity(response))) > math.sqrt(0.5), axis=1)
        return 1 / FREQUENCIES[edge.max()] if edge.all() else 0.0


def _diagonal(matrices: np.ndarray) -> np.ndarray:
    """A row for each loop."""
    return np.einsum("fii->if", matrices)


def _lag(gain: float) -> np.ndarray:
    return gain / (1 - (1 - gain) / Z)


def _fit(terms: np.ndarray, wanted: np.ndarray, ridge: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """The real multiples of the columns of `terms` that come nearest each column of `wanted`, and how near."""
    damping = ridge * np.linalg.norm(terms, axis=0) * np.eye(terms.shape[1])
    a = np.vstack([terms.real, terms.imag, damping])
    b = np.vstack([wanted.real, wanted.imag, np.zeros((len(damping), wanted.shape[1]))])
    multiples = np.linalg.lstsq(a, b)[0]
    return multiples, np.linalg.norm(a @ multiples - b, axis=0)


def _chain(gain: float) -> np.ndarray:
    """A column for each lag of a chain, each a tick behind the one before.

    The first sums its input, which keeps small steps from being rounded away.
    """
    return Z[:, None] * np.cumprod(np.tile((_lag(gain) / Z)[:, None], LAGS), axis=1) / gain
