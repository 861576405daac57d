"""python-control's transfer functions of several inputs and outputs, as plants."""

import numpy as np
import pytest
from loops import scenario

import nncontrol

control = pytest.importorskip("control")
RANGES = {"plant__input_range": [[-5, 5]] * 2, "plant__output_range": [[-5, 5]] * 2}


@pytest.mark.parametrize(
    "system",
    [
        ([[[1], [0.2]], [[0.1], [1]]], [[[1, 1], [1, 2]], [[1, 3], [1, 1]]]),
        ([[[1, 2], [0]], [[0.1], [1]]], [[[1, 1, 4], [1]], [[1, 0], [1, 1]]]),
        ([[[1], [0.2]], [[0.1], [1, 1]]], [[[1, -1], [1, -1]], [[1, 300], [1, 1, -2]]]),
        ([[[1], [0.2]], [[0.1], [1]]], [[[1, -0.5], [1, 0.2]], [[1, 0, 0], [1, -1.1]]], 0.1),
    ],
)
def test_each_output_is_the_sum_of_its_elements(system):
    matrix, commands = control.tf(*system), [1.0, -2.0]
    result = scenario(matrix, "open-loop", reference__values=[commands], **RANGES).run()
    steps = [[control.step_response(matrix[i, j], result.time).outputs for j in range(2)] for i in range(2)]
    np.testing.assert_allclose(result.output, np.einsum("ijt,j->ti", steps, commands), atol=1e-5)


def test_an_unstable_pole_that_elements_share_can_be_stabilised():
    matrix = control.tf([[[1], [0.5]], [[0], [1]]], [[[1, -1], [1, -1]], [[1], [1, 1]]])
    keys = {"controller__pid": {"kp": 4, "ki": 2}, "reference__values": [[0.2, 0.4]], "duration": 100.0}
    np.testing.assert_allclose(scenario(matrix, "pid", **keys, **RANGES).run().output[-1], [0.2, 0.4], atol=1e-6)


@pytest.mark.parametrize("numerator", [[1, 1], [1, 0, 0]])
def test_an_element_that_is_not_strictly_proper_is_refused(numerator):
    matrix = control.tf([[numerator, [1]], [[1], [1]]], [[[1, 2]] * 2] * 2)
    with pytest.raises(nncontrol.InputError, match=r"plant\.kind: the system"):
        scenario(matrix, **RANGES)
