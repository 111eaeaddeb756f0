"""What a report adds under constraints: how each stands, and the breach by epoch."""

import math

import numpy as np

from downslope.descent.run import ConstraintRow
from downslope.report.charts.loss_curve import across, by_epoch, epoch_axes, on_axis
from downslope.report.charts.marks import RED, ball
from downslope.report.charts.scene import Panel
from downslope.report.trajectory import Trajectory
from downslope.words import number


def standing(row: ConstraintRow) -> str:
    low, high = number(row.low), number(row.high)
    limits = {
        row.high == math.inf: f"≥ {low}",
        row.low == -math.inf: f"≤ {high}",
        row.low == row.high: f"= {low}",
    }
    wanted = limits.get(True, f"{low} to {high}")
    if row.state == "binds":
        return f"{wanted}: binds" + (f", price {number(row.multiplier)}" if abs(row.multiplier) > 0 else "")
    return f"{wanted}: {row.state}, at {number(row.value)}"


def breach_panel(trajectory: Trajectory) -> Panel:
    breaches, last = trajectory.run.history.violation, trajectory.run.epochs
    layout = epoch_axes(last, np.array(breaches), "worst breach")
    drawn = on_axis(breaches, layout["yaxis"])
    traces = [
        by_epoch(drawn.tolist(), RED),
        ball(across(trajectory.epochs, last), drawn[trajectory.epochs], RED),
    ]
    caption = "How far the worst constraint is from holding, in its own units."
    at_foot = " Zero is drawn at the foot." if (drawn > breaches).any() else ""
    return Panel("epochs", "The breach by epoch", traces, layout, caption + at_foot)
