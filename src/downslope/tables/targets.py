"""The values that come with each row: the target, the weight, the offset and any extras."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from downslope.errors import InputError, RowError, nearest
from downslope.tables.cells import (
    Cells,
    Labels,
    Numbers,
    as_array,
    as_labels,
    as_series,
    category_labels,
    column_cells,
    label_text,
    table_columns,
)
from downslope.tables.devices import as_cupy, is_on_gpu, to_host
from downslope.words import listing, option

MOST_CLASSES = 1000
_WHOLE = re.compile("0|-?[1-9][0-9]{0,18}")


def read_numbers(name: str, values: Any, rows: int, may_stay_on_gpu: bool = False) -> np.ndarray:
    """One finite float64 for each row."""
    cells = _cells(name, values, rows, may_stay_on_gpu)
    if isinstance(cells, Labels):
        try:
            numbers = np.array([*cells.distinct, np.nan], dtype=np.float64)[cells.codes]
        except (TypeError, ValueError):
            raise InputError(
                f"{name} must hold numbers, but has text, such as {listing(cells.distinct[:3])}."
            ) from None
    else:
        numbers = cells.values.astype(np.float64, "C", copy=False)
    if not np.isfinite(numbers).all():
        refuse_rows(np.isnan(numbers), f"{name} is missing (NaN)")
        refuse_rows(np.isinf(numbers), f"{name} is infinite")
    return numbers


def read_weights(values: Any, rows: int, may_be_all_zero: bool = False) -> np.ndarray | None:
    """`may_be_all_zero` is for a part of a table, whose other parts may have the weight."""
    if values is None:
        return None
    weight = read_numbers("sample_weight", np.full(rows, values) if np.isscalar(values) else values, rows)
    refuse_rows(weight < 0, "sample_weight is negative")
    check_some_weight(may_be_all_zero or weight.any())
    return weight


def check_some_weight(has_weight: Any) -> None:
    if not has_weight:
        raise InputError("sample_weight is zero in every row, so there is nothing to fit.")


def read_extras(extras: Mapping[str, Any], rows: int) -> dict[str, np.ndarray]:
    """Each row's label as an int64 key, for the extras that were given.

    A whole number is its own key, and any other label gets a 64-bit hash. So a label has the same key in
    every part of a table, on any worker, and no pass is needed to list the labels first.
    """
    keys = {}
    for name, values in extras.items():
        if values is not None:
            cells = _cells(name, np.full(rows, values) if np.isscalar(values) else values, rows)
            labels = category_labels(name, cells)
            refuse_rows(labels.codes < 0, f"{name} is missing")
            distinct: Any = labels.distinct
            if not (isinstance(distinct, np.ndarray) and distinct.dtype.kind == "i"):
                distinct = [_key(label_text(label)) for label in distinct]
            keys[name] = np.asarray(distinct, np.int64)[labels.codes]
    return keys


def _key(label: str) -> int:
    if _WHOLE.fullmatch(label) and -(2**63) <= int(label) < 2**63:
        return int(label)
    digest = hashlib.blake2b(label.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def read_classes(
    values: Any, rows: int, weight: np.ndarray | None = None, may_stay_on_gpu: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them. Rows of weight 0 bring no class."""
    cells = _cells("The target", values, rows, may_stay_on_gpu)
    if isinstance(cells, Numbers) and rows and not cells.are_dates and (weight is None or weight.all()):
        numbers = cells.values
        low, high = numbers.min(), numbers.max()  # The usual two numbers need no count.
        if -np.inf < low < high < np.inf and ((numbers == low) | (is_high := numbers == high)).all():
            return np.array([to_host(low), to_host(high)]), is_high.astype(np.float64)
        cells = Numbers(to_host(cells.values))
    labels = _labels(cells)
    distinct: Any = labels.distinct
    present = np.bincount(labels.codes, weight).nonzero()[0]
    _check_classes(labels, len(present))
    classes = _class_array([distinct[code] for code in present], values)
    if len(classes) < 2:
        raise InputError(
            f"The target has only one class, {listing(classes)}, so there is nothing to tell apart."
        )
    order = classes.argsort()
    positions = np.zeros(len(distinct))
    positions[present[order]] = np.arange(len(order))
    return classes[order], positions[labels.codes]


def known_classes(given: Any, before: np.ndarray | None) -> np.ndarray:
    """The classes of a stream of chunks, from `partial_fit`'s argument and from the earlier calls."""
    if given is None:
        if before is None:
            raise InputError("The first call of partial_fit needs classes=, with every class that may come.")
        return before
    classes = read_classes(given, len(given))[0]
    if before is not None and not np.array_equal(classes, np.sort(before)):
        raise InputError(f"classes is {given!r}, which is not the same as before: {before!r}.")
    return classes if before is None else before


