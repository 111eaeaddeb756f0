import re
import webbrowser

import numpy as np
import pytest

from downslope import InputError
from downslope.report.formatting import figure
from downslope.report.lesson import open_page, slopes, together, write_lesson
from downslope.report.lesson.line import own_line

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DescentWarning")


def test_the_lesson_shows_the_textbook_figures(written):
    text = written(write_lesson).text
    for words in [
        "the loss is 485.00",
        "becomes 484.21",
        "here -78.97",
        "0 − 0.1 × (-79.00) = 7.90",
        "Rate 0.01: w = 9.02, loss 35.14. Rate 0.1: w = 12.24, loss 1.65.",
        "Rate 0.35: w = -1224.61, loss 4938139.",
        "the limit is 0.3098",
        "= 9.77; b = 0 − 0.1 × (-50.00) = 5.00. The loss falls from 749.00 to 29.77.",
        "40,699,231,079",
        "Rate 0.00002",
        "under 0.001 after 268 epochs",
        "200 of the 200 points",
    ]:
        assert words in text


@pytest.mark.parametrize("is_own", [False, True])
def test_the_code_on_the_page_runs_and_prints_what_it_says(written, r, is_own):
    x = r.uniform(1990, 2024, 900)
    page = written(write_lesson, *((x, 4000 * (x - 1980) + r.normal(0, 3e4, 900)) if is_own else ()))
    printed, code = [], "\n".join(page.code)
    names = {"print": lambda *values: printed.append(values)}
    exec(code, names)
    shown = [
        " ".join(str(each) if isinstance(each, int) else figure(each) for each in values)
        for values in printed
        if not isinstance(values[0], str)
    ]
    assert shown == re.findall(r"print\(.*  # (.*)", code)
    assert len(shown) == 5
    assert f"lowest at epoch {names['keep']}," in page.text
    assert names["scores"][-1] > 1.3 * min(names["scores"])
    assert len(names["best"].valleys) == 3


@pytest.mark.parametrize("seed", range(12))
def test_what_the_text_claims_holds_for_any_columns(seed):
    r = np.random.default_rng(seed)
    rows = int(r.choice([3, 30, 2000]))
    x = (r.lognormal(size=rows) + r.choice([0, -2, 1e4])) * 10.0 ** r.integers(-8, 9)
    y = (
        r.choice([-3, 0, 1]) * (x - x.mean()) / x.std() + r.normal(size=rows) + r.choice([0, 1e3])
    ) * 10.0 ** r.integers(-6, 7)
    line = own_line(x, y, "x", "y")
    with np.errstate(all="ignore"):
        rates, scales = slopes.rates(line), together.scales(line)
    slow, good, big = (rates["choices"][f"{rate:g}"].outcome for rate in rates["three"])
    assert good.loss < slow.loss < slow.history.loss[0] < big.loss
    assert good.params["w"] == pytest.approx(line.bottom, abs=1e-4 * abs(line.bottom - line.start))
    assert big.stop == "diverged"
    exploded, crawled, _, automatic = (scene.outcome for scene in scales["choices"].values())
    assert exploded.stop == "diverged"
    assert crawled.stop != "diverged"
    assert automatic.loss == pytest.approx(
        np.mean((np.polyval(np.polyfit(line.x, line.y, 1), line.x) - line.y) ** 2), rel=1e-4
    )
    assert together.stop(line)["run"].converged


def test_a_column_that_seldom_varies_still_varies_in_the_sample(r):
    x = np.zeros(100_000)
    x[123] = 1
    assert np.ptp(own_line(x, r.normal(size=len(x)), "x", "y").x) > 0


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        ([1, 2, 3], None, "both x and y"),
        ([1, 1, 1], [1, 2, 3], "different values of 'km'"),
        ([1, 2, 3], [1, np.nan, 3], "'hours' is missing"),
        ([1, 2, 3], [1, 2], "3 rows"),
        ([], [], "different values"),
        ([1, 2, 3], [1, 2, 1e200], "'hours' are too large"),
    ],
)
def test_columns_that_make_no_line_are_refused(tmp_path, x, y, words):
    with pytest.raises(InputError, match=words):
        write_lesson(tmp_path / "lesson.html", x, y, "km", "hours")


def test_open_page_hands_the_browser_an_absolute_address(monkeypatch, tmp_path):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    monkeypatch.chdir(tmp_path)
    open_page("my lesson.html")
    assert opened == [f"{tmp_path.resolve().as_uri()}/my%20lesson.html"]
