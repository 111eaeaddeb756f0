"""The losses. Each describes itself, and nothing outside this package asks which one it has.

To add one, subclass `Loss` and list it in `REGRESSION_LOSSES`. Every model and engine then takes it.
"""

from downslope.errors import InputError, check_choice
from downslope.models.losses.amounts import Gamma, Poisson, Tweedie
from downslope.models.losses.base import Loss
from downslope.models.losses.classes import Logistic, Softmax
from downslope.models.losses.counts import NegativeBinomial
from downslope.models.losses.numbers import Huber, Squared
from downslope.models.losses.quantile import Quantile
from downslope.words import option

REGRESSION_LOSSES: dict[str, type[Loss]] = {
    each.name: each for each in (Squared, Huber, Poisson, NegativeBinomial, Gamma, Tweedie, Quantile)
}


def regression_loss(name: str, **options: float | None) -> Loss:
    """`options` are the estimator's parameters that belong to some loss, such as `power`."""
    check_choice("loss", name, tuple(REGRESSION_LOSSES))
    kind = REGRESSION_LOSSES[name]
    for given, value in options.items():
        if value is not None and given != kind.option:
            owner = next(each.name for each in REGRESSION_LOSSES.values() if each.option == given)
            raise InputError(f"{option(given)} belongs to the {owner} loss, but the loss is {name!r}.")
    value = options.get(kind.option or "")
    return kind() if value is None else kind.from_option(value)


def log_loss(classes: int) -> Loss:
    return Logistic() if classes == 2 else Softmax(outputs=classes)


def restore_loss(name: str, shape: float, classes: int) -> Loss:
    """The loss of a saved model."""
    if classes:
        return log_loss(classes)
    kind = REGRESSION_LOSSES[name]
    return kind.from_option(shape) if kind.option else kind(shape)
