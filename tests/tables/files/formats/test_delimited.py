import csv
import gzip
import io

import polars as pl
import pytest

from downslope import InputError

CLEAN = "km,carrier,hours\n1.5,post,7\n20.25,Café van,8\n-3.0,post,12\n4.5,bike,9\n6.0,bike,10\n7.5,post,6\n"
EXPECTED = pl.read_csv(CLEAN.encode())
HEADER, BODY = CLEAN.split("\n", 1)
WESTERN = [
    "Logroño",
    "Logroño Málaga",
    "Logroño Cádiz León",
    "Coruña Logroño",
    "año niño",
    "Peña",
    "Muñoz Ibáñez",
]
WESTERN += ["crème", "Sète Liège", "Forlì", "caffè città", "Tromsø", "Århus Næstved", "São João"]

SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas under titles": "Sales, 2020\nNorth, all\n" + CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace("Café van", '"Café van"').replace(",", "   "),
    "declared separator": "sep=:\n" + CLEAN.replace(",", ":"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "spaces": CLEAN.replace(",", " , "),
    "space and quote": CLEAN.replace(",post", ', "post"'),
    "space after quote": CLEAN.replace("post", '"post" '),
    "title": "Deliveries\n\n" + CLEAN,
    "padded title": "Deliveries,,\n,,\n" + CLEAN,
    "comments": "# made by hand, in May\n# units: km\n" + CLEAN,
    "export details": "Report,Deliveries\nDate,2024-05-01\nRows,6\n\n" + CLEAN,
    "group names": "Trip,,Result\n" + CLEAN,
    "units row": f"{HEADER}\n(km),,(h)\n{BODY}",
    "ruled line": f"{HEADER}\n---,---,---\n{BODY}".replace(",", " | "),
    "empty rows": "\n" + CLEAN.replace("\n4.5", "\n\n,,\n  \n4.5") + ",,\n\n",
    "repeated header": CLEAN.replace("\n4.5", f"\n\nSouth\n{HEADER}\n4.5"),
    "total": CLEAN + "Total,,52\n",
    "total in a later column": CLEAN + "36.75,Grand total,52\n",
    "average": CLEAN + "Average,,8.67\n",
    "footnotes": CLEAN + "\nSource: our books\n* provisional\n",
    "separator after rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator after all": CLEAN.replace("\n", ",,\n"),
}


@pytest.mark.parametrize("large_bytes", [None, 0])
@pytest.mark.parametrize("variation", SAME)
def test_variations_give_the_clean_table(load, variation, large_bytes):
    with load(SAME[variation], large_bytes=large_bytes) as sheet:
        assert sheet.frame.lazy().collect().equals(EXPECTED)
        assert sheet.rows == 6


@pytest.mark.parametrize(
    ("foot", "rows"), [("Average,3.33\n", 6), ("Total,20\nMean,3.3\n", 6), ("Average,4\n", 7)]
)
def test_a_last_row_called_average_is_left_out_if_it_is_one(load, foot, rows):
    assert load("grade,x\nGood,1\nPoor,2\nGood,3\nPoor,3\nGood,5\nPoor,6\n" + foot).rows == rows


def test_readings_past_a_limit_are_no_row_of_units(load):
    sheet = load("lead,zinc,site\n<1,<0.5,a\n" + "".join(f"{at},{at}.5,b\n" for at in range(200)))
    assert (sheet.rows, sheet.frame.row(0)) == (201, (None, None, "a"))


def test_a_clean_file_has_no_findings(load):
    assert load(CLEAN).findings == []


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["São Paulo", "Köln", "Besançon", "Málaga"]),
        ("cp1252", ["crème", "milk"]),
        ("cp1252", ["£ band", "other"]),
        ("cp1251", ["Москва", "Санкт-Петербург", "Нижний Новгород", "Казань"]),
        ("cp932", ["東京都の支店", "おおさか", "コンビニエンスストア", "北海道"]),
    ],
)
def test_encodings(load, encoding, words):
    text = "city,n\n" + "plain,1\n" * 9000 + "".join(f"{word},2\n" for word in words) * 5
    assert set(load(text.encode(encoding)).frame["city"]) == {"plain", *words}


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Казань", "Омск"]),
        ("cp1253", ["Αθήνα", "Πάτρα", "Βόλος"]),
        ("cp1250", ["Łódź", "Kraków", "Gdańsk"]),
        ("cp1254", ["İzmir", "Eskişehir", "Muğla"]),
        ("cp1252", ["Köln", "München", "Gießen"]),
    ],
)
def test_three_words_show_the_encoding(load, encoding, words):
    text = "city;n\r\n" + "".join(f"{word};{at}\r\n" for at, word in enumerate(words))
    assert load(text.encode(encoding)).frame["city"].to_list() == words


