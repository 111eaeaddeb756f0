"""Every choice that the user left open, made from the size of the table."""

import math
from dataclasses import dataclass

import numpy as np

from downslope.descent.rules import SQUARE_MEMORY
from downslope.descent.schedules import Schedule, multipliers
from downslope.models.net.options import NetOptions
from downslope.models.net.scaling import Scaler

WHOLE_BATCH_ROWS = 1000
RATES = {"gd": 0.1, "momentum": 0.02, "adam": 0.004}
K = dict(
    ramps=16,
    width=None,
    depth=3,
    act="relu",
    drop=0.0,
    decay=0.0,
    members=4,
    rate=0.004,
    batch=1.0,
    epochs=1.0,
    flat=0.5,
    beta=0.95,
    ema=0.05,
    val=0.1,
    warm=0.02,
    patience=0.4,
    emb=0.1,
    init=1.0,
    out=0.3,
    rinit=1.0,
    temp=1,
)


@dataclass(frozen=True)
class Recipe:
    """`held_out` is the number of rows on which each member is validated. `averaging` is the number of steps
    over which recent weights are averaged, or 0. `is_textbook` means a hand-set rate, and nothing more."""

    hidden: tuple[int, ...]
    activation: str
    dropout: float
    weight_decay: float
    members: int
    rule: str
    rate: float
    square_memory: float
    schedule: Schedule
    batch_size: int
    epochs: int
    held_out: int
    averaging: float
    is_textbook: bool

    def multipliers(self, epoch: int, steps: int) -> np.ndarray:
        """What multiplies the rate at each step. A rate of our own rises, holds, and then falls to zero."""
        if self.is_textbook or self.schedule != "constant":
            return multipliers(self.schedule, epoch, self.epochs, steps)
        done = (epoch + (np.arange(steps) + 0.5) / steps) / self.epochs
        return np.minimum(np.minimum(done / K["warm"], 1), (1 - done) / (1 - K["flat"]))


def most_ramps(options: NetOptions, rows: int, columns: int) -> int:
    """How many ramps a number may get. A plain net has none."""
    if is_plain(options) or columns > 200:
        return 0
    return K["ramps"]


def is_plain(options: NetOptions) -> bool:
    """Whether the options name a textbook rule. The net then gets standardised inputs, and no extras."""
    return options.learning_rate is not None or options.method != "auto"


def choose_recipe(options: NetOptions, rows: int, scaler: Scaler, has_validation: bool) -> Recipe:
    plain, textbook = is_plain(options), options.learning_rate is not None
    rule = options.rule if plain else "adam"
    held_out = 0 if textbook or has_validation or rows < 50 else min(int(rows * K["val"]), 10_000)
    trained = rows - held_out
    steps = math.ceil(trained / min(512, max(32, K["batch"] * 1.5 * math.sqrt(trained))))
    batch_size = trained if textbook and trained <= WHOLE_BATCH_ROWS else math.ceil(trained / steps)
    batch_size = min(trained, int(options.batch_size or batch_size))
    steps = math.ceil(trained / batch_size)
    epochs = max(2, round(K["epochs"] * max(20 * (15000 / max(trained, 1000)) ** 0.3, 300 / steps)))
    epochs = epochs if options.epochs is None else int(options.epochs)
    width = K["width"] or (64 if rows < 5000 else 128)
    return Recipe(
        hidden=(width,) * K["depth"] if options.hidden is None else tuple(map(int, options.hidden)),
        activation=options.activation or ("relu" if plain else K["act"]),
        dropout=float(_given(options.dropout, 0.0 if plain else K["drop"])),
        weight_decay=float(_given(options.weight_decay, 0.0 if plain else K["decay"])),
        members=int(options.members or (1 if plain else K["members"])),
        rule=rule,
        rate=float(options.learning_rate or (RATES[rule] if plain else K["rate"])),
        square_memory=SQUARE_MEMORY if textbook else K["beta"],
        schedule=options.schedule,
        batch_size=batch_size,
        epochs=epochs,
        held_out=held_out,
        averaging=0.0 if textbook else K["ema"] * epochs * steps,
        is_textbook=textbook,
    )


def _given(option: float | None, default: float) -> float:
    return default if option is None else option
