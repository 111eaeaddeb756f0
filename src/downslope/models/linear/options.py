"""The options of the linear models."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from downslope.errors import InputError, check_number
from downslope.models.jit import thresholds
from downslope.models.options import ModelOptions
from downslope.models.problem import Problem
from downslope.tables.parts import Part
from downslope.words import option


@dataclass(frozen=True)
class LinearOptions(ModelOptions):
    """`compile_from` is the size, in cells, from which a fit uses the kernels; see `jit/thresholds.py`."""

    takes_gpu_arrays = True

    formula: Any = None
    alpha: Any = None
    l1_ratio: float = 0.0
    alphas: Any = None
    cv: Any = None
    standardize: bool = True
    fit_intercept: bool = True
    fixed: Any = None
    bounds: Any = None
    compile_from: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha is not None or self.l1_ratio != 0 or self.alphas is not None or self.cv is not None:
            self._check_penalty()
        if self.textbook and (loss := self.regression_loss()) and (loss.has_corner or loss.refits_shape):
            raise _needs_default_method(f"A linear model with the {loss.name} loss")
        for name in ("standardize", "fit_intercept"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if not isinstance(self.bounds, Mapping | None):
            raise InputError(f"bounds must be a dict such as {{'km': (0, None)}}, not {self.bounds!r}.")

    def _pose(self, whole: Part) -> Problem:
        if self.formula is None:
            return super()._pose(whole)
        from downslope.models.formulas import pose_formula

        loss, intercept = self.regression_loss(), self.fit_intercept
        return pose_formula(
            whole, self.formula, intercept, loss, self.categories, self.class_weight, self.n_jobs
        )

    def compiles(self, cells: int, is_sparse: bool) -> bool:
        """`is_sparse` says that the table is sparse or has categories."""
        if self.compile_from is not None:
            return cells >= self.compile_from
        is_long = bool(self.textbook or self.l1_ratio or self.alpha == "cv")
        return cells >= thresholds.linear_fit(is_long=is_long, is_sparse=is_sparse).library

    def _check_penalty(self) -> None:
        is_chosen = isinstance(self.alpha, str)
        if is_chosen and self.alpha != "cv":
            raise InputError(
                f'{option("alpha")} must be a number of at least 0, or "cv", not {self.alpha!r}.'
            )
        check_number("alpha", None if is_chosen else self.alpha, least=0)
        check_number("l1_ratio", "None" if self.l1_ratio is None else self.l1_ratio, least=0, most=1)
        if self.l1_ratio and self.alpha is None:
            raise InputError(
                f"{option('l1_ratio')} shares out a penalty, but {option('alpha')} gives none. "
                f"Add {option('alpha', 'cv')} to have one chosen, or give a number."
            )
        if self.textbook and (is_chosen or (self.l1_ratio and self.alpha)):
            what = option("alpha", "cv") if is_chosen else "A lasso's exact zeros"
            raise _needs_default_method(what)
        if self.alphas is not None and not is_chosen:  # scikit-learn's checks set cv whatever alpha is.
            raise InputError(
                f"{option('alphas')} belongs to {option('alpha', 'cv')}, "
                f"but {option('alpha')} is {self.alpha!r}."
            )
        if isinstance(self.cv, Real | str) or not (
            isinstance(self.cv, Iterable) or hasattr(self.cv, "split")
        ):
            check_number("cv", self.cv, least=2, whole=True)
        if self.alphas is not None:
            if np.ndim(np.array(self.alphas, object)) != 1 or not len(self.alphas):
                raise InputError(f"alphas must be a list of numbers above 0, not {self.alphas!r}.")
            for alpha in self.alphas:
                check_number(f"Each of {option('alphas')}", "None" if alpha is None else alpha, above=0)


def _needs_default_method(what: str) -> InputError:
    return InputError(
        f"{what} can only be had from the default method. Leave out {option('method')}, "
        f"{option('learning_rate')}, {option('schedule')} and {option('batch_size')}."
    )
