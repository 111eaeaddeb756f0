"""What all four estimators share. Each holds a plain fitted model, and passes questions on to it."""

import os
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from downslope.descent.run import Run
from downslope.errors import InputError, check_choice
from downslope.models.losses import REGRESSION_LOSSES
from downslope.models.model import Model
from downslope.models.options import CLASSES
from downslope.models.scores import Predict, accuracy, quantile_score, r_squared
from downslope.models.storage import save_model
from downslope.tables.cells import is_arrow_column, is_query
from downslope.tables.devices import is_on_gpu
from downslope.tables.formula.terms import choose_target
from downslope.tables.parts import Part, given_or_named

if TYPE_CHECKING:
    import polars as pl


class Estimator(BaseEstimator):
    """A subclass lists its options in `__init__`, and its `fit` hands a fitted model to `_set_model`."""

    model_: Any

    @property
    def run_(self) -> Run:
        """The record of the descent."""
        return self._fitted().run

    @property
    def n_features_in_(self) -> int:
        """The number of input columns."""
        return len(self._fitted().encoding.input_names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The input columns' names, after a fit to a table that has them."""
        encoding = self._fitted().encoding
        if not encoding.named:
            raise AttributeError("feature_names_in_ needs a fit on a table whose columns have names.")
        return np.array(encoding.input_names, dtype=object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: None) -> None:
        """shap sets None, so that it may pass arrays. Those are taken by position in any case."""
        if names is not None:
            raise AttributeError("feature_names_in_ comes from the fit. Rename the table's columns instead.")

    def contributions(self, X: Any, offset: Any = None) -> "pl.DataFrame":
        """What each term adds to each row's raw prediction. For linear and additive models.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows. The result may have up to 200 million cells.
        offset : array, number or column name, optional
            As for `predict`.

        Returns
        -------
        polars.DataFrame
            `intercept`, a column for each term, and `offset` if there is one. A row adds up to the raw
            prediction: its log under a log link, and the log odds for classes. The intercept is the mean
            over the fitted rows, so a term says how far it moves the row from that. Past two classes
            there is a row for each row of `X` and each class, which a first column, `class`, names.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> model = LinearRegressor().fit([{"km": 10}, {"km": 20}, {"km": 30}], [3, 5, 7])
        >>> round(model.contributions({"km": 25}).item(0, "km"), 6)
        1.0
        """
        from downslope.models.contributions import contributions  # It needs Polars.

        return contributions(self._fitted(), X, offset)

    @property
    def feature_importances_(self) -> np.ndarray:
        """How much each input column moves the predictions over the fitted rows, as shares that add up to 1.

        The measure is the mean size of the change in a row's prediction, before the link, when that column's
        cell is swapped for another row's. A category counts as one column, and a rare level for little.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> model = LinearRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 3, 4])
        >>> model.feature_importances_.round(2)
        array([0.75, 0.25])
        """
        if (shares := self._fitted().importances()) is None:
            raise AttributeError("This model was saved before feature_importances_ was kept. Fit it again.")
        return shares

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one data-only file, which `downslope.load` opens.

        Parameters
        ----------
        path : str or path
            The file, which is replaced whole or not at all.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> model = LinearRegressor().fit({"km": [10, 20, 30]}, [3, 5, 7])
        >>> model.save("hours.model")
        """
        save_model(self._fitted(), path)

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        table: str = "data",
        dialect: str = "duckdb",
        keep: str | Iterable[str] = (),
    ) -> None:
        """Write the whole model as SQL or ONNX, which predict from raw columns without Python.

        Parameters
        ----------
        path : str or path
            A name that ends in ``.sql`` gives one SELECT, for a linear or an additive model. One that ends
            in ``.onnx`` gives a graph with an input for each column, and needs the package onnx.
        table : str, default "data"
            For SQL: the table or view to read, perhaps as "schema.table".
        dialect : {"duckdb", "sqlite", "postgresql"}, default "duckdb"
            For SQL: the database.
        keep : str or list of str, optional
            For SQL: columns to pass through, such as a key.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> model = LinearRegressor().fit({"km": [10, 20, 30]}, [3, 5, 7])
        >>> model.export("hours.sql", table="orders", dialect="sqlite", keep=["id"])
        """
        from downslope.models.export.writing import export_model

        export_model(self._fitted(), path, table, dialect, keep)

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> None:
        """Write the fit as one HTML file that works offline. Given rows, it draws them and their loss too.

        Parameters
        ----------
        path : str or path
            The page.
        X, y, sample_weight, offset : optional
            The fitted rows or new ones, as for `score`.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> model = LinearRegressor().fit({"km": [10, 20, 30]}, [3, 5, 7])
        >>> model.report("hours.html", {"km": [10, 20, 30]}, [3, 5, 7])
        """
        rows = (X, y, sample_weight, offset) if X is None else self._rows(X, y, sample_weight, offset)
        self._fitted().report(path, *rows)

    def _rows(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> tuple[Any, ...]:
        """These arguments for the fitted model, with the fit's named columns and any formula's left side."""
        model, encoding = self._fitted(), self._fitted().encoding
        sample_weight = given_or_named(sample_weight, model.weight_name, X)
        offset = given_or_named(offset, model.offset_name, X)
        if encoding.source is encoding:
            return X, y, sample_weight, offset
        whole = Part(X, choose_target(encoding.target, X, y), sample_weight, offset).keeping_columns()
        return whole.X, whole.y, whole.weight, whole.offset

    def _store_params(self, arguments: dict[str, Any]) -> None:
        """Store the arguments of `__init__` untouched, as scikit-learn asks."""
        self.__dict__.update((name, value) for name, value in arguments.items() if value is not self)

    def _options(self) -> dict[str, Any]:
        """Not `get_params`: a user's subclass may fix some of our options, and add others of its own."""
        return {name: getattr(self, name) for name in _option_names(type(self)) if hasattr(self, name)}

    def _score(self: Any, measure: Callable[[Predict, Part], float], *rows: Any) -> float:
        whole = Part(*self._rows(*rows))  # After `partial_fit` this runs the fit, which no part must start.
        if whole.y is None:
            raise InputError("score requires y to be passed, but the target y is None.")
        return measure(self.predict, whole)

    def _set_model(self, model: Model, weight: Any = None, offset: Any = None) -> Self:
        model.weight_name = weight if isinstance(weight, str) else None
        model.offset_name = offset if isinstance(offset, str) else None
        self.model_ = model
        model.run.warn_of_faults()
        return self

    def _fitted(self) -> Any:
        if not hasattr(self, "model_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.model_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, Estimator):
    loss: str

    @property
    def dispersion_(self) -> float:
        """The negative binomial's fitted dispersion: the variance is `mean + dispersion_ * mean**2`.

        It is 0 if the counts vary no more than Poisson's, and the model is then the Poisson one.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> visits = {"rural": [0, 0, 0, 0, 1, 1, 1, 1], "count": [0, 1, 2, 9, 0, 0, 1, 7]}
        >>> LinearRegressor("negative_binomial").fit(visits, "count").dispersion_ > 1
        True
        """
        if not (loss := self._fitted().loss).refits_shape:
            raise AttributeError('dispersion_ needs a fit with loss="negative_binomial".')
        return loss.shape

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The expected target of each row.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows. A table's columns are found by name.
        offset : array, number or column name, optional
            Needed if the fit had one, unless it was a column that `X` has too.

        Returns
        -------
        numpy.ndarray
            Of shape (rows,). For Dask input it is a lazy Dask array.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> model = LinearRegressor().fit({"km": [10, 20, 30]}, [3, 5, 7])
        >>> model.predict({"km": [15, 40]}).round(6)
        array([4., 9.])
        """
        return self._fitted().predict(X, offset)

    def predict_interval(self, X: Any, level: float = 0.9, offset: Any = None) -> np.ndarray:
        """A range for each row, in which its new target will probably lie.

        The ranges come from the fit's own errors, whatever their shape. They are wider where those were
        larger, and under a log link they never go below 0.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows.
        level : float, default 0.9
            The share of new targets that the ranges should hold, between 0 and 1.
        offset : array, number or column name, optional
            As for `predict`.

        Returns
        -------
        numpy.ndarray
            Of shape (rows, 2): the lows and the highs.

        Examples
        --------
        >>> import numpy as np
        >>> from downslope import LinearRegressor
        >>> km = np.linspace(10, 300, 2000)
        >>> model = LinearRegressor().fit({"km": km}, np.random.default_rng(0).normal(km / 10, 1.2))
        >>> model.predict_interval({"km": 120}).round()
        array([[10., 14.]])
        """
        return self._fitted().interval(X, level, offset)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """R². For a quantile, D²: the share by which its own loss is under that of the best constant.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows.
        y : array or column name, optional
            The true targets; by default a formula's left side.
        sample_weight : array, number or column name, optional
            By default the column that the fit named, if `X` has it.
        offset : array, number or column name, optional
            Needed if the fit had one, unless it was a column that `X` has too.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> model = LinearRegressor().fit({"km": [10, 20, 30]}, [3, 5, 7])
        >>> round(model.score({"km": [15, 40], "hours": [4, 8]}, "hours"), 3)
        0.875
        """
        loss = self._fitted().loss
        measure = partial(quantile_score, loss) if loss.has_corner else r_squared
        return self._score(measure, X, y, sample_weight, offset)

    def _options(self) -> dict[str, Any]:
        check_choice("loss", self.loss, tuple(REGRESSION_LOSSES))
        return super()._options()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = any(
            self.loss == name and kind.link.multiplies for name, kind in REGRESSION_LOSSES.items()
        )
        return tags


class Classifier(ClassifierMixin, Estimator):
    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        return self._fitted().classes

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows. A table's columns are found by name.

        Examples
        --------
        >>> from downslope import NetClassifier
        >>> hour = list(range(24)) * 20
        >>> net = NetClassifier().fit({"hour": hour}, ["open" if 8 < at < 17 else "shut" for at in hour])
        >>> net.predict({"hour": 12}).tolist()
        ['open']
        """
        return self._fitted().predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows. A table's columns are found by name.

        Returns
        -------
        numpy.ndarray
            Of shape (rows, classes), in the order of `classes_`.

        Examples
        --------
        >>> from downslope import NetClassifier
        >>> hour = list(range(24)) * 20
        >>> net = NetClassifier().fit({"hour": hour}, ["open" if 8 < at < 17 else "shut" for at in hour])
        >>> net.predict_proba({"hour": 12}).round(1)
        array([[1., 0.]])
        """
        return self._fitted().expect(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of rows whose class is right.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows.
        y : array or column name, optional
            The true targets; by default a formula's left side.
        sample_weight : array, number or column name, optional
            By default the column that the fit named, if `X` has it.

        Examples
        --------
        >>> from downslope import NetClassifier
        >>> hour = list(range(24)) * 20
        >>> net = NetClassifier().fit({"hour": hour}, ["open" if 8 < at < 17 else "shut" for at in hour])
        >>> net.score({"hour": [3, 12]}, ["shut", "open"])
        1.0
        """
        return self._score(accuracy, X, y, sample_weight)

    def _options(self) -> dict[str, Any]:
        return {"loss": CLASSES, **super()._options()}


class LogitClassifier(Classifier):
    """One whose terms add up to the log odds, and may have an offset."""

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """The likeliest class of each row.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows. A table's columns are found by name.
        offset : array, number or column name, optional
            Needed if the fit had one, unless it was a column that `X` has too.

        Examples
        --------
        >>> from downslope import LinearClassifier
        >>> model = LinearClassifier().fit({"rush": [0, 0, 0, 1, 1, 1]}, [0, 0, 1, 0, 1, 1])
        >>> model.predict({"rush": [0, 1]})
        array([0, 1])
        """
        return self._fitted().predict(X, offset)

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """The log odds of the second class (rows,), or the logit of each class (rows, classes).

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows. A table's columns are found by name.
        offset : array, number or column name, optional
            Needed if the fit had one, unless it was a column that `X` has too.

        Examples
        --------
        >>> from downslope import LinearClassifier
        >>> model = LinearClassifier().fit({"rush": [0, 0, 0, 1, 1, 1]}, [0, 0, 1, 0, 1, 1])
        >>> model.decision_function({"rush": [0, 1]}).round(2)
        array([-0.69,  0.69])
        """
        return self._fitted().answer(_by_row, X, offset)

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """The probability of each class.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows. A table's columns are found by name.
        offset : array, number or column name, optional
            Needed if the fit had one, unless it was a column that `X` has too.

        Returns
        -------
        numpy.ndarray
            Of shape (rows, classes), in the order of `classes_`.

        Examples
        --------
        >>> from downslope import LinearClassifier
        >>> model = LinearClassifier().fit({"rush": [0, 0, 0, 1, 1, 1]}, [0, 0, 1, 0, 1, 1])
        >>> model.predict_proba({"rush": 1}).round(2)
        array([[0.33, 0.67]])
        """
        return self._fitted().expect(X, offset)

    def predict_log_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """The log of `predict_proba`.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows. A table's columns are found by name.
        offset : array, number or column name, optional
            Needed if the fit had one, unless it was a column that `X` has too.

        Examples
        --------
        >>> from downslope import LinearClassifier
        >>> model = LinearClassifier().fit({"rush": [0, 0, 0, 1, 1, 1]}, [0, 0, 1, 0, 1, 1])
        >>> model.predict_log_proba({"rush": 1}).round(2)
        array([[-1.1 , -0.41]])
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of rows whose class is right.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            The rows.
        y : array or column name, optional
            The true targets; by default a formula's left side.
        sample_weight : array, number or column name, optional
            By default the column that the fit named, if `X` has it.
        offset : array, number or column name, optional
            Needed if the fit had one, unless it was a column that `X` has too.

        Examples
        --------
        >>> from downslope import LinearClassifier
        >>> model = LinearClassifier().fit({"rush": [0, 0, 0, 1, 1, 1]}, [0, 0, 1, 0, 1, 1])
        >>> model.score({"rush": [0, 1]}, [0, 0])
        0.5
        """
        return self._score(accuracy, X, y, sample_weight, offset)


def _by_row(raw: np.ndarray) -> np.ndarray:
    return raw[0] if len(raw) == 1 else raw.T


def _option_names(kind: type) -> tuple[str, ...]:
    """The arguments of the one of our estimators that `kind` is, or derives from."""
    ours = next(each for each in kind.__mro__ if each.__module__.startswith(f"{__package__}."))
    code = vars(ours)["__init__"].__code__
    return code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]


def flat_target(y: Any) -> Any:
    """scikit-learn's estimators warn of a target that is given as a one-column matrix."""
    if y is None or isinstance(y, list | tuple | str):
        return y
    if not (hasattr(y, "shape") or is_arrow_column(y) or is_query(y) or is_on_gpu(y)):
        y = np.asarray(y)
    if getattr(y, "ndim", 2) == 2 and getattr(y, "shape", ())[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected. It was flattened."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    return y
