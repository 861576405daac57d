"""Objects with declared state, whose methods run as plain NumPy or are traced to a program."""

import math
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from nncontrol.compiler.agreement import require_agreement
from nncontrol.compiler.calls import Calls
from nncontrol.compiler.fingerprint import fingerprint
from nncontrol.compiler.program import (
    DTYPES,
    Array,
    Block,
    Line,
    Parameter,
    Program,
    Role,
    TraceError,
    Variable,
    summary,
    walk,
)
from nncontrol.compiler.recorder import MAX_ELEMENTS, calling_line, is_library, is_tracing, recorder, recording, refuse
from nncontrol.compiler.value import constant, convert, emit, labelled, lift, store
from nncontrol.errors import InputError

KEEP_STATE = "declare it with state(), or use a Ring for a history and Random for random numbers"


def declare(initial: Array, bound: float, bits: int, role: Role) -> Any:
    if not bound > 0 or bits not in (8, 16, 32):
        refuse(f"a bound must be positive and bits 8, 16 or 32, not {bound} and {bits}")
    value = np.asarray(initial, float)
    if value.size > MAX_ELEMENTS or value.ndim > 2:
        refuse(f"state has at most two dimensions and {MAX_ELEMENTS:,} elements, not shape {value.shape}")
    if bound < math.inf and np.count_nonzero(np.abs(value) <= bound) < value.size:
        refuse(f"the initial value reaches {np.abs(value).max():g}, beyond its bound of {bound:g}")
    return Variable(value.copy(), "real", role, -float(bound), float(bound), bits, line=calling_line())


def state(initial: Array, bound: float = math.inf, *, bits: int = 32) -> Any:
    """Real numbers kept between calls. They saturate at ±`bound` when written; fixed point needs a finite one."""
    return declare(initial, bound, bits, "state")


def weights(initial: Array, bound: float = math.inf, *, bits: int = 32) -> Any:
    """State that learning writes and the control step only reads."""
    return declare(initial, bound, bits, "weights")


def sample(initial: Array, bound: float = math.inf, *, bits: int = 32) -> Any:
    """State that the control step writes for learning to read."""
    return declare(initial, bound, bits, "sample")


def scratch(initial: Array, bound: float = math.inf, *, bits: int = 32) -> Any:
    """State that takes no room between calls: it carries values out of when() and around repeat()."""
    return declare(initial, bound, bits, "scratch")


def counter(modulus: int, initial: int = 0, *, role: Role = "state") -> Any:
    """An integer from 0 to modulus - 1 that wraps when written."""
    if not 0 <= initial < modulus <= 2**31:
        refuse(f"a counter needs 0 <= initial < modulus <= 2**31, not {initial} and {modulus}")
    return Variable(np.array(initial, np.int64), "int", role, 0, int(modulus) - 1, line=calling_line())


def flag(initial: Array = False, *, role: Role = "state") -> Any:
    """A boolean, or a vector of them, kept between calls."""
    return Variable(np.array(initial), "bool", role, 0, 1, line=calling_line())


def parameter(value: Array, physical: str | None = None, *, bits: int = 32) -> Any:
    """A gain or a limit that keeps its name in the C, where `physical` says what it is in the user's units.

    With `bits=16`, fixed point keeps 15 significant bits of it, which makes a product with it cheap.
    """
    array = np.array(value, float)
    if bits not in (16, 32) or array.ndim > 2 or np.isnan(array).any():
        refuse(f"a parameter is a number, a vector or a matrix of 16 or 32 bits, not {value} of {bits}")
    return Parameter(array, physical, bits)


def _read_parameter(declared: Parameter) -> Array:
    return labelled(constant(declared.value), "", declared) if is_tracing() else declared.value.copy()[()]


def read(variable: Variable) -> Array:
    if is_tracing() and variable in recorder().variables:  # what belongs to another module is a constant here
        return emit("load", (), variable.shape, variable.kind, variable, (variable.low, variable.high))
    return variable.value.copy()[()]


def write(variable: Variable, item: Array, row: Array = None) -> None:
    """Store `item` in a variable, or in one row of it."""
    if not is_tracing():
        item = np.asarray(item, DTYPES[variable.kind])
        if variable.kind == "real" and variable.high < math.inf:
            item = np.clip(item, variable.low, variable.high)
        variable.value[... if row is None else row] = item % (variable.high + 1) if _wraps(variable) else item
        return
    if variable not in recorder().variables:
        refuse("only state that is kept in an attribute, directly or in a list of modules, can be written")
    value = lift(item)
    if value.kind == "real" != variable.kind:
        refuse("a counter or a flag cannot hold a real number; use to_integer() or a comparison")
    value = convert(value, variable.kind)
    store(variable, value % (variable.high + 1) if _wraps(variable) else value, row)


def _wraps(variable: Variable) -> bool:
    return variable.kind == "int" and variable.role not in ("input", "output")


class Module:
    """Assign `state(...)` or another declaration to an attribute once; from then on it reads and writes as an array.

    Modules nest, directly or in lists.
    """

    def __getattribute__(self, name: str) -> Any:
        item = object.__getattribute__(self, name)
        kind = type(item)
        return read(item) if kind is Variable else _read_parameter(item) if kind is Parameter else item

    def __setattr__(self, name: str, item: Any) -> None:
        declared = object.__getattribute__(self, "__dict__").get(name)
        if type(declared) is Variable and type(item) is not Variable:
            write(declared, item)
        elif type(declared) is Parameter and is_tracing():
            refuse(f"self.{name} is a parameter, which cannot be written; declare it with state() if it changes")
        elif type(declared) is Parameter and type(item) is not Parameter:  # whose physical value is then unknown
            setattr(self, name, parameter(item, bits=declared.bits))
        elif is_tracing():
            refuse(f"self.{name} changes here, so declare it beforehand with state(initial, bound)")
        else:
            if type(item) is Parameter:
                item.line = calling_line()  # whose comment describes it
            object.__setattr__(self, name, item)


