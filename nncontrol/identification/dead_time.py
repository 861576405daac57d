"""A first estimate of each input's dead time."""

import numpy as np

from nncontrol.identification.features import Lags, Scaling, features_at
from nncontrol.identification.statistics import spread
from nncontrol.logs import Record

MAX_DELAY = 500  # samples


def guess_delays(record: Record, scaling: Scaling) -> tuple[int, ...]:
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
