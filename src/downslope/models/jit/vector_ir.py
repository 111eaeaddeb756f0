"""Building blocks for SIMD code in LLVM's IR. They run while Numba compiles, and emit instructions.

`simd` makes the linear models' float64 operations from them, and the nets' kernel its float32 ones. LLVM
splits a wide vector to fit a narrower processor. Importing this module imports Numba.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import extending

# Retyped, since callers of an intrinsic leave out its first argument.
intrinsic: Callable[[Any], Any] = extending.intrinsic
INDEX = ir.IntType(32)


@dataclass(frozen=True)
class Value:
    """A number or a vector in the code that is being built. A product and a sum may fuse into one FMA."""

    builder: Any
    ir: Any

    def __add__(self, other: "Value") -> "Value":
        return Value(self.builder, self.builder.fadd(self.ir, other.ir, flags=["contract"]))

    def __sub__(self, other: "Value") -> "Value":
        return Value(self.builder, self.builder.fsub(self.ir, other.ir, flags=["contract"]))

    def __mul__(self, other: "Value") -> "Value":
        return Value(self.builder, self.builder.fmul(self.ir, other.ir, flags=["contract"]))


@dataclass(frozen=True)
class Strided:
    """Values of the type `kind` in memory, `stride` cells apart. Indexing emits a load or a store."""

    builder: Any
    first: Any
    stride: Any
    kind: Any

    def __getitem__(self, row: int) -> Value:
        return Value(self.builder, self.builder.load(self._pointer(row), align=4))

    def __setitem__(self, row: int, value: Value) -> None:
        self.builder.store(value.ir, self._pointer(row), align=4)

    def _pointer(self, row: int) -> Any:
        cell = self.builder.gep(self.first, [self.builder.mul(self.stride.type(row), self.stride)])
        return self.builder.bitcast(cell, self.kind.as_pointer())


def flat_address(context: Any, builder: Any, signature: Any, values: Any, at: int) -> Any:
    """Of a cell, where an intrinsic's argument `at` is an array and the next a position in its flat cells."""
    array = context.make_array(signature.args[at])(context, builder, values[at])
    return builder.gep(array.data, [values[at + 1]])


def shuffle(builder: Any, vector: Any, lanes: Iterable[int], other: Any = None) -> Any:
    """The given `lanes` of `vector`. Those past its end count on into `other`."""
    order = list(lanes)
    mask = ir.VectorType(INDEX, len(order))(order)
    return builder.shuffle_vector(vector, vector if other is None else other, mask)


def broadcast(builder: Any, number: Any, lanes: int) -> Any:
    """A vector with the same number in every lane."""
    first = builder.insert_element(ir.VectorType(number.type, lanes)(ir.Undefined), number, INDEX(0))
    return shuffle(builder, first, [0] * lanes)


def transpose(builder: Any, rows: list[Any]) -> list[Any]:
    """The columns of a square of vectors, whose side is a power of two.

    Each round swaps one bit between the number of the row and the number of the lane.
    """
    side = len(rows)
    for bit in (1 << power for power in range(side.bit_length() - 1)):
        orders = [[bool(k & bit) * side + (k & ~bit | half) for k in range(side)] for half in (0, bit)]
        rows = [shuffle(builder, rows[k & ~bit], orders[bool(k & bit)], rows[k | bit]) for k in range(side)]
    return rows
