"""Header detection: where a table starts in a file, and which row names its columns.

The lower rows show which columns hold values (numbers or dates). A header has words in those columns.
"""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median, median_high

from downslope.descent.run import Finding
from downslope.errors import InputError
from downslope.tables.files.names import NO_HEADER, fold, name_columns
from downslope.tables.files.options import Options
from downslope.tables.files.structure import comments
from downslope.tables.files.values import dates, numbers
from downslope.tables.files.values.labels import is_missing
from downslope.words import count, listing

# How much of a file is looked at. More rows find a table under a longer preamble, and cost start-up time.
HEAD_ROWS = 100
_SAMPLE_COLUMNS = 40
_SAMPLE_ROWS = 12

Row = list[str]


@dataclass(frozen=True)
class Layout:
    header: Row  # Empty cells when there is no header.
    names: list[str]
    start: int  # The number of rows above the first row of data.
    value_columns: list[int]  # The positions of the first few columns of numbers or dates.
    findings: list[Finding]
    comments: frozenset[int] = frozenset()  # Their positions among the first rows.

    @property
    def headed(self) -> bool:
        return any(self.header)


def is_value(cell: str) -> bool:
    return numbers.looks_numeric(cell) or bool(dates.DATE.fullmatch(cell))


def find_layout(head: list[Row], options: Options) -> Layout:
    skipped = options.skip_rows or 0
    rows = [[cell.strip() for cell in row] if at >= skipped else [] for at, row in enumerate(head)]
    if not any(map(any, rows)):
        raise InputError("The file is empty." if not skipped else "--skip-rows leaves no rows.")
    if not any(map(comments.is_marked, rows)):
        return _find_table(rows, options)
    bare = _without_comments(rows, options)
    layout = _find_table(bare, options)
    gone = [at for at, row in enumerate(rows) if row and not bare[at]]
    above = _skipped("of comments above the table", [rows[at] for at in gone if at < layout.start])
    return replace(layout, findings=above + layout.findings, comments=frozenset(gone))


