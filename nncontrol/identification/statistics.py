"""Measures of a record that several stages of identification share."""

import numpy as np


def correlation_time(signals: np.ndarray) -> float:
    """How many samples of these signals, which have no offset, are worth one independent sample."""
    power = np.abs(np.fft.rfft(signals, 2 << len(signals).bit_length(), axis=0)) ** 2
    correlation = np.fft.irfft(power.sum(axis=1))[: len(signals) // 2 + 1]
    faded = np.argmax(correlation <= 0.05 * correlation[0]) or len(correlation)
    return max(1.0, 2 * correlation[:faded].sum() / (correlation[0] + 1e-300) - 1)


def spread(count: int, most: int, windows: int = 8) -> np.ndarray:
    """Up to `most` of `count` rows, in a few windows spread evenly over them."""
    if count <= most:
        return np.arange(count)
    length = most // windows
    return (np.linspace(0, count - length, windows).astype(int)[:, None] + np.arange(length)).ravel()
