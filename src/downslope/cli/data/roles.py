"""What `fit` makes of each column: the target, a weight, a feature or nothing."""

from downslope.cli.data import formulas
from downslope.cli.data.rows import CLUSTERS, EXPOSURE, GROUP, LABELS, ORDER, TARGET, WEIGHT, Rows
from downslope.cli.flags import FileFlags, FitFlags
from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.tables import files
from downslope.tables.formula.parsing import parse
from downslope.tables.formula.terms import Formula
from downslope.words import listing

ORDER_ROWS = 1_000_000  # These show whether a table is in order. More cost time.


def _named(flags: FitFlags) -> dict[str, str]:
    named = {TARGET: flags.target, WEIGHT: flags.weight, EXPOSURE: flags.exposure, ORDER: flags.holdout_by}
    named |= {GROUP: flags.group, **dict(zip(CLUSTERS, flags.cluster or (), strict=False))}
    return {role: name for role, name in named.items() if name is not None}


def file_options(flags: FitFlags, file_flags: FileFlags, formula: Formula | None) -> files.Options:
    named = filter(None, (flags.group, *(flags.cluster or ())))
    labels = [name for name in named if name not in formulas.columns_used(formula)]
    options = files.Options(
        **file_flags.given(),
        categories=(*(flags.category or ()), *labels),
        dropped=tuple(flags.drop or ()),
        target=flags.target,
        needed=tuple(_named(flags).values()),
    )
    return formulas.file_options(options, formula)


def assign_roles(parsed: files.ParsedFile, flags: FitFlags, formula: Formula | None) -> Rows:
    names = parsed.names
    if parsed.matrix is not None:
        if _named(flags).keys() - {TARGET} or flags.scheduler or formula:
            raise InputError(
                "A svmlight file cannot go with --formula, --weight, --exposure, --holdout-by, --group, "
                "--cluster or --scheduler."
            )
        return Rows.of(parsed, [], {TARGET: names[0]})
    if flags.target is None:
        raise InputError(f"Name the column to predict with --target. The columns are {listing(names, 20)}.")
    roles = {role: files.find_column(name, names) for role, name in _named(flags).items()}
    for role in (WEIGHT, EXPOSURE, *LABELS):
        if roles.get(role) == roles[TARGET]:
            raise InputError(f"--target and --{role.split()[-1]} both name {roles[TARGET]!r}.")
    if roles[TARGET] in parsed.dropped:
        raise InputError(f"--target and --drop both name {roles[TARGET]!r}.")
    categories = {files.find_column(name, [*{*names, *parsed.dropped}]) for name in flags.category or ()}
    also_features = {ORDER, *(role for role in LABELS if roles.get(role) in categories)}
    others = {*parsed.dropped, *(name for role, name in roles.items() if role not in also_features)}
    used = set(formula.named if formula else ())
    features = [name for name in names if name not in others or name in used]
    if not features and formula is None:
        raise InputError(f"There is no column left to predict {roles[TARGET]!r} from.")
    if formula:
        parse(formula.text, names)  # It points out a name in another letter case.
    return formulas.with_left_side(Rows.of(parsed, features, roles), formula.target if formula else None)


def named_categories(rows: Rows, flags: FitFlags) -> list[str] | None:
    """The features that --category names. They are used even if no two rows share a label."""
    if rows.parsed.matrix is not None:
        return None
    names, features = list({*rows.parsed.names, *rows.parsed.dropped}), rows.frame.collect_schema()
    named = [files.find_column(name, names) for name in flags.category or ()]
    return [name for name in named if name in features] or None


def order_findings(rows: Rows, flags: FitFlags) -> list[Finding]:
    top = rows.parsed.frame.head(ORDER_ROWS)
    found = files.row_number_findings(top, [*rows.roles.values(), *rows.parsed.dropped])
    if flags.holdout != 0 and not (flags.holdout_by or flags.group):
        found |= dict(list(files.date_order_findings(top).items())[:1])
    return list(found.values())
