"""`downslope explain`: what a model file says of its own fit."""

from typing import Any

from downslope.cli.output.paths import check_outputs, refuse_table_names
from downslope.cli.output.results import as_json, show_account
from downslope.cli.output.terminal import note, say, show_json
from downslope.models.account.telling import Account
from downslope.models.storage import load_model


def explain(path: str, report: str | None, json: bool) -> None:
    check_outputs({"--report": report}, model=path)
    refuse_table_names({"--report": report})
    model: Any = load_model(path)
    if report is not None:
        model.report(report)
        note(f"Wrote the report to {report!r}.")
    if json:
        show_json(as_json(Account.of(model)))
        return
    show_account(Account.of(model))
    say()
    for sentence in model.run.story:
        say(sentence)
    for finding in model.run.findings:
        say(f"- {finding.message}", indent="  ")
