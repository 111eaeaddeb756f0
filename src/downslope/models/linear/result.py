"""What a fit ends with, and the model that is made of it."""

from dataclasses import dataclass

import numpy as np

from downslope.models.linear.importance import estimate_differences
from downslope.models.linear.model import LinearModel
from downslope.models.linear.penalty import Penalty
from downslope.models.linear.setup import Setup
from downslope.models.linear.solver.descend import Descent


@dataclass(frozen=True, eq=False)
class Fit:
    """After separation, `limit` (outputs, width) holds the coefficients of the fit without those rows."""

    setup: Setup
    penalty: Penalty
    descent: Descent
    limit: np.ndarray | None = None
    first: Descent | None = None  # The descent that found them.

    def model(self) -> LinearModel:
        setup, penalty, run, objective = self.setup, self.penalty, self.descent.run, self.descent.objective
        problem, layout, stats = setup.problem, setup.space.layout, setup.stats
        shown, free, loss = (
            layout.shown,
            setup.space.free | objective.space.free,
            objective.fitted_loss(run.point),
        )
        return LinearModel(
            encoding=problem.encoding,
            loss=loss,
            classes=problem.classes,
            run=run,
            needs_offset=problem.has_offset,
            options=dict(vars(setup.options)),
            sample=problem.raw_sample,
            layout=layout,
            table=run.point.params.reshape(loss.outputs, -1).copy(),
            mean=stats.mean[shown],
            scale=stats.scale[shown],
            free=free[shown],
            penalised=(penalty.penalised & free)[shown],
            alpha=float(penalty.alpha),
            bases=setup.space.bases,
            limit=None if self.limit is None else self.limit[:, shown],
            expansion=self.descent.expansion,
            differences=estimate_differences(stats.mean, stats.variance, stats.low, stats.high)[shown],
        )
