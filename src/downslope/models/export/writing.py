"""`export`: check the options, and write the format that the file's name asks for."""

import os
from collections.abc import Iterable
from pathlib import Path

from downslope.errors import InputError, check_choice
from downslope.models.export.description import Description
from downslope.models.model import Model
from downslope.saving import replacing
from downslope.words import option

DIALECTS = {"duckdb": "duckdb", "sqlite": "sqlite", "postgresql": "postgres", "postgres": "postgres"}
TABLE, DIALECT = "data", "duckdb"


def export_model(
    model: Model,
    path: str | os.PathLike[str],
    table: str = TABLE,
    dialect: str = DIALECT,
    keep: str | Iterable[str] | None = (),
) -> None:
    suffix, kept = Path(path).suffix.lower(), [keep] if isinstance(keep, str) else list(keep or ())
    if suffix == ".sql":
        content = _sql(model, table, dialect, kept).encode()
    elif suffix != ".onnx":
        raise InputError(f"The name {os.fspath(path)!r} must end in .sql or .onnx, which chooses the format.")
    elif (table, dialect, kept) != (TABLE, DIALECT, []):
        raise InputError(
            f"{option('table')}, {option('dialect')} and {option('keep')} are for SQL, not ONNX."
        )
    else:
        content = _onnx(model)
    with replacing(path) as draft:
        draft.write_bytes(content)


def _sql(model: Model, table: str, dialect: str, keep: list[str]) -> str:
    check_choice("dialect", dialect, DIALECTS)
    for name in (table, *keep):
        if not (name and isinstance(name, str)):
            raise InputError(f"{option('table')} and {option('keep')} take names, not {name!r}.")
    if model.kind == "net":
        raise InputError("A net is too large for SQL. Export it to an .onnx file, or fit an additive model.")
    from downslope.models.export.sql import to_sql

    return to_sql(Description.of(model), table, DIALECTS[dialect], keep)


def _onnx(model: Model) -> bytes:
    try:
        from downslope.models.export.onnx import to_onnx
    except ModuleNotFoundError:
        raise InputError("An export to ONNX needs the onnx extra, or: pip install onnx") from None
    return to_onnx(Description.of(model))
