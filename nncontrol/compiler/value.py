"""The stand-in for an array during a trace, and the primitive operations on it."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from nncontrol.compiler.callers import is_type_test, is_user
from nncontrol.compiler.intervals import Interval
from nncontrol.compiler.program import DTYPES, MATH, Array, Kind, Name, Node, Parameter, Shape, Variable
from nncontrol.compiler.recorder import recorder, refuse

# What each NumPy function does to traced values; nncontrol.compiler.operations fills it.
OPERATIONS: dict[Any, Callable[..., Array]] = {}
METHODS = (*MATH, "all", "any", "clip", "dot", "max", "mean", "min", "ravel", "squeeze", "sum", "transpose")
# Those that give a view of their first argument where they can. All others give a new array.
VIEWING = (np.reshape, np.ravel, np.squeeze, np.transpose, np.atleast_1d, np.atleast_2d, np.broadcast_to)
KINDS: tuple[Kind, ...] = ("bool", "int", "real")  # each converts to those after it
UNKNOWN_PLACE = -1
CHOSEN_PLACE = "a signal cannot choose where to assign; write np.where"
Axis = tuple[int, int, int | None]


class NoLengthError(AttributeError, TypeError):
    """Both hasattr(x, "__len__") and len(x) must take it as they do for a NumPy number."""


class Value(NDArrayOperatorsMixin):
    """As in NumPy, a slice of an array is a view: a change made through either shows in the other."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._base: tuple[Value, Node, Callable[[Any], Any]] | None = None
        self._lent: list[tuple[Value, np.ndarray, np.ndarray]] = []  # a view, np.asarray of it, and what that held

    @property
    def node(self) -> Node:
        if self._base and self._base[0].node is not self._base[1]:
            base, _, select = self._base
            self._node, self._base = select(base).node, (base, base.node, select)
        for _, array, held in self._lent:
            if array.tobytes() != held.tobytes():
                refuse("this array was changed through np.asarray; change the array itself, or take np.copy of it")
        return self._node

    def _selected(self, result: "Value", select: Callable[[Any], Any]) -> "Value":
        result = result.copy()
        if result.shape and self.shape:
            result._base = self, self.node, select
        return result

    def _places(self) -> np.ndarray:
        """Where each element lies in the array that owns it, with the strides that NumPy's view would have."""
        return self._base[2](self._base[0]._places()) if self._base else np.arange(self.size).reshape(self.shape)

    def _owner(self) -> "Value":
        return self._base[0]._owner() if self._base else self

    def _overwrite(self, select: Callable[[Any], Any], item: Array) -> None:
        """Set the elements that `select` picks."""
        owner, places = self._owner(), np.asarray(select(self._places()))
        if owner.node.op == "load":
            refuse("this array cannot be changed in place; build a new one with np.where or np.concatenate")
        if (places == UNKNOWN_PLACE).any():
            refuse(CHOSEN_PLACE)
        elements = broadcast(cast(lift(item), self.kind), places.shape).flatten()
        new = dict(zip(places.ravel().tolist(), elements, strict=True))
        owner._become(lift([new.get(i, old) for i, old in enumerate(owner.flatten())]).reshape(owner.shape))

    def _become(self, other: "Value") -> None:
        self._node = other.node
        for part, array, held in self._lent:
            array[...] = held[...] = part._elements()

    def _elements(self) -> np.ndarray:
        return np.fromiter(self.flatten(), object, self.size).reshape(self.shape)

    def _as_array(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """NumPy would give the same array, so this array of objects is watched, and kept up to date."""
        array = np.asarray(self._elements(), dtype)
        if not copy:
            self._owner()._lent.append((self, array, array.copy()))
        return array

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What isinstance() asks. A single number may be a float or an array in NumPy, depending on what made it."""
        if not is_type_test(sys._getframe(1)):
            return Value
        return np.ndarray if self.shape else refuse("a signal's type is not known when compiling; test np.ndim(x) == 0")

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(DTYPES[self.kind])

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.node.size

    @property
    def kind(self) -> Kind:
        return self.node.kind

    @property
    def T(self) -> "Value":
        if self.ndim < 2:
            return self
        return self._selected(view(self, self.shape[::-1], ((0, 1, 1), (0, 1, 0))), lambda array: array.T)

    def copy(self) -> "Value":
        return Value(self.node)

    def __copy__(self) -> "Value":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Value":
        return self.copy()

    def flatten(self) -> "Value":
        return OPERATIONS[np.ravel](self).copy()

    def reshape(self, *shape: Any) -> "Value":
        return self.__array_function__(np.reshape, (), (self, shape[0] if len(shape) == 1 else shape), {})

    def astype(self, dtype: Any) -> "Value":
        return cast(self, exact_kind(dtype)).copy()

    def __getattr__(self, name: str) -> Any:
        if name == "__array__" and self.shape:
            return self._as_array
        if name in METHODS:
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        if hasattr(np.ndarray, name) and not name.startswith("_"):
            refuse(f".{name} cannot be compiled")
        raise AttributeError(name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Array:
        if ufunc not in OPERATIONS or method != "__call__" or options:
            refuse(f"np.{ufunc.__name__}{'' if method == '__call__' else '.' + method} cannot be compiled")
        result = OPERATIONS[ufunc](*inputs)
        return _assigned(out[0], result) if out else result.copy()

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Array:
        if function not in OPERATIONS:
            refuse(f"np.{function.__name__} cannot be compiled")
        result = OPERATIONS[function](*args, **kwargs)
        if function in VIEWING and isinstance(args[0], Value):

            def select(array: Array) -> Array:
                return function(array, *args[1:], **kwargs)

            if np.may_share_memory(places := args[0]._places(), select(places)):
                return args[0]._selected(result, select)
        return result.copy() if isinstance(result, Value) else result

    @property
    def __len__(self) -> Callable[[], int]:
        if not self.shape:
            raise NoLengthError("a single number has no length")
        return lambda: self.shape[0]

    def __iter__(self) -> Iterator["Value"]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> "Value":
        keys = key if isinstance(key, tuple) else (key,)
        if isinstance(keys[0], Value):
            if keys[0].shape and keys[1:]:
                refuse("an array of signals must be the only index")
            row = take(self, keys[0])
            row = row if keys[0].shape else self._selected(row, partial(_row, keys[0]))
            return row[keys[1:]] if keys[1:] else row
        if isinstance(key, list | np.ndarray):
            return join([self[int(i)][None] for i in np.arange(len(self))[key]], 0).copy()
        if self.node.op == "join" and self.ndim == 1 and type(key) is int:
            return _element_of_join(self.node, range(len(self))[key])
        return self._selected(_slice(self, keys), lambda array: array[key])

    def __setitem__(self, key: Any, item: Array) -> None:
        if any(isinstance(part, Value) for part in (key if isinstance(key, tuple) else (key,))):
            refuse(CHOSEN_PLACE)
        self._overwrite(lambda array: array[key], item)

    def __bool__(self) -> bool:
        if known(self) is not None:  # a parameter may decide the structure
            return bool(known(self))
        return refuse(
            "`if`, `and`, `or`, `min` and `max` need the value of a signal now; "
            "write np.where, &, |, np.minimum, np.maximum or np.clip (np.stack in place of np.array)"
        )

    def __float__(self) -> float:
        return refuse(
            "a signal is turned into a Python number here; "
            "write np.sin for math.sin and so on, and build arrays with np.stack"
        )

    def __index__(self) -> int:
        return int(self.__float__())

    def __hash__(self) -> int:
        if is_user(sys._getframe(1)):
            refuse("a signal cannot be looked up in a dict or a set; write np.where, or index an array")
        return id(self)


def _row(index: Value, array: Array) -> Array:
    return array[index] if isinstance(array, Value) else np.full(array.shape[1:], UNKNOWN_PLACE)


def _assigned(target: Any, result: Value) -> Array:
    """What `target += x` gives, having changed every alias of the target."""
    if isinstance(target, Value) and target.shape:
        if KINDS.index(result.kind) > KINDS.index(target.kind):
            refuse(f"an array of {target.dtype} cannot take {result.dtype} in place")
        if target._base:
            target._overwrite(lambda array: array, result)
        else:
            target._become(broadcast(convert(result, target.kind), target.shape))
        return target
    if isinstance(target, np.ndarray):
        if target.dtype.hasobject:
            target[...] = broadcast(result, target.shape)._elements()
            return target
        if target.dtype != np.float64:
            refuse(f"an array of {target.dtype} cannot take a signal in place; write a = a + b")
        target[...] = np.nan  # a real array cannot hold the result, so an alias of it must not pass for right
        return broadcast(convert(result, "real"), target.shape).copy()
    return result.copy()


def emit(
    op: str, args: Sequence[Value], shape: Shape, kind: Kind, detail: Any = None, interval: Interval | None = None
) -> Value:
    if 0 in shape and op != "constant":
        return constant(np.zeros(shape, DTYPES[kind]))
    return Value(recorder().emit(op, tuple(arg.node for arg in args), shape, kind, detail, interval))


def kind_of(dtype: np.dtype) -> Kind:
    kinds: dict[str, Kind] = {"f": "real", "i": "int", "u": "int", "b": "bool"}
    return kinds.get(dtype.kind) or refuse(f"expected real numbers, integers or booleans, not {dtype.name}")


def exact_kind(dtype: Any) -> Kind:
    """For a type that the user asks for. A shorter one would round or wrap at every operation."""
    if np.dtype(dtype) not in DTYPES.values():
        refuse(f"{np.dtype(dtype)} cannot be compiled; use float, int or bool, with np.clip or % to limit a value")
    return kind_of(np.dtype(dtype))


def constant(number: Any, interval: Interval | None = None, op: str = "constant") -> Value:
    if isinstance(number, np.ndarray) and type(number).__name__ in ("matrix", "MaskedArray"):
        refuse(f"a {type(number).__name__} has arithmetic of its own; use np.asarray of it, and @ for products")
    array = np.asarray(number)
    kind = kind_of(array.dtype)
    array = array.astype(DTYPES[kind])
    if kind == "real" and np.isnan(array).any():
        refuse("a constant here is NaN; if it is an array that was changed in place, build a new one instead")
    if interval is None:
        interval = (array.min().item(), array.max().item()) if array.size else (0, 0)
    return emit(op, (), array.shape, kind, array, interval)


def labelled(value: Value, text: str, parameter: Parameter | None = None) -> Value:
    """A constant with the name that it has in the C: a table's, or what follows that of a parameter."""
    value.node.names = (Name(parameter, text),)
    return value


def derived(number: Any, source: Value, text: str) -> Value:
    """A constant worked out from another. If that is a parameter, this is named after it."""
    name = next((name for name in source.node.names if isinstance(name.scope, Parameter)), None)
    result = constant(number)
    result.node.names = (name._replace(text=f"{name.text} {text}".strip()),) if name else ()
    return result


def lift(item: Array) -> Value:
    """`item` as a traced value: a number, an array, or a list that may hold traced values."""
    if isinstance(item, Value):
        return item
    if item is None:
        refuse("expected a number, not None; is a `return` missing?")
    if isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.dtype.hasobject):
        if not isinstance(item, list | tuple) and item.ndim == 0:
            return lift(item.item())
        if any(isinstance(part, Value | list | tuple | np.ndarray) for part in item):
            return join([lift(part)[None] for part in item], 0)
    return constant(item, op="literal" if isinstance(item, int | np.integer | np.bool_) else "constant")


