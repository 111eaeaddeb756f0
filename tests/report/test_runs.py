import html
import math
import pickle
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from downslope import minimize
from downslope.report.landscape import probe

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DescentWarning")


def test_one_parameter_gets_the_real_curve_the_ball_and_its_slope(written, deliveries):
    page = written(deliveries.descend(6, fixed=["b"], learning_rate=0.1, epochs=10).report)
    assert page.names == ["curve", "epochs"]
    curve, stroke = page["curve"].data[0], page["curve"].trace(name="slope")
    np.testing.assert_allclose(curve["y"], deliveries.mse(curve["x"], 6), rtol=1e-3)
    np.testing.assert_allclose(page["curve"].ball[:3], [[0, 485], [7.90, 62.36], [10.70, 9.28]], atol=0.006)
    assert np.diff(stroke["y"]["frames"][0]) / np.diff(stroke["x"]["frames"][0]) == pytest.approx(
        -79, abs=0.02
    )
    assert "w = 0 − 0.1 × (-79.00) = 7.90. The loss falls from 485.00 to 62.36." in page.text
    assert "6 (held)" in page.text


def test_two_parameters_get_contours_and_a_curve_each_that_follows_the_other(written, deliveries):
    run = deliveries.descend(learning_rate=0.1, epochs=10)
    page = written(run.report)
    assert page.names == ["contours", "curve", "curve", "epochs"]
    np.testing.assert_allclose(page["contours"].ball[[1, 10]], [[9.77, 5.00], [12.21, 6.03]], atol=0.006)
    lines = page["contours"].trace(type="contour")
    real = deliveries.mse(*np.meshgrid(lines["x"], lines["y"])).ravel()
    assert np.diff(np.ravel(lines["z"])[np.argsort(real)]).min() > -0.01
    over_b = page.charts[2].data[0]
    for epoch in (0, 1, 2):
        real = deliveries.mse(run.history.params[epoch]["w"], over_b["x"])
        np.testing.assert_allclose(over_b["y"]["frames"][epoch], real, rtol=1e-3)


def test_a_slice_passes_through_the_start_and_the_result(written):
    def bowl(p):
        return np.sum((np.array([1, 2, 3, 1.5]) * (p - 3)) ** 2)

    page = written(minimize(bowl, np.zeros(4), learning_rate=0.05, epochs=300).report)
    assert "slice" in page.text
    np.testing.assert_allclose(page["slice"].ball[[0, -1]], [[0, 0], [1, 0]], atol=1e-6)
    lines = page["slice"].trace(type="contour")
    row, column = np.unravel_index(np.argmin(lines["z"]), np.shape(lines["z"]))
    assert (lines["x"][column], lines["y"][row]) == pytest.approx((1, 0), abs=0.2)


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("rate", [1.1, 1e3, 1e150])
def test_a_run_that_overflows_keeps_its_ball_on_the_chart(written, size, rate):
    page = written(
        minimize(lambda p: np.sum((p - 1) ** 2), np.zeros(size), learning_rate=rate, epochs=2500).report
    )
    assert "Diverged" in page.text
    assert "rate_too_big" in page.text
    chart = page.charts[0]
    for places, axis in zip(chart.ball.T, ("xaxis", "yaxis"), strict=True):
        low, high = chart.layout[axis]["range"]
        assert ((low <= places) & (places <= high)).all()


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("start", [0.0, 1.0])
def test_a_run_that_never_moved_still_shows_its_surroundings(written, size, start):
    page = written(minimize(lambda p: np.sum((p - 1) ** 2), np.full(size, start), epochs=0).report)
    assert 0.1 < np.ptp(page.charts[0].layout["xaxis"]["range"]) < 100


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_change_the_picture(written, unit):
    def picture(unit):
        run = minimize(lambda p: (p / unit - 3) ** 2, unit, learning_rate=0.2 * unit**2, epochs=5)
        return written(run.report)["curve"].ball / [unit, 1]

    np.testing.assert_allclose(picture(unit), picture(1.0), rtol=1e-3)


def test_a_slice_between_bounds_shows_the_loss_and_names_the_bounds_that_bind(written):
    page = written(
        minimize(lambda p: np.sum((p - [1, -2, 3, -4, 5, 0.5]) ** 2), np.zeros(6), bounds=(0, 2)).report
    )
    lines = page["slice"].trace(type="contour")
    assert 0.1 < np.ptp(lines["y"]) < 10
    row, column = np.unravel_index(np.argmin(np.array(lines["z"], float)), np.shape(lines["z"]))
    assert (lines["x"][column], lines["y"][row]) == pytest.approx((1, 0), abs=0.1)
    assert "'params[1]' and 'params[3]' ended on their lower bounds" in page.text
    assert "params[4]2 (at its upper bound)" in page.text


def stars(chart):
    """Their places, which must be on the chart."""
    marks = chart.trace(meta="landmarks")
    for axis in "xy":
        low, high = chart.layout[f"{axis}axis"]["range"]
        assert low <= min(marks[axis]) <= max(marks[axis]) <= high
    return np.column_stack([marks["x"], marks["y"]])


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_crawl_is_drawn_with_the_bottom_that_it_missed(written, size):
    run = minimize(lambda p: 7 + np.sum((p - 12) ** 2), np.zeros(size), learning_rate=1e-6, epochs=20)
    page = written(run.report)
    expected = {1: [12, 7], 2: [12, 12], 5: [1 / 4e-5, 0]}[size]
    assert stars(page.charts[0])[0] == pytest.approx(expected, rel=1e-3, abs=1e-2)
    assert page["epochs"].layout["yaxis"]["range"][0] < 7


