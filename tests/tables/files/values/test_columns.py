from datetime import date, datetime

import polars as pl
import pytest

from downslope import InputError


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "12", "-0,25"], [1234.5, 12, -0.25]),
        (["1\u202f234,5", "1 000"], [1234.5, 1000]),
        (["1'234.50", "12,34,567"], [1234.5, 1234567]),
        (["$65,548 ", "-$5", "$-6", "($1,200)", "$(7)", "$ 8"], [65548, -5, -6, -1200, -7, 8]),
        (["12,50 €", "3,00 €", "-   €"], [12.5, 3, 0]),
        ([" $1,200.50 ", " $-   ", " $(3.20)", "-"], [1200.5, 0, -3.2, None]),
        (
            ["1 Sept 2020", "3 September 2020", "4 Oct 2020"],
            [date(2020, 9, 1), date(2020, 9, 3), date(2020, 10, 4)],
        ),
        (["R$ 1.200,00", "R$ 3,50"], [1200, 3.5]),
        (["Rs. 500", "Rs. 1,500"], [500, 1500]),
        (["(5.5)", "6.5-", "−7", "+8", "\uff19"], [-5.5, -6.5, -7, 8, 9]),
        (["45%", "-0.5 %", "0"], [45, -0.5, 0]),
        (["1.37kg", "2 KG", "3"], [1.37, 2, 3]),
        (["1 year", "2 years", "10 years"], [1, 2, 10]),
        (["50 m²", "75 m²"], [50, 75]),
        (["5m", "7m"], [5, 7]),
        (["18.9 km/l", "20 km/l"], [18.9, 20]),
        (["698.62K", "1.5M", "-", "2B", "12"], [698620, 1.5e6, None, 2e9, 12]),
        (["1e3", "2.5E-1", "inf", "NaN", "None", "#DIV/0!", "?"], [1000, 0.25, float("inf"), *[None] * 4]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["123456789012345678901234", "1"], [1.2345678901234568e23, 1]),
        (["1:02:03", "00:30"], [3723, 1800]),
        (["TRUE", "false", ""], [True, False, None]),
        (["05", "17", "23"], [5, 17, 23]),
        (["2/28/55", "1/2/49"], [date(1955, 2, 28), date(2049, 1, 2)]),
        (["2020-03-04", "NaT"], [date(2020, 3, 4), None]),
        (["03/04/2020", "13/4/2020"], [date(2020, 4, 3), date(2020, 4, 13)]),
        (["3/4/20", "3/27/2018"], [date(2020, 3, 4), date(2018, 3, 27)]),
        (
            ["Aug 02, 2020", "4 March 2021", "05-JAN-21"],
            [date(2020, 8, 2), date(2021, 3, 4), date(2021, 1, 5)],
        ),
        (["Monday, March 2, 2020", "2020-04"], [date(2020, 3, 2), date(2020, 4, 1)]),
        (["20010601", "20011231"], [date(2001, 6, 1), date(2001, 12, 31)]),
        (["20010601", "20010231"], [20010601, 20010231]),
        (["1/13/2020 1:05 PM", "1/14/2020"], [datetime(2020, 1, 13, 13, 5), datetime(2020, 1, 14)]),
        (
            ["2020-01-01T10:00:00+02:00", "2020-01-01T10:00:00.5Z"],
            [datetime(2020, 1, 1, 8), datetime(2020, 1, 1, 10, 0, 0, 500000)],
        ),
        (["male", " Male", "male ", "FEMALE", "n/a"], ["male", "male", "male", "FEMALE", None]),
        (["None", "Brick", "-", "NA", "?"], ["None", "Brick", "-", None, None]),
        (["", "NA"], [None, None]),
    ],
)
def test_cells_become_values(column, cells, values):
    assert column(cells).frame["x"].to_list() == values


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "98765", "00501"],
        ["1st", "2nd", "4th", "5th", "6th"],
        ["2008-09", "2009-10", "2010-11"],
        ["Q1", "Q2", "Q3"],
        ["1.2.3", "1.2.10", "2.0.1"],
        ["18-25", "26-35", "36-45"],
        ["EU", "NA", "AS", "AF"],
        ["3A", "3B", "4A", "4B", "5C"],
        ["0", "1", "2", "3+"] * 10,
        ["0", "1", "2"] * 20 + ["3+"] * 6,
    ],
)
def test_labels_that_look_like_values_stay_labels(column, cells):
    assert column(cells).frame["x"].to_list() == cells


