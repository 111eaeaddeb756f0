"""The options of the additive models."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from downslope.errors import InputError, check_choice, check_number
from downslope.models.options import ModelOptions
from downslope.words import option

MOST_COLUMNS, MOST_CURVES = 500, 3000  # The second counts a column once for each class past two.
MOST_PAIRS = 60


@dataclass(frozen=True)
class AdditiveOptions(ModelOptions):
    pairs: Any = "auto"
    monotone: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.textbook or self.device != "cpu":
            raise InputError(
                f"An additive model is fitted by its own method, on the CPU. Leave out {option('method')}, "
                f"{option('learning_rate')}, {option('schedule')}, {option('batch_size')} and "
                f"{option('device')}."
            )
        if isinstance(self.pairs, Real):
            check_number("pairs", self.pairs, least=0, most=MOST_PAIRS, whole=True)
        elif not (_is_list_of_pairs(self.pairs) or (isinstance(self.pairs, str) and self.pairs == "auto")):
            raise InputError(
                f'{option("pairs")} must be "auto", a number, or a list of at most {MOST_PAIRS} pairs '
                f"such as [('area', 'town')], not {self.pairs!r}."
            )
        if not isinstance(self.monotone, Mapping | None):
            raise InputError(f"monotone must be a dict such as {{'area': 'up'}}, not {self.monotone!r}.")
        for name, way in (self.monotone or {}).items():
            check_choice(f"{option('monotone')} of {name!r}", way, ("up", "down"))


def _is_list_of_pairs(pairs: Any) -> bool:
    if not isinstance(pairs, list | tuple) or len(pairs) > MOST_PAIRS:
        return False
    return all(isinstance(each, list | tuple) and len(each) == 2 for each in pairs)
