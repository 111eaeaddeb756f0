"""Explicit SIMD for the linear models' kernels: a Numba type that holds eight float64 lanes.

LLVM's auto-vectoriser spends more on entering and leaving a loop over 50 columns than inside it. With this
type a kernel says exactly what stays in registers. Importing this module imports Numba.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from downslope.models.jit.vector_ir import INDEX, Value, broadcast, intrinsic, shuffle, transpose

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("downslope.Lanes")


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_lanes = _Lanes()


def _pointer(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """The address of array[row, column], as that of a vector of the array's type."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    indices = [context.cast(builder, values[at], kinds[at], types.intp) for at in (1, 2)]
    item = cgutils.get_item_pointer(context, builder, kinds[0], array, indices)
    return builder.bitcast(item, ir.VectorType(context.get_data_type(kinds[0].dtype), LANES).as_pointer())


def _load(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    vector, dtype = builder.load(_pointer(context, builder, kinds, values), align=1), kinds[0].dtype
    if isinstance(dtype, types.Integer):
        return (builder.sitofp if dtype in types.signed_domain else builder.uitofp)(vector, _VECTOR)
    return vector if dtype == types.float64 else builder.fpext(vector, _VECTOR)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + 8] as float64. The row's numbers must lie side by side."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _load(context, builder, signature.args, values)

    return _lanes(array, row, column), build


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """array[row, column : column + 8] = lanes, for a float64 array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _pointer(context, builder, signature.args, values), align=1)

    return types.void(array, row, column, lanes), build


@intrinsic
def turn(_: Any, array: Any, row: Any, column: Any, tile: Any, at: Any) -> Any:
    """Transpose: copy the 8 × 8 square at (row, column) of a column-major array to `tile[at, column]`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, (source, top, left, target, place) = signature.args, values

        def plus(value: Any, more: int) -> Any:
            return builder.add(value, value.type(more))

        vectors = [_load(context, builder, kinds, (source, top, plus(left, k))) for k in range(LANES)]
        for k, vector in enumerate(transpose(builder, vectors)):
            address = _pointer(context, builder, (*kinds[3:], kinds[2]), (target, plus(place, k), left))
            builder.store(vector, address, align=1)

    return types.void(array, row, column, tile, at), build


@intrinsic
def prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Start to fetch a cell from memory. It may lie outside the array: a prefetch never faults."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_pointer(context, builder, signature.args, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INDEX, INDEX, INDEX])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, INDEX(0), INDEX(3), INDEX(1)])

    return types.void(array, row, column), build


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """Broadcast a number to every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return broadcast(builder, values[0], LANES)

    return _lanes(types.float64), build


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum over the lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        for half in (4, 2, 1):
            halves = (shuffle(builder, vector, range(first, first + half)) for first in (0, half))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, INDEX(0))

    return types.float64(lanes), build


@intrinsic
def if_missing(_: Any, tested: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where `tested` is NaN."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_unordered("uno", values[0], values[0]), values[1], values[2])

    return _lanes(tested, chosen, otherwise), build


def _lane_by_lane(operation: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, one: Any, other: Any) -> Any:
        return _lanes(one, other), lambda context, builder, signature, values: operation(builder, *values)

    return intrinsic(typed)


def _define(symbol: Any) -> None:
    work = _lane_by_lane(lambda builder, one, other: symbol(Value(builder, one), Value(builder, other)).ir)

    @overload(symbol)
    def typed(one, other):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's.
        return (lambda one, other: work(one, other)) if one == other == _lanes else None


# Where the first is NaN, these two give the second.
lesser = _lane_by_lane(lambda builder, *both: builder.select(builder.fcmp_ordered("<", *both), *both))
greater = _lane_by_lane(lambda builder, *both: builder.select(builder.fcmp_ordered(">", *both), *both))
for _symbol in (operator.add, operator.sub, operator.mul):
    _define(_symbol)
