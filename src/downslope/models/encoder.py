"""Turning further rows, with their target, weight, offset and extras, into a block."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.errors import InputError, counting_from
from downslope.models.losses import Loss
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding, OnUnseen, UnseenLevels
from downslope.tables.formula.encoding import FormulaEncoding
from downslope.tables.inputs import read_inputs
from downslope.tables.parts import Part
from downslope.tables.ranges import Ranges
from downslope.tables.targets import class_positions, read_extras, read_numbers, read_weights, weigh_classes


@dataclass(frozen=True, eq=False)
class Encoder:
    """Encodes a part as the fit's rows were. `factors` are the classes' weights.

    `for_fit` says that these are the fit's own rows. A class that is unknown there has weight 0, and is no
    error. `on_unseen` is also told of values far outside the `ranges`.
    """

    encoding: Encoding
    loss: Loss
    classes: np.ndarray | None
    factors: np.ndarray | None = None
    for_fit: bool = False
    on_unseen: OnUnseen = UnseenLevels.warn
    ranges: Ranges | None = None

    def __call__(self, part: Part) -> Block:
        with counting_from(part.first_row):
            found = (source := self.encoding.source).encode(read_inputs(part.X), self.on_unseen)
            if self.ranges and self.on_unseen:
                list(map(self.on_unseen, self.ranges.far_values(found, source)))
            if isinstance(self.encoding, FormulaEncoding):
                found = self.encoding.expand(found, self.on_unseen)
        if part.y is None and part.offset is None and not part.first_row and not part.extras:
            return found
        rows, target = len(found), None
        with counting_from(part.first_row):
            weight = read_weights(part.weight, rows, may_be_all_zero=True)
            offset = read_offset(part.offset, rows, self.loss)
            extras = read_extras(part.extras, rows)
            if part.y is not None and self.classes is not None:
                target = np.maximum(class_positions(part.y, rows, self.classes, allow_new=self.for_fit), 0.0)
                if self.factors is not None:
                    weight = weigh_classes(self.factors, target, weight)
            elif part.y is not None:
                target = read_numbers("The target", part.y, rows)
                self.loss.check_target(target, weight)
        return Block(found.numbers, found.codes, found.slots, target, weight, offset, part.first_row, extras)

    def refuse_infinite(self, part: Part) -> None:
        self.encoding.refuse_infinite(self(part))


def read_offset(offset: Any, rows: int, loss: Loss) -> np.ndarray | None:
    if offset is None:
        return None
    if loss.outputs > 1:
        raise InputError(f"offset adds to one logit, so it needs two classes, not {loss.outputs}.")
    return read_numbers("offset", np.full(rows, offset) if np.isscalar(offset) else offset, rows)
