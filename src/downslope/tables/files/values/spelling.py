"""How a column is written. A model file keeps this, so that later files are read the same way."""

from dataclasses import dataclass
from typing import Any, Literal, Self


@dataclass(frozen=True)
class Spelling:
    """A column's type, and the format of its cells."""

    kind: Literal["number", "date", "boolean", "label", "empty"]
    decimal: str | None = None
    separator: str | None = None  # A file with another separator may well have another decimal mark.
    currency: str = ""
    unit: str = ""
    any_unit: bool = False  # Only the kind is known, so the cells may show a currency or unit.
    scaled: bool = False  # K, M and B stand for thousands, millions and billions.
    date_order: str | None = None
    formats: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    keep_case: bool = False
    missing: tuple[str, ...] = ()
    keep_codes: bool = False  # A value such as -999 is real, however far from the others.
    lenient: bool = False  # Any number of stray cells are read as missing.
    width: int = 0  # The number of columns in a file that has no header.

    @property
    def absent(self) -> set[str]:
        """`missing`, as cells are compared with it."""
        return {text.strip().lower() for text in self.missing}

    def to_json(self) -> dict[str, Any]:
        fields = vars(self).items()
        return {name: list(value) if isinstance(value, tuple) else value for name, value in fields if value}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in saved.items()
            if name in cls.__dataclass_fields__
        }
        return cls(**fields)


# The spellings of an earlier fit, by column, if there was one.
Earlier = dict[str, Spelling] | None
