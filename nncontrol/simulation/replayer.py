"""The compiled loop. It replays a tape, and moves the plant from each entry's instant to the next."""

import math

import numpy as np

from nncontrol.compiler.intrinsics import call, float64s, int64s, maximum, minimum, part, record_at
from nncontrol.simulation import records
from nncontrol.simulation.codes import Action, Status
from nncontrol.simulation.records import SPIKE_EVERY, Actuator, Address, Controller, Plant, Rows, Sensor
from nncontrol.system.converters import MISSING, Scale

loop_at, rows_at, smoothing_at = record_at(records.Loop), record_at(Rows), record_at(records.Smoothing)
plant_at, sensor_at, actuator_at = record_at(Plant), record_at(Sensor), record_at(Actuator)
controller_at, learner_at = record_at(Controller), record_at(records.Learner)
to_level, to_physical, to_port, from_port = map(
    part, (Scale.to_level, Scale.to_physical, Scale.to_port, Scale.from_port)
)
SENSOR_BYTES, ACTUATOR_BYTES = np.dtype(Sensor).itemsize, np.dtype(Actuator).itemsize
SAMPLE, STEP, ACTUATE, LEARN = Action.SAMPLE, Action.STEP, Action.ACTUATE, Action.LEARN
ENQUEUE, PUBLISH, TRAIN = Action.ENQUEUE, Action.PUBLISH, Action.TRAIN
FINE, NEEDS_TAPE = Status.FINE, Status.NEEDS_TAPE
BAD_STATE, BAD_OUTPUT, BAD_COMMAND = Status.BAD_STATE, Status.BAD_OUTPUT, Status.BAD_COMMAND


def replay(address: Address) -> int:
    loop = loop_at(address)
    plant, controller, rows = plant_at(loop.plant), controller_at(loop.controller), rows_at(loop.rows)
    while True:
        if loop.position == loop.length:
            if loop.cycle == 0:
                return NEEDS_TAPE
            loop.position = loop.repeat_from
            loop.offset += loop.cycle
        time, actions = int64s(loop.times)[loop.position] + loop.offset, int64s(loop.actions)[loop.position]
        if time >= loop.until or (actions & SAMPLE and rows.count == loop.row_limit):
            return FINE
        status = _advance(plant, time) if actions & (SAMPLE | ACTUATE) or actions == 0 else FINE
        if status == FINE and actions & SAMPLE:
            status = _sample(plant, controller, rows)
        if status == FINE and actions & STEP:
            status = _step(plant, controller, rows)
        if status != FINE:
            return status
        if actions & ACTUATE:
            slot = plant.line_first + plant.line_count
            slot -= plant.line_capacity * (slot >= plant.line_capacity)
            int64s(plant.line_times)[slot] = time
            for i in range(plant.input_count):
                computed = actuator_at(plant.actuators + i * ACTUATOR_BYTES).computed
                float64s(plant.line_values)[slot * plant.input_count + i] = computed
            plant.line_count += 1
        if actions & LEARN and controller.is_learning:
            call(controller.learn, controller.memory)
        if actions & (ENQUEUE | PUBLISH | TRAIN) and controller.is_learning:
            learner_at(controller.learner).actions = actions
            call(controller.learn_apart, loop.controller)
        loop.position += 1


def learn_apart(address: Address) -> int:
    """Move samples to the learner's copy of the controller, and whole weights back from it."""
    controller = controller_at(address)
    learner = learner_at(controller.learner)
    in_use, spare = controller.memory + controller.weight_offset, learner.memory + controller.weight_offset
    size = learner.sample_size
    if learner.actions & ENQUEUE:
        slot = (learner.first + learner.count) % learner.capacity
        _copy(controller.memory + learner.sample_offset, learner.queue + slot * size, size)
        learner.count += 1
    if learner.actions & PUBLISH:
        _copy(spare, in_use, controller.weight_size)
    if learner.actions & TRAIN:
        _copy(in_use, spare, controller.weight_size)
        for i in range(learner.batch * learner.epochs):
            slot = (learner.first + i % learner.batch) % learner.capacity
            _copy(learner.queue + slot * size, learner.memory + learner.sample_offset, size)
            call(controller.learn, learner.memory)
        learner.first = (learner.first + learner.batch) % learner.capacity
        learner.count -= learner.batch
    return FINE


@part
def _copy(source: int, target: int, size: int) -> None:
    for i in range(size >> 3):
        int64s(target)[i] = int64s(source)[i]


@part
def _record_reports(controller: Controller, rows: Rows, row: int) -> None:
    predictions, statuses = 8 * controller.prediction_count, 8 * controller.status_count
    _copy(controller.prediction_port, rows.predictions + row * predictions, predictions)
    _copy(controller.status_port, rows.statuses + row * statuses, statuses)


