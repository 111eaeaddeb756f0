"""The hyperparameters: every choice that the user left open, made from the size of the table."""

import math
from dataclasses import dataclass, replace

import numpy as np

from downslope.descent.first_order.rules import SQUARE_MEMORY
from downslope.descent.first_order.schedules import Schedule, multipliers
from downslope.models.net.options import NetOptions

# (Least rows, layer width, layers, members). Few rows gain more from many members than from width or depth,
# and very many gain more from epochs. Over two classes gain from a third layer at any size.
SIZES, MOST_LAYERS = (
    ((0, 32, 2, 8), (2000, 64, 2, 4), (5000, 128, 2, 4), (60_000, 128, 3, 4), (100_000, 128, 3, 2)),
    3,
)
# A table of few columns shares out this many bins. They cost little, and can follow a wiggly curve.
CHEAP_BINS = 300
# The embeddings of one member hold about this many weights at most; past it the first layer is narrower.
EMBEDDING_WEIGHTS = 1_000_000
MIDDLING_ROWS = 15_000
# The budget is this many epochs for a middling table, and fewer with more rows. More buys little.
EPOCHS, LEAST_STEPS, LEAST_PLAIN_STEPS, MOST_ROW_VISITS = 26, 400, 2000, 20_000_000
# While training helps, the budget may grow to this many times as long, within this many visits to a row.
LONGEST, LONGEST_ROW_VISITS = 5, 1_000_000
# The default rate rises over the first share of the budget, and falls to zero over the last.
RATE, PLAIN_RATES, WARMUP_SHARE, DECAY_SHARE = 0.009, {"gd": 0.1, "momentum": 0.02, "adam": 0.004}, 0.02, 0.5
# Past this many rows the rate falls with their root, down to the least: large steps would blur their detail.
FULL_RATE_ROWS, LEAST_RATE = 50_000, 0.002
QUICK_SQUARE_MEMORY = 0.95  # Adam's β₂, lower than the usual 0.999, which suits a short budget.
WEIGHT_DECAY = 0.01
# The group lasso's strength. More ignores more of a column's noise, and more of its detail. Past
# `MIDDLING_ROWS` the noise averages out, so the lasso weakens.
LASSO = 0.22
AVERAGED_SHARE = 0.05  # The share of the budget over which recent weights are averaged.
# Each member is validated on a share of the rows, within these limits, and cannot learn from them.
HELD_OUT_SHARE, LEAST_ROWS_TO_HOLD_OUT, MOST_HELD_OUT = 0.1, 8, 10_000
WHOLE_BATCH_ROWS = 1000  # With a hand-set rate, a table up to this size is one batch.
# Rows that keep arriving are expected to number this many, and are learnt at a steady share of the rate.
STREAM_ROWS, STREAM_RATE_SHARE, STREAM_AVERAGING, WARMUP_STEPS = 5000, 0.5, 500.0, 20
MOST_FITTED_ROWS = 50_000  # A fitted net counts for no more, so that it can still follow a change.


@dataclass(frozen=True)
class Recipe:
    """The settled hyperparameters.

    `lasso` is the group lasso's strength on the first layer, and `square_memory` is Adam's β₂. `held_out` is
    the number of rows on which each member is validated. `averaging` is the number of steps over which
    weights are averaged, or 0, and `averaged` how many the first weights count for. The budget of `epochs`
    may grow to `most_epochs`. `is_textbook` says that the user set the rate.
    """

    hidden: tuple[int, ...]
    activation: str
    dropout: float
    weight_decay: float
    lasso: float
    members: int
    rule: str
    rate: float
    square_memory: float
    schedule: Schedule
    batch_size: int
    epochs: int
    most_epochs: int
    held_out: int
    averaging: float
    is_textbook: bool
    averaged: float = 0.0

    def multipliers(self, epoch: int, steps: int) -> np.ndarray:
        """The rate's factor at each step of an epoch. The default schedule is warm-up, hold, linear decay."""
        if self.is_textbook or self.schedule != "constant":
            return multipliers(self.schedule, epoch, self.epochs, steps)
        done = (epoch + (np.arange(steps) + 0.5) / steps) / self.epochs
        return np.minimum(np.minimum(done / WARMUP_SHARE, 1), (1 - done) / DECAY_SHARE)

    def stream_multipliers(self, epoch: int, done: int, steps: int) -> np.ndarray:
        """The same for `partial_fit`, which has no end: for the `steps` after the first `done`."""
        schedule = self.schedule
        if callable(schedule):
            shares = multipliers(lambda step: schedule(done + step), 0, 1, steps)
        else:
            shares = multipliers(schedule, epoch, 1, steps)
        return (
            shares
            if self.is_textbook
            else shares * np.minimum(1, (done + 1 + np.arange(steps)) / WARMUP_STEPS)
        )

    def lasso_at(self, left: float, unexplained: float) -> float:
        """The lasso's strength, with a share of it `left`. It is more, the more loss is `unexplained`."""
        return self.lasso * left * min(1.0, unexplained) ** 0.85


