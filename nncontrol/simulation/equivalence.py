"""Whether two plants obey the same equations, wherever they start."""

from typing import Any

import numpy as np

from nncontrol.compiler import TraceError
from nncontrol.compiler.module import call_user_code, trace
from nncontrol.compiler.program import Variable, walk
from nncontrol.simulation.plant_model import Equations
from nncontrol.system.specification import Specification


def same_equations(one: Specification, other: Specification) -> bool | None:
    """None if it cannot be proved either way, because they cannot be traced."""
    if _form(one) != _form(other):
        return False
    with np.errstate(all="ignore"):  # one point tells most plants apart, and is far quicker than a trace
        x, u = one.initial_state, one.initial_input
        slopes = [call_user_code(plant.duplicate().evaluate, 0.0, x.copy(), u.copy()) for plant in (one, other)]
    if not np.array_equal(slopes[0], slopes[1], equal_nan=True):
        return False
    try:
        return traced_operations(one) == traced_operations(other)
    except TraceError:
        return None


def _form(plant: Specification) -> tuple[Any, ...]:
    return plant.dead_time, plant.period, plant.initial_state.shape, plant.initial_input.shape


def traced_operations(plant: Specification) -> list[Any]:
    equations = Equations(plant.duplicate())
    program = trace(equations, {"observe": equations.observe, "derivative": equations.derivative})
    numbers = {node: i for i, node in enumerate(node for block in program.functions.values() for node in walk(block))}
    return [(node.op, [numbers[arg] for arg in node.args], node.blocks or _plain(node.detail)) for node in numbers]


def _plain(detail: Any) -> Any:
    if isinstance(detail, np.ndarray):
        return detail.tobytes()
    return detail.name if isinstance(detail, Variable) else detail
