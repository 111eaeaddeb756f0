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
from downslope.words import count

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


def _result(trajectory: Trajectory, free: np.ndarray) -> Table:
    params = trajectory.run.point.params
    rows = [
        (trajectory.name(at), f"{value:,.7g}" + ("" if at in free else " (held)"))
        for at, value in enumerate(params[:MOST_LISTED].tolist())
    ]
    return Table("The result", rows, first_of(len(params)))
