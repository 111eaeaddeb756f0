"""A later file is read the way the first one was."""

from datetime import date

import polars as pl
import pytest

from downslope import InputError

FIT = """id,code,day,ram,sex,share,price,sold
007,01,25/03/2020,8GB,male,45%,"1,200.50",true
008,02,26/03/2020,16GB,female,7%,900,false
009,7,03/04/2020,4GB,male,0.5%,80,true
"""


@pytest.fixture
def fitted(load):
    return load(FIT, categories=("code",))


@pytest.mark.parametrize(
    ("name", "cell", "value"),
    [
        ("code", "01", "01"),
        ("code", "7", "7"),
        ("code", "1", "01"),
        ("code", "99", "99"),
        ("day", "03/04/2020", date(2020, 4, 3)),
        ("day", "2020-03-04", date(2020, 3, 4)),
        ("day", "", None),
        ("ram", "8GB", 8),
        ("ram", "8", 8),
        ("ram", "0.5 gb", 0.5),
        ("sex", "MALE ", "male"),
        ("sex", "", None),
        ("share", "0.5%", 0.5),
        ("price", '"1,200"', 1200),
        ("price", '"1,5"', 1.5),
        ("price", "", None),
        ("sold", "Yes", True),
    ],
)
def test_a_file_of_one_row(load, fitted, name, cell, value):
    sheet = load(f"other,{name.upper()} \njunk,{cell}\n", fitted, needed=(name,))
    assert sheet.frame.to_dicts() == [{name: value}]
    assert sheet.frame[name].dtype.is_numeric() == fitted.frame[name].dtype.is_numeric()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ram,n\n1TB,1\n", "'1TB' in row 2"),
        ("price,n\nfree,1\n", "'free' in row 2"),
        ("day,n\n43831,1\n", "holds dates"),
        ("share,n\n0.45,1\n", "percentage with its sign"),
        ("price;n\n1,200;1\n", "--decimal"),
        ("price;n\n1.200;1\n", "--decimal"),
    ],
)
def test_a_cell_that_could_be_misread_is_refused(load, fitted, text, message):
    with pytest.raises(InputError, match=message):
        load(text, fitted, needed=(text.replace(";", ",").partition(",")[0],))


def test_the_decimal_mark_carries_over_within_a_dialect_only(load):
    german = load("a;b\n1.200;0,5\n")
    assert load("a;b\n2.500;1\n", german).frame.row(0) == (2500, 1)
    assert load("a;b\n2;1,250\n", german).frame.row(0) == (2, 1.25)
    assert load("a,b\n2.500,1\n", german).frame.row(0) == (2.5, 1)
    assert load("a,b\n2.500,1\n", load("a,b\n1.200,1\n", decimal=",")).frame.row(0) == (2500, 1)
    tabbed = load("a\tb\n1.200\t0,5\n")
    assert load("a\tb\n2.500\t1\n", tabbed).frame.row(0) == (2500, 1)


def test_typed_columns_match_what_was_text(load, fitted):
    new = pl.DataFrame({"code": [1.0], "day": [date(2021, 1, 2)], "ram": [8], "share": [45.0], "sold": [1]})
    frame = load(new, fitted, needed=tuple(new.columns)).frame
    assert frame.row(0) == ("01", date(2021, 1, 2), 8, 45, True)


def test_kept_columns_are_untouched(load, fitted):
    sheet = load(
        "ID,price,note\n007,1.50,NA\n1e3,NA, Hi \n", fitted, needed=("price",), kept=("id", "price", "note")
    )
    assert sheet.kept.rows() == [("007", "1.50", "NA"), ("1e3", "NA", " Hi ")]
    assert sheet.frame["price"].to_list() == [1.5, None]


def test_a_missing_column_gets_the_nearest_name(load, fitted):
    with pytest.raises(InputError, match=r"no column 'price'. Did you mean 'prize'"):
        load("prize,n\n1,2\n", fitted, needed=("price",))


def test_options_of_the_fit_carry_over(load):
    first = load("a,b\n-999,7\n5,8\n", missing=("-999",), categories=("b",))
    assert load("a,b\n-999,7.0\n", first).frame.row(0) == (None, "7")


def test_without_a_header_the_target_may_be_left_out(load):
    first = load("9.5,01,3.5,4\n8.5,02,1.5,2\n")
    needed = ("1", "2", "3")
    for text in ("0,01,5.5,6\n", "01,5.5,6\n"):
        assert load(text, first, needed=needed).frame.to_dicts() == [{"1": "01", "2": 5.5, "3": 6}]
    with pytest.raises(InputError, match="cannot be matched"):
        load("01,5.5,6\n", first, needed=("1", "2"))


def test_names_that_identify_rows_are_not_stored(column):
    assert "labels" not in column([f"person {at}" for at in range(200)]).spellings["x"]
