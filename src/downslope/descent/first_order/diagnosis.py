"""Why a textbook descent went wrong, in the user's own names and numbers."""

import math
from collections.abc import Callable

import numpy as np

from downslope.descent.curvature import Curvature
from downslope.descent.first_order.advice import Advice, Rehearsal, just_under
from downslope.descent.first_order.rates import UNEQUAL, Rate
from downslope.descent.first_order.rules import MOMENTUM
from downslope.descent.point import Point
from downslope.descent.run import Finding, Run
from downslope.descent.settings import Settings
from downslope.words import count, listing, number, option

TOO_SMALL = 15  # A rate this many times under the largest stable one is too small, if the run ended far off.
WORTH_NAMING = 3  # But only if a trial shows that this many times the rate, or more, does better.
FAR_OFF = 0.01  # The share of the possible fall that a run must have left to count as far off.
NO_FALL = 1e-6  # A loss that lost a smaller share of itself did not fall.

_RULE_NAMES = {"gd": "plain gradient descent", "momentum": "gradient descent with momentum", "adam": "Adam"}
_LEAVE_IT_OUT = "leave it out and one is chosen for you."


def diagnose(run: Run, again: Rehearsal, chosen: Rate, curvature: Curvature | None, here: Point) -> None:
    """Fill in the run's story, settings and findings. `curvature` was measured `here`."""
    settings = again.settings
    _tell(run, settings, chosen)
    if curvature is None:
        return
    run.max_learning_rate = curvature.max_learning_rate
    if run.stop in ("converged", "interrupted") or (run.stop == "budget" and not run.epochs):
        return
    findings = []
    if settings.learning_rate is not None and run.stop != "unbounded":
        stable = again.stable(here)
        too_big = _rate_too_big(run, again, curvature, stable)
        scales = _unequal_scales(run, again, curvature, bool(too_big))
        findings = [
            each for each in (too_big or _rate_too_small(run, again, curvature, stable), scales) if each
        ]
    expected = settings.epochs is not None or (settings.batch_size and not _is_far_off(run, curvature))
    if not findings and run.stop == "budget" and _never_fell(run, curvature):
        findings = [_no_fall(run, settings)]
    if not findings and not (run.stop == "budget" and expected):
        findings = [unfinished(run)]
    run.findings += findings


