"""The report on a run."""

import os

import numpy as np

from downslope.descent.run import Run
from downslope.report.charts.scene import Panel
from downslope.report.contents import MOST_LISTED, Table, first_of, report_page, scene_of
from downslope.report.landscape.panels import landscape
from downslope.report.landscape.probe import LossProbe
from downslope.report.landscape.projection import onto_axes, onto_slice
from downslope.report.page import for_notebook, write_page
from downslope.report.trajectory import Trajectory
from downslope.words import count, listing

NO_FUNCTION = (
    "A pickled run does not hold its function, nor a model's run its rows, so only the path is drawn. "
    "For a model, model.report(path, X, y) draws the loss around it."
)


def write_report(run: Run, path: str | os.PathLike[str]) -> None:
    write_page(path, _own_page(run))


def notebook_report(run: Run) -> str:
    return for_notebook(_own_page(run))


def _own_page(run: Run) -> str:
    with np.errstate(all="ignore"):
        trajectory = Trajectory.of(run)
        free, panels = trajectory.free, landscape_of(trajectory)
        subject = f"A descent over {count(len(free), 'free parameter')}"
        panels[:1] = [panel.noting(_on_bounds(trajectory)) for panel in panels[:1]]
        return report_page(run, subject, scene_of(trajectory, free, panels), [_result(trajectory, free)])


def landscape_of(trajectory: Trajectory, curves: bool = True, least_rise: float = 0.0) -> list[Panel]:
    """The run's own loss around its path."""
    run, free = trajectory.run, trajectory.free
    if not len(free):
        return []
    projection = onto_axes(trajectory, free) if len(free) <= 2 else onto_slice(trajectory, free)
    # The objective that `minimize` leaves can give its loss without the cost of a slope.
    loss = getattr(run.objective, "loss", None)
    probe = loss and LossProbe(loss, run.bounds, least_rise=least_rise)
    return landscape(trajectory, projection, probe, NO_FUNCTION, curves)


def _sides(trajectory: Trajectory) -> dict[str, np.ndarray]:
    """The free positions that ended on each side of their range."""
    params, bounds, free = trajectory.run.point.params, trajectory.run.bounds, trajectory.free
    ends = {"lower": bounds.low, "upper": bounds.high} if bounds else {}
    return {side: free[params[free] == end[free]] for side, end in ends.items()}


def _on_bounds(trajectory: Trajectory) -> str:
    return " ".join(
        f"{listing(map(trajectory.name, some[:6].tolist()), total=len(some))} ended on "
        + (f"its {side} bound." if len(some) == 1 else f"their {side} bounds.")
        for side, some in _sides(trajectory).items()
        if len(some)
    )


def _result(trajectory: Trajectory, free: np.ndarray) -> Table:
    params, sides, rows = trajectory.run.point.params, _sides(trajectory), []
    for at, value in enumerate(params[:MOST_LISTED].tolist()):
        note = "".join(f" (at its {side} bound)" for side, some in sides.items() if at in some)
        rows.append((trajectory.name(at), f"{value:,.7g}{note if at in free else ' (held)'}"))
    return Table("The result", rows, first_of(len(params)))
