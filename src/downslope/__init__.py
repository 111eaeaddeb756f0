"""Gradient descent that needs no tuning, says what it did, and fits a table fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from downslope.curves.fitting import fit_curve
    from downslope.descent.run import DescentWarning, Finding, Run
    from downslope.errors import InputError
    from downslope.estimators.additive import AdditiveClassifier, AdditiveRegressor
    from downslope.estimators.linear import LinearClassifier, LinearRegressor
    from downslope.estimators.loading import load
    from downslope.estimators.net import NetClassifier, NetRegressor
    from downslope.functions.minimize import minimize
    from downslope.functions.scipy_method import scipy_method

__version__ = "0.4.0"

__all__ = [
    "AdditiveClassifier",
    "AdditiveRegressor",
    "DescentWarning",
    "Finding",
    "InputError",
    "LinearClassifier",
    "LinearRegressor",
    "NetClassifier",
    "NetRegressor",
    "Run",
    "fit_curve",
    "load",
    "minimize",
    "scipy_method",
]

# Each name is imported on first use: scikit-learn alone costs a second, and most programs need only some.
_HOMES = {
    "AdditiveClassifier": "estimators.additive",
    "AdditiveRegressor": "estimators.additive",
    "DescentWarning": "descent.run",
    "Finding": "descent.run",
    "InputError": "errors",
    "LinearClassifier": "estimators.linear",
    "LinearRegressor": "estimators.linear",
    "NetClassifier": "estimators.net",
    "NetRegressor": "estimators.net",
    "Run": "descent.run",
    "fit_curve": "curves.fitting",
    "load": "estimators.loading",
    "minimize": "functions.minimize",
    "scipy_method": "functions.scipy_method",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'downslope' has no attribute {name!r}")
    return getattr(import_module(f"downslope.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
