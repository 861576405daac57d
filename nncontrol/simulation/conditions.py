"""What events change: the plant's parameters and the faults of its sensors and actuators."""

import contextlib
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from nncontrol import catalog
from nncontrol.compiler import TraceError
from nncontrol.errors import InputError, suggestion
from nncontrol.settings import ActuatorFault, SensorFault
from nncontrol.settings.reading import validate
from nncontrol.simulation.equivalence import same_equations
from nncontrol.simulation.plant_model import PlantModel, plant_model
from nncontrol.simulation.rig import Rig
from nncontrol.system import Draft, System
from nncontrol.system.converters import per_channel
from nncontrol.system.specification import Specification, specify

Change = Mapping[str, Mapping[str, Any]]  # keys under "plant", "sensor" and "actuator"
PLANTS_KEPT = 16
ADDITIVE = ("load", "offset", "spike")
FIXED_AT_START = ("input_range", "output_range", "initial_state", "initial_input")


class Conditions:
    """Changes lie one over another, the latest on top, so that one which ends uncovers whatever else is in force."""

    def __init__(self, system: System, rig: Rig) -> None:
        self.system, self.rig = system, rig
        self.layers: dict[tuple[str, str], dict[int | None, Any]] = {}  # by part and key, then by owner
        self.changeable: set[str] = set()
        self.plants = {repr({}): rig.model}
        self.live: tuple[object, PlantModel | None] = None, None
        if encoder := system.settings.sensor.encoder:
            rig.fit_encoder(encoder.resolution, encoder.speed)
        if system.settings.sensor.disturbances:
            self._apply()

    def check(self, parameters: Mapping[str, Any]) -> None:
        """Refuse a field that cannot change during a run. Each is looked into once, since changes may be many."""
        if not parameters.keys() <= self.changeable:
            self.changeable |= _changeable(self.system, self._in_force("plant") | dict(parameters), "plant")

    def put(self, owner: int | None, change: Change) -> None:
        """Lay a change on top. One with no owner lasts, and replaces the lasting values of the same keys."""
        before = dict(self.layers)
        for part, keys in change.items():
            for key, value in _checked(part, keys).items():
                layers = self.layers.get((part, key), {})
                if owner is None and part != "plant" and key in ADDITIVE and not np.any(value):
                    layers = {}  # cleared
                self.layers[part, key] = {each: old for each, old in layers.items() if each != owner} | {owner: value}
        try:
            self._apply()
        except InputError:
            self.layers = before
            raise

    def lift(self, owner: int) -> None:
        for layers in self.layers.values():
            layers.pop(owner, None)
        self._apply()

    def _in_force(self, wanted: str) -> dict[str, Any]:
        return {
            key: self._sum(part, key) if part != "plant" and key in ADDITIVE else [*layers.values()][-1]
            for (part, key), layers in self.layers.items()
            if part == wanted and layers
        }

    def _sum(self, part: str, key: str) -> Any:
        """Of the values since the latest zero, which hides those under it."""
        values = [*itertools.takewhile(np.any, reversed(self.layers[part, key].values()))]
        if not any(isinstance(value, list) for value in values):
            return sum(values)
        channels = self.rig.inputs if part == "actuator" else self.rig.outputs
        return np.sum([per_channel(value, channels, f"{part}.{key}") for value in values], axis=0).tolist()

    def _apply(self) -> None:
        sensor = SensorFault.model_validate(self._in_force("sensor"))
        actuator = ActuatorFault.model_validate(self._in_force("actuator"))
        plant = self._plant(self._in_force("plant"))
        self.rig.attach(plant)
        self.rig.set_faults(sensor, actuator)
        known = {"load": actuator.load, "supply": actuator.supply} | vars(plant.specification.plant)
        for i, name in enumerate(self.system.settings.sensor.disturbances):
            value = getattr(plant.specification.plant, name, known.get(name))
            if not isinstance(value, int | float | np.number):
                raise InputError(
                    f"sensor.disturbances: '{name}' is not a number of the plant; {suggestion(name, known)}"
                )
            self.rig.set_disturbance(i, float(value))

    def _plant(self, parameters: dict[str, Any]) -> PlantModel:
        key = _key(parameters)
        if key not in self.plants:
            settings, first = self.system.settings, self.system.plant
            specification = specify(self.system.plant_recipe.make(parameters), settings.period)
            shapes = [(d.initial_state.shape, d.input.low.shape, d.output.low.shape) for d in (first, specification)]
            if shapes[0] != shapes[1]:
                raise InputError(f"changing {', '.join(parameters)} mid-run would change the plant's number of states")
            if len(self.plants) >= PLANTS_KEPT:
                return self._live_plant(specification, parameters) or plant_model(specification, settings.solver)
            self.plants[key] = plant_model(specification, settings.solver)
        return self.plants[key]

    def _live_plant(self, specification: Specification, parameters: dict[str, Any]) -> PlantModel | None:
        """For a plant that keeps changing: one model with those fields as inputs, to spare a trace at each change."""
        own = {
            name: getattr(specification.plant, name) for name in parameters.keys() & catalog.fields(specification.plant)
        }
        live = {name: float(parameters[name]) for name in sorted(own) if isinstance(own[name], float)}
        key = repr([*live]), _key({name: value for name, value in parameters.items() if name not in live})
        if self.live[0] != key:
            self.live = key, None
            with contextlib.suppress(TraceError):  # such as an `if` on one of them
                self.live = key, PlantModel(specification, self.system.settings.solver, live) if live else None
        if model := self.live[1]:
            model.specification, model.ports["live"][...] = specification, list(live.values())
        return model


