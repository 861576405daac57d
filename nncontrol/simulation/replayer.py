"""The compiled loop. It replays a tape, and moves the plant from each entry's instant to the next."""

import math

from nncontrol.compiler.intrinsics import call, float64s, int64s, maximum, minimum, part, record_at
from nncontrol.simulation.codes import ACTUATOR, LOOP, SENSOR, SPIKE_EVERY, Action, Status

loop_at, sensor_at, actuator_at = map(record_at, (LOOP, SENSOR, ACTUATOR))
SENSOR_BYTES, ACTUATOR_BYTES = SENSOR.itemsize, ACTUATOR.itemsize
SAMPLE, STEP, ACTUATE, LEARN = Action.SAMPLE, Action.STEP, Action.ACTUATE, Action.LEARN
ENQUEUE, TRAIN = Action.ENQUEUE, Action.TRAIN
FINE, NEEDS_TAPE = Status.FINE, Status.NEEDS_TAPE
BAD_STATE, BAD_OUTPUT, BAD_COMMAND = Status.BAD_STATE, Status.BAD_OUTPUT, Status.BAD_COMMAND


def replay(address: int) -> int:
    """Carry out every entry before `until`, stopping early rather than open a row beyond `row_limit`."""
    loop = loop_at(address)
    while True:
        if loop.position == loop.length:
            if loop.cycle == 0:
                return NEEDS_TAPE
            loop.position = loop.repeat_from
            loop.offset += loop.cycle
        time, actions = int64s(loop.times)[loop.position] + loop.offset, int64s(loop.actions)[loop.position]
        if time >= loop.until or (actions & SAMPLE and loop.row == loop.row_limit):
            return FINE
        status = _advance(address, time) if actions & (SAMPLE | ACTUATE) or actions == 0 else FINE
        if status == FINE and actions & SAMPLE:
            status = _sample(address)
        if status == FINE and actions & STEP:
            status = _step(address)
        if status != FINE:
            return status
        if actions & ACTUATE:
            slot = loop.line_first + loop.line_count
            slot -= loop.line_capacity * (slot >= loop.line_capacity)
            int64s(loop.line_times)[slot] = time
            for i in range(loop.input_count):
                computed = actuator_at(loop.actuators + i * ACTUATOR_BYTES).computed
                float64s(loop.line_values)[slot * loop.input_count + i] = computed
            loop.line_count += 1
        if actions & LEARN and loop.learn:
            call(loop.learn, loop.controller)
        if actions & (ENQUEUE | TRAIN):
            call(loop.hand_over, address)
        loop.position += 1


def hand_over(address: int) -> int:
    """Move samples to the learner's copy of the controller, and whole weights back from it."""
    loop = loop_at(address)
    actions, words = int64s(loop.actions)[loop.position], loop.sample_words
    if actions & ENQUEUE:
        slot = (loop.queue_first + loop.queue_count) % loop.queue_capacity
        _copy(loop.controller + loop.sample_offset, loop.queue_slots + 8 * words * slot, words)
        loop.queue_count += 1
    if actions & TRAIN:
        for i in range(loop.batch * loop.epochs if loop.learn else 0):
            slot = (loop.queue_first + i % loop.batch) % loop.queue_capacity
            _copy(loop.queue_slots + 8 * words * slot, loop.learner + loop.sample_offset, words)
            call(loop.learn, loop.learner)
        loop.queue_first = (loop.queue_first + loop.batch) % loop.queue_capacity
        loop.queue_count -= loop.batch
        _copy(loop.learner + loop.weight_offset, loop.controller + loop.weight_offset, loop.weight_words)
    return FINE


@part
def _copy(source: int, target: int, words: int) -> None:
    for i in range(words):
        int64s(target)[i] = int64s(source)[i]


@part
def _record_reports(address: int, row: int) -> None:
    loop = loop_at(address)
    _copy(loop.prediction_port, loop.predictions + 8 * row * loop.prediction_count, loop.prediction_count)
    _copy(loop.status_port, loop.statuses + 8 * row * loop.status_count, loop.status_count)


@part
def _advance(address: int, time: int) -> int:
    """Bring the plant to `time`, stopping wherever a command comes out of the dead time."""
    loop = loop_at(address)
    while True:
        arrival = int64s(loop.line_times)[loop.line_first] + loop.dead_time if loop.line_count else time + 1
        edge = minimum(time, arrival)
        span = loop.plant_period if loop.plant_period else maximum(edge - loop.plant_time, 1)
        while loop.plant_time + span <= edge:
            for i in range(loop.input_count):
                actuator = actuator_at(loop.actuators + i * ACTUATOR_BYTES)
                effect = actuator.arrived
                if loop.faulty:
                    play = math.inf if actuator.stalled else actuator.backlash / 2
                    effect = minimum(maximum(actuator.position, effect - play), effect + play)
                actuator.position = effect
                if loop.faulty:
                    effect -= minimum(maximum(effect, -actuator.dead_zone), actuator.dead_zone)
                    effect = effect * actuator.supply + actuator.load
                float64s(loop.input_port)[i] = effect
            float64s(loop.time_port)[0] = loop.plant_time / loop.units_per_second
            float64s(loop.span_port)[0] = span / loop.units_per_second
            status = call(loop.advance, loop.solver if loop.adaptive else loop.plant)
            if status != FINE:
                return status
            loop.plant_time += span
        if arrival > time:
            return FINE
        for i in range(loop.input_count):
            arrived = float64s(loop.line_values)[loop.line_first * loop.input_count + i]
            actuator_at(loop.actuators + i * ACTUATOR_BYTES).arrived = arrived
        loop.line_first = (loop.line_first + 1) * (loop.line_first + 1 < loop.line_capacity)
        loop.line_count -= 1


