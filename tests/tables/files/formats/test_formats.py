import gzip
import io
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from sklearn.datasets import dump_svmlight_file

from downslope import InputError


def workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                if len(row) == 1:
                    sheet.merge_range(at + 2, 1, at + 2, 4, row[0])
                else:
                    sheet.write_row(at + 2, 1, row)
    return content.getvalue()


def test_a_workbook_keeps_every_digit_under_a_merged_title(load):
    rows = [
        (date(2020, 3, 4), datetime(2020, 1, 1, 8, 30), 1 / 3, 1.234, "007", True),
        (date(2020, 5, 6), datetime(2020, 1, 2), 1.5e-12, 2.345, "010", False),
        (date(2020, 7, 8), datetime(2020, 1, 3, 9), None, 3.456, "011", True),
    ]
    sheet = load(workbook(Data=[["Sales"], [], ["day", "at", "x", "y", "code", "ok"], *rows, ["Source: us"]]))
    assert sheet.frame.rows() == rows
    assert sheet.place(0) == "row 6"


def test_times_of_day_in_a_workbook_are_seconds(load):
    assert load(workbook(Data=[["at", "n"], [time(1, 2, 3), 1]])).frame["at"][0] == 3723


def formatted(cells, number_format, **options):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, options) as book:
        sheet = book.add_worksheet()
        sheet.write("B2", "Log")
        sheet.write_column("B4", ["n", *range(len(cells))])
        sheet.write_column("C4", ["x", *cells], book.add_format({"num_format": number_format}))
    return content.getvalue()


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize(
    ("number_format", "hours"),
    [
        ("[h]:mm:ss", [6, 24, 36.5, 0, 1446, -2.25, 1 / 7200]),
        ("[h]:mm", [48, 30000, None, 72]),
        ("[mm]:ss", [25, 26]),
        ("h:mm", [23, 25.5]),
    ],
)
def test_durations_in_a_workbook_are_seconds(load, number_format, hours, date_1904):
    book = formatted(["n/a" if h is None else h / 24 for h in hours], number_format, date_1904=date_1904)
    sheet = load(book)
    assert sheet.frame["x"].to_list() == pytest.approx([h and 3600 * h for h in hours])
    assert load("x,n\n36:30:00,1\n", sheet).frame["x"][0] == 131400


def test_early_dates_in_a_workbook_are_no_durations(load):
    days = [date(1900, 1, 2), date(1901, 5, 6), date(1912, 4, 15)]
    assert load(formatted(days, "yyyy-mm-dd")).frame["x"].to_list() == days


def test_sheets(load):
    book = workbook(Empty=[], Notes=[["about", "us"], ["x", "y"]], Data=[["a", "b"], [1, 2]])
    assert load(book, sheet="data").names == load(book, sheet="3").names == ["a", "b"]
    chosen = load(book, needed=("b",))
    assert chosen.names == ["a", "b"]
    assert "--sheet" in chosen.findings[0].message
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        load(book, sheet="Dta")
    with pytest.raises(InputError, match="empty"):
        load(book, sheet="Empty")


@pytest.mark.parametrize("large_bytes", [None, 0])
def test_parquet_types(load, large_bytes):
    frame = pl.DataFrame(
        {
            "money": [Decimal("1.25"), None],
            "wait": [timedelta(seconds=1.5), timedelta(days=1)],
            "at": [time(1), time(0, 1)],
            "level": pl.Series(["a", "b "], dtype=pl.Categorical),
            "zip": ["12345", "54321"],
            "size": ["1.5kg", "2kg"],
            "small": pl.Series([0.5, float("nan")], dtype=pl.Float32),
            "nothing": [None, None],
            "__index_level_0__": [7, 3],
            "list": [[1], [2]],
        }
    )
    sheet = load(frame, large_bytes=large_bytes)
    assert sheet.frame.lazy().collect().rows() == [
        (1.25, 1.5, 3600, "a", "12345", 1.5, 0.5, None),
        (None, 86400, 60, "b", "54321", 2, None, None),
    ]
    assert "'list'" in sheet.findings[0].message
    with pytest.raises(InputError, match="'list'"):
        load(frame, needed=("list",))


@pytest.mark.parametrize("zero_based", [True, False])
def test_svmlight_agrees_with_its_writer(load, r, zero_based):
    matrix = r.normal(size=(50, 400)) * (r.random((50, 400)) < 0.5)
    matrix[0] = 0
    target = r.integers(-1, 2, 50)
    content = io.BytesIO()
    dump_svmlight_file(matrix, target, content, zero_based=zero_based, comment="note", query_id=target + 2)
    sheet = load(gzip.compress(content.getvalue()))
    np.testing.assert_allclose(sheet.matrix.toarray(), matrix, rtol=1e-14)
    assert sheet.frame["target"].to_list() == target.tolist()


def test_a_later_svmlight_file_has_the_features_of_the_first(load):
    first = load("+1 0:1 2:5\n-1\n")
    assert first.matrix.toarray().tolist() == [[1, 0, 5], [0, 0, 0]]
    assert load("1 1:7\n", first).matrix.toarray().tolist() == [[0, 7, 0]]
    later = load("1 2:7 9:1\n", first)
    assert later.matrix.toarray().tolist() == [[0, 0, 7]]
    assert later.findings[0].kind == "unseen_features"
    with pytest.raises(InputError, match="svmlight"):
        load("a,b\n1,2\n", first)


@pytest.mark.parametrize(
    ("line", "message"),
    [("1 2:x", "'2:x' in row 2"), ("1,2 3:1", "'1,2' in row 2"), ("1 99999999999:1", "limit")],
)
def test_bad_svmlight(load, line, message):
    with pytest.raises(InputError, match=message):
        load(f"1 1:1\n{line}\n")
