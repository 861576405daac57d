"""The plant with its sensors, actuators, dead time and solver, as the compiled loop runs them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nncontrol.settings import ActuatorFault, SensorFault
from nncontrol.simulation.codes import Status
from nncontrol.simulation.plant_model import Callback, PlantModel
from nncontrol.simulation.records import MATRIX, SPIKE_EVERY, Actuator, Plant, Sensor, Solver, address, kernel
from nncontrol.system.clock import Clock
from nncontrol.system.converters import Converter, per_channel

SPARE_SLOTS = 4  # in the dead time's ring, for commands that come less than a period apart


class Rig:
    def __init__(self, clock: Clock, sensor: Converter, actuator: Converter, model: PlantModel) -> None:
        self.clock, self.model, plant = clock, model, model.specification
        self._sensors = _array([Sensor(scale=scale) for scale in sensor.channels()])
        starts = zip(actuator.channels(), plant.initial_input, strict=True)
        self._actuators = _array([Actuator(scale=scale, computed=u, arrived=u, position=u) for scale, u in starts])
        self.outputs, self.sensors, self.inputs = len(plant.output.low), len(self._sensors), len(self._actuators)
        self._origins, self._excursions = plant.initial_state, np.zeros_like(plant.initial_state)
        self._line_times, self._line_values = np.zeros(0, np.int64), np.zeros((0, self.inputs))
        self._solver = Solver(
            size=len(self._origins),
            origins=address(self._origins),
            excursions=address(self._excursions),
            next_step=clock.seconds_per_tick,
        )
        self._plant = Plant(
            units_per_second=clock.period / clock.seconds_per_tick,
            state_count=len(self._origins),
            output_count=self.outputs,
            sensors=address(self._sensors),
            sensor_count=self.sensors,
            actuators=address(self._actuators),
            input_count=self.inputs,
        )
        self.address = address(self._plant)
        self.attach(model)

    @property
    def seconds(self) -> float:
        """How far the plant has got."""
        return self.clock.seconds(self._plant.time)

    @property
    def is_stiff(self) -> bool:
        return self._solver.is_implicit

    def output(self) -> np.ndarray:
        """The plant's, in its present state."""
        self.checked(Callback(self.model.observe)(self.model.memory))
        return self.model.ports["output"].copy()

    def checked(self, status: int) -> int:
        """A status from compiled code, unless it stands for an exception in the plant."""
        if status == Status.RAISED and self.model.error:
            raise self.model.error
        return status

    def attach(self, model: PlantModel) -> None:
        """Carry on from the present state with these equations."""
        model.ports["state"][...] = self.model.ports["state"]
        self.model, plant, solver, port = model, self._plant, self._solver, lambda name: address(model.ports[name])
        plant.observe, plant.memory = model.observe, model.memory
        plant.advance, plant.advanced = model.advance, model.memory
        plant.time_port, plant.span_port, plant.state_port = port("time"), port("span"), port("state")
        plant.input_port, plant.output_port = port("input"), port("output")
        plant.period = self.clock.units(model.specification.period or 0)
        plant.dead_time = self.clock.units(model.specification.dead_time)
        self._lengthen_line(plant.dead_time // self.clock.period + SPARE_SLOTS)
        if model.method == "derivative":
            plant.advance, plant.advanced = kernel("solver", "integrate").address, address(solver)
            solver.derivative, solver.plant, solver.states = model.advance, model.memory, plant.state_port
            solver.time_port, solver.span_port = plant.time_port, plant.span_port
            solver.probe_port, solver.slope_port = port("probe"), port("slope")
            self.use_solver(implicit=solver.is_implicit)

    def use_solver(self, *, implicit: bool) -> None:
        solver = self._solver
        self._work = np.zeros((MATRIX + solver.size * implicit, solver.size))
        solver.attempt = kernel("solver", "implicit" if implicit else "explicit").address
        solver.is_implicit, solver.work = implicit, address(self._work)

    def move_by(self, span: int) -> None:
        """Have a continuous plant take steps of this length or, with 0, go straight to the instant that is wanted."""
        self._plant.period = span

    def hold(self, input: int, command: float) -> None:
        """Drive an input with no controller and no dead time."""
        self._actuators[input].arrived = command

    def fit_encoder(self, resolution: float, is_speed: bool) -> None:
        for sensor in self._sensors:
            sensor.resolution, sensor.is_speed, sensor.period = resolution, is_speed, self.clock.seconds_per_tick

    def set_disturbance(self, index: int, value: float) -> None:
        self._sensors[self.outputs + index].disturbance = value

    def set_faults(self, sensor: SensorFault, actuator: ActuatorFault) -> None:
        sensors, outputs = self._sensors[:], self._sensors[: self.outputs]
        if np.any(sensor.spike) and not any(each.spike for each in outputs):
            for each in outputs:  # begin with a spike, or a short fault might have none
                each.samples += -each.samples % SPIKE_EVERY
        _set(sensors, "sensor", {"missing": False})  # of all the faults, it alone may go on to the disturbances
        _set(sensors if np.size(sensor.missing) == len(sensors) else outputs, "sensor", {"missing": sensor.missing})
        _set(outputs, "sensor", sensor.model_dump(exclude={"nan", "missing"}))
        _set(self._actuators, "actuator", dict(actuator))
        self._plant.is_faulty = bool(sensor.model_fields_set or actuator.model_fields_set)

    def _lengthen_line(self, capacity: int) -> None:
        plant = self._plant
        if capacity > plant.line_capacity:
            slots = (plant.line_first + np.arange(plant.line_count)) % max(plant.line_capacity, 1)
            times, values = np.zeros(capacity, np.int64), np.zeros((capacity, self.inputs))
            times[: len(slots)], values[: len(slots)] = self._line_times[slots], self._line_values[slots]
            self._line_times, self._line_values = times, values
            plant.line_times, plant.line_values = address(times), address(values)
            plant.line_first, plant.line_capacity = 0, capacity


def _array(records: list[Any]) -> Any:
    return (type(records[0]) * len(records))(*records)


def _set(channels: Sequence[Sensor | Actuator], part: str, faults: Mapping[str, Any]) -> None:
    for name, values in faults.items():
        for channel, value in zip(channels, per_channel(values, len(channels), f"{part}.{name}"), strict=True):
            setattr(channel, name, value)
