"""Python's side of the compiled loop: it has a tape replayed on a plant, a controller and the rows that they fill."""

import numpy as np

from nncontrol.simulation.codes import Status
from nncontrol.simulation.records import NULL, Address, Loop, address, kernel
from nncontrol.simulation.rig import Rig
from nncontrol.simulation.schedule import Tape


class Machine:
    def __init__(self, rig: Rig, controller: Address = NULL, rows: Address = NULL) -> None:
        self._rig, self._controller, self._rows = rig, controller, rows
        self._replay = kernel("replayer", "replay").ctypes

    def load(self, tape: Tape) -> None:
        self._tape, self._loop = tape, self._at_start(tape)

    def replay(self, until: int, row_limit: int) -> int:
        """Carry out every entry before `until`, stopping early rather than open a row beyond `row_limit`."""
        self._loop.until, self._loop.row_limit = until, row_limit
        return self._run(self._loop)

    def advance_plant(self, time: int) -> int:
        """Bring the plant to an instant between two entries, by way of a tape that has only that instant on it."""
        tape = Tape(np.array([time, time + 1]), np.zeros(2, np.int64))  # the second entry stops it
        loop = self._at_start(tape)
        loop.until = time + 1
        return self._run(loop)

    def _at_start(self, tape: Tape) -> Loop:
        return Loop(
            times=address(tape.times),
            actions=address(tape.actions),
            length=len(tape.times),
            repeat_from=tape.repeat_from,
            cycle=tape.cycle,
            plant=self._rig.address,
            controller=self._controller,
            rows=self._rows,
        )

    def _run(self, loop: Loop) -> int:
        while (status := self._replay(address(loop))) == Status.STIFF:
            self._rig.use_solver(implicit=True)
        return self._rig.checked(status)
