"""The linear models as scikit-learn estimators."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from downslope.errors import InputError
from downslope.estimators.base import Estimator, LogitClassifier, Regressor, flat_target
from downslope.models.linear.fitting import fit_linear, fit_path
from downslope.models.linear.model import LinearModel
from downslope.models.linear.online.partial_fit import RowBuffer
from downslope.models.linear.options import LinearOptions
from downslope.models.linear.selection.path import CoefficientPath
from downslope.tables.devices import on_card_of
from downslope.tables.formula.parsing import parse
from downslope.tables.formula.terms import choose_target
from downslope.tables.parts import Part

if TYPE_CHECKING:
    import polars as pl


class _Linear(Estimator):
    _state: LinearModel | RowBuffer

    @property
    def model_(self) -> LinearModel:
        """The plain fitted model."""
        return self._state.model() if isinstance(self._state, RowBuffer) else self._state

    @model_.setter
    def model_(self, model: LinearModel) -> None:
        self._state = model

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, *, groups: Any = None
    ) -> Self:
        """Fit the model to these rows, and return it.

        Parameters
        ----------
        X : table, array, sparse matrix, dict or list of dicts
            The rows, with any text, dates and gaps as they are. A Polars LazyFrame or a Dask
            collection may be larger than memory.
        y : array or column name, optional
            The target, unless the `formula` has a left side. A column that is named, here or below, is
            no feature.
        sample_weight : array or column name, optional
            How much each row counts. Later calls look for a column of the same name.
        offset : array, number or column name, optional
            Added to each row's raw prediction, such as the log of an exposure. Later calls look for a
            column of the same name.
        groups : array or column name, optional
            Rows with the same label are held out together by ``alpha="cv"``.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> policies = {"claims": [1, 3, 4, 8], "area": ["rural", "rural", "city", "city"]}
        >>> model = LinearRegressor("poisson").fit(policies, "claims")
        >>> model.predict({"area": "city"}).round(6)
        array([6.])
        """
        options = LinearOptions(**self._options())
        with on_card_of(X):
            problem = options.pose(X, _target(options, X, flat_target(y)), sample_weight, offset, groups)
            return self._set_model(fit_linear(problem, options), sample_weight, offset)

    def _partial_fit(self, part: Part, classes: Any = None) -> Self:
        options, state = LinearOptions(**self._options()), getattr(self, "_state", None)
        if options.formula is not None:
            raise InputError(
                "partial_fit takes no formula, since its bases and means need all the rows. "
                "For a table past memory, give fit a Polars LazyFrame."
            )
        buffer = state if isinstance(state, RowBuffer) else RowBuffer(options, state)
        buffer.options = options
        buffer.add(part, classes)
        self._state = buffer
        return self

    def path(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> CoefficientPath:
        """The fits at each of `alphas`, or along the default path. It leaves the estimator as it is.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`.

        Returns
        -------
        CoefficientPath
            With `alphas`, and for each `coef`, `intercept`, `loss` and `converged`; also the `names`.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> lasso = LinearRegressor(l1_ratio=1, alphas=[10, 0.001])
        >>> lasso.path({"km": [10, 20, 30]}, [3, 5, 7]).coef.round(2).tolist()
        [[0.0], [0.2]]
        """
        options = LinearOptions(**dict[str, Any](self._options(), alpha="cv"))
        with on_card_of(X):
            problem = options.pose(X, _target(options, X, flat_target(y)), sample_weight, offset)
            return fit_path(problem, options)

    def summary(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        errors: str = "auto",
        robust: bool = False,
        level: float = 0.95,
        repeats: bool = False,
        cluster: Any = None,
        lags: int | None = None,
    ) -> "pl.DataFrame":
        """A Polars table of the coefficients with standard errors, intervals and p-values.

        Parameters
        ----------
        X, y, sample_weight, offset
            The rows of the fit. A weight or an offset that it named is found by that name.
        errors : {"auto", "textbook"}
            "auto" chooses a method whose intervals cover the truth. "textbook" gives statsmodels' figures.
        robust : bool
            Errors that hold even if the loss misjudges the spread of the target.
        level : float
            The intervals' chance of covering the truth.
        repeats : bool
            Whether each weight counts rows.
        cluster : str, array or a list of two
            Rows with the same label may share their noise. A name is that of any column of `X`.
        lags : int
            Newey–West errors, for rows in the order of time whose noise may linger for so many rows.

        Returns
        -------
        polars.DataFrame
            With `term`, `coef`, `std_error`, `statistic`, `p_value`, `low`, `high`, `weight`, `note` and
            `method`. Counts, amounts and two classes also get each `ratio`, with its interval.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> trips = {"km": [10, 20, 30, 40, 50], "hours": [3, 6, 7, 8, 11]}
        >>> model = LinearRegressor().fit(trips, "hours")
        >>> km = model.summary(trips, "hours").row(1, named=True)
        >>> km["term"], round(km["coef"], 3), round(km["std_error"], 3)
        ('km', 0.18, 0.023)
        """
        choices = {"errors": errors, "robust": robust, "level": level, "repeats": repeats}
        from downslope.models.linear.inference.summary import summarise_rows  # It needs Polars.

        return summarise_rows(
            self._fitted(), *self._rows(X, y, sample_weight, offset), cluster=cluster, lags=lags, **choices
        )

    def covariance(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        errors: str = "auto",
        robust: bool = False,
        repeats: bool = False,
        cluster: Any = None,
        lags: int | None = None,
    ) -> np.ndarray:
        """The covariance matrix of the coefficients.

        Parameters
        ----------
        X, y, sample_weight, offset, errors, robust, repeats, cluster, lags
            As for `summary`.

        Returns
        -------
        ndarray
            With a row and a column for each row of `summary`. They are NaN where that has no error.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> trips = {"km": [10, 20, 30, 40, 50], "hours": [3, 6, 7, 8, 11]}
        >>> model = LinearRegressor().fit(trips, "hours")
        >>> (model.covariance(trips, "hours").diagonal() ** 0.5).round(3)
        array([0.766, 0.023])
        """
        from downslope.models.linear.inference import joint, summary

        choices: Any = {"errors": errors, "robust": robust, "repeats": repeats, "lags": lags}
        return summary.on_rows(
            joint.covariance,
            self._fitted(),
            *self._rows(X, y, sample_weight, offset),
            cluster=cluster,
            **choices,
        )

    def anova(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        errors: str = "auto",
        robust: bool = False,
        repeats: bool = False,
        cluster: Any = None,
        lags: int | None = None,
    ) -> "pl.DataFrame":
        """A Wald test for each term, that all its coefficients are 0 beside the other terms.

        Parameters
        ----------
        X, y, sample_weight, offset, errors, robust, repeats, cluster, lags
            As for `summary`.

        Returns
        -------
        polars.DataFrame
            With `term`, `df`, `statistic`, `p_value`, `test` ("F" or "chi2"), `note` and `method`.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> trips = {"km": [10, 20, 30, 40, 50], "hours": [3, 6, 7, 8, 11]}
        >>> model = LinearRegressor().fit(trips, "hours")
        >>> round(model.anova(trips, "hours").filter(term="km")["p_value"].item(), 3)
        0.004
        """
        from downslope.models.linear.inference import joint, summary

        choices: Any = {"errors": errors, "robust": robust, "repeats": repeats, "lags": lags}
        return summary.on_rows(
            joint.anova, self._fitted(), *self._rows(X, y, sample_weight, offset), cluster=cluster, **choices
        )

    def effect(self, column: str, *, level: float = 0.95) -> "pl.DataFrame":
        """The curve of a formula's ``s(column)``: what it adds to the raw prediction.

        Parameters
        ----------
        column : str
            What stands in the brackets.
        level : float, default 0.95
            Of the band.

        Returns
        -------
        polars.DataFrame
            The column's values, then `effect`, `low` and `high`, as `AdditiveRegressor.effect` gives them.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> ages = list(range(20, 71)) * 20
        >>> model = LinearRegressor(formula="s(age)").fit({"age": ages}, [abs(age - 45) for age in ages])
        >>> model.effect("age").sort("effect")["age"][0]
        45.0
        """
        from downslope.models.additive.tables import effect_table  # It needs Polars.

        model = self._fitted()
        terms = [model.encoding.number_name(each.axes[0].column) for each in model.curves]
        if (term := column if column in terms else f"s({column})") not in terms:
            raise InputError(f"effect is for the curves of a formula, and this model has no {term}.")
        return effect_table(model, model.curves, [term], level).rename({term: term[2:-1]})

    @property
    def coefficient_names_(self) -> np.ndarray:
        """The labels of the last axis of `coef_`."""
        return np.array(list(self._fitted().layout.names), dtype=object)

    @property
    def alpha_(self) -> float:
        """The strength of the penalty, on the coefficients that had one."""
        model = self._fitted()
        return model.alpha if model.penalised.any() else 0.0

    @property
    def alphas_(self) -> np.ndarray:
        """The values that `alpha="cv"` tried, from strong to weak."""
        return self._from_cross_validation("alphas")

    @property
    def cv_loss_(self) -> np.ndarray:
        """The mean loss on the held-out rows at each of `alphas_`, without the penalty."""
        return self._from_cross_validation("cv_loss")

    @property
    def deviance_(self) -> float:
        """Of the fitted rows, as in statsmodels, and without any penalty. For the squared loss, the RSS.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> trips = {"km": [10, 20, 30, 40, 50], "hours": [3, 6, 7, 8, 11]}
        >>> model = LinearRegressor().fit(trips, "hours")
        >>> round(model.deviance_, 6)
        1.6
        """
        return self._from_likelihood("deviance", "")

    @property
    def log_likelihood_(self) -> float:
        """Of the fitted rows, as in statsmodels, with weights as its `var_weights`. See `deviance_`."""
        return self._from_likelihood("log_likelihood", "Tweedie's loss, an exact fit, ")

    @property
    def aic_(self) -> float:
        """Akaike's criterion, as in statsmodels. Of two models of the same rows, the lower is better."""
        return self._from_likelihood("aic", "a penalty, Tweedie's loss, an exact fit, ")

    def _from_likelihood(self, name: str, obstacles: str) -> float:
        if name not in (known := self._fitted().likelihood):
            raise AttributeError(
                f"This model has no {name}_. There is none with {obstacles}Huber's loss or a quantile, after "
                "rows were added or sampled by partial_fit, or in a file from before version 0.4."
            )
        return known[name]

    def _from_cross_validation(self, name: str) -> np.ndarray:
        if name not in self.run_.settings:
            raise AttributeError(f'{name}_ needs a fit with alpha="cv".')
        return np.array([np.inf if value is None else value for value in self.run_.settings[name]])


class LinearRegressor(_Linear, Regressor):
    """A line, or a generalised linear model. It needs no tuning and no prepared table.

    Parameters
    ----------
    loss : str, default "squared"
        Also "huber" for wild targets, "poisson" or "negative_binomial" for counts, "gamma" or "tweedie"
        for amounts, and "quantile".
    power : float, optional
        The power of the Tweedie loss: at least 1, and 1.5 by default.
    quantile : float, optional
        The quantile that the quantile loss predicts; 0.5 by default.
    formula : str, optional
        The target and the terms, as in ``"log(wage) ~ union * age | firm"``. By default, every column.
    alpha : float or "cv", optional
        The penalty's strength; "cv" chooses it on held-out rows. By default only what the data cannot
        pin down is penalised, and 0 penalises nothing.
    l1_ratio : float, default 0
        From 0, a ridge, to 1, a lasso, which sets weak coefficients to exactly 0.
    alphas : list of float, optional
        The values that "cv" and `path` try. By default 50, from strong to weak.
    cv : int, splitter or pairs of row positions, optional
        The folds of "cv"; 5 by default.
    standardize : bool, default True
        Whether a penalty or a hand-set rate acts on columns of unit spread, so that units do not matter.
    categories : list of str or int, optional
        The names or positions of numeric columns that are codes.
    fit_intercept : bool, default True
        False holds the intercept at 0.
    fixed : dict, optional
        Coefficients to hold, as in ``{"intercept": 6}``.
    bounds : dict, optional
        Limits on coefficients, as in ``{"km": (0, None)}``.
    method : {"auto", "gd", "momentum", "adam"}, default "auto"
        "auto" corrects each step for curvature. The others are the textbook rules.
    learning_rate : float, optional
        Asks for the textbook rule at this rate, from zeros.
    schedule : str or callable, default "constant"
        The shape of the rate, as for `minimize`.
    epochs : int, optional
        The budget of the descent.
    tol : float, optional
        Stop once no slope is this large. By default the test is free of units.
    batch_size : int, optional
        The rows in each step of a textbook rule. By default all of them.
    callback : callable, optional
        Called with the `Run` after each epoch. A true result stops the fit.
    progress : bool, optional
        Whether to show a bar. By default a long fit on a terminal does.
    random_state : int or numpy.random.Generator, optional
        The seed of folds and batches. The default is a fixed one.
    n_jobs : int, optional
        The threads, by default all usable cores. It changes no digit.
    device : {"cpu", "cuda"}, default "cpu"
        "cuda" fits through CuPy. That code has not been run on a GPU.

    Attributes
    ----------
    coef_, intercept_, coefficient_names_
        The coefficients, in the units of the columns as they were given, and their labels.
    run_ : Run
        The record of the descent. ``run_.explain()`` tells it in words.
    feature_importances_ : numpy.ndarray
        Each column's share of what moves the predictions.

    Examples
    --------
    >>> from downslope import LinearRegressor
    >>> orders = {"km": [10, 20, 30, 40], "by": ["van", "van", "post", "van"], "hours": [3, 5, 11, 9]}
    >>> model = LinearRegressor().fit(orders, "hours")
    >>> dict(zip(model.coefficient_names_, model.coef_.round(6).tolist()))
    {'km': 0.2, 'by=post': 4.0, 'by=van': 0.0}
    >>> model = LinearRegressor(formula="area ~ I(side^2)").fit({"side": [1, 2, 3], "area": [1, 4, 9]})
    >>> model.predict({"side": 5}).round(6)
    array([25.])
    """

    def __init__(
        self,
        loss: str = "squared",
        *,
        formula: str | None = None,
        power: float | None = None,
        quantile: float | None = None,
        alpha: float | str | None = None,
        l1_ratio: float = 0.0,
        alphas: Any = None,
        cv: Any = None,
        standardize: bool = True,
        categories: Any = None,
        fit_intercept: bool = True,
        fixed: Any = None,
        bounds: Any = None,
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

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Add rows to those that the model has seen, and return it. It takes no formula.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`. New levels and gaps may come at any time.

        Examples
        --------
        >>> from downslope import LinearRegressor
        >>> model = LinearRegressor().partial_fit({"km": [10, 20]}, [3, 5])
        >>> model.partial_fit({"km": [30]}, [9]).coef_.round(6)
        array([0.3])
        """
        return self._partial_fit(Part(X, flat_target(y), sample_weight, offset))

    @property
    def coef_(self) -> np.ndarray:
        """The coefficients, in the units of the columns as they were given."""
        return self._fitted().table[0, 1:]

    @property
    def intercept_(self) -> float:
        """The raw prediction where every number is 0, and every category at its base."""
        return float(self._fitted().table[0, 0])


class LinearClassifier(_Linear, LogitClassifier):
    """Logistic regression, or softmax past two classes. It needs no tuning and no prepared table.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        A weight for each class. The probabilities are then no longer the classes' real rates.
    formula : str, optional
        The target and the terms, as in ``"late ~ log(km) * carrier"``. By default, every column.
    alpha : float or "cv", optional
        The penalty's strength; "cv" chooses it on held-out rows. By default only what the data cannot
        pin down is penalised, and 0 penalises nothing.
    l1_ratio : float, default 0
        From 0, a ridge, to 1, a lasso, which sets weak coefficients to exactly 0.
    alphas : list of float, optional
        The values that "cv" and `path` try. By default 50, from strong to weak.
    cv : int, splitter or pairs of row positions, optional
        The folds of "cv"; 5 by default.
    standardize : bool, default True
        Whether a penalty or a hand-set rate acts on columns of unit spread, so that units do not matter.
    categories : list of str or int, optional
        The names or positions of numeric columns that are codes.
    fit_intercept : bool, default True
        False holds the intercept at 0.
    fixed : dict, optional
        Coefficients to hold, as in ``{"intercept": 6}``.
    bounds : dict, optional
        Limits on coefficients, as in ``{"km": (0, None)}``.
    method : {"auto", "gd", "momentum", "adam"}, default "auto"
        "auto" corrects each step for curvature. The others are the textbook rules.
    learning_rate : float, optional
        Asks for the textbook rule at this rate, from zeros.
    schedule : str or callable, default "constant"
        The shape of the rate, as for `minimize`.
    epochs : int, optional
        The budget of the descent.
    tol : float, optional
        Stop once no slope is this large. By default the test is free of units.
    batch_size : int, optional
        The rows in each step of a textbook rule. By default all of them.
    callback : callable, optional
        Called with the `Run` after each epoch. A true result stops the fit.
    progress : bool, optional
        Whether to show a bar. By default a long fit on a terminal does.
    random_state : int or numpy.random.Generator, optional
        The seed of folds and batches. The default is a fixed one.
    n_jobs : int, optional
        The threads, by default all usable cores. It changes no digit.
    device : {"cpu", "cuda"}, default "cpu"
        "cuda" fits through CuPy. That code has not been run on a GPU.

    Attributes
    ----------
    coef_, intercept_, coefficient_names_
        The coefficients, in the units of the columns as they were given, and their labels.
    classes_ : numpy.ndarray
        The classes, in the order of the columns of `predict_proba`.
    run_ : Run
        The record of the descent. ``run_.explain()`` tells it in words.
    feature_importances_ : numpy.ndarray
        Each column's share of what moves the predictions.

    Examples
    --------
    >>> from downslope import LinearClassifier
    >>> orders = {"km": [10, 20, 30, 40, 50, 60], "late": ["no", "no", "yes", "no", "yes", "yes"]}
    >>> model = LinearClassifier().fit(orders, "late")
    >>> model.predict({"km": [15, 55]}).tolist()
    ['no', 'yes']
    >>> model.predict_proba({"km": 35}).round(2)
    array([[0.5, 0.5]])
    """

    def __init__(
        self,
        *,
        formula: str | None = None,
        alpha: float | str | None = None,
        l1_ratio: float = 0.0,
        alphas: Any = None,
        cv: Any = None,
        standardize: bool = True,
        categories: Any = None,
        class_weight: Any = None,
        fit_intercept: bool = True,
        fixed: Any = None,
        bounds: Any = None,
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

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Add rows to those that the model has seen, and return it. It takes no formula.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`. New levels and gaps may come at any time.
        classes : list, optional
            Every class that will come. The first call needs them.

        Examples
        --------
        >>> from downslope import LinearClassifier
        >>> model = LinearClassifier().partial_fit({"rush": [0, 0, 0]}, [0, 0, 1], classes=[0, 1])
        >>> model.partial_fit({"rush": [1, 1, 1]}, [0, 1, 1]).predict({"rush": [0, 1]})
        array([0, 1])
        """
        return self._partial_fit(Part(X, flat_target(y), sample_weight, offset), classes)

    @property
    def coef_(self) -> np.ndarray:
        """One row of coefficients for two classes, and one for each class past that, in the user's units."""
        return self._fitted().table[:, 1:]

    @property
    def intercept_(self) -> np.ndarray:
        """One for each row of `coef_`."""
        return self._fitted().table[:, 0]


def _target(options: LinearOptions, X: Any, y: Any) -> Any:
    if options.formula is None or y is None:
        return y
    return choose_target(parse(options.formula, None).target, X, y)
