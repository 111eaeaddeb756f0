"""Opening a saved model as an estimator."""

import os
from dataclasses import dataclass, replace
from typing import Any

from downslope.estimators.additive import AdditiveClassifier, AdditiveRegressor
from downslope.estimators.linear import LinearClassifier, LinearRegressor
from downslope.estimators.net import NetClassifier, NetRegressor
from downslope.models.encoder import Encoder
from downslope.models.storage import load_model
from downslope.tables.block import Block
from downslope.tables.inputs import read_inputs
from downslope.tables.parts import Part

Fitted = (
    LinearRegressor | LinearClassifier | AdditiveRegressor | AdditiveClassifier | NetRegressor | NetClassifier
)

_ESTIMATORS: dict[str, tuple[type[Fitted], type[Fitted]]] = {
    "linear": (LinearRegressor, LinearClassifier),
    "additive": (AdditiveRegressor, AdditiveClassifier),
    "net": (NetRegressor, NetClassifier),
}


def load(path: str | os.PathLike[str]) -> Fitted:
    """The fitted estimator in a file that `save` or `downslope fit --out` wrote. No code in it is run.

    Parameters
    ----------
    path : str or path
        The model file, from this version or an earlier one.

    Returns
    -------
    estimator
        A regressor or a classifier of the kind that was saved: linear, additive or net.

    Raises
    ------
    InputError
        If the file is damaged, is no model, or is in a later format.

    Examples
    --------
    >>> from downslope import LinearRegressor, load
    >>> LinearRegressor().fit({"km": [10, 20, 30]}, [3, 5, 7]).save("hours.model")
    >>> load("hours.model").predict({"km": 40}).round(6)
    array([9.])
    """
    model = load_model(path)
    if "spellings" in model.origin and model.encoding.named:
        from downslope.tables.files.values.respelling import Respelling

        respelling = Respelling.of(model.encoding.source, model.origin["spellings"])
        model.encoder = _FileEncoder(
            model.encoding, model.loss, model.classes, ranges=model.raw_ranges, respell=respelling
        )
    regressor, classifier = _ESTIMATORS[model.kind]
    estimator = regressor() if model.classes is None else classifier()
    estimator.set_params(
        **{name: model.options[name] for name in estimator.get_params().keys() & model.options}
    )
    estimator.model_ = model
    return estimator


@dataclass(frozen=True, eq=False, kw_only=True)
class _FileEncoder(Encoder):
    """For a model from the command line, whose file may have written cells in its own way."""

    respell: Any

    def __call__(self, part: Part) -> Block:
        return super().__call__(replace(part, X=self.respell(read_inputs(part.X))))