def test_numbers_in_any_locale_come_back(column, r):
    for group, mark in [(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]:
        values = (r.normal(size=30) * 10.0 ** r.integers(0, 8, 30)).round(2).tolist()
        cells = [f"{value:,.2f}".translate({44: group, 46: mark}) for value in values]
        assert column(cells, ";").frame["x"].to_list() == values


def test_dates_that_fit_both_orders_need_an_option_or_another_column(column, load):
    cells = ["03/04/2020", "05/06/2020"]
    with pytest.raises(InputError, match=r"'03/04/2020' \(row 2\).*--date-order"):
        column(cells)
    assert column(cells, date_order="dmy").frame["x"][0] == date(2020, 4, 3)
    assert column(cells, date_order="mdy").frame["x"][0] == date(2020, 3, 4)
    assert column(["20-03-04"], date_order="ymd").frame["x"][0] == date(2020, 3, 4)
    assert load("a,b\n03/04/2020,25/04/2020\n").frame["a"][0] == date(2020, 4, 3)


def test_short_dates_that_may_start_with_the_year_need_an_option(column, load):
    days = [date(2020, 3, day) for day in range(1, 29)]
    cells = [f"{day:%y-%m-%d}" for day in days]
    with pytest.raises(InputError, match=r"'20-03-01' \(row 2\).*--date-order ymd"):
        column(cells)
    sheet = column(cells, date_order="ymd")
    assert sheet.frame["x"].to_list() == days
    assert load("n,x\n1,21-04-05\n", like=sheet).frame["x"][0] == date(2021, 4, 5)
    for others in (days, [date(year, 12, 31) for year in range(2005, 2025)]):
        assert column([f"{day:%d-%m-%y}" for day in others]).frame["x"].to_list() == others


def test_day_numbers_in_a_column_of_dates_are_named_as_such(column, load):
    with pytest.raises(InputError, match=r"'45318' in row 2.*format them as dates"):
        load("n,x\n1,45318\n", like=column(["2024-01-27", "2024-01-28"]))


def test_marks_before_three_digits_need_an_option_or_another_column(column, load):
    with pytest.raises(InputError, match="--decimal"):
        column(["1.200", "950"], ";")
    assert column(["1.200", "950"], ";", decimal=",").frame["x"][0] == 1200
    assert column(["1.200", "950"], ";", decimal=".").frame["x"][0] == 1.2
    assert load("a;b\n1.200;0,5\n").frame["a"][0] == 1200
    assert load("a;b\n1,200;0.5\n").frame["a"][0] == 1200
    assert load("a;b\n1,200;0,5\n").frame["a"][0] == 1.2
    assert load("a;b\n" + "950;0,5\n" * 300 + "1.200;0,5\n").frame["a"][-1] == 1200


def test_a_slip_is_named_and_read_as_missing(column):
    sheet = column([*map(str, range(300)), "12 3"])
    assert sheet.frame["x"].to_list() == [*range(300), None]
    assert "'12 3' in row 302" in sheet.findings[0].message


@pytest.mark.parametrize("stray", ["<5", "4b", "1,5", "ten"])
def test_more_strays_are_refused_until_an_option_settles_them(column, stray):
    cells = [*(f"{at}.5" for at in range(20)), stray]
    with pytest.raises(InputError, match=f"'{stray}' in row 22.*--missing.*--number.*--category"):
        column(cells)
    assert column(cells, missing=(stray,)).frame["x"].to_list()[-2:] == [19.5, None]
    assert column(cells, numbers=("X",)).frame["x"].to_list()[-2:] == [19.5, None]
    assert column(cells, categories=("x",)).frame["x"].to_list() == cells
    assert column(cells, dropped=("x",)).names == ["n"]


def test_a_second_unit_is_a_stray(column):
    with pytest.raises(InputError, match="'1TB' in row 12"):
        column([f"{size}GB" for size in range(10)] + ["1TB"])


def test_a_mixed_column_becomes_labels_but_not_silently(column):
    sheet = column([*map(str, range(30)), *["low", "high"] * 5])
    assert sheet.frame["x"].dtype == pl.String
    assert "'low' in row 32" in sheet.findings[0].message


def test_a_missing_code_matches_by_value(column):
    assert column(["1.5", "-999.0", "-999"], missing=("-999",)).frame["x"].to_list() == [1.5, None, None]


def test_keep_case(column):
    assert column(["a", "A", "b"], keep_case=True).frame["x"].to_list() == ["a", "A", "b"]


def test_late_cells_that_the_first_rows_did_not_promise(load):
    frame = load("a,b,c,d\n" + "0,1,2,\n" * 500 + "0.5,NA,3,7\n").frame
    assert frame.row(-1) == (0.5, None, 3, 7)
    assert frame.dtypes == [pl.Float64, pl.Int64, pl.Int64, pl.Int64]


def test_labels_that_may_be_meant_otherwise_get_a_finding(column):
    assert column(["090", "045", "270"]).findings[0].kind == "codes"
    assert column(["090", "045", "270"], numbers=("x",)).frame["x"].to_list() == [90, 45, 270]
    assert column(["A", "Subtotal", "B", "B"]).findings[0].kind == "totals"


def test_a_column_forced_to_numbers_stays_so_without_any(column):
    assert column(["ten"], like=column(["1", "2"], numbers=("x",))).frame["x"].to_list() == [None]


def test_a_full_stop_or_wide_letters_make_no_new_label(column):
    sheet = column(["Oslo", "Oslo", "Oslo.", "\uff2f\uff53\uff4c\uff4f", "St. Paul", "."])
    assert sheet.frame["x"].to_list() == ["Oslo"] * 4 + ["St. Paul", "."]