@pytest.mark.parametrize("repeats", [1, 300])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(("cp1252", each.split()) for each in WESTERN),
        ("cp1251", ["да", "нет"]),
        ("cp1251", ["Москва"]),
        ("cp1253", ["Αθήνα"]),
        ("cp1253", ["τιμή", "όχι"]),
        ("cp1250", ["Wrocław", "Poznań"]),
    ],
)
def test_western_letters_win_where_few_words_fit_several_encodings(load, encoding, words, repeats):
    text = "city,n\n" + "".join(f"{word},1\n" for word in ["Madrid", *words]) * repeats
    assert set(load(text.encode(encoding)).frame["city"]) == {"Madrid", *words}


def test_a_late_fraction_costs_no_long_code_its_digits(load):
    codes = [10**17 + at for at in range(300)]
    text = "code,n\n" + "".join(f"{code},{1.5 if at == 250 else at}\n" for at, code in enumerate(codes))
    frame = load(text).frame
    assert (frame["code"].to_list(), frame["n"][250]) == (codes, 1.5)


@pytest.mark.parametrize("price", ["£{}", "{} €", "{}°"])
def test_a_sign_in_a_windows_file_is_not_taken_for_a_letter(load, price):
    text = "item,price\n" + "".join(f"tea,{price.format(each)}\n" for each in range(5, 25))
    assert load(text.encode("cp1252")).frame["price"].to_list() == list(range(5, 25))


def test_a_named_encoding_is_used(load):
    assert load("a,b\nŁódź,1\n".encode("cp1250"), encoding="cp1250").frame["a"][0] == "Łódź"


def test_whatever_the_csv_module_writes_comes_back(load, r):
    pieces = ["a", "b c", '"', ",", ";", "\n", "é", "|", "\t", "'"]
    for _ in range(40):
        notes = ["w" + "".join(r.choice(pieces, r.integers(4))) + "w" for _ in range(r.integers(3, 30))]
        rows = [(int(r.integers(100)), note, float(r.normal())) for note in notes]
        text = io.StringIO()
        csv.writer(text, delimiter=r.choice(list(",;\t|"))).writerows([("n", "note", "x"), *rows])
        sheet = load(text.getvalue(), kept=("note",))
        assert sheet.kept["note"].to_list() == notes
        assert sheet.frame.select("n", "x").rows() == [(n, x) for n, _, x in rows]


@pytest.mark.parametrize("separator", ",\t")
def test_inch_marks_swallow_no_rows(load, separator):
    text = 'a,b,c\n1,13" screen,x\n2,plain,y\n3,15" screen,z\n4,5" nail,6" nail\n'.replace(",", separator)
    assert load(text).frame["b"].to_list() == ['13" screen', "plain", '15" screen', '5" nail']


def test_short_rows_and_rows_of_missing_cells_stay(load):
    assert load("a,b\n1,2\nNA,NA\n\n3\n4,NA\n").frame.rows() == [(1, 2), (None, None), (3, None), (4, None)]


@pytest.mark.parametrize("form", ['{}  {}\t"{}"', '{}\t{} "{}"', '{} \t{}  \t"{}"'])
@pytest.mark.parametrize("header", [[], [("x", "n", "name")]])
def test_spaces_and_tabs_together(load, form, header):
    rows = [(at + 0.5, 10 * at, f"maker {at}") for at in range(9)]
    assert load("\n".join(form.format(*row) for row in header + rows)).frame.rows() == rows


def test_a_name_after_the_only_tab_keeps_its_spaces(load):
    rows = [(1.5, 8, "van"), (2.5, 4, "town car 2"), (3.5, 6, "old bus")]
    assert load("".join("{}  {}\t{}\n".format(*row) for row in rows)).frame.rows() == rows


def test_a_last_row_that_looks_like_one_number_is_split_like_the_others(load):
    assert load("a b\n1 5\n2 40\n13 145\n").frame["b"].to_list() == [5, 40, 145]


def test_tabs_that_line_up_columns(load):
    assert load("name\t\tn\nAlexandria\t1\nRome\t\t2\nOslo\t\t3\n").frame["n"].to_list() == [1, 2, 3]


