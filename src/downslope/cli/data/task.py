"""Whether a target holds classes or quantities, and so which loss is fitted."""

from contextlib import suppress

import polars as pl

from downslope.cli.data.rows import EXPOSURE, TARGET, Check, Rows
from downslope.descent.run import Finding
from downslope.errors import InputError, check_choice
from downslope.models.losses import REGRESSION_LOSSES
from downslope.models.options import CLASSES, ModelOptions
from downslope.models.problem import Problem
from downslope.tables.cells import label_text
from downslope.tables.files.names import fold
from downslope.tables.targets import MOST_CLASSES
from downslope.words import alternatives, count, listing

# Whole numbers with at most this many values may well be the codes of classes.
FEW_VALUES = 20
DEFAULT_FOR_NUMBERS, DEFAULT_FOR_COUNTS = ModelOptions.loss, "poisson"


def stated_loss(task: str | None, loss: str | None, has_exposure: bool) -> str | None:
    """The name of the loss that the flags settle, whatever the target holds; or `CLASSES`."""
    if loss in ("logistic", "logit", "softmax", "binomial"):  # What other programs call it.
        raise InputError(f"There is no --loss {loss}. Leave it out: classes get the log loss by themselves.")
    if loss is not None and loss != CLASSES:
        check_choice("loss", loss, tuple(REGRESSION_LOSSES))
    for_rates = [name for name, kind in REGRESSION_LOSSES.items() if kind.link.multiplies]
    if has_exposure and (task == "classes" or loss not in (None, *for_rates)):
        raise InputError(f"--exposure is for counts and amounts, with --loss {alternatives(for_rates)}.")
    if task and loss and (task == "classes") != (loss == CLASSES):
        raise InputError(f"--loss {loss} cannot go with --task {task}. Leave one of them out.")
    if has_exposure:
        return loss or DEFAULT_FOR_COUNTS
    return loss or {"classes": CLASSES, "regression": DEFAULT_FOR_NUMBERS}.get(task or "")


def has_dispersion(loss: str | None) -> bool:
    return loss in REGRESSION_LOSSES and REGRESSION_LOSSES[loss].has_dispersion


def choose_loss(rows: Rows, stated: str | None) -> tuple[Rows, str, list[Finding]]:
    dtype, target, title = rows.dtype(TARGET), pl.col(TARGET), rows.title(TARGET)
    if stated not in (None, CLASSES):
        advice = "" if EXPOSURE in rows.roles else " To read such cells as missing, name it with --number."
        return rows.with_numbers(TARGET, advice), stated, []
    if dtype.is_temporal():
        raise InputError(f"{title} holds dates. Predict a number, such as the days from another date.")
    # The estimate spares a table of all the values of a quantity.
    estimates = rows.reduce(lambda some: some.select(target.approx_n_unique()))
    values, total = int(estimates.to_numpy().max()), rows.count()
    if values < 2 * MOST_CLASSES or (not rows.is_lazy and (stated or not dtype.is_numeric())):
        values = rows.reduce(lambda some: some.select(target.unique())).n_unique()
    if values == 1:
        only = str(rows.first(target))
        raise InputError(f"{title} has only one value or class, {only!r}, so there is nothing to predict.")
    if stated or values == 2 or not dtype.is_numeric():
        _check_classes(rows, values, total)
        return rows, CLASSES, []
    findings = []
    if values <= min(FEW_VALUES, total / 2) and not rows.totals((target % 1 != 0).sum())[0]:
        message = (
            f"{title} has only {values} different whole numbers, which were fitted as quantities. "
            "If they are classes, give --task classes."
        )
        findings.append(Finding("few_values", message))
    return rows, DEFAULT_FOR_NUMBERS, findings


def class_as_read(rows: Rows, name: str) -> str:
    """Classes may be typed in any letter case, as they may be written in the file."""
    labels = rows.parsed.spellings[rows.roles[TARGET]].get("labels", [])
    known = (
        {"true": "1", "false": "0"}
        if rows.dtype(TARGET) == pl.Boolean
        else {fold(each): each for each in labels}
    )
    return name if name in labels else known.get(fold(name), name)


def with_positive(problem: Problem, rows: Rows, positive: str | None) -> Problem:
    """The problem that models the class which --positive names."""
    if positive is None:
        return problem
    if problem.classes is None or len(problem.classes) > 2:
        holds = "quantities" if problem.classes is None else f"{len(problem.classes):,} classes"
        raise InputError(f"--positive picks one of two classes, but {rows.roles[TARGET]!r} holds {holds}.")
    labels, name = list(map(label_text, problem.classes)), class_as_read(rows, positive)
    if rows.dtype(TARGET).is_numeric():
        with suppress(ValueError):
            name = name if name in labels else label_text(float(name))
    if name not in labels:
        raise InputError(f"--positive names {positive!r}, but the classes are {listing(problem.classes)}.")
    return problem if name == labels[1] else problem.with_classes_swapped()


def _check_classes(rows: Rows, classes: int, total: int) -> None:
    title, dtype = rows.title(TARGET), rows.dtype(TARGET)
    remedy = (
        "give --task regression instead" if dtype.is_numeric() else f"give --number {rows.roles[TARGET]!r}"
    )
    advice = f"If it is a quantity, such as a price, {remedy}."
    if classes > MOST_CLASSES:
        raise InputError(f"{title} would have {classes:,} classes; the limit is {MOST_CLASSES:,}. {advice}")
    if classes > max(FEW_VALUES, total / 2):
        raise InputError(
            f"{title} would have {classes:,} classes in {count(total, 'row')}, too few to learn. {advice}"
        )
    if dtype.is_float() and classes > 2:
        ending = f", so it holds no classes. {advice}"
        rows.refuse([Check(pl.col(TARGET) % 1 != 0, f"{title} has a fraction", ending)])
