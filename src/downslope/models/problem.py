"""The arguments of `fit`, checked and encoded once. Everything past this point trusts them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downslope.descent.run import Finding
from downslope.engines.engine import Engine
from downslope.engines.memory import MemoryEngine
from downslope.engines.threads import Threads
from downslope.errors import InputError
from downslope.models.losses import Loss, log_loss
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding, learn_encoding
from downslope.tables.inputs import Inputs, read_inputs
from downslope.tables.targets import class_factors, read_classes, read_numbers, read_weights


@dataclass(frozen=True)
class Problem:
    """Rows to fit. `totals` is `Loss.totals` over all of them, with the class weights in `block.weight`.

    Rows of weight 0 are still in `block`, and may hold anything finite. Infinite cells have not been looked
    for, since a model can do that in its own first pass (see `Encoding.refuse_infinite`).
    """

    block: Block
    encoding: Encoding
    loss: Loss
    classes: np.ndarray | None
    totals: np.ndarray
    findings: list[Finding]

    @property
    def has_offset(self) -> bool:
        return self.block.offset is not None

    def engine(self, threads: Threads) -> Engine:
        return MemoryEngine.split(self.block, threads, self.loss.outputs)

    def refuse_infinite(self) -> None:
        self.encoding.refuse_infinite(self.block)


def pose(
    X: Any,
    y: Any,
    loss: Loss | None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    categories: Any = None,
    class_weight: Any = None,
    n_jobs: int | None = None,
) -> Problem:
    """`loss` is None when the target holds classes."""
    inputs = read_inputs(X)
    _refuse_empty(inputs)
    weight, classes = read_weights(sample_weight, inputs.rows), None
    if loss is None:
        classes, target = read_classes(y, inputs.rows, weight)
        loss = log_loss(len(classes))
        if class_weight is not None:
            factors = class_factors(class_weight, classes, loss.totals(target, weight))
            weight = factors[target.astype(np.intp)] * (1.0 if weight is None else weight)
    else:
        target = read_numbers("The target", y, inputs.rows)
        loss.check_target(target, weight)
    if inputs.readers:
        with Threads(n_jobs) as threads:
            inputs.read_ahead(threads.map)
    encoding, findings = learn_encoding(inputs, categories, weight)
    offsets = read_offset(offset, inputs.rows, loss)
    block = replace(encoding.encode(inputs, quiet=True), target=target, weight=weight, offset=offsets)
    totals = loss.totals(target, weight)
    loss.check_totals(totals)
    return Problem(block, encoding, loss, classes, totals, findings)


def read_offset(offset: Any, rows: int, loss: Loss) -> np.ndarray | None:
    if offset is None:
        return None
    if loss.outputs > 1:
        raise InputError(f"offset adds to one logit, so it needs two classes, not {loss.outputs}.")
    return read_numbers("offset", np.full(rows, offset) if np.isscalar(offset) else offset, rows)


def _refuse_empty(inputs: Inputs) -> None:
    if not inputs.names:
        raise InputError(
            f"X has no columns: 0 feature(s) (shape=({inputs.rows}, 0)) while a minimum of 1 is required."
        )
    if not inputs.rows:
        raise InputError("X has no rows, so there is nothing to fit.")
