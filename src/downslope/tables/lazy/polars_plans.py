"""What a Polars query's plan says about the order of its rows.

Polars has no public way to walk a plan, so this reads the output of `explain`. The tests of `parts` pin each
step's spelling, and a step that `can_seek` does not know only costs a temporary copy.
"""

import re

import polars as pl

# The lines of a plan that reads files or frames, and works out each row from that row alone. Polars pushes a
# slice down to the scan only through such steps. Otherwise the slice shows as a line that does not match.
_PLAIN_STEP = re.compile(
    r"(Parquet|Ipc) SCAN |DF \[|PROJECT |SLICE: |ROW_INDEX: |ESTIMATED ROWS: |WITH_COLUMNS:|(SELECT )?\["
    r"|simple π |(END )?(SLICED )?UNION\[maintain_order: true|PLAN \d+:"
)
# A plan does not show whether a join was asked to keep an order.
_SHUFFLE = re.compile(r"^ *(?:[A-Z ]+\[maintain_order: false|(?! |END|ASOF)[A-Z ]+ JOIN\b)", re.MULTILINE)
_SORT = re.compile(r"^ *SORT BY ", re.MULTILINE)


def can_seek(lazy: pl.LazyFrame) -> bool:
    """Whether this is a plain scan: any stretch of its rows can be read by itself, the same every time."""
    plan = lazy.slice(1, 1).explain()
    return "python_udf" not in plan and all(_PLAIN_STEP.match(line.strip()) for line in plan.splitlines())


def has_fixed_order(lazy: pl.LazyFrame) -> bool:
    """False if it has a join, group_by or unique with no sort after it. A plan starts with its last step."""
    return not _SHUFFLE.search(_SORT.split(lazy.explain())[0])


def share_their_shuffles(queries: list[pl.LazyFrame]) -> bool:
    """Whether, side by side, they all take their rows from one run. A plan shows a shared step only once."""
    plans = [query.explain() for query in (*queries, pl.concat(queries, how="horizontal"))]
    return len({len(_SHUFFLE.findall(plan)) for plan in plans}) == 1
