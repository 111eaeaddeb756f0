"""`downslope fit`: read, fit to all rows, score on held-out ones, write the files, and show the result."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from downslope.cli.data import roles
from downslope.cli.data.formulas import read_formula
from downslope.cli.data.rows import LABELS, ORDER, Rows
from downslope.cli.data.task import choose_loss, has_dispersion, stated_loss
from downslope.cli.data.usable_rows import usable_rows
from downslope.cli.fitting import holdout
from downslope.cli.fitting.compiler import announcing_compiler, loading_compiler
from downslope.cli.fitting.contest import Entry, hold_contest
from downslope.cli.fitting.job import FAILED, Job
from downslope.cli.fitting.options import check_flags, given_by_kind, options_for
from downslope.cli.fitting.scoring import Guess
from downslope.cli.flags import FileFlags, FitFlags, ModelFlags
from downslope.cli.output import results
from downslope.cli.output.paths import check_outputs, escape_formulas, refuse_table_names, separator_for
from downslope.cli.output.terminal import Status, json_safe, note, show_findings, show_json
from downslope.descent.run import Finding, quietly
from downslope.errors import InputError
from downslope.models.account.bends import bend_findings, may_bend
from downslope.models.account.leaks import leak_findings, may_leak
from downslope.models.account.telling import Account
from downslope.models.additive.tables import all_effects
from downslope.models.export.by_hand import with_scoring_columns
from downslope.models.intervals.noise import MOST_ROWS, keep_rows
from downslope.models.model import Model
from downslope.models.storage import save_model
from downslope.saving import replacing
from downslope.tables import files

REPORT_CELLS = 5_000_000  # Of a table on disk, a report draws this much, taken at random.


def fit(data: str, flags: FitFlags, model_flags: ModelFlags, file_flags: FileFlags) -> str:
    """Returns how the work stopped, in the words of `Run.stop`."""
    stated, given = stated_loss(flags.task, model_flags.loss, flags.exposure is not None), model_flags.given()
    formula, target = read_formula(flags.formula, flags.target)
    flags, given = replace(flags, target=target), given | ({"formula": formula.text} if formula else {})
    check_flags(flags, given, stated)
    check_outputs({"--out": flags.out, "--report": flags.report, "--summary": flags.summary}, data)
    refuse_table_names({"--out": flags.out, "--report": flags.report})
    separator_for("--summary", flags.summary)
    with Status() as status, announcing_compiler(), ExitStack() as stack:
        status.show(f"Reading {data}")
        share, options = None, roles.file_options(flags, file_flags, formula)
        if flags.scheduler:
            from downslope.engines.cluster import FileReaders, connect

            share = partial(FileReaders.of, stack.enter_context(connect(flags.scheduler)))
        with loading_compiler(data):
            parsed = stack.enter_context(files.read(data, options, share=share))
        show_findings(parsed.findings)
        rows, left_out = usable_rows(roles.assign_roles(parsed, flags, formula))
        rows, loss, task_findings = choose_loss(rows, stated)
        found = [*left_out, *task_findings, *roles.order_findings(rows, flags)]
        show_findings(found)
        amounts, rows = rows, rows.as_rates() if has_dispersion(loss) else rows
        plan = holdout.plan_by_order(rows, flags.holdout) if flags.holdout_by else None
        given |= {"loss": loss, "categories": roles.named_categories(rows, flags)}
        jobs = [
            Job(rows, replace(flags, model=kind), options_for(rows, kind, own), status)
            for kind, own in given_by_kind(flags.model, given).items()
        ]
        entries = hold_contest(jobs, plan) if len(jobs) > 1 else []
        job = next((each.job for each in entries if each.is_kept), jobs[0])
        model, stop = _fit_and_score(job, plan, entries)
        if rows.are_rates:  # `predict` gives amounts, so its intervals need their residuals.
            with amounts.sample(MOST_ROWS).arguments() as arguments, quietly():
                model.noise = keep_rows(model.encode(*arguments), 1)
        if file_flags.keep_codes:
            model.run.findings[:] = [each for each in model.run.findings if each.kind != "sentinel"]
        later = list(model.run.findings)
        model.run.findings[:0] = [*parsed.findings, *found]
        try:
            summary = _look_closer(job, model, later) if stop not in (*FAILED, "interrupted") else None
        finally:  # Whatever stops that, the model is whole.
            written = _save(model, flags.out)
        job.encoded = None
        written += _write_summary_and_report(job, model, summary)
    try:
        if flags.json:
            show_json(results.as_json(Account.of(model)))
        else:
            results.show_account(Account.of(model))
    finally:
        show_findings(later)
        for message in written:
            note(message)
    return stop


def _fit_and_score(job: Job, plan: holdout.Plan | None, entries: list[Entry]) -> tuple[Model, str]:
    """The model comes first, so that Ctrl-C during the scoring costs only the scores."""
    rows, total = job.rows, job.rows.count()
    model = job.fit_all()
    stop, held_out = str(model.run.stop), None
    model.origin = _origin(rows, total, model)
    if entries:
        held_out = next(each.quality for each in entries if each.is_kept)
        model.origin["contest"] = json_safe([each.as_json(model.loss) for each in entries])
    elif job.flags.holdout != 0 and stop not in (*FAILED, "interrupted"):
        try:
            plan = plan or holdout.plan_at_random(job, model, model.kind)
            held_out = holdout.score(job, plan, model)
        except InputError as error:
            model.run.findings.append(Finding("not_scored", f"No held-out score could be had. {error}"))
        except KeyboardInterrupt:
            model.run.findings.append(
                Finding("not_scored", "The scoring was interrupted. The model is whole.")
            )
            stop = "interrupted"
    model.origin["held_out"] = held_out and json_safe(asdict(held_out))
    return model, stop


def _origin(rows: Rows, total: int, model: Model) -> dict[str, Any]:
    """What later commands need to know. The labels of unused columns, such as names, stay out of the file."""
    named, parsed = {role.strip(): name for role, name in rows.roles.items() if role != ORDER}, rows.parsed
    source, target = model.encoding.source, model.encoding.target
    used = (
        {name for at, name in enumerate(source.names) if at not in source.ignored}
        if source.named
        else {*parsed.spellings}
    )
    used |= {
        *(name for role, name in named.items() if f" {role}" not in LABELS),
        *(target.columns if target else ()),
    }
    return named | {
        "rows": total,
        "dropped": parsed.dropped,
        "spellings": {name: each for name, each in parsed.spellings.items() if name in used},
        "guess": asdict(Guess.of(rows, model.loss)),
    }


def _save(model: Model, path: str | None) -> list[str]:
    if path is None:
        return []
    if model.run.stop in FAILED:
        return [f"The model was not written to {path!r}, since the descent failed."]
    if model.run.stop == "interrupted" and Path(path).is_file():
        return [f"{path!r} was left as it is: an unfinished model replaces no file."]
    save_model(model, path)
    return [f"Wrote the model to {path!r}."]


def _look_closer(job: Job, model: Model, findings: list[Finding]) -> pl.DataFrame | None:
    """Add what the account needs of the rows: leaks and bends, also to `findings`, and errors."""
    account = Account.of(model)
    sample = cache(lambda: job.sample(model))
    found = leak_findings(account, sample()) if may_leak(account) else []
    found += bend_findings(model, sample()) if may_bend(model) and "contest" not in model.origin else []
    findings += found
    model.run.findings += found
    if (summary := _summarise(job, account)) is not None:
        model.origin["estimates"] = account.with_summary(summary).estimates
        if job.flags.report and account.coefficients and account.coefficients.bands_need_covariance:
            model.origin["covariance"] = job.summarise(model, jointly=True).tolist()
    return summary


def _summarise(job: Job, account: Account) -> pl.DataFrame | None:
    """The table of standard errors. They assume convergence, so without it they come only on request."""
    flags, coefficients = job.flags, account.coefficients
    is_shown = not flags.json or flags.out or flags.report
    is_asked = flags.summary or (is_shown and (flags.cluster or flags.lags is not None))
    if coefficients is None or not (is_asked or (is_shown and coefficients.errors_are_worthwhile())):
        return None
    if not account.model.run.converged:
        note("The standard errors assume a finished descent.", "Warning")
    return job.summarise(account.model)


def _write_summary_and_report(job: Job, model: Any, summary: pl.DataFrame | None) -> list[str]:
    flags, written = job.flags, []
    if flags.summary and (summary is not None or model.kind == "additive"):
        table = all_effects(model) if summary is None else with_scoring_columns(model, summary)
        with replacing(flags.summary) as draft, draft.open("wb") as file:
            escape_formulas(table).write_csv(file, separator=separator_for("--summary", flags.summary))
        written.append(f"Wrote the summary to {flags.summary!r}.")
    if flags.report:
        job.status.show("Drawing the report")
        rows = (
            job.rows.sample(REPORT_CELLS // (1 + len(model.encoding.names))) if job.rows.is_lazy else job.rows
        )
        with rows.arguments() as arguments:
            model.report(flags.report, *arguments, are_fitted=True)
        written.append(f"Wrote the report to {flags.report!r}.")
    return written
