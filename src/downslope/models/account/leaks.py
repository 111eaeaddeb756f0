"""Target leakage (Kaufman and others, 2012): a column that alone predicts the target almost perfectly.

Each main column's rows are put into cells: its levels, or narrow bins of its values. A row is predicted by
the others in its cell, and the column's *skill* is the R² of that. A numeric target counts by its rank, so
that a few extreme rows which share a rare value prove nothing.
"""

import numpy as np

from downslope.descent.run import Finding
from downslope.models.account.telling import Account
from downslope.models.model import Model
from downslope.tables.block import Block
from downslope.words import count

# A column that gives the target away is one of those that the model leans on most. If nearly all rows have
# the same target, it moves few of them, and may rank lower.
SUSPECTS, RARE_SUSPECTS, NEARLY_ALL = 4, 25, 0.9
# The share of the baseline's score that a model must take off. With less, there is no score to distrust.
LEAST_CUT = 0.1
FEWEST_ROWS, FEWEST_UNUSUAL = 30, 10  # In all, and without the commonest target. Fewer agree by chance.
# The skill that counts as near-perfect: for a number, for classes, and for levels that stand for units.
NUMBER_SKILL, CLASS_SKILL, UNIT_SKILL = 0.97, 0.9, 0.85
# A category with this many levels, of which a quarter of the rows are repeats, may stand for customers.
MANY_LEVELS, REPEATS = 20, 0.25
BIN_VALUES, BIN_ROWS, FEWEST_BINS, MOST_BINS = 5, 3, 15, 1000
HEAVY_SHARE = 0.02  # A value in this share of the rows, such as a refund of 0, has its own bin.


def may_leak(account: Account) -> bool:
    """Whether the score is high enough to be worth the rows that `leak_findings` needs."""
    quality = account.quality
    if quality is None:
        return bool(account.main)
    if (
        quality.scores.get("r2") or 0
    ) < 0 and account.model.loss.link.adds:  # A forecast can beat a worse guess.
        return False
    return quality.cut(account.model.loss) >= LEAST_CUT or (quality.scores.get("auc") or 0) > 0.9


def leak_findings(account: Account, block: Block) -> list[Finding]:
    """`block` is a random sample of the rows, in the encoding's `source`."""
    model, encoding = account.model, account.model.encoding.source
    target = block.target
    if model.loss.link.multiplies and block.offset is not None:
        target = target / np.exp(block.offset)
    ties, counts = np.unique(target, return_inverse=True, return_counts=True)[1:]
    if len(block) < FEWEST_ROWS or len(block) - counts.max() < FEWEST_UNUSUAL:
        return []
    ranks = None if model.loss.has_classes else (np.cumsum(counts) - counts / 2)[ties]
    least, found = CLASS_SKILL if model.loss.has_classes else NUMBER_SKILL, []
    suspects = account.ranked[
        : RARE_SUSPECTS if counts.max() > NEARLY_ALL * len(block) else SUSPECTS
    ].tolist()
    settled = _settled(model, block)
    for at in map(model.encoding.source_position, suspects):
        if encoding.names[at] in settled:
            continue
        name, levels = encoding.names[at], len(encoding.levels.get(at, ()))
        cells = encoding.cells_of(block, at)
        cells = cells if levels else _bins(cells)
        if levels >= MANY_LEVELS and levels <= (1 - REPEATS) * (account.rows or len(block)):
            repeated = np.bincount(cells)[cells] > 1
            skill = _skill(cells[repeated], ties[repeated], None if ranks is None else ranks[repeated])
            if repeated.sum() >= FEWEST_ROWS and skill >= UNIT_SKILL and "group" not in model.origin:
                found.append(_repeated_units(model, name, levels))
                continue
        if len(encoding.names) - len(encoding.ignored) > 1 and _skill(cells, ties, ranks) >= least:
            found.append(_giveaway(model, name, at in encoding.dates))
    return found[:SUSPECTS]


def _settled(model: Model, block: Block) -> set[str]:
    """The columns that need no finding: fixed effects, and those that only tell the time.

    Any trend predicts a smooth series from its neighbours, and the finding `date_order` has the remedy.
    """
    encoding, names = model.encoding.source, {model.encoding.names[at] for at in model.encoding.absorbed}
    if any(each.kind == "date_order" for each in model.run.findings):
        for date in encoding.dates:
            steps = np.diff(block.dense[np.argsort(encoding.cells_of(block, date))], axis=0)
            is_trend = np.abs(np.sign(steps).sum(axis=0)) > NEARLY_ALL * np.count_nonzero(steps, axis=0)
            names |= {encoding.number_name(at) for at in np.flatnonzero(is_trend).tolist()}
    return names


def _giveaway(model: Model, name: str, is_date: bool) -> Finding:
    message = (
        f"The column {name!r} alone predicts the target almost perfectly. If it is known only after the "
        f"target is, or is worked out from it, the score is too good to be true: {_dropping(model, name)}."
    )
    if is_date and model.origin:
        message += f" If it only dates the rows, score on the latest ones with --holdout-by {name!r}."
    return Finding("leak", message)


def _repeated_units(model: Model, name: str, levels: int) -> Finding:
    remedy = f"--group {name!r}" if model.origin else "cross-validation by groups"
    return Finding(
        "repeated_units",
        f"Rows with the same {name!r} have almost the same target, so the model can look up the answer "
        f"among its {count(levels, 'level')}. The score says nothing of rows with a new {name!r}: "
        f"to hold out whole ones, use {remedy}. Or {_dropping(model, name)}.",
    )


def _dropping(model: Model, name: str) -> str:
    """Only a model from the command line has an `origin`."""
    if model.encoding.source is not model.encoding:
        return "leave it out of the formula"
    return f"leave it out with --drop {name!r}" if model.origin else "leave it out of X"


def _bins(values: np.ndarray) -> np.ndarray:
    """A bin has several values, so that one that merely repeats with its customer predicts nothing."""
    distinct, ties, counts = np.unique(values, return_inverse=True, return_counts=True)
    alone = (counts >= max(FEWEST_UNUSUAL, HEAVY_SHARE * len(values))) | np.isnan(distinct)
    others = np.count_nonzero(~alone)
    bins = min(max(FEWEST_BINS, others // BIN_VALUES), MOST_BINS, counts[~alone].sum() // BIN_ROWS)
    return np.where(alone, bins + np.cumsum(alone), (np.cumsum(~alone) - 1) * bins // max(1, others))[ties]


def _skill(cells: np.ndarray, ties: np.ndarray, ranks: np.ndarray | None) -> float:
    """The leave-one-out R² of `ranks`; or without them, its like for the classes in `ties`."""
    sizes = np.bincount(cells)[cells]
    if ranks is not None:
        ranks = ranks - ranks.sum() / max(1, len(ranks))
        others = (np.bincount(cells, ranks)[cells] - ranks) / np.maximum(1, sizes - 1)
        error, spread = np.square(ranks - others).sum(), ranks @ ranks
    else:  # Gini's impurity: the chance that another row of the cell has another class.
        pairs = np.unique(cells.astype(np.int64) * (ties.max(initial=0) + 1) + ties, return_inverse=True)[1]
        shares = np.bincount(ties) / max(1, len(ties))
        agreeing = np.where(
            sizes > 1, (np.bincount(pairs)[pairs] - 1) / np.maximum(1, sizes - 1), shares[ties]
        )
        error, spread = (1 - agreeing).sum(), (1 - shares[ties]).sum()
    return 1 - error / spread if spread > 0 else 0.0
