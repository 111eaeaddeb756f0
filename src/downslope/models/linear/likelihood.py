"""A fit's deviance, log-likelihood and AIC, as statsmodels gives them. Most follow from its last loss."""

import math
from functools import partial

from downslope.models.linear.model import LinearModel
from downslope.models.linear.result import Fit
from downslope.models.losses.base import Fitted, TargetSums
from downslope.tables.block import Block


def likelihood_of(fit: Fit, model: LinearModel) -> dict[str, float]:
    """Those that have a meaning. After separation they are the limit's, as the other coefficients are."""
    setup, loss, descent = fit.setup, model.loss, fit.first or fit.descent
    is_shrunk = fit.first is None and model.penalised.any()
    mean = descent.run.loss - (model.penalty(model.table) if is_shrunk else 0.0)
    stopped = int((model.free & model.at_bounds()).sum()) if setup.space.bounds else 0
    count = (len(setup.space.chosen) - stopped - descent.idle) * max(1, loss.outputs - 1)
    fitted = Fitted(
        total=max(mean, 0.0) / loss.shown * setup.total_weight,
        constant=float(setup.table_stats.sums[3]),
        rows=setup.engine.rows,
        coefficients=count,
        add_up=lambda work: sum(setup.engine.map(partial(_on_targets, work))),
        squared_slopes=lambda: float(descent.objective.squared_slopes(descent.table)),
    )
    deviance, log_likelihood = loss.likelihood(fitted)
    # A descent with bounds notices columns that repeat each other, but does not count them.
    is_counted = not is_shrunk and (descent.idle or fit.first or not descent.is_singular)
    aic = 2 * (count + loss.refits_shape - log_likelihood) if is_counted else math.nan
    found = {"deviance": deviance, "log_likelihood": log_likelihood, "aic": aic}
    return {name: float(figure) for name, figure in found.items() if math.isfinite(figure)}


def _on_targets(work: TargetSums, block: Block) -> float:
    return work(block.target, block.weight)