def diagnose_random(
    run: Run, again: Rehearsal, chosen: Rate, noise: float, has_fallen: Callable[[], bool]
) -> None:
    """The same for a random loss, which has no curvature to judge by. `noise` is that of its first value."""
    settings = again.settings
    _tell(run, settings, chosen, is_random=True)
    run.story.append("The function gives another answer at each call, so no bottom can be confirmed.")
    first, recent = run.history.loss[0], run.history.loss[1:][-max(1, run.epochs // 4) :]
    if run.stop in ("converged", "interrupted") or (run.stop == "budget" and not recent):
        return
    grew = run.stop == "diverged" or min(recent, default=first) > first + 0.1 * abs(first) + noise
    if grew and settings.learning_rate is not None:
        run.findings.append(_too_big(run, again, *_divergence(run)))
    elif run.stop != "budget":
        run.findings.append(unfinished(run))
    elif np.mean(recent) >= first - 2 * noise and not has_fallen():
        run.findings.append(_no_fall(run, settings))


def _never_fell(run: Run, curvature: Curvature) -> bool:
    """A start that is at the bottom, but for the batches' jitter, has nowhere to fall."""
    first = run.history.loss[0]
    return first - min(run.history.loss) <= NO_FALL * abs(first) and curvature.remaining > FAR_OFF * abs(
        first
    )


def _no_fall(run: Run, settings: Settings) -> Finding:
    advice = "Check that it depends on the parameters that it is given, or try another start."
    if settings.learning_rate is not None and run.history.slope_size[0]:
        advice = f"The rate {number(settings.learning_rate)} may not suit it: {_LEAVE_IT_OUT}"
    message = (
        f"The loss did not fall in {count(run.epochs, 'epoch')}: it began at {number(run.history.loss[0])} "
        f"and ended at {number(run.loss)}. {advice}"
    )
    return Finding("no_fall", message, fault=True)


def unfinished(run: Run) -> Finding:
    """The finding for a run that has no bottom, stalled, or used up a budget that the user did not set."""
    if run.stop == "unbounded":
        moved = np.abs(run.point.params - run.history.points[0].params)
        at = int(np.argmax(moved))
        message = (
            f"The loss keeps falling as {listing([run.history.layout.name(at)])} runs off (it reached "
            f"{number(run.point.params[at])}, with a loss of {number(run.loss)}), so there is no bottom "
            "to find this way. Check the sign of the loss, or give bounds."
        )
    elif run.stop == "budget":
        message = (
            f"The loss, {number(run.loss)}, had not reached a bottom after {count(run.epochs, 'epoch')}. "
            f"Give more with {option('epochs', ...)}, or start nearer the answer."
        )
    else:
        message = (
            f"No step lowers the loss below {number(run.loss)}, yet this is not a smooth bottom. The loss "
            "may be noisy or flat here, or have a saddle, a corner or an edge. Try another start, or bounds."
        )
    return Finding(run.stop, message, fault=True)


def _tell(run: Run, settings: Settings, chosen: Rate, is_random: bool = False) -> None:
    schedule = settings.schedule if isinstance(settings.schedule, str) else "custom"
    shared = isinstance(chosen.units, float)
    run.settings.update(
        method=settings.rule,
        learning_rate=float(chosen.rate) if shared else None,
        rate_given=settings.learning_rate is not None,
        schedule=schedule,
        batch_size=settings.batch_size and int(settings.batch_size),
    )
    sentence = f"The method was {_RULE_NAMES[settings.rule]}"
    if settings.batch_size:
        sentence += f" on shuffled batches of {count(settings.batch_size, 'row')}"
    if settings.learning_rate is not None:
        sentence += f", at the rate {number(chosen.rate)}"
    else:
        sentence += (
            f", from a rate of {number(chosen.rate, 2)}" if shared else ", with a rate for each parameter"
        )
        sentence += f" that was found {'by trials' if is_random else 'from the curvature'} and "
        sentence += (
            "lowered to zero along the way" if settings.batch_size or is_random else "adjusted along the way"
        )
    run.story.append(sentence + ("." if schedule == "constant" else f", on the {schedule} schedule."))


def _is_far_off(run: Run, curvature: Curvature) -> bool:
    return FAR_OFF * (run.history.loss[0] - run.loss) < (1 - FAR_OFF) * curvature.remaining < math.inf


def _rate_too_big(run: Run, again: Rehearsal, curvature: Curvature, stable: float) -> Finding | None:
    settings = again.settings
    rate, losses = settings.learning_rate or 0.0, run.history.loss
    first = losses[0]
    stable *= {"gd": 1.0, "momentum": 1 + MOMENTUM, "adam": math.inf}[settings.rule]
    unstable = rate >= stable * (1 - 1e-6)
    # Momentum and Adam overshoot and come back, and mini-batches jitter: a short or small rise is no fault.
    smooth = again.is_plain
    recent = losses[-max(2, len(losses) // 4) :]
    if smooth:
        grew = run.loss > first + 1e-9 * abs(first)
    else:
        grew = (unstable or run.epochs >= 10) and min(recent[1:], default=first) > first + 0.1 * abs(first)
    if run.stop == "diverged" or grew:
        what, why = _divergence(run)
    elif (smooth or unstable) and _bounces(run, curvature, smooth, unstable):
        what = f"The loss stopped falling, and ended at {number(run.loss)}."
        why = "The steps jump back and forth over the bottom"
    else:
        return None
    return _too_big(run, again, what, why)


def _divergence(run: Run) -> tuple[str, str]:
    """Mark the run as diverged, and say what happened and why."""
    run.stop, first = "diverged", run.history.loss[0]
    if run.loss > first:
        what = f"The loss grew from {number(first)} to {number(run.loss)}."
        return what, "Each step jumps over the bottom and lands higher"
    what = f"The loss stopped being a finite number in epoch {run.epochs + 1:,}."
    return what, "A step jumped to where the loss overflows or is not defined"


def _too_big(run: Run, again: Rehearsal, what: str, why: str) -> Finding:
    rate = again.settings.learning_rate or 0.0
    advice = again.advise(under=rate)
    message = f"{what} {why}, so the rate {number(rate)} is too big. "
    if advice and advice.limit:
        run.max_learning_rate = advice.limit
        message += f"Rates under {just_under(advice.limit):g} work here. "
    return Finding("rate_too_big", message + _try(advice), fault=True)


def _try(advice: Advice | None) -> str:
    if advice is None:
        return _LEAVE_IT_OUT.capitalize()
    return (
        f"Try {advice.rate:g}, which brings the loss to {number(advice.loss)} in "
        f"{count(advice.epochs, 'epoch')}, or {_LEAVE_IT_OUT}"
    )


def _bounces(run: Run, curvature: Curvature, smooth: bool, unstable: bool) -> bool:
    """Whether the last epochs gained nothing, well above the bottom."""
    losses, lowest = run.history.loss, min(run.history.loss)
    gap = losses[-1] - lowest + (curvature.remaining if curvature.remaining < math.inf else 0.0)
    if not smooth:
        return len(losses) > 3 and losses[-1] - lowest > 0.5 * (losses[0] - lowest) + 0.1 * abs(lowest)
    stuck = len(losses) > 2 and losses[-1] >= losses[-3] - 1e-6 * gap
    rose = len(losses) > 2 and float(np.diff(losses[-3:]).max()) > 1e-9 * abs(losses[-1])
    before = run.history.points.get(run.epochs - 1)
    turned = before is not None and float(before.slope @ run.point.slope) < 0
    return stuck and (unstable or rose or turned) and gap > 1e-6 * (losses[0] - lowest) + 1e-9 * abs(lowest)


def _rate_too_small(run: Run, again: Rehearsal, curvature: Curvature, stable: float) -> Finding | None:
    settings = again.settings
    rate, losses = settings.learning_rate or 0.0, run.history.loss
    if not _is_far_off(run, curvature) or run.loss > losses[0]:
        return None
    if settings.rule == "adam":  # It moves about one rate a step, whatever the slope.
        crawls = rate * 1000 < np.abs(curvature.step).max() and not settings.batch_size
    else:
        crawls = rate * TOO_SMALL < stable * (1 - MOMENTUM if settings.rule == "momentum" else 1) < math.inf
    if not (crawls and (advice := again.advise())):
        return None
    run.max_learning_rate = advice.limit or run.max_learning_rate
    if advice.rate < WORTH_NAMING * rate or advice.loss >= losses[min(advice.epochs, run.epochs)]:
        return None
    message = (
        f"After {count(run.epochs, 'epoch')} the loss is still {number(run.loss)}. The steps are short, "
        f"so the rate {number(rate)} is too small. {_try(advice)}"
    )
    return Finding("rate_too_small", message, fault=True)


def _unequal_scales(run: Run, again: Rehearsal, curvature: Curvature, too_big: bool) -> Finding | None:
    if again.settings.rule == "adam" or curvature.diagonal is None:
        return None
    curved = [at for at in np.argsort(curvature.diagonal).tolist() if curvature.diagonal[at] > 0]
    if len(named := list(filter(again.name, curved))) < 2:
        return None
    gentle, steep = named[0], named[-1]
    apart = math.sqrt(curvature.diagonal[steep] / curvature.diagonal[gentle])
    left = curvature.remaining > max(FAR_OFF * abs(run.loss), 1e-10 * (run.history.loss[0] - run.loss))
    if apart < 3 * UNEQUAL or not (too_big or left):
        return None
    rounded = float(f"{apart:.2g}")
    steep_name, gentle_name = (listing([again.name(at)]) for at in (steep, gentle))
    message = (
        f"The scales of {steep_name} and {gentle_name} are about {number(rounded)} times apart: "
        f"a rate small enough for {steep_name} barely moves {gentle_name}. Standardise the inputs (subtract "
        "each one's mean and divide by its spread), or leave the rate out to have that done."
    )
    return Finding("unequal_scales", message, fault=True)
