"""Which rows count, and the checks of their targets, weights and exposures."""

import polars as pl

from downslope.cli.data.rows import EXPOSURE, LABELS, TARGET, WEIGHT, Check, Rows
from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.words import count


def usable_rows(rows: Rows) -> tuple[Rows, list[Finding]]:
    """The rows that have a target and count for something, once their weights and exposures are checked."""
    rows, findings = leave_out(rows, pl.col(TARGET).is_null(), TARGET, "no_target", "is missing")
    checks = []
    for role in filter(rows.roles.__contains__, (WEIGHT, EXPOSURE)):
        checks += [Check(pl.col(role).is_null(), f"{rows.title(role)} is missing"), *impossible(rows, role)]
    for role in filter(rows.roles.__contains__, LABELS):
        checks.append(Check(pl.col(role).is_null(), f"{rows.title(role)} is missing"))
    rows.refuse(checks)
    if WEIGHT in rows.roles:
        rows, found = leave_out(rows, pl.col(WEIGHT) == 0, WEIGHT, "no_weight", "is zero")
        findings += found
    if rows.dtype(TARGET).is_float():
        rows.refuse([Check(pl.col(TARGET).is_infinite(), f"{rows.title(TARGET)} is infinite")])
    if EXPOSURE in rows.roles:
        rows = rows.with_numbers(TARGET, " --exposure is for counts and amounts.")
        unexposed, ending = pl.col(EXPOSURE) == 0, ", where the target is not. Correct or remove it."
        rows.refuse([Check(unexposed & (pl.col(TARGET) != 0), f"{rows.title(EXPOSURE)} is zero", ending)])
        rows, found = leave_out(rows, unexposed, EXPOSURE, "no_exposure", "is zero")
        findings += found
    return rows, findings


def impossible(rows: Rows, role: str) -> list[Check]:
    """What no weight or exposure can be, for `Rows.refuse`."""
    return [
        Check(pl.col(role) < 0, f"{rows.title(role)} is negative"),
        Check(pl.col(role).is_infinite(), f"{rows.title(role)} is infinite"),
    ]


def leave_out(rows: Rows, unwanted: pl.Expr, role: str, kind: str, why: str) -> tuple[Rows, list[Finding]]:
    left_out, total = rows.totals(unwanted.sum(), pl.len())
    if left_out == total:
        raise InputError(f"{rows.title(role)} {why} in every row.")
    if not left_out:
        return rows, []
    message = f"Left out {count(left_out, 'row')} in which the{role.rstrip()} {rows.roles[role]!r} {why}."
    return rows.where(~unwanted), [Finding(kind, message)]
