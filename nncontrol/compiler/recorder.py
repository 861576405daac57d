"""The recorder that a trace writes its operations to."""

import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import CellType, FrameType
from typing import Any

import numpy as np

from nncontrol.compiler.intervals import Interval, bounds
from nncontrol.compiler.program import Block, Kind, Line, Node, Shape, TraceError, Variable, prune

MAX_OPERATIONS = 50_000
MAX_ELEMENTS = 2**22
_MACHINERY = (str(Path(__file__).parent), str(Path(np.__file__).parent), "<frozen")
Watcher = Callable[[Node, FrameType | None], None]


class Recorder:
    def __init__(self, variables: Collection[Variable], watch: Watcher | None) -> None:
        self.variables, self.watch = variables, watch
        self.block: Block = []
        self.origin: Node | None = None  # the operation being rewritten, whose line and call are already known
        self.visible: set[Node] = set()
        self.quotients: dict[Node, tuple[Any, Any]] = {}  # products that stand for a division by a constant
        self.refusal: TraceError | None = None

    def emit(
        self, op: str, args: tuple[Node, ...], shape: Shape, kind: Kind, detail: Any, interval: Interval | None
    ) -> Node:
        if not self.visible.issuperset(args):
            refuse("this value was made inside when(), repeat() or another call; keep it in declared state instead")
        low, high = interval or bounds(op, args, kind, detail)
        if self.origin:
            node = Node(op, args, shape, kind, low, high, detail, self.origin.line, self.origin.call)
        else:
            frame = user_frame(sys._getframe(1))
            node = Node(op, args, shape, kind, low, high, detail, _line_of(frame))
            if self.watch:
                self.watch(node, frame)
        if len(shape) > 2:
            refuse(f"arrays have at most two dimensions, but this one has shape {shape}")
        if node.size > MAX_ELEMENTS:
            refuse(f"an array has at most {MAX_ELEMENTS:,} elements, but this one has shape {shape}")
        if len(self.visible) > MAX_OPERATIONS:
            refuse(f"more than {MAX_OPERATIONS:,} operations; use whole arrays or repeat() in place of Python loops")
        self.block.append(node)
        self.visible.add(node)
        return node

    def nested(self, body: Callable[..., object], arguments: Callable[[], list[Any]] = list) -> Block:
        outer, origin, self.block = self.block, self.origin, []
        cells = getattr(body, "__closure__", None) or ()
        before = [id(_contents(cell)) for cell in cells]
        body(*arguments())
        if before != [id(_contents(cell)) for cell in cells]:
            refuse("a nonlocal would be set whether or not this runs; carry the value out in scratch() or state()")
        inner, self.block, self.origin = self.block, outer, origin
        self.visible.difference_update(inner)
        return inner


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


_current: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


def is_tracing() -> bool:
    return _current.get() is not None


def recorder() -> Recorder:
    return _current.get() or refuse("a traced value was kept after its trace ended")


@contextmanager
def recording(variables: Collection[Variable] = (), watch: Watcher | None = None) -> Iterator[Block]:
    """Trace whatever runs inside, into the block that is yielded."""
    active = Recorder(variables, watch)
    token = _current.set(active)
    try:
        yield active.block
    finally:
        _current.reset(token)
    if active.refusal:  # the traced code caught it
        raise active.refusal
    prune(active.block, set())


def user_frame(frame: FrameType | None) -> FrameType | None:
    """The nearest frame that is not the compiler's or NumPy's."""
    while frame and frame.f_code.co_filename.startswith(_MACHINERY):
        frame = frame.f_back
    return frame


def calling_line() -> Line | None:
    return _line_of(user_frame(sys._getframe(1)))


def _line_of(frame: FrameType | None) -> Line | None:
    return Line(frame.f_code.co_filename, frame.f_lineno) if frame else None


def is_library(file: str) -> bool:
    installed = map(sysconfig.get_path, ("stdlib", "purelib"))
    return file.startswith((str(Path(__file__).parents[1]), "<", *_MACHINERY, *installed))


def refuse(cause: str) -> Any:
    active = _current.get()
    error = TraceError(cause, active.origin.line if active and active.origin else calling_line())
    if active:
        active.refusal = error
    raise error
