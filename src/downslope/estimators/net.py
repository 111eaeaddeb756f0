"""The neural networks, as scikit-learn estimators."""

from typing import Any, Self

from downslope.estimators.face import Classifier, Estimator, Regressor, flat_target
from downslope.models.net.fitting import fit_net
from downslope.models.net.options import NetOptions


class _Net(Estimator):
    def _keep(self, arguments: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in arguments.items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        options = NetOptions(**{"loss": "log"} | self._options())
        return self._adopt(fit_net(options.pose(X, flat_target(y), sample_weight), options))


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
        self._keep(locals())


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
        self._keep(locals())
