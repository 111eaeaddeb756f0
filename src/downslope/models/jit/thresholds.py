"""When to use a compiled kernel in place of array code.

A kernel is several times as fast, but each process takes a third of a second to load the first one from the
cache. So a job is compiled once its size reaches a threshold. A program that uses the library is expected to
run many jobs, and a command runs one, which must repay the whole wait by itself. No threshold depends on what
is loaded already, since a result would then depend, in its last digits, on what ran before.
"""

from typing import NamedTuple


class Threshold(NamedTuple):
    library: int
    command: int


# In cells times outputs. Array code falls behind sooner on sparse columns or levels, and over many passes.
DENSE_FIT = Threshold(500_000, 3_000_000)
SPARSE_FIT = Threshold(60_000, 3_000_000)
LONG_FIT = Threshold(60_000, 200_000)
# In rows times weights. On the CPU, a net always trains compiled.
NET_PREDICTION = Threshold(10_000_000, 50_000_000_000)
ADDITIVE_PREDICTION = 2_000_000  # In rows times strips. An additive model is always fitted compiled.
COVARIANCE_WORK = 3_000_000  # In cells times outputs, for each hundred coefficients.
MINI_BATCH_STEPS = 20_000  # Fewer take less time in Python than loading the compiler does.
# A command loads the compiler while it reads a file of this size. For a smaller one it would often go unused.
PRELOAD_FILE_BYTES = 15_000_000


def linear_fit(*, is_long: bool, is_sparse: bool = False) -> Threshold:
    """`is_long` says that the fit will take many times the usual passes."""
    return LONG_FIT if is_long else SPARSE_FIT if is_sparse else DENSE_FIT


def compiles_covariance(cells: int, coefficients: int) -> bool:
    """`cells` is the table's, times the outputs."""
    return cells * max(1, min(coefficients, 2000) // 100) >= COVARIANCE_WORK
