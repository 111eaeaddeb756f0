import io
import json
import subprocess
import sys
import tempfile
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from downslope import InputError
from downslope.tables.files import Options, date_order_findings, find_column, read, row_number_findings

# One letter for each column: number, date or label. Model-labelled.
MESSY_KINDS = {
    "algerian_fires.csv": "n" * 13 + "l",
    "auto_imports_question_marks.csv": "nnlllllllnnnnnllnlnnnnnnnn",
    "bechdel_movies.csv": "nlllllnnnlnnnnn",
    "beer_sao_paulo.csv": "dnnnnnn",
    "bitcoin_bom.csv": "dnnnnnn",
    "diagnosis_utf16.tsv": "n" * 8,
    "laptop_price_cp1252.csv": "nlllnllnlllnn",
    "nfl_fandom_title_row.csv": "l" + "n" * 8,
    "ozone_na.csv": "d" + "n" * 11,
    "ozone_semicolon.csv": "n" * 12 + "ll",
    "somerville_utf16.csv": "n" * 7,
    "special_elections.csv": "dllnnnn",
    "taipei_real_estate.xlsx": "n" * 8,
}


@pytest.mark.parametrize("name", MESSY_KINDS)
def test_real_messy_files(shared, name):
    [truth] = [each for each in json.loads((shared / "messy/messy.json").read_text()) if each["file"] == name]
    sheet = read(shared / "messy" / name)
    target = sheet.frame[str(truth["target"])]
    if "positive" in truth:
        target = target.cast(pl.String) == truth["positive"]
    assert (sheet.rows, target.count()) == (truth["rows"], truth["rows_with_target"])
    assert target.mean() == pytest.approx(truth["target_mean"], rel=1e-12)
    for column, mean in truth.get("check_means", {}).items():
        assert sheet.frame[column].mean() == pytest.approx(mean, rel=1e-12)
    assert "".join(each["kind"][0] for each in sheet.spellings.values()) == MESSY_KINDS[name]
    assert read(shared / "messy" / name, None, sheet.spellings).frame.equals(sheet.frame)
    with read(shared / "messy" / name, Options(large_bytes=0)) as large:
        assert large.frame.collect().equals(sheet.frame)


@pytest.mark.parametrize("name", ["ames", "adult", "titanic", "penguins", "california_housing"])
def test_real_tables_come_through_unchanged(shared, load, name):
    path = shared / "tables" / f"{name}.parquet"
    table = pl.read_parquet(path)
    for sheet in (read(path), load(table.write_csv())):
        assert sheet.frame.equals(table.with_columns(pl.col(pl.String).str.strip_chars()))
        assert sheet.findings == []


def test_stray_quotes_in_real_messages(shared):
    assert read(shared / "sparse/sms_spam.tsv", Options(header=False)).rows == 5574


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a;b\n1,5;x\n")))
    assert read("-").frame.rows() == [(1.5, "x")]


@pytest.mark.parametrize("large_bytes", [None, 0])
def test_a_folder_or_a_pattern_is_one_table(tmp_path, large_bytes):
    (tmp_path / "part2.csv").write_text("a,b\n1,x\n2,x\n")
    (tmp_path / "part10.csv").write_text("B,A\nX,2.5\n")
    (tmp_path / "_SUCCESS").touch()
    for source in (tmp_path, tmp_path / "part*"):
        with read(source, Options(large_bytes=large_bytes)) as sheet:
            assert sheet.frame.lazy().collect().rows() == [(1, "x"), (2, "x"), (2.5, "x")]
            assert sheet.place(2) == f"row 2 of {str(tmp_path / 'part10.csv')!r}"
    (tmp_path / "part11.csv").write_text("a,c\n1,2\n")
    with pytest.raises(InputError, match="different columns"):
        read(tmp_path)


def test_files_in_different_dialects_are_refused(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1.125,1\n2.250,1\n")
    (tmp_path / "2.csv").write_text("a;b\n2,5;1\n")
    with pytest.raises(InputError, match="different formats or separators"):
        read(tmp_path)


def test_partitions_become_columns(tmp_path):
    for year in (2023, 2024):
        pl.DataFrame({"x": [0.5]}).write_parquet(tmp_path / f"year={year}/city=A%20B/0.parquet", mkdir=True)
    assert read(tmp_path).frame.rows() == [(0.5, 2023, "A B"), (0.5, 2024, "A B")]


def test_a_mistyped_file_gets_the_nearest_name(tmp_path):
    (tmp_path / "sales.csv").touch()
    with pytest.raises(InputError, match=r"Did you mean 'sales\.csv'"):
        read(tmp_path / "sale.csv")


def test_a_large_file_is_lazy_names_a_late_stray_and_leaves_nothing_behind(save, r, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    size = 120_000
    table = pl.DataFrame(
        {"x": r.normal(size=size), "id": [f"u{at}" for at in range(size)], "g": ["a"] * size}
    )
    path = save(table.write_csv() + "oops,z,A\n")
    with read(path, Options(large_bytes=10**6, kept=("id",))) as sheet:
        path.unlink()
        assert isinstance(sheet.frame, pl.LazyFrame)
        assert sheet.frame.collect().rows() == [*table.rows(), (None, "z", "a")]
        assert sheet.kept.collect()["id"][-1] == "z"
        assert "'oops' in row 120002" in sheet.findings[0].message
    with pytest.raises(InputError):
        read(save("a,b\n1,2\n"), Options(large_bytes=0, needed=("c",)))
    assert not list(scratch.iterdir())


def test_a_wide_file(load, r):
    values = r.normal(size=(5, 3000))
    np.testing.assert_array_equal(load(pl.DataFrame(values).write_csv()).frame.to_numpy(), values)


def test_a_clean_file_imports_nothing_heavy(save):
    path = save("a,b,c\n1.5,x,2020-01-01\n")
    heavy = {"pandas", "pyarrow", "scipy", "sklearn", "numba", "chardet", "fastexcel"}
    code = "import sys, downslope.tables.files as f; f.read(sys.argv[1])"
    code += f"; assert not {heavy} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, path], check=False).returncode == 0


@pytest.mark.parametrize(
    "option",
    [{"decimal": ";"}, {"date_order": "dm"}, {"separator": "::"}, {"encoding": "x"}, {"skip_rows": -1}],
)
def test_bad_options_are_named_by_their_flags(option):
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        Options(**option)


def test_find_column():
    names = ["Unit price", "a", "A", "Ab", "AB"]
    assert [find_column(name, names) for name in (" unit  PRICE", "A", "a ")] == ["Unit price", "A", "a"]
    with pytest.raises(InputError, match="Did you mean 'Unit price'"):
        find_column("unit prize", names)
    with pytest.raises(InputError, match="exact name"):
        find_column("ab", names)


@pytest.mark.parametrize("lazy", [False, True])
def test_findings_on_the_order_of_rows(r, lazy):
    days = [date(2020, 1, 1) + timedelta(at // 2) for at in range(40)]
    frame = pl.DataFrame(
        {
            "No": range(1, 41),
            "thinned": [*range(20), *range(25, 45)],
            "year": range(1980, 2020),
            "dose": range(0, 200, 5),
            "target": range(40),
            "newest first": days[::-1],
            "shuffled": [days[at] for at in r.permutation(40)],
            "constant": days[:1] * 40,
        }
    )
    frame = frame.lazy() if lazy else frame
    assert list(row_number_findings(frame, skip=["target"])) == ["No", "thinned"]
    assert list(date_order_findings(frame)) == ["newest first"]
    assert not row_number_findings(frame.head(4))
