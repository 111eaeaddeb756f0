"""A spreadsheet's subtotals. A label only raises the suspicion, since "Total" may be a level or a brand.

The proof is that a row's numbers add up the rows between it and an earlier suspect, or the table's start.
"""

import numpy as np
import polars as pl

from downslope.tables.files.grid import ROW
from downslope.tables.files.structure.layout import Layout
from downslope.tables.files.values import numbers

TOTAL = (
    "(?:grand |sub[- ]?|sous-)?tota(?:ls?|le|al)|sum|(?:zwischen|gesamt)?summe|somme"
    "|(?:gesamt|teil)?ergebnis|gesamt|итого?|[合小总總][计計]|集計|汇总"
)
_MEAN = r"(?i)\s(?:average|mean)$"
_LABEL = rf"(?i)^\W*(?:{TOTAL})\b|\b(?:{TOTAL})\W*$|{_MEAN}"
_SURE_LABEL = r"(?i)^(?:sub[- ]?|sous-)total|^zwischensumme|^teilergebnis"
# A table with subtotals has one near its start or its end, so these rows spare all other tables a search.
_FIRST_ROWS, _LAST_ROWS = 200, 12
_SHEET_ROWS = 2**20  # No spreadsheet has more.
_TRIAL_ROWS = 2000  # An empty label is common, so the search must first succeed on these.
_TRIAL_SUSPECTS = 200  # If none of so many is a sum, their label is a level.
_MOST_COLUMNS = 12
_REACH = 500  # How many subtotals back a group may start.
_NO_CHANCE = 100  # Smaller whole numbers often add up by chance, so most columns must.
_TOLERANCE = 1e-3  # A sheet shows its numbers rounded, but adds them up exactly.


def find_subtotals(cells: pl.LazyFrame, layout: Layout) -> dict[int, str]:
    """Their labels, by row."""
    texts = [key for key, dtype in cells.collect_schema().items() if dtype == pl.String][:_MOST_COLUMNS]
    if not texts or not layout.value_columns:
        return {}
    labels = cells.select(texts)
    ends = pl.concat(pl.collect_all([labels.head(_FIRST_ROWS), labels.tail(_LAST_ROWS)]))
    if pl.concat(ends.get_columns()).str.contains(_LABEL).any():
        named = pl.coalesce(pl.when(pl.col(key).str.contains(_LABEL)).then(key) for key in texts)
        if found := _search(cells.head(_SHEET_ROWS), named, texts, layout):
            return found
    groups = [key for key in texts if int(key) not in layout.value_columns][:2]
    blank = pl.any_horizontal(False, *(pl.col(key).str.strip_chars().fill_null("") == "" for key in groups))
    unnamed = pl.when(blank).then(pl.lit("sums with no label"))
    if not ends.tail(3).select(blank.any()).item():
        return {}
    is_pattern = len(_search(cells.head(_TRIAL_ROWS), unnamed, [], layout)) > 1
    return _search(cells.head(_SHEET_ROWS), unnamed, [], layout) if is_pattern else {}


def _search(cells: pl.LazyFrame, label: pl.Expr, texts: list[str], layout: Layout) -> dict[int, str]:
    """The subtotals among the rows that have a `label`.

    A suspect is `own` if its label leaves little doubt, as does "Subtotal", or "North Total" beside "North".
    It `fits` if it is the sum of a group of rows, and is `proven` if that group has more than one.
    """
    label = label.str.strip_chars()
    group = pl.col("label").str.replace(rf"(?i)\W*\b(?:{TOTAL})\b\W*", "").str.replace(_MEAN, "")
    beside = (group == pl.col(key).str.strip_chars().shift(step) for key in texts for step in (1, -1))
    own = pl.any_horizontal(pl.col("label").str.contains(_SURE_LABEL), *beside).fill_null(False)
    keys = [str(at) for at in layout.value_columns if at < len(layout.names)][:_MOST_COLUMNS]
    table = cells.with_columns(label=label).select(ROW, "label", *keys, own=own).collect()
    table = table.with_columns(_amounts(table[key]) for key in keys)
    for rows in (table, table.reverse()):  # Subtotals may also stand above their groups.
        suspects = rows.with_row_index("at").drop_nulls("label")
        fits, proven = _add_up(rows.select(keys).to_numpy(), suspects)
        suspects = suspects.with_columns(fits=fits, proven=proven)
        # A label that recurs fits now and then by chance, so most of its rows must.
        is_sum = pl.col("proven") & (pl.col("fits").mean().over("label") >= 2 / 3)
        # Where most groups end in their sum, the others' own rows are subtotals that are out of date.
        is_stale = pl.col("own") & (is_sum.filter("own").any() & (pl.col("fits").filter("own").mean() >= 0.5))
        is_single_row_sum = pl.col("fits") & is_sum.any().over("label")
        if found := dict(suspects.filter(is_sum | is_stale | is_single_row_sum).select(ROW, "label").rows()):
            return found
    return {}


def _amounts(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64)
    cells = cells.str.strip_chars()
    spellings = numbers.candidates(cells.drop_nulls().head(100).to_list(), None)
    readings = [cells.to_frame().select(numbers.parse(pl.first(), each)).to_series() for each in spellings]
    best = min(readings, key=pl.Series.null_count, default=cells.cast(pl.Float64, strict=False))
    return best.alias(cells.name)


def _add_up(values: np.ndarray, suspects: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Which suspects fit a group above them, and which of those add up more than one row."""
    filled = np.isfinite(values)
    values = np.where(filled, values, 0.0)
    cells = np.stack([values, filled, values != 0], axis=1)  # (rows, 3, columns)
    above = np.cumsum(cells, axis=0) - cells
    starts, left_out = np.zeros((len(suspects) + 1, *cells.shape[1:])), np.zeros(cells.shape[1:])
    fits, proven = np.zeros((2, len(suspects)), bool)
    ends: list[int] = []
    traits = suspects.select(
        "at", "own", pl.col("label").is_unique(), mean=pl.col("label").str.contains(_MEAN)
    )
    for turn, (at, own, is_unique, is_mean) in enumerate(traits.iter_rows()):
        if turn == _TRIAL_SUSPECTS and not proven.any():
            break
        # A group starts with the table, after a subtotal, or after the last suspect, if that is stale.
        groups = above[at] - left_out - starts[[0, *ends[-_REACH:], turn]]
        sums, sizes, terms = groups.swapaxes(0, 1)
        is_sum, is_average = (
            np.abs(each - values[at]) <= _TOLERANCE * np.abs(values[at])
            for each in (sums, sums / np.maximum(sizes, 1))
        )
        agree = (is_average if is_mean else is_sum) & (values[at] != 0)
        # Other columns may hold a year or a ratio. A formula that was never worked out is empty, or 0.
        is_likely = own and is_unique and not is_mean
        enough = is_likely | (2 * ((is_sum | is_average) & filled[at]).sum(axis=1) > filled[at].sum())
        if not (is_unique or is_mean):
            enough |= (agree & (terms > 1) & (np.abs(values[at]) >= _NO_CHANCE)).any(axis=1)
        is_blank = is_likely and not values[at].any()
        if own or not is_mean:
            fits[turn] = is_blank or (enough & agree.any(axis=1)).any()
            proven[turn] = is_blank or (enough & (agree & (terms > 1)).any(axis=1)).any()
        if fits[turn]:
            left_out += cells[at]
            ends.append(turn + 1)
        starts[turn + 1] = above[at] + cells[at] - left_out
    return fits, proven
