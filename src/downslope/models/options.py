"""The options that every kind of model takes."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from downslope.descent.settings import Settings
from downslope.engines.threads import check_jobs
from downslope.errors import InputError, nearest
from downslope.models.losses import Loss, regression_loss
from downslope.models.problem import Problem, pose
from downslope.tables.parts import Part


@dataclass(frozen=True)
class ModelOptions(Settings):
    """The estimators' parameters, under the same names, checked once. `loss="log"` means classes."""

    takes_gpu_arrays: ClassVar[bool] = False

    loss: str = "squared"
    power: float | None = None
    categories: Any = None
    class_weight: Any = None
    n_jobs: int | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.device not in ("cpu", "cuda"):
            raise InputError(f"device must be 'cpu', or 'cuda' for a GPU, not {self.device!r}.")
        check_jobs(self.n_jobs)
        if self.class_weight is not None and self.loss != "log":
            raise InputError("class_weight needs a target of classes, but this is a regression.")
        if self.power is not None and self.loss == "log":
            raise InputError("power belongs to the tweedie loss, but the target holds classes.")

    @classmethod
    def from_dict(cls, options: dict[str, Any]) -> Self:
        """Like the constructor, with a plain error for an option that this kind of model lacks."""
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise InputError(f"This kind of model has no option {name!r}.{nearest(name, known)}")
        return cls(**options)

    def regression_loss(self) -> Loss | None:
        return None if self.loss == "log" else regression_loss(self.loss, power=self.power)

    def pose(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Problem:
        whole, on_gpu = Part(X, y, sample_weight, offset), self.takes_gpu_arrays and self.categories is None
        return pose(whole, self.regression_loss(), self.categories, self.class_weight, self.n_jobs, on_gpu)
