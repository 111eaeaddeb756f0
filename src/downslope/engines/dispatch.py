"""Dispatch on the type of X, whose rows may be in memory, on disk or on a cluster."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.engines.engine import Result, Source
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.tables.cells import is_dask, is_from, is_query
from downslope.tables.parts import Part


def locate(whole: Part, has_coded_categories: bool = False) -> Part | Source:
    """The resolved part if its rows are in memory, and otherwise their source."""
    if isinstance(whole.X, np.ndarray):
        return whole.gathered()
    if isinstance(whole.X, str | os.PathLike):
        raise InputError("X is a path, not a table. Open it first, as with polars.scan_csv(path).")
    if _is_on_cluster(whole.X):
        from downslope.engines.cluster import open_cluster

        return open_cluster(whole)
    if is_query(whole.X):
        from downslope.engines.disk import open_lazy

        return open_lazy(whole, has_coded_categories)
    return whole.gathered()


def for_each_row(work: Callable[[Part], np.ndarray], whole: Part, like: Callable[[], np.ndarray]) -> Any:
    """An answer for each row: a lazy Dask array for Dask input, with rows `like` these, or else NumPy's."""
    if isinstance(whole.X, np.ndarray):
        return work(whole.gathered())
    if _is_on_cluster(whole.X):
        from downslope.engines.cluster import map_rows

        return map_rows(work, whole, like())
    answers = for_each_part(work, whole)
    return answers[0] if len(answers) == 1 else np.concatenate(answers)


def for_each_part(work: Callable[[Part], Result], whole: Part) -> list[Result]:
    """The result of `work` on each resolved part, in one pass, wherever the rows are."""
    found = locate(whole)
    if isinstance(found, Part):
        return [work(found)]
    with Threads() as threads:
        return list(found.map_parts(work, threads))


def _is_on_cluster(X: Any) -> bool:
    return is_dask(X) or is_from("downslope.engines.cluster", "ScatteredFrame", X)
