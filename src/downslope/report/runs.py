"""The report on a run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.descent.run import Run
from downslope.report.epochs import loss_panel
from downslope.report.ground import Ground
from downslope.report.landscape import landscape, look_of
from downslope.report.page import for_notebook, render, write_page
from downslope.report.plane import along, in_view, through
from downslope.report.scene import Panel, Scene
from downslope.report.steps import epoch_labels, sentences
from downslope.report.track import Track
from downslope.words import count, number

MOST_LISTED = 24
NO_FUNCTION = (
    "A pickled run does not hold its function, nor a model's run its rows, so only the path is drawn. "
    "For a model, model.report(path, X, y) draws the loss around it."
)


@dataclass(frozen=True)
class Table:
    """Names and their values, as plain text."""

    title: str
    rows: list[tuple[str, str]]
    note: str = ""


def write_report(run: Run, path: str | os.PathLike[str]) -> None:
    write_page(path, _own_page(run))


def notebook_report(run: Run) -> str:
    return for_notebook(_own_page(run))


def scene_of(track: Track, free: np.ndarray, panels: list[Panel]) -> Scene:
    """`panels`, with the loss by epoch and the words. What moves comes first."""
    run = track.run
    losses = loss_panel(
        run.history.loss, run.history.validation_loss, track.epochs, run.kept_epoch, look_of(track)
    )
    panels = [*panels, losses] if track.has_path else [losses, *panels]
    rest = track.kept
    if run.stop == "diverged" and track.has_path and len(free) > 1:  # Later frames leave most charts empty.
        rest = int(np.flatnonzero(in_view(track.params, track.losses))[-1])
    return Scene(panels, epoch_labels(track.epochs), sentences(track, free), rest)


def report_page(run: Run, subject: str, scene: Scene, tables: Sequence[Table]) -> str:
    tables = [table for table in (*tables, _valleys(run), _settings(run)) if table.rows]
    return render("report.html", run=run, subject=subject, scene=scene, tables=tables)


def _own_page(run: Run) -> str:
    with np.errstate(all="ignore"):
        track, objective = Track.of(run), run.objective
        free, panels = track.free, []
        if len(free):
            plane = along(track, free) if len(free) <= 2 else through(track, free)
            ground = objective and Ground(lambda params: objective(params).loss, run.limits)
            panels = landscape(track, plane, ground, NO_FUNCTION)
        subject = f"A descent over {count(len(free), 'free parameter')}"
        return report_page(run, subject, scene_of(track, free, panels), [_result(track, free)])


def _result(track: Track, free: np.ndarray) -> Table:
    params = track.run.point.params
    rows = [
        (track.name(at), f"{value:,.7g}" + ("" if at in free else " (held)"))
        for at, value in enumerate(params[:MOST_LISTED].tolist())
    ]
    note = f"The first {MOST_LISTED} of {len(params):,}; run.params has them all."
    return Table("The result", rows, note if len(params) > MOST_LISTED else "")


def _valleys(run: Run) -> Table:
    rows = [
        (f"loss {number(each.loss, 6)}", count(each.starts, "start")) for each in run.valleys[:MOST_LISTED]
    ]
    return Table("Valleys found", rows if len(rows) > 1 else [])


def _settings(run: Run) -> Table:
    chosen = run.settings | {"evaluations": run.evaluations, "max_learning_rate": run.max_learning_rate}
    return Table("Settings", [(name, _shown(value)) for name, value in chosen.items() if value is not None])


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value[:MOST_LISTED])) + (", …" if len(value) > MOST_LISTED else "")
    return (
        f"{value:,}" if isinstance(value, int) else number(value) if isinstance(value, float) else str(value)
    )