def test_spaces_inside_the_cells_of_a_tsv(load):
    assert load("1 234\t2020-01-01 10:00\n5 678\t2020-01-02 11:00\n").frame["0"].to_list() == [1234, 5678]
    assert load("score\tn\n1 2\t5\n3 0\t6\n").frame["score"].to_list() == ["1 2", "3 0"]


def test_one_column(load):
    assert load("x\n1,5\n\n2,25\n\n").frame["x"].to_list() == [1.5, None, 2.25]
    assert load("city\nNew York\nSan Jose\n").frame["city"].to_list() == ["New York", "San Jose"]


def test_a_level_called_total_is_data(load):
    assert load("loss,n\nTotal,1\nPartial,2\nPartial,5\nTotal,8\n").rows == 4


def test_a_row_of_sums_without_a_label_is_left_out(load):
    assert load("name,n\na,1\nb,2\nc,3\nd,4\ne,5\n,15\n").rows == 5
    assert load("name,n\na,1\nb,2\nc,3\nd,4\ne,5\n,14\n").rows == 6


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a,a,,a_2, b \n1,2,3,4,5\n", ["a", "a_3", "2", "a_2", "b"]),
        (",x\nfoo,1\nbar,2\n", ["0", "x"]),
        ("^a$,*,row,file\n1,2,x,y\n", ["^a$", "*", "row", "file"]),
        ('"a" "b"\n"r1" 1 2\n"r2" 3 4\n', ["0", "a", "b"]),
        ("country,2019,2020,2021\nA,5,9,2\nB,1,7,3\n", ["country", "2019", "2020", "2021"]),
        ("0,1,2\n0.5,0.1,0.2\n0.3,0.7,0.1\n", ["0", "1", "2"]),
        ("1,2.5,a\n3,4.5,b\n", ["0", "1", "2"]),
        ("Survey\ncolour,size\nred,big\nblue,small\nred,small\n", ["colour", "size"]),
        ("Survey,,\ncolour,size,shape\nred,big,flat\nblue,small,flat\n", ["colour", "size", "shape"]),
        ('"Price\n(EUR)",n\n1,2\n', ["Price (EUR)", "n"]),
    ],
)
def test_names(load, text, names):
    assert load(text).names == names


def test_a_doubtful_header_is_settled_by_an_option_or_a_needed_name(load):
    text = "spam,text\nham,hello\nspam,win now\n"
    with pytest.raises(InputError, match="--header or --no-header"):
        load(text)
    assert load(text, needed=("Spam",)).rows == load(text, header=True).rows == 2
    assert load(text, needed=("0",)).rows == load(text, header=False).rows == 3


def test_a_nearly_empty_first_row_of_data_is_no_title(load):
    assert load("1,,,\n2,3,4,5\n6,7,8,9\n1,5,3,2\n").rows == 4


def test_skip_rows(load):
    assert load("a,1,2\n" * 150 + CLEAN, skip_rows=150).frame.equals(EXPECTED)


def test_rows_are_named_as_a_spreadsheet_shows_them(load):
    sheet = load('Title\n\nn,note\n1,"two\nlines"\n\n2,b\n')
    assert [sheet.place(0), sheet.place(1)] == ["row 4", "row 6"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Row 3 has 3 cells"),
        ("a,b\n" + "1,2\n" * 500 + "1,234,5\n", "Row 502 has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "quote .* row 3"),
        ('[{"a": 1}]', "JSON"),
        (bytes(range(256)) * 20, "not text"),
        (b"\0" * 500, "not text"),
        (gzip.compress(CLEAN.encode())[:30], "damaged gzip"),
        (b"PAR1\0\0junk", "Could not read"),
        (b"PK\x03\x04junk", "zip archive"),
    ],
)
def test_refusals(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_short_rows_are_named_but_empty_last_cells_are_not(load, end):
    rows = ["a,b,c", "1,x,3", '2,"y\nz",', "3,x,5"]
    assert not load(end.join(rows)).findings
    (finding,) = load(end.join([*rows, '4,"y,z"', "5,x,6"])).findings
    assert finding.kind == "short_rows"
    assert "in row 5:" in finding.message


@pytest.mark.parametrize(("late", "expected"), [("02134", "02134"), ("2134", 2134)])
def test_leading_zeros_count_however_late_they_come(load, late, expected):
    rows = "".join(f"{10001 + at % 3000},{at}\n" for at in range(5000))
    assert load(f"zip,n\n{rows}{late[:-1]}9,1\n{late},1\n").frame["zip"][-1] == expected
