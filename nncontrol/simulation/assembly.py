"""Builds a system's controller, from its converters inward."""

from nncontrol import catalog
from nncontrol.blocks.reference_model import ReferenceModel
from nncontrol.compiler.module import call_user_code, variables
from nncontrol.controllers.base import Controller
from nncontrol.controllers.supervisor import Limits, Supervisor
from nncontrol.controllers.unit import ControlUnit
from nncontrol.errors import InputError
from nncontrol.system import Resolvable
from nncontrol.system.clock import stream
from nncontrol.system.converters import Converters, converters

__all__ = ["control_unit", "converters"]


def control_unit(source: Resolvable, ports: Converters | None = None) -> ControlUnit:
    system = source.resolve()
    settings, safety, ports = system.settings, system.safety, ports or system.converters
    smoothing, rng = settings.reference.smoothing / settings.period, stream(settings.seed, "controller")
    inputs, outputs = len(safety.command), len(system.plant.output.low)
    dead_time, time_scale, delay = system.timing

    def law(channel: int | slice) -> Controller:
        controller = system.law_recipe.make()
        if system.supervised:
            controller = Supervisor(controller, catalog.Recipe(Limits, settings.supervisor or {}, "supervisor").make())
        call_user_code(controller.setup, system.loop(channel, rng))
        return controller

    if not system.law.multivariable and inputs != outputs:
        raise InputError(f"controller: it pairs inputs with outputs, but there are {inputs} and {outputs}")
    laws = [law(slice(None))] if system.law.multivariable else [law(i) for i in range(outputs)]
    references = [ReferenceModel(outputs, smoothing, time_scale, dead_time * bool(smoothing))]
    if delay < dead_time:
        references.insert(0, ReferenceModel(outputs, time_scale, time_scale, delay))
    identifier = system.identifier_recipe.make() if system.identifier_recipe else None
    if identifier:
        sizes = outputs, len(settings.sensor.disturbances)
        move = 2 * smoothing  # ticks
        identifier.setup(
            *sizes, safety.initial_command, system.identifier_delay, move, stream(settings.seed, "identifier")
        )
    sides = ports.setpoint.port, ports.sensor.port, ports.actuator.port
    unit = ControlUnit(laws, references, sides, safety, system.responsiveness, identifier)
    for name, value in system.weights:
        variables(unit)[name].value[...] = value
    return unit
