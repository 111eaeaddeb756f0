"""Following the stages to their end, and turning the ground there into a `Run` with its findings."""

from collections.abc import Callable

from downslope.descent.blackbox.nudging import Nudger
from downslope.descent.blackbox.objective import Terrain
from downslope.descent.blackbox.stages import Descent
from downslope.descent.bounds import is_flat
from downslope.descent.first_order.diagnosis import unfinished
from downslope.descent.loop import descend
from downslope.descent.point import Layout, Point
from downslope.descent.run import Finding, Run
from downslope.descent.settings import Settings
from downslope.words import listing, number

EPOCHS = 20_000


def descend_automatically(
    terrain: Terrain,
    nudger: Nudger,
    start: Point,
    layout: Layout,
    settings: Settings,
    name: Callable[[int], str],
    show: Callable[[Point], Point] | None = None,
) -> Run:
    """Descend from `start` with no rate. `name` gives the user's name for a position of the terrain."""
    descent = Descent(terrain, nudger, start, settings.tol)
    epochs = EPOCHS if settings.epochs is None else int(settings.epochs)
    run = descend(
        descent.walk(),
        layout,
        epochs=epochs,
        show=show,
        callback=settings.callback,
        progress=settings.progress,
    )
    run.settings["method"], run.story, end = "auto", list(dict.fromkeys(descent.story)), descent.end
    if settings.tol is not None and run.stop in ("converged", "budget"):
        last = run.history.points[run.epochs]
        if any(is_flat(point, terrain.bounds, settings.tol) for point in (end.point, descent.lowest)):
            run.stop, run.point, run.kept_epoch = "converged", last, run.epochs
    if run.stop in ("converged", "budget", "stalled"):
        run.max_learning_rate = descent.max_learning_rate()
    if terrain.noise > 1e-10 * abs(start.loss):
        run.story.append(f"The loss jitters by about {number(terrain.noise, 1)}, which limits the precision.")
    terrain.is_inspected = end.ground == "bottom" and end.newton is not None and settings.tol is None
    if run.converged and end.ground == "level":
        run.findings.append(_undetermined([name(at) for at in end.involved]))
    elif run.stop == "stalled" and end.ground == "plateau":
        run.findings.append(_plateau(run, [name(at) for at in end.involved]))
    elif run.stop in ("stalled", "unbounded") or (run.stop == "budget" and run.epochs != settings.epochs):
        run.findings.append(unfinished(run))
    return run


def _plateau(run: Run, names: list[str]) -> Finding:
    message = (
        f"The loss levels off at {number(run.loss)} and does not rise again"
        f"{f' along {listing(names)}' if names else ''}, so this is a plateau and not a bottom. "
        "Start nearer the answer, or give bounds."
    )
    return Finding("plateau", message, fault=True)


def _undetermined(names: list[str]) -> Finding:
    message = (
        f"The loss does not pin down {listing(names)}: other values are as good as these. Hold a parameter "
        "with fixed=, or take it out."
    )
    return Finding("undetermined", message)
