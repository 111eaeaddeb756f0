import io

import numpy as np
import pytest

from downslope import InputError

NUMBERS = np.array([[k, 20 + 2.5 * k, k * k % 7] for k in range(8)])
NAMES = ["time", "temp", "volts"]
REMARKS = [
    "# a note",
    "#note",
    "#",
    "  # indented",
    '# a 5" pipe',
    '# see, "the log',
    "# a, b; c, d, 1, 2, 3",
]


def saved(**options):
    text = io.StringIO()
    np.savetxt(text, NUMBERS, **options)
    return text.getvalue()


@pytest.mark.parametrize("delimiter", [" ", ",", "\t", ";", ", ", "|"])
@pytest.mark.parametrize("gap", [None, " ", ", "])
@pytest.mark.parametrize("mark", ["# ", "#"])
def test_the_header_of_savetxt(load, delimiter, gap, mark):
    header = "Run 7, in the shed\n" + (gap or delimiter).join(NAMES)
    sheet = load(saved(delimiter=delimiter, header=header, footer="the end", comments=mark))
    assert sheet.names == NAMES
    np.testing.assert_array_equal(sheet.frame.to_numpy(), NUMBERS)


def test_a_needed_name_picks_the_header_among_comments(load):
    assert load(saved(header="time temp volts\ns K V"), needed=("temp",)).names == NAMES


@pytest.mark.parametrize(
    ("header", "needed"), [("Sensor log", ()), ("Made by hand.", ()), ("Made by hand", ("1",))]
)
def test_a_sentence_is_no_header(load, header, needed):
    sheet = load(saved(header=header), needed=needed)
    assert (sheet.names, sheet.rows) == (["0", "1", "2"], 8)


@pytest.mark.parametrize("separator", [" ", ",", "\t", ";"])
@pytest.mark.parametrize("first", ["{}", "site{}"])
@pytest.mark.parametrize("remark", REMARKS)
def test_comments_above_among_and_below_the_rows(load, separator, first, remark):
    rows = [separator.join([first.format(k), f"{k}.5", str(k % 7)]) for k in range(150)]
    lines = [remark, "# u v w".replace(" ", separator), separator.join(NAMES), remark, *rows[:3], remark]
    sheet = load("\n".join([*lines, *rows[3:120], remark, *rows[120:], remark, ""]))
    assert sheet.names == NAMES
    assert sheet.frame["temp"].to_list() == [k + 0.5 for k in range(150)]
    assert sheet.place(149) == "row 156"
    assert {finding.kind for finding in sheet.findings} == {"skipped_rows"}


@pytest.mark.parametrize("large_bytes", [None, 0])
def test_a_long_preamble(load, large_bytes):
    sheet = load("# Share these, with credit, please.\n#\n" * 200 + saved(), large_bytes=large_bytes)
    np.testing.assert_array_equal(sheet.frame.lazy().collect().to_numpy(), NUMBERS)


@pytest.mark.parametrize("row", ["#3.5,9,9", "# 3,9,9"])
def test_a_row_that_was_commented_out(load, row):
    assert load(f"a,b,c\n1,2,3\n{row}\n4,5,6\n7,8,9\n").frame["b"].to_list() == [2, 5, 8]


def test_a_remark_after_aligned_numbers(load):
    assert load("a b\n1 2 # cold start\n3 4\n5 6\n").frame.rows() == [(1, 2), (3, 4), (5, 6)]


@pytest.mark.parametrize("name", ["#", "# of rooms"])
@pytest.mark.parametrize("above", ["", "Flats\n\n", "# Flats, for rent\n"])
@pytest.mark.parametrize("body", ["1,5\n2,7\n3,9\n", "#1,5\n#2,7\n#3,9\n", "a,x\nb,y\nc,z\n"])
def test_a_name_may_start_with_the_mark(load, name, above, body):
    sheet = load(f"{above}{name},rent\n{body}", needed=("rent",))
    assert (sheet.names, sheet.rows) == ([name, "rent"], 3)


def test_the_mark_may_name_row_numbers_between_spaces(load):
    assert load("# x y\n1 4 3.5\n2 7 4.5\n3 1 5\n", needed=("y",)).names == ["#", "x", "y"]


def test_one_column_of_decimal_commas_under_a_comment(load):
    assert load("# wet, cold\nx\n1,5\n2,25\n").frame["x"].to_list() == [1.5, 2.25]


def test_a_name_is_found_with_or_without_the_mark(load):
    assert load("# rooms,rent\n1,5\n2,7\n", needed=("# rooms",)).names == ["rooms", "rent"]
    assert load("# rooms,rent\n1,5\n2,7\n", dropped=("# rooms",)).names == ["rent"]


@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize(
    "cells", [["#12", "#13", "#14"], ["#12", "13", "#14"], ["#ff0000", "red", "#fff"], ["#N/A", "a", "#REF!"]]
)
def test_cells_may_start_with_the_mark(load, separator, cells):
    text = "id,n\n" + "".join(f"{cell},{at}\n" for at, cell in enumerate(cells * 50))
    assert load(text.replace(",", separator)).frame["n"].to_list() == list(range(150))


def test_an_error_among_numbers_is_a_missing_cell(load):
    assert load("x,n\n#N/A,1\n2,2\n#DIV/0!,3\n4,4\n").frame["x"].to_list() == [None, 2, None, 4]


def test_a_line_inside_a_quoted_cell_is_no_comment(load):
    sheet = load('n,note\n1,"Plan\n# Step one"\n2,b\n3,c\n', kept=("note",))
    assert sheet.kept["note"].to_list() == ["Plan\n# Step one", "b", "c"]


def test_only_comments(load):
    with pytest.raises(InputError, match="only comments"):
        load("# one two\n# three\n")
