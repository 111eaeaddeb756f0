"""Opening a saved model as an estimator."""

import os
from typing import Any

import downslope
from downslope.models.storage import load_model


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator in a file that `save` or `downslope fit --out` wrote. No code in it is run."""
    model = load_model(path)
    face = getattr(downslope, model.kind.title() + ("Regressor" if model.classes is None else "Classifier"))
    estimator = face()
    estimator.set_params(
        **{name: model.options[name] for name in estimator.get_params().keys() & model.options}
    )
    estimator.model_ = model
    return estimator
