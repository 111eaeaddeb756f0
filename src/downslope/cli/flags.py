"""The flags that several commands take, or that stand for a model's options."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

from downslope.cli.flag_values import PARSERS


def flag(text: str, *names: str, value: str | None = None, panel: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=value or " ", rich_help_panel=panel, show_default=False)


def _file(text: str, *names: str, value: str | None = None) -> Any:
    return flag(text, *names, value=value, panel="Reading the file")


def _model(text: str, *names: str, value: str | None = None) -> Any:
    return flag(text, *names, value=value, panel="The model")


def _linear(text: str, *names: str, value: str | None = None) -> Any:
    return flag(text, *names, value=value, panel="Linear models")


def _additive(text: str, *names: str, value: str | None = None) -> Any:
    return flag(text, *names, value=value, panel="Additive models")


def _net(text: str, *names: str, value: str | None = None) -> Any:
    return flag(text, *names, value=value, panel="Nets")


def _curve(text: str, *names: str, value: str | None = None) -> Any:
    return flag(text, *names, value=value, panel="The parameters (each flag may be repeated)")


def _descent(text: str, *names: str, value: str | None = None) -> Any:
    return flag(text, *names, value=value, panel="The descent (chosen for you when left out)")


Texts = list[str] | None
Json = Annotated[bool, flag("Print one JSON object.", "--json")]
Report = Annotated[str | None, flag("Write the model's page: scores, effects, descent.", value="PAGE")]
Exposure = Annotated[str | None, flag("The time or amount at risk behind each count.", value="COLUMN")]
Weight = Annotated[str | None, flag("How much each row counts.", value="COLUMN")]


@dataclass(frozen=True)
class FileFlags:
    """Named as in `tables.files.Options`."""

    sheet: Annotated[str | None, _file("The sheet of a workbook, or its number.", value="NAME")] = None
    header: Annotated[bool | None, _file("Whether the first row holds names.")] = None
    skip_rows: Annotated[int | None, _file("How many rows stand above the table.", value="N")] = None
    separator: Annotated[str | None, _file("One character, 'tab' or 'space'.", value="C")] = None
    encoding: Annotated[str | None, _file("Such as cp1252.", value="NAME")] = None
    decimal: Annotated[str | None, _file("The decimal mark: '.' or ','.", value="MARK")] = None
    date_order: Annotated[str | None, _file("dmy, mdy or ymd.", value="ORDER")] = None
    missing: Annotated[Texts, _file("One more way to write a missing cell.", value="TEXT")] = None
    numbers: Annotated[Texts, _file("Read other cells in it as missing.", "--number", value="COLUMN")] = None
    keep_case: Annotated[bool, _file("'a' and 'A' are different labels.", "--keep-case")] = False
    keep_codes: Annotated[bool, _file("A far-out -999 or 9999 is a real value.", "--keep-codes")] = False

    def given(self) -> dict[str, Any]:
        return {name: tuple(each) if isinstance(each, list) else each for name, each in _given(self).items()}


@dataclass(frozen=True)
class FitFlags:
    target: Annotated[str | None, flag("The column to predict.", value="COLUMN")] = None
    formula: Annotated[str | None, flag('Or the terms too: "price ~ area * town".', value="FORMULA")] = None
    task: Annotated[
        Literal["regression", "classes"] | None, flag("Text or two values mean classes.", value="TASK")
    ] = None
    positive: Annotated[str | None, flag("Which of two classes is modelled.", value="CLASS")] = None
    model: Annotated[
        Literal["linear", "additive", "net", "best"],
        flag("linear (the default), additive, net, or the best of them.", value="KIND"),
    ] = "linear"
    drop: Annotated[Texts, flag("Leave this column out. May be repeated.", value="COLUMN")] = None
    category: Annotated[Texts, flag("Its numbers are codes. May be repeated.", value="COLUMN")] = None
    weight: Weight = None
    exposure: Exposure = None
    holdout: Annotated[float | None, flag("Score on this share of rows; 0 for none.", value="SHARE")] = None
    holdout_by: Annotated[str | None, flag("Score on its last values, such as dates.", value="COLUMN")] = None
    group: Annotated[str | None, flag("Hold out whole groups, such as patients.", value="COLUMN")] = None
    out: Annotated[str | None, flag("Save the model.", value="MODEL")] = None
    report: Report = None
    summary: Annotated[str | None, flag("Write the coefficients or effects as CSV.", value="FILE")] = None
    robust: Annotated[bool, flag("Standard errors that allow for uneven noise.", "--robust")] = False
    errors: Annotated[
        Literal["auto", "textbook"] | None, flag("auto, or textbook for statsmodels' errors.", value="METHOD")
    ] = None
    repeats: Annotated[bool, flag("Each weight is a number of rows.", "--repeats")] = False
    cluster: Annotated[Texts, flag("Errors clustered by it. Twice for two ways.", value="COLUMN")] = None
    lags: Annotated[int | None, flag("Newey–West errors, for rows in time order.", value="N")] = None
    json: Json = False
    scheduler: Annotated[str | None, flag("Fit on this Dask cluster.", value="ADDRESS")] = None


@dataclass(frozen=True)
class ModelFlags:
    """Named as the options of the models."""

    loss: Annotated[str | None, _model("The loss for a target of numbers.", value="NAME")] = None
    power: Annotated[float | None, _model("Tweedie's power.", value="P")] = None
    quantile: Annotated[float | None, _model("For --loss quantile; 0.5 by default.", value="SHARE")] = None
    class_weight: Annotated[Texts, _model("'balanced', or CLASS=WEIGHT, repeated.", value="WEIGHT")] = None
    random_state: Annotated[int | None, _model("The seed.", "--random-state", "--seed", value="N")] = None
    n_jobs: Annotated[int | None, _model("How many cores to use; all by default.", value="N")] = None
    device: Annotated[str | None, _model("cpu or cuda.", value="NAME")] = None

    alpha: Annotated[str | None, _linear("The penalty's strength, or 'cv' to choose it.", value="A")] = None
    cv: Annotated[int | None, _linear("The folds with which --alpha cv chooses.", value="N")] = None
    alphas: Annotated[str | None, _linear("What it chooses from, such as 1,0.1,0.01.", value="LIST")] = None
    l1_ratio: Annotated[float | None, _linear("0 is ridge, 1 is lasso.", value="SHARE")] = None
    standardize: Annotated[bool | None, _linear("Penalise and step on scaled columns.")] = None
    fit_intercept: Annotated[bool | None, _linear("Fit an intercept.", "--intercept/--no-intercept")] = None
    fixed: Annotated[Texts, _linear("Pin a coefficient. May be repeated.", value="NAME=VALUE")] = None
    bounds: Annotated[Texts, _linear("Limit one; a side may be empty.", value="NAME=LOW:HIGH")] = None

    pairs: Annotated[Texts, _additive("How many pairs, or AREA:TOWN, repeated.", value="PAIRS")] = None
    monotone: Annotated[Texts, _additive("NAME=up or NAME=down. May be repeated.", value="WAY")] = None

    hidden_layer_sizes: Annotated[str | None, _net("Such as 64,64.", value="WIDTHS")] = None
    activation: Annotated[str | None, _net("Such as relu or tanh.", value="NAME")] = None
    dropout: Annotated[float | None, _net("The share of units left out of each step.", value="SHARE")] = None
    weight_decay: Annotated[float | None, _net("How fast weights shrink.", value="RATE")] = None
    members: Annotated[int | None, _net("How many nets are averaged.", value="N")] = None

    method: Annotated[str | None, _descent("auto, gd, momentum or adam.", value="NAME")] = None
    learning_rate: Annotated[float | None, _descent("The textbook rule's rate.", value="RATE")] = None
    schedule: Annotated[str | None, _descent("constant, cosine or inverse.", value="NAME")] = None
    epochs: Annotated[int | None, _descent("The most passes over the rows.", value="N")] = None
    tol: Annotated[float | None, _descent("Stop once every slope is smaller.", value="SLOPE")] = None
    batch_size: Annotated[int | None, _descent("Rows in each step.", value="N")] = None

    def given(self) -> dict[str, Any]:
        return _options(self)


@dataclass(frozen=True)
class CurveFlags:
    formula: Annotated[str | None, flag('Such as "level ~ first * exp(-decay * time)".', value="FORMULA")] = (
        None
    )
    sigma: Annotated[str | None, flag("Each reading's known standard error.", value="COLUMN")] = None
    weight: Weight = None
    report: Annotated[str | None, flag("Write a page that shows the fit.", value="PAGE")] = None
    json: Json = False


@dataclass(frozen=True)
class CurveOptions:
    """Named as the options of `fit_curve`."""

    start: Annotated[Texts, _curve("Begin a parameter here; none is needed.", value="NAME=VALUE")] = None
    fixed: Annotated[Texts, _curve("Pin one.", value="NAME=VALUE")] = None
    bounds: Annotated[Texts, _curve("Limit one; a side may be empty.", value="NAME=LOW:HIGH")] = None
    loss: Annotated[str | None, flag("squared, or huber to resist outliers.", value="NAME")] = None
    epochs: Annotated[int | None, flag("The most steps of the descent.", value="N")] = None
    random_state: Annotated[int, flag("The search's seed.", "--random-state", "--seed", value="N")] = 0

    def given(self) -> dict[str, Any]:
        return _options(self)


def _options(flags: object) -> dict[str, Any]:
    """The options that were set, as the library takes them."""
    return {name: PARSERS[name](each) if name in PARSERS else each for name, each in _given(flags).items()}


def _given(flags: object) -> dict[str, Any]:
    return {name: value for name, value in vars(flags).items() if value is not None}
