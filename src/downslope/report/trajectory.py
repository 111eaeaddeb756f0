"""The epochs of a run that the animation steps through. Each is a *frame*."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from downslope.descent.run import Run
from downslope.report.charts.scene import Panel, Scene

# More frames make a smoother film and a larger file. The first epochs, where most happens, are never skipped.
MOST_FRAMES, FIRST_FRAMES = 48, 20


@dataclass(frozen=True, eq=False)
class Trajectory:
    """`params` and `slopes` are (frames, size). If the run kept no path, they have one row: its result.

    `epochs` has each frame's epoch, `kept` is the frame of the result, and `name` names a parameter by
    position.
    """

    run: Run
    epochs: list[int]
    params: np.ndarray
    slopes: np.ndarray
    kept: int
    name: Callable[[int], str]

    @classmethod
    def of(cls, run: Run, kept_epoch: int | None = None) -> Self:
        result = run.kept_epoch if kept_epoch is None else kept_epoch
        points = {run.kept_epoch: run.point} | run.history.points
        epochs = spread_out(sorted(points) if run.history.points else list(range(run.epochs + 1)), result)
        shown = [points[epoch] for epoch in epochs] if run.history.points else [run.point]
        params = np.array([each.params for each in shown], float)
        unknown = np.broadcast_to(np.nan, params.shape[1])  # A large net does not record its slopes.
        slopes = np.array([each.slope if each.slope.size else unknown for each in shown], float)
        return cls(run, epochs, params, slopes, epochs.index(result), run.history.layout.name)

    @property
    def has_path(self) -> bool:
        return len(self.params) == len(self.epochs)

    @property
    def result(self) -> int:
        """The row of `params` that holds the result."""
        return self.kept if self.has_path else 0

    @property
    def losses(self) -> np.ndarray:
        """The loss at each row of `params`."""
        history = self.run.history
        return np.array([history.loss[epoch] for epoch in self.epochs] if self.has_path else [self.run.loss])

    @property
    def ranks(self) -> np.ndarray:
        """The losses, whose lowest a picture centres on. Under constraints, that is made the result's."""
        ranks = self.losses
        if self.run.constraints:
            ranks[self.result] = np.nextafter(ranks.min(), -np.inf)
        return ranks

    @property
    def free(self) -> np.ndarray:
        """The positions that were descended, as far as the run itself can tell."""
        if self.run.bounds is not None:
            return np.flatnonzero(self.run.bounds.free)
        if self.run.objective is not None:
            return np.arange(self.params.shape[1])
        return np.flatnonzero(((self.params != self.params[0]) | (self.slopes != 0)).any(axis=0))

    def scene(self, panels: list[Panel], sentences: list[str]) -> Scene:
        """A scene with a frame for each epoch, which plays up to the result."""
        labels = [f"Epoch {epoch:,}" if epoch else "Start" for epoch in self.epochs]
        return Scene(panels, labels, sentences, self.kept)


def spread_out(epochs: list[int], kept: int) -> list[int]:
    """At most about `MOST_FRAMES` of `epochs`, with ever wider gaps."""
    if len(epochs) <= MOST_FRAMES:
        return epochs
    later = np.geomspace(FIRST_FRAMES, len(epochs) - 1, MOST_FRAMES - FIRST_FRAMES).round().astype(int)
    return sorted({*epochs[:FIRST_FRAMES], *(epochs[at] for at in later), kept})
