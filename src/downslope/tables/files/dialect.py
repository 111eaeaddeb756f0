"""How delimited text is split into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from downslope.errors import InputError
from downslope.tables.files.layout import HEAD_ROWS, Layout, Row, is_value
from downslope.tables.files.storage import Storage

SEPARATORS = "\t;|,"
_HEAD_BLOCK = 2**16
_LONGEST_HEAD = 2**24
_TELLING_LINES = 30
_DECLARED = re.compile(r'"?sep=(.)"?\s*$')


def head_lines(path: Path, skipped: int) -> list[str]:
    """The first lines. Raises UnicodeError unless they are UTF-8."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines: list[str] = []
        size = 0
        while line := file.readline(_LONGEST_HEAD):
            lines.append(line)
            size += len(line)
            enough = len(lines) - skipped >= (HEAD_ROWS if size < _HEAD_BLOCK else _TELLING_LINES // 2)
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
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    quote = '"' if quoted else None
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict, quotechar=quote)


def find_separator(lines: list[str]) -> str:
    """The separator that splits the lines most evenly and cleanly.

    `csv.Sniffer` is no use here: a title, or decimal commas between semicolons, makes it fail or guess wrong.
    """
    if lines and (declared := _DECLARED.match(lines[0])) and declared[1].isascii():
        return declared[1]
    text = "".join(lines)
    merits = {separator: _merit(lines, separator) for separator in SEPARATORS if separator in text}
    best = max(merits, key=merits.__getitem__, default=",")
    if merits.get(best):
        one_column = len(lines) > 1 and best not in lines[0] and not is_value(lines[0].strip())
        decimals = all(re.fullmatch(r"\s*(-?[\d.]+(,\d+)?)?\s*", line) for line in lines[1:])
        return ";" if best == "," and one_column and decimals else best
    rows = [row for row in split(lines, " ") if row]
    even = len({len(row) for row in rows[1:]}) == 1 and len(rows[0]) >= max(2, len(rows[1]) - 1)
    if even and any(map(is_value, rows[-1])) and not is_value(lines[-1].strip()):
        return " "
    return ","


def _merit(lines: list[str], separator: str) -> float:
    rows = [row for row in split(lines, separator) if row]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths or (2 * widths.total() < len(rows) and len(rows[-1]) == 1):
        return 0
    width, even = widths.most_common(1)[0]
    rivals = re.compile(f"[{SEPARATORS.replace(separator, '')}]")
    cells = [cell for row in [row for row in rows if len(row) == width][:_TELLING_LINES] for cell in row[:40]]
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
    width = len(layout.names)
    for number, row in islice(enumerate(rows, 1), layout.start, None):
        if len(row) > width and "".join(row[width:]).strip():
            raise InputError(
                f"Row {number} has {len(row)} cells, but the table has {width}: {row[width:][:3]} are left "
                "over. Put quotes around any cell that holds the separator, or give the right --separator."
            )
        yield row[:width] + [""] * (width - len(row))
