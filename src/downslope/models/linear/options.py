"""The options of the linear models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from downslope.errors import InputError, check_number
from downslope.models.options import ModelOptions


@dataclass(frozen=True)
class LinearOptions(ModelOptions):
    """`compile_from` is the size, in cells, from which a fit uses the compiled kernels.

    They are several times as fast, but take half a second to load, so a process that fits once wants it high.
    """

    takes_gpu_arrays = True

    alpha: Any = None
    l1_ratio: float = 0.0
    standardize: bool = True
    fit_intercept: bool = True
    fixed: Any = None
    bounds: Any = None
    compile_from: int = 60_000

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("alpha", self.alpha, least=0)
        check_number("l1_ratio", self.l1_ratio, least=0, most=1)
        for name in ("standardize", "fit_intercept"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if not isinstance(self.bounds, Mapping | None):
            raise InputError(f"bounds must be a dict such as {{'km': (0, None)}}, not {self.bounds!r}.")
