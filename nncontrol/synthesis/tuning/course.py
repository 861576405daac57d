"""The part of a scenario's reference that tells PIDs apart. At the actuator's limit, they all do the same."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nncontrol.synthesis.linearise import rest
from nncontrol.system.references import Setpoints
from nncontrol.system.specification import Specification

LEVELS = 16  # set points for which the command is worked out; any other goes by the nearest of them
OPERATING_POINTS = 6


@dataclass
class Table(Setpoints):
    rows: np.ndarray  # one for each tick
    period: float

    def at(self, time: np.ndarray, seed: int, outputs: int) -> np.ndarray:
        return self.rows.take(np.rint(time[:, 0] / self.period).astype(int), axis=0, mode="clip")

    def extremes(self) -> list[Any]:
        return [self.rows.min(axis=0), self.rows.max(axis=0)]


class Course(NamedTuple):
    plant: Specification  # at rest on the first set point, if it can be
    setpoints: np.ndarray  # a row for each tick
    operating_points: np.ndarray

    def halved(self) -> "Course":
        """With each move half as long, about the middle."""
        setpoints = (self.setpoints + (self.setpoints.min(axis=0) + self.setpoints.max(axis=0)) / 2) / 2
        return Course(_at_rest(self.plant, setpoints[0]) or self.plant, setpoints, self.operating_points)


def holdable_course(plant: Specification, setpoints: np.ndarray, visited: np.ndarray) -> Course:
    """In place of a set point that the plant cannot hold, such as a heater's "0, off", the one before it stays.

    `visited` are the set points of the whole scenario, which may be longer than the course.
    """
    levels, everywhere = _levels(setpoints), _levels(visited)
    tried = np.unique(np.vstack([levels, everywhere]), axis=0)
    holdable = [level for level in tried.tolist() if _at_rest(plant, np.array(level))]
    if holdable and any(level not in holdable for level in everywhere.tolist()):
        everywhere = np.array(holdable)
    points = np.unique(np.linspace(everywhere.min(axis=0), everywhere.max(axis=0), OPERATING_POINTS), axis=0)

    nearest = np.argmin([abs((setpoints - level) / plant.output.half_span).sum(axis=1) for level in levels], axis=0)
    is_held = np.array([level in holdable for level in levels.tolist()])[nearest]
    if is_held.any():
        setpoints = setpoints[np.maximum.accumulate(np.where(is_held, np.arange(len(is_held)), is_held.argmax()))]
    return Course(_at_rest(plant, setpoints[0]) or plant, setpoints, points)


def _at_rest(plant: Specification, setpoint: np.ndarray) -> Specification | None:
    resting = rest(plant, setpoint)
    return resting if resting and abs(plant.input.scaled(resting.initial_input)).max() <= 1 else None


def _levels(setpoints: np.ndarray) -> np.ndarray:
    distinct = np.unique(setpoints, axis=0)
    return distinct[np.linspace(0, len(distinct) - 1, min(LEVELS, len(distinct))).round().astype(int)]