def known(value: Value) -> Any:
    """The NumPy value of something that does not depend on any signal, or else None."""
    return value.node.detail if value.node.op in ("constant", "literal") else None


def convert(value: Value, kind: Kind) -> Value:
    if value.kind == kind:
        return value
    if kind == "bool":
        return OPERATIONS[np.not_equal](value, 0)
    if known(value) is not None and value.kind != "real":
        return constant(known(value).astype(DTYPES[kind]), op=value.node.op if kind == "int" else "constant")
    return emit("to_real" if kind == "real" else "to_integer", (value,), value.shape, kind)


def cast(value: Value, kind: Kind) -> Value:
    """As NumPy converts: a real number loses its fraction."""
    if (value.kind, kind) != ("real", "int"):
        return convert(value, kind)
    return convert(OPERATIONS[np.trunc](value), kind) if known(value) is None else constant(known(value).astype(int))


def promote(items: Sequence[Array], at_least: Kind = "bool") -> list[Value]:
    values = [lift(item) for item in items]
    kind = max([at_least, *(value.kind for value in values)], key=KINDS.index)
    return [convert(value, kind) for value in values]


def elementwise(op: str, values: Sequence[Value], kind: Kind | None = None, detail: Any = None) -> Value:
    shapes = {value.shape for value in values}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    return emit(op, values, shape, kind or values[-1].kind, detail)


