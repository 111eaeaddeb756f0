"""The Typer app: the commands' signatures, and the exit status for each way in which they can end."""

import errno
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from downslope import __version__
from downslope.cli.flag_values import flag_for
from downslope.cli.flags import (
    CurveFlags,
    CurveOptions,
    Exposure,
    FileFlags,
    FitFlags,
    Json,
    ModelFlags,
    Report,
    Texts,
    Weight,
    flag,
)
from downslope.cli.output.terminal import note, point_out
from downslope.errors import FormulaError, InputError
from downslope.words import alternatives, options_written

DONE, BAD_INPUT, NO_BOTTOM, INTERRUPTED = 0, 2, 3, 130
_STATUS_AFTER = {"diverged": NO_BOTTOM, "unbounded": NO_BOTTOM, "interrupted": INTERRUPTED}
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_DATA = "A CSV, TSV, Parquet, XLSX or svmlight file, a folder or pattern of them, or - for standard input."
Data = Annotated[str, typer.Argument(help=_DATA, metavar="DATA")]
Saved = Annotated[str, typer.Argument(help="A model that fit saved with --out.", metavar="MODEL")]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class _Command(TyperCommand):
    def format_help(self, *arguments: Any) -> None:
        """The losses are looked up only now, since importing them would slow every usage error."""
        for parameter in self.params:
            if isinstance(parameter, TyperOption) and parameter.name == "loss" and self.name == "fit":
                from downslope.models.losses import REGRESSION_LOSSES

                parameter.help = f"{alternatives(REGRESSION_LOSSES)}."
        super().format_help(*arguments)


def command(function: Callable[..., int | None]) -> None:
    """Register a command. A parameter that is a dataclass stands for one flag for each of its fields."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name in own
        for each in (inspect.signature(groups[name]).parameters.values() if name in groups else [own[name]])
    ]

    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in group.__dataclass_fields__})
        raise typer.Exit(_exit_status(lambda: function(**given)))

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    app.command(function.__name__, cls=_Command, help=function.__doc__)(run)


def run_app(arguments: Sequence[str] | None) -> None:
    """Patterns reach the commands as typed. Help and usage errors may fail to be written, like any result."""
    run = partial(app, arguments, prog_name="downslope", windows_expand_args=False)
    raise SystemExit(_exit_status(run))


def _exit_status(work: Callable[[], int | None]) -> int:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), options_written(flag_for):
            warnings.showwarning = lambda message, *_: note(str(message), "Warning")  # type: ignore[assignment]
            return work() or DONE
    except FormulaError as error:
        note(str(error), "Error")
        point_out(error.text, error.start, error.end)
    except InputError as error:
        note(f"{error}{_room_advice(error.__cause__)}", "Error")
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        return DONE
    except OSError as error:
        place = f": {str(error.filename)!r}" if error.filename else ""
        note(f"{error.strerror or error}{place}.{_room_advice(error)}", "Error")
    except MemoryError:
        note("There is not enough memory. Drop some columns, or fit a smaller model.", "Error")
    except KeyboardInterrupt:
        note("Stopped by Ctrl-C.")
        return INTERRUPTED
    return BAD_INPUT


def _room_advice(error: BaseException | None) -> str:
    """For a full disk with no file name, which may be the one with the temporary files."""
    if isinstance(error, OSError) and error.errno in _NO_ROOM and not error.filename:
        return " Make room for the output and for temporary files. TMPDIR sets the folder for those."
    return ""


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"downslope {__version__}", flush=True)
        raise typer.Exit


@app.callback()
def _downslope(
    version: Annotated[
        bool,
        typer.Option(
            "--version", metavar=" ", callback=_show_version, is_eager=True, help="Show the version."
        ),
    ] = False,
) -> None:
    """Fit a model to a table by gradient descent, with no tuning.

    Start with: downslope fit DATA --target COLUMN
    """


@command
def fit(data: Data, flags: FitFlags, model_flags: ModelFlags, file_flags: FileFlags) -> int:
    """Fit a model to all rows, and score one on rows that it has not seen."""
    if (model_flags.n_jobs or 0) > 0 and "polars" not in sys.modules:
        os.environ["POLARS_MAX_THREADS"] = str(min(model_flags.n_jobs or 1, os.cpu_count() or 1))
    from downslope.cli.commands.fit import fit

    return _STATUS_AFTER.get(fit(data, flags, model_flags, file_flags), DONE)


@command
def curve(data: Data, flags: CurveFlags, options: CurveOptions, file_flags: FileFlags) -> int:
    """Fit a formula's parameters, with no starting values. A name that is no column is a parameter."""
    from downslope.cli.commands.curve import curve

    return _STATUS_AFTER.get(curve(data, flags, options, file_flags), DONE)


