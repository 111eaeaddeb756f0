"""From flags to a model's options, and from those to a fitted model of either kind."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from downslope.cli.flags import FitFlags, spelt
from downslope.cli.rows import Rows
from downslope.cli.task import class_weights_as_read
from downslope.errors import InputError
from downslope.models import compiling
from downslope.models.linear.options import LinearOptions
from downslope.models.model import Model
from downslope.models.options import ModelOptions
from downslope.models.problem import Problem

# The cells from which the compiled kernels win back the time that a fresh process takes to load them; and
# for fits that take many times the usual passes.
COMPILE_FROM, COMPILE_FROM_IF_LONG = 3_000_000, 200_000
# A file of this size will need the compiler, whose loading can then overlap with the reading.
LARGE_FILE_BYTES = 50_000_000


@contextmanager
def loading_compiler(data: str) -> Iterator[None]:
    path = Path(data)
    with ThreadPoolExecutor(1) as pool:
        if path.suffix in (".csv", ".tsv") and path.is_file() and path.stat().st_size > LARGE_FILE_BYTES:
            pool.submit(compiling.load_compiler)
        yield


def check_flags(flags: FitFlags, given: dict[str, Any], loss: str | None) -> None:
    """Refuse what is wrong whatever the file holds, before it is read."""
    if flags.holdout is not None and not 0 <= flags.holdout < 1:
        raise InputError(f"--holdout must be a share from 0 to under 1, such as 0.2, not {flags.holdout:g}.")
    if flags.holdout == 0 and flags.holdout_by:
        raise InputError("--holdout 0 holds out no rows, so it cannot go with --holdout-by.")
    if flags.model != "linear":
        for name in filter(vars(flags).get, ("summary", "robust", "scheduler")):
            raise InputError(f"--{name} is for linear models, not for --model net.")
    likely = loss or ("log" if "class_weight" in given else "squared")
    _options(flags.model, given | {"loss": likely}).regression_loss()


def options_for(rows: Rows, kind: str, given: dict[str, Any]) -> ModelOptions:
    if isinstance(given.get("class_weight"), dict):
        given = given | {"class_weight": class_weights_as_read(rows, given["class_weight"])}
    if rows.is_lazy and kind == "linear" and "batch_size" in given:
        raise InputError("--batch-size needs a table that fits in memory. Without it, a few passes will do.")
    return _options(kind, given)


def _options(kind: str, given: dict[str, Any]) -> ModelOptions:
    if kind == "linear":
        is_long = given.get("alpha") == "cv" or given.keys() & {"method", "learning_rate", "batch_size"}
        given = given | {"compile_from": COMPILE_FROM_IF_LONG if is_long else COMPILE_FROM}
        options, other = LinearOptions, "net"
    else:
        options, other = import_module("downslope.models.net.options").NetOptions, "linear"
    for name in sorted(given.keys() - options.__dataclass_fields__.keys()):
        raise InputError(f"{spelt(name)} is for --model {other}, but the model is {kind}.")
    return options.from_dict(given)


def fit_model(problem: Problem, options: ModelOptions, watch: Callable[[Any], None]) -> Model:
    """`watch` follows each epoch, in place of the library's own progress bar."""
    kind = "linear" if isinstance(options, LinearOptions) else "net"
    fit = getattr(import_module(f"downslope.models.{kind}.fitting"), f"fit_{kind}")
    model = fit(problem, replace(options, callback=watch, progress=False))
    model.options.update(callback=None, progress=None)
    return model
