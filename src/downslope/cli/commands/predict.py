"""`downslope predict`: one row of CSV for each row of the file, in its order."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from downslope.cli.data.for_model import exposure_role, open_model, read_for
from downslope.cli.data.rows import EXPOSURE, Rows
from downslope.cli.data.unseen_levels import ChunkEncoder
from downslope.cli.data.usable_rows import impossible
from downslope.cli.flags import FileFlags
from downslope.cli.output.paths import check_outputs, escape_formulas, separator_for
from downslope.cli.output.terminal import Status, note, printable, show_findings
from downslope.errors import check_number
from downslope.models.contributions import main_reasons
from downslope.models.model import Ends, Model, likeliest
from downslope.saving import replacing
from downslope.tables.lazy.streaming import frames
from downslope.words import count

MOST_REASONS = 100


def predict(
    path: str,
    data: str,
    flags: FileFlags,
    out: str | None,
    kept: Sequence[str],
    exposure: str | None,
    level: float | None,
    reasons: int | None,
) -> None:
    check_number("reasons", reasons, least=1, most=MOST_REASONS, whole=True)
    out = None if out == "-" else out
    check_outputs({"--out": out}, data, path)
    separator, model = separator_for("--out", out), open_model(path)
    ends = None if level is None else model.intervals(level, "interval")
    encoder, done = ChunkEncoder(model), 0
    with Status(wanted=out is not None or not sys.stdout.isatty()) as status:
        status.show(f"Reading {data}")
        with read_for(model, data, flags, exposure_role(model, exposure), kept) as rows, _opened(out) as file:
            if EXPOSURE in rows.roles:
                rows.refuse(impossible(rows, EXPOSURE))
            kept_columns = _KeptColumns(rows.parsed.kept)
            for chunk in rows.chunks(model.loss.outputs):
                table = _predictions(encoder, chunk, ends, reasons)
                table = kept_columns.beside(table) if kept else table
                text = escape_formulas(table).write_csv(include_header=not done, separator=separator)
                file.write((_without_escapes(text) if file.isatty() else text).encode())
                done += len(table)
                status.show(f"Predicted {count(done, 'row')}", done / rows.parsed.rows)
            file.flush()
    show_findings(encoder.findings())
    if out is not None:
        note(f"Wrote {count(done, 'prediction')} to {out!r}.")


@contextmanager
def _opened(out: str | None) -> Iterator[BinaryIO]:
    if out is None:
        yield sys.stdout.buffer
    else:
        with replacing(out) as draft, draft.open("wb") as file:
            yield file


def _predictions(encoder: ChunkEncoder, chunk: Rows, ends: Ends | None, reasons: int | None) -> pl.DataFrame:
    model = encoder.model
    with chunk.naming_rows(), np.errstate(all="ignore"):
        block = encoder.encode(chunk, 0.0 if model.needs_offset else None)
        raw = model.raw(block)
        table = _expected(model, chunk, raw)
        if ends:
            offset = np.log(chunk.column(EXPOSURE).cast(pl.Float64).to_numpy()) if model.needs_offset else 0.0
            table = table.hstack(
                pl.DataFrame(ends(block, raw + offset), ["low", "high"], orient="row").fill_nan(None)
            )
        return table.hstack(main_reasons(model, block, raw, reasons)) if reasons else table


def _expected(model: Model, chunk: Rows, raw: np.ndarray) -> pl.DataFrame:
    mean = model.loss.mean(raw)
    if model.classes is not None:
        labels = pl.Series(model.classes.tolist())
        names = [f"probability_{label}" for label in labels.cast(pl.String)]
        return pl.DataFrame(
            {"prediction": labels.gather(likeliest(raw))} | dict(zip(names, mean.T, strict=True))
        )
    if model.needs_offset:
        return pl.DataFrame({"prediction": chunk.column(EXPOSURE) * pl.Series(mean), "rate": mean})
    return pl.DataFrame({"prediction": mean})


class _KeptColumns:
    """Puts the kept columns before each chunk's predictions. On disk they come in chunks of another size."""

    def __init__(self, kept: pl.DataFrame | pl.LazyFrame | None) -> None:
        self._frames: Iterator[Any] = frames(kept) if isinstance(kept, pl.LazyFrame) else iter([kept])
        self._ahead = pl.DataFrame()

    def beside(self, table: pl.DataFrame) -> pl.DataFrame:
        while len(self._ahead) < len(table):
            more = next(self._frames)
            self._ahead = self._ahead.vstack(more) if len(self._ahead) else more
        kept, self._ahead = self._ahead.head(len(table)), self._ahead.slice(len(table))
        columns = {each.name + " (kept)" * (each.name in table.columns): _writable(each) for each in kept}
        return pl.DataFrame(columns | table.to_dict())


def _writable(column: pl.Series) -> pl.Series:
    """Labels of any type become text, so that `escape_formulas` sees them. So do types that CSV lacks."""
    if column.dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series([None if each is None else str(each) for each in column.to_list()], dtype=pl.String)
    return column


def _without_escapes(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
