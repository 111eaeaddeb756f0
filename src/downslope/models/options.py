"""The options that every kind of model takes."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from downslope.descent.settings import Settings
from downslope.engines.threads import check_jobs
from downslope.errors import InputError, nearest
from downslope.models.losses import REGRESSION_LOSSES, Logistic, Loss, regression_loss
from downslope.models.problem import GROUPS, Problem, pose
from downslope.tables.parts import Part
from downslope.words import option

CLASSES = Logistic.name  # As `loss`, this means that the target holds classes.
# The options that set some loss's own parameter, each with the name of that loss.
_LOSS_OPTIONS = {kind.option: name for name, kind in REGRESSION_LOSSES.items() if kind.option}


@dataclass(frozen=True)
class ModelOptions(Settings):
    """The estimators' parameters, under the same names, checked once."""

    takes_gpu_arrays: ClassVar[bool] = False

    loss: str = "squared"
    power: float | None = None
    quantile: float | None = None
    categories: Any = None
    class_weight: Any = None
    n_jobs: int | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.device not in ("cpu", "cuda"):
            raise InputError(f"{option('device')} must be 'cpu', or 'cuda' for a GPU, not {self.device!r}.")
        check_jobs(self.n_jobs)
        if self.class_weight is not None and self.loss != CLASSES:
            raise InputError(f"{option('class_weight')} needs a target of classes, but this is a regression.")
        for name, owner in _LOSS_OPTIONS.items():
            if self.loss == CLASSES and getattr(self, name) is not None:
                raise InputError(f"{option(name)} belongs to the {owner} loss, but the target holds classes.")

    @classmethod
    def from_dict(cls, options: dict[str, Any]) -> Self:
        """Like the constructor, with a plain error for an option that this kind of model lacks."""
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise InputError(f"This kind of model has no option {name!r}.{nearest(name, known)}")
        return cls(**options)

    def regression_loss(self) -> Loss | None:
        """None for classes, whose loss depends on how many there are."""
        if self.loss == CLASSES:
            return None
        return regression_loss(self.loss, **{name: getattr(self, name) for name in _LOSS_OPTIONS})

    def pose(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Problem:
        whole = Part(X, y, sample_weight, offset, extras={} if groups is None else {GROUPS: groups})
        return self._pose(whole)

    def _pose(self, whole: Part) -> Problem:
        on_gpu = self.takes_gpu_arrays and self.categories is None
        return pose(whole, self.regression_loss(), self.categories, self.class_weight, self.n_jobs, on_gpu)
