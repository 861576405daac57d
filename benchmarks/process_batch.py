"""Åström and Hägglund's batch of 133 processes (Journal of Process Control 14, 2004), as scenarios."""

from typing import NamedTuple

import numpy as np

LAGS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.3, 1.5, 2, 4, 6, 8, 10, 20, 50, 100, 200, 500, 1000)
DELAYS = (0.01, 0.02, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
TENTHS = [i / 10 for i in range(1, 12)]
SMOOTHINGS = (0.06, 0.3)  # of a process's span
INTEGRATING_SPAN = 5


class Process(NamedTuple):
    name: str
    lags: tuple[float, ...]
    dead_time: float = 0.0
    gain: float = 1.0
    inverse: float = 0.0  # the time constant of a zero in the right half-plane
    factor: tuple[float, ...] = (1.0,)  # of the denominator, besides the lags

    @property
    def span(self):
        """The sum of its dead time and time constants."""
        if self.factor[-1] == 0:
            return INTEGRATING_SPAN
        return self.dead_time + sum(self.lags) + self.inverse + sum(self.factor[-2:-1])

    def tables(self, smoothing):
        """Sixty random steps, with no word on the controller."""
        denominator, span, reach = np.array(self.factor), self.span, 3 / self.gain
        for lag in self.lags:
            denominator = np.polymul(denominator, [lag, 1])
        steps = {"kind": "random-steps", "low": -0.8, "high": 0.8, "first": 0, "hold": 8 * span}
        return {
            "period": span / 50,
            "duration": 60 * 8 * span,
            "plant": {
                "kind": "transfer-function",
                "numerator": [-self.gain * self.inverse, self.gain],
                "denominator": denominator.tolist(),
                "dead_time": self.dead_time,
                "input_range": [-reach, reach],
                "output_range": [-2, 2],
            },
            "reference": steps | {"smoothing": smoothing * span},
            "sensor": {"bits": 12, "noise": 0.002},
        }


BATCH = [
    *(Process(f"P1 T={t}", (t,), 1) for t in LAGS),
    *(Process(f"P2 T={t}", (t, t), 1) for t in (0.01, *LAGS[:-1])),
    *(Process(f"P3 T={t}", (1, t, t)) for t in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 2, 5, 10)),
    *(Process(f"P4 n={n}", (1,) * n) for n in range(3, 9)),
    *(Process(f"P5 a={a}", (1, a, a**2, a**3)) for a in TENTHS[:9]),
    *(Process(f"P6 L={delay}", (1 - delay,), delay, factor=(1, 0)) for delay in DELAYS),
    *(Process(f"P7 T={t} L={delay}", (t, 1 - delay), delay, gain=t) for t in (1, 2, 5, 10) for delay in DELAYS),
    *(Process(f"P8 a={a}", (1, 1, 1), inverse=a) for a in TENTHS),
    *(Process(f"P9 T={t}", (1,), factor=(t**2, 1.4 * t, 1)) for t in TENTHS[:10]),
]
HALVES = {"design": BATCH[::2], "held-out": BATCH[1::2]}  # defaults are chosen on the first alone
