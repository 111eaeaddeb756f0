"""A fitted model and its scores, as text or as JSON."""

import math
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from downslope.cli.output.terminal import has_room, say, show_table
from downslope.descent.run import verdict
from downslope.models.model import Model
from downslope.words import count, number

READABLE_TERMS, LARGEST_EFFECTS = 40, 10
_SCORES = {
    "rmse": "the typical error",
    "mae": "the mean size of the errors",
    "r2": "the share of the spread explained",
    "deviance": "the misfit; lower is better",
    "log_loss": "the surprise; lower is better",
    "accuracy": "the share classed right",
    "auc": "the share of pairs ranked right",
}


def task_of(model: Model) -> str:
    return "regression" if model.classes is None else "classes"


def findings_json(findings: list[Any]) -> list[dict[str, Any]]:
    return [{"kind": each.kind, "message": each.message, "fault": each.fault} for each in findings]


def as_json(model: Any) -> dict[str, Any]:
    origin, run = model.origin, model.run
    held_out = origin.get("held_out") or {}
    result = {
        "model": model.kind,
        "task": task_of(model),
        "target": origin.get("target"),
        "rows": origin.get("rows", run.settings.get("rows")),
        "columns": model.encoding.kinds() | dict.fromkeys(origin.get("dropped", ()), "ignored"),
        "classes": None if model.classes is None else model.classes.tolist(),
        "loss_name": model.loss.name,
        "loss": run.loss,
        "stop": run.stop,
        "epochs": run.epochs,
        "held_out": held_out.get("scores"),
        "baseline": held_out.get("baseline"),
        "held_out_rows": held_out.get("rows", 0),
        "findings": findings_json(run.findings),
    }
    if model.kind == "linear":
        by_class, outputs = model.table.T.tolist(), model.layout.outputs
        values = [each[0] if len(each) == 1 else dict(zip(outputs, each, strict=True)) for each in by_class]
        result["alpha"] = model.alpha if model.penalised.any() else 0.0
        result.update(
            intercept=values[0], coefficients=dict(zip(model.layout.names, values[1:], strict=True))
        )
    return result


def is_readable(model: Any) -> bool:
    return model.kind == "linear" and model.table.size <= READABLE_TERMS


def show_model(model: Any, summary: pl.DataFrame | None = None) -> None:
    say(_opening(model))
    say(verdict(model.run))
    if model.options.get("alpha") == "cv":
        say(f"Cross-validation chose the penalty --alpha {number(model.alpha)}.")
    if is_readable(model):
        _show_coefficients(model) if summary is None else _show_summary(summary)
    elif model.kind == "linear":
        _show_largest_effects(model)
    if held_out := model.origin.get("held_out"):
        show_scores(held_out["scores"], held_out["baseline"], held_out["how"])


def show_scores(scores: dict[str, Any], baseline: dict[str, Any], how: str) -> None:
    say()
    say(f"Scored on {how}:")
    guess = "guessing the shares" if "accuracy" in scores else "guessing the mean"
    rows = [[name, _score(name, scores), _score(name, baseline), _SCORES[name]] for name in scores]
    show_table(["score", "model", guess, ""], rows, texts=(0, 3))


def _score(name: str, scores: dict[str, Any]) -> str:
    value = scores[name]
    if value is None or math.isnan(value):
        return "none"
    return (
        f"{round(value, 4) + 0.0:.4f}" if name in ("r2", "accuracy", "auc") and value > -10 else number(value)
    )


