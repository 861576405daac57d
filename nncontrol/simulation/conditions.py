"""What events change: the plant's parameters and the faults of its sensors and actuators."""

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol import catalog
from nncontrol.compiler import TraceError
from nncontrol.errors import InputError, suggestion
from nncontrol.settings import ActuatorFault, SensorFault
from nncontrol.settings.reading import validate
from nncontrol.simulation.converters import per_channel
from nncontrol.simulation.description import Description, describe
from nncontrol.simulation.machine import Machine
from nncontrol.simulation.plant_model import PlantModel, plant_model

if TYPE_CHECKING:
    from nncontrol.scenario import Scenario

Change = Mapping[str, Mapping[str, Any]]  # keys under "plant", "sensor" and "actuator"
PLANTS_KEPT = 16


class Conditions:
    """Changes lie one over another, so that one which ends uncovers whatever else is in force."""

    def __init__(self, scenario: "Scenario", machine: Machine) -> None:
        self.scenario, self.machine = scenario, machine
        self.layers: dict[object, Change] = {}
        self.plants = {repr({}): machine.plant}
        self.live: tuple[object, PlantModel | None] = None, None
        if encoder := scenario.settings.sensor.encoder:
            sensors = machine.sensors
            sensors["resolution"], sensors["is_speed"] = encoder.resolution, encoder.speed
            sensors["period"] = scenario.settings.period
        if scenario.settings.sensor.disturbances:
            self._apply()

    def put(self, owner: object, change: Change) -> None:
        """A change for good has no owner, and lies under those that will end."""
        before = dict(self.layers)
        if owner is None and None in self.layers:
            change = {
                part: {**self.layers[None].get(part, {}), **change.get(part, {})}
                for part in {**change, **self.layers[None]}
            }
        self.layers[owner] = change
        try:
            self._apply()
        except InputError:
            self.layers = before
            raise

    def lift(self, owner: object) -> None:
        del self.layers[owner]
        self._apply()

    def _in_force(self, part: str) -> dict[str, Any]:
        layers = sorted(self.layers.items(), key=lambda layer: layer[0] is not None)
        return {key: value for _, change in layers for key, value in change.get(part, {}).items()}

    def _apply(self) -> None:
        sensor, actuator = (
            validate(SensorFault, self._in_force("sensor")),
            validate(ActuatorFault, self._in_force("actuator")),
        )
        plant, machine = self._plant(self._in_force("plant")), self.machine
        machine.attach(plant)
        outputs = machine.sensors[: machine.loop["output_count"]]
        faults = sensor.model_dump(exclude={"nan"}) | {"missing": sensor.missing or sensor.nan}
        for channels, part, values in ((outputs, "sensor", faults), (machine.actuators, "actuator", dict(actuator))):
            for name, value in values.items():
                channels[name] = per_channel(value, len(channels), f"{part}.{name}")
        machine.loop.set(faulty=bool(sensor.model_fields_set or actuator.model_fields_set))
        known = {"load": actuator.load, "supply": actuator.supply} | vars(plant.description.plant)
        for i, name in enumerate(self.scenario.settings.sensor.disturbances, len(outputs)):
            value = getattr(plant.description.plant, name, known.get(name))
            if not isinstance(value, int | float | np.number):
                raise InputError(
                    f"sensor.disturbances: '{name}' is not a number of the plant; {suggestion(name, known)}"
                )
            machine.sensors["disturbance"][i] = value

    def _plant(self, parameters: dict[str, Any]) -> PlantModel:
        key = _key(parameters)
        if key not in self.plants:
            settings, first = self.scenario.settings, self.scenario.plant
            description = describe(self.scenario.make_plant(parameters), settings.period)
            shapes = [(d.initial_state.shape, d.input.low.shape, d.output.low.shape) for d in (first, description)]
            if shapes[0] != shapes[1]:
                raise InputError(f"changing {', '.join(parameters)} mid-run would change the plant's number of states")
            if len(self.plants) >= PLANTS_KEPT:
                return self._live_plant(description, parameters) or plant_model(description, settings.solver)
            self.plants[key] = plant_model(description, settings.solver)
        return self.plants[key]

    def _live_plant(self, description: Description, parameters: dict[str, Any]) -> PlantModel | None:
        """For a plant that keeps changing: one model with those fields as inputs, to spare a trace at each change."""
        own = {name: getattr(description.plant, name) for name in parameters.keys() & catalog.fields(description.plant)}
        live = {name: float(parameters[name]) for name in sorted(own) if isinstance(own[name], float)}
        key = repr([*live]), _key({name: value for name, value in parameters.items() if name not in live})
        if self.live[0] != key:
            self.live = key, None
            with contextlib.suppress(TraceError):  # such as an `if` on one of them
                self.live = key, PlantModel(description, self.scenario.settings.solver, live) if live else None
        if model := self.live[1]:
            model.description, model.ports["live"][...] = description, list(live.values())
        return model


def _key(parameters: Mapping[str, Any]) -> str:
    return repr({name: np.asarray(value).tolist() for name, value in parameters.items()})
