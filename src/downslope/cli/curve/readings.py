"""The columns that a formula names, as checked arrays in memory."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from downslope.cli.curve.formula import Formula, Meanings, meanings
from downslope.cli.data.rows import SIGMA, TARGET, WEIGHT, Check, Rows
from downslope.cli.data.usable_rows import leave_out, usable_rows
from downslope.cli.flags import CurveFlags, FileFlags
from downslope.cli.output.terminal import show_findings
from downslope.descent.run import Finding
from downslope.errors import InputError, MissingColumnError
from downslope.tables import files


@dataclass(frozen=True)
class Readings:
    """`x` has the curve's columns under the file's names, and `y` is the value of the formula's left side."""

    meanings: Meanings
    x: dict[str, np.ndarray]
    y: np.ndarray
    sigma: np.ndarray | None
    weights: np.ndarray | None
    findings: list[Finding]


def read_readings(
    data: str, formula: Formula, declared: Collection[str], flags: CurveFlags, file_flags: FileFlags
) -> Readings:
    """Notes are shown as they arise, since one may explain an error that follows."""
    roles = {role: name for role, name in ((SIGMA, flags.sigma), (WEIGHT, flags.weight)) if name is not None}
    parsed, found = _read(data, formula, declared, list(roles.values()), file_flags)
    with parsed:
        show_findings([*parsed.findings, *found.findings])
        columns = list(dict.fromkeys([*found.readings.values(), *found.inputs.values()]))
        roles = {role: files.find_column(name, parsed.names) for role, name in roles.items()}
        for role, name in roles.items():
            if name == columns[0]:
                raise InputError(f"--{role.strip()} names {name!r}, which is the column being fitted.")
        # Each gets a role, so that the checks of `Rows` can name it. Spaces keep the roles apart.
        keys = {name: f" column{' ' * at}" if at else TARGET for at, name in enumerate(columns)}
        rows = Rows.of(parsed, [], roles | {key: name for name, key in keys.items()})
        rows, findings = _checked(rows.sample(parsed.rows), list(keys.values()))
        values = {name: rows.column(key).to_numpy() for name, key in keys.items()}
        y = formula.left.evaluate(found.constants | {name: values[at] for name, at in found.readings.items()})
        rows.refuse([Check(pl.lit(pl.Series(~np.isfinite(y))), f"{formula.left_text} has no finite value")])
    show_findings(findings)
    sigma, weights = (rows.column(role).to_numpy() if role in roles else None for role in (SIGMA, WEIGHT))
    x = {name: values[name] for name in found.inputs.values()}
    return Readings(found, x, y, sigma, weights, [*parsed.findings, *found.findings, *findings])


def _read(
    data: str, formula: Formula, declared: Collection[str], others: list[str], flags: FileFlags
) -> tuple[files.ParsedFile, Meanings]:
    """Only the columns in use are read, so that trouble in another costs nothing."""
    chosen: list[Meanings] = []

    def choose(columns: list[str]) -> list[str]:
        chosen.append(found := meanings(formula, columns, declared))
        return [*found.readings.values(), *found.inputs.values(), *others]

    target = formula.target
    options = files.Options(**flags.given(), target=target.name, needed=(target.name, *others), choose=choose)
    try:
        parsed = files.read(data, options)
    except MissingColumnError as error:
        raise (formula.error(str(error), target) if error.column == target.name else error) from None
    if parsed.matrix is not None:
        parsed.close()
        raise InputError("A curve needs a table with named columns, not a svmlight file.")
    return parsed, chosen[-1]


def _checked(rows: Rows, keys: list[str]) -> tuple[Rows, list[Finding]]:
    findings = []
    for key in keys:
        if key != TARGET and isinstance(rows.dtype(key), pl.Date | pl.Datetime):
            rows, note = _as_days(rows, key)
            findings.append(note)
        advice = f" To leave out such rows, give --number {rows.roles[key]!r}."
        rows = rows.with_numbers(key, advice)
    rows, found = usable_rows(rows)
    findings += found
    for key in keys[1:]:
        rows, found = leave_out(rows, pl.col(key).is_null(), key, "no_input", "is missing")
        rows.refuse([Check(pl.col(key).is_infinite(), f"{rows.title(key)} is infinite")])
        findings += found
    if SIGMA in rows.roles:
        rows, sigma = rows.with_numbers(SIGMA, ""), pl.col(SIGMA)
        problems = {"missing": sigma.is_null(), "infinite": sigma.is_infinite(), "not above 0": sigma <= 0}
        rows.refuse([Check(is_bad, f"{rows.title(SIGMA)} is {what}") for what, is_bad in problems.items()])
    return rows, findings


def _as_days(rows: Rows, key: str) -> tuple[Rows, Finding]:
    dates = pl.col(key)
    first = rows.query.select(dates.min()).collect().item()
    days = (dates - dates.min()).dt.total_days(fractional=True)
    message = f"{rows.title(key)} holds dates. The curve takes them as days since {first}."
    return replace(rows, frame=rows.frame.with_columns(days)), Finding("dates", message)
