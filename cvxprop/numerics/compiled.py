"""What the Numba kernels are built from: a SIMD vector of classes.

Every kernel works on row-major blocks with a row per node and a column, or *lane*, per class. It
is fast because a whole row stays in vector registers, which needs the width at compile time.
So kernels take `lanes`, a tuple whose *length* is the width: Numba compiles once per length.

    total = zeros(block, lanes)
    total = total + 0.5 * load(block, row, lanes, 0)     # +, -, *, abs and max act lane by lane
    store(block, row, total, 0)
    return (total,)                                      # which `returned` reads

Importing this module imports Numba, so only large problems do.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    box,
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

_CACHE_LINE = 64
_MOST_OCTAVES = 48
_INDEX = ir.IntType(32)


def aligned_zeros(rows: int, width: int, dtype: Any = np.float32) -> np.ndarray:
    """A block that starts on a cache line, so that a row touches as few lines as it can."""
    size = rows * width * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, dtype=np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(rows, width)


def unsigned(indices: np.ndarray) -> np.ndarray:
    """Indices as uint32, which spares Numba its test for negative ones."""
    view = indices.view(np.uint32) if indices.dtype == np.int32 else indices.astype(np.uint32)
    view.flags.writeable = False  # one type for all callers, so one compilation
    return view


def padded_width(width: int) -> int:
    """The least width from this one whose rows load and store in few instructions."""
    return width if width <= 2 else -(-width // 4) * 4


def register_width(width: int) -> int:
    """The same for rows that are read at random, which should not straddle a cache line."""
    return 16 if padded_width(width) == 12 else padded_width(width)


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
    """The pointer to `block[row, column]` as a vector; `values` holds those three.

    A column of None says that the vector is a whole row, which spares a multiplication.
    """
    array = context.make_array(block)(context, builder, values[0])
    if isinstance(values[2].type, ir.IntType):
        place = builder.add(
            builder.mul(values[1], builder.extract_value(array.shape, 1)), values[2]
        )
    else:
        place = builder.mul(values[1], values[1].type(vector.width))
    element = builder.gep(array.data, [place])
    return builder.bitcast(element, _in_memory(context, vector).as_pointer())


def _column_type(column: Any) -> Any:
    return column if column is types.none else types.intp


def _in_memory(context: Any, vector: _Vector) -> Any:
    return ir.VectorType(context.get_value_type(vector.dtype), vector.width)


def _picks(lanes: Sequence[int]) -> Any:
    return ir.VectorType(_INDEX, len(lanes))(list(lanes))


def _resize(builder: Any, value: Any, length: int) -> Any:
    """Cut the vector short, or pad it with zeros."""
    picks = [min(lane, value.type.count) for lane in range(length)]
    return builder.shuffle_vector(value, value.type(None), _picks(picks))


def _loaded(context: Any, builder: Any, block: Any, values: Any, vector: _Vector) -> Any:
    pointer = _address(context, builder, block, values, vector)
    value = builder.load(pointer, align=4, typ=_in_memory(context, vector))
    return _resize(builder, value, vector.padded)


@intrinsic
def load(_: Any, block: Any, row: Any, lanes: Any, column: Any) -> Any:
    """`block[row, column : column + len(lanes)]`."""
    vector = _Vector(block.dtype, len(lanes))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _loaded(context, builder, block, (args[0], args[1], args[3]), vector)

    return vector(block, types.intp, lanes, _column_type(column)), build


@intrinsic
def row_of(_: Any, block: Any, row: Any, lanes: Any) -> Any:
    """`block[row]`, or its only row."""
    vector = _Vector(block.dtype, len(lanes))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = builder.extract_value(context.make_array(block)(context, builder, args[0]).shape, 0)
        at = builder.select(builder.icmp_signed(">", rows, rows.type(1)), args[1], rows.type(0))
        return _loaded(context, builder, block, (args[0], at, context.get_dummy_value()), vector)

    return vector(block, types.intp, lanes), build


@intrinsic
def store(_: Any, block: Any, row: Any, vector: Any, column: Any) -> Any:
    """`block[row, column : column + width] = vector`."""
    if block.dtype != vector.dtype:
        return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _address(context, builder, block, (args[0], args[1], args[3]), vector)
        builder.store(_resize(builder, args[2], vector.width), pointer, align=4)

    return types.void(block, types.intp, vector, _column_type(column)), build


@intrinsic
def prefetch(_: Any, block: Any, row: Any) -> Any:
    """Start to bring a row into the cache."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, byte = _Vector(block.dtype, 1), ir.IntType(8).as_pointer()
        pointer = _address(context, builder, block, (*args, args[1].type(0)), vector)
        kind = ir.FunctionType(ir.VoidType(), [byte, _INDEX, _INDEX, _INDEX])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        builder.call(hint, [builder.bitcast(pointer, byte), _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(block, types.intp), build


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


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _fold(vector: _Vector, combine: Callable[..., Any]) -> Any:
    """The signature and the code of an intrinsic that combines the lanes, and the zeros after."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _resize(builder, _resize(builder, args[0], vector.width), vector.padded)
        while (count := value.type.count // 2) > 0:
            picks = (_picks(range(i, i + count)) for i in (0, count))
            value = combine(builder, *(builder.shuffle_vector(value, value, p) for p in picks))
        return builder.extract_element(value, _INDEX(0))

    return vector.dtype(vector), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return _fold(vector, ir.IRBuilder.fadd)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest of the lanes, none of which is negative."""
    return _fold(vector, _larger)


@intrinsic
def positive(_: Any, vector: Any) -> Any:
    """1 in the lanes that are above 0, and 0 in the others."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.uitofp(builder.fcmp_ordered(">", args[0], args[0].type(None)), args[0].type)

    return vector(vector), build


def apply(function: Any, points: Any, zero: Any) -> Any:
    """`function.apply(points, zero)`, for a NamedTuple with such a method."""
    raise NotImplementedError


@overload(apply, jit_options={"error_model": "numpy"}, strict=False)
def _apply(function: Any, points: Any, zero: Any) -> Any:
    return function.instance_class.apply


def interpolation_table(
    inputs: np.ndarray, outputs: np.ndarray, bits: int, number: Any
) -> tuple[np.ndarray, float, int, int]:
    """`np.interp` between these corners, as the arguments of `interpolate`.

    The exponent and the leading `bits` of a float number the cells of a grid that is ever finer
    towards zero. So a cell is looked up and not searched for.
    """
    sizes = np.abs(inputs)
    top = np.frexp(sizes.max())[1] + 1
    octaves = min(
        top - np.frexp(sizes.min(where=sizes > 0, initial=sizes.max()))[1] + 2, _MOST_OCTAVES
    )
    offset, integer = number(2.0 ** (top - octaves)), f"i{np.dtype(number).itemsize}"
    shift = int(np.finfo(number).nmant) - bits
    first = int(offset.view(integer)) >> shift
    grid = ((first + np.arange((octaves << bits) + 1)) << shift).astype(integer).view(number)
    lines = np.empty((len(grid) - 1, 2, 2), number)
    for side, sign in enumerate((1, -1)):
        points = sign * (grid.astype(float) - offset)
        values = np.interp(points, inputs, outputs)
        lines[:, side, 1] = slopes = np.diff(values) / np.diff(points)
        lines[:, side, 0] = values[:-1] - slopes * points[:-1]
    return lines.reshape(-1, 2), offset, shift, first


@intrinsic
def interpolate(_: Any, lines: Any, vector: Any, offset: Any, shift: Any, first: Any) -> Any:
    """The function of an `interpolation_table`, in each lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table, points = context.make_array(lines)(context, builder, args[0]), args[1]
        integer = ir.IntType(vector.dtype.bitwidth)
        integers = ir.VectorType(integer, vector.padded)

        def every(value: Any) -> Any:
            first_lane = builder.insert_element(
                integers(None), builder.trunc(value, integer), _INDEX(0)
            )
            return builder.shuffle_vector(
                first_lane, first_lane, ir.VectorType(_INDEX, vector.padded)(None)
            )

        raw, sign_bit = builder.bitcast(points, integers), integer.width - 1
        sizes = builder.bitcast(builder.and_(raw, integers((1 << sign_bit) - 1)), points.type)
        sizes = builder.fadd(sizes, _broadcast(context, builder, args[2], offset, vector))
        cells = builder.lshr(builder.bitcast(sizes, integers), every(args[3]))
        cells = builder.shl(builder.sub(cells, every(args[4])), integers(1))
        rows = builder.extract_value(table.shape, 0)
        last = every(builder.sub(rows, rows.type(2)))
        cells = builder.select(builder.icmp_unsigned("<", cells, last), cells, last)
        cells = builder.or_(cells, builder.lshr(raw, integers(sign_bit)))
        pair = ir.VectorType(points.type.element, 2)
        pairs, parts = builder.bitcast(table.data, pair.as_pointer()), []
        for lane in map(_INDEX, range(vector.padded)):
            row = builder.zext(builder.extract_element(cells, lane), rows.type)
            parts.append(builder.load(builder.gep(pairs, [row]), align=4, typ=pair))
        while len(parts) > 1:  # end to end, so that a line's two numbers move as one
            both = _picks(range(2 * parts[0].type.count))
            parts = [
                builder.shuffle_vector(*parts[i : i + 2], both) for i in range(0, len(parts), 2)
            ]
        levels, slopes = (
            builder.shuffle_vector(parts[0], parts[0], _picks(range(i, 2 * vector.padded, 2)))
            for i in range(2)
        )
        return builder.fadd(levels, builder.fmul(slopes, points, flags=_FUSED), flags=_FUSED)

    return vector(lines, vector, offset, types.intp, types.intp), build


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    if isinstance(kind, _Vector):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(empty, scalar, _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INDEX, vector.padded)(None))


def _define(function: Any, instruction: Callable[..., Any]) -> None:
    """Teach Numba a binary function of vectors; a scalar operand stands for every lane.

    An `overload` would be shorter, but is compiled on its own for each pair of types.
    """

    @type_callable(function)
    def result_type(_: Any) -> Any:
        return lambda left, right: next((t for t in (left, right) if isinstance(t, _Vector)), None)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs, vector = zip(args, signature.args, strict=True), signature.return_type
        return instruction(builder, *(_broadcast(context, builder, *p, vector) for p in pairs))

    for operands in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(function, *operands)(build)


_FUSED = ("contract",)  # lets a * b + c become one instruction, and reorders nothing
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(max, _larger)
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@type_callable(abs)
def _absolute_type(_: Any) -> Any:
    return lambda value: value if isinstance(value, _Vector) else None


@lower_builtin(abs, _Vector)
def _absolute(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _larger(builder, args[0], builder.fsub(args[0].type(None), args[0]))


@box(_Vector)
def _as_bytes(vector: _Vector, value: Any, boxer: Any) -> Any:
    place = cgutils.alloca_once_value(boxer.builder, value)
    size = boxer.pyapi.py_ssize_t(vector.width * vector.dtype.bitwidth // 8)
    return boxer.pyapi.bytes_from_string_and_size(
        boxer.builder.bitcast(place, cgutils.voidptr_t), size
    )


def returned(parts: list[tuple[bytes, ...]], dtype: Any) -> np.ndarray:
    """The tuples of vectors that some calls of a kernel gave, by call, by vector and by lane."""
    joined = b"".join(chain.from_iterable(parts))
    return np.frombuffer(joined, dtype).reshape(len(parts), len(parts[0]), -1)
