import json
import math

import numpy as np
import pytest
from scipy.optimize import curve_fit

from downslope import DescentWarning, fit_curve


def sine(t, height, turning, phase, floor):
    return height * np.sin(turning * t + phase) + floor


def peak(x, height, centre, width, floor=0):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + floor


def growth(year, first, rate):
    return first * np.exp(rate * year)


CASES = {
    "sine": (sine, np.linspace(0, 1e-3, 300), [2, 1.7e5, -2, 5]),
    "ringing": (
        lambda t, a, fade, f, phase: a * np.exp(-t / fade) * np.cos(2 * np.pi * f * t + phase),
        np.linspace(0, 500, 700),
        [3, 60, 0.11, 1],
    ),
    "narrow peak": (peak, np.linspace(1.7e9, 1.7e9 + 1e3, 3000), [4, 1.7e9 + 713, 1.5, 20]),
    "dose": (
        lambda dose, low, high, half, hill: low + (high - low) / (1 + (half / dose) ** hill),
        np.geomspace(1e-12, 1e-4, 25),
        [5, 100, 3e-9, 1.3],
    ),
    "years": (growth, np.arange(1950.0, 2020), [1e-30, 0.04]),
    "two peaks": (
        lambda x, a, m, s, b, n, t: peak(x, a, m, s) + peak(x, b, n, t),
        np.linspace(400, 700, 300),
        [1, 480, 12, 5, 610, 4],
    ),
    "single numbers only": (
        lambda t, a, b, c: [a * math.tanh(b * each) + c for each in t],
        np.linspace(0, 40, 20),
        [3, 0.1, 1],
    ),
}


def noisy(r, curve, x, truth, share=0.03):
    exact = np.array(curve(x, *truth))
    return exact + r.normal(0, share * exact.std(), len(x))


def kinds(fit):
    return [finding.kind for finding in fit.findings]


@pytest.mark.parametrize("case", CASES)
def test_no_start_reaches_the_truth_in_its_plainest_form(r, case):
    curve, x, truth = CASES[case]
    y = noisy(r, curve, x, truth)
    fit = fit_curve(curve, x, y, dict.fromkeys(curve.__code__.co_varnames[1 : len(truth) + 1]))
    assert fit.converged
    assert fit.history.loss[0] == pytest.approx(np.sum((fit.predict(x, fit.history.params[0]) - y) ** 2))
    assert fit.loss <= np.sum((curve(x, *truth) - y) ** 2)
    assert (np.abs(fit.point.params - truth) < 4 * np.array(list(fit.standard_errors().values()))).all()


def test_the_unit_of_y_changes_nothing(r):
    curve, x, truth = CASES["two peaks"]
    y = noisy(r, curve, x, truth)
    small, large = (fit_curve(curve, x, y * unit).point.params for unit in (1e-12, 1e9))
    assert large == pytest.approx(small * [1e21, 1, 1, 1e21, 1, 1], rel=1e-6)


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_nist_with_no_start(shared, unit):
    missed = []
    for case in json.loads((shared / "nist" / "problems.json").read_text()):
        if case["kind"] == "nonlinear":
            model = compile(case["model"].replace("-np.arctan", f"-{unit}*np.arctan"), "nist", "eval")
            fit = fit_curve(
                lambda x, *b, model=model: eval(model, {"np": np, "x": x, "b": b}),
                case["x"],
                np.array(case["y"]) * unit,
                [None] * len(case["start1"]),
            )
            if fit.chi2 > (case["certified_rss"] * (1 + 1e-6) + 1e-22) * unit**2:
                missed.append(case["name"])
            elif unit == 1 and case["name"] != "Lanczos1":  # Its residuals are round-off.
                errors = sorted(fit.standard_errors().values())
                assert errors == pytest.approx(sorted(case["certified_sd"]), rel=1e-3, abs=0), case["name"]
    assert len(missed) <= 1, missed


def test_a_start_chooses_its_valley_and_a_partial_one_too(r):
    x = np.linspace(0, 100, 300)
    y = peak(x, 4, 30, 3) + peak(x, 4.2, 70, 2.2) + r.normal(0, 0.05, len(x))
    y[x > 50] *= 0.8
    for start in ([1, 28, 5], {"centre": 28}):
        fit = fit_curve(lambda x, height, centre, width: peak(x, height, centre, width), x, y, start)
        assert fit.params["centre"] == pytest.approx(30, abs=0.1)
        assert kinds(fit) == []


