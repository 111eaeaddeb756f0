"""The questions that end the lesson. Their numbers come from real runs."""

from dataclasses import dataclass, replace

from downslope.descent.first_order.rules import gd
from downslope.report.formatting import figure, literal
from downslope.report.lesson.line import Line, rounded
from downslope.words import number


@dataclass(frozen=True)
class Exercise:
    """With `options`, each has its own reply and `answer` is the right one's position.

    Without, `answer` is a number to type, and `replies` holds the reply to it and a hint.
    """

    question: str
    answer: float
    replies: list[str]
    options: tuple[str, ...] = ()
    code: str = ""

    @property
    def worked(self) -> str:
        if not self.options:
            return self.replies[0]
        return f"{self.options[int(self.answer)]}. {self.replies[int(self.answer)]}"


def exercises(line: Line, good_rate: float) -> list[Exercise]:
    return [_one_step(), _the_sign(line), _the_bug(), _the_rate(line), _the_units(line, good_rate)]


def _one_step() -> Exercise:
    w, slope, rate = 2, -20, 0.1
    after = gd(w, slope, 0, 0, rate, 1)[0]
    return Exercise(
        f"w is {w}, the slope is {slope} and the rate is {rate}. What is w after one step?",
        after,
        [
            f"w − rate × slope = {w} − {rate} × ({slope}) = {w} + {-rate * slope:g} = {after:.1f}.",
            "Multiply the rate by the slope, and subtract that from w. Mind the two minus signs.",
        ],
    )


def _the_sign(line: Line) -> Exercise:
    w = rounded(line.bottom + abs(line.bottom - line.start) / 2, 2)
    slope = line.descend(w, line.held, fixed=["b"], learning_rate=1, epochs=0).point.slope[0]
    return Exercise(
        f"At w = {literal(w)} the slope is +{figure(slope)}. Which way does the next step move w?",
        1,
        [
            "A positive slope says that the loss rises as w grows.",
            "The loss rises to the right, so downhill is to the left.",
            "Only a slope of zero leaves w where it is.",
        ],
        ("It makes w larger", "It makes w smaller", "It leaves w alone"),
    )


def _the_bug() -> Exercise:
    return Exercise(
        "With this loop the loss climbs faster and faster, however small the rate. Why?",
        2,
        [
            "More epochs would only climb higher.",
            "Zero is a fine start for a line. Look at the last line.",
            "Adding the slope walks uphill. The line must be w -= rate * slope.",
        ],
        ("100 epochs are too few", "w must not start at 0", "The slope is added, not subtracted"),
        "w = 0\nfor epoch in range(100):\n"
        "    slope = (loss(w + 0.0001) - loss(w)) / 0.0001\n    w += rate * slope",
    )


def _the_rate(line: Line) -> Exercise:
    rate = rounded(1.29 * line.limit, 2)
    run = line.descend(line.start, line.held, fixed=["b"], learning_rate=rate, epochs=4)
    path = "; ".join(figure(params["w"]) for params in run.history.params)
    return Exercise(
        f"Epoch by epoch, w goes {path}. What does that say about the rate?",
        0,
        [
            "Each step jumps across the bottom and lands further from it.",
            "A small rate moves the same way every time, in short steps.",
            "With a good rate the steps get shorter. These get longer.",
        ],
        ("It is too big", "It is too small", "It is about right"),
    )


def _the_units(line: Line, rate: float) -> Exercise:
    times = line.limit / replace(line, x=line.raw).limit
    return Exercise(
        f"A rate of {literal(rate)} suits these rows with x as “{line.feature}”, but diverges with x as "
        f"“{line.raw_feature}”. Why?",
        1,
        [
            "They are the same rows, and the best line fits them just as well.",
            f"The valley in w bends {number(times)} times as sharply, so the same rate leaps far across it.",
            "The squared error of a line always has one valley, whatever the units.",
        ],
        (
            "The rows are now noisier",
            "A small change in w now moves the line far more",
            "There are now more valleys",
        ),
    )
