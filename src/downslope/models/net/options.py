"""The options of a net."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from downslope.errors import InputError, check_choice, check_number
from downslope.models.losses import REGRESSION_LOSSES
from downslope.models.net.activations import ACTIVATIONS
from downslope.models.options import CLASSES, ModelOptions
from downslope.words import option


@dataclass(frozen=True)
class NetOptions(ModelOptions):
    """What is None is chosen from the table (see `recipe`). `card` is the GPU that X was given on, if any."""

    hidden_layer_sizes: Any = None
    activation: str | None = None
    dropout: float | None = None
    weight_decay: float | None = None
    members: int | None = None
    card: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for width in self.hidden or ():
            check_number(
                f"Each of {option('hidden_layer_sizes')}", 0 if width is None else width, least=1, whole=True
            )
        if self.activation is not None:
            check_choice("activation", self.activation, ACTIVATIONS)
        check_number("dropout", self.dropout, least=0, most=0.95)
        check_number("weight_decay", self.weight_decay, least=0)
        check_number("members", self.members, least=1, most=1000, whole=True)

    @property
    def is_plain(self) -> bool:
        """Whether a rule or a rate is named. The net then gets standardised inputs, and no extras."""
        return self.learning_rate is not None or self.method != "auto"

    @property
    def hidden(self) -> tuple[int, ...] | None:
        """`hidden_layer_sizes` as a tuple; one number means one layer."""
        sizes = self.hidden_layer_sizes
        if sizes is None:
            return None
        if isinstance(sizes, Integral):
            return (sizes,)  # type: ignore[return-value]
        if isinstance(sizes, str) and sizes in REGRESSION_LOSSES and self.loss != CLASSES:
            raise InputError(
                f"{sizes!r} is a loss, but a net's first argument is its widths. Write loss={sizes!r}."
            )
        if isinstance(sizes, str) or not hasattr(sizes, "__len__"):
            raise InputError(f"hidden_layer_sizes must list widths, such as (64, 64), not {sizes!r}.")
        return tuple(sizes)
