"""A compiled controller and its learner, as the compiled loop runs them."""

import numpy as np

from nncontrol.compiler.native import Native
from nncontrol.simulation import tasks
from nncontrol.simulation.records import NO_FUNCTION, NULL, Controller, Learner, address, kernel


class Chip:
    """`native` steps. In a mode with a queue, `learner` is a copy of it that learns; otherwise they are one."""

    def __init__(self, native: Native, learning: tasks.Learner) -> None:
        self.native = self.learner = native
        learns, weights = bool(native.program.functions["learn"]), native.layout.regions["weights"]
        self.predictions = native["prediction"].size if "prediction" in native.storages else 0
        self.statuses, self.weight_size = native["status"].size, weights.stop - weights.start
        self._controller = Controller(
            step=native.compiled("step").address,
            learn=native.compiled("learn").address if learns else NO_FUNCTION,
            is_learning=learns,
            memory=address(native.memory),
            setpoint_port=address(native["setpoint"]),
            measured_port=address(native["measured"]),
            command_port=address(native["command"]),
            prediction_port=address(native["prediction"]) if self.predictions else NULL,
            prediction_count=self.predictions,
            status_port=address(native["status"]),
            status_count=self.statuses,
            weight_offset=weights.start,
            weight_size=self.weight_size,
        )
        self.address = address(self._controller)
        if learning.queue:
            self._add_learner(learning)

    def freeze(self) -> None:
        """From now on the weights stay as they are."""
        self._controller.is_learning = False

    def learn_apart(self, action: int) -> None:
        """Do at once what a tape's ENQUEUE, TRAIN or PUBLISH does."""
        self._learner.actions = action
        kernel("replayer", "learn_apart").ctypes(self.address)

    def _add_learner(self, learning: tasks.Learner) -> None:
        self.learner, sample = self.native.fork(), self.native.layout.regions["sample"]
        self._queue = np.zeros((learning.queue, sample.stop - sample.start), np.uint8)
        self._learner = Learner(
            memory=address(self.learner.memory),
            sample_offset=sample.start,
            sample_size=sample.stop - sample.start,
            queue=address(self._queue),
            capacity=learning.queue,
            batch=learning.batch,
            epochs=learning.epochs,
        )
        self._controller.learn_apart = kernel("replayer", "learn_apart").address
        self._controller.learner = address(self._learner)
