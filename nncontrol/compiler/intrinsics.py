"""What compiled code needs and Numba has no word for: raw pointers, calls by address, and choices without a branch."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, njit, types

# Numba's own annotations describe these as seen from Python, not from compiled code.
intrinsic: Any = extending.intrinsic
_njit: Any = njit
Record = TypeVar("Record")

# Marks a function that only other compiled code calls; wrappers for Python would double its compile time.
# Do not pass one a literal loop count: Numba 0.68 optimises it again once inlined, and has got a count of 1 wrong.
part = _njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, _nrt=False)


def _address_as(result: Any) -> Any:
    @intrinsic
    def pointer(context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return result(types.int64), generate

    return pointer


float64s, float32s, int64s, int32s = (
    _address_as(types.CPointer(element)) for element in (types.float64, types.float32, types.int64, types.int32)
)


def record_at(struct: type[Record]) -> Callable[[int], Record]:
    """A function from an address to the ctypes struct that lies there."""
    return _address_as(from_dtype(np.dtype(struct)))


@intrinsic
def call(context: Any, function: Any, memory: Any) -> Any:
    """Call `int64 function(int64 memory)`. Unlike passing a jitted function, this lets the caller be cached."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        int64 = ir.IntType(64)
        return builder.call(builder.inttoptr(args[0], ir.FunctionType(int64, [int64]).as_pointer()), [args[1]])

    return types.int64(types.int64, types.int64), generate


@intrinsic
def where(context: Any, condition: Any, a: Any, b: Any) -> Any:
    result = context.unify_types(types.unliteral(a), types.unliteral(b))
    return result(types.boolean, result, result), lambda context, builder, signature, args: builder.select(*args)


def _limit(comparison: str, either_nan: bool = False) -> Any:
    @intrinsic
    def limit(context: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = builder.fcmp_ordered if isinstance(result, types.Float) else builder.icmp_signed
            takes_b = compare(comparison, args[1], args[0])  # a NaN in `a` survives
            if either_nan:
                takes_b = builder.or_(takes_b, builder.fcmp_unordered("uno", args[1], args[1]))
            return builder.select(takes_b, args[1], args[0])

        result = context.unify_types(types.unliteral(a), types.unliteral(b))
        return result(result, result), generate

    return limit


minimum, maximum = _limit("<"), _limit(">")
numpy_minimum, numpy_maximum = _limit("<", either_nan=True), _limit(">", either_nan=True)
