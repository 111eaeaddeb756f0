"""The report on a run."""

import os

import numpy as np

from downslope.descent.run import Run
from downslope.report.ground import Ground
from downslope.report.landscape import landscape
from downslope.report.page import for_notebook, write_page
from downslope.report.plane import along, through
from downslope.report.sheet import MOST_LISTED, Table, first_of, report_page, scene_of
from downslope.report.track import Track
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
        track = Track.of(run)
        free, panels = track.free, []
        if len(free):
            plane = along(track, free) if len(free) <= 2 else through(track, free)
            # The objective that `minimize` leaves can give its loss without the cost of a slope.
            loss = getattr(run.objective, "loss", None)
            ground = loss and Ground(loss, run.limits)
            panels = landscape(track, plane, ground, NO_FUNCTION)
        subject = f"A descent over {count(len(free), 'free parameter')}"
        return report_page(run, subject, scene_of(track, free, panels), [_result(track, free)])


def _result(track: Track, free: np.ndarray) -> Table:
    params = track.run.point.params
    rows = [
        (track.name(at), f"{value:,.7g}" + ("" if at in free else " (held)"))
        for at, value in enumerate(params[:MOST_LISTED].tolist())
    ]
    return Table("The result", rows, first_of(len(params)))
