"""The questions that end the lesson. Their numbers come from real runs."""

from dataclasses import dataclass, replace

from downslope.descent.first_order.rules import gd
from downslope.report.formatting import figure
from downslope.report.lesson.line import deliveries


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


def exercises() -> list[Exercise]:
    return [_one_step(), _the_sign(), _the_bug(), _the_rate(), _the_units()]


def _one_step() -> Exercise:
    w, slope, rate = 2, -20, 0.1
    after = gd(w, slope, 0, 0, rate, 1)[0]
    return Exercise(
        f"w is {w}, the slope is {slope} and the rate is {rate}. What is w after one step?",
        after,
        [
            f"{w} − {rate} × ({slope}) = {after:.1f}.",
            "Multiply the rate by the slope, and subtract that from w. Mind the two minus signs.",
        ],
    )


def _the_sign() -> Exercise:
    slope = deliveries().descend(18, 6, fixed=["b"], learning_rate=0.1, epochs=0).point.slope[0]
    return Exercise(
        f"At w = 18 the slope is +{figure(slope)}. Which way does the next step move w?",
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


def _the_rate() -> Exercise:
    run = deliveries().descend(0, 6, fixed=["b"], learning_rate=0.4, epochs=4)
    path = ", ".join(figure(params["w"]) for params in run.history.params)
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


def _the_units() -> Exercise:
    line = deliveries()
    times = line.limit / replace(line, x=line.raw).limit
    return Exercise(
        "A rate of 0.1 suits distances in hundreds of km, but diverges on the same distances in km. Why?",
        1,
        [
            "They are the same rows, and the best line fits them just as well.",
            f"The valley in w bends {times:,.0f} times as sharply, so the same rate leaps far across it.",
            "The squared error of a line always has one valley, whatever the units.",
        ],
        (
            "In km the data is noisier",
            "In km a small change in w moves the line far more",
            "In km there are more valleys",
        ),
    )
