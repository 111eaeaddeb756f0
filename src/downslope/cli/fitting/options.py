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
from downslope.words import alternatives

KINDS, BEST = ("linear", "additive", "net"), "best"
_FOR_SOME_KINDS: dict[str, tuple[str, ...]] = dict.fromkeys(
    ("formula", "robust", "errors", "repeats", "cluster", "lags"), KINDS[:1]
)
_FOR_SOME_KINDS |= dict.fromkeys(("summary", "scheduler"), KINDS[:2])
_FOR_ONE_DESCENT = {"method", "learning_rate", "schedule", "batch_size", "epochs", "tol", "device"}


def check_flags(flags: FitFlags, given: dict[str, Any], loss: str | None) -> None:
    """Refuse what is wrong whatever the file holds, before it is read."""
    if flags.holdout is not None and not 0 <= flags.holdout < 1:
        raise InputError(f"--holdout must be a share from 0 to under 1, such as 0.2, not {flags.holdout:g}.")
    if flags.holdout == 0 and flags.holdout_by:
        raise InputError("--holdout 0 holds out no rows, so it cannot go with --holdout-by.")
    if flags.group and flags.holdout_by:
        raise InputError("--group and --holdout-by each choose the rows that are held out. Give one of them.")
    for name, kinds in _FOR_SOME_KINDS.items():
        if getattr(flags, name) and flags.model not in kinds:
            raise InputError(f"--{name} is for --model {alternatives(kinds)}, not for {flags.model}.")
    if flags.model == BEST and flags.holdout == 0:
        raise InputError("--model best compares held-out scores, so it cannot go with --holdout 0.")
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
    for kind, own in given_by_kind(flags.model, given | {"loss": likely}).items():
        _options(kind, own).regression_loss()


def given_by_kind(model: str, given: dict[str, Any]) -> dict[Any, dict[str, Any]]:
    """The options of each kind that `--model` stands for. In a contest, each takes those that it has."""
    if model != BEST:
        return {model: given}
    for name in sorted(given.keys() & _FOR_ONE_DESCENT):
        raise InputError(f"{flag_for(name)} differs from kind to kind, so --model best cannot take it.")
    return {kind: {name: each for name, each in given.items() if kind in _kinds_with(name)} for kind in KINDS}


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
    for name in sorted(given.keys() - _options_class(kind).__dataclass_fields__.keys()):
        kinds = alternatives(_kinds_with(name))
        raise InputError(f"{flag_for(name)} is for --model {kinds}, but the model is {kind}.")
    return _options_class(kind).from_dict(given)


def _kinds_with(option: str) -> list[str]:
    return [kind for kind in KINDS if option in _options_class(kind).__dataclass_fields__]


def _options_class(kind: str) -> Any:
    return getattr(import_module(f"downslope.models.{kind}.options"), f"{kind.title()}Options")
