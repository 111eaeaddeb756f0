"""Each reader of the graph against `predict`: DuckDB, SQLite, ONNX Runtime, and one dict at a time."""

import pickle
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
import sqlglot
from numpy.testing import assert_allclose

from downslope import (
    AdditiveClassifier,
    AdditiveRegressor,
    DescentWarning,
    InputError,
    LinearClassifier,
    LinearRegressor,
    NetClassifier,
    NetRegressor,
    load,
)
from downslope.models.export import description

duckdb, onnx, onnxruntime = map(pytest.importorskip, ("duckdb", "onnx", "onnxruntime"))
pytestmark = pytest.mark.filterwarnings("ignore::downslope.DescentWarning")

COLUMNS = ["area", "town", "day", "floor", "lift"]


def in_sql(model, table, folder, dialect, **options):
    model.export(folder / "m.sql", dialect=dialect, **options)
    text = (folder / "m.sql").read_bytes().decode()
    if dialect == "duckdb":
        with duckdb.connect(config={"threads": 1}) as database:
            database.register("data", table.to_arrow())
            return database.sql(text).pl()
    table = table.with_columns(pl.col(pl.Date, pl.Datetime).cast(pl.String))
    names = ", ".join('"' + name.replace('"', '""') + '"' for name in table.columns)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({names})")
        database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * table.width)})", table.rows())
        found = database.execute(text)
        return pl.DataFrame(found.fetchall(), [each[0] for each in found.description], orient="row")


def in_onnx(model, table, folder):
    model.export(folder / "m.onnx")
    onnx.checker.check_model(folder / "m.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, feed = onnxruntime.InferenceSession(folder / "m.onnx", options), {}
    for each in session.get_inputs():
        cells = table[each.name]
        if each.type == "tensor(string)":
            feed[each.name] = cells.cast(pl.String).fill_null("").to_numpy()
        else:
            cells = cells.dt.epoch("us") / 86_400e6 if cells.dtype.is_temporal() else cells
            feed[each.name] = cells.cast(pl.Float64).to_numpy()
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, feed), strict=True))


def check(model, table, folder, tolerance=1e-9, **offset):
    """Every reader that takes this kind of model gives what `predict` gives."""
    is_net, has_classes = model.model_.kind == "net", hasattr(model, "classes_")
    expect = model.predict_proba if has_classes else model.predict
    expected, labels = expect(table, **offset), model.predict(table, **offset).tolist()
    found = in_onnx(model, table, folder)
    assert_allclose(found["probabilities" if has_classes else "prediction"], expected, tolerance, tolerance)
    assert not has_classes or found["prediction"].tolist() == labels
    for dialect in () if is_net else ("duckdb", "sqlite"):
        found = in_sql(model, table, folder, dialect)
        assert_allclose(found[:, 1:] if has_classes else found["prediction"], expected, tolerance, tolerance)
        assert not has_classes or found["prediction"].to_list() == labels
    rows = table.head(40).to_dicts()
    assert_allclose([expect(row, **offset)[0] for row in rows], expected[:40], tolerance, tolerance)
    if not is_net:
        assert any(model.model_._one_row(row, offset.get("offset")) is not None for row in rows)
        model.export(folder / "m.sql", dialect="postgresql")
        assert sqlglot.parse_one((folder / "m.sql").read_text(), dialect="postgres").key == "select"


@pytest.fixture
def new(rentals):
    """With unseen levels, later dates, a NaN, and gaps in columns that had none."""
    rows = rentals.head(120)
    return rows.with_columns(
        rows["town"].scatter([1, 2], "new"),
        rows["floor"].scatter([2, 3], 7).scatter(4, None),
        rows["lift"].scatter(5, None),
        rows["area"].scatter(6, np.nan).scatter(7, 150.0),
        rows["day"].dt.offset_by("200d"),
    )


@pytest.mark.parametrize(
    ("model", "target", "offset"),
    [
        (LinearRegressor(), "rent", None),
        (LinearRegressor(alpha=30, l1_ratio=1), "rent", "log_years"),
        (LinearRegressor("poisson", categories=["floor", "lift"]), "calls", "log_years"),
        (LinearClassifier(), "left", "log_years"),
        (LinearClassifier(categories=["floor"]), "band", None),
    ],
)
def test_linear_models(model, target, offset, rentals, new, tmp_path):
    model.fit(rentals[[*COLUMNS, target, *filter(None, [offset])]], target, offset=offset).save(
        tmp_path / "m"
    )
    check(load(tmp_path / "m"), new, tmp_path, offset=offset)


@pytest.mark.parametrize(
    "formula",
    [
        "log(rent) ~ log(area) * town + poly(day, 3) + sqrt(floor):lift",
        "rent ~ I(max(area, 50)^2 / floor - -1) + I(sin(day / 58)) + I(tanh(log10(area))) + town * C(floor)",
        "rent ~ 0 + floor + C(floor):area + I(cbrt(70 - area) + logistic(lift))",
        "rent ~ I(area < 60) * town + I((floor >= 2) * (floor != 3) * area) + I(floor == 1) + I(area <= 9^2)",
        "rent ~ s(log(area)) + s(day) + town",
        "rent ~ area | town:C(floor) + lift",
    ],
)
def test_formulas(formula, rentals, new, tmp_path):
    check(LinearRegressor(formula=formula).fit(rentals), new, tmp_path)


