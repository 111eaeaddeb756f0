"""The neural networks, as scikit-learn estimators."""

from dataclasses import replace
from typing import Any, Self

from downslope.estimators.base import Classifier, Estimator, Regressor, flat_target
from downslope.models.jit import thresholds
from downslope.models.net.fitting import encode_validation, fit_net
from downslope.models.net.model import NetModel
from downslope.models.net.options import NetOptions
from downslope.models.net.partial_fit import Stream
from downslope.tables.devices import card_of, on_card_of
from downslope.tables.parts import Part


class _Net(Estimator):
    @property
    def model_(self) -> NetModel:
        """The plain fitted model."""
        return self._model

    @model_.setter
    def model_(self, model: NetModel) -> None:
        model.compile_from, self._model = thresholds.NET_PREDICTION.library, model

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
        """Train on these rows, and return the model.

        Parameters
        ----------
        X : table, array, sparse matrix, dict or list of dicts
            The rows, with any text, dates and gaps as they are. A Polars LazyFrame or a Dask
            collection may be larger than memory.
        y : array or column name
            The target. A column that is named, here or below, is no feature.
        sample_weight : array or column name, optional
            How much each row counts. Later calls look for a column of the same name.
        X_val, y_val : optional
            Rows that tell when to stop. Given these, none of `X` are held out.
        groups : array or column name, optional
            Rows with the same label are held out together.

        Examples
        --------
        >>> from downslope import NetRegressor
        >>> net = NetRegressor().fit({"side": range(300), "area": [side**2 for side in range(300)]}, "area")
        >>> net.predict({"side": 200}).round(-3)
        array([40000.])
        """
        options = self._options_for(X)
        problem = options.pose(X, flat_target(y), sample_weight, groups=groups)
        with on_card_of(X):
            model = fit_net(problem, options, encode_validation(problem, options, X_val, flat_target(y_val)))
        self.__dict__.pop("_stream", None)
        return self._set_model(model, sample_weight)

    def _partial_fit(self, part: Part, classes: Any = None) -> Self:
        options, stream = self._options_for(part.X), getattr(self, "_stream", None)
        if stream is None:
            stream = Stream(options, getattr(self, "model_", None))
        elif repr(stream.options) != repr(options):  # An option may be an array, which `!=` cannot compare.
            stream = replace(stream, options=options, learner=None)
        with on_card_of(part.X):
            model = stream.add(part, classes)
        self._stream = stream
        return self._set_model(model, part.weight)

    def _options_for(self, X: Any) -> NetOptions:
        return NetOptions(**self._options(), card=card_of(X))


