import io

import polars as pl
import pytest
import xlsxwriter

GROUPS = {"North": [(2, 120.5), (3, 99.25), (7, 1400)], "South": [(4, 50)], "East": [(5, 61.5), (9, 80)]}
HEADER = ("region", "staff", "sales")
DATA = [(region, *row) for region, rows in GROUPS.items() for row in rows]


def report(label="{} Total", above=False, grand=True):
    rows = []
    for region, own in GROUPS.items():
        sums = [(label.format(region), *map(sum, zip(*own, strict=True)))]
        own = [(region, *row) for row in own]
        rows += sums + own if above else own + sums
    return [HEADER, *rows, *[("Grand Total", 30, 1811.25)] * grand]


def text(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("label", ["{} Total", "Total {}", "Subtotal", "Total", "{} Ergebnis", ""])
@pytest.mark.parametrize("grand", [True, False])
@pytest.mark.parametrize("large_bytes", [None, 0])
def test_subtotals_are_left_out_and_named(load, label, grand, large_bytes):
    sheet = load(text(report(label, grand=grand)), large_bytes=large_bytes)
    assert sheet.frame.lazy().collect().rows() == DATA
    assert "row 5" in sheet.findings[0].message


def test_a_subtotal_may_hold_a_ratio(load):
    sheet = load(
        "g,sales,m\na,100,0.1\na,300,0.3\nSubtotal,400,0.25\nb,200,0.1\nb,50,0.6\nSubtotal,250,0.2\n"
    )
    assert sheet.frame["sales"].to_list() == [100, 300, 200, 50]


def test_a_last_group_may_lack_its_subtotal(load):
    assert load(text(report(grand=False)) + "West,1,2\n" * 30).rows == len(DATA) + 30


def test_subtotals_above_their_groups(load):
    assert load(text(report(above=True))).frame.rows() == DATA


def test_subtotals_with_decimal_commas_and_a_currency(load):
    rows = [(*row[:2], f"{row[2]:.2f} €".replace(".", ",")) for row in report()[1:]]
    assert load(text([HEADER, *rows], ";")).frame.rows() == DATA


def test_a_subtotal_that_is_out_of_date_goes_with_the_others(load):
    assert (
        load(text(report(grand=False)).replace("East Total,14,141.5", "East Total,11,99")).frame.rows()
        == DATA
    )


def test_nested_subtotals_under_years(load):
    rows, data = [("year", "shop", "sales")], []
    for year in (2020, 2021, 2022):
        for shop in "ab":
            data += (own := [(year, shop, year % 100 + ord(shop) + k) for k in range(3)])
            rows += [*own, ("", f"{shop} Total", sum(row[2] for row in own))]
        rows.append((f"{year} Total", "", sum(row[2] for row in data[-6:])))
    assert load(text(rows)).frame.rows() == data


def test_averages_of_groups(load):
    assert load("g,x\na,1\na,2\na Average,1.5\nb,4\nb,8\nb Average,6\n").frame["x"].to_list() == [1, 2, 4, 8]


@pytest.mark.parametrize("worked_out", [True, False])
def test_subtotals_in_a_workbook(load, worked_out):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(report()):
            is_formula = "Total" in row[0] and not worked_out
            sheet.write_row(at, 0, (row[0], "=SUM(B2:B3)", "=SUM(C2:C3)") if is_formula else row)
    assert load(content.getvalue()).frame.rows() == DATA


@pytest.mark.parametrize(
    "labels", [["Total", "Partial", "None"], ["Mint", "Mint Total", "Total Care"], ["", "a"]]
)
def test_levels_that_only_sound_like_sums_stay(load, r, labels):
    for rows in (20, 60, 3000):
        table = pl.DataFrame({"kind": [*r.choice(labels, rows), labels[0]], "n": r.integers(1, 9, rows + 1)})
        assert load(table.write_csv()).rows == rows + 1


def test_a_level_called_subtotal_among_flags_stays(load, r):
    for rows in (15, 40, 400):
        flags = {name: r.binomial(1, share, rows) for name, share in (("died", 0.1), ("male", 0.5))}
        table = pl.DataFrame({"resection": r.choice(["Total", "Subtotal", "Partial"], rows)} | flags)
        assert load(table.write_csv()).rows == rows


def test_totals_that_do_not_add_up_get_a_note(load):
    (finding,) = load("g,x\na,1\na,2\na Total,7\nb,4\nb,8\nb Total,5\nc,1\n").findings
    assert "'a Total' and 'b Total'" in finding.message
