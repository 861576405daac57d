"""What a control law must provide."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from nncontrol.blocks.block import Block, tell
from nncontrol.blocks.loop import Gains as Gains, Loop  # users' laws import Gains from here
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, flag, when
from nncontrol.compiler.recorder import is_tracing, refuse

Rate = Annotated[float, Field(ge=0, le=100)]  # a setting that scales a law's learning rates


class Controller(Block):
    """A control law: a dataclass whose fields are its settings, written in NumPy on signals scaled to ±1."""

    multivariable: ClassVar[bool] = False  # whether one instance takes all the loops, as vectors
    decentralised: ClassVar[bool] = False  # whether, if so, each command needs no reading but its own loop's
    closed_loop: ClassVar[bool] = True  # whether it steers the reading to the set point
    looks_ahead: ClassVar[bool] = True  # if not, delaying its reference would only make it late
    tracking_only: ClassVar[bool] = False  # whether it is of use only while the reference moves
    follows_jumps: ClassVar[bool] = True  # whether it can follow a reference that is too quick for the loop
    supervised: ClassVar[bool] = False  # whether a scenario gives it the supervisor unasked
    gives_command = True
    doubt = Block.reset  # a law's name for it
    valid: Array  # step() clears it when this tick is not worth learning from

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        controller = super().__new__(cls)
        controller.valid = flag(role="sample")  # whether this sample is worth learning from
        return controller

    def setup(self, loop: Loop) -> None:
        """Declare state, samples and weights."""

    def step(self, signals: Signals) -> Array:
        """Return the command. It may read weights, and leaves a sample for learn()."""
        raise NotImplementedError(f"{type(self).__name__} needs a method step(self, signals)")

    def learn(self) -> None:
        """Improve the weights from the sample alone."""

    def ready(self) -> Array:
        """Whether it knows enough to drive."""
        return True

    def report(self) -> dict[str, Any]:
        """Figures of the law's own to show after a run. It is called as plain NumPy, on the final state."""
        return {}

    def build(self, loop: Loop) -> Self:
        """This law, set up."""
        self.setup(loop)
        return self

    def __call__(self, signals: Signals) -> Array:
        """One whole tick on its own, in plain NumPy: it starts if it has not, steps, and learns."""
        if is_tracing():
            refuse("inside a law, call another's step(signals)")
        last = vars(self).get("_last_command")
        signals = replace(signals, applied=last) if signals.applied is None else signals
        if last is None:
            tell(self, "start", signals)
        self._last_command = command = np.clip(act(self, signals), -1, 1)
        tell(self, "follow", command, 0)
        train(self)
        return command


class LearningLaw(Controller):
    """A built-in law that learns. It can run alone, but a scenario never lets it."""

    supervised = True


def act(law: Controller, signals: Signals) -> Array:
    law.valid = True
    return law.step(signals)


def train(law: Controller) -> None:
    when(law.valid, law.learn)
