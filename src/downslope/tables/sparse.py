"""Compressed sparse rows as three plain arrays: slices are views, and SciPy need not be imported."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class SparseRows:
    """Row `i` has `values[starts[i]:starts[i + 1]]` in the columns `columns[starts[i]:starts[i + 1]]`."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    width: int

    @classmethod
    def from_scipy(cls, matrix: Any) -> Self:
        rows = matrix.tocsr()
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        values = rows.data if rows.dtype == np.float32 else rows.data.astype(np.float64, copy=False)
        columns = rows.indices.astype(np.int32, copy=False)
        return cls(rows.indptr.astype(np.int64), columns[: rows.nnz], values[: rows.nnz], rows.shape[1])

    @classmethod
    def from_codes(cls, codes: np.ndarray, width: int) -> Self:
        """A one in each column that `codes` (rows, categories) names."""
        starts = np.arange(len(codes) + 1, dtype=np.int64) * codes.shape[1]
        return cls(starts, codes.reshape(-1), np.ones(codes.size), width)

    @classmethod
    def from_columns(cls, columns: Iterable[np.ndarray], rows: int) -> Self:
        """From dense columns, of which only one is held at a time."""
        from scipy.sparse import csc_array

        filled = [(places := np.flatnonzero(column), column[places]) for column in columns]
        starts = np.cumsum([0, *(len(places) for places, _ in filled)])
        places, values = map(np.concatenate, zip(*filled, strict=True))
        return cls.from_scipy(csc_array((values, places, starts), shape=(rows, len(filled))))

    @classmethod
    def joined(cls, parts: Sequence["SparseRows"]) -> Self:
        """All the rows of `parts`, in order."""
        lengths = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
        columns = np.concatenate([part.columns for part in parts])
        values = np.concatenate([part.values for part in parts])
        return cls(np.cumsum(lengths), columns, values, parts[0].width)

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns, self.starts), shape=self.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def size(self) -> int:
        return len(self.values)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | np.ndarray) -> "SparseRows":
        """Consecutive rows, or those at some positions."""
        entries: slice | np.ndarray
        if isinstance(rows, slice):
            first, last, _ = rows.indices(len(self))
            entries = slice(self.starts[first], self.starts[last])
            starts = self.starts[first : last + 1] - self.starts[first]
        else:
            lengths = self.starts[rows + 1] - self.starts[rows]
            starts = np.concatenate([[0], np.cumsum(lengths)])
            entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        return SparseRows(starts, self.columns[entries], self.values[entries], self.width)

    def entry_rows(self) -> np.ndarray:
        """The row of each stored value."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def times(self, vector: np.ndarray) -> np.ndarray:
        """The matrix times a vector with one entry for each column."""
        return np.bincount(self.entry_rows(), self.values * vector[self.columns], len(self))

    def column_sums(self, weight: np.ndarray, power: int = 1) -> np.ndarray:
        """The sum down each column of a row's `weight` times its value to a `power`."""
        values = self.values if power == 1 else self.values.astype(np.float64) ** power
        return np.bincount(self.columns, values * np.repeat(weight, np.diff(self.starts)), self.width)

    def to_dense(self) -> np.ndarray:
        dense = np.zeros(self.shape, self.values.dtype)
        dense[self.entry_rows(), self.columns] = self.values
        return dense
