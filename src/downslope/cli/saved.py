"""A later file, read as a saved model needs it."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from downslope.cli.flags import FileFlags
from downslope.cli.rows import EXPOSURE, TARGET, WEIGHT, Rows
from downslope.cli.terminal import show_findings
from downslope.descent.run import DescentWarning, Finding
from downslope.errors import InputError
from downslope.models.model import Model
from downslope.tables import files
from downslope.tables.block import Block
from downslope.tables.cells import label_text
from downslope.tables.files.names import find_columns
from downslope.words import count, listing

EXAMPLES = 6
_REMEDIES = {
    TARGET: "If the true values have another name here, give --target.",
    WEIGHT: "Name the weights with --weight, or give --no-weight.",
    EXPOSURE: "The model needs an exposure: name its column with --exposure.",
}


def exposure_role(model: Model, given: str | None) -> dict[str, str]:
    if not model.needs_offset:
        if given is not None:
            raise InputError("The model was fitted without an exposure, so leave out --exposure.")
        return {}
    if model.loss.link != "log":
        raise InputError("The model was fitted with an offset that is no exposure. Use it from Python.")
    if not (name := given or model.origin.get("exposure")):
        raise InputError("The model needs an exposure. Name its column with --exposure.")
    return {EXPOSURE: name}


@contextmanager
def read_for(
    model: Model, data: str, flags: FileFlags, roles: dict[str, str], kept: Sequence[str] = ()
) -> Iterator[Rows]:
    """A model that was fitted to an array has no names, so it takes the other columns in their order."""
    encoding, spellings = model.encoding, _spellings(model, roles)
    features = (
        [name for at, name in enumerate(encoding.names) if at not in encoding.ignored]
        if encoding.named
        else []
    )
    options = files.Options(**flags.given(), needed=(*features, *roles.values()), kept=tuple(kept))
    try:
        sheet = files.read(data, options, spellings)
        if data != "-" and (numbers := _misread_numbers(model, sheet)):
            with sheet:
                sheet = files.read(data, options, (spellings or {}) | numbers)
    except InputError as error:
        lacking = [role for role, name in roles.items() if f"no column {name!r}" in str(error)]
        raise InputError(" ".join([str(error), *(_REMEDIES[role] for role in lacking)])) from None
    with sheet:
        show_findings(sheet.findings)
        if sheet.matrix is not None:
            sheet.matrix.resize((sheet.rows, len(encoding.names)))
            yield Rows.of(sheet, [], {TARGET: sheet.names[0]} if TARGET in roles else {})
            return
        roles = {role: files.find_column(name, sheet.names) for role, name in roles.items()}
        if not encoding.named:
            features = _by_position(sheet, roles, len(encoding.names))
        yield Rows.of(sheet, features, roles)


def _spellings(model: Model, roles: dict[str, str]) -> dict[str, Any] | None:
    """Those of the fit. Of a model from Python, only the labels are known."""
    encoding = model.encoding
    if "spellings" in model.origin:
        fitted = model.origin["spellings"]
        renamed = {name: fitted.get(model.origin.get(role.strip())) for role, name in roles.items()}
        return {name: each for name, each in renamed.items() if each} | fitted
    if not encoding.named:
        return None
    labels = {encoding.names[at]: list(filter(None, levels)) for at, levels in encoding.levels.items()}
    if TARGET in roles and model.classes is not None and model.classes.dtype.kind in "OU":
        labels[roles[TARGET]] = list(map(label_text, model.classes))
    return {name: {"kind": "label", "labels": each, "keep_case": True} for name, each in labels.items()}


def _misread_numbers(model: Model, sheet: files.Sheet) -> dict[str, Any]:
    """Spellings for the numbers of a model from Python that look like codes or dates, as 01 and 20200325 do.

    They cannot be asked for at once, since the model does not say which of its numbers were booleans.
    """
    encoding = model.encoding
    if "spellings" in model.origin or not encoding.named or sheet.matrix is not None:
        return {}
    numbers = [name for name, kind in encoding.kinds().items() if kind == "number"]
    found = [sheet.spellings[name]["kind"] for name in find_columns(numbers, sheet.names)]
    return {
        name: {"kind": "number"}
        for name, kind in zip(numbers, found, strict=True)
        if kind in ("label", "date")
    }


def _by_position(sheet: files.Sheet, roles: dict[str, str], width: int) -> list[str]:
    features = [name for name in sheet.names if name not in roles.values()]
    if len(features) != width and sheet.kept is not None:
        features = [name for name in features if name not in sheet.kept.collect_schema()]
    if len(features) != width:
        raise InputError(
            f"The model was fitted to {count(width, 'column')} without names, so it needs just those, in "
            f"order. The file has {listing(features)}."
        )
    return features


class Encoder:
    """Encodes chunk after chunk for a model, and keeps one count of the levels that it never saw."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._unseen: Counter[str] = Counter()
        self._examples: dict[str, list[Any]] = {}

    def encode(self, chunk: Rows, offset: Any) -> Block:
        encoding, features = self.model.encoding, chunk.features()
        if not encoding.named:
            return self.model.encode(features, offset=offset)
        if not features.width:  # All of the model's columns were ignored, but the rows still count.
            features = chunk.frame
        with warnings.catch_warnings(action="ignore", category=DescentWarning):
            block = self.model.encode(features, offset=offset)
        for codes, at, end in zip(block.codes.T, encoding.levels, encoding.slot_starts[1:], strict=True):
            name = encoding.names[at]
            if len(new := features[name].gather(np.flatnonzero(codes == end - 1)).drop_nulls()):
                self._unseen[name] += len(new)
                self._examples.setdefault(name, new.unique(maintain_order=True).head(EXAMPLES).to_list())
        return block

    def findings(self) -> list[Finding]:
        return [
            Finding(
                "unseen_levels",
                f"Column {name!r} has {count(rows, 'row')} with a level that the fit never saw, such as "
                f"{listing(self._examples[name])}. Such rows get the column's mean effect.",
                fault=True,
            )
            for name, rows in self._unseen.items()
        ]
