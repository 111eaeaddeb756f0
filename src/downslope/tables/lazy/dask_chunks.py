"""Dask collections as chunks of rows, such that one computation runs each step that they share only once."""

from typing import Any

import dask.array
from dask.utils import key_split

from downslope.tables.cells import is_from


def chunks_together(collections: list[Any]) -> list[list[Any]]:
    """The delayed chunks of each collection.

    Dask optimises each frame for its own columns, which would turn a merge that two frames share into two
    merges. So several frames are optimised only if they are plain reads.
    """
    may_optimise = len(collections) == 1 or all(map(_is_plain_frame, collections))
    return [_chunks(each, may_optimise) for each in collections]


def shuffles(chunks: list[Any]) -> set[str]:
    """The steps that leave rows in the order in which threads happened to write them."""
    names = {key[0] for key in chunks[0].dask if isinstance(key, tuple)}
    return {name for name in names if "diskshuffle" in key_split(name)}


def join_chunks(chunks: list[Any]) -> Any:
    """The rows of computed chunks, in order."""
    if len(chunks) == 1:
        return chunks[0]
    if hasattr(chunks[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(chunks)
    return dask.array.core.concatenate_lookup.dispatch(type(chunks[0]))(chunks)


def _chunks(collection: Any, may_optimise: bool) -> list[Any]:
    if not isinstance(collection, dask.array.Array):
        return collection.to_delayed(optimize_graph=may_optimise)
    by_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return list(by_rows.to_delayed(optimize_graph=False).ravel())


def _is_plain_frame(collection: Any) -> bool:
    """Columns of Parquet files, which are read the same every time, and faster with the others left out."""
    return hasattr(collection, "expr") and all(
        any(is_from("dask.dataframe.dask_expr.io", kind, step) for kind in ("ReadParquet", "Projection"))
        for step in collection.expr.simplify().walk()
    )
