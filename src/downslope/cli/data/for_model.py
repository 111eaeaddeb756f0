"""Reading a file for `predict` or `evaluate`, with the columns and the spellings of a saved model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from downslope.cli.data.formulas import with_left_side
from downslope.cli.data.rows import BY, EXPOSURE, TARGET, WEIGHT, Rows
from downslope.cli.flags import FileFlags
from downslope.cli.output.terminal import show_findings
from downslope.errors import InputError, MissingColumnError
from downslope.models.model import Model
from downslope.models.storage import load_model
from downslope.tables import files
from downslope.tables.cells import label_text
from downslope.tables.files.sources import TABLE_NAME
from downslope.words import count, listing

_REMEDIES = {
    TARGET: "If the true values have another name here, give --target.",
    WEIGHT: "Name the weights with --weight, or give --no-weight.",
    BY: "--by names the column whose groups are scored.",
    EXPOSURE: "The model needs an exposure: name its column with --exposure.",
}


def open_model(path: str) -> Model:
    try:
        return load_model(path)
    except InputError:
        if TABLE_NAME.search(path):
            raise InputError(
                f"{path!r} is not a downslope model. Name the model first, then the data."
            ) from None
        raise


def exposure_role(model: Model, given: str | None) -> dict[str, str]:
    if not model.needs_offset:
        if given is not None:
            raise InputError("The model was fitted without an exposure, so leave out --exposure.")
        return {}
    if not model.loss.link.multiplies:
        raise InputError("The model was fitted with an offset that is no exposure. Use it from Python.")
    if not (name := given or model.origin.get("exposure")):
        raise InputError("The model needs an exposure. Name its column with --exposure.")
    return {EXPOSURE: name}


@contextmanager
def read_for(
    model: Model, data: str, flags: FileFlags, roles: dict[str, str], kept: Sequence[str] = ()
) -> Iterator[Rows]:
    """A model that was fitted to an array has no names, so it takes the other columns in their order."""
    encoding, spellings = model.encoding.source, _spellings(model, roles)
    features = (
        [name for name, kind in encoding.kinds().items() if kind != "ignored"] if encoding.named else []
    )
    target = model.encoding.target
    features += (
        [name for name in target.columns[1:] if name not in features] if target and TARGET in roles else []
    )
    if spellings is None:  # The file would be read as for a new fit, but Python's took codes as numbers.
        flags = replace(flags, keep_codes=True)
    options = files.Options(
        **flags.given(),
        needed=(*features, *roles.values()),
        target=roles.get(TARGET) if model.classes is None else None,
        kept=tuple(kept),
    )
    try:
        parsed = files.read(data, options, spellings)
    except MissingColumnError as error:
        lacking = [role for role, name in roles.items() if name == error.column]
        raise InputError(" ".join([str(error), *(_REMEDIES[role] for role in lacking)])) from None
    with parsed:
        show_findings([*parsed.findings, *(target.findings() if target else ())])
        if parsed.matrix is not None:
            if BY in roles:
                raise InputError("A svmlight file has no named columns, so it cannot go with --by.")
            parsed.matrix.resize((parsed.rows, len(encoding.names)))
            yield Rows.of(parsed, [], {TARGET: parsed.names[0]} if TARGET in roles else {})
            return
        roles = {role: files.find_column(name, parsed.names) for role, name in roles.items()}
        if not encoding.named:
            features = _by_position(parsed, roles, len(encoding.names))
        yield with_left_side(Rows.of(parsed, features, roles), target if TARGET in roles else None)


def _spellings(model: Model, roles: dict[str, str]) -> dict[str, Any] | None:
    """Those of the fit. Of a model from Python, only the kinds and the labels are known."""
    encoding = model.encoding.source
    if "spellings" in model.origin:
        fitted = model.origin["spellings"]
        renamed = {name: fitted.get(model.origin.get(role.strip())) for role, name in roles.items()}
        return {name: each for name, each in renamed.items() if each} | fitted
    if not encoding.named:
        return None
    numbers = {
        encoding.names[at]: "date" if at in encoding.dates else "number" for at in encoding.number_positions
    }
    labels = {name: list(filter(None, levels)) for name, levels in encoding.levels_by_name.items()}
    if TARGET in roles and model.classes is not None and model.classes.dtype.kind in "OU":
        labels[roles[TARGET]] = list(map(label_text, model.classes))
    kinds = {"number": {"kind": "number", "any_unit": True}, "date": {"kind": "date"}}
    return {name: {"kind": "label", "labels": each, "keep_case": True} for name, each in labels.items()} | {
        name: kinds[kind] for name, kind in numbers.items()
    }


def _by_position(parsed: files.ParsedFile, roles: dict[str, str], width: int) -> list[str]:
    features = [name for name in parsed.names if name not in roles.values()]
    if len(features) != width and BY in roles:  # It may be a feature too.
        return _by_position(parsed, {role: name for role, name in roles.items() if role != BY}, width)
    if len(features) != width and parsed.kept is not None:
        features = [name for name in features if name not in parsed.kept.collect_schema()]
    if len(features) != width:
        raise InputError(
            f"The model was fitted to {count(width, 'column')} without names, so it needs just those, in "
            f"order. The file has {listing(features)}."
        )
    return features
