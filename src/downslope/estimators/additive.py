"""The additive models as scikit-learn estimators."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from downslope.estimators.base import Estimator, LogitClassifier, Regressor, flat_target
from downslope.models.additive.fitting import fit_additive
from downslope.models.additive.options import AdditiveOptions

if TYPE_CHECKING:
    import polars as pl


class _Additive(Estimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model to these rows, and return it.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows, with any text, dates and gaps as they are. A Polars LazyFrame or a Dask
            collection may be larger than memory.
        y : array or column name
            The target. A column that is named, here or below, is no feature.
        sample_weight : array or column name, optional
            How much each row counts. Later calls look for a column of the same name.
        offset : array, number or column name, optional
            Added to each row's raw prediction, such as the log of an exposure. Later calls look for a
            column of the same name.

        Examples
        --------
        >>> from downslope import AdditiveRegressor
        >>> model = AdditiveRegressor().fit({"size": ["small", "large"] * 50, "price": [1, 5] * 50}, "price")
        >>> model.predict({"size": "large"}).round(3)
        array([5.])
        """
        options = AdditiveOptions(**self._options())
        return self._set_model(
            fit_additive(options.pose(X, flat_target(y), sample_weight, offset), options),
            sample_weight,
            offset,
        )

    def effect(
        self, column: str | int, other: str | int | None = None, *, level: float = 0.95
    ) -> "pl.DataFrame":
        """What a column, or a pair of columns, adds to the raw prediction.

        Parameters
        ----------
        column, other : str or int
            A column's name or position; two of them for a pair. A date's own name gives its trend, and
            names such as ``"day (weekday)"``, ``"day (season)"`` and ``"day (hour)"`` its calendar.
        level : float, default 0.95
            Of the band.

        Returns
        -------
        polars.DataFrame
            The column's values or levels, then `effect`, `low` and `high`. The effect is straight between
            the values, and has a mean of 0 over the fitted rows. A null stands for a missing cell. Past two
            classes there is a column `class` too.

        Examples
        --------
        >>> from downslope import AdditiveRegressor
        >>> model = AdditiveRegressor().fit({"size": ["small", "large"] * 50}, [1, 5] * 50)
        >>> model.effect("size")["effect"].round(3).to_list()
        [2.0, -2.0]
        """
        from downslope.models.additive.tables import effect_table  # It needs Polars.

        model = self._fitted()
        return effect_table(model, model.effects, [column] if other is None else [column, other], level)

    def summary(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> "pl.DataFrame":
        """A table of the terms, with the most important first.

        Parameters
        ----------
        X, y, sample_weight, offset : optional
            Not needed. They are accepted so that any model's summary can be asked for alike.

        Returns
        -------
        polars.DataFrame
            Each `term`, its `shape` in a word, its effective degrees of freedom (`df`), and its
            `importance`: its share of how far all terms move the predictions.

        Examples
        --------
        >>> from downslope import AdditiveRegressor
        >>> model = AdditiveRegressor().fit({"size": ["small", "large"] * 50, "price": [1, 5] * 50}, "price")
        >>> model.summary().select("term", "importance").rows()
        [('size', 1.0)]
        """
        from downslope.models.additive.tables import summary_table

        return summary_table(self._fitted())


class AdditiveRegressor(_Additive, Regressor):
    """A sum of curves, one for each column and each pair of columns that earns its place. It needs no tuning.

    Parameters
    ----------
    loss : str, default "squared"
        Or "huber", "poisson", "negative_binomial", "gamma" or "tweedie".
    power : float, optional
        Of the Tweedie loss; 1.5 by default.
    pairs : "auto", int or list of pairs, default "auto"
        Which columns may act together: those that the data support, the best so many, or those listed.
    monotone : dict, optional
        Curves that may only rise or fall, as in ``{"area": "up", "age": "down"}``. They are in no pair.
    categories : list, optional
        Columns of numbers that are codes.
    epochs, tol, callback, progress : optional
        A budget of epochs, the log-likelihood that may be left to gain, a function of the run that is called
        after each epoch, and whether to show a progress bar.
    random_state : optional
        Not used: nothing in the fit is random.
    n_jobs : int, optional
        Threads. By default, one for each core.

    Examples
    --------
    >>> import numpy as np
    >>> from downslope import AdditiveRegressor
    >>> hour = np.linspace(0, 24, 500)
    >>> model = AdditiveRegressor().fit({"hour": hour}, 20 - 5 * np.cos(hour / 24 * 2 * np.pi))
    >>> model.predict({"hour": 12}).round(1)
    array([25.])
    """

    def __init__(
        self,
        loss: str = "squared",
        *,
        power: float | None = None,
        pairs: Any = "auto",
        monotone: Any = None,
        categories: Any = None,
        epochs: int | None = None,
        tol: float | None = None,
        callback: Any = None,
        progress: bool | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store_params(locals())

    @property
    def intercept_(self) -> float:
        """The mean raw prediction over the fitted rows."""
        return float(self._fitted().intercept[0])


class AdditiveClassifier(_Additive, LogitClassifier):
    """`AdditiveRegressor` for two or more classes: the curves add up to the log odds.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        A weight for each class. The probabilities are then no longer the classes' real rates.
    pairs, monotone, categories, epochs, tol, callback, progress, random_state, n_jobs
        As for `AdditiveRegressor`. `monotone` needs two classes.

    Examples
    --------
    >>> import numpy as np
    >>> from downslope import AdditiveClassifier
    >>> heat = np.linspace(0, 40, 400)
    >>> model = AdditiveClassifier().fit({"heat": heat}, np.where(abs(heat - 20) < 8, "grows", "wilts"))
    >>> model.predict({"heat": [5, 20, 35]}).tolist()
    ['wilts', 'grows', 'wilts']
    """

    def __init__(
        self,
        *,
        pairs: Any = "auto",
        monotone: Any = None,
        categories: Any = None,
        class_weight: Any = None,
        epochs: int | None = None,
        tol: float | None = None,
        callback: Any = None,
        progress: bool | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store_params(locals())

    @property
    def intercept_(self) -> np.ndarray:
        """The mean raw prediction over the fitted rows, for each class past two."""
        return self._fitted().intercept
