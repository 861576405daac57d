from .blocks.block import Block as Block, tell as tell
from .blocks.loop import Gains as Gains, Loop as Loop, Range as Range
from .blocks.signals import Signals as Signals
from .compiler import (
    Module as Module,
    Random as Random,
    Ring as Ring,
    counter as counter,
    flag as flag,
    narrow as narrow,
    parameter as parameter,
    repeat as repeat,
    sample as sample,
    scratch as scratch,
    state as state,
    to_integer as to_integer,
    weights as weights,
    when as when,
)
from .controllers.base import Controller as Controller
from .controllers.pid import Pid as Pid
from .errors import InputError as InputError
from .firmware.checkpoint import make_checkpoint as make_checkpoint, read_checkpoint as read_checkpoint
from .firmware.export import export as export
from .firmware.export_result import Export as Export
from .firmware.verification import Verification as Verification
from .firmware.verify import verify as verify
from .identification import (
    Identification as Identification,
    Stimulus as Stimulus,
    excite as excite,
    identify as identify,
    load_model as load_model,
)
from .learning import Momentum as Momentum, normalised_step as normalised_step
from .listing import Listing as Listing, list as list
from .logs import read_log as read_log
from .networks import Network as Network
from .plant import Plant as Plant
from .scenario import Scenario as Scenario, load as load, run as run
from .simulation.loop import Simulation as Simulation
from .simulation.result import Result as Result
from .starter import Starter as Starter, new as new
from .studies.check import Check as Check, assert_tracks as assert_tracks, check as check
from .studies.compare import Comparison as Comparison, compare as compare
from .studies.latency import Latency as Latency, latency as latency
from .studies.sweep import Between as Between, Sweep as Sweep, sweep as sweep
from .studies.tune import Tuning as Tuning, tune as tune
from .system import System as System

__version__: str
