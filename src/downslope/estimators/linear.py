"""The linear models as scikit-learn estimators."""

from typing import Any, Self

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
        """Fit to an array, a sparse matrix or a table. `offset` is added to each row's raw prediction.

        With a `formula` that has a left side, leave `y` out.
        `alpha="cv"` holds out together the rows that have the same label in `groups`.
        """
        options = LinearOptions(**self._options())
        with on_card_of(X):
            problem = options.pose(X, _target(options, X, flat_target(y)), sample_weight, offset, groups)
            return self._set_model(fit_linear(problem, options), offset)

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
        """The coefficients at each of `alphas`, or along the default path. It leaves the estimator as is."""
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
    ) -> Any:
        """A Polars table of the coefficients with standard errors, intervals and p-values.

        Parameters
        ----------
        X, y, sample_weight, offset
            The rows of the fit.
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

        Examples
        --------
        >>> model.summary(jobs, "wage", cluster=["firm", "year"])  # doctest: +SKIP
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
        >>> np.sqrt(model.covariance(jobs, "wage", cluster="firm").diagonal())  # doctest: +SKIP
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
    ) -> Any:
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
        >>> model.anova(policies, "claims").filter(term="region")  # doctest: +SKIP
        """
        from downslope.models.linear.inference import joint, summary

        choices: Any = {"errors": errors, "robust": robust, "repeats": repeats, "lags": lags}
        return summary.on_rows(
            joint.anova, self._fitted(), *self._rows(X, y, sample_weight, offset), cluster=cluster, **choices
        )

    def effect(self, column: str, *, level: float = 0.95) -> Any:
        """The curve of a formula's ``s(column)``, with its band, as `AdditiveRegressor.effect` gives it."""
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
        >>> smaller.deviance_ - larger.deviance_  # The likelihood ratio's statistic.  # doctest: +SKIP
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
    """A line, or a generalised linear model, fitted with no tuning. docs/models.md has the options.

    Parameters
    ----------
    formula : str, optional
        The target and the terms, as in ``"log(wage) ~ union * tenure | firm"``. See docs/formulas.md.

    Examples
    --------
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
        """Add rows to those that the model has seen."""
        return self._partial_fit(Part(X, flat_target(y), sample_weight, offset))

    @property
    def coef_(self) -> np.ndarray:
        """The coefficients, in the units of the columns as they were given."""
        return self._fitted().table[0, 1:]

    @property
    def intercept_(self) -> float:
        return float(self._fitted().table[0, 0])


class LinearClassifier(_Linear, LogitClassifier):
    """Logistic regression, or softmax past two classes, with no tuning. docs/models.md has the options."""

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
        """Add rows to those that the model has seen. The first call needs all the `classes`."""
        return self._partial_fit(Part(X, flat_target(y), sample_weight, offset), classes)

    @property
    def coef_(self) -> np.ndarray:
        """One row of coefficients for two classes, and one for each class past that, in the user's units."""
        return self._fitted().table[:, 1:]

    @property
    def intercept_(self) -> np.ndarray:
        return self._fitted().table[:, 0]


def _target(options: LinearOptions, X: Any, y: Any) -> Any:
    if options.formula is None or y is None:
        return y
    return choose_target(parse(options.formula, None).target, X, y)
