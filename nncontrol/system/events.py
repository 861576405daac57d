"""When a scenario's events begin and end."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nncontrol.settings import Event
from nncontrol.system.clock import Clock


class Edge(NamedTuple):
    """These sort by time; at one instant, what ends comes before what begins, each in the order written."""

    time: int
    begins: bool
    event: int


def spans(event: Event, clock: Clock, end: int) -> Iterator[tuple[int, int]]:
    """When each repetition before `end` begins, and when it is undone."""
    for repetition in itertools.count() if event.every else [0]:
        start = event.at + repetition * (event.every or 0)
        if (first := clock.units(start)) >= end:
            return
        yield first, max(clock.units(start + event.duration), first + 1) if event.duration else end


def timeline(events: Sequence[Event], clock: Clock, end: int) -> Iterator[Edge]:
    def edges(index: int) -> Iterator[Edge]:
        for first, undone in spans(events[index], clock, end):
            yield Edge(first, True, index)
            if undone < end:
                yield Edge(undone, False, index)

    return heapq.merge(*map(edges, range(len(events))))
