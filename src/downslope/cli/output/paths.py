"""The files that a command writes: checked before the work starts, and safe to open in a spreadsheet."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import polars as pl

from downslope.errors import InputError
from downslope.tables.files.sources import TABLE_NAME, find_files

_FORMULA = r"^[\t\r]|^\s*[-+=@]"
_HARMLESS = r"^\s*[-+](?:[$€£]?[\d.,' ]*(?:[eE][-+]?\d+)? ?[%$€£]?)$"  # A number, or a lone sign.
_OTHER_FORMATS = (".parquet", ".pq", ".xlsx", ".xls", ".json", ".gz")


def check_outputs(outputs: dict[str, str | None], data: str | None = None, model: str | None = None) -> None:
    """`outputs` has a path, or None, for each flag."""
    given = {flag: path for flag, path in outputs.items() if path is not None}
    inputs = _identities([*(find_files(data) if data and given else []), *filter(None, [model])])
    taken: dict[object, str] = {}
    for flag, name in given.items():
        path = Path(name).resolve()
        if name == "-" or name.endswith(os.sep) or path.is_dir():
            raise InputError(f"{flag} needs the name of a file, not {name!r}.")
        if Path(name).exists() and not Path(name).is_file():
            continue  # A pipe or a device.
        if not path.parent.is_dir():
            raise InputError(f"{flag} {name!r} is in a folder that does not exist.")
        if _identities([name]) & inputs:
            raise InputError(f"{flag} {name!r} would overwrite the input. Give another name.")
        if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise InputError(f"{flag} {name!r} cannot be written: permission denied.")
        for identity in {path, *_identities([name])}:
            if taken.setdefault(identity, flag) != flag:
                raise InputError(f"{taken[identity]} and {flag} both name {name!r}. Give each its own file.")


def refuse_table_names(outputs: dict[str, str | None]) -> None:
    """For outputs that are not tables. An existing table's name there is a mistake, and would destroy it."""
    for flag, name in outputs.items():
        if name and TABLE_NAME.search(name) and Path(name).is_file():
            raise InputError(f"{flag} writes no table, and would overwrite {name!r}. Give another name.")


def _identities(names: Iterable[str]) -> set[tuple[int, int]]:
    """What the files are, by whatever link or spelling they were named."""
    found = set()
    for name in names:
        with suppress(OSError):
            status = os.fstat(sys.stdin.fileno()) if name == "-" else Path(name).expanduser().stat()
            found.add((status.st_dev, status.st_ino))
    return found


def separator_for(flag: str, path: str | None) -> str:
    suffix = Path(path or "").suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{flag} writes CSV, so {path!r} would mislead. End the name in .csv or .tsv.")
    return "\t" if suffix == ".tsv" else ","


def escape_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before any text that a spreadsheet would run as a formula, in the header too."""
    columns = [_escaped(each) if each.dtype == pl.String else each for each in table.get_columns()]
    return pl.DataFrame(dict(zip(_escaped(pl.Series(table.columns)), columns, strict=True)))


def _escaped(text: pl.Series) -> pl.Series:
    runs = text.str.contains(_FORMULA)
    return ("'" + text).zip_with(runs & ~text.str.contains(_HARMLESS), text) if runs.any() else text
