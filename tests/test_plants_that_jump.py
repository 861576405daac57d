"""Dry friction, relays and hard stops under the default solver, against closed forms."""

import numpy as np
import pytest
from loops import scenario
from scipy.linalg import expm

import nncontrol


def run(derivative, start, command, period, duration, output=0, **reference):
    class Jumping(nncontrol.Plant):
        input_range, output_range, initial_state = (-12.0, 12.0), (-300.0, 300.0), start

        def derivative(self, t, x, u):
            return derivative(t, x, u)

        def output(self, x):
            return x[output]

    steps = reference or {"values": [command]}
    return scenario(Jumping, "open-loop", reference=steps, period=period, duration=duration).run()


def block(t, x, u):
    return [x[1], u - np.sign(x[1])]


def sprung_block(t, x, u):
    return [x[1], -x[0] - np.sign(x[1])]


def swings(t):
    return np.select([t < np.pi, t < 2 * np.pi], [1 + 3.5 * np.cos(t), 1.5 * np.cos(t) - 1], 0.5)


def clutch(t, x, u):
    torque = 0.3 * np.sign(x[1] - x[2])
    return [x[1], u - np.sign(x[1]) - torque, torque]


def coupled_joints(t, x, u):
    first, second = u - 5 * np.sign(x[2]), -2 * x[0]
    return [x[1], (2 * second - first) / 3, (2 * first - second) / 3]


CASES = {
    "stuck": (block, (0.0, 0.0), 0.99, lambda t: 0 * t, 0),
    "breaks away": (block, (0.0, 0.0), -3, lambda t: -(t**2), 1e-6),
    "coasts to rest": (block, (0.0, 1.0), 0.5, lambda t: np.where(t < 2, t - t**2 / 4, 1), 1e-6),
    "reverses, then sticks": (sprung_block, (4.5, 0.0), 0, swings, 1e-4),
    "rising force": (lambda t, x, u: block(t, x, t), (0.0, 0.0), 0, lambda t: np.maximum(t - 1, 0) ** 3 / 6, 1e-6),
    "relay": (lambda t, x, u: [np.where(x[0] < u, 2.0, -1.0)], (0.0,), 1.3, lambda t: np.minimum(2 * t, 1.3), 1e-6),
    "hard stop": (lambda t, x, u: [np.where(x[0] >= 1.3, 0, u)], (0.0,), 1, lambda t: np.minimum(t, 1.3), 1e-5),
    "one joint stuck, one swinging": (coupled_joints, (1.0, 0.0, 0.0), 1, np.cos, 1e-5),
    "clutch": (clutch, (0.0, 0.0, 0.0), 1.2, lambda t: t**2 / 20, 5e-3),
}


@pytest.mark.parametrize("period", [0.01, 0.25])
@pytest.mark.parametrize("case", CASES)
def test_it_agrees_with_the_closed_form(case, period):
    derivative, start, command, truth, tolerance = CASES[case]
    result = run(derivative, start, command, period, duration=8.0)
    assert not result.divergence
    np.testing.assert_allclose(result.output, truth(result.time), rtol=0, atol=tolerance)


@pytest.mark.parametrize("inductance", [4e-3, 4e-6])
def test_a_motor_starts_from_rest_then_stops_and_stays_stopped(inductance):
    a = np.array([[-2 / inductance, -0.05 / inductance], [500, -0.2]])

    def motor(t, x, u):
        return a @ x + np.array([u / inductance, -100 * np.sign(x[1])])

    result = run(motor, (0.0, 0.0), None, 0.002, 2.0, output=1, values=[6, 0], hold=1.0)
    breakaway = -inductance / 2 * np.log(1 - 0.2 / 3)
    steady = np.linalg.solve(a, [-6 / inductance, 100])
    expected = [(steady + expm(a * (t - breakaway)) @ ([0.2, 0] - steady))[1] for t in result.time[1:500]]
    np.testing.assert_allclose(result.output[1:500], expected, atol=1e-3)
    assert result.ticks == 1000 and np.abs(result.output[650:]).max() < 1e-12


def test_a_pole_is_no_switch():
    divergence = run(lambda t, x, u: [-1 / x[0]], (1.0,), 0, 0.01, 1.0).divergence
    assert "cannot advance" in str(divergence)