def view(value: Value, shape: Shape, axes: tuple[Axis, ...]) -> Value:
    if shape == value.shape and axes == tuple((0, 1, axis) for axis in range(len(shape))):
        return value.copy()
    if known(value) is not None:
        part = " ".join(str(start) for start, _, _ in axes) if math.prod(shape) < value.size else ""
        return derived(viewed(known(value), shape, axes), value, part)
    return emit("view", (value,), shape, value.kind, axes)


def viewed(array: np.ndarray, shape: Shape, axes: tuple[Axis, ...]) -> np.ndarray:
    """What a view of a NumPy array holds."""
    grid = np.indices(shape)
    index = tuple(start if axis is None else start + step * grid[axis] for start, step, axis in axes)
    return np.broadcast_to(np.asarray(array)[index], shape)


def broadcast(value: Value, shape: Shape) -> Value:
    if value.shape == shape:
        return value
    if np.broadcast_shapes(value.shape, shape) != shape:
        refuse(f"a value of shape {value.shape} does not fit shape {shape}")
    extra = len(shape) - value.ndim
    return view(value, shape, tuple((0, 1, None if n == 1 else extra + i) for i, n in enumerate(value.shape)))


def join(parts: Sequence[Array], axis: int) -> Value:
    values = promote(parts)
    shape = np.concatenate([np.empty(value.shape, bool) for value in values], axis).shape
    values = [value for value in values if value.size] or values[:1]
    return values[0] if len(values) == 1 else emit("join", values, shape, values[0].kind, axis % len(shape))


