import collections
import math

import numpy as np
import pytest

from nncontrol.compiler import Module, TraceError, counter, narrow, parameter, repeat, scratch, state, to_integer, when
from nncontrol.compiler.interpreter import evaluate
from nncontrol.compiler.module import trace
from nncontrol.compiler.native import Native, in_arithmetic

X = np.array([-1.5, -0.5, 0.0, 0.25, 2.5])
M = np.arange(10.0).reshape(2, 5) / 7 - 0.6


class Formula(Module):
    def __init__(self, function, shape=(), bound=math.inf):
        self.function = function
        self.x, self.m = state(X, 4), state(M, 1)
        self.y = state(np.zeros(shape), bound)
        self.ticks = counter(3)
        self.spare = scratch(0.0, 1)

    def run(self):
        self.y = self.function(self)

    def program(self, arithmetic="float64"):
        return in_arithmetic(trace(self, {"run": self.run}), arithmetic)


def filled_in(s):
    result = np.zeros_like(s.x)
    result[0], result[2:] = s.x[4], s.x[:3] * 2
    return result


def aliased(s):
    first = second = s.x + 1
    second *= 2
    return first


def changed_through_views(s):
    matrix, copied = np.zeros_like(s.m), s.x.astype(float)
    row, column = matrix[0], matrix.T[1]
    matrix[0][0] = s.x[0]
    matrix[1, 1:] += s.x[1:]
    row += 1
    column[:] = column[::-1] * 2
    copied *= 3
    return matrix + row + copied + s.x


FORMULAS = [
    changed_through_views,
    lambda s: np.floor((s.x * 0 + 49) / 49) + np.interp(s.x, [-1, 0, 0, 1], [-2, -1, 1, 2]),
    lambda s: np.sin(s.x * 1000) + np.cos(s.x * 7) + np.cos(s.x),
    lambda s: s.x**3 - s.x**2 + (1 + abs(s.x)) ** -2 + 2**s.x + (3 + s.x) ** 1.7,
    lambda s: np.sign(s.x) * np.sqrt(np.abs(s.x)) + np.heaviside(s.x, 0.5) + np.copysign(2, s.x),
    lambda s: np.exp(s.x) + np.log1p(s.x**2) + np.arctan2(s.x, 0.3) + np.hypot(s.x, 2) + np.tanh(20 * s.x),
    lambda s: np.floor(s.x) + 10 * np.ceil(s.x) + 100 * np.rint(s.x) + s.x % 0.7 + s.x // 0.4 + np.round(s.x / 3, 1),
    lambda s: s.x.astype(int) + 10 * to_integer(s.x) + (s.x > 0).sum(),
    lambda s: np.interp(s.x, [-1, 0, 2], [3, 1, 5]) + np.polyval([1, 2, 3], s.x),
    lambda s: np.where(~(s.x > 0) & (s.x != -0.5), s.x, 1) + np.any(s.x > 2) + np.all(s.x > 0),
    lambda s: s.m.mean(axis=0) + s.m.max(axis=1, keepdims=True) + np.linalg.norm(s.x),
    lambda s: s.m.reshape(5, 2).T[::-1, 1:] + s.m.T.ravel()[2:6],
    lambda s: np.vstack([s.x, s.m, np.roll(s.x, -2)]) @ np.outer(s.x, s.x[:2]),
    lambda s: np.hstack([s.x[[4, 0]], s.x[-1], np.diff(s.x), s.x[:0], *np.split(s.x, [2])[::-1]]),
    lambda s: np.array([s.x[0], 2.0, s.x[1] * s.x[4]]) * 2 + np.sin(np.array([s.x[0], s.x[1], s.x[3]])),
    lambda s: [[s.x[0], 1], [0, s.m[1, 2]]],
    lambda s: s.m[(s.ticks + 1) % 2] + s.x[s.ticks + 2] + sum(s.x),
    filled_in,
    aliased,
]


@pytest.mark.parametrize("function", FORMULAS)
def test_a_traced_formula_gives_what_numpy_gives(function):
    expected = np.array(function(Formula(function)), float)
    program = Formula(function, expected.shape).program()
    native, memory = Native(program), {variable.name: variable.value.copy() for variable in program.variables}
    native.call("run")
    evaluate(program, "run", memory)
    np.testing.assert_allclose(native["y"], expected, atol=1e-11)
    np.testing.assert_allclose(memory["y"], expected, atol=1e-11)


