"""Builds a scenario's controller, from its converters inward."""

from typing import TYPE_CHECKING, Any

from nncontrol.compiler.module import call_user_code, variables
from nncontrol.controllers.base import Controller, Gains, Loop, Range
from nncontrol.controllers.reference_model import ReferenceModel, lag_gain
from nncontrol.controllers.supervisor import supervised
from nncontrol.controllers.unit import ControlUnit
from nncontrol.errors import InputError
from nncontrol.simulation.clock import stream
from nncontrol.simulation.converters import Converters, converters
from nncontrol.simulation.pretraining import pretrained_weights

if TYPE_CHECKING:
    from nncontrol.scenario import Scenario

__all__ = ["control_unit", "converters"]


def control_unit(scenario: "Scenario", ports: Converters, *, pretrained: bool = True) -> ControlUnit:
    settings, plant, derived = scenario.settings, scenario.plant, scenario.derived
    smoothing, outputs, safety = settings.reference.smoothing, len(plant.output.low), derived.safety
    dead_time, time_scale, delay = derived.timing
    rng, initial_command = stream(settings.seed, "controller"), safety.initial_command

    def law(channel: Any) -> Controller:
        controller = supervised(scenario.make_law(), settings.supervisor)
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
            gains=lambda: Gains(*(gain[channel] for gain in derived.gains)),
            load_response=lambda: derived.load_response.of(channel),
        )
        call_user_code(controller.setup, loop)
        return controller

    if scenario.law.multivariable:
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
    identifier = scenario.make_identifier()
    if identifier:
        sizes = outputs, len(settings.sensor.disturbances)
        pace = 2 * smoothing / settings.period
        identifier.setup(*sizes, initial_command, derived.identifier_delay, pace, stream(settings.seed, "identifier"))
    sides = ports.setpoint.port, ports.sensor.port, ports.actuator.port
    unit = ControlUnit(laws, references, sides, safety, derived.responsiveness, identifier)
    if pretrained:
        for name, value in pretrained_weights(scenario, ports.sensor.counts).items():
            variables(unit)[name].value[...] = value
    return unit