def check_plant_changes(system: Draft) -> None:
    changeable: set[str] = set()
    for i, event in enumerate(system.settings.events):
        if event.plant.keys() <= changeable:
            system.plant_recipe.make(event.plant, section=f"events.{i}.plant")
        else:
            changeable |= _changeable(system, event.plant, f"events.{i}.plant")


def _changeable(system: Draft, parameters: Mapping[str, Any], section: str) -> set[str]:
    """The keys that prove able to change during a run. One that moves only the start or a range is refused."""
    period, proven = system.settings.period, set()
    changed = specify(system.plant_recipe.make(parameters, section), period)
    for key in parameters:
        others = {name: value for name, value in parameters.items() if name != key}
        try:
            without = specify(system.plant_recipe.make(others), period) if others else system.plant
        except InputError:  # the others need it
            proven.add(key)
            continue
        if _key({key: getattr(without.plant, key, None)}) == _key({key: getattr(changed.plant, key, None)}):
            continue
        moved = any(not np.array_equal(*pair) for pair in zip(_start(without), _start(changed), strict=True))
        if moved and key not in system.settings.sensor.disturbances:
            same = same_equations(without, changed)
            if same or (same is None and key in FIXED_AT_START):
                raise InputError(
                    f"{section}.{key}: cannot change during a run, since it sets only where the plant starts or the "
                    "range of a converter; set it under [plant], or use an actuator or sensor fault"
                )
        proven.add(key)
    return proven


def _start(plant: Specification) -> tuple[np.ndarray, ...]:
    return *plant.input, *plant.output, plant.initial_state, plant.initial_input


def _checked(part: str, keys: Mapping[str, Any]) -> Mapping[str, Any]:
    if part == "plant":
        return keys
    fault = validate(SensorFault if part == "sensor" else ActuatorFault, keys).model_dump(exclude_unset=True)
    if "nan" in fault:  # two names for one fault, so either clears it
        fault["missing"] = np.logical_or(fault.pop("nan"), fault.get("missing", False)).tolist()
    return fault


def _key(parameters: Mapping[str, Any]) -> str:
    return repr({name: np.asarray(value).tolist() for name, value in parameters.items()})
