from pathlib import Path

import pytest

from downslope.report import lesson


@pytest.fixture
def calls(monkeypatch):
    calls = {}
    monkeypatch.setattr(lesson, "write_lesson", lambda path, **own: calls.update(own))
    monkeypatch.setattr(lesson, "open_page", lambda path: calls.update(opened=path))
    return calls


def test_the_page_is_written(run, save, policies):
    run("learn", save(policies), "--target", "cost", "--out", "page.html", "--no-open")
    assert "<html" in Path("page.html").read_text("utf-8")


def test_the_default_feature_is_the_most_correlated_but_no_row_number(run, save, policies, calls):
    table = policies["years", "age", "area", "cost"].sort("cost").with_row_index("n")
    table[3, "age"] = None
    run("learn", save(table), "--target", "cost", "--out", "page.html")
    assert (calls["feature"], calls["opened"]) == ("age", Path("page.html"))
    assert calls["y"].tolist() == table.drop_nulls()["cost"].to_list()


def test_a_named_feature(run, save, policies, calls):
    run("learn", save(policies), "--target", "cost", "--feature", "YEARS", "--out", "page.html", "--no-open")
    assert calls["x"].tolist() == policies["years"].to_list()
    assert "opened" not in calls


@pytest.mark.parametrize("flags", ["", "--target left", "--target cost --feature area"])
def test_a_line_needs_numbers(run, save, policies, flags):
    assert "Error" in run("learn", save(policies), *flags.split(), status=2).err
