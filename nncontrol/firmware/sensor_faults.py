"""Inputs that take exported code through its fail-safe."""

import numpy as np

from nncontrol.firmware.stimuli import Inputs
from nncontrol.system import System

BAD = -1
GOOD_TICKS, SHORT_OUTAGE = 40, 4
LONGEST_WAIT = 4000  # ticks; a longer time-out is not run to its end
WIND_UP_TICKS = 200  # for a command to reach its limit


def sensor_faults(system: System, usual: Inputs) -> dict[str, Inputs]:
    """`usual` is a run against the plant, of which they use the first ticks."""
    setpoint, measured = usual["setpoint"][:GOOD_TICKS], usual["measured"][:GOOD_TICKS]
    outputs, channels = setpoint.shape[1], np.arange(measured.shape[1])

    def run(*parts: tuple[np.ndarray, np.ndarray]) -> Inputs:
        return {"setpoint": np.vstack([part[0] for part in parts]), "measured": np.vstack([part[1] for part in parts])}

    def hold(ticks: int, wanted: np.ndarray, reading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.tile(wanted, (ticks, 1)), np.tile(reading, (ticks, 1))

    good, timeout = (setpoint, measured), min(system.safety.timeout, LONGEST_WAIT) + SHORT_OUTAGE
    outages = [hold(SHORT_OUTAGE, setpoint[0], np.full_like(channels, BAD)), good]
    for channel in np.unique(channels[[0, outputs - 1, -1]]):
        lost = np.where(channels == channel, BAD, measured[-1])
        outages += [hold(SHORT_OUTAGE, setpoint[-1], lost), good, hold(timeout, setpoint[-1], lost), good]
    runs = {"dead sensor": run(*outages)}
    if watch := system.responsiveness:
        wait = int(min(watch.patience.max() + system.timing.dead_time, LONGEST_WAIT)) + WIND_UP_TICKS
        full = np.full(outputs, system.converters.setpoint.full_scale)
        runs["stuck sensor"] = run(good, hold(wait, full, measured[-1]), hold(SHORT_OUTAGE, setpoint[0], measured[0]))
        runs["railed sensor"] = run(good, hold(wait, full // 2, np.where(channels < outputs, 0, measured[-1])))
    return runs