def test_a_run_that_arrived_or_has_no_bottom_gets_no_star(written):
    for loss in (lambda w: (w - 12) ** 2, lambda w: -w):
        assert "landmarks" not in written(minimize(loss, 0, learning_rate=0.1, epochs=30).report).source


@pytest.mark.parametrize("size", [1, 2, 3])
def test_every_valley_is_drawn(written, size):
    run = minimize(lambda p: np.sum(p**4 - 3 * p**2 + p), np.ones(size), starts=16)
    page = written(run.report)
    assert len(run.valleys) > size
    expected = [[*each.params, each.loss][:2] for each in run.valleys]
    if size > 2:
        expected = [[at + 1, each.loss] for at, each in enumerate(run.valleys)]
    np.testing.assert_allclose(stars(page["valleys"] if size > 2 else page.charts[0]), expected, rtol=1e-3)


def test_a_blow_up_is_told_once(written):
    text = written(minimize(lambda w: w * w, 1, learning_rate=1.5, epochs=5).report).text
    assert text.lower().count("the loss grew from") == 1


def test_a_long_run_keeps_its_first_steps_its_end_and_a_spike(written, deliveries):
    run = deliveries.descend(learning_rate=0.001, epochs=10_000)
    run.history.loss[7777] = 1e5
    page = written(run.report)
    assert len(page["epochs"].ball) < 60
    assert "Epoch 1 " in page.text
    assert "Epoch 10,000" in page.text
    assert len(page["epochs"].data[0]["y"]) < 1500
    assert max(page["epochs"].data[0]["y"]) == 1e5
    assert page["epochs"].layout["yaxis"]["type"] == "log"


def test_a_thinned_history_is_stepped_through_where_it_was_kept(written):
    run = minimize(
        lambda p: (p - 1) @ (p - 1),
        np.zeros(40_000),
        gradient=lambda p: 2 * (p - 1),
        learning_rate=0.05,
        epochs=30,
    )
    page = written(run.report)
    assert page["epochs"].ball[:, 0].tolist() == list(run.history.points)
    assert "The first 24 of 40,000" in page.text


def test_a_sum_is_shown_only_where_it_is_what_happened(written, deliveries):
    text = written(deliveries.descend(6, fixed=["b"], method="adam", learning_rate=0.1, epochs=3).report).text
    assert "rate × slope" not in text
    assert "w goes from 0 to 0.1" in text


def test_drawing_respects_bounds_survives_errors_and_leaves_the_run_alone(written):
    asked, is_drawing = [], False

    def loss(p):
        asked.append(np.array(p))
        if is_drawing and p[1] > 3:
            raise KeyError("never seen by the descent")
        return 100 * p[0] - math.log(p[0]) + (p[1] - 2) ** 2

    run = minimize(loss, [0.5, 0.0], bounds={1: (-0.1, None)}, gradient="nudge")
    before, is_drawing = pickle.dumps(run), True
    asked.clear()
    page = written(run.report)
    assert pickle.dumps(run) == before
    assert min(p[1] for p in asked) >= -0.1
    assert len(asked) < 60_000
    assert "no finite loss" in page.text


@pytest.mark.parametrize(("seconds", "first"), [(0.005, "contours"), (0.5, "path")])
def test_a_slow_loss_gets_a_rough_picture_or_only_its_path(written, monkeypatch, seconds, first):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(probe, "time", clock)
    run = minimize(lambda p: p @ p, [1.0, 2.0], learning_rate=0.3, epochs=4)

    def slow(params):
        clock.now += seconds
        return params @ params

    run.objective = SimpleNamespace(loss=slow)
    page = written(run.report)
    assert page.names[0] == first
    assert ("too slow" in page.text) == (first == "path")
    assert clock.now < 3


def test_a_picture_asks_for_no_slopes(written):
    calls = []
    run = minimize(lambda p: calls.append(1) or math.fsum((p - 1) ** 2), np.zeros(20))
    calls.clear()
    grid = written(run.report)["slice"].data[0]["z"]
    assert len(calls) < 1.1 * np.size(grid)


def test_an_unpickled_run_shows_its_path(written, deliveries):
    run = pickle.loads(pickle.dumps(deliveries.descend(6, fixed=["b"], learning_rate=0.1, epochs=3)))
    assert written(run.report)["path"].ball[1] == pytest.approx([7.90, 62.36], abs=0.006)


def test_a_run_with_nothing_free_has_a_page(written, deliveries):
    assert written(deliveries.descend(fixed=["w", "b"]).report).names == ["epochs"]


def test_a_notebook_gets_the_whole_page_in_a_frame(deliveries):
    shown = deliveries.descend(6, fixed=["b"], learning_rate=0.1, epochs=3)._repr_html_()
    page = html.unescape(re.fullmatch(r'<iframe [^>]*?srcdoc="([^"]*)"></iframe>', shown)[1])
    assert page.startswith("<!doctype html>")
    assert "= 7.90" in page


def test_the_pages_do_not_import_what_is_slow_to_load(tmp_path):
    code = """
import sys
from downslope import minimize
from downslope.report.lesson import write_lesson
minimize(lambda w: w * w, 1.0).report("run.html")
write_lesson("lesson.html")
print(sorted({"sklearn", "numba", "downslope.models"} & set(sys.modules)))
import downslope.report.model.writing
print("sklearn" in sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert (done.stdout.split(), done.stderr) == (["[]", "False"], "")
