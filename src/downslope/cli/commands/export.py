"""`downslope export`: a saved model as SQL or ONNX."""

from collections.abc import Sequence

from downslope.cli.data.for_model import open_model
from downslope.cli.output.paths import check_outputs
from downslope.cli.output.terminal import note
from downslope.models.export.writing import export_model


def export(path: str, out: str, table: str, dialect: str, keep: Sequence[str]) -> None:
    check_outputs({"--out": out}, model=path)
    export_model(open_model(path), out, table, dialect, keep)
    note(f"Wrote the model to {out!r}.")
