import re
import webbrowser
from functools import cache

import numpy as np
import pytest

from downslope import InputError
from downslope.report.formatting import figure
from downslope.report.lesson import beyond, open_page, write_lesson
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
        "After 100 epochs w is 12.41 and b is 5.65.",
        "b goes from 0 to 0.056",
        "Settles by epoch 5. Each step goes 65% of the way",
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
    for part in page.code[-4:]:
        printed.clear()
        exec(part, names)
        assert [each for (each,) in printed] == re.findall(r"^# (.*)", part, re.M) != []
    assert f"lowest at epoch {names['keep']}," in page.text
    assert names["scores"][-1] > 1.3 * min(names["scores"])
    assert len(names["best"].valleys) == 3


def table(seed):
    r = np.random.default_rng(seed)
    if seed < 3:  # A steep fall from a high start, a handy column, and a line through zero.
        x = r.uniform(*[(0, 9), (1, 12), (1, 5)][seed], 50)
        return x, [650_000 - 30_000 * x, 5 + 2 * x + r.normal(size=50), 3 * x][seed]
    rows = int(r.choice([3, 30, 400]))
    x = r.lognormal(size=rows) if seed % 2 else r.uniform(size=rows)
    x = (x + r.choice([0, -2, 0.3, 1e4])) * 10.0 ** r.integers(-8, 9)
    y = r.choice([-3, 0, 1]) * (x - x.mean()) / x.std() + r.normal(size=rows) + r.choice([0, -20, 1e3])
    return x, y * 10.0 ** r.integers(-6, 7)


def said(pattern, text):
    """The numbers at each # of a sentence."""
    found = re.search(re.escape(pattern).replace(r"\#", r"(-?[\d,]*\.?\d+(?:e[-+]\d+)?)"), text)
    return [float(each.replace(",", "")) for each in found.groups()]


def descent(x, y, rate, epochs, start=(0.0, 0.0), free=(1, 1)):
    """Each epoch's (w, b), with none of downslope's code."""
    path, columns = [np.array(start)], np.array([x, np.ones(len(x))])
    for _ in range(int(epochs)):
        path.append(path[-1] - rate * 2 * columns @ (path[-1] @ columns - y) / len(y) * free)
    return np.array(path)


@pytest.fixture(scope="module")
def later_parts():
    """They do not depend on the rows, so they are made once."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("valleys", "race", "net", "held_out"):
            patch.setattr(beyond, name, cache(getattr(beyond, name)))
        yield


@pytest.mark.usefixtures("later_parts")
@pytest.mark.parametrize("seed", range(12))
def test_what_the_text_says_is_true_of_the_learners_rows(written, seed):
    page = written(write_lesson, *table(seed), "km", "price")
    line, text = own_line(*table(seed), "km", "price"), page.text
    x, y, raw = line.x, line.y, line.raw
    assert not re.search("deliver|courier|distance", text)

    start, held = said("At w = # the loss", text)[0], said("b stays at #,", text)[0]
    bottom = x @ (y - held) / (x @ x)
    before, after = said("the loss is #. Should", text)[0], said("the loss becomes #.", text)[0]
    assert np.sign(after - before) == np.sign(start - bottom)
    ways = re.findall("so w should (grow|shrink)", text)
    assert ["grow" if move > 0 else "shrink" for move in np.diff(page["curve"].ball[:, 0])] == ways[:-1]
    assert {"grow", "shrink"} == set(ways)

    rates = [float(each) for each in re.findall(r'data-name="([\d.e-]+)"', page.source)]
    verdicts = re.findall(r'class="verdict".*?<b>(.*?)</b> (.*?)</p>', page.source)
    for rate, (how, why) in zip(rates, verdicts, strict=True):
        left = (descent(x, y, rate, 100, (start, held), (1, 0))[:, 0] - bottom) / (start - bottom)
        assert ("Diverges" in how) == (abs(left[1]) > 1) == (rate > said("the limit is #.", text)[0])
        assert ("jumps over" in why) == (left[1] < -0.01)
        if "not settled" in how:
            assert abs(left[20]) > 0.01
            assert ("Zigzags" in how) == (left[1] < 0)
        elif "Diverges" not in how:
            assert said("by epoch #", how) == [np.argmax(abs(left) < 0.01)]

    rate, epochs = said("the rate is #.", text)[0], said("After # epochs w is", text)[0]
    path, best = descent(x, y, rate, epochs), np.polyfit(x, y, 1)
    assert said("epochs w is # and b is #.", text) == pytest.approx(path[-1], rel=6e-3, abs=1e-9 * y.std())
    assert (
        np.std(np.polyval(path[-1] - best, x)) + abs(np.polyval(path[-1] - best, x.mean())) < 0.02 * y.std()
    )
    assert "the wrong way" not in text or path[1, 0] * best[0] < 0

    small, best_b = (
        said("Rate # Standardised", text)[0],
        y.mean() - np.cov(raw, y)[0, 1] / raw.var(ddof=1) * raw.mean(),
    )
    crept = descent(raw, y, small, 1000)[-1, 1]
    assert abs(descent(raw, y, rate, 3)[-1, 0]) > 100 * abs(descent(raw, y, rate, 1)[-1, 0])
    assert (
        abs(crept) < 0.1 * abs(best_b) if "barely moves b:" in text else abs(best_b) < 0.05 * np.abs(y).max()
    )
    unaided = re.findall(r"<b>Reached the bottom .* to (\S+)\.</b>", page.source)[-1]
    assert float(unaided.replace(",", "")) == pytest.approx(
        np.mean((np.polyval(best, x) - y) ** 2), rel=1e-3, abs=1e-12 * y.var()
    )

    rate, tolerance, epochs = said("At a rate of #, both slopes are under # after # epoch", text)
    moves = np.abs(np.diff(descent(x, y, rate, epochs + 1), axis=0)).max(axis=1)
    assert moves[-1] < rate * tolerance <= moves[:-1].min(initial=np.inf)
    assert moves[-1] <= said("by more than #.", text)[0]

    assert said("At w = # the slope is +#.", text)[0] > bottom
    leaps = np.array(said("w goes #; #; #; #; #.", text)) - bottom
    assert (leaps[1:] / leaps[:-1] < -1).all()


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
