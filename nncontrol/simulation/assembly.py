"""Builds a system's controller, from its converters inward."""

from typing import Any

from nncontrol.compiler.module import call_user_code, variables
from nncontrol.controllers.base import Controller, Gains, Loop, Range
from nncontrol.controllers.reference_model import ReferenceModel, lag_gain
from nncontrol.controllers.supervisor import supervised
from nncontrol.controllers.unit import ControlUnit
from nncontrol.errors import InputError
from nncontrol.system import Resolvable
from nncontrol.system.clock import stream
from nncontrol.system.converters import Converters, converters

__all__ = ["NoGainsError", "control_unit", "converters"]


class NoGainsError(InputError):
    """A law asked for the gains of a system that has none."""


def control_unit(source: Resolvable, ports: Converters | None = None) -> ControlUnit:
    system = source.resolve()
    settings, plant, safety, ports = system.settings, system.plant, system.safety, ports or system.converters
    smoothing, outputs = settings.reference.smoothing, len(plant.output.low)
    dead_time, time_scale, delay = system.timing
    rng, initial_command = stream(settings.seed, "controller"), safety.initial_command

    def gains(channel: Any) -> Gains:
        if system.gains is None:
            raise NoGainsError("controller.pid: this law needs gains")
        return Gains(*(gain[channel] for gain in system.gains))

    def law(channel: Any) -> Controller:
        controller = supervised(system.law_recipe.make(), settings.supervisor)
        loop = Loop(
            period=settings.period,
            time_scale=time_scale,
            smoothed=bool(smoothing),
            slowed=delay < dead_time,
            delay=delay,
            output=Range(*(end[channel] for end in plant.output)),
            input=Range(*(end[channel] for end in plant.input)),
            initial_command=initial_command[channel],
            disturbances=len(settings.sensor.disturbances),
            rng=rng,
            ram=settings.cpu.usable_ram,
            gains=lambda: gains(channel),
            load_response=system.load_response and system.load_response.of(channel),
        )
        call_user_code(controller.setup, loop)
        return controller

    if system.law.multivariable:
        laws = [law(slice(None))]
    elif len(initial_command) == outputs:
        laws = [law(i) for i in range(outputs)]
    else:
        raise InputError(
            f"controller: it pairs inputs with outputs, but there are {len(initial_command)} and {outputs}"
        )
    references = [
        ReferenceModel(outputs, lag_gain(smoothing, settings.period), time_scale, dead_time * bool(smoothing))
    ]
    if delay < dead_time:
        references.insert(0, ReferenceModel(outputs, lag_gain(time_scale, 1), time_scale, delay))
    identifier = system.identifier_recipe.make() if system.identifier_recipe else None
    if identifier:
        sizes = outputs, len(settings.sensor.disturbances)
        pace = 2 * smoothing / settings.period
        identifier.setup(*sizes, initial_command, system.identifier_delay, pace, stream(settings.seed, "identifier"))
    sides = ports.setpoint.port, ports.sensor.port, ports.actuator.port
    unit = ControlUnit(laws, references, sides, safety, system.responsiveness, identifier)
    for name, value in system.weights.items():
        variables(unit)[name].value[...] = value
    return unit
