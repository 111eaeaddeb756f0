"""`downslope fit`: read, fit to all rows, score on held-out ones, write the files, and show the result."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from downslope.cli import holdout, results
from downslope.cli.flags import FileFlags, FitFlags, ModelFlags
from downslope.cli.job import Job
from downslope.cli.outputs import check_outputs, inert, separator_for
from downslope.cli.recipe import check_flags, loading_compiler, options_for
from downslope.cli.rows import EXPOSURE, ORDER, TARGET, WEIGHT, Rows, usable
from downslope.cli.scoring import Guess
from downslope.cli.task import choose_loss, stated_loss
from downslope.cli.terminal import Status, note, show_findings, show_json, strict
from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.models import compiling
from downslope.models.model import Model
from downslope.saving import replacing
from downslope.tables import files
from downslope.words import listing

# The rows that show whether a table on disk is in order, and those of it that a report draws.
ORDER_ROWS, REPORT_CELLS = 1_000_000, 5_000_000
FAILED = ("diverged", "unbounded")


def fit(data: str, flags: FitFlags, model_flags: ModelFlags, file_flags: FileFlags) -> str:
    """Returns how the work stopped, in the words of `Run.stop`."""
    stated, given = stated_loss(flags.task, model_flags.loss, flags.exposure is not None), model_flags.given()
    check_flags(flags, given, stated)
    check_outputs({"--out": flags.out, "--report": flags.report, "--summary": flags.summary}, data)
    separator_for("--summary", flags.summary)
    with ExitStack() as stack:
        status = stack.enter_context(Status())
        compiling.before_compiling.append(announce := _announcer())
        stack.callback(compiling.before_compiling.remove, announce)
        status.show(f"Reading {data}")
        with loading_compiler(data):
            sheet = stack.enter_context(files.read(data, _file_options(flags, file_flags)))
        show_findings(sheet.findings)
        rows, left_out = usable(_assign_roles(sheet, flags))
        rows, loss, doubts = choose_loss(rows, stated)
        found = [*left_out, *doubts, *_order_findings(rows, flags)]
        show_findings(found)
        plan = holdout.plan_by_order(rows, flags.holdout) if flags.holdout_by else None
        given |= {"loss": loss, "categories": _categories(rows, flags)}
        job = Job(rows, flags, options_for(rows, flags.model, given), status)
        model, stop = _fit_and_score(job, plan)
        later = list(model.run.findings)
        model.run.findings[:0] = [*sheet.findings, *found]
        written = _save(model, flags.out)
        summary = _summarise(job, model) if stop != "interrupted" else None
        written += _write_extras(job, model, summary)
    try:
        if flags.json:
            show_json(results.as_json(model))
        else:
            results.show_model(model, summary, flags.robust)
    finally:
        show_findings(later)
        for message in written:
            note(message)
    return stop


def _announcer() -> Callable[[], None]:
    return cache(lambda: note("Compiling the inner loops for this machine. It takes some seconds, once."))


def _named(flags: FitFlags) -> dict[str, str]:
    named = {TARGET: flags.target, WEIGHT: flags.weight, EXPOSURE: flags.exposure, ORDER: flags.holdout_by}
    return {role: name for role, name in named.items() if name is not None}


def _file_options(flags: FitFlags, file_flags: FileFlags) -> files.Options:
    return files.Options(
        **file_flags.given(),
        categories=tuple(flags.category or ()),
        dropped=tuple(flags.drop or ()),
        needed=tuple(_named(flags).values()),
    )


def _assign_roles(sheet: files.Sheet, flags: FitFlags) -> Rows:
    names = sheet.names
    if sheet.matrix is not None:
        if _named(flags).keys() - {TARGET} or flags.scheduler:
            raise InputError(
                "A svmlight file cannot go with --weight, --exposure, --holdout-by or --scheduler."
            )
        return Rows.of(sheet, [], {TARGET: names[0]})
    if flags.target is None:
        raise InputError(f"Name the column to predict with --target. The columns are {listing(names, 20)}.")
    roles = {role: files.find_column(name, names) for role, name in _named(flags).items()}
    for role in (WEIGHT, EXPOSURE):
        if roles.get(role) == roles[TARGET]:
            raise InputError(f"--target and --{role.strip()} both name {roles[TARGET]!r}.")
    if roles[TARGET] in sheet.dropped:
        raise InputError(f"--target and --drop both name {roles[TARGET]!r}.")
    others = {*sheet.dropped, *(name for role, name in roles.items() if role != ORDER)}
    features = [name for name in names if name not in others]
    if not features:
        raise InputError(f"There is no column left to predict {roles[TARGET]!r} from.")
    return Rows.of(sheet, features, roles)


def _categories(rows: Rows, flags: FitFlags) -> list[str] | None:
    """The features that --category names. They are used even if no two rows share a label."""
    if rows.sheet.matrix is not None:
        return None
    names, features = list({*rows.sheet.names, *rows.sheet.dropped}), rows.frame.collect_schema()
    named = [files.find_column(name, names) for name in flags.category or ()]
    return [name for name in named if name in features] or None


def _order_findings(rows: Rows, flags: FitFlags) -> list[Finding]:
    top = rows.sheet.frame.head(ORDER_ROWS)
    found = files.row_number_findings(top, [*rows.roles.values(), *rows.sheet.dropped])
    if flags.holdout != 0 and not flags.holdout_by:
        found |= dict(list(files.date_order_findings(top).items())[:1])
    return list(found.values())


def _fit_and_score(job: Job, plan: holdout.Plan | None) -> tuple[Model, str]:
    """The model comes first, so that Ctrl-C during the scoring costs only the scores."""
    rows, total = job.rows, job.rows.count()
    model = job.fit_all()
    stop, held_out = str(model.run.stop), None
    model.origin = _origin(rows, total, model)
    if job.flags.holdout != 0 and stop not in (*FAILED, "interrupted"):
        seed: Any = job.options.random_state or 0
        try:
            held_out = _score(
                job, plan or holdout.plan_at_random(rows, total, model, job.flags.holdout, seed), model
            )
        except InputError as error:
            model.run.findings.append(Finding("not_scored", f"No held-out score could be had. {error}"))
        except KeyboardInterrupt:
            model.run.findings.append(
                Finding("not_scored", "The scoring was interrupted. The model is whole.")
            )
            stop = "interrupted"
    job.encoded = None
    model.origin["held_out"] = held_out and strict(asdict(held_out))
    return model, stop


def _origin(rows: Rows, total: int, model: Model) -> dict[str, Any]:
    """What later commands need to know. The labels of unused columns, such as names, stay out of the file."""
    roles, sheet = {role.strip(): name for role, name in rows.roles.items() if role != ORDER}, rows.sheet
    unused = {*sheet.dropped, *(model.encoding.names[at] for at in model.encoding.ignored)} - {
        *roles.values()
    }
    return roles | {
        "rows": total,
        "dropped": sheet.dropped,
        "spellings": {name: each for name, each in sheet.spellings.items() if name not in unused},
        "guess": asdict(Guess.of(rows, model.classes is not None)),
    }


def _score(job: Job, plan: holdout.Plan, final: Model) -> holdout.HeldOut:
    def fit_fold(held: pl.Expr, fold: int) -> Model:
        folds = len(plan.folds)
        stage = f"Scoring, fold {fold + 1} of {folds}" if folds > 1 else "Scoring"
        model = job.fit_without(held, stage, fold / folds if folds > 1 else -1.0)
        if model.run.stop == "interrupted":
            raise KeyboardInterrupt
        if model.run.stop in FAILED:
            raise InputError("Without the held-out rows, the descent diverged or found no bottom.")
        return model

    return holdout.score(job.rows, plan, final, fit_fold)


def _save(model: Model, path: str | None) -> list[str]:
    if path is None:
        return []
    if model.run.stop in FAILED:
        return [f"The model was not written to {path!r}, since the descent failed."]
    if model.run.stop == "interrupted" and Path(path).is_file():
        return [f"{path!r} was left as it is: an unfinished model replaces no file."]
    model.save(path)
    return [f"Wrote the model to {path!r}."]


def _summarise(job: Job, model: Any) -> pl.DataFrame | None:
    """Standard errors hold at the bottom, and without class weights. Other fits get them only on request."""
    flags, hold = job.flags, model.run.converged and job.options.class_weight is None
    shown = hold and not flags.json and results.is_readable(model)
    if model.kind != "linear" or model.run.stop in FAILED or not (shown or flags.summary):
        return None
    if not hold:
        note("The standard errors assume a finished descent and no class weights.", "Warning")
    job.status.show("Working out the standard errors")
    with job.rows.arguments(flags.scheduler) as arguments:
        return model.summary(*arguments, robust=flags.robust)


def _write_extras(job: Job, model: Any, summary: pl.DataFrame | None) -> list[str]:
    flags, written = job.flags, []
    if flags.summary and summary is not None:
        with replacing(flags.summary) as draft, draft.open("wb") as file:
            inert(summary).write_csv(file, separator=separator_for("--summary", flags.summary))
        written.append(f"Wrote the summary to {flags.summary!r}.")
    if flags.report:
        job.status.show("Drawing the report")
        rows = job.rows.sample(REPORT_CELLS // len(model.encoding.names)) if job.rows.is_lazy else job.rows
        with rows.arguments() as arguments:
            model.report(flags.report, *arguments)
        written.append(f"Wrote the report to {flags.report!r}.")
    return written
