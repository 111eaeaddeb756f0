"""Whatever was passed as `X`, checked and seen as named columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from downslope.errors import InputError
from downslope.tables.cells import (
    Cells,
    TableColumns,
    as_array,
    column_cells,
    is_from,
    table_columns,
    with_every_digit,
)
from downslope.tables.devices import as_cupy_floats, is_on_gpu, to_host
from downslope.tables.records import are_records, record_columns
from downslope.tables.sparse import SparseRows
from downslope.words import listing

# An array of whole numbers up to this many cells is copied to float64, which spares compiling for its type.
COPIED_CELLS = 4_000_000
# A sparse matrix with NaN cells is read as a dense one, up to this many cells.
DENSIFIED_CELLS = 100_000_000
PARALLEL_ROWS = 100_000  # From here on, reading columns side by side saves more than the threads cost.


@dataclass(frozen=True)
class Inputs:
    """`matrix` is set when X is a numeric array or sparse; anything else has `columns` instead.

    A `numbered` table has pandas' 0, 1, 2 and so on in place of names. `given` is what `matrix` was
    converted from, which may hold codes that are too long for its floats.
    """

    rows: int
    names: Sequence[str]
    named: bool
    matrix: np.ndarray | SparseRows | None = None
    columns: TableColumns | None = None
    numbered: bool = False
    given: Any = None
    _read: dict[int, Cells] = field(default_factory=dict)

    def cells(self, position: int) -> Cells:
        if position not in self._read:
            if self.columns is not None:
                self._read[position] = self.columns.read(position)
            elif isinstance(self.matrix, SparseRows):
                self._read[position] = column_cells(self.matrix.to_scipy()[:, [position]].toarray()[:, 0])
            elif self.matrix is not None and self.given is not None:
                self._read[position] = with_every_digit(
                    self.matrix[:, position], lambda: np.asarray(self.given, object)[:, position].tolist()
                )
            elif self.matrix is not None:
                self._read[position] = column_cells(self.matrix[:, position])
        return self._read[position]

    @property
    def unknown(self) -> list[int]:
        """The columns that must be read to tell what they hold."""
        return [at for at in range(len(self.names)) if at not in self.columns.plain] if self.columns else []

    def select(self, names: Sequence[str] | None) -> "Inputs":
        """Some columns of a table, in this order. None is all of them."""
        if names is None or self.columns is None:
            return self
        table, where = self.columns, {name: at for at, name in enumerate(self.names)}
        places = [where[name] for name in names]
        plain = frozenset(at for at, place in enumerate(places) if place in table.plain)
        columns = TableColumns(list(names), self.rows, lambda at: self.cells(places[at]), plain)
        return Inputs(self.rows, names, True, columns=columns)

    def read_ahead(self, mapper: Callable[..., Iterable[Any]]) -> None:
        """Read the `unknown` columns of a large table now, through `mapper`, which may use threads."""
        if self.rows >= PARALLEL_ROWS:
            list(mapper(self.cells, self.unknown))


@dataclass(frozen=True)
class PositionNames(Sequence[str]):
    """x0, x1 and so on, made when asked for: a sparse matrix may have millions of columns."""

    positions: Sequence[int]

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> Any:
        chosen = self.positions[index]
        return PositionNames(chosen) if isinstance(index, slice) else f"x{chosen}"

    def __contains__(self, name: object) -> bool:
        digits = name[1:] if isinstance(name, str) else ""
        return digits.isdecimal() and name == f"x{int(digits)}" and int(digits) in self.positions

    def index(self, name: Any, *span: Any) -> int:
        return self.positions.index(int(name[1:]), *span) if name in self else ().index(name)


def read_inputs(X: Any, may_stay_on_gpu: bool = False) -> Inputs:
    if isinstance(X, Inputs):
        return X
    if is_on_gpu(X):
        if may_stay_on_gpu:
            _check_array(X := as_cupy_floats(X))
            return _matrix_inputs(X)
        X = to_host(X)
    if is_from("scipy.sparse", "sparray", X) or is_from("scipy.sparse", "spmatrix", X):
        _check_array(X)
        return _matrix_inputs(_sparse_matrix(X))
    table = None if isinstance(X, np.ndarray) else table_columns(X)
    if table is not None:
        return _table_inputs(table)
    if are_records(X):
        return _table_inputs(record_columns(X))
    array = as_array(X)
    _check_array(array)
    given = X if isinstance(X, list | tuple) else None if array.dtype.kind == "f" else array
    if array.dtype.kind in "OUST":
        try:
            array = array.astype(np.float64)
        except ValueError:
            array = np.asarray(given, dtype=object)
    if array.dtype.kind in "OMm":
        positions = list(range(array.shape[1]))
        columns = TableColumns(positions, len(array), lambda at: column_cells(array[:, at]))
        return Inputs(len(array), PositionNames(range(len(positions))), False, columns=columns)
    is_large_whole = array.dtype.kind in "iub" and array.dtype.isnative and array.size > COPIED_CELLS
    if array.dtype not in (np.float32, np.float64) and not is_large_whole:
        array = array.astype(np.float64)
    return _matrix_inputs(array.view(np.uint8) if array.dtype == bool else array, given)


def _check_array(array: Any) -> None:
    if array.ndim != 2:
        raise InputError(
            f"X must have rows and columns, but its shape is {array.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column (frame[['name']] for a table), "
            "or X.reshape(1, -1) if it is one row."
        )
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported: give the real and imaginary parts as two columns.")


def _sparse_matrix(X: Any) -> np.ndarray | SparseRows:
    matrix = SparseRows.from_scipy(X)
    if not (matrix.size and np.isnan(matrix.values.max())):
        return matrix
    if len(matrix) * matrix.width > DENSIFIED_CELLS:
        entry = int(np.isnan(matrix.values).argmax())
        raise InputError(
            f"The sparse X has NaN in row {matrix.entry_rows()[entry]}, column {matrix.columns[entry]}. Past "
            f"{DENSIFIED_CELLS:,} cells a sparse matrix cannot have missing ones: fill them in first."
        )
    return matrix.to_dense()


def _matrix_inputs(matrix: np.ndarray | SparseRows, given: Any = None) -> Inputs:
    return Inputs(len(matrix), PositionNames(range(matrix.shape[1])), False, matrix, given=given)


def _table_inputs(columns: TableColumns) -> Inputs:
    names = list(map(str, columns.names))
    if len(set(names)) < len(names):
        twice = [name for name, times in Counter(names).items() if times > 1]
        raise InputError(f"X has more than one column named {listing(twice)}. Rename or drop one.")
    if columns.names == list(range(len(names))):  # pandas numbers columns that have no name.
        return Inputs(columns.rows, PositionNames(range(len(names))), False, columns=columns, numbered=True)
    return Inputs(columns.rows, names, True, columns=columns)
