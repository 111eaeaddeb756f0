"""What every report holds, of a function or of a model: the loss by epoch, the words, and the settings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downslope.descent.run import Run
from downslope.report.charts.loss_curve import loss_panel
from downslope.report.charts.scene import Panel, Scene
from downslope.report.constraints import breach_panel, standing
from downslope.report.landscape.panels import style_of
from downslope.report.landscape.projection import in_view
from downslope.report.narration import MOST_NAMED, sentences
from downslope.report.page import render
from downslope.report.trajectory import Trajectory
from downslope.words import count, number

MOST_LISTED = 24


@dataclass(frozen=True)
class Table:
    """Names and their values, as plain text."""

    title: str
    rows: list[tuple[str, str]]
    note: str = ""


def first_of(total: int) -> str:
    """The note under a table that lists only its first rows."""
    return f"The first {MOST_LISTED} of {total:,}." if total > MOST_LISTED else ""


def scene_of(trajectory: Trajectory, free: np.ndarray, panels: list[Panel]) -> Scene:
    """`panels`, with the loss by epoch and the narration. Charts that move come first."""
    run = trajectory.run
    floor, history = next((each.floor for each in panels if each.floor), None), run.history
    losses = loss_panel(
        history.loss,
        history.validation_loss,
        trajectory.epochs,
        run.kept_epoch,
        style_of(trajectory),
        floor=floor,
    )
    panels = [*panels, losses] if trajectory.has_path else [losses, *panels]
    panels += [breach_panel(trajectory)] if run.constraints else []
    scene = trajectory.scene(panels, sentences(trajectory, free))
    if (
        run.stop == "diverged" and trajectory.has_path and len(free) > 1
    ):  # Later frames leave most charts empty.
        return replace(scene, rest=int(np.flatnonzero(in_view(trajectory.params, trajectory.losses))[-1]))
    return scene


def report_page(
    run: Run, subject: str, scene: Scene, tables: Sequence[Table], template: str = "report.html", **more: Any
) -> str:
    tables = [
        table for table in (*tables, _constraints(run), _valleys(run), settings_table(run)) if table.rows
    ]
    return render(template, run=run, subject=subject, scene=scene, tables=tables, **more)


def _constraints(run: Run) -> Table:
    ranked = sorted(run.constraints, key=lambda row: ("broken", "binds", "slack").index(row.state))
    is_priced = any(abs(row.multiplier) > 0 for row in ranked)
    note = "A price is the change in the lowest loss for each unit that the limit is raised. " * is_priced
    rows = [(row.name, standing(row)) for row in ranked[:MOST_LISTED]]
    return Table("The constraints", rows, note + first_of(len(ranked)))


def _valleys(run: Run) -> Table:
    rows = []
    for place, each in enumerate(run.valleys[:MOST_LISTED] if len(run.valleys) > 1 else (), 1):
        flat = [] if each.flat is None or len(each.flat) > MOST_NAMED else each.flat.tolist()
        where = f" at {', '.join(map(number, flat))}" if flat else ""
        starts = count(each.starts, "start").replace(" ", "\N{NO-BREAK SPACE}")
        rows.append((f"{place}. loss {number(each.loss, 6)}{where}", starts))
    return Table("Valleys found", rows, first_of(len(run.valleys)))


def settings_table(run: Run) -> Table:
    chosen = run.settings | {"evaluations": run.evaluations, "max_learning_rate": run.max_learning_rate}
    plain = {name: value for name, value in chosen.items() if not isinstance(value, dict | None)}
    return Table("Settings", [(name, _shown(value)) for name, value in plain.items()])


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value[:MOST_LISTED])) + (", …" if len(value) > MOST_LISTED else "")
    return (
        f"{value:,}" if isinstance(value, int) else number(value) if isinstance(value, float) else str(value)
    )
