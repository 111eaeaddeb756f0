"""The dialect of delimited text: its separator and quoting, and the repair of irregular files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from downslope.errors import InputError
from downslope.tables.files.storage import Storage
from downslope.tables.files.structure.comments import is_marked
from downslope.tables.files.structure.layout import HEAD_ROWS, Layout, Row, is_value
from downslope.tables.files.values.labels import is_missing

SEPARATORS = "\t;|,"
_HEAD_BLOCK = 2**16
_LONGEST_HEAD = 2**24
_SAMPLE_LINES = 30
_MOST_COMMENTS = 2000  # So many lines that start with # are read on top of the usual head.
_PROSE = re.compile(r"\s*#+(\s|$)")
# Numbers, and after the line's only tab a name, which may have spaces of its own.
_LAST_NAME = re.compile(r'^([^\t"]* [^\t"]*[\d.?] *)\t([^\W\d][^\t"]*)$')
_REMARK = re.compile(r'(?<=[\d.])\s+#\s[^"]*$')
_DECLARED = re.compile(r'"?sep=(.)"?\s*$')


def head_lines(path: Path, skipped: int) -> list[str]:
    """The first lines. Raises UnicodeError unless they are UTF-8."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines: list[str] = []
        size = marked = 0
        while line := file.readline(_LONGEST_HEAD):
            lines.append(line)
            size += len(line)
            marked += marked < _MOST_COMMENTS and size < _LONGEST_HEAD / 16 and is_marked([line])
            enough = len(lines) - marked - skipped >= (
                HEAD_ROWS if size < _HEAD_BLOCK else _SAMPLE_LINES // 2
            )
            if enough or size >= _LONGEST_HEAD:
                break
    if sum(line.count("\0") for line in lines) > size / 4:
        raise UnicodeError  # UTF-16 without a byte-order mark is valid UTF-8, in letter only.
    if lines and re.match(r'\s*(\{\s*("|$)|\[\s*([{[]|$)|<[?!]|<html|<table|%PDF)', lines[0], re.IGNORECASE):
        raise InputError(
            "The file looks like JSON, HTML, XML or PDF. Save the table as CSV, XLSX or Parquet."
        )
    return lines


