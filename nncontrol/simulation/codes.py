"""What Python and the compiled loop say to each other: actions, statuses and the records that they share."""

from typing import Any

import numpy as np

SPIKE_EVERY = 10  # samples


class Action:
    """What a tape can ask for. Those of one instant share an entry, and happen in this order."""

    SAMPLE = 1  # read the sensors and open a row of the trace
    STEP = 2
    ACTUATE = 4
    LEARN = 8  # in place, from the sample that the step left
    ENQUEUE = 16
    TRAIN = 32  # on the learner's copy, from the oldest batch in the queue; then publish the weights


class Status:
    FINE = 0
    NEEDS_TAPE = 1
    STIFF = 2  # the explicit solver gave up, and left the state as it found it
    STALLED = 3
    RAISED = 4  # a plant in Python raised an exception
    BAD_STATE = 5
    BAD_OUTPUT = 6
    BAD_COMMAND = 7


def _record(integers: str, reals: str) -> np.dtype:
    fields: list[Any] = [*((name, "i8") for name in integers.split()), *((name, "f8") for name in reals.split())]
    return np.dtype(fields, align=True)


# Names in the plural, ports and functions are addresses. Times are in the clock's units.
LOOP = _record(
    """
    times actions position length repeat_from cycle offset until
    row row_limit setpoints noises outputs readings commands
    step learn controller setpoint_port measured_port command_port prediction_port predictions prediction_count
    status_port statuses status_count
    hand_over learner sample_offset sample_words queue_slots queue_first queue_count queue_capacity batch epochs
    weight_offset weight_words snapshots snapshot_every snapshot_due
    sensors sensor_count output_count actuators input_count faulty
    line_times line_values line_capacity line_first line_count dead_time
    observe advance plant adaptive plant_period plant_time
    time_port span_port input_port state_port output_port state_count solver
    """,
    "units_per_second",
)
# A converter has levels from 0 to `top`. A sensor puts level * gain + bias on its port; an actuator takes
# (port - bias) * gain as its level.
_CONVERTER = "low high top per_level per_unit gain bias "
SENSOR = _record(
    "quantised stuck missing is_speed samples",
    _CONVERTER + "offset spike resolution period angle last_output disturbance reading",
)
ACTUATOR = _record("quantised stalled", _CONVERTER + "load supply backlash dead_zone computed arrived position")
SOLVER = _record(
    "size derivative plant attempt is_implicit is_last states origins excursions work "
    "time_port span_port probe_port slope_port",
    "time step next_step",
)
