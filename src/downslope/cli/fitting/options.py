"""From flags to a model's options."""

from importlib import import_module
from typing import Any

from downslope.cli.data.rows import Rows
from downslope.cli.data.task import DEFAULT_FOR_NUMBERS, class_as_read, has_dispersion
from downslope.cli.flag_values import flag_for
from downslope.cli.flags import FitFlags
from downslope.errors import InputError
from downslope.models.jit import thresholds
from downslope.models.options import CLASSES, ModelOptions


def check_flags(flags: FitFlags, given: dict[str, Any], loss: str | None) -> None:
    """Refuse what is wrong whatever the file holds, before it is read."""
    if flags.holdout is not None and not 0 <= flags.holdout < 1:
        raise InputError(f"--holdout must be a share from 0 to under 1, such as 0.2, not {flags.holdout:g}.")
    if flags.holdout == 0 and flags.holdout_by:
        raise InputError("--holdout 0 holds out no rows, so it cannot go with --holdout-by.")
    if flags.group and flags.holdout_by:
        raise InputError("--group and --holdout-by each choose the rows that are held out. Give one of them.")
    if flags.model != "linear":
        for name in filter(
            vars(flags).get, ("summary", "robust", "errors", "repeats", "cluster", "lags", "scheduler")
        ):
            raise InputError(f"--{name} is for linear models, not for --model net.")
    if len(flags.cluster or ()) > 2:
        raise InputError("--cluster may be given once or twice, to cluster one way or two.")
    if flags.lags is not None:
        from downslope.models.linear.inference.summary import check_lags

        check_lags(flags.lags, bool(flags.cluster), flags.repeats)
    if flags.repeats and not flags.weight:
        raise InputError("--repeats says that the weights count rows, so it needs --weight.")
    if flags.repeats and flags.exposure and has_dispersion(loss):
        raise InputError(
            f"--repeats cannot go with --exposure under the {loss} loss, which weights by exposure."
        )
    likely = loss or (CLASSES if "class_weight" in given else DEFAULT_FOR_NUMBERS)
    _options(flags.model, given | {"loss": likely}).regression_loss()


def options_for(rows: Rows, kind: str, given: dict[str, Any]) -> ModelOptions:
    if isinstance(given.get("class_weight"), dict):
        factors = {class_as_read(rows, name): factor for name, factor in given["class_weight"].items()}
        given = given | {"class_weight": factors}
    if rows.is_lazy and kind == "linear" and "batch_size" in given:
        raise InputError("--batch-size needs a table that fits in memory. Without it, a few passes will do.")
    return _options(kind, given)


def _options(kind: str, given: dict[str, Any]) -> ModelOptions:
    if kind == "linear":
        is_long = given.get("alpha") == "cv" or given.keys() & {"method", "learning_rate", "batch_size"}
        given = given | {"compile_from": thresholds.linear_fit(is_long=bool(is_long)).command}
    options = getattr(import_module(f"downslope.models.{kind}.options"), f"{kind.title()}Options")
    other = "net" if kind == "linear" else "linear"
    for name in sorted(given.keys() - options.__dataclass_fields__.keys()):
        raise InputError(f"{flag_for(name)} is for --model {other}, but the model is {kind}.")
    return options.from_dict(given)
