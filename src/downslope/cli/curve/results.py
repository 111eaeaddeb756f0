"""A fitted curve, as text or as JSON."""

from typing import Any

from downslope.cli.curve.formula import Formula
from downslope.cli.output.results import findings_json
from downslope.cli.output.terminal import say, show_table
from downslope.curves.result import CurveFit
from downslope.report.curve import wording


def show_fit(fit: CurveFit) -> None:
    say(wording.opening(fit))
    say(wording.ending(fit))
    show_table(("parameter", "value ± error", "95% from", "to"), wording.estimates(fit))
    say()
    for sentence in wording.quality(fit):
        say(sentence)
    for name, rival in wording.rivals(fit):
        say(f"{name}: {rival}")


def as_json(fit: CurveFit, formula: Formula, columns: list[str]) -> dict[str, Any]:
    return {
        "formula": formula.text,
        "columns": columns,
        "rows": len(fit.y),
        "params": fit.params,
        "standard_errors": fit.standard_errors(),
        "intervals": wording.intervals(fit) if fit.converged else None,
        "covariance": fit.covariance().tolist(),
        "chi2": fit.chi2,
        "freedom": fit.freedom,
        "loss": fit.loss,
        "stop": fit.stop,
        "epochs": fit.epochs,
        "rivals": [{"params": each.params, "loss": each.loss} for each in fit.rivals],
        "findings": findings_json(fit.findings),
    }