def split(lines: Iterable[str], separator: str, *, strict: bool = False, quoted: bool = True):  # type: ignore[no-untyped-def]
    """A `csv.reader`, whose type has no public name."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_HEAD))
    lines = map(_evenly_spaced, lines) if separator == " " else _with_quotes_closed(lines)
    quote = '"' if quoted else None
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict, quotechar=quote)


def _evenly_spaced(line: str) -> str:
    """Between aligned columns a tab is one more space. A comment stays one cell, or goes if it ends a row."""
    if "#" in line:
        if _PROSE.match(line):
            return '"{}"\n'.format(line.strip().replace('"', '""'))
        line = _REMARK.sub("", line)
    if "\t" in line:
        line = _LAST_NAME.sub(r'\1 "\2"', line.strip()).replace("\t", " ")
    return line.strip() + "\n"


def _with_quotes_closed(lines: Iterable[str]) -> Iterator[str]:
    """A quote that a comment leaves open would swallow the rows below."""
    in_cell = False
    for line in lines:
        if '"' in line and line.count('"') % 2:
            if not in_cell and _PROSE.match(line):
                line = line.replace('"', "")
            else:
                in_cell = not in_cell
        yield line


def find_separator(lines: list[str]) -> str:
    """The separator that splits the lines most evenly and cleanly.

    `csv.Sniffer` is no use here: a title, or decimal commas between semicolons, makes it fail or guess wrong.
    """
    if lines and (declared := _DECLARED.match(lines[0])) and declared[1].isascii():
        return declared[1]
    plain = [line for line in lines if line.strip() and not is_marked([line])]
    below_first = lines[lines.index(plain[0]) + 1 :] if plain else lines[1:]
    lines = plain if len(plain) > 1 else [line for line in lines if not _PROSE.match(line)] or lines
    text = "".join(lines)
    scores = {separator: _separator_score(lines, separator) for separator in SEPARATORS if separator in text}
    best = max(scores, key=scores.__getitem__, default=",")
    if scores.get(best) and not (best == "\t" and _tabs_only_align(lines)):
        one_column = len(lines) > 1 and best not in lines[0] and not is_value(lines[0].strip())
        decimals = all(re.fullmatch(r"\s*(-?[\d.]+(,\d+)?)?\s*", line) for line in below_first)
        return ";" if best == "," and one_column and decimals else best
    return " " if _is_aligned(lines, 1) else ","


def _is_aligned(lines: list[str], spare: int) -> bool:
    """Whether spaces split every line alike. The header may be short of `spare` names."""
    rows = [row for row in split(lines, " ") if row]
    even = len({len(row) for row in rows[1:]}) == 1 and len(rows[0]) >= max(2, len(rows[1]) - spare)
    return (
        even
        and any(map(is_value, rows[-1]))
        and not all(is_value(line.strip()) for line in lines[1:] if line.strip())
    )


def _tabs_only_align(lines: list[str]) -> bool:
    """Whether tabs alone would leave several numbers in a cell, or rows of different widths."""
    rows = [row for row in split(lines, "\t") if row]
    crowded = sum(any(map(_holds_several_values, row[:40])) for row in rows[:_SAMPLE_LINES])
    uneven = len({len(row) for row in rows}) > 1
    return (uneven or 2 * crowded >= len(rows[:_SAMPLE_LINES])) and _is_aligned(lines, 0)


def _holds_several_values(cell: str) -> bool:
    words = re.findall(r'"[^"]*"|\S+', cell)
    are_values = len(words) > 1 and all(
        is_value(word) or is_missing(word) or word[0] == '"' for word in words
    )
    return are_values and not is_value(cell.strip())


def _separator_score(lines: list[str], separator: str) -> float:
    """How many rows split into the usual width, times the share of cells that hold no other separator."""
    rows = [row for row in split(lines, separator) if row]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths or (2 * widths.total() < len(rows) and len(rows[-1]) == 1):
        return 0
    width, even = widths.most_common(1)[0]
    rivals = re.compile(f"[{SEPARATORS.replace(separator, '')}]")
    cells = [cell for row in [row for row in rows if len(row) == width][:_SAMPLE_LINES] for cell in row[:40]]
    clean = sum(not rivals.search(cell) or is_value(cell.strip()) for cell in cells)
    return even * (clean + 1) / (len(cells) + 1)


def rewrite(path: Path, separator: str, layout: Layout, storage: Storage) -> Path:
    """The rows of data as regular CSV, for a file that only Python's slower and more forgiving reader takes.

    That is one with a quote inside a cell, old Mac line ends, or separators left over at the end of a row.
    """
    copy = storage.new_file()
    for strict in (True, False):
        with path.open(encoding="utf-8-sig", newline="") as text:
            rows = _rows(text, separator, strict)
            try:
                with copy.open("w", encoding="utf-8", newline="") as regular:
                    csv.writer(regular).writerows(_even(rows, layout))
                return copy
            except csv.Error:
                continue
    raise InputError('A quote (") in the file is never closed.')


def _rows(text: io.TextIOBase, separator: str, strict: bool) -> Iterator[Row]:
    """Once quotes are known to be out of order, no cell may span lines: it would swallow the next rows."""
    reader = split(text, separator, strict=strict, quoted=strict or separator != "\t")
    for number, row in enumerate(reader, 1):
        if not strict and (reader.line_num > number or (row and row[-1].endswith("\n"))):
            raise InputError(f'A quote (") in row {number} or below is never closed, or is not doubled.')
        yield row


def _even(rows: Iterator[Row], layout: Layout) -> Iterator[Row]:
    """The rows of data, each padded or cut to the table's width."""
    width = len(layout.names)
    for number, row in islice(enumerate(rows, 1), layout.start, None):
        if len(row) > width and is_marked(row) and (0 in layout.value_columns or not row[0][1:2].isdigit()):
            row = [" ".join(row)]  # A comment may hold any number of separators.
        if len(row) > width and "".join(row[width:]).strip():
            raise InputError(
                f"Row {number} has {len(row)} cells, but the table has {width}: {row[width:][:3]} are left "
                "over. Put quotes around any cell that holds the separator, or give the right --separator."
            )
        yield row[:width] + [""] * (width - len(row))