def checked_index(index: Value, length: int, shape: Shape = ()) -> Value:
    if index.kind != "int" or index.shape != shape or index.node.low < 0 or index.node.high >= length:
        refuse(f"an index must be one integer that stays from 0 to {length - 1}; use % or np.clip")
    return index


def store(variable: Variable, value: Value, row: Array = None) -> None:
    if not variable.value.size:
        return
    rows = () if row is None else (checked_index(lift(row), len(variable.value)),)
    emit("store", (broadcast(value, variable.shape[len(rows) :]), *rows), (), "bool", variable)


def take(table: Value, index: Value) -> Value:
    """The row of `table` at each `index`, which is only known at run time."""
    if table.ndim == 1 and index.shape:
        checked_index(index, len(table), index.shape)
        return emit("take", (table, index), index.shape, table.kind)
    return emit("take", (table, checked_index(index, len(table))), table.shape[1:], table.kind)


def _slice(value: Value, keys: tuple[Any, ...]) -> Value:
    if any(isinstance(key, Value) for key in keys):
        refuse("only the first index of an array may be a signal")
    if any(isinstance(key, bool | np.bool_ | list | tuple) or getattr(key, "ndim", 0) for key in keys):
        refuse("a list or a mask must be the only index, and True and False are none")
    shape = np.broadcast_to(False, value.shape)[keys].shape  # NumPy checks the keys
    filler = [slice(None)] * (value.ndim - sum(key is not None and key is not ... for key in keys))
    at = next((i for i, key in enumerate(keys) if key is ...), len(keys))
    axes: list[Axis] = []
    result_axis = 0
    for key in (*keys[:at], *filler, *keys[at + 1 :]):
        if isinstance(key, slice):
            start, _, step = key.indices(value.shape[len(axes)])
            axes.append((start, step, result_axis))
        elif key is not None:
            axes.append((range(value.shape[len(axes)])[key], 1, None))
        result_axis += key is None or isinstance(key, slice)
    if not shape and value.node.op == "view" and not value.node.args[0].shape:
        return Value(value.node.args[0])
    return view(value, shape, tuple(axes))


def _element_of_join(node: Node, index: int) -> Value:
    for part in node.args:
        if index < part.size:
            break
        index -= part.size
    return Value(part)[index]