def _without_comments(rows: list[Row], options: Options) -> list[Row]:
    """Comments become empty rows. Where the table has no other header, one of them may be that."""
    plain = [row for row in rows if any(row) and not comments.is_marked(row)]
    body = plain[len(plain) // 2 :] or [row for row in rows if any(row)][-1:]
    width, value_columns = median_high(map(len, body)), _find_value_columns(body)
    found = set(comments.comments_among(rows, width, value_columns))
    bare = [[] if at in found else row for at, row in enumerate(rows)]
    if not any(map(any, bare)):
        raise InputError("The file has only comments: every row starts with #.")
    is_first = (
        (lambda row: _is_data(row, value_columns))
        if value_columns
        else (lambda row: 2 * _filled(row) > width)
    )
    first = next((at for at, row in enumerate(bare) if is_first(row)), 0)
    if options.header is False:
        return bare
    is_headed = any(_filled(row) >= max(width - 1, width / 2 + 0.5) for row in bare[:first])
    headers = {}
    for at in range(first):
        names = comments.is_marked(rows[at]) and comments.as_header(rows[at], width)
        if not names and _heads_row_numbers(rows[at], bare[first:], width, options):
            names = rows[at][0].split()
        if names and _may_be_header(names, value_columns, options) and (not is_headed or names[0][:1] == "#"):
            headers[at] = names
    if headers:
        at = max(headers, key=lambda at: (_names_needed(headers[at], options), at))
        bare[at] = headers[at]
    return bare


def _heads_row_numbers(row: Row, below: list[Row], width: int, options: Options) -> bool:
    """Whether "# x y" names three columns that spaces separate. Else it would be a comment of two words."""
    names = row[0].split() if len(row) == 1 else []
    if len(names) != width or names[0] != "#" or not _names_needed(names, options):
        return False
    return [other[0] for other in below if other][:3] in (["0", "1", "2"], ["1", "2", "3"])


def _may_be_header(names: Row, value_columns: dict[int, bool], options: Options) -> bool:
    """Whether a comment's words are names, and not a sentence that has as many words by chance."""
    if _names_needed(names, options):
        return True
    words, values = _words_and_values(names, value_columns)
    if names[0][:1] == "#":
        return words > values or not value_columns
    is_sentence = names[0].endswith(":") or names[-1].endswith((".", ":")) or len(set(names)) < len(names)
    return words > values and not is_sentence and not _asks_by_position(options)


def _asks_by_position(options: Options) -> bool:
    return bool(options.needed) and all(name.isdecimal() for name in options.needed)


def _find_table(rows: list[Row], options: Options) -> Layout:
    used = [at for at, row in enumerate(rows) if any(row)]
    body = [rows[at] for at in used[len(used) // 2 :]]
    value_columns = _find_value_columns(body)
    usual = median(_filled(row) for row in body)
    wide = [at for at in used if _filled(rows[at]) > usual / 2 or _is_index_header(rows[at])]
    if options.skip_rows is not None:
        wide = sorted({used[0], *wide})
    top = _top_row(rows, wide, value_columns, options)
    below = [rows[at] for at in used if at > top]
    headed = (
        options.header if options.header is not None else _is_header(rows[top], below, value_columns, options)
    )
    if not headed:  # Rows of data may be mostly empty, like a title, but they have values.
        top = next(at for at in used if at == top or _is_data(rows[at], value_columns))
    findings = _skipped("above the table", [rows[at] for at in used if at < top])
    if not headed:
        header = [""] * max(int(median(map(len, body))), len(rows[top]))
        if options.header is None:
            findings.append(Finding("no_header", NO_HEADER))
        return Layout(header, name_columns(header)[0], top, list(value_columns), findings)
    start = top + 1
    if len(below) > 1 and _holds_units(below[0], value_columns):
        findings += _skipped("under the header", below[:1])
        start = used[used.index(top) + 1] + 1
    names, renamed = name_columns(rows[top])
    return Layout(rows[top], names, start, list(value_columns), findings + renamed)


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _is_index_header(row: Row) -> bool:
    """The header of one column beside an index that has no name."""
    return len(row) == 2 and not row[0]


def _find_value_columns(body: list[Row]) -> dict[int, bool]:
    """The columns that are mostly numbers or dates, and whether their cells have letters (units, months)."""
    value_columns = {}
    rows = body[:: -(-len(body) // _SAMPLE_ROWS)]
    for position in range(min(max(map(len, rows)), _SAMPLE_COLUMNS)):
        cells = [row[position] for row in rows if position < len(row) and not is_missing(row[position])]
        values = [cell for cell in cells if is_value(cell)]
        if 2 * len(values) > len(cells):
            value_columns[position] = any(map(_has_letters, values))
    return value_columns


def _has_letters(cell: str) -> bool:
    return bool(re.search(r"[^\W\d_eE]", cell))


def _words_and_values(row: Row, value_columns: dict[int, bool]) -> tuple[int, int]:
    """How many of a row's cells are words, and how many are values, in the columns that hold values."""
    cells = [
        (row[at], value_columns[at]) for at in value_columns if at < len(row) and not is_missing(row[at])
    ]
    values = sum(is_value(cell) and (lettered or not _has_letters(cell)) for cell, lettered in cells)
    return len(cells) - values, values


def _is_data(row: Row, value_columns: dict[int, bool]) -> bool:
    words, values = _words_and_values(row, value_columns)
    return values > 0 and not words and len(row) > max(value_columns)


def _top_row(rows: list[Row], wide: list[int], value_columns: dict[int, bool], options: Options) -> int:
    """The header, or else the first row of data. Of the `wide` rows above the values, it has most names."""
    if options.skip_rows is not None or options.header is False:
        return wide[0]
    named = [at for at in wide if _names_needed(rows[at], options)]
    wordy: list[int] = []
    run = 0
    for at in wide:
        words, values = _words_and_values(rows[at], value_columns)
        # Details of an export ("Date, 2024-05-01") can pass for data, but they soon end at an empty row.
        run = 0 if words > values else run * any(rows[at - 1]) + 1
        if words > values:
            wordy.append(at)
        if run >= (2 if wordy else 8) and (not wordy or _filled(rows[at]) <= len(rows[wordy[-1]])):
            break
    wordy = [at for at in wordy if at != wide[-1] and _filled(rows[at]) >= _filled(rows[wide[0]]) - 1]
    if not value_columns:
        wordy = [at for at in wide[:2] if at == wide[0] or len(rows[at]) > _filled(rows[wide[0]]) + 1]

    def score(at: int) -> tuple[int, bool]:
        return len(set(rows[at]) - {""}), at > 0 and not any(rows[at - 1])

    return max(named or wordy or wide[:1], key=score)


def _names_needed(row: Row, options: Options) -> bool:
    """Whether the row has all the names that were asked for, and those cannot be positions."""
    if all(name.isdecimal() and int(name) < len(row) for name in options.needed):
        return False
    if fold(options.needed[0]) not in fold(" ".join(row)):  # This spares a long row of data the rest.
        return False
    return set(map(fold, options.needed)) <= set(map(fold, row))


def _is_header(row: Row, below: list[Row], value_columns: dict[int, bool], options: Options) -> bool:
    words, values = _words_and_values(row, value_columns)
    if _names_needed(row, options) or words > values:
        return True
    if below and _counts_up(row, value_columns) and not _counts_up(below[0], value_columns):
        return True
    others = [other for other in below if other != row]
    recurs = any(cell and other[at : at + 1] == [cell] for at, cell in enumerate(row) for other in others)
    if _asks_by_position(options) or (values and not words):
        return False
    if not values and not recurs:
        return True
    raise InputError(
        f"The first row ({listing(row, 4)}) could be column names or data. "
        "Say which with --header or --no-header."
    )


def _counts_up(row: Row, value_columns: dict[int, bool]) -> bool:
    """Names such as 2019, 2020, 2021, or the 0, 1, 2 that pandas gives to an array's columns."""
    cells = [int(row[at]) for at in value_columns if at < len(row) and row[at].isdecimal()]
    enough = len(cells) >= max(3, len(value_columns) - 1) or row == ["0", "1"]
    return enough and all(later == earlier + 1 for earlier, later in pairwise(cells))


def _holds_units(row: Row, value_columns: dict[int, bool]) -> bool:
    """Whether the row under the header has units, or is a ruled line."""
    if all(re.fullmatch("(:?[-=]{3,}:?)?", cell) for cell in row):
        return True
    if any(re.match(r"[<>≤≥] ?[\d.]", cell) for cell in row):  # Readings past an instrument's limit.
        return False
    words, values = _words_and_values(row, value_columns)
    alone = sum(not is_missing(cell) for cell in row) == words or any(cell[:1] in ("(", "[") for cell in row)
    return not values and (words > 1 or (words == 1 and len(row) > 1 and (alone or len(value_columns) > 2)))


def _skipped(where: str, rows: list[Row]) -> list[Finding]:
    if not rows:
        return []
    texts = [" ".join(filter(None, row))[:60] for row in rows]
    return [Finding("skipped_rows", f"Left out {count(len(rows), 'row')} {where}: {listing(texts, 3)}.")]