def _opening(model: Model) -> str:
    origin, classes = model.origin, model.classes
    target = repr(origin["target"]) if "target" in origin else "the target"
    if classes is None:
        what = target + (f" for each unit of {origin['exposure']!r}" if "exposure" in origin else "")
        what += f" ({model.loss.name} loss)" * (not model.loss.is_quadratic)
    elif len(classes) == 2:
        what = f"whether {target} is {str(classes[1])!r} rather than {str(classes[0])!r}"
    else:
        what = f"the {len(classes):,} classes of {target}"
    encoding = model.encoding
    kinds = Counter(encoding.kinds().values()) if encoding.named else {"number": len(encoding.names)}
    columns = [
        count(kinds[kind], kind, plural)
        for kind, plural in (("number", None), ("date", None), ("category", "categories"))
        if kinds.get(kind)
    ]
    rows = f" in {count(origin['rows'], 'row')}" if "rows" in origin else ""
    source = " and ".join(filter(None, [", ".join(columns[:-1]), *columns[-1:]])) or "no column"
    return f"A {'linear model' if model.kind == 'linear' else 'neural net'} of {what}, from {source}{rows}."


def _show_coefficients(model: Any) -> None:
    terms = ["intercept", *model.layout.names]
    rows = [[term, *map(number, values)] for term, values in zip(terms, model.table.T, strict=True)]
    header = ["coefficient"] if len(model.table) == 1 else model.layout.outputs
    show_table(["term", *header], rows[not model.options.get("fit_intercept", True) :])


def _show_summary(summary: pl.DataFrame) -> None:
    """Why a term has no p-value stands under the table, where there is room for it."""
    from downslope.models.linear.inference.summary import BASE_LEVEL

    names = [name for name in ("class", "term") if name in summary.columns]
    titles = {"coef": "coefficient", "ratio": "ratio", "std_error": "std error"}
    titles |= {"low": "95% from", "high": "to", "p_value": "p"}
    columns = {name: summary[name].to_list() for name in names} | {
        title: [_figure(key, value) for value in summary[key]]
        for key, title in titles.items()
        if key in summary and summary[key].count()
    }
    reasons = [each for each in dict.fromkeys(summary["note"]) if each not in (None, BASE_LEVEL)]
    marks = {BASE_LEVEL: "base"} | {reason: f"({at})" for at, reason in enumerate(reasons, 1)}
    chances = columns.pop("p", [""] * len(summary))
    notes = zip(chances, summary["note"], strict=True)
    columns["p"] = [f"{chance} {marks.get(note, '')}".strip() for chance, note in notes]
    if not has_room(list(columns), list(zip(*columns.values(), strict=True))):
        columns.pop(titles["std_error"], None)  # The interval says as much.
    show_table(list(columns), list(zip(*columns.values(), strict=True)), texts=range(len(names)))
    for reason in reasons:
        say(f"{marks[reason]} {reason}")
    if method := summary["method"][0]:
        dispersion = summary["dispersion"][0] if "dispersion" in summary else None
        say(f"Errors: {method}." + ("" if dispersion is None else f" Dispersion: {number(dispersion, 3)}."))


def _figure(key: str, value: float | None) -> str:
    if value is None:
        return ""
    if key == "p_value":
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    return number(value)


def _show_largest_effects(model: Any) -> None:
    """By how much each term moves the predictions: its coefficient times its column's spread."""
    coef, mean, spread = model.table[:, 1:], model.mean[1:], model.scale[1:].copy()
    is_flag = model.layout.is_indicator[model.layout.shown[1:]]
    spread[is_flag] = np.sqrt(np.abs(mean * (1 - mean)))[is_flag]
    outputs, sizes = np.abs(coef).argmax(axis=0), np.abs(coef).max(axis=0) * spread
    largest = [at for at in np.argsort(-sizes, kind="stable")[:LARGEST_EFFECTS].tolist() if sizes[at]]
    say()
    say(f"The largest effects among {count(coef.size, 'coefficient')} (--summary and --json give them all):")
    several = len(coef) > 1
    rows = [
        [
            model.layout.names[at],
            *[model.layout.outputs[outputs[at]]] * several,
            number(coef[outputs[at], at]),
        ]
        for at in largest
    ]
    show_table(["term", *["class"] * several, "coefficient"], rows, texts=range(1 + several))
