"""A model's account, as text or as JSON."""

from typing import Any

from downslope.cli.output.terminal import has_room, say, show_table
from downslope.descent.run import verdict
from downslope.models.account.listing import Listing
from downslope.models.account.quality import Quality
from downslope.models.account.telling import Account
from downslope.models.additive.tables import summary_table
from downslope.models.losses import Loss
from downslope.models.model import Model


def task_of(model: Model) -> str:
    return "regression" if model.classes is None else "classes"


def findings_json(findings: list[Any]) -> list[dict[str, Any]]:
    return [{"kind": each.kind, "message": each.message, "fault": each.fault} for each in findings]


def as_json(account: Account) -> dict[str, Any]:
    model: Any = account.model
    run, quality, shares = model.run, account.quality, account.importances
    result = {
        "model": model.kind,
        "task": task_of(model),
        "target": account.target,
        "rows": account.rows,
        "columns": model.encoding.kinds() | dict.fromkeys(model.origin.get("dropped", ()), "ignored"),
        "classes": None if model.classes is None else model.classes.tolist(),
        "loss_name": model.loss.name,
        "loss": run.loss,
        "stop": run.stop,
        "epochs": run.epochs,
        "held_out": quality and quality.scores,
        "baseline": quality and quality.baseline,
        "held_out_rows": quality.rows if quality else 0,
        "standing": quality and quality.standing(model.loss),
        "calibration": quality and quality.bins,
        "importances": None if shares is None else _largest_first(model.encoding.input_names, shares),
        "findings": findings_json(run.findings),
    }
    if "contest" in model.origin:
        result["contest"] = model.origin["contest"]
    if model.kind == "additive":
        result["terms"] = summary_table(model).to_dicts()
    if model.loss.refits_shape:
        result["dispersion"] = model.loss.shape
    if model.loss.has_corner:
        result["quantile"] = model.loss.shape
    if model.kind == "linear":
        by_class, outputs = model.table.T.tolist(), model.layout.outputs
        values = [each[0] if len(each) == 1 else dict(zip(outputs, each, strict=True)) for each in by_class]
        result["alpha"] = model.alpha if model.penalised.any() else 0.0
        result |= dict.fromkeys(("deviance", "log_likelihood", "aic")) | model.likelihood
        result.update(
            intercept=values[0], coefficients=dict(zip(model.layout.names, values[1:], strict=True))
        )
    return result


def show_account(account: Account) -> None:
    for sentence in (account.opening(), *account.conditions(), verdict(account.model.run)):
        say(sentence)
    for listing in filter(None, (account.contest(), account.ranking(), account.terms())):
        show_listing(listing)
    if account.coefficients and not account.coefficients.are_few:
        say("--summary and --json give them all.")
    if account.quality:
        show_quality(account.quality, account.model.loss, account.model.classes)


def show_quality(quality: Quality, loss: Loss, classes: Any) -> None:
    show_listing(quality.listing())
    say()
    say(" ".join([quality.verdict(loss), *quality.remarks(loss, classes)]))


def show_listing(listing: Listing) -> None:
    header, rows = listing.header, listing.rows
    if listing.title:
        say()
        say(f"{listing.title}:")
    if listing.spare in header and not has_room(header, rows):
        at = header.index(listing.spare)
        header, *rows = ([*each[:at], *each[at + 1 :]] for each in (header, *rows))
    show_table(header, rows, listing.texts)
    for note in listing.notes:
        say(note)


def _largest_first(names: Any, shares: Any) -> dict[str, float]:
    order = (-shares).argsort(kind="stable")
    return {names[at]: share for at, share in zip(order.tolist(), shares[order].tolist(), strict=True)}