def escaping(s):
    made = []
    when(s.x[0] > 0, lambda: made.append(s.x[1] * 2))
    return made[0]


def undeclared(s):
    s.last = s.x[0]


def unset(s):
    when(s.x[0] > 0, lambda: setattr(s, "spare", 1.0))
    return s.spare


def swallowed(s):
    try:
        return math.sqrt(s.x[0])
    except ValueError:
        return 0.0


def conditional_nonlocal(s):
    gain = 0.0

    def raise_it():
        nonlocal gain
        gain = 1.0

    when(s.x[0] > 10, raise_it)
    return gain


def changed_in_place(s):
    s.m[0][0] += 1


def real_array_changed(s):
    total = alias = np.zeros(1)
    alias += s.x[0]
    return total[0]


@pytest.mark.parametrize(
    ("function", "arithmetic", "advice"),
    [
        (lambda s: 1.0 if s.x[0] > 0 else 0.0, "float64", "np.where"),
        (lambda s: max(s.x[0], 0), "float64", "np.maximum"),
        (lambda s: math.sin(s.x[0]), "float64", "np.sin for math.sin"),
        (lambda s: np.sort(s.x)[0], "float64", "np.sort cannot be compiled"),
        (lambda s: s.x[s.ticks + 3], "float64", "stays from 0 to 4"),
        (lambda s: s.x @ s.x[:2], "float64", "do not fit a matrix product"),
        (lambda s: s.nothing, "float64", "AttributeError"),
        (swallowed, "float64", "np.sin for math.sin"),
        (conditional_nonlocal, "float64", "whether or not this runs"),
        (changed_in_place, "float64", "cannot be changed in place"),
        (real_array_changed, "float64", "changed in place"),
        (lambda s: s.x[0] + np.random.normal(), "float64", "differs from call to call"),
        (escaping, "float64", "keep it in declared state"),
        (undeclared, "float64", r"declare it beforehand with state"),
        (unset, "float64", "write it before reading it"),
        (lambda s: repeat(9, lambda i: s.x[i]), "float64", "stays from 0 to 4"),
        (lambda s: 1 / s.x[0], "fixed", "bounded away from zero"),
        (lambda s: (s.x[0] * 1e6) ** 2 + s.x[1], "fixed", "bits within"),
        (lambda s: np.log(s.x[0]), "fixed", "clip its argument"),
    ],
)
def test_what_cannot_be_compiled_is_refused_at_the_users_line(function, arithmetic, advice):
    with pytest.raises(TraceError, match=rf"test_tracing.py, line \d+ .*{advice}"):
        Formula(function, bound=1).program(arithmetic)


def test_fixed_point_names_the_state_that_has_no_bound():
    with pytest.raises(TraceError, match="needs a bound for y"):
        Formula(lambda s: narrow(s.x[0])).program("fixed")


def test_a_value_that_is_not_a_number_survives_saturation():
    native = Native(Formula(lambda s: np.clip(np.tanh(np.log(s.x[0])), -1, 1), bound=1).program())
    native.call("run")
    assert np.isnan(native["y"])


@pytest.mark.parametrize(
    ("held", "use"),
    [
        (collections.deque(maxlen=3), lambda held, x: held.append(x)),
        (np.random.default_rng(0), lambda held, x: held.random()),
    ],
)
def test_state_kept_in_a_python_object_is_refused_by_name(held, use):
    formula = Formula(lambda s: use(s.held, s.x[0]) or 0.0)
    formula.held = held
    with pytest.raises(TraceError, match=r"changes Formula\.held"):
        formula.program()


class Gained(Module):
    def __init__(self, gain):
        self.gain = parameter(gain, "volts per kelvin")
        self.y = state(1.0, 8)

    def run(self):
        self.y = self.gain * self.y


def test_a_parameter_is_a_number_outside_a_trace_and_a_constant_inside():
    module, memory = Gained(1.5), {"y": np.array(2.0)}
    evaluate(trace(module, {"run": module.run}), "run", memory)
    module.run()
    assert (module.gain, module.y, memory["y"]) == (1.5, 1.5, 3.0)


def test_a_parameter_can_be_set_beforehand_but_not_written_in_a_trace():
    module = Gained(1.5)
    module.gain = 2.0
    assert trace(module, {"run": module.run}).parameters[0].value == 2.0
    with pytest.raises(TraceError, match=r"self\.gain is a parameter"):
        trace(module, {"run": lambda: setattr(module, "gain", 3.0)})
