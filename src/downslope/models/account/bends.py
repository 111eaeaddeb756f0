"""Whether a linear model's residuals bend with a column: Rao's score test of a few knots along it."""

from collections.abc import Iterator

import numpy as np

from downslope.descent.distributions import normal_score
from downslope.descent.run import Finding
from downslope.models.additive.axes import Axis, Source, name_of
from downslope.models.additive.knots import Sketch
from downslope.models.additive.options import MOST_COLUMNS
from downslope.models.additive.passes import row_curvature
from downslope.models.model import Model
from downslope.tables.block import Block
from downslope.tables.calendar import CYCLES
from downslope.words import listing, option

KNOTS, MOST_CELLS, LEAST_ROWS = 7, 200_000, 2000
CLEARLY = 4.0  # As a normal score. Chance passes it once in 30,000 columns.
LEAST_SHARE = 0.01  # Of the misfit, that a curve must explain to be worth a word.


def may_bend(model: Model) -> bool:
    """A formula's writer has chosen the shapes, and an additive model takes only so many columns."""
    encoding = model.encoding
    is_plain = model.kind == "linear" and encoding.source is encoding and not model.loss.has_corner
    return is_plain and model.run.converged and 0 < len(encoding.number_positions) <= MOST_COLUMNS


@np.errstate(all="ignore")
def bend_findings(model: Model, sample: Block) -> list[Finding]:
    most = max(LEAST_ROWS, MOST_CELLS // sample.numbers.shape[1] // model.loss.outputs)
    block = sample[np.random.default_rng(0).permutation(len(sample))[:most]] if len(sample) > most else sample
    raw = model.raw(block)
    slope = model.loss.on_rows(raw, block.target)[1] * block.weights
    curvature = row_curvature(model.loss, raw, block.target) * block.weights
    if np.abs(slope).max() <= 1e-9 * np.abs(curvature * raw).max():  # An exact fit leaves only round-off.
        return []
    shares = {source: _explained(source, block, slope, curvature) for source in _sources(model, block)}
    bent = sorted(
        (source for source, share in shares.items() if share > LEAST_SHARE), key=lambda each: -shares[each]
    )
    message = (
        f"The errors bend with {listing(name_of(model.encoding, source) for source in bent)}, so a straight "
        f"line misses part of the pattern. {option('model', 'additive')} fits a curve to each column."
    )
    return [Finding("bends", message)] if bent else []


def _sources(model: Model, block: Block) -> Iterator[Source]:
    for at in range(block.dense.shape[1]):
        yield "number", at
        if model.encoding.number_positions[at] in model.encoding.dates:
            span = np.nanmax(block.dense[:, at]) - np.nanmin(block.dense[:, at])
            yield from ((kind, at) for kind, cycle in CYCLES.items() if span >= cycle.least_days)


def _explained(source: Source, block: Block, slope: np.ndarray, curvature: np.ndarray) -> float:
    """The share of the misfit that a curve would explain, over the outputs where it clearly would."""
    values = Axis(*source, np.empty(0)).values(block).astype(float)
    values = values.round(4) if source[0] in CYCLES else values
    is_known = ~np.isnan(values)
    if not is_known.any() or len(knots := Sketch.of(values, None).knots(KNOTS)) < 3:
        return 0.0
    position = Axis(*source, knots).locate(values[is_known])
    hats = np.maximum(1 - np.abs(position[:, None] - np.arange(len(knots))), 0.0)
    line = np.column_stack([np.ones(len(knots)), (knots - knots[0]) / np.ptp(knots)])[
        :, : 1 + (source[0] == "number")
    ]
    shares = []
    for slopes, curvatures in zip(slope[:, is_known], curvature[:, is_known], strict=True):
        gram = hats.T @ (hats * curvatures[:, None])
        bends = np.linalg.svd(gram @ line)[0][:, line.shape[1] :]  # The curves that are orthogonal to lines.
        scores = hats @ bends * slopes[:, None]
        score, freedom = scores.sum(axis=0), bends.shape[1]
        chi2, gain = (
            score @ np.linalg.pinv(each) @ score for each in (scores.T @ scores, bends.T @ gram @ bends)
        )
        is_clear = normal_score(chi2, freedom) > CLEARLY
        shares.append(gain * curvatures.mean() / (slopes @ slopes) if is_clear else 0.0)
    return float(np.mean(shares))
