"""Levels that a model never saw and far values, reported once for a file and not once for each chunk."""

from dataclasses import replace
from typing import Any

from downslope.cli.data.rows import Rows
from downslope.descent.run import Finding
from downslope.models.model import Model
from downslope.tables.block import Block
from downslope.tables.encoding import UnseenLevels
from downslope.tables.parts import Part
from downslope.tables.ranges import FarValues


class ChunkEncoder:
    """Encodes chunk after chunk for a model, and keeps one count for each column."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._encoder = replace(model.encoder, on_unseen=self._count)
        self._unseen: dict[str, UnseenLevels | FarValues] = {}

    def encode(self, chunk: Rows, offset: Any) -> Block:
        features = chunk.features()
        if not features.shape[1]:  # All of the model's columns were ignored, but the rows still count.
            features = chunk.frame
        return self._encoder(Part(features, offset=offset))

    def findings(self) -> list[Finding]:
        return [Finding(each.kind, str(each), fault=True) for each in self._unseen.values()]

    def _count(self, new: UnseenLevels | FarValues) -> None:
        old = self._unseen.get(new.column)
        self._unseen[new.column] = replace(old, rows=old.rows + new.rows) if old else new
