"""Findings about the order of a typed table's rows."""

from collections.abc import Callable, Collection

import polars as pl

from downslope.descent.run import Finding

# Fewer rows fall into order by chance, and 1, 2, 3 is as likely a dose or a year as a row number.
_FEWEST_ROWS = 10
# How much of a table is searched for an order within groups, and the steps in order that rule out chance.
_GROUPED_ROWS, _GROUPED_COLUMNS, _GROUPED_DATES, _GROUPED_STEPS = 20_000, 200, 5, 16


def row_number_findings(frame: pl.DataFrame | pl.LazyFrame, skip: Collection[str] = ()) -> dict[str, Finding]:
    """The columns that go up by one in each row, by name. `skip` is for the target and its like."""
    schema = frame.collect_schema()
    positions = [at for at, name in enumerate(schema) if schema[name].is_numeric() and name not in skip]
    column = pl.nth(positions).cast(pl.Float64)
    rows = frame.lazy().select(column).head(2).collect().rows() if positions else []
    if len(rows) < 2:
        return {}
    # Years also go up by one, and mean something.
    positions = [
        at
        for at, first, second in zip(positions, *rows, strict=True)
        if None not in (first, second) and first % 1 == 0 and 1 <= second - first <= 2
        if not 1800 <= first <= 2100
    ]
    names = [name for name, fits in _for_all_rows(frame, positions, _counts_rows).items() if fits]
    advice = "If its order means nothing, leave it out with --drop"
    return {
        name: Finding("id_column", f"The column {name!r} only numbers the rows. {advice} {name!r}.")
        for name in names
    }


def _counts_rows(column: pl.Expr) -> pl.Expr:
    """Always up, and by exactly one but where a few rows were deleted."""
    steps = column.cast(pl.Float64).diff()
    return (steps.min() == 1) & ((steps == 1).mean() >= 0.9) & (column.null_count() == 0)


def date_order_findings(frame: pl.DataFrame | pl.LazyFrame) -> dict[str, Finding]:
    """The columns of dates that the rows are sorted by, for a fit that holds out rows at random.

    They may be sorted throughout, or within the groups of another column.
    """
    positions = [
        at for at, dtype in enumerate(frame.collect_schema().dtypes()) if dtype in (pl.Date, pl.Datetime)
    ]
    whole = _for_all_rows(frame, positions, _is_sorted)
    orders = {name: "" for name, fits in whole.items() if fits}
    if whole and not orders:
        top = frame.lazy().head(_GROUPED_ROWS).collect()
        groups = ((name, _group_sorted_by(top, top[name])) for name in list(whole)[:_GROUPED_DATES])
        orders = {name: f" within each {group!r}" for name, group in groups if group is not None}
    return {
        name: Finding(
            "date_order",
            f"The rows are in order of {name!r}{within}, but were held out at random, which flatters a model "
            f"that will predict the future. To score it on the latest rows, give --holdout-by {name!r}.",
        )
        for name, within in orders.items()
    }


def _group_sorted_by(top: pl.DataFrame, dates: pl.Series) -> str | None:
    """The column with the longest runs of equal cells, among those within whose runs `dates` are sorted."""
    steps = dates.alias("").cast(pl.Int64).diff().fill_null(0).to_numpy()
    up, down = steps > 0, steps < 0
    onward, back = (up, down) if up.sum() >= down.sum() else (down, up)
    runs = {}
    for column in top.get_columns()[:_GROUPED_COLUMNS]:
        cells = column.alias("")  # Polars reads a name such as "*" or "^a$" as a pattern.
        changes = cells.ne_missing(cells.shift()).to_numpy()
        if changes[back].all() and (onward & ~changes).sum() >= max(_GROUPED_STEPS, onward.sum() / 2):
            runs[column.name] = changes.sum()
    return min(runs, key=runs.__getitem__, default=None)


def _is_sorted(column: pl.Expr) -> pl.Expr:
    steps = column.drop_nulls().cast(pl.Int64).diff()
    return (steps.min() >= 0) ^ (steps.max() <= 0)


def _for_all_rows(
    frame: pl.DataFrame | pl.LazyFrame, positions: list[int], test: Callable[[pl.Expr], pl.Expr]
) -> dict[str, bool]:
    if not positions:
        return {}
    answers = frame.lazy().select(test(pl.nth(at)) & (pl.len() >= _FEWEST_ROWS) for at in positions)
    return answers.collect().row(0, named=True)
