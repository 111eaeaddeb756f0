"""axpy and its kin on short rows of float32, in explicit SIMD: a vector loop, and then a scalar tail.

LLVM's auto-vectoriser spends more on entering and leaving a loop over 32 units than inside it. Each operation
is called as `operation(target, at, source, start, amount, width)`. In its formula, `target[0]` is the `width`
cells from `at` on in the flattened array, and `target[1]` the next `width`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from downslope.models.jit.vector_ir import Strided, Value, broadcast, flat_address, intrinsic

LANES = 16  # The float32 numbers in a 512-bit register.


def _row_operation(formula: Callable[[Strided, Strided, Value], None]) -> Any:
    def typed(_: Any, target: Any, at: Any, source: Any, start: Any, amount: Any, width: Any) -> Any:
        if not all(each.dtype == types.float32 and each.layout == "C" for each in (target, source)):
            return None
        return types.void(target, types.intp, source, types.intp, types.float32, types.intp), build

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = [flat_address(context, builder, signature, values, at) for at in (0, 2)]
        amount, width = values[4:]
        vectorised = builder.and_(width, width.type(-LANES))
        loops = (
            (width.type(0), vectorised, LANES, broadcast(builder, amount, LANES)),
            (vectorised, width, 1, amount),
        )
        for first, end, stride, factor in loops:
            with cgutils.for_range_slice(builder, first, end, width.type(stride)) as (index, _):
                target, source = (
                    Strided(builder, builder.gep(each, [index]), width, factor.type) for each in arrays
                )
                formula(target, source, Value(builder, factor))
                _keep_as_written(builder)

    return intrinsic(typed)


def _keep_as_written(builder: Any) -> None:
    """Empty inline assembly, which stops LLVM from unrolling the loop and so shortens the compilation."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


@_row_operation
def set_row(target: Strided, source: Strided, amount: Value) -> None:
    target[0] = amount * source[0]


@_row_operation
def add_row(target: Strided, source: Strided, amount: Value) -> None:
    target[0] += amount * source[0]


@_row_operation
def set_next_row(target: Strided, source: Strided, amount: Value) -> None:
    target[1] = target[0] + amount * source[0]


@_row_operation
def add_between_rows(target: Strided, source: Strided, amount: Value) -> None:
    """Add the linear interpolation between two neighbouring rows."""
    low = source[0]
    target[0] += low + amount * (source[1] - low)


@_row_operation
def share_between_rows(target: Strided, source: Strided, amount: Value) -> None:
    """The adjoint of `add_between_rows`."""
    whole = source[0]
    target[0] += whole - amount * whole
    target[1] += amount * whole
