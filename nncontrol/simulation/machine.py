"""Python's side of the compiled loop: the records that it runs on, and the plant and solver that they point to."""

import functools
import importlib
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol.compiler import cache
from nncontrol.compiler.native import Native
from nncontrol.simulation import codes
from nncontrol.simulation.codes import Status
from nncontrol.simulation.plant_model import Callback, PlantModel
from nncontrol.simulation.schedule import Tape
from nncontrol.simulation.tasks import Learner
from nncontrol.system.clock import Clock
from nncontrol.system.converters import Converter

WORK_ROWS = 12  # that the solver needs besides its matrix


@functools.cache
def kernel(module: str, function: str) -> Any:
    """A function of the replayer or the solver, compiled when first needed."""
    source = importlib.import_module(f"{__package__}.{module}")
    key = cache.digest(Path(source.__file__ or ""), Path(codes.__file__))
    return cache.compile_function(getattr(source, function), key, fast_math=False)


class Record:
    """A record shared with compiled code. An array assigned to a field is kept alive, and stored as its address."""

    def __init__(self, dtype: np.dtype) -> None:
        self._array = np.zeros(1, dtype)
        self._record = self._array[0]
        self.arrays: dict[str, np.ndarray] = {}
        self.address = self._array.ctypes.data

    def __getitem__(self, field: str) -> Any:
        return self._record[field].item()

    def set(self, **fields: Any) -> None:
        for field, value in fields.items():
            if isinstance(value, np.ndarray):
                self.arrays[field], value = value, value.ctypes.data
            self._record[field] = value


def _channels(dtype: np.dtype, converter: Converter) -> np.ndarray:
    channels = np.zeros(len(converter.range.low), dtype)
    channels["low"], channels["high"] = converter.range
    channels["quantised"], channels["top"] = converter.bits is not None, converter.top
    channels["per_level"], channels["per_unit"] = converter.per_count, 1 / converter.per_count
    channels["gain"], channels["bias"] = (1, 0) if converter.counts else (2 / converter.top, -1)
    return channels


