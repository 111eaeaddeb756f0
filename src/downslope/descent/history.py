"""The path of a descent, in bounded memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from downslope.descent.point import Layout, Point, Vector, inner

# Parameter values that a history keeps. More gives large models a finer path, and larger model files.
NUMBERS_KEPT = 200_000


@dataclass
class History:
    """Entry `i` of each field is the state after epoch `i`; 0 is the start.

    Losses and slope sizes are kept for every epoch. When the vectors would pass `NUMBERS_KEPT`, only
    evenly spaced epochs and the latest keep theirs, and `params` and `gradient` are None at the others.
    """

    layout: Layout
    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    slope_size: list[float] = field(default_factory=list)
    points: dict[int, Point] = field(default_factory=dict, repr=False)
    spacing: int = 1
    violation: list[float] = field(default_factory=list)  # Empty without constraints.

    @property
    def params(self) -> Sequence[Any]:
        return _Shaped(self, "params")

    @property
    def gradient(self) -> Sequence[Any]:
        return _Shaped(self, "slope")

    def __len__(self) -> int:
        return len(self.loss)

    def add(self, point: Point) -> None:
        epoch = len(self.loss)
        self.loss.append(float(point.loss))
        self.slope_size.append(math.sqrt(inner(point.slope, point.slope)))
        if point.validation_loss is not None:
            self.validation_loss.append(float(point.validation_loss))
        if (epoch - 1) % self.spacing:
            self.points.pop(epoch - 1, None)
        self._make_room(point.params.size)
        self.points[epoch] = point

    def preceded_by(self, start: Point) -> "History":
        return replace(
            self,
            loss=[float(start.loss), *self.loss],
            slope_size=[math.sqrt(inner(start.slope, start.slope)), *self.slope_size],
            points={0: start} | {epoch + 1: point for epoch, point in self.points.items()},
        )

    def translated(self, layout: Layout, size: int, translate: Callable[[Point], Point]) -> "History":
        """The same path in vectors of another `size`. Fewer may be kept: at worst, only the latest."""
        other, latest = replace(self, layout=layout, points=dict(self.points)), len(self) - 1
        last = {latest: other.points.pop(latest)} if latest in other.points else {}
        other._make_room(size)
        earlier = other.points if size <= NUMBERS_KEPT else {}
        other.points = {epoch: translate(point) for epoch, point in (earlier | last).items()}
        return other

    def _make_room(self, size: int) -> None:
        """For one more point of this size."""
        while len(self.points) > max(1, NUMBERS_KEPT // max(1, size) - 1):
            self.spacing *= 2
            self.points = {at: kept for at, kept in self.points.items() if at % self.spacing == 0}


@dataclass(frozen=True, eq=False)
class _Shaped(Sequence[Any]):
    """One vector of each epoch, put into the user's shape when it is asked for."""

    history: History
    vector: str

    def __len__(self) -> int:
        return len(self.history)

    def __getitem__(self, index: int | slice) -> Any:
        epoch = range(len(self))[index]
        if isinstance(epoch, range):
            return [self[each] for each in epoch]
        if epoch not in self.history.points:
            return None
        flat: Vector = getattr(self.history.points[epoch], self.vector)
        return self.history.layout.shape(flat.copy())

    def __repr__(self) -> str:
        return repr(self[:])
