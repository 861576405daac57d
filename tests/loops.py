"""Small scenarios for tests."""

import itertools
from dataclasses import dataclass

import numpy as np

import nncontrol


@dataclass
class Feedthrough(nncontrol.Controller):
    """Sends the set point straight to the plant, both as fractions of their ranges."""

    def step(self, signals):
        return signals.setpoint


@dataclass
class Integrator(nncontrol.Plant):
    gain: float = 1.0
    drift: float = 0.0

    input_range = (-10.0, 10.0)
    output_range = (-10.0, 10.0)
    initial_state = (0.0,)

    def derivative(self, t, x, u):
        return [self.gain * u + self.drift]

    def output(self, x):
        return x[0]


def scenario(plant=Integrator, controller=Feedthrough, **overrides):
    """Keywords are dotted keys, with two underscores for a dot."""
    tables = {
        "period": 0.1,
        "duration": 2.0,
        "plant": {"kind": plant},
        "reference": {"kind": "steps", "values": [1.0]},
        "controller": {"kind": controller},
    }
    return nncontrol.Scenario(tables, {key.replace("__", "."): value for key, value in overrides.items()})


def radau(result, plant=None):
    """The plant's output under the run's commands, by SciPy."""
    from scipy.integrate import solve_ivp

    description, period = result.system.plant, result.system.settings.period
    plant, delay = plant or description.plant, description.dead_time
    edges = np.unique(np.round(np.append(result.time, result.time + delay), 12))
    x, outputs = description.initial_state, {0.0: plant.output(description.initial_state)}
    for start, end in itertools.pairwise(edges[edges <= result.time[-1] + 1e-12]):
        tick = int(np.floor((start - delay) / period + 1e-9))
        u = result.command[tick] if tick >= 0 else description.initial_input[0]
        x = solve_ivp(plant.derivative, (start, end), x, "Radau", args=(u,), rtol=1e-8, atol=1e-10).y[:, -1]
        outputs[end] = plant.output(x)
    return np.array([outputs[time] for time in np.round(result.time, 12)])