def test_a_start_on_the_smaller_peak_stands_and_hears_of_the_larger(r):
    x = np.linspace(0, 100, 300)
    y = peak(x, 4, 30, 3) + peak(x, 5, 70, 3) + r.normal(0, 0.05, len(x))
    fit = fit_curve(lambda x, a, m, s: peak(x, a, m, s), x, y, [1, 28, 5])
    assert (fit.params["m"], fit.rivals[0].params["m"]) == pytest.approx((30, 70), abs=0.1)


@pytest.mark.parametrize(("case", "start"), [("sine", [1, 3e4, 0, 0]), ("years", [1, 1])])
def test_a_poor_start_is_followed_by_a_search(r, case, start):
    curve, x, truth = CASES[case]
    fit = fit_curve(curve, x, noisy(r, curve, x, truth), start)
    assert fit.point.params[1] == pytest.approx(truth[1], rel=0.05)
    assert kinds(fit) == ["searched"]


def test_a_start_that_loses_sight_of_a_peak_is_followed_by_a_search(r):
    x = np.linspace(1e9, 1e9 + 100, 300)
    y = noisy(r, peak, x, [2, 1e9 + 40, 1]) + (x - 1e9) / 10
    fit = fit_curve(lambda x, a, m, s, b: peak(x, a, m, s) + b * (x - 1e9), x, y, [1, 1, 1, 1])
    assert fit.params["m"] == pytest.approx(1e9 + 40, abs=0.1)
    assert kinds(fit) == ["searched"]


def test_a_rival_is_reported(r):
    x = np.linspace(-50, 50, 200)
    half = peak(x, 4, 20, 3) + r.normal(0, 0.05, len(x))
    fit = fit_curve(lambda x, a, m, s: peak(x, a, m, s), x, half + 1.001 * half[::-1] + 1e-9)
    assert "rivals" in kinds(fit)
    assert (fit.params["m"], fit.rivals[0].params["m"]) == pytest.approx((-20, 20), abs=0.1)
    assert fit.predict(20, fit.rivals[0].params) == pytest.approx(4, abs=0.1)


def test_a_curve_that_cannot_follow_the_readings_warns():
    x = np.linspace(0, 10, 200)
    with pytest.warns(DescentWarning, match="little better than a flat line"):
        fit_curve(lambda x, a, b: a + b * x, x, np.sin(5 * x))


@pytest.mark.parametrize("start", [None, [4, 4.3, 1, 0.5]])
def test_many_readings_agree_with_scipy(r, start):
    x, truth = r.uniform(0, 10, 70_000), [5, 4, 0.6, 1]
    sigma = 0.2 + x / 20
    y = peak(x, *truth) + r.normal(0, sigma)
    fit = fit_curve(lambda x, a, m, s, c: peak(x, a, m, s, c), x, y, start, sigma=sigma)
    values, covariance = curve_fit(peak, x, y, truth, sigma, True)
    errors = np.sqrt(covariance.diagonal())
    assert (np.abs(fit.point.params - values) < 2e-3 * errors).all()
    assert list(fit.standard_errors().values()) == pytest.approx(errors, rel=5e-4)
    assert fit.history.loss[-1] == pytest.approx(fit.chi2)
    assert np.allclose(fit.residuals, y - fit.predict(x), rtol=0, atol=1e-12)


def test_a_curve_with_a_jump_has_no_errors_on_many_readings(r):
    def switched_on(x, height, at):
        return height * (x > at) * np.exp(at - x)

    x = np.linspace(0, 10, 20_000)
    fit = fit_curve(switched_on, x, switched_on(x, 2, 4) + r.normal(0, 0.5, len(x)), [2, 4.001])
    assert fit.summary()["std_error"].is_null().all()


@pytest.mark.parametrize("start", [None, [3, 0.31414, 3e-5, 0]])
def test_a_peak_that_a_sample_misses(r, start):
    x = np.linspace(0, 1, 200_000)
    y = peak(x, 5, 0.31415, 2e-5, 1) + r.normal(0, 0.01, len(x))
    fit = fit_curve(lambda x, a, m, s, c: peak(x, a, m, s, c), x, y, start)
    assert fit.point.params == pytest.approx([5, 0.31415, 2e-5, 1], rel=0.01)


@pytest.mark.parametrize("start", [None, [1, 1]])
def test_a_curve_that_needs_its_whole_grid(r, start):
    def filling(t, flow, fade):
        return np.cumsum(flow * np.exp(-t / fade)) / 1000

    t = np.linspace(0, 10, 5000)
    y = filling(t, 2, 3) + r.normal(0, 0.01, len(t))
    y[100:900] = np.nan
    assert fit_curve(filling, t, y, start).params == pytest.approx({"flow": 2, "fade": 3}, rel=0.01)
