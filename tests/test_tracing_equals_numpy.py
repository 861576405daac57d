"""Whatever is written, the compiled result is NumPy's, or the line is refused."""

import collections.abc
import copy
import numbers
import os
from dataclasses import dataclass

import numpy as np
import pytest

import nncontrol
from nncontrol.compiler import Module, TraceError, counter, state, when
from nncontrol.compiler.interpreter import evaluate
from nncontrol.compiler.module import trace
from nncontrol.compiler.native import Native, in_arithmetic

X = np.array([-1.5, -0.5, 0.0, 1.0, 2.5, 3.5])
M = np.arange(6.0).reshape(2, 3) / 4 - 0.5
LONGEST = 64


class Lines(Module):
    """Runs `code` on a vector x, a matrix m, a number e and a counter k, and keeps what it leaves in y."""

    def __init__(self, code):
        self.run_code = lambda names: exec(compile(code, "lines.py", "exec"), names)
        self.x, self.m, self.k = state(X, 4), state(M, 1), counter(2, 1)
        self.y = state(np.zeros(LONGEST))

    def run(self):
        x, modules = self.x * 1.0, {"np": np, "copy": copy, "numbers": numbers, "abc": collections.abc, "when": when}
        self.run_code(names := {"x": x, "m": self.m * 1.0, "e": x[3], "k": self.k, **modules})
        y = np.hstack([np.ravel(names["y"]), np.shape(names["y"])])
        self.y = np.hstack([y, np.zeros(LONGEST - len(y))])


def plain(code):
    lines = Lines(code)
    with np.errstate(all="ignore"):
        lines.run()
    return lines.y


def traced(code):
    lines = Lines(code)
    return in_arithmetic(trace(lines, {"run": lines.run}), "float64")


def evaluated(program):
    memory = {variable.name: variable.value.copy() for variable in program.variables}
    with np.errstate(all="ignore"):
        evaluate(program, "run", memory)
    return memory["y"]


@pytest.fixture
def unchecked(monkeypatch):
    """Without the trial against NumPy, which would hide a wrong rule behind a refusal."""
    monkeypatch.setattr("nncontrol.compiler.agreement.TRIALS", 0)


NUMBERS = """
y = [e // 0.1, e % 0.1, -e // 0.1, 7 * e // 0.7, e // 0.25]
y = np.hstack([np.interp(x, [-np.inf, 0, 2, np.inf], [9, 1, 3, 7]), np.round(x * 70, -1), np.rint(x * 49 / 49)])
nan = np.sqrt(x); y = np.hstack([np.maximum(0, nan), np.minimum(x, nan), np.sign(nan), np.max(nan[::-1])])
"""
EQUAL = """
y = 1.0 if isinstance(x, np.ndarray) and not np.isscalar(x) and not isinstance(x, (list, float)) else 0.0
y = [hasattr(e, "__len__"), hasattr(x, "__len__"), np.iterable(e)]
y = np.zeros_like(x, dtype=int); y[0] = 2.7 * e; y[1:3] = x[:2]; y[3] = 1.9
y = np.zeros_like(x > 0); y[0] = 0.5 * e; y = y + y
y = np.ones_like(x.astype(int)); y[0] = 2.5 * e
y = x * 1; y[0] = k; y[1:] = x[1:] > 0
b = x > 0; y = np.hstack([np.maximum(b, b) + b, abs(b) + b, np.diff(b), b @ b, np.max(b) + b, np.square(b) + b])
y = x.astype(int) ** 2.0; y[0] = 0.5
y = [np.sum(m, (0, 1)), *np.max(m, (0,)), *np.mean(m, (1,))]
y = np.polyval([2], x)
y = np.hstack([np.ones(2), e, np.dot(np.ones(2), e), np.where(np.ones(2) > 0, e, x[:2])]) if isinstance(1, int) else 0
y = np.floor(x > 0) + np.ceil(x > 0)
a = np.asarray(x); x[0] = 7; y = a
a = np.asarray(x[2:]); x += 1; y = a
y = np.asarray(x); y[0] = 7
y = np.array(x); y[0] = 7; y = y + x
y = a = np.array([e, 2.0]); a += x[:2]
y = np.zeros(3); y += e
a = np.reshape(m, -1); a[0] = 7; y = m
a = np.squeeze(m[:1]); m += 1; y = a
a = m.T.ravel(); a[1] = 7; y = m
a = m[:, :2].reshape(-1); m *= 2; y = a
a = np.broadcast_to(x[:3], (2, 3)); x[0] = 7; y = a
a = m[k]; m += 1; y = np.ravel(a)
for a in (np.concatenate([x]), np.stack([x]), x[[0]], np.roll(x, 0), np.append(x, [])): a += 1; y = x
a = copy.copy(x[1:]); a[0] = 7; b = copy.deepcopy(x); b[0] = 7; y = x + b
"""
REFUSED = """
y = 1.0 if np.isscalar(e) else 0.0
y = 1.0 if isinstance(e, float) else 0.0
y = 1.0 if isinstance(e, numbers.Real) else 0.0
y = 1.0 if isinstance(e, abc.Iterable) else 0.0
y = {1.0: 5.0}.get(e, 0.0)
y = (100 * x).astype(np.uint8)
y = x.astype(np.float16)
y = np.zeros_like(x, dtype=np.int8)
y = np.reciprocal(k + 1)
y = np.interp(x, [2, 1, 0], [1, 2, 4])
y = np.interp(x, [0, 1], [1, np.inf])
a = np.asarray(x); a[0] = 7; y = x
y = a = np.zeros(6, int); a += x > 0
a = m[k]; a[0] = 7; y = m
y = np.sum([e > 0, e > -1])
y = np.matrix([[1.0, 2.0], [3.0, 4.0]]) * m[:, :2]
y = np.sum(m, 0, float)
y = x[True]
y = x[np.stack([k, k + 9])]
"""


