"""`downslope curve`: read the formula and the file, fit, write the page, and show the result."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from downslope.cli.curve import results
from downslope.cli.curve.formula import EXAMPLE, Formula, Meanings, parse_formula
from downslope.cli.curve.readings import read_readings
from downslope.cli.flag_values import flag_for
from downslope.cli.flags import CurveFlags, CurveOptions, FileFlags
from downslope.cli.output.paths import check_outputs, refuse_table_names
from downslope.cli.output.terminal import Status, note, show_findings, show_json
from downslope.curves.fitting import fit_curve
from downslope.descent.run import DescentWarning
from downslope.errors import InputError, nearest
from downslope.words import listing


def curve(data: str, flags: CurveFlags, options: CurveOptions, file_flags: FileFlags) -> str:
    """Returns how the work stopped, in the words of `Run.stop`."""
    if flags.formula is None:
        raise InputError(f"Give the curve with --formula, such as --formula {EXAMPLE}.")
    if flags.sigma is not None and flags.weight is not None:
        raise InputError("Give --sigma for known errors or --weight for relative ones, not both.")
    formula, given = parse_formula(flags.formula), options.given()
    declared = {name: option for option in ("start", "fixed", "bounds") for name in given.get(option, ())}
    check_outputs({"--report": flags.report}, data)
    refuse_table_names({"--report": flags.report})
    with Status() as status:
        status.show(f"Reading {data}")
        readings = read_readings(data, formula, declared, flags, file_flags)
        _check_declared(declared, readings.meanings)
        status.show("Fitting the curve")
        with warnings.catch_warnings(action="ignore", category=DescentWarning):  # Findings are shown below.
            fit = fit_curve(
                _function(formula, readings.meanings),
                readings.x,
                readings.y,
                sigma=readings.sigma,
                weights=readings.weights,
                progress=False,
                **given,
            )
        later = list(fit.findings)
        fit.findings[:0] = readings.findings
        if flags.report:
            status.show("Drawing the report")
            from downslope.report.curve.writing import write_report

            write_report(fit, flags.report, formula.text, formula.left_text)
    try:
        show_json(results.as_json(fit, formula, list(readings.x))) if flags.json else results.show_fit(fit)
    finally:
        show_findings(later)
        if flags.report:
            note(f"Wrote the report to {flags.report!r}.")
    return fit.stop


def _check_declared(declared: Mapping[str, str], meanings: Meanings) -> None:
    for name, option in declared.items():
        if name in meanings.parameters:
            continue
        if name in meanings.inputs or name in meanings.readings:
            problem = "is a column of the file. Give the parameter another name."
        else:
            hint = nearest(name, meanings.parameters) or f" Those are {listing(meanings.parameters, 12)}."
            problem = f"is none of the formula's parameters.{hint}"
        raise InputError(f"{flag_for(option)} names {name!r}, which {problem}")


def _function(formula: Formula, meanings: Meanings) -> Callable[..., Any]:
    """The right side as `fit_curve` takes it: a function of the columns, and then of each parameter."""

    def function(x: Mapping[str, Any], *params: Any) -> Any:
        values = {name: x[column] for name, column in meanings.inputs.items()}
        values |= zip(meanings.parameters, params, strict=True)
        return formula.right.evaluate(meanings.constants | values)

    # The first name is longer than any other, so none repeats it. Only by position may one be `lambda`.
    names = [max(meanings.parameters, key=len) + "_", *meanings.parameters]
    arguments = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    function.__signature__ = inspect.Signature(arguments)  # type: ignore[attr-defined]
    return function