@pytest.mark.parametrize(
    ("model", "target", "columns"),
    [
        (NetRegressor(epochs=3), "rent", COLUMNS),
        (NetRegressor(epochs=3, loss="poisson", members=2), "calls", ["town"]),
        (NetRegressor([5], "relu", epochs=3, learning_rate=0.01), "rent", ["floor", "lift"]),
        (NetClassifier(epochs=3, activation="tanh"), "left", COLUMNS),
        (NetClassifier(epochs=3, categories=["floor"]), "band", COLUMNS),
    ],
)
def test_nets(model, target, columns, rentals, new, tmp_path):
    check(model.fit(rentals[columns], rentals[target]), new, tmp_path, 1e-4)


PAIRS = [("area", "floor"), ("town", "area"), ("day", "town"), ("town", "lift")]


@pytest.mark.parametrize(
    ("model", "target", "offset"),
    [
        (AdditiveRegressor(pairs=PAIRS, categories=["lift"]), "mixed", None),
        (AdditiveRegressor("poisson"), "calls", "log_years"),
        (AdditiveClassifier(), "left", None),
        (AdditiveClassifier(pairs=PAIRS[:2]), "band", None),
    ],
)
def test_additive_models(model, target, offset, rentals, new, tmp_path):
    area, day, is_ayr = (
        pl.col("area").fill_null(0) / 20,
        pl.col("day").cast(pl.Int32).fill_null(0),
        pl.col("town").eq_missing("Ayr"),
    )
    mixed = (
        area.sin() * (pl.col("floor") + is_ayr)
        + is_ayr * (pl.col("lift") + day % 19_000 / 300)
        + pl.col("log_years")
    )
    table = rentals.with_columns(mixed=mixed)[[*COLUMNS, target, *filter(None, [offset])]]
    model.fit(table, target, offset=offset)
    assert target != "mixed" or all(each.values.any() for each in model.model_.effects if len(each.axes) == 2)
    check(model, new, tmp_path, offset=offset) if offset else check(model, new, tmp_path)


def test_the_calendar_of_a_time(r, tmp_path):
    seconds = r.integers(-4e7, 4e7, 3000)
    table = pl.DataFrame({"at": pl.Series(seconds * 1000).cast(pl.Datetime("ms")).scatter(0, None)})
    days, hours = seconds / 86_400, seconds % 86_400 / 3600
    y = (
        np.sin(days / 58.13)
        + (days % 7 < 2) * (1 + np.cos(hours / 3.82))
        + days / 400
        + r.normal(0, 0.1, 3000)
    )
    later = table[:300].with_columns(pl.col("at").dt.offset_by("1y"))
    check(AdditiveRegressor().fit(table, y), later, tmp_path, 1e-7)
    check(NetRegressor(epochs=2, members=1).fit(table, y), later, tmp_path, 1e-4)


def test_names_and_levels_stay_text(r, tmp_path):
    texts = [
        "it's",
        'say "a"',
        "a\\",
        "x'); DROP TABLE data; --",
        "/* */",
        "é\n日本",
        "%s ?",
        "v1",
        "c0",
        "{0}",
        "t.t",
    ]
    table = pl.DataFrame(
        {name: r.choice(texts, 200) if at % 2 else r.normal(size=200) for at, name in enumerate(texts)}
    )
    check(LinearClassifier().fit(table, r.choice(texts[:4], 200)), table, tmp_path)


@pytest.mark.parametrize(
    ("levels", "stored"),
    [
        (["no", "yes"], [False, True]),
        (["N", "Y"], [False, True]),
        (["FALSE", "TRUE"], [0, 1]),
        (["007", "010", "-03"], [7, 10, -3]),
        (["0.50", "2.0"], [0.5, 2.0]),
    ],
)
@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_labels_that_a_database_gave_a_type_are_still_their_levels(levels, stored, dialect, tmp_path):
    effects = np.arange(len(levels)) ** 2 + 5.0
    model = LinearRegressor().fit({"code": levels * 4}, np.tile(effects, 4))
    assert_allclose(in_sql(model, pl.DataFrame({"code": stored}), tmp_path, dialect)["prediction"], effects)


def test_a_number_that_two_levels_spell_is_neither():
    assert description.texts_of(["01", "001", "2"]) == {"01": 0, "001": 1, "2": 2, "2.0": 2}


def test_sqlite_reads_the_text_of_an_imported_file(tmp_path):
    model = LinearRegressor().fit({"x": [0.0, 1, 2, 9]}, [1.0, 3, 5, 19])
    cells = pl.DataFrame({"x": ["2.5", "NA", "", "TRUE", "false"]})
    assert_allclose(in_sql(model, cells, tmp_path, "sqlite")["prediction"], [6, 7, 7, 3, 1])


