"""`downslope evaluate`: a saved model's scores on a file, beside a baseline's, and where it is wrong."""

from downslope.cli.data.for_model import exposure_role, open_model, read_for
from downslope.cli.data.groups import Grouping
from downslope.cli.data.rows import BY, EXPOSURE, OFFSET, TARGET, WEIGHT, Rows
from downslope.cli.data.unseen_levels import ChunkEncoder
from downslope.cli.data.usable_rows import usable_rows
from downslope.cli.fitting.scoring import Guess, Scorer
from downslope.cli.flags import FileFlags
from downslope.cli.output.results import findings_json, show_listing, show_quality, task_of
from downslope.cli.output.terminal import Status, show_findings, show_json
from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.models.account.quality import groups_listing
from downslope.models.losses import log_loss
from downslope.models.model import Model
from downslope.tables.cells import label_text
from downslope.tables.targets import MOST_CLASSES
from downslope.words import count, listing


def evaluate(
    path: str,
    data: str,
    flags: FileFlags,
    target: str | None,
    weight: str | None,
    exposure: str | None,
    by: str | None,
    as_json: bool,
) -> None:
    """A column that is None is the one of the fit. An empty `weight` means none."""
    model = open_model(path)
    left_side = model.encoding.target
    if not (target := target or (left_side.columns[0] if left_side else model.origin.get("target"))):
        raise InputError("The model was saved from Python, so name the column of true values with --target.")
    weight = model.origin.get("weight") if weight is None else weight
    roles = {TARGET: target} | ({WEIGHT: weight} if weight else {}) | exposure_role(model, exposure)
    roles |= {} if by is None else {BY: by}
    with Status() as status:
        status.show(f"Reading {data}")
        with read_for(model, data, flags, roles) as rows:
            target = rows.roles[TARGET] if left_side else target
            rows, findings = usable_rows(rows)
            rows = rows.as_rates() if model.loss.has_dispersion else rows
            is_category = model.encoding.kinds().get(rows.roles[BY]) == "category" if by else False
            grouping = None if by is None else Grouping.of(rows, is_category)
            scorer, found = _score(model, rows, grouping, status)
    findings += found
    show_findings(findings)
    quality = scorer.whole.quality(f"{count(scorer.rows, 'row')} of {data!r}{rows.per_unit}")
    names = grouping.names if grouping else []
    groups = [
        (names[at], each.quality("", whole=scorer.whole)) for at, each in sorted(scorer.by_group.items())
    ]
    if as_json:
        result = {"task": task_of(model), "target": target, "rows": scorer.rows, "scores": quality.scores}
        result |= {"baseline": quality.baseline, "standing": quality.standing(scorer.loss)}
        result |= {"calibration": quality.bins}
        if grouping:
            result["by"] = rows.roles[BY]
            result["groups"] = [
                {"group": name, **dict(*each.bins), "scores": each.scores, "baseline": each.baseline}
                for name, each in groups
            ]
        show_json(result | {"findings": findings_json(rows.parsed.findings + findings)})
        return
    show_quality(quality, scorer.loss, model.classes)
    per_unit = f", for each unit of {rows.roles[EXPOSURE]!r}" if EXPOSURE in rows.roles else ""
    if grouping:
        show_listing(groups_listing(rows.roles[BY], groups, scorer.loss, per_unit))
    elif len(quality.bins) > 1:
        show_listing(quality.bins_listing(scorer.loss, per_unit))


def _score(
    model: Model, rows: Rows, grouping: Grouping | None, status: Status
) -> tuple[Scorer, list[Finding]]:
    findings = []
    if model.classes is None:
        rows = rows.with_numbers(TARGET, "")
    here, encoder = Guess.of(rows, model.loss), ChunkEncoder(model)
    guess = Guess(**model.origin["guess"]) if "guess" in model.origin else here
    scorer = Scorer(model.loss, [])
    if model.classes is not None:
        known = list(map(label_text, model.classes))
        new = sorted(here.shares.keys() - set(known))
        scorer = Scorer(log_loss(len(known + new)), known + new)
        if new:
            findings.append(_new_classes(rows, known, new, all_new=len(new) == len(here.shares)))
    for chunk in rows.chunks(scorer.loss.outputs):
        groups = grouping.positions(chunk) if grouping else None
        scorer.add(chunk, guess, model, encoder.encode(chunk, chunk.column(OFFSET)), groups)
        status.show(f"Scored {count(scorer.rows, 'row')}", scorer.rows / here.rows)
    return scorer, findings + encoder.findings()


def _new_classes(rows: Rows, known: list[str], new: list[str], all_new: bool) -> Finding:
    message = f"{rows.title(TARGET)} has {listing(new)}, which the fit never saw."
    if all_new or len(new) > MOST_CLASSES:
        raise InputError(f"{message} Its classes are {listing(known)}.")
    return Finding("unseen_classes", f"{message} Those rows count as missed.", fault=True)
