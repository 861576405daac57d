"""Who made a method of a traced value run. Python and NumPy do not say, and the right answer can depend on it."""

import dis
import itertools
import sys
from types import FrameType

from nncontrol.compiler.recorder import is_tracing


def is_user(frame: FrameType | None) -> bool:
    """Whether `frame` is a user's line being traced, or the standard library or np.isscalar at work for one."""
    while frame and _is_go_between(frame):
        frame = frame.f_back
    return frame is not None and _package(frame) not in ("nncontrol", "numpy") and is_tracing()


def is_type_test(frame: FrameType) -> bool:
    """Whether a user is asking for a value's class. NumPy asks too, from C, when it sorts a function's arguments."""
    if not is_user(frame):
        return False
    line, _, column, _ = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return _is_go_between(frame) or any(
        step.argval == "isinstance" or step.opname == "MATCH_CLASS"
        for step in dis.get_instructions(frame.f_code)
        if step.positions and (step.positions.lineno, step.positions.col_offset) == (line, column)
    )


def is_inside_numpy(frame: FrameType | None) -> bool:
    """Whether NumPy's own Python code is at work on the elements of an array of objects."""
    while frame and frame.f_globals.get("__name__", "").startswith(("nncontrol.compiler.", "numpy.lib.mixins")):
        frame = frame.f_back
    return frame is not None and _package(frame) == "numpy"


def _is_go_between(frame: FrameType) -> bool:
    return _package(frame) in sys.stdlib_module_names or frame.f_code.co_name == "isscalar"


def _package(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0]
