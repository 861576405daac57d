"""Builds a scenario's controller, from its converters inward."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol.compiler.module import call_user_code, variables
from nncontrol.controllers.base import Controller, Gains, Loop, Range
from nncontrol.controllers.reference_model import ReferenceModel, lag_gain
from nncontrol.controllers.supervisor import supervised
from nncontrol.controllers.unit import ControlUnit
from nncontrol.errors import InputError
from nncontrol.simulation.clock import stream
from nncontrol.simulation.converters import Converters, converters, per_channel
from nncontrol.simulation.pretraining import pretrained_weights

if TYPE_CHECKING:
    from nncontrol.scenario import Scenario

__all__ = ["assumed_delay", "control_unit", "converters", "pid_gains"]

UNSMOOTHED_TIME_SCALE = 10.0  # ticks, when there is no reference model to take one from


def assumed_delay(scenario: "Scenario") -> int:
    return int(scenario.settings.controller.dead_time / scenario.settings.period + 0.5)


def pid_gains(scenario: "Scenario") -> Gains:
    """A vector of each gain, with an element for each loop."""
    pid = scenario.settings.controller.pid
    if pid is None:
        from nncontrol.studies.tune import tuned_gains

        return tuned_gains(scenario)
    loops = len(scenario.plant.output.low)
    return Gains(*(per_channel(getattr(pid, name), loops, f"controller.pid.{name}") for name in Gains._fields))


def control_unit(scenario: "Scenario", ports: Converters, *, pretrained: bool = True) -> ControlUnit:
    settings, plant = scenario.settings, scenario.plant
    smoothing, outputs = settings.reference.smoothing, len(plant.output.low)
    time_scale = max(1.0, smoothing / settings.period) if smoothing else UNSMOOTHED_TIME_SCALE
    initial_command = np.clip(plant.input.scaled(plant.initial_input), -1, 1)
    rng = stream(settings.seed, "controller")

    def gains(channel: Any) -> Gains:
        return Gains(*(gain[channel] for gain in pid_gains(scenario)))

    def law(channel: Any) -> Controller:
        controller = supervised(scenario.make_law(), settings.supervisor)
        loop = Loop(
            period=settings.period,
            time_scale=time_scale,
            smoothed=bool(smoothing),
            delay=assumed_delay(scenario),
            output=Range(*(end[channel] for end in plant.output)),
            input=Range(*(end[channel] for end in plant.input)),
            initial_command=initial_command[channel],
            disturbances=len(settings.sensor.disturbances),
            rng=rng,
            gains=partial(gains, channel),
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
    delay = assumed_delay(scenario) if smoothing else 0
    reference = ReferenceModel(outputs, lag_gain(smoothing, settings.period), time_scale, delay)
    identifier = scenario.make_identifier()
    if identifier:
        sizes = outputs, len(settings.sensor.disturbances)
        pace = 2 * smoothing / settings.period
        identifier.setup(*sizes, initial_command, assumed_delay(scenario), pace, stream(settings.seed, "identifier"))
    sides = ports.setpoint.port, ports.sensor.port, ports.actuator.port
    unit = ControlUnit(laws, reference, sides, initial_command, identifier)
    if pretrained:
        for name, value in pretrained_weights(scenario, ports.sensor.counts).items():
            variables(unit)[name].value[...] = value
    return unit
