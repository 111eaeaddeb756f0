"""What every fitted model can do, whatever its kind."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from downslope.descent.point import Layout
from downslope.descent.run import Run
from downslope.errors import InputError
from downslope.models.losses import Loss
from downslope.models.problem import read_offset
from downslope.tables.block import Block
from downslope.tables.encoding import Encoding
from downslope.tables.inputs import read_inputs
from downslope.tables.targets import class_positions, read_numbers, read_weights

Arrays = dict[str, np.ndarray]


@dataclass(eq=False, kw_only=True)
class Model(ABC):
    """`options` are the estimator's parameters. `origin` is JSON on the file that the command line fitted."""

    kind: ClassVar[str]

    encoding: Encoding
    loss: Loss
    classes: np.ndarray | None
    run: Run
    needs_offset: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    origin: dict[str, Any] = field(default_factory=dict)

    @abstractmethod
    def raw(self, block: Block) -> np.ndarray:
        """Predictions before the link, as float64 (outputs, rows), with the offset. Refuses infinities."""

    @abstractmethod
    def parts(self) -> tuple[dict[str, Any], Arrays]:
        """What this kind adds to the model file: JSON values and arrays."""

    @classmethod
    @abstractmethod
    def restore(
        cls, saved: dict[str, Any], arrays: Arrays, encoding: Encoding, loss: Loss, classes: np.ndarray | None
    ) -> tuple[dict[str, Any], Layout]:
        """From `parts`: the fields that this kind adds, and the layout of its run."""

    def encode(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, needs_target: bool = False
    ) -> Block:
        """New rows, checked and encoded as the fitted ones were."""
        if self.needs_offset and offset is None:
            raise InputError("The model was fitted with an offset, so it needs one here too. Pass offset=.")
        block = self.encoding.encode(read_inputs(X))
        if needs_target and (y is None or not len(block)):
            raise InputError(
                "This needs rows and their target, but " + ("y is None." if len(block) else "X has no rows.")
            )
        if y is None and offset is None:
            return block
        rows = len(block)
        target, weight = None, read_weights(sample_weight, rows)
        if y is not None and self.classes is not None:
            target = class_positions(y, rows, self.classes)
        elif y is not None:
            target = read_numbers("The target", y, rows)
            self.loss.check_target(target, weight)
        return replace(block, target=target, weight=weight, offset=read_offset(offset, rows, self.loss))

    def expect(self, X: Any, offset: Any = None) -> np.ndarray:
        """The expected target (rows,); for classes, their probabilities (rows, classes)."""
        return self.loss.mean(self.raw(self.encode(X, offset=offset)))

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The expected target, or the likeliest class."""
        raw = self.raw(self.encode(X, offset=offset))
        return self.loss.mean(raw) if self.classes is None else self.classes[likeliest(raw)]

    def save(self, path: str | os.PathLike[str]) -> None:
        from downslope.models.storage import save_model

        save_model(self, path)


def likeliest(raw: np.ndarray) -> np.ndarray:
    """The position of each row's likeliest class."""
    return raw.argmax(axis=0) if len(raw) > 1 else (raw[0] > 0).astype(np.intp)
