"""One chunk of `partial_fit`, checked and encoded."""

from dataclasses import replace
from typing import Any

import numpy as np

from downslope.engines.engine import weighted_rows
from downslope.errors import InputError
from downslope.models.encoder import Encoder
from downslope.models.losses import log_loss
from downslope.models.options import ModelOptions
from downslope.models.problem import read_rows
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding
from downslope.tables.inputs import read_inputs
from downslope.tables.parts import Part
from downslope.tables.recoding import widen
from downslope.tables.targets import known_classes


def read_chunk(
    part: Part,
    classes: Any,
    options: ModelOptions,
    encoding: Encoding | None,
    known: np.ndarray | None,
    held: list[Block],
) -> tuple[Encoder, Block]:
    """An encoder that also knows this chunk's levels, and its rows that have weight (perhaps as views).

    `encoding` and the `known` classes are those so far. `held` are earlier rows, which these may join.
    """
    part, loss = part.gathered(), options.regression_loss()
    if loss is None:
        known = known_classes(classes, known)
        loss = log_loss(len(known))
    inputs = read_rows(part.X) if encoding is None else read_inputs(part.X)  # Later chunks may be empty.
    if part.y is None:
        raise InputError("partial_fit requires y to be passed, but the target y is None.")
    encoder = Encoder(widen(encoding, inputs, options.categories), loss, known)
    block = encoder(replace(part, X=inputs))
    encoder.encoding.refuse_infinite(block)
    if held and isinstance(block.numbers, np.ndarray) != isinstance(held[0].numbers, np.ndarray):
        raise InputError("The chunks given to partial_fit must be all dense, or all sparse with no NaN.")
    return encoder, weighted_rows(replace(block, weight=block.weights))
