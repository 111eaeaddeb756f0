"""Adding one short row of float32 to another, sixteen numbers at a time.

The compiler's own vectorising spends more on entering and leaving a loop over 32 units than inside it.
Each operation is called as `operation(target, at, source, start, amount, width)`. In its formula,
`target[0]` is the `width` cells from `at` on in the flattened array, and `target[1]` the next `width`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 16  # LLVM splits them to fit narrower processors.


def address(context: Any, builder: Any, signature: Any, values: Any, at: int) -> Any:
    """Of a cell, where argument `at` is an array and the next is a position in its flattened cells."""
    array = context.make_array(signature.args[at])(context, builder, values[at])
    return builder.gep(array.data, [values[at + 1]])


def spread(builder: Any, number: Any) -> Any:
    """The same number in every lane."""
    vector = ir.VectorType(number.type, LANES)(ir.Undefined)
    first = builder.insert_element(vector, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@dataclass(frozen=True)
class Lanes:
    """A number or a vector in the code that is being built. Arithmetic on it adds instructions."""

    builder: Any
    value: Any

    def __add__(self, other: "Lanes") -> "Lanes":
        return Lanes(self.builder, self.builder.fadd(self.value, other.value, flags=["contract"]))

    def __sub__(self, other: "Lanes") -> "Lanes":
        return Lanes(self.builder, self.builder.fsub(self.value, other.value, flags=["contract"]))

    def __mul__(self, other: "Lanes") -> "Lanes":
        return Lanes(self.builder, self.builder.fmul(self.value, other.value, flags=["contract"]))


@dataclass(frozen=True)
class Strip:
    """Values of one `kind`, one under another in rows of `width` cells. Indexing adds a load or a store."""

    builder: Any
    first: Any
    width: Any
    kind: Any

    def __getitem__(self, row: int) -> Lanes:
        return Lanes(self.builder, self.builder.load(self._pointer(row), align=4))

    def __setitem__(self, row: int, lanes: Lanes) -> None:
        self.builder.store(lanes.value, self._pointer(row), align=4)

    def _pointer(self, row: int) -> Any:
        cell = self.builder.gep(self.first, [self.builder.mul(self.width.type(row), self.width)])
        return self.builder.bitcast(cell, self.kind.as_pointer())


def _row_operation(formula: Callable[[Strip, Strip, Lanes], None]) -> Any:
    def typed(_: Any, target: Any, at: Any, source: Any, start: Any, amount: Any, width: Any) -> Any:
        if not all(each.dtype == types.float32 and each.layout == "C" for each in (target, source)):
            return None
        return types.void(target, types.intp, source, types.intp, types.float32, types.intp), build

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = [address(context, builder, signature, values, at) for at in (0, 2)]
        amount, width = values[4:]
        whole = builder.and_(width, width.type(-LANES))
        loops = (width.type(0), whole, LANES, spread(builder, amount)), (whole, width, 1, amount)
        for first, end, stride, factor in loops:
            with cgutils.for_range_slice(builder, first, end, width.type(stride)) as (index, _):
                target, source = (
                    Strip(builder, builder.gep(each, [index]), width, factor.type) for each in arrays
                )
                formula(target, source, Lanes(builder, factor))
                _keep_as_written(builder)

    return extending.intrinsic(typed)


def _keep_as_written(builder: Any) -> None:
    """An empty instruction that stops LLVM from vectorising or unrolling a loop, which only costs time."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


@_row_operation
def set_row(target: Strip, source: Strip, amount: Lanes) -> None:
    target[0] = amount * source[0]


@_row_operation
def add_row(target: Strip, source: Strip, amount: Lanes) -> None:
    target[0] += amount * source[0]


@_row_operation
def set_next_row(target: Strip, source: Strip, amount: Lanes) -> None:
    target[1] = target[0] + amount * source[0]


@_row_operation
def add_between_rows(target: Strip, source: Strip, amount: Lanes) -> None:
    low = source[0]
    target[0] += low + amount * (source[1] - low)


@_row_operation
def share_between_rows(target: Strip, source: Strip, amount: Lanes) -> None:
    whole = source[0]
    target[0] += whole - amount * whole
    target[1] += amount * whole