@pytest.mark.parametrize("code", NUMBERS.strip().splitlines())
def test_machine_code_gives_numpys_numbers(code, unchecked):
    native = Native(traced(code))
    native.call("run")
    np.testing.assert_allclose(native["y"], plain(code), atol=1e-12)


@pytest.mark.parametrize("code", EQUAL.strip().splitlines())
def test_types_and_aliases_are_numpys(code, unchecked):
    np.testing.assert_allclose(evaluated(traced(code)), plain(code), atol=1e-12)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("code", REFUSED.strip().splitlines())
def test_what_would_differ_is_refused_at_its_line(code, unchecked):
    with pytest.raises(TraceError, match=r"(lines|equals_numpy)\.py, line"):
        traced(code)


@pytest.mark.parametrize(
    "code",
    [
        "y = e if type(x) is np.ndarray else -e",
        "gain = [1.0]; when(e > 0, lambda: gain.__setitem__(0, 2.0)); y = gain[0] * e * e",
        "total = alias = np.zeros(1); alias += e * e; y = e * (total[0] > 0)",
        "y = (x > 0) * np.uint8(200) * np.uint8(2) / 3",
    ],
)
def test_what_no_trace_can_see_is_found_by_trying_it(code):
    with pytest.raises(TraceError, match="Lines would give y another value than NumPy does"):
        traced(code)


UNARY = """
-A; abs(A); A.T; A[::-1]; A[1:]; A[0]; A[[1, 0]]; A[..., :1]; A[None]; A[k]; A > 0; A.astype(int); A.astype(bool);
A.astype(float); A.copy(); A.ravel(); A.flatten(); A.reshape(-1, 1); np.reshape(A, (2, -1)); np.squeeze(A); A.sum();
A.sum(0); A.max(-1); A.min(0, keepdims=True); A.mean(0); A.any(); A.all(0); np.sign(A); np.floor(A); np.ceil(A);
np.trunc(A); np.round(A); np.diff(A); np.roll(A, 1); np.zeros_like(A); np.ones_like(A); np.atleast_1d(A); A ** 2;
A ** 0; np.atleast_2d(A); A // 2; A % 3; A / 4; A * 1; A + 0; A + True; ~A; np.square(A); np.clip(A, 0, 1);
np.asarray(A); +A"""
BINARY = """
A + B; A - B; A * B; A @ B; np.dot(A, B); np.outer(A, B); np.maximum(A, B); A < B; A == B; A & B; A | B;
np.where(A, A, B); np.hstack([A, B]); np.vstack([A, B]); np.stack([A, B], -1); np.append(A, B); np.heaviside(A, B);
np.concatenate([A, B], -1); np.clip(A, B, 2); np.logical_or(A, B); np.ones(2) * A; np.append(np.ones(2), A)"""
IN_PLACE = "A += B; A *= B; A[0] = B; A[...] = B; A[1:] = B; A[-1] += B; A[0] = 2.5"


def random_code(rng, length=8):
    """Statements that NumPy accepts, on every earlier result, so that types and aliases mix."""
    names, lines = ["x", "m", "e", "k"], []
    while len(lines) < length:
        family = rng.choice([UNARY, BINARY, IN_PLACE], p=[0.5, 0.25, 0.25])
        a, b = rng.choice(names + names[-2:] * 2, 2)
        line = rng.choice(family.split(";")).strip().replace("A", a).replace("B", b)
        line = line if family == IN_PLACE else f"v{len(lines)} = {line}"
        try:
            plain("\n".join([*lines, line, f"y = {a if family == IN_PLACE else f'v{len(lines)}'}"]))
        except (TypeError, ValueError, IndexError, AttributeError):
            continue
        names += [] if family == IN_PLACE else [f"v{len(lines)}"]
        lines.append(line)
    sums = (f"np.sum(np.ravel({name}) * np.arange(1.0, np.size({name}) + 1))" for name in names)
    return "\n".join([*lines, f"y = np.hstack([{', '.join(sums)}])"])


def test_random_statements(unchecked):
    count, compiled = int(os.environ.get("RANDOM_STATEMENTS", 150)), 0
    for seed in range(count):
        code = random_code(np.random.default_rng(seed))
        try:
            program = traced(code)
        except TraceError:
            continue
        compiled += 1
        np.testing.assert_allclose(evaluated(program), plain(code), atol=1e-9, err_msg=code)
    assert compiled > count / 2


@dataclass
class Staged(nncontrol.Plant):
    input_range = output_range = (0.0, 3.0)
    initial_state = (0.0,)

    def next_state(self, t, x, u):
        return [u]

    def output(self, x):
        stage = np.zeros_like(x, dtype=int)
        stage[0] = np.maximum(x[0] - 1, 0)
        return stage[0]


@dataclass
class Inspecting(Staged):
    def output(self, x):
        return np.minimum(x[0], 1.0) if type(x) is np.ndarray else x[0]


@pytest.mark.parametrize("plant", [Staged, Inspecting])
def test_a_plant_gives_numpys_output_far_from_its_start_too(plant):
    tables = {"plant": {"kind": plant}, "reference": {"values": [2.7]}, "controller": {"kind": "open-loop"}}
    assert nncontrol.Scenario({"period": 1.0, "duration": 3.0, **tables}).run().output[-1] == 1.0