_TRACED = (Variable, Module)


def members(module: Module) -> dict[str, Any]:
    """Every variable and module inside `module`, once each, by its dotted name."""
    found: dict[str, Any] = {}
    _collect(module, "", found, {id(module)})
    return found


def _collect(module: Module, prefix: str, found: dict[str, Any], seen: set[int]) -> None:
    for attribute, held in vars(module).items():
        items = held if issubclass(type(held), (list, tuple)) else (held,)
        for i, item in enumerate(items):
            if issubclass(type(item), _TRACED) and id(item) not in seen:
                name = f"{prefix}{attribute}.{i}" if len(items) > 1 else prefix + attribute
                seen.add(id(item))
                found[name] = item
                if type(item) is not Variable:
                    _collect(item, f"{name}.", found, seen)


def variables(module: Module) -> dict[str, Variable]:
    return {name: item for name, item in members(module).items() if type(item) is Variable}


def trace(module: Module, functions: Mapping[str, Callable[[], object]], *, is_repeatable: bool = False) -> Program:
    """Record what each function does to the module's variables: twice, unless it is known to do the same each time."""
    held = members(module)
    declared = {name: item for name, item in held.items() if type(item) is Variable}
    for name, variable in declared.items():
        variable.name = name
    modules = {"": module} | {name: item for name, item in held.items() if name not in declared}
    program = Program(list(declared.values()), {}, parameters=list(_parameters(modules)))
    program.blocks = {name: (type(item).__name__, _summary(type(item))) for name, item in modules.items()}
    hidden = _undeclared_state(module)
    for name, function in functions.items():
        blocks, calls = [], Calls({id(item): name for name, item in modules.items()})
        for watch in (calls.note,) if is_repeatable else (None, calls.note):
            with recording(set(program.variables), watch) as block:
                call_user_code(function)
            blocks.append(block)
            for attribute, now in _undeclared_state(module).items():
                if now != hidden.get(attribute):
                    raise TraceError(f"{name}() changes {attribute}, which compiled code would not; {KEEP_STATE}")
        calls.finish()
        _check_repeatable(blocks[0], block)
        _check_scratch(block, set())
        program.functions[name] = block
    kinds = (type(item) for item in (module, *held.values()))
    if own := next((kind for kind in kinds if not kind.__module__.startswith("nncontrol.")), None):
        require_agreement(program, functions, own.__name__)
    return program


def _summary(kind: type) -> str:
    """A dataclass with no docstring is given its signature for one."""
    return "" if summary(kind.__doc__).startswith(f"{kind.__name__}(") else summary(kind.__doc__)


def _parameters(modules: dict[str, Module]) -> Iterator[Parameter]:
    for block, module in modules.items():
        for attribute, item in vars(module).items():
            if type(item) is Parameter:
                item.name = f"{block}.{attribute}".lstrip(".")
                yield item


def _undeclared_state(module: Module) -> dict[str, bytes | None]:
    """Whatever the modules hold that could change in place, unseen by the trace."""
    holders = [module, *(item for item in members(module).values() if isinstance(item, Module))]
    return {
        f"{type(holder).__name__}.{name}": fingerprint(item, lambda part: () if isinstance(part, _TRACED) else None)
        for holder in holders
        for name, item in vars(holder).items()
        if not isinstance(item, (*_TRACED, Parameter, float, int, str))
    }


def _check_repeatable(first: Block, second: Block) -> None:
    for one, other in zip(walk(first), walk(second), strict=False):
        differs = (
            one.op in ("constant", "literal") and one.op == other.op and one.detail.tobytes() != other.detail.tobytes()
        )
        if differs or one.op != other.op:
            raise TraceError(
                f"this differs from call to call, but would be compiled as it is now; {KEEP_STATE}", one.line
            )


def _check_scratch(block: Block, written: set[Variable]) -> set[Variable]:
    """Returns what is certain to have been written once the block has run."""
    for node in block:
        if node.op == "load" and node.detail.role == "scratch" and node.detail not in written:
            raise TraceError(f"{node.detail.name} is scratch, so each call must write it before reading it", node.line)
        if node.op == "store" and len(node.args) == 1:
            written = written | {node.detail}
        elif node.blocks:
            written = set.intersection(*(_check_scratch(inner, written) for inner in node.blocks))
    return written


def call_user_code(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `function`, and turn whatever it raises into an error that points at the user's line."""
    try:
        return function(*args, **kwargs)
    except InputError:
        raise
    except Exception as error:
        if isinstance(error.__cause__ or error.__context__, TraceError):  # NumPy wraps what an element raises
            raise error.__cause__ or error.__context__ or error from None
        frames = [Line(frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append(Line(error.filename or "", error.lineno or 0))
        own = [line for line in frames if not is_library(line.file)]
        cause = error.msg if isinstance(error, SyntaxError) else error
        raise TraceError(f"{type(error).__name__}: {cause}", (own or frames)[-1]) from error
