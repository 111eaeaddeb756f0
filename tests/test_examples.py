"""The worked examples run, and find the truth behind their made-up data."""

import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(FOLDER / f"{name}.py"))


def test_a_forecast(run):
    found = run("forecast")
    assert found["error"] < 10  # The noise alone gives 8.
    assert 0.8 < found["inside"] < 0.98


def test_a_tariff(run):
    ratios = dict(run("tariff")["tariff"]["term", "ratio"].rows())
    true = {"intercept": 0.1, "I(age < 25)": 1.8, "area=town": 1.25, "area=city": 1.5, "area=country": 1}
    assert {term: ratios[term] for term in true} == pytest.approx(true, rel=0.1)


def test_a_curve(run):
    found = run("dose_response")
    assert found["low"] < 12 < found["high"]


def test_a_model_in_a_database(run):
    found = run("export_to_sql")
    expected = found["model"].predict([{"km": km, "carrier": by} for _, km, by in found["orders"]])
    assert list(found["in_database"].values()) == pytest.approx(expected)
