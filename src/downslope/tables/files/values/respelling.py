"""A table from Python, read with the spellings of the file that a model was fitted to."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.tables.cells import Cells, Labels, Numbers, TableColumns, as_labels, column_cells, label_text
from downslope.tables.encoding import Encoding
from downslope.tables.files.values import inference, labels, numbers
from downslope.tables.files.values.spelling import Spelling
from downslope.tables.inputs import Inputs
from downslope.tables.iso_dates import read_dates


@dataclass(frozen=True)
class Respelling:
    """`spellings` go by the positions of `encoding`."""

    encoding: Encoding
    spellings: dict[int, Spelling]

    @classmethod
    def of(cls, encoding: Encoding, saved: dict[str, Any]) -> Self:
        spellings = {}
        for at, name in enumerate(encoding.names):
            if name in saved:
                levels = tuple(filter(None, encoding.levels.get(at, ())))
                spellings[at] = replace(Spelling.from_json(saved[name]), labels=levels)
        return cls(encoding, spellings)

    def __call__(self, inputs: Inputs) -> Inputs:
        """Text is read as in the file. Numbers and dates stay as they are, bar those that mean missing."""
        where, may_be_text = self.encoding.locate(inputs), set(inputs.unknown)
        changed: dict[int, Cells] = {}
        for at, spelling in self.spellings.items():
            if spelling.kind == "label":
                changed[where[at]] = _as_labels(inputs.cells(where[at]), spelling)
            elif spelling.missing or where[at] in may_be_text:
                changed[where[at]] = _as_values(self.encoding.names[at], inputs.cells(where[at]), spelling)
        if not changed:
            return inputs
        columns = TableColumns(
            list(inputs.names), inputs.rows, lambda at: changed.get(at) or inputs.cells(at)
        )
        return Inputs(inputs.rows, inputs.names, inputs.named, columns=columns, numbered=inputs.numbered)


def _as_labels(cells: Cells, spelling: Spelling) -> Labels:
    given = as_labels(cells)
    texts = list(map(label_text, given.distinct))
    if set(texts) <= set(spelling.labels):
        return given
    meant = labels.labels_meant(dict.fromkeys(texts, 1), spelling)
    codes = [-1 if meant[text] is None else code for code, text in enumerate(texts)]
    return Labels(np.array([*codes, -1])[given.codes], [meant[text] or "" for text in texts])


def _as_values(name: str, cells: Cells, spelling: Spelling) -> Cells:
    if isinstance(cells, Labels):
        # An ISO date is clear however the file wrote its own, unless it may be a code for a missing cell.
        dates = read_dates(cells) if spelling.kind == "date" and not spelling.missing else None
        cells = dates if isinstance(dates, Numbers) else _parsed(name, cells, spelling)
    if cells.are_dates or not (missing := list(numbers.among(spelling.missing))):
        return cells
    is_missing = np.any([cells.values == each for each in missing], axis=0)  # In the cells' own precision.
    return Numbers(np.where(is_missing, np.nan, cells.values))


def _parsed(name: str, cells: Labels, spelling: Spelling) -> Numbers:
    texts = pl.DataFrame({"text": list(map(label_text, cells.distinct))}, {"text": pl.String})
    is_stray = inference.is_stray("text", spelling).fill_null(False)
    if spelling.kind == "number" and spelling.decimal is None:  # The file never showed what a comma means.
        is_stray |= pl.col("text").str.contains(",")
    strays = texts[np.unique(cells.codes[cells.codes >= 0])].filter(is_stray)
    if len(strays) and not spelling.lenient:
        raise InputError(
            f"Column {name!r} has text such as {strays.item(0, 0)!r}, which is not how the file of the fit "
            f"wrote a {spelling.kind}. Convert the column, or empty the cell."
        )
    values = column_cells(texts.select(inference.parse("text", spelling)).to_series())
    assert isinstance(values, Numbers)
    return replace(values, values=np.append(values.values, np.nan)[cells.codes])
