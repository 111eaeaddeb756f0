"""The neural networks, as scikit-learn estimators."""

from dataclasses import replace
from typing import Any, Self

from downslope.estimators.base import Classifier, Estimator, Regressor, flat_target
from downslope.models.jit import thresholds
from downslope.models.net.fitting import encode_validation, fit_net
from downslope.models.net.options import NetOptions
from downslope.models.net.partial_fit import Stream
from downslope.tables.devices import card_of, on_card_of
from downslope.tables.parts import Part


class _Net(Estimator):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit to an array, a sparse matrix or a table. Given `X_val` and `y_val`, no rows are held out.

        Rows that have the same label in `groups` are held out together.
        """
        options = self._options_for(X)
        problem = options.pose(X, flat_target(y), sample_weight, groups=groups)
        with on_card_of(X):
            model = fit_net(problem, options, encode_validation(problem, options, X_val, flat_target(y_val)))
        self.__dict__.pop("_stream", None)
        return self._set_model(model)

    def _partial_fit(self, part: Part, classes: Any = None) -> Self:
        options, stream = self._options_for(part.X), getattr(self, "_stream", None)
        if stream is None:
            stream = Stream(options, getattr(self, "model_", None))
        elif repr(stream.options) != repr(options):  # An option may be an array, which `!=` cannot compare.
            stream = replace(stream, options=options, learner=None)
        with on_card_of(part.X):
            model = stream.add(part, classes)
        self._stream = stream
        return self._set_model(model)

    def _fitted(self) -> Any:
        model = super()._fitted()
        model.compile_from = thresholds.NET_PREDICTION.library
        return model

    def _options_for(self, X: Any) -> NetOptions:
        return NetOptions(**self._options(), card=card_of(X))


class NetRegressor(_Net, Regressor):
    """An ensemble of neural networks that predicts a number. It needs no tuning and no prepared table.

    Options left at None are chosen from the table. With a `learning_rate` it is one plain net, trained by
    textbook backpropagation. docs/nets.md describes every option.
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = None,
        activation: str | None = None,
        *,
        loss: str = "squared",
        power: float | None = None,
        quantile: float | None = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        members: int | None = None,
        categories: Any = None,
        method: str = "auto",
        learning_rate: float | None = None,
        schedule: Any = "constant",
        epochs: int | None = None,
        tol: float | None = None,
        batch_size: int | None = None,
        callback: Any = None,
        progress: bool | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._store_params(locals())

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take one pass over further rows."""
        return self._partial_fit(Part(X, flat_target(y), sample_weight))


class NetClassifier(_Net, Classifier):
    """An ensemble of neural networks that gives calibrated probabilities of two or more classes.

    Options left at None are chosen from the table. With a `learning_rate` it is one plain net, trained by
    textbook backpropagation. docs/nets.md describes every option.
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = None,
        activation: str | None = None,
        *,
        class_weight: Any = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        members: int | None = None,
        categories: Any = None,
        method: str = "auto",
        learning_rate: float | None = None,
        schedule: Any = "constant",
        epochs: int | None = None,
        tol: float | None = None,
        batch_size: int | None = None,
        callback: Any = None,
        progress: bool | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._store_params(locals())

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Take one pass over further rows. The first call needs all the `classes`."""
        return self._partial_fit(Part(X, flat_target(y), sample_weight), classes)
