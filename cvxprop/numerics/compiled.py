"""What the Numba kernels are built from: a decorator, and a SIMD vector of classes.

Every kernel works on row-major blocks with a row per node and a column, or *lane*, per class. It
is fast because a whole row stays in vector registers, which needs the width at compile time.
So kernels take `lanes`, a tuple whose *length* is the width: Numba compiles once per length.

    total = zeros(block, lanes)
    total = total + 0.5 * load(block, row, lanes, 0)     # +, -, *, abs and max act lane by lane
    store(block, row, total, 0)

Importing this module imports Numba, so only large problems do.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, overload, register_model

_CACHE_LINE = 64
_INDEX = ir.IntType(32)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and cache on disk where that is possible."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no writable folder for the cache
        return numba.njit(**options)(function)


def helper(function: Callable[..., Any]) -> Any:
    """A piece of a kernel, compiled into its callers."""
    return numba.njit(inline="always", error_model="numpy")(function)


def aligned_zeros(rows: int, width: int, dtype: type = np.float32) -> np.ndarray:
    """A block that starts on a cache line, so that a row touches as few lines as it can."""
    size = rows * width * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, dtype=np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(rows, width)


class _Vector(types.Type):
    def __init__(self, dtype: types.Float, width: int) -> None:
        self.dtype, self.width = dtype, width
        # LLVM keeps a vector in registers only if its length is a power of two. The rest are 0.
        self.padded = 1 << (width - 1).bit_length()
        super().__init__(name=f"vector({dtype} x {width})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.padded))


def _address(context: Any, builder: Any, block: Any, values: Any, vector: _Vector) -> Any:
    """The pointer to `block[row, column]` as a vector; `values` holds those three."""
    array = context.make_array(block)(context, builder, values[0])
    row_start = builder.mul(values[1], builder.extract_value(array.shape, 1))
    element = builder.gep(array.data, [builder.add(row_start, values[2])])
    return builder.bitcast(element, _in_memory(context, vector).as_pointer())


def _in_memory(context: Any, vector: _Vector) -> Any:
    return ir.VectorType(context.get_value_type(vector.dtype), vector.width)


def _resize(builder: Any, value: Any, length: int) -> Any:
    """Cut the vector short, or pad it with zeros."""
    picks = [min(lane, value.type.count) for lane in range(length)]
    return builder.shuffle_vector(value, value.type(None), ir.VectorType(_INDEX, length)(picks))


@intrinsic
def load(_: Any, block: Any, row: Any, lanes: Any, column: Any) -> Any:
    """`block[row, column : column + len(lanes)]`."""
    vector = _Vector(block.dtype, len(lanes))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _address(context, builder, block, (args[0], args[1], args[3]), vector)
        value = builder.load(pointer, align=4, typ=_in_memory(context, vector))
        return _resize(builder, value, vector.padded)

    return vector(block, types.intp, lanes, types.intp), build


@intrinsic
def store(_: Any, block: Any, row: Any, vector: Any, column: Any) -> Any:
    """`block[row, column : column + width] = vector`."""
    if block.dtype != vector.dtype:
        return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _address(context, builder, block, (args[0], args[1], args[3]), vector)
        builder.store(_resize(builder, args[2], vector.width), pointer, align=4)

    return types.void(block, types.intp, vector, types.intp), build


@intrinsic
def zeros(_: Any, block: Any, lanes: Any) -> Any:
    """A vector of zeros of the block's type."""
    vector = _Vector(block.dtype, len(lanes))
    return vector(block, lanes), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def any_greater(_: Any, left: Any, right: Any) -> Any:
    """Whether `left > right` in any lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        greater = _resize(builder, builder.fcmp_ordered(">", *args), left.width)
        bits = builder.bitcast(greater, ir.IntType(left.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(left, right), build


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    if isinstance(kind, _Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(empty, scalar, _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INDEX, vector.padded)(None))


def _define(function: Any, instruction: Callable[..., Any]) -> None:
    """Teach Numba a binary function of vectors; a scalar operand stands for every lane."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, _Vector) else right

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(args, signature.args, strict=True)
            return instruction(builder, *(_broadcast(context, builder, *p, vector) for p in pairs))

        return vector(left, right), build

    @overload(function)
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        if isinstance(left, _Vector) or isinstance(right, _Vector):
            return lambda left, right: apply(left, right)
        return None


_FUSED = ("contract",)  # lets a * b + c become one instruction, and reorders nothing
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@overload(abs)
def _absolute(value):  # type: ignore[no-untyped-def]
    return (lambda value: max(value, 0 - value)) if isinstance(value, _Vector) else None
