"""`downslope learn`: the lesson, on the built-in deliveries or on two columns of the user's own table."""

import tempfile
from pathlib import Path
from typing import Any

import polars as pl

from downslope.cli.data.rows import TARGET, Rows
from downslope.cli.flags import FileFlags
from downslope.cli.output.paths import check_outputs, refuse_table_names
from downslope.cli.output.terminal import Status, note, say, show_findings
from downslope.errors import InputError
from downslope.tables import files
from downslope.words import count

FEWEST_ROWS = 3
LAZY_CELLS = 5_000_000  # Of a table on disk, this much is taken at random.


def learn(
    data: str | None, target: str | None, feature: str | None, flags: FileFlags, out: str | None, opens: bool
) -> None:
    if data is None and (target or feature):
        raise InputError("--target and --feature name columns of a file, so give the file too.")
    if data is not None and target is None:
        raise InputError("Name the column to predict with --target.")
    check_outputs({"--out": out}, data)
    refuse_table_names({"--out": out})
    with Status() as status:
        status.show("Writing the lesson")
        own = _own_columns(data, target, feature, flags) if data and target else {}
        from downslope.report.lesson import open_page, write_lesson

        page = Path(out) if out else Path(tempfile.mkdtemp(prefix="downslope-"), "lesson.html")
        try:
            write_lesson(page, **own)
        finally:
            if not (out or page.exists()):
                page.parent.rmdir()
    say(str(page))
    if opens:
        open_page(page)


def _own_columns(data: str, target: str, feature: str | None, flags: FileFlags) -> dict[str, Any]:
    needed = (target, feature) if feature else (target,)
    with files.read(data, files.Options(**flags.given(), needed=needed), {} if feature else None) as parsed:
        show_findings(parsed.findings)
        if parsed.matrix is not None:
            raise InputError("The lesson needs a table with named columns, not a svmlight file.")
        target = files.find_column(target, parsed.names)
        names = _candidates(parsed, target, feature)
        rows = Rows.of(parsed, names, {TARGET: target}).with_numbers(TARGET, " The lesson fits a line.")
        rows = rows.sample(LAZY_CELLS // len(names)) if rows.is_lazy else rows
    y = rows.column(TARGET)
    pairs = {x.name: _finite_pairs(x, y) for x in rows.features().get_columns()}
    strengths = {name: strength for name, pair in pairs.items() if (strength := _strength(pair)) is not None}
    if not strengths:
        raise InputError(
            f"A line needs {FEWEST_ROWS} rows or more in which {target!r} and "
            f"{repr(names[0]) if feature else 'another column of numbers'} are known, and both must vary."
        )
    best = max(strengths, key=strengths.__getitem__)
    if len(names) > 1:
        note(
            f"The lesson uses {best!r}, the column most correlated with {target!r}. --feature picks another."
        )
    if left_out := len(y) - len(pairs[best]):
        note(f"Left out {count(left_out, 'row')} in which {best!r} or {target!r} is missing or infinite.")
    return {
        "x": pairs[best]["x"].to_numpy(),
        "y": pairs[best]["y"].to_numpy(),
        "feature": best,
        "target": target,
    }


def _candidates(parsed: files.ParsedFile, target: str, feature: str | None) -> list[str]:
    numbers = [
        name for name, dtype in parsed.frame.collect_schema().items() if dtype.is_numeric() and name != target
    ]
    if feature is not None:
        if (feature := files.find_column(feature, parsed.names)) not in numbers:
            raise InputError(f"--feature {feature!r} must be a column of numbers other than the target.")
        return [feature]
    if not numbers:
        raise InputError(
            f"The lesson needs a column of numbers to predict {target!r} from, but there is none."
        )
    counters = files.row_number_findings(parsed.frame.head(LAZY_CELLS // len(numbers)))
    return [name for name in numbers if name not in counters] or numbers


def _finite_pairs(x: pl.Series, y: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"x": x.cast(pl.Float64), "y": y}).filter(pl.all_horizontal(pl.all().is_finite()))


def _strength(pair: pl.DataFrame) -> float | None:
    """How much of the target a line explains. Counting rows keeps a nearly empty column from winning."""
    if len(pair) < FEWEST_ROWS or any(each.min() == each.max() for each in pair.get_columns()):
        return None
    return len(pair) * pair.select(pl.corr("x", "y")).item() ** 2
