from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption(
        "--require-imports", action="store_true", help="fail a test that would skip for want of a package"
    )


def pytest_configure(config):
    if config.getoption("--require-imports"):
        pytest.importorskip = lambda name, **_: import_module(name)


@pytest.fixture(scope="session")
def shared():
    """The folder of public reference data, which is not part of the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference data in ../shared/data is not there")
    return SHARED_DATA


@pytest.fixture
def r():
    return np.random.default_rng(0)


@pytest.fixture
def rentals(r):
    """Rows with each kind of column, gaps in each, and a target for each kind of loss."""
    import polars as pl

    rows = 400
    area, town = r.uniform(20, 120, rows), r.choice(["Ayr", "O'Hare", 'the "Hill"'], rows)
    day, floor = r.integers(19_000, 19_700, rows), r.integers(1, 5, rows)
    signal = (area - 70) / 40 + (town == "Ayr") + (day - 19_350) / 700 + 0.3 * (floor == 2)
    table = pl.DataFrame(
        {
            "area": area,
            "town": town,
            "day": pl.Series(day).cast(pl.Date),
            "floor": floor,
            "lift": r.random(rows) < 0.4,
            "log_years": r.normal(0, 0.3, rows),
            "rent": 900 + 200 * signal + r.normal(0, 50, rows),
            "calls": r.poisson(np.exp(0.5 * signal)),
            "left": np.where(signal + r.logistic(size=rows) > 0, "yes", "no"),
            "band": np.array(["low", "mid", "top"])[np.digitize(signal + r.normal(size=rows), [-0.5, 1])],
        }
    )
    return table.with_columns(
        pl.when(pl.Series(r.random(rows) > 0.1)).then(name).alias(name) for name in ("area", "town", "day")
    )