class Machine:
    def __init__(self, clock: Clock, sensor: Converter, actuator: Converter, plant: PlantModel) -> None:
        self.clock, self.plant = clock, plant
        self.sensors = _channels(codes.SENSOR, sensor)
        self.actuators = _channels(codes.ACTUATOR, actuator)
        self.actuators["gain"] = 1 / self.actuators["gain"]
        for field in ("computed", "arrived", "position"):
            self.actuators[field] = plant.specification.initial_input
        self.solver, self.loop = Record(codes.SOLVER), Record(codes.LOOP)
        states = plant.specification.initial_state
        self.solver.set(size=len(states), origins=states, excursions=np.zeros_like(states))
        self.solver.set(next_step=clock.seconds_per_tick)
        self.loop.set(
            units_per_second=clock.period / clock.seconds_per_tick,
            sensors=self.sensors,
            sensor_count=len(self.sensors),
            output_count=len(plant.specification.output.low),
            actuators=self.actuators,
            input_count=len(self.actuators),
            state_count=len(states),
            solver=self.solver.address,
        )
        self._replay = kernel("replayer", "replay").ctypes
        self.load(Tape(np.zeros(0, np.int64), np.zeros(0, np.int64)))
        self.attach(plant)

    def add_controller(self, controller: Native) -> None:
        self.loop.set(
            step=controller.compiled("step").address,
            learn=controller.compiled("learn").address if controller.program.functions["learn"] else 0,
            controller=controller.memory,
            setpoint_port=controller["setpoint"],
            measured_port=controller["measured"],
            command_port=controller["command"],
            status_port=controller["status"],
            status_count=controller["status"].size,
        )
        if "prediction" in controller.storages:
            self.loop.set(prediction_port=controller["prediction"], prediction_count=self.loop["output_count"])
        weights = controller.layout.regions["weights"]
        self.loop.set(weight_offset=weights.start, weight_words=(weights.stop - weights.start) // 8)

    def attach(self, plant: PlantModel) -> None:
        """Carry on from the present state with these equations."""
        plant.ports["state"][...] = self.plant.ports["state"]
        self.plant, ports, specification = plant, plant.ports, plant.specification
        adaptive = plant.method == "derivative"
        self.loop.set(
            observe=plant.observe,
            advance=kernel("solver", "integrate").address if adaptive else plant.advance,
            adaptive=adaptive,
            plant=plant.memory,
            plant_period=self.clock.units(specification.period or 0),
            dead_time=self.clock.units(specification.dead_time),
            **{f"{name}_port": ports[name] for name in ("time", "span", "input", "state", "output")},
        )
        self._lengthen_line(self.loop["dead_time"] // self.clock.period + 4)
        if adaptive:
            self.solver.set(derivative=plant.advance, plant=plant.memory, states=ports["state"])
            self.solver.set(**{f"{name}_port": ports[name] for name in ("time", "span", "probe", "slope")})
            self._use_solver(implicit=bool(self.solver["is_implicit"]))

    def add_learner(self, controller: Native, learner: Learner) -> None:
        """Give learning a copy of the controller, and a queue with room for the samples that it has in hand too."""
        capacity, sample = learner.queue + learner.batch, controller.region("sample")
        self.loop.set(hand_over=kernel("replayer", "hand_over").address, learner=controller.fork().memory)
        self.loop.set(queue_slots=np.zeros((capacity, sample.size), np.uint8), queue_capacity=capacity)
        self.loop.set(sample_offset=controller.layout.regions["sample"].start, sample_words=sample.size // 8)
        self.loop.set(batch=learner.batch, epochs=learner.epochs)

    def load(self, tape: Tape) -> None:
        self.loop.set(times=tape.times, actions=tape.actions, repeat_from=tape.repeat_from, cycle=tape.cycle)
        self.loop.set(position=0, offset=0, length=len(tape.times))

    def replay(self) -> int:
        while (status := self._replay(self.loop.address)) == Status.STIFF:
            self._use_solver(implicit=True)
        if status == Status.RAISED and self.plant.error:
            raise self.plant.error
        return status

    def advance_plant(self, time: int) -> int:
        """Bring the plant to an instant between two entries, by way of a tape that has only that instant on it."""
        place = ("position", "offset", "length", "cycle", "until")
        saved = {name: self.loop[name] for name in place} | {
            name: self.loop.arrays[name] for name in ("times", "actions")
        }
        self.loop.set(times=np.array([time]), actions=np.zeros(1, np.int64), until=time + 1)
        self.loop.set(position=0, offset=0, length=1, cycle=0)
        status = self.replay()
        self.loop.set(**saved)
        return Status.FINE if status == Status.NEEDS_TAPE else status

    def output(self) -> np.ndarray:
        """The plant's, in its present state."""
        if Callback(self.plant.observe)(self.plant.memory) == Status.RAISED and self.plant.error:
            raise self.plant.error
        return self.plant.ports["output"].copy()

    def _use_solver(self, implicit: bool) -> None:
        size = self.solver["size"]
        attempt = kernel("solver", "implicit" if implicit else "explicit").address
        self.solver.set(attempt=attempt, is_implicit=implicit, work=np.zeros((WORK_ROWS + size * implicit, size)))

    def _lengthen_line(self, capacity: int) -> None:
        """The commands still inside the dead time wait in a ring."""
        if capacity > self.loop["line_capacity"]:
            times, values = np.zeros(capacity, np.int64), np.zeros((capacity, len(self.actuators)))
            if count := self.loop["line_count"]:
                slots = (self.loop["line_first"] + np.arange(count)) % self.loop["line_capacity"]
                times[:count], values[:count] = (
                    self.loop.arrays[name][slots] for name in ("line_times", "line_values")
                )
            self.loop.set(line_times=times, line_values=values, line_first=0, line_capacity=capacity)