class NetRegressor(_Net, Regressor):
    """An ensemble of neural networks that predicts a number.

    It needs no tuning and no prepared table. Options left at None are chosen from the table; docs/nets.md
    says how.

    Parameters
    ----------
    hidden_layer_sizes : int or tuple of int, optional
        The hidden layers' widths, such as ``(64, 64)``.
    activation : {"silu", "relu", "tanh", "logistic", "identity"}, optional
        SiLU by default, and ReLU in a plain net.
    loss : str, default "squared"
        Also "huber" for wild targets, "poisson" or "negative_binomial" for counts, "gamma" or "tweedie"
        for amounts, and "quantile".
    power : float, optional
        The power of the Tweedie loss, between 1 and 2.
    quantile : float, optional
        The quantile that the quantile loss predicts, between 0 and 1.
    dropout : float, optional
        The share of hidden units left out of each step, up to 0.95. None are by default.
    weight_decay : float, optional
        Each step multiplies the weights by ``1 - rate * weight_decay``.
    members : int, optional
        The number of nets, up to 1,000. More are a little more accurate.
    categories : list of str or int, optional
        The names or positions of numeric columns that are codes.
    method : {"auto", "gd", "momentum", "adam"}, default "auto"
        Any but "auto" asks for one plain net, on standardised inputs, with early stopping.
    learning_rate : float, optional
        Asks for a plain net trained by textbook backpropagation: every epoch runs, and the last is kept.
    schedule : str or callable, default "constant"
        The shape of the rate, as for `minimize`. A rate that was chosen for you falls to zero at the end.
    epochs : int, optional
        The most passes over the rows.
    tol : float, optional
        Stop once no weight's slope is this large.
    batch_size : int, optional
        The rows in each step.
    callback : callable, optional
        Called with the `Run` after each epoch. A true result stops the fit.
    progress : bool, optional
        Whether to show a bar. By default a long fit on a terminal does.
    random_state : int or numpy.random.Generator, optional
        The seed. The default is a fixed one, so a fit can be repeated.
    n_jobs : int, optional
        The threads, by default all usable cores. It does not change the model.
    device : {"cpu", "cuda"}, default "cpu"
        "cuda" trains through CuPy. That code has not been run on a GPU.

    Attributes
    ----------
    run_ : Run
        The record of the training. ``run_.explain()`` tells it in words.
    feature_importances_ : numpy.ndarray
        Each column's share of what moves the predictions.

    Examples
    --------
    >>> import numpy as np
    >>> from downslope import NetRegressor
    >>> km = np.linspace(1, 400, 500)
    >>> net = NetRegressor().fit({"km": km}, np.sqrt(km))
    >>> net.predict({"km": 144}).round()
    array([12.])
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
        """Take one pass over further rows, and return the model.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Examples
        --------
        >>> from downslope import NetRegressor
        >>> net = NetRegressor().partial_fit({"km": [10, 20, 30]}, [3, 5, 7])
        >>> net.partial_fit({"km": [15, 25]}, [4, 6]).predict({"km": 20}).shape
        (1,)
        """
        return self._partial_fit(Part(X, flat_target(y), sample_weight))


class NetClassifier(_Net, Classifier):
    """An ensemble of neural networks that gives calibrated probabilities of two or more classes.

    It needs no tuning and no prepared table. Options left at None are chosen from the table; docs/nets.md
    says how.

    Parameters
    ----------
    hidden_layer_sizes : int or tuple of int, optional
        The hidden layers' widths, such as ``(64, 64)``.
    activation : {"silu", "relu", "tanh", "logistic", "identity"}, optional
        SiLU by default, and ReLU in a plain net.
    class_weight : "balanced" or dict, optional
        A weight for each class. The probabilities are then no longer the classes' real rates.
    dropout : float, optional
        The share of hidden units left out of each step, up to 0.95. None are by default.
    weight_decay : float, optional
        Each step multiplies the weights by ``1 - rate * weight_decay``.
    members : int, optional
        The number of nets, up to 1,000. More are a little more accurate.
    categories : list of str or int, optional
        The names or positions of numeric columns that are codes.
    method : {"auto", "gd", "momentum", "adam"}, default "auto"
        Any but "auto" asks for one plain net, on standardised inputs, with early stopping.
    learning_rate : float, optional
        Asks for a plain net trained by textbook backpropagation: every epoch runs, and the last is kept.
    schedule : str or callable, default "constant"
        The shape of the rate, as for `minimize`. A rate that was chosen for you falls to zero at the end.
    epochs : int, optional
        The most passes over the rows.
    tol : float, optional
        Stop once no weight's slope is this large.
    batch_size : int, optional
        The rows in each step.
    callback : callable, optional
        Called with the `Run` after each epoch. A true result stops the fit.
    progress : bool, optional
        Whether to show a bar. By default a long fit on a terminal does.
    random_state : int or numpy.random.Generator, optional
        The seed. The default is a fixed one, so a fit can be repeated.
    n_jobs : int, optional
        The threads, by default all usable cores. It does not change the model.
    device : {"cpu", "cuda"}, default "cpu"
        "cuda" trains through CuPy. That code has not been run on a GPU.

    Attributes
    ----------
    classes_ : numpy.ndarray
        The classes, in the order of the columns of `predict_proba`.
    run_ : Run
        The record of the training. ``run_.explain()`` tells it in words.
    feature_importances_ : numpy.ndarray
        Each column's share of what moves the predictions.

    Examples
    --------
    >>> import numpy as np
    >>> from downslope import NetClassifier
    >>> hour = np.arange(480) % 24
    >>> net = NetClassifier().fit({"hour": hour}, np.where((hour > 8) & (hour < 17), "open", "shut"))
    >>> net.predict({"hour": [3, 12, 22]}).tolist()
    ['shut', 'open', 'shut']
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
        """Take one pass over further rows, and return the model.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : list, optional
            Every class that will come. The first call needs them.

        Examples
        --------
        >>> from downslope import NetClassifier
        >>> net = NetClassifier().partial_fit({"km": [10, 20]}, ["near", "near"], classes=["far", "near"])
        >>> net.partial_fit({"km": [300]}, ["far"]).predict_proba({"km": 20}).shape
        (1, 2)
        """
        return self._partial_fit(Part(X, flat_target(y), sample_weight), classes)
