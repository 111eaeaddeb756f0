"""Levels that a model never saw, reported once for a file and not once for each chunk."""

import warnings
from collections import Counter
from typing import Any

import numpy as np

from downslope.cli.data.rows import Rows
from downslope.descent.run import DescentWarning, Finding
from downslope.models.model import Model
from downslope.tables.block import Block
from downslope.words import count, listing

EXAMPLES = 6


class UnseenLevels:
    """Encodes chunk after chunk for a model, and keeps one count of the levels that it never saw."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._rows: Counter[str] = Counter()
        self._examples: dict[str, list[Any]] = {}

    def encode(self, chunk: Rows, offset: Any) -> Block:
        encoding, features = self.model.encoding, chunk.features()
        if not encoding.named:
            return self.model.encode(features, offset=offset)
        if not features.width:  # All of the model's columns were ignored, but the rows still count.
            features = chunk.frame
        with warnings.catch_warnings(action="ignore", category=DescentWarning):
            block = self.model.encode(features, offset=offset)
        for codes, at, end in zip(block.codes.T, encoding.levels, encoding.slot_starts[1:], strict=True):
            name = encoding.names[at]
            if len(new := features[name].gather(np.flatnonzero(codes == end - 1)).drop_nulls()):
                self._rows[name] += len(new)
                self._examples.setdefault(name, new.unique(maintain_order=True).head(EXAMPLES).to_list())
        return block

    def findings(self) -> list[Finding]:
        return [
            Finding(
                "unseen_levels",
                f"Column {name!r} has {count(rows, 'row')} with a level that the fit never saw, such as "
                f"{listing(self._examples[name])}. Such rows get the column's mean effect.",
                fault=True,
            )
            for name, rows in self._rows.items()
        ]