@part
def _sample(address: int) -> int:
    loop = loop_at(address)
    for i in range(loop.state_count):
        if not abs(float64s(loop.state_port)[i]) < math.inf:
            return BAD_STATE
    status = call(loop.observe, loop.plant)
    if status != FINE:
        return status
    row = loop.row
    for i in range(loop.sensor_count):
        sensor = sensor_at(loop.sensors + i * SENSOR_BYTES)
        reading = sensor.disturbance
        if i < loop.output_count:
            cell = row * loop.output_count + i
            reading = float64s(loop.outputs)[cell] = float64s(loop.output_port)[i]
            if not abs(reading) < math.inf:
                return BAD_OUTPUT
            if sensor.resolution:
                reading = _encode(loop.sensors + i * SENSOR_BYTES, reading)
            reading += float64s(loop.noises)[cell]
        if loop.faulty:
            reading += sensor.offset + sensor.spike * (sensor.samples % SPIKE_EVERY == 0)
            reading = sensor.reading if sensor.stuck and sensor.samples else reading
        reading = minimum(maximum(reading, sensor.low), sensor.high)
        level = minimum((reading - sensor.low) * sensor.per_unit, sensor.top)
        if sensor.quantised:
            level = float(int(level + 0.5))
            reading = sensor.low + level * sensor.per_level
        sensor.reading = reading
        sensor.samples += 1
        if sensor.missing:
            reading, level = math.nan, -1.0
        float64s(loop.readings)[row * loop.sensor_count + i] = reading
        float64s(loop.measured_port)[i] = level * sensor.gain + sensor.bias
    for i in range(loop.input_count):  # what the row keeps if this tick's step is skipped
        float64s(loop.commands)[row * loop.input_count + i] = actuator_at(loop.actuators + i * ACTUATOR_BYTES).computed
    _record_reports(address, row)
    loop.row = row + 1
    loop.snapshot_due -= 1
    if loop.snapshot_due == 0:
        _copy(loop.controller + loop.weight_offset, loop.snapshots, loop.weight_words)
        loop.snapshots += 8 * loop.weight_words
        loop.snapshot_due = loop.snapshot_every
    return FINE


@part
def _encode(address: int, output: float) -> float:
    """An incremental encoder's position or, from the counts in one period, its speed."""
    sensor = sensor_at(address)
    if not sensor.is_speed:
        return math.floor(output / sensor.resolution) * sensor.resolution
    if sensor.samples == 0:
        sensor.last_output = output
    sensor.angle += (output + sensor.last_output) / 2 * sensor.period
    counts = math.floor(sensor.angle / sensor.resolution)
    sensor.angle -= counts * sensor.resolution
    sensor.last_output = output
    return counts * sensor.resolution / sensor.period


@part
def _step(address: int) -> int:
    loop = loop_at(address)
    row = loop.row - 1
    for i in range(loop.output_count):
        float64s(loop.setpoint_port)[i] = float64s(loop.setpoints)[row * loop.output_count + i]
    call(loop.step, loop.controller)
    _record_reports(address, row)
    for i in range(loop.input_count):
        actuator = actuator_at(loop.actuators + i * ACTUATOR_BYTES)
        level = (float64s(loop.command_port)[i] - actuator.bias) * actuator.gain
        if actuator.quantised and level == level:
            level = float(int(level + 0.5))
        command = minimum(actuator.low + level * actuator.per_level, actuator.high)
        actuator.computed = float64s(loop.commands)[row * loop.input_count + i] = command
        if command != command:
            return BAD_COMMAND
    return FINE


def smooth(address: int) -> int:
    """The three lags of the reference that a run is scored against, in place. The controller has no hand in it."""
    job = int64s(address)
    values, lags, rows, outputs, gain = float64s(job[0]), float64s(job[1]), job[2], job[3], float64s(address)[4]
    for i in range(outputs):
        first, second, third = lags[3 * i], lags[3 * i + 1], lags[3 * i + 2]
        for cell in range(i, rows * outputs, outputs):
            first += gain * (values[cell] - first)
            second += gain * (first - second)
            third += gain * (second - third)
            values[cell] = third
        lags[3 * i], lags[3 * i + 1], lags[3 * i + 2] = first, second, third
    return 0