def class_weights(values: Any, rows: int, weight: np.ndarray | None) -> dict[Any, float]:
    """The total weight of each class in one part of a table."""
    labels = _labels(_cells("The target", values, rows))
    totals = np.bincount(labels.codes, weight)
    _check_classes(labels, int(np.count_nonzero(totals)))
    return {labels.distinct[code]: float(totals[code]) for code in np.flatnonzero(totals).tolist()}


def class_positions(values: Any, rows: int, classes: np.ndarray, allow_new: bool = False) -> np.ndarray:
    """Each row's position among the `classes` of a fitted model; -1 for another class, if that is allowed."""
    labels = _labels(_cells("The target", values, rows))
    known = {label_text(label): position for position, label in enumerate(classes)}
    positions = np.array([known.get(label_text(label), -1) for label in labels.distinct], float)[labels.codes]
    if not allow_new and (positions < 0).any():
        first = labels.distinct[labels.codes[positions.argmin()]]
        refuse_rows(positions < 0, f"The target has a class that the fit never saw, such as {str(first)!r},")
    return positions


def class_factors(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """What `class_weight` multiplies each class's rows by, given the classes' total weights."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / len(classes) / totals
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    given = {label_text(label): factor for label, factor in class_weight.items()}
    texts = [label_text(label) for label in classes]
    # A fold of a cross-validation may lack a class, so spare keys count only while a class has none.
    if (spare := sorted(set(given) - set(texts))) and set(texts) - set(given):
        raise InputError(
            f"{option('class_weight')} names {spare[0]!r}, which is not a class.{nearest(spare[0], texts)}"
        )
    factors = read_numbers(option("class_weight"), [given.get(text, 1.0) for text in texts], len(texts))
    if (factors < 0).any() or np.count_nonzero(factors) < 2:
        raise InputError(
            f"{option('class_weight')} must not be negative, and must leave two classes with some weight."
        )
    return factors


def weigh_classes(factors: np.ndarray, target: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Each row's weight, times the factor of its class."""
    return factors[target.astype(np.intp)] * (1.0 if weight is None else weight)


def refuse_rows(wrong: np.ndarray, what: str, advice: str = "") -> None:
    if wrong.any():
        raise RowError(what, int(wrong.argmax()), int(wrong.sum()), advice)


def _cells(name: str, values: Any, rows: int, may_stay_on_gpu: bool = False) -> Cells:
    if values is None:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    if may_stay_on_gpu and is_on_gpu(values) and (values := as_cupy(values)).shape == (rows,):
        return Numbers(values)
    values = values if isinstance(values, np.ndarray) else as_series(to_host(values))
    if not hasattr(values, "shape"):
        array = np.asarray(values)
        values = (
            np.asarray(values, dtype=object) if array.dtype.kind == "U" else array
        )  # Keep NaN among text.
    if len(values.shape) == 2 and values.shape[1] == 1:
        if (table := table_columns(values)) and table.rows == rows:
            return table.read(0)
        values = as_array(values)[:, 0]
    if values.shape != (rows,):
        raise InputError(
            f"{name} must have one value for each of the {rows:,} rows, not shape {values.shape}."
        )
    return column_cells(values)


def _labels(cells: Cells) -> Labels:
    if isinstance(cells, Numbers) and cells.values.dtype.kind == "f":
        refuse_rows(np.isinf(cells.values), "The target is infinite")
    labels = as_labels(cells)
    refuse_rows(labels.codes < 0, "The target is missing (NaN)")
    return labels


def _check_classes(labels: Labels, present: int) -> None:
    distinct: Any = labels.distinct
    is_float = isinstance(distinct, np.ndarray) and distinct.dtype.kind == "f"
    if is_float and len(distinct) > 2 and len(fractions := distinct[distinct % 1 > 0]):
        raise InputError(
            f"Unknown label type: the target is continuous, with values such as {fractions[0]:g}. "
            "Fit a regression instead."
        )
    if present > MOST_CLASSES:
        raise InputError(
            f"The target has {present:,} classes; the limit is {MOST_CLASSES:,}. "
            "If it is a quantity, such as a price, fit a regression instead."
        )


def _class_array(labels: list[Any], values: Any) -> np.ndarray:
    """Classes keep the type that the user gave them, as far as a model file can hold it."""
    classes = np.array(labels)
    if classes.dtype.kind in "biuf":
        return classes
    is_unicode = isinstance(values, list) or getattr(getattr(values, "dtype", None), "kind", "") == "U"
    return np.array([label_text(label) for label in labels], dtype=str if is_unicode else object)
