"""The columns of a fitted model, merged with those of new rows, which may have more levels and gaps.

`source` gives the earlier column behind each merged one; see `ColumnLayout.sources`.
"""

from dataclasses import replace

import numpy as np

from downslope.models.linear.design.column_stats import ColumnStats
from downslope.models.linear.design.layout import ColumnLayout
from downslope.models.linear.design.parametrisation import choose_space
from downslope.models.linear.design.terms import ABSENT
from downslope.models.linear.model import LinearModel
from downslope.models.linear.setup import Setup


def places_now(source: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where some of the earlier columns now are. New levels may have changed their order."""
    order = np.argsort(source, kind="stable")
    return order[np.searchsorted(source, columns, sorter=order)]


def taken(values: np.ndarray, source: np.ndarray) -> np.ndarray:
    return np.where(source != ABSENT, values[..., source], np.zeros((), values.dtype))


def merged_setup(earlier: LinearModel, setup: Setup, old_share: float) -> tuple[Setup, np.ndarray]:
    """The setup for the columns of all the rows. A number keeps its first mean and scale."""
    old, new = earlier.layout, setup.space.layout
    layout = ColumnLayout.of(new.encoding, np.union1d(old.flags.flagged, new.flags.flagged), earlier.classes)
    source, seen = layout.sources(old), layout.sources(new)
    mean, scale, free = (
        taken(old.spread_out(each), source) for each in (earlier.mean, earlier.scale, earlier.free)
    )
    now = ColumnStats(*(taken(each, seen) for each in vars(setup.stats).values()))
    is_number = ~layout.is_indicator
    apart, free = np.abs(now.mean - mean), free | (earlier_variance(earlier, source) > 0)
    varies = free | now.varies | (apart > 0) | (~is_number & (mean > 0) & (mean < 1))
    scale = np.where(~is_number, 1.0, np.where(free | ~varies, scale, np.where(now.varies, now.scale, apart)))
    variance = (
        old_share * earlier_variance(earlier, source)
        + (1 - old_share) * (now.variance + old_share * apart**2) / scale**2
    )
    low, high = (
        np.minimum(now.low, mean - scale * is_number * free),
        np.maximum(now.high, mean + scale * is_number * free),
    )
    mean = np.where(is_number & free, mean, mean + (1 - old_share) * (now.mean - mean))
    columns = ColumnStats(
        mean, scale, variance * scale**2, low, np.where(is_number, high, 1.0), ~is_number, varies, mean
    )
    bases = places_now(source, earlier.bases)
    options, table_stats = setup.unwatched().options, setup.table_stats
    space = choose_space(columns, layout, bases, table_stats.is_sparse, options, setup.space.design.compiled)
    return replace(setup, options=options, stats=columns, space=space), source


def earlier_variance(earlier: LinearModel, source: np.ndarray) -> np.ndarray:
    """Of each standardised column in the earlier rows. A file of format version 1 has only their means."""
    layout, mean = earlier.layout, earlier.layout.spread_out(earlier.mean)
    if earlier.expansion is not None:
        return taken(earlier.expansion.variance, source)
    is_number = ~layout.is_indicator
    return taken(np.where(is_number, layout.spread_out(earlier.free), mean * (1 - mean)), source) * (
        source != 0
    )