def most_bins(options: NetOptions, rows: int, columns: int) -> int:
    """How many bins a number's piecewise-linear encoding may have. A plain net has no such encoding."""
    cheap = min(rows / 4, CHEAP_BINS / max(1, columns))
    return 0 if options.is_plain else int(min(96, max(0.6 * math.sqrt(rows), cheap)))


def choose_recipe(options: NetOptions, rows: int, slots: int, outputs: int, holds_out: bool) -> Recipe:
    """`holds_out` says that the members need to find their validation rows among the `rows`."""
    plain, textbook = options.is_plain, options.learning_rate is not None
    is_validated = not holds_out or rows >= LEAST_ROWS_TO_HOLD_OUT
    holds_out = holds_out and not textbook and rows >= LEAST_ROWS_TO_HOLD_OUT
    held_out = min(math.ceil(rows * HELD_OUT_SHARE), MOST_HELD_OUT) if holds_out else 0
    batch_size = _batch_size(options, rows - held_out)
    steps = math.ceil((rows - held_out) / batch_size)
    epochs = _epochs(rows - held_out, steps, plain) if options.epochs is None else int(options.epochs)
    is_fixed = plain or options.epochs is not None or options.schedule != "constant" or not is_validated
    hidden, members = _sizes(rows, slots, outputs)
    return Recipe(
        hidden=hidden if options.hidden is None else tuple(map(int, options.hidden)),
        activation=options.activation or ("relu" if plain else "silu"),
        dropout=float(options.dropout or 0.0),
        weight_decay=float(
            WEIGHT_DECAY * (not plain) if options.weight_decay is None else options.weight_decay
        ),
        lasso=0.0 if plain else LASSO * min(1.0, math.sqrt(MIDDLING_ROWS / rows)),
        members=int(options.members or (1 if plain else members)),
        rule=options.rule if plain else "adam",
        rate=_rate(options, rows),
        square_memory=SQUARE_MEMORY if textbook else QUICK_SQUARE_MEMORY,
        schedule=options.schedule,
        batch_size=batch_size,
        epochs=epochs,
        most_epochs=epochs if is_fixed else max(epochs, min(LONGEST * epochs, LONGEST_ROW_VISITS // rows)),
        held_out=held_out,
        averaging=0.0 if textbook else AVERAGED_SHARE * epochs * steps,
        is_textbook=textbook,
    )


def for_stream(recipe: Recipe, options: NetOptions, rows: int, seen: int, earlier: int) -> Recipe:
    """The recipe for one `partial_fit` over `rows`. `seen` have come so, after a fit to `earlier` ones.

    The rate cannot decay to zero with no end in sight, so a long average of the weights removes the noise.
    A fitted net starts that average with the weight of its rows, and its steps are short while those prevail.
    """
    recipe = replace(recipe, epochs=0, batch_size=_batch_size(options, rows))
    if recipe.is_textbook:
        return recipe
    rate, earlier = STREAM_RATE_SHARE * _rate(options, seen + earlier), min(earlier, MOST_FITTED_ROWS)
    rate *= math.sqrt(seen / (seen + earlier))
    averaged = earlier / recipe.batch_size
    return replace(recipe, rate=rate, averaging=max(STREAM_AVERAGING, averaged), averaged=averaged)


def _rate(options: NetOptions, rows: int) -> float:
    if options.is_plain:
        return float(options.learning_rate or PLAIN_RATES[options.rule])
    return max(LEAST_RATE, RATE * min(1.0, math.sqrt(FULL_RATE_ROWS / rows)))


def _sizes(rows: int, slots: int, outputs: int) -> tuple[tuple[int, ...], int]:
    _, width, layers, members = max(size for size in SIZES if rows >= size[0])
    if width < min(128, 2 * outputs):
        width, members = (64 if outputs <= 32 else 128), 4
    first = min(width, max(32, EMBEDDING_WEIGHTS // max(1, slots) // 32 * 32))
    return (first, *[width] * ((MOST_LAYERS if outputs > 1 else layers) - 1)), members


def _batch_size(options: NetOptions, rows: int) -> int:
    if options.batch_size:
        return min(rows, int(options.batch_size))
    if options.learning_rate is not None and rows <= WHOLE_BATCH_ROWS:
        return rows
    steps = math.ceil(rows / min(512, max(32, 1.5 * math.sqrt(rows))))
    return math.ceil(rows / steps)  # So that the last batch is not a short and noisy one.


def _epochs(rows: int, steps: int, plain: bool) -> int:
    usual = min(EPOCHS * (MIDDLING_ROWS / max(rows, 1000)) ** 0.3, MOST_ROW_VISITS / rows)
    return max(1, round(usual), (LEAST_PLAIN_STEPS if plain else LEAST_STEPS) // steps)
