import pickle

import numpy as np
import pytest
from scipy import stats

from downslope import fit_curve
from downslope.descent.run import Valley
from downslope.report.curve.points import MOST_DRAWN
from downslope.report.curve.wording import plus_minus

TIME = np.linspace(0, 10, 21)


def noise(size, spread=0.1):
    return np.random.default_rng(size).normal(0, spread, size)


def straight(time, a, b):
    return a + b * time


def xy(trace):
    return np.array([trace["x"], trace["y"]], float)


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [
        (6.1349, 0.112, "6.13 ± 0.11"),
        (0.99996, 0.0996, "1.00 ± 0.10"),
        (123456.0, 2345, "123,500 ± 2,300"),
        (1e9 + 0.25, 0.031, "1,000,000,000.250 ± 0.031"),
        (-2.6096e-7, 2.04e-8, "-2.61e-07 ± 0.20e-07"),
        (6.0221e23, 1.2e20, "6.0221e+23 ± 0.0012e+23"),
        (0.1000052, 5.8e-5, "0.100005 ± 0.000058"),
        (-0.0004, 5.0, "0.0 ± 5.0"),
        (2.5, 0.0, "2.5 ± 0"),
    ],
)
def test_a_value_has_the_digits_that_its_error_allows(value, error, shown):
    assert plus_minus(value, error) == shown


def test_the_page_leads_with_the_fit_and_a_lines_band_is_the_textbooks(written):
    y = 1 + 2 * TIME + noise(21, 1)
    fit, line = fit_curve(straight, TIME, y, [0, 0]), stats.linregress(TIME, y)
    page = written(fit.report)
    assert page.names[:3] == ["fit", "residuals", "film"]
    assert page.text.index(f"{line.slope:.3f} ± {line.stderr:.3f}") < page.text.index("The descent")
    assert page["fit"].layout["xaxis"]["title"]["text"] == "time"
    assert xy(page["fit"].trace(name="readings")) == pytest.approx(np.array([TIME, y]), abs=1e-3)
    residuals = y - straight(TIME, line.intercept, line.slope)
    assert page["residuals"].data[0]["y"] == pytest.approx(residuals, abs=1e-3)
    x, edge = xy(page["fit"].trace(name="95% band"))
    width = stats.t.ppf(0.975, 19) * line.stderr * np.sqrt(TIME.var() + (x - 5) ** 2)
    assert np.abs(edge - straight(x, line.intercept, line.slope)) == pytest.approx(width, abs=2e-3)
    assert "The data and the curve" in fit._repr_html_()


def test_doses_over_decades_with_a_control_and_error_bars(written):
    dose = np.append(0, np.geomspace(1e-9, 1e-4, 11))
    fit = fit_curve(lambda x, k: x / (k + x), dose, dose / (1e-6 + dose) + noise(12), [2e-6], sigma=0.1)
    page = written(fit.report)
    axis, dots = page["fit"].layout["xaxis"], page["fit"].trace(name="readings")
    assert axis["type"] == "log"
    assert dots["x"][0] == pytest.approx(10 ** axis["range"][0], rel=1e-3)
    assert dots["error_y"]["array"] == [0.1] * 12
    assert page["residuals"].data[0]["y"] == pytest.approx(fit.residuals / 0.1, abs=1e-3)


def test_complex_readings_are_drawn_in_parts_and_in_their_plane(written):
    y = 2 / (1 + 1j * TIME) + noise(21)
    page = written(fit_curve(lambda w, r, c: r / (1 + 1j * w * c), TIME, y, [1, 2]).report)
    assert page["fit"].trace(name="imaginary part")["y"] == pytest.approx(y.imag, abs=1e-4)
    assert xy(page["plane"].data[0]) == pytest.approx(np.array([y.real, y.imag]), abs=1e-4)


def test_several_columns_get_a_line_for_each_level_or_a_slice_each(written):
    def page(other):
        x, y = {"time": TIME, "<b>": other}, 2 * TIME + 3 * other + noise(21, 0.01)
        return written(fit_curve(lambda x, a, b: a * x["time"] + b * x["<b>"], x, y, [1, 1]).report)

    assert page(np.arange(21) % 3)["fit"].trace(name="&lt;b&gt; = 2")["x"] == TIME[2::3].tolist()
    other = noise(21, 1)
    sliced = page(other)
    assert sliced.names[:4] == ["fit", "residuals", "slice", "slice"]
    assert sliced["slice"].trace(name="readings")["y"] == pytest.approx(
        2 * TIME + 3 * np.median(other), abs=0.05
    )


def test_of_many_readings_a_narrow_peak_and_an_outlier_are_drawn(written):
    def peak(x, height):
        return height * np.exp(-((x - 7000) ** 2) / 8)

    x = np.arange(50_000.0)
    y = peak(x, 5) + noise(len(x)) - 3 * (x == 31_234)
    chart = written(fit_curve(peak, x, y, [1]).report)["fit"]
    drawn = chart.trace(name="readings")["x"]
    assert len(drawn) <= MOST_DRAWN
    assert {7000, 31_234} <= set(drawn)
    assert max(chart.trace(name="curve")["y"]) == pytest.approx(5, abs=0.2)


def test_a_running_sum_and_a_pickled_fit_are_drawn_at_their_readings(written):
    fit = fit_curve(lambda t, a: a * np.cumsum(t), TIME, np.cumsum(TIME) + noise(21), [2])
    for each in fit, pickle.loads(pickle.dumps(fit)):
        curve = written(each.report)["fit"].trace(name="curve")
        assert curve["y"] == pytest.approx(fit.params["a"] * np.cumsum(TIME), rel=1e-4)


def test_a_rival_is_listed_and_drawn(written):
    fit = fit_curve(straight, TIME, TIME + noise(21), [0, 0])
    fit.rivals = [Valley({"a": 1.0, "b": 0.5}, 7.0)]
    page = written(fit.report)
    x, y = xy(page["fit"].trace(name="rival 1"))
    assert y == pytest.approx(1 + x / 2, abs=1e-3)
    assert "Rival 1: a = 1.000, b = 0.5000. Its loss is 7" in page.text
