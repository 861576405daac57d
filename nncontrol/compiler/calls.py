"""Watches the Python frames of a trace, so that the C can have the same functions and the same names."""

import inspect
import sys
from types import FrameType
from typing import Any

from nncontrol.compiler.program import Call, Name, Node, summary
from nncontrol.compiler.recorder import user_frame
from nncontrol.compiler.value import Value

HAS_DOCSTRING = getattr(inspect, "CO_HAS_DOCSTRING", -1)  # before Python 3.14, a docstring's place is always kept


class Frame:
    """A frame that is held keeps its locals after it has returned."""

    def __init__(self, frame: FrameType, parent: Call | None, blocks: dict[int, str]) -> None:
        code, owner = frame.f_code, frame.f_locals.get("self")
        is_method = code.co_argcount > 0 and code.co_varnames[0] == "self"
        is_function = (is_method or "<" not in code.co_qualname) and not code.co_flags & inspect.CO_GENERATOR
        self.call = Call(
            parent,
            code.co_name if is_function else "",
            type(owner).__name__ if is_method else "",
            blocks.get(id(owner), parent.block if parent else ""),
            summary(code.co_consts[0]) if code.co_consts and code.co_flags & HAS_DOCSTRING else "",
        )
        self.is_property = is_method and isinstance(getattr(type(owner), code.co_name, None), property)
        self.frame, self.line, self.instruction = frame, 0, 0
        self.named: set[Node] = set()
        self.latest: Node | None = None

    def look(self) -> None:
        """Once for each line, and each turn of a loop, since a local may be assigned again."""
        if self.frame.f_lineno != self.line or self.frame.f_lasti < self.instruction:
            self.name_locals()
        self.line, self.instruction = self.frame.f_lineno, self.frame.f_lasti

    def name_locals(self) -> None:
        for text, item in self.frame.f_locals.items():
            if type(item) is Value:
                self.name(item._node, text)
            elif fields := getattr(type(item), "__match_args__", ()):  # a named tuple or a dataclass
                parts = (
                    dict(zip(fields, item, strict=False))
                    if issubclass(type(item), tuple)
                    else getattr(item, "__dict__", {})
                )
                for field in fields:
                    if type(parts.get(field)) is Value:
                        self.name(parts[field]._node, field)

    def name(self, node: Node, text: str) -> None:
        if node not in self.named and text != "_":
            node.names += (Name(self.call, text, len(self.named)),)
            self.named.add(node)


class Calls:
    """Made by the function that runs the trace. `blocks` has the dotted name of each module, by its id."""

    def __init__(self, blocks: dict[int, str]) -> None:
        self.blocks, self.outside = blocks, user_frame(sys._getframe(1))
        self.frames: dict[Any, Frame] = {}

    def note(self, node: Node, frame: FrameType | None) -> None:
        if current := self._enter(frame):
            node.call, current.latest = current.call, node

    def finish(self) -> None:
        for frame in self.frames.values():
            frame.name_locals()
            if frame.is_property and frame.latest:
                frame.name(frame.latest, frame.call.function)

    def _enter(self, frame: FrameType | None) -> Frame | None:
        if frame is None or frame is self.outside:
            return None
        key = frame, frame.f_back  # a generator may be resumed from anywhere
        if key not in self.frames:
            parent = self._enter(user_frame(frame.f_back))
            self.frames[key] = Frame(frame, parent.call if parent else None, self.blocks)
        self.frames[key].look()
        return self.frames[key]
