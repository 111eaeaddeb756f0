"""Adding one short row of float32 to another, sixteen numbers at a time.

The compiler's own vectorising spends more on entering and leaving a loop over 32 units than inside it.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 16  # LLVM splits them to fit narrower processors.


def _row_operation(adds: bool) -> Any:
    def typed(_: Any, target: Any, at: Any, source: Any, start: Any, amount: Any, width: Any) -> Any:
        if not all(each.dtype == types.float32 and each.layout == "C" for each in (target, source)):
            return None
        return types.void(target, types.intp, source, types.intp, types.float32, types.intp), build

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, source = (
            builder.gep(
                context.make_array(signature.args[at])(context, builder, values[at]).data, [values[at + 1]]
            )
            for at in (0, 2)
        )
        amount, width = values[4:]
        vector = ir.VectorType(amount.type, LANES)
        spread = builder.insert_element(ir.Constant(vector, ir.Undefined), amount, ir.IntType(32)(0))
        spread = builder.shuffle_vector(
            spread, spread, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        )
        whole = builder.and_(width, width.type(-LANES))
        for first, end, stride, factor in ((width.type(0), whole, LANES, spread), (whole, width, 1, amount)):
            with cgutils.for_range_slice(builder, first, end, width.type(stride)) as (index, _):
                there, here = (
                    builder.bitcast(builder.gep(each, [index]), factor.type.as_pointer())
                    for each in (target, source)
                )
                value = builder.fmul(factor, builder.load(here, align=4), flags=["contract"])
                if adds:
                    value = builder.fadd(builder.load(there, align=4), value, flags=["contract"])
                builder.store(value, there, align=4)
                _keep_as_written(builder)

    return extending.intrinsic(typed)


def _keep_as_written(builder: Any) -> None:
    """An empty instruction that stops LLVM from vectorising or unrolling a loop, which only costs time."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


# `add_row(target, at, source, start, amount, width)` is, on the flattened arrays,
# `target[at : at + width] += amount * source[start : start + width]`; `set_row` has `=` for `+=`.
add_row, set_row = _row_operation(adds=True), _row_operation(adds=False)