@command
def predict(
    model: Saved,
    data: Data,
    file_flags: FileFlags,
    out: Annotated[str | None, flag("Write here, not to standard output.", value="FILE")] = None,
    keep: Annotated[Texts, flag("Copy this column through. May be repeated.", value="COLUMN")] = None,
    exposure: Exposure = None,
    interval: Annotated[
        float | None, flag("Add a low and a high that hold this share, such as 0.9.", value="LEVEL")
    ] = None,
    reasons: Annotated[
        int | None, flag("Name the N columns that moved each prediction most.", value="N")
    ] = None,
) -> None:
    """Write a prediction for each row, as CSV."""
    from downslope.cli.commands.predict import predict

    predict(model, data, file_flags, out, keep or [], exposure, interval, reasons)


@command
def export(
    model: Saved,
    out: Annotated[str, flag("A name that ends in .sql or .onnx.", value="FILE")],
    table: Annotated[str, flag("The table that the SQL reads; data by default.", value="NAME")] = "data",
    dialect: Annotated[str, flag("duckdb (the default), sqlite or postgresql.", value="NAME")] = "duckdb",
    keep: Annotated[Texts, flag("Pass this column through the SQL. May be repeated.", value="COLUMN")] = None,
) -> None:
    """Write a saved model as SQL or ONNX, to predict without Python."""
    from downslope.cli.commands.export import export

    export(model, out, table, dialect, keep or [])


@command
def evaluate(
    model: Saved,
    data: Data,
    file_flags: FileFlags,
    target: Annotated[
        str | None, flag("The true values, if not named as at the fit.", value="COLUMN")
    ] = None,
    weight: Weight = None,
    no_weight: Annotated[bool, flag("Count all rows alike, unlike the fit.", "--no-weight")] = False,
    exposure: Exposure = None,
    by: Annotated[str | None, flag("Also score each group of this column.", value="COLUMN")] = None,
    json: Json = False,
) -> None:
    """Score a saved model on rows whose target is known."""
    if no_weight and weight is not None:
        raise InputError("--weight cannot go with --no-weight. Leave one of them out.")
    from downslope.cli.commands.evaluate import evaluate

    evaluate(model, data, file_flags, target, "" if no_weight else weight, exposure, by, json)


@command
def explain(model: Saved, report: Report = None, json: Json = False) -> None:
    """Tell how a saved model was fitted, and what it found."""
    from downslope.cli.commands.explain import explain

    explain(model, report, json)


@command
def learn(
    file_flags: FileFlags,
    data: Annotated[str | None, typer.Argument(help="Your own table to learn on.", metavar="DATA")] = None,
    target: Annotated[str | None, flag("The column of numbers to predict.", value="COLUMN")] = None,
    feature: Annotated[
        str | None, flag("From this one; the most telling by default.", value="COLUMN")
    ] = None,
    out: Annotated[str | None, flag("Keep the page here, not in a temporary folder.", value="PAGE")] = None,
    no_open: Annotated[bool, flag("Do not open it in a browser.", "--no-open")] = False,
) -> None:
    """Write and open a page that teaches gradient descent."""
    from downslope.cli.commands.learn import learn

    learn(data, target, feature, file_flags, out, opens=not no_open)
