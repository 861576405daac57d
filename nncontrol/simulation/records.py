"""The records that Python shares with compiled code. Each has one owner, which keeps alive what it points to.

A field with a default starts at zero.
"""

import ctypes
import functools
import importlib
from pathlib import Path
from typing import Any, NewType, TypeVar, dataclass_transform, get_type_hints

import numpy as np

from nncontrol.compiler import cache
from nncontrol.simulation import codes
from nncontrol.system import converters
from nncontrol.system.converters import Scale

Address = NewType("Address", int)
Function = NewType("Function", int)  # the address of a compiled function, from an Address to a Status
Time = int  # in the clock's units
Declared = TypeVar("Declared")

NULL: Address = Address(0)
NO_FUNCTION: Function = Function(0)
C_TYPES: dict[Any, Any] = dict.fromkeys((int, Address, Function), ctypes.c_int64)
C_TYPES |= {bool: ctypes.c_bool, float: ctypes.c_double, np.ndarray: ctypes.c_double}  # of an array, one channel
SPIKE_EVERY = 10  # samples
# The rows of the solver's work area, each as long as the state. The Jacobian's start at MATRIX.
STATE, TRIAL, ERROR, STAGES, TIME_SLOPE, PIVOTS, MATRIX = 0, 1, 2, 3, 10, 11, 12


@dataclass_transform(kw_only_default=True)
def record(declared: type[Declared]) -> type[Declared]:
    """A C struct with the fields of a class. `np.dtype` of it is what Numba is given."""
    fields = [(name, C_TYPES.get(hint) or record(hint)) for name, hint in get_type_hints(declared).items()]
    return type(declared.__name__, (ctypes.Structure,), {"_fields_": fields, "__doc__": declared.__doc__})


def address(data: Any) -> Address:
    """Of an array or a record."""
    return Address(data.ctypes.data if isinstance(data, np.ndarray) else ctypes.addressof(data))


@functools.cache
def kernel(module: str, function: str) -> Any:
    """A function of the replayer or the solver, compiled when first needed."""
    sources = importlib.import_module(f"{__package__}.{module}"), codes, converters
    key = cache.digest(Path(__file__), *(Path(source.__file__ or "") for source in sources))
    return cache.compile_function(getattr(sources[0], function), key, fast_math=False)


@record
class Loop:
    """Machine's: a tape, the place on it, and the records that its actions work on."""

    times: Address
    actions: Address
    length: int
    repeat_from: int
    cycle: Time
    position: int = 0
    offset: Time = 0  # of this time round the cycle
    until: Time = 0
    row_limit: int = 0
    plant: Address
    controller: Address
    rows: Address


@record
class Rows:
    """Feed's: a chunk of the run, with a row for each tick in each array."""

    count: int = 0
    setpoints: Address = NULL
    noises: Address
    outputs: Address
    readings: Address
    commands: Address
    predictions: Address
    statuses: Address
    snapshots: Address = NULL  # of the weights
    snapshot_count: int = 0
    snapshot_every: int = 0  # ticks
    snapshot_due: int = 0


@record
class Controller:
    """Chip's. Sizes and offsets are in bytes."""

    step: Function
    learn: Function
    is_learning: bool
    memory: Address
    setpoint_port: Address
    measured_port: Address
    command_port: Address
    prediction_port: Address
    prediction_count: int
    status_port: Address
    status_count: int
    weight_offset: int
    weight_size: int
    learn_apart: Function = NO_FUNCTION
    learner: Address = NULL


@record
class Learner:
    """Chip's: a ring of samples, and the copy of the controller's memory that learns from them."""

    actions: int = 0
    memory: Address
    sample_offset: int
    sample_size: int
    queue: Address
    capacity: int
    first: int = 0
    count: int = 0
    batch: int
    epochs: int


@record
class Plant:
    """Rig's, as are the three that follow."""

    observe: Function = NO_FUNCTION
    memory: Address = NULL
    advance: Function = NO_FUNCTION
    advanced: Address = NULL  # what `advance` takes: the memory, or a Solver
    time: Time = 0
    period: Time = 0  # of a plant that moves in whole steps
    units_per_second: float
    time_port: Address = NULL
    span_port: Address = NULL
    input_port: Address = NULL
    output_port: Address = NULL
    state_port: Address = NULL
    state_count: int
    output_count: int
    sensors: Address
    sensor_count: int
    actuators: Address
    input_count: int
    is_faulty: bool = False
    dead_time: Time = 0  # the commands that are still inside it wait in a ring
    line_times: Address = NULL
    line_values: Address = NULL
    line_capacity: int = 0
    line_first: int = 0
    line_count: int = 0


@record
class Sensor:
    scale: Scale
    resolution: float = 0.0  # of an encoder
    is_speed: bool = False
    period: float = 0.0
    angle: float = 0.0
    last_output: float = 0.0
    disturbance: float = 0.0  # what it reads, if that is not an output
    reading: float = 0.0
    samples: int = 0
    stuck: bool = False
    missing: bool = False
    offset: float = 0.0
    spike: float = 0.0


@record
class Actuator:
    scale: Scale
    computed: float  # the latest command
    arrived: float  # the latest to come out of the dead time
    position: float
    stalled: bool = False
    load: float = 0.0
    supply: float = 0.0
    backlash: float = 0.0
    dead_zone: float = 0.0


@record
class Solver:
    attempt: Function = NO_FUNCTION
    is_implicit: bool = False
    work: Address = NULL
    size: int
    origins: Address
    excursions: Address
    derivative: Function = NO_FUNCTION
    plant: Address = NULL
    states: Address = NULL
    time_port: Address = NULL
    span_port: Address = NULL
    probe_port: Address = NULL
    slope_port: Address = NULL
    time: float = 0.0  # seconds, as are the steps
    step: float = 0.0
    next_step: float
    is_last: bool = False


@record
class Smoothing:
    """Three lags for each output, to take rows of set points through."""

    values: Address
    rows: int
    outputs: int
    lags: Address
    gain: float