def test_categories_of_many_levels(r, tmp_path):
    codes = pl.Series(r.integers(150, size=1500)).cast(pl.String)
    table = pl.DataFrame(
        {"id": codes, "mail": codes + "é@site", "x": r.normal(size=1500), "k": r.choice([*"ab"], 1500)}
    )
    for formula in ("x ~ id * k", "x ~ mail", "x ~ 1 | id:k"):
        check(
            LinearRegressor(formula=formula).fit(table[:900]),
            table.with_columns(table["id"].scatter(0, "")),
            tmp_path,
        )


def test_times_are_in_utc_whatever_their_zone(r, tmp_path):
    times = pl.Series([datetime.fromtimestamp(each, UTC) for each in r.integers(17e8, 1701e6, 50).tolist()])
    table = pl.DataFrame({"at": times.dt.convert_time_zone("Asia/Tokyo")})
    check(LinearRegressor().fit(table, times.dt.epoch("s") - 17e8), table, tmp_path, 1e-5)


@pytest.mark.parametrize("labels", [[False, True], [0.5, 2.0], list(range(0, 90, 3))])
def test_an_array_of_many_columns_and_any_classes(labels, r, tmp_path):
    X = r.normal(size=(300, 120 if len(labels) == 2 else 2))
    model = LinearClassifier(alpha=0.1).fit(
        X, r.choice(labels, 300) * 2 if labels[0] == 0.5 else r.choice(labels, 300)
    )
    table = pl.DataFrame(X, [f"x{at}" for at in range(X.shape[1])])
    assert in_onnx(model, table, tmp_path)["prediction"].tolist() == model.predict(X).tolist()
    assert_allclose(in_sql(model, table, tmp_path, "sqlite")[:, 1:], model.predict_proba(X))
    assert_allclose(
        model.predict_proba(dict(reversed(table.row(0, named=True).items()))), model.predict_proba(X[:1])
    )


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_kept_columns_come_first_and_a_missing_column_is_an_error(dialect, rentals, tmp_path):
    table = rentals.rename({"rent": "prediction"})
    model = LinearClassifier().fit(table[COLUMNS], table["left"])
    found = in_sql(model, table, tmp_path, dialect, keep=["town", "prediction"])
    assert found.columns == ["town", "prediction (kept)", "prediction", "probability_no", "probability_yes"]
    assert found["town"].equals(table["town"])
    with pytest.raises((duckdb.Error, sqlite3.Error), match="area"):
        in_sql(model, table.drop("area"), tmp_path, dialect)


def test_an_offset_with_no_name_is_the_column_offset(rentals, tmp_path):
    model = LinearRegressor().fit(rentals[COLUMNS], rentals["rent"], offset=rentals["log_years"])
    check(model, rentals.rename({"log_years": "offset"}), tmp_path, offset="offset")


def test_one_row_warns_and_refuses_as_a_table_does(rentals):
    model = LinearRegressor(formula="rent ~ log(area) + town * C(floor)")
    model.fit(rentals.filter((pl.col("town") != "Ayr") | (pl.col("floor") != 1)))
    row = {"area": 50, "town": "Ayr", "floor": 2}
    assert model.predict(row) == pickle.loads(pickle.dumps(model)).predict(row)
    for change, message in {
        ("town", "new"): "never saw",
        ("floor", 1): "never saw",
        ("area", 1e4): "'area' has 1 row",
    }.items():
        with pytest.warns(DescentWarning, match=message):
            model.predict(row | dict([change]))
    with pytest.raises(InputError, match="no finite value"):
        model.predict(row | {"area": 0})


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m.txt", {}, "end in .sql or .onnx"),
        ("m.sql", {"dialect": "sqllite"}, "Did you mean 'sqlite'"),
        ("m.sql", {"keep": [3]}, "take names"),
        ("m.sql", {"table": "a\0"}, "NUL"),
        ("m.onnx", {"keep": "town"}, "are for SQL"),
    ],
)
def test_bad_options_write_nothing(name, options, message, rentals, tmp_path):
    with pytest.raises(InputError, match=message):
        LinearRegressor().fit(rentals[COLUMNS], rentals["rent"]).export(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_exported_says_why(rentals, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="uses erf"):
        LinearRegressor(formula="rent ~ I(erf(area / 99))").fit(rentals).export(tmp_path / "m.sql")
    net = NetRegressor(epochs=1).fit(rentals[COLUMNS], rentals["rent"])
    with pytest.raises(InputError, match="onnx file"):
        net.export(tmp_path / "m.sql")
    monkeypatch.setattr(description, "MOST_LEVELS", 3)
    with pytest.raises(InputError, match="may have up to"):
        net.export(tmp_path / "m.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "downslope.models.export.onnx")
    with pytest.raises(InputError, match="pip install onnx"):
        net.export(tmp_path / "m.onnx")
