"""What docs/arithmetic.md promises."""

import numpy as np
import pytest
from random_programs import RandomProgram

from nncontrol.compiler import Module, narrow, state
from nncontrol.compiler.fixed import to_fixed
from nncontrol.compiler.interpreter import evaluate
from nncontrol.compiler.intervals import is_long
from nncontrol.compiler.module import trace
from nncontrol.compiler.program import walk
from nncontrol.compiler.simplify import simplified
from nncontrol.learning import normalised_step
from nncontrol.networks import Network


class Holder(Module):
    def __init__(self, **parts):
        vars(self).update(parts)


def after(module, function, calls=1):
    """Each variable in fixed point, as real numbers."""
    program = to_fixed(trace(module, {"run": lambda: function(module)}))
    memory = {variable.name: variable.value.copy() for variable in program.variables}
    for _ in range(calls):
        evaluate(program, "run", memory)
    return {variable.name: np.ldexp(memory[variable.name], -variable.fraction_bits) for variable in program.variables}


def test_a_write_rounds_to_nearest_with_ties_up_and_saturates():
    module = Holder(x=state(np.array([0.5, -0.5, 1.5, -1.5, 0.49, 200, -200]), 256), y=state(np.zeros(7), 128, bits=8))
    assert after(module, lambda m: setattr(m, "y", m.x))["y"].tolist() == [1, 0, 2, -1, 0, 127, -128]


def test_distant_limits_do_not_swallow_small_increments():
    def integrate(m):
        m.total = np.clip(m.total + m.step, -1 - abs(m.far), 1 + abs(m.far))

    module = Holder(total=state(0.0, 8), step=state(2**-24, 1), far=state(0.0, 2**14))
    assert after(module, integrate, 100)["total"] == 100 * 2**-24


def test_tanh_is_within_its_stated_error():
    x = np.linspace(-12, 12, 20001)
    found = after(Holder(x=state(x, 16), y=state(0 * x, 1)), lambda m: setattr(m, "y", np.tanh(m.x)))["y"]
    np.testing.assert_allclose(found, np.tanh(x), atol=1.3e-4, rtol=0)


def test_exp_is_tabulated_however_far_down_its_argument_goes():
    x = np.linspace(-20, 20, 801)
    found = after(Holder(x=state(x, 32), y=state(0 * x, 1)), lambda m: setattr(m, "y", np.exp(-np.square(m.x))))["y"]
    np.testing.assert_allclose(found, np.exp(-x * x), atol=2e-4)


def test_a_long_sum_of_narrow_products_keeps_its_bits():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 1024))
    module = Holder(a=state(a, 1), b=state(b, 1), total=state(0.0, 64))
    assert after(module, lambda m: setattr(m, "total", narrow(m.a) @ narrow(m.b)))["total"] == pytest.approx(
        a @ b, abs=1e-3
    )


@pytest.mark.parametrize("hidden", [(8,), (256,), (8, 8), (64, 64)])
def test_a_small_error_teaches_every_layer_as_it_does_in_float(hidden):
    def make():
        network = Network((3, *hidden, 1), np.random.default_rng(0), bound=4, output_bound=8)
        x = np.array([0.5, -1.0, 0.25])
        return Holder(network=network, x=state(x, 4), target=state(network(x) + 0.03, 4))

    def learn(m):
        normalised_step(m.network, m.x, m.target, 0.1, 2.0)

    learn(plain := make())
    found, before = after(make(), learn), make().network
    for name, pick in (
        ("network.output.bias", lambda n: n.output),
        (f"network.hidden{'.0' * (len(hidden) > 1)}.bias", lambda n: n.hidden[0]),
    ):
        step, expected = found[name] - pick(before).bias, pick(plain.network).bias - pick(before).bias
        assert np.linalg.norm(step - expected) < 0.25 * np.linalg.norm(expected), name


@pytest.mark.parametrize("seed", range(30))
def test_simplifying_changes_no_bit(seed):
    module = RandomProgram(seed)
    program = to_fixed(trace(module, {"run": module.run}))
    memories = []
    for version in (program, simplified(program)):
        memories.append({variable.name: variable.value.copy() for variable in program.variables})
        for _ in range(4):
            evaluate(version, "run", memories[-1])
    np.testing.assert_equal(*memories)


@pytest.mark.parametrize("gain", [7 / 8, 3, 1.25, 15 / 512, 255 / 256])
def test_a_gain_of_few_bits_needs_no_long_product(gain):
    module = Holder(x=state(np.zeros(3), 1), y=state(np.zeros(3), 4))
    program = simplified(to_fixed(trace(module, {"run": lambda: setattr(module, "y", gain * module.x)})))
    assert not any(map(is_long, walk(program.functions["run"])))
