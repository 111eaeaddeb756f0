"""Keeping encoded rows in step with an encoding that changes, as it does when new levels arrive."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from downslope.tables.block import Block
from downslope.tables.cells import Labels, Numbers, label_text
from downslope.tables.encoding import Encoding, Level
from downslope.tables.inputs import Inputs
from downslope.tables.iso_dates import read_dates
from downslope.tables.schema_inference import TableProfile, Tally, category_positions, ordered_levels


def widen(encoding: Encoding | None, inputs: Inputs, categories: Iterable[Any] | None) -> Encoding:
    """An encoding that also knows the levels in `inputs`; the same one if it already does.

    No column is newly ignored: in a few rows, one with many levels looks just like an identifier.
    """
    if encoding is None:
        profile = TableProfile.take(inputs, categories)
        declared, profile.codes = frozenset(profile.codes), set(profile.tallies)
        return replace(profile.encoding()[0], declared=declared)
    where, levels = encoding.locate(inputs), dict(encoding.levels)
    for position, known in encoding.levels.items():
        labels = encoding.labels(position, inputs.cells(where[position]))
        found: set[Level] = {
            None if code < 0 else label_text(labels.distinct[code]) for code in np.unique(labels.codes)
        }
        if not found.issubset(known):
            levels[position] = ordered_levels(found.union(known))
    return encoding if levels == encoding.levels else replace(encoding, levels=levels)


def retype_empty_columns(
    encoding: Encoding, blocks: list[Block], inputs: Inputs
) -> tuple[Encoding, list[Block]]:
    """A column that was empty so far was taken for numbers. Retype it if `inputs` shows text or dates."""
    where, unknown = encoding.locate(inputs), set(inputs.unknown)
    for position in encoding.number_positions if unknown else ():
        if where[position] not in unknown or position in encoding.dates:
            continue
        cells, column = inputs.cells(where[position]), encoding.number_positions.index(position)
        is_other = len(cells.distinct) if isinstance(cells, Labels) else cells.are_dates
        if not is_other or not all(np.isnan(block.dense[:, column]).all() for block in blocks):
            continue
        is_declared = isinstance(cells, Labels) and cells.declared
        if isinstance(cells, Numbers) or (not is_declared and isinstance(read_dates(cells), Numbers)):
            encoding = replace(encoding, dates=encoding.dates | {position})
            continue
        old, levels = encoding, dict(sorted({**encoding.levels, position: [None]}.items()))
        declared = encoding.declared | {position} if is_declared else encoding.declared
        encoding, place = replace(encoding, levels=levels, declared=declared), list(levels).index(position)
        blocks = [
            replace(
                block,
                numbers=np.delete(block.dense, column, axis=1),
                codes=np.insert(block.codes, place, encoding.slot_starts[place], axis=1),
            )
            for block in (recode(block, old, encoding) for block in blocks)
        ]
    return encoding, blocks


def slot_map(old: Encoding, new: Encoding) -> np.ndarray:
    """The slot in `new` of each slot in `old`; that of unseen levels where `new` lacks the level."""
    slots = np.zeros(old.slot_starts[-1], np.int32)
    tables = dict(zip(new.levels, zip(new.level_slots, new.slot_starts[1:], strict=True), strict=True))
    for (position, levels), start in zip(old.levels.items(), old.slot_starts, strict=False):
        known, end = tables.get(position, ({}, 1))
        slots[start : start + len(levels) + 1] = [*(known.get(level, end - 1) for level in levels), end - 1]
    return slots


def recode(block: Block, old: Encoding, new: Encoding) -> Block:
    """The same rows under `new`, which may have other levels, or ignore some of the categories."""
    kept = [at for at, position in enumerate(old.levels) if position in new.levels]
    codes = np.ascontiguousarray(slot_map(old, new)[block.codes[:, kept]])
    return replace(block, codes=codes, slots=new.slot_starts[-1])


def profile_of(block: Block, encoding: Encoding, categories: Iterable[Any] | None) -> TableProfile:
    """The profile of rows that are already encoded."""
    rows = np.bincount(block.codes.ravel(), minlength=block.slots).tolist()
    tallies: dict[int, Tally] = {
        position: Counter(
            {level: rows[slot] for level, slot in slots.items() if level is not None and rows[slot]}
        )
        for position, slots in zip(encoding.levels, encoding.level_slots, strict=True)
    }
    codes = category_positions(encoding.names, categories) | encoding.declared
    orders = {position: [base] for position, base in encoding.bases.items()}
    names, dates = encoding.names, set(encoding.dates)
    return TableProfile(names, encoding.named, codes, len(block), tallies, dates, orders=orders)