@part
def _advance(plant: Plant, time: int) -> int:
    """Bring the plant to `time`, stopping wherever a command comes out of the dead time."""
    while True:
        arrival = int64s(plant.line_times)[plant.line_first] + plant.dead_time if plant.line_count else time + 1
        edge = minimum(time, arrival)
        span = plant.period if plant.period else maximum(edge - plant.time, 1)
        while plant.time + span <= edge:
            for i in range(plant.input_count):
                actuator = actuator_at(plant.actuators + i * ACTUATOR_BYTES)
                effect = actuator.arrived
                if plant.is_faulty:
                    play = math.inf if actuator.stalled else actuator.backlash / 2
                    effect = minimum(maximum(actuator.position, effect - play), effect + play)
                actuator.position = effect
                if plant.is_faulty:
                    effect -= minimum(maximum(effect, -actuator.dead_zone), actuator.dead_zone)
                    effect = effect * actuator.supply + actuator.load
                float64s(plant.input_port)[i] = effect
            float64s(plant.time_port)[0] = plant.time / plant.units_per_second
            float64s(plant.span_port)[0] = span / plant.units_per_second
            status = call(plant.advance, plant.advanced)
            if status != FINE:
                return status
            plant.time += span
        if arrival > time:
            return FINE
        for i in range(plant.input_count):
            arrived = float64s(plant.line_values)[plant.line_first * plant.input_count + i]
            actuator_at(plant.actuators + i * ACTUATOR_BYTES).arrived = arrived
        plant.line_first = (plant.line_first + 1) * (plant.line_first + 1 < plant.line_capacity)
        plant.line_count -= 1


@part
def _sample(plant: Plant, controller: Controller, rows: Rows) -> int:
    for i in range(plant.state_count):
        if not abs(float64s(plant.state_port)[i]) < math.inf:
            return BAD_STATE
    status = call(plant.observe, plant.memory)
    if status != FINE:
        return status
    row = rows.count
    for i in range(plant.sensor_count):
        sensor = sensor_at(plant.sensors + i * SENSOR_BYTES)
        reading, scale = sensor.disturbance, sensor.scale
        if i < plant.output_count:
            cell = row * plant.output_count + i
            reading = float64s(rows.outputs)[cell] = float64s(plant.output_port)[i]
            if not abs(reading) < math.inf:
                return BAD_OUTPUT
            if sensor.resolution:
                reading = _encode(sensor, reading)
            reading += float64s(rows.noises)[cell]
        if plant.is_faulty:
            reading += sensor.offset + sensor.spike * (sensor.samples % SPIKE_EVERY == 0)
            reading = sensor.reading if sensor.stuck and sensor.samples else reading
        reading = minimum(maximum(reading, scale.low), scale.high)
        level = to_level(scale, reading)
        sensor.reading = reading = to_physical(scale, level) if scale.quantised else reading
        sensor.samples += 1
        if sensor.missing:
            reading, level = math.nan, MISSING
        float64s(rows.readings)[row * plant.sensor_count + i] = reading
        float64s(controller.measured_port)[i] = to_port(scale, level)
    for i in range(plant.input_count):  # what the row keeps if this tick's step is skipped
        computed = actuator_at(plant.actuators + i * ACTUATOR_BYTES).computed
        float64s(rows.commands)[row * plant.input_count + i] = computed
    _record_reports(controller, rows, row)
    rows.count = row + 1
    rows.snapshot_due -= 1
    if rows.snapshot_due == 0:
        snapshot = rows.snapshots + rows.snapshot_count * controller.weight_size
        _copy(controller.memory + controller.weight_offset, snapshot, controller.weight_size)
        rows.snapshot_count, rows.snapshot_due = rows.snapshot_count + 1, rows.snapshot_every
    return FINE


@part
def _encode(sensor: Sensor, output: float) -> float:
    """An incremental encoder's position or, from the counts in one period, its speed."""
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
def _step(plant: Plant, controller: Controller, rows: Rows) -> int:
    row = rows.count - 1
    for i in range(plant.output_count):
        float64s(controller.setpoint_port)[i] = float64s(rows.setpoints)[row * plant.output_count + i]
    call(controller.step, controller.memory)
    _record_reports(controller, rows, row)
    for i in range(plant.input_count):
        actuator = actuator_at(plant.actuators + i * ACTUATOR_BYTES)
        level = from_port(actuator.scale, float64s(controller.command_port)[i])
        command = minimum(to_physical(actuator.scale, level), actuator.scale.high)
        actuator.computed = float64s(rows.commands)[row * plant.input_count + i] = command
        if command != command:
            rows.count = row  # the run ends before this tick
            return BAD_COMMAND
    return FINE


def smooth(address: Address) -> int:
    """The three lags of the reference that a run is scored against, in place. The controller has no hand in it."""
    job = smoothing_at(address)
    values, lags, gain = float64s(job.values), float64s(job.lags), job.gain
    for i in range(job.outputs):
        first, second, third = lags[3 * i], lags[3 * i + 1], lags[3 * i + 2]
        for cell in range(i, job.rows * job.outputs, job.outputs):
            first += gain * (values[cell] - first)
            second += gain * (first - second)
            third += gain * (second - third)
            values[cell] = third
        lags[3 * i], lags[3 * i + 1], lags[3 * i + 2] = first, second, third
    return FINE
