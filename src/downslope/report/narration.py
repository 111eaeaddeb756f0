"""Each step of a run in words, with its own numbers."""

import numpy as np

from downslope.report.formatting import figure, operand
from downslope.report.trajectory import Trajectory

MOST_NAMED = 3


def sentences(trajectory: Trajectory, free: np.ndarray) -> list[str]:
    """One for each frame."""
    run, narration = trajectory.run, [_start(trajectory, free)]
    for frame in range(1, len(trajectory.epochs)):
        before, epoch = trajectory.epochs[frame - 1 : frame + 1]
        moves = _moves(trajectory, free, frame) if trajectory.has_path and len(free) else ""
        words = f"{moves} {_change(run.history.loss[before], run.history.loss[epoch])}".strip()
        if run.history.validation_loss:
            words += f" On the validation rows it is {figure(run.history.validation_loss[epoch])}."
        narration.append(words)
    for frame, epoch in enumerate(trajectory.epochs if run.history.violation else ()):
        breach = run.history.violation[epoch]
        narration[frame] += f" The worst breach is {figure(breach)}." if breach else " The constraints hold."
    if len(narration) > 1 and run.settings.get("method") == "auto":
        narration[1] = f"Each step is corrected for the curvature, so it needs no rate. {narration[1]}"
    if run.converged and run.kept_epoch == run.epochs and not run.history.validation_loss:
        narration[-1] += " This is the bottom."
    if run.kept_epoch != run.epochs:
        narration[trajectory.epochs.index(run.kept_epoch)] += " This is the point that was kept."
    return narration


def _start(trajectory: Trajectory, free: np.ndarray) -> str:
    loss, slopes = f"The loss is {figure(trajectory.run.history.loss[0])}.", trajectory.slopes[0]
    if trajectory.run.settings.get("sample_rows"):
        loss = f"A fit to a sample of the rows came first, so the ball starts near the bottom. {loss}"
    if not trajectory.has_path or not 0 < len(free) <= MOST_NAMED:
        return loss
    places = ", ".join(f"{trajectory.name(at)} = {figure(trajectory.params[0, at])}" for at in free)
    if not np.isfinite(slopes[free]).all():
        return f"Begin at {places}. {loss}"
    if len(free) > 1:
        *others, last = map(figure, slopes[free])
        return f"Begin at {places}. {loss} The slopes are {', '.join(others)} and {last}."
    slope = slopes[free[0]]
    way = f"downhill is to the {'right' if slope < 0 else 'left'}" if slope else "the ground is level"
    return f"Begin at {places}. {loss} The slope is {figure(slope)}, so {way}."


def _moves(trajectory: Trajectory, free: np.ndarray, frame: int) -> str:
    old, new, slope = trajectory.params[frame - 1], trajectory.params[frame], trajectory.slopes[frame - 1]
    gap, rate = (
        trajectory.epochs[frame] - trajectory.epochs[frame - 1],
        trajectory.run.settings.get("learning_rate"),
    )
    opening = f"Over {gap:,} epochs, " if gap > 1 else ""
    if len(free) > MOST_NAMED:
        # A move times its slope is its share of the fall, whatever the parameter's units.
        at = free[np.argmax(np.abs((new - old) * np.nan_to_num(slope, nan=1.0))[free])]
        return (
            f"{opening}{'the' if opening else 'The'} {len(free):,} parameters move together. "
            f"Most of all, {_move(trajectory.name(at), old[at], new[at])}."
        )
    # The sum is shown only if it is what happened: not under a schedule, a bound, batches or other units.
    if gap == 1 and rate and np.allclose((old - rate * slope)[free], new[free], rtol=1e-9, atol=0):
        sums = (
            f"{trajectory.name(at)} = {figure(old[at])} − {rate:.4g} × {operand(slope[at])} "
            f"= {figure(new[at])}"
            for at in free
        )
        return f"Subtract rate × slope: {'; '.join(sums)}."
    moves = "; ".join(_move(trajectory.name(at), old[at], new[at]) for at in free)
    if len(free) == 1 and gap == 1:
        return f"The slope is {figure(slope[free[0]])}, and {moves}."
    return f"{opening or 'Now '}{moves}."


def _move(name: str, old: float, new: float) -> str:
    if figure(old) != figure(new):
        return f"{name} goes from {figure(old)} to {figure(new)}"
    if old == new:
        return f"{name} stays at {figure(new)}"
    return f"{name} goes {'down' if new < old else 'up'} by {abs(new - old):.2g}, to {figure(new)}"


def _change(old: float, new: float) -> str:
    if abs(new - old) <= 1e-14 * abs(old):
        return f"The loss stays at {figure(new)}."
    way = "falls" if new < old else "rises"
    if figure(old) == figure(new):
        return f"The loss {way} by only {abs(new - old):.2g}, to {figure(new)}."
    return f"The loss {way} from {figure(old)} to {figure(new)}."
