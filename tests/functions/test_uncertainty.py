"""Standard errors agree with their peers, cover the truth, and are withheld where the loss is no bowl."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm

from downslope import DescentWarning, InputError, minimize

TIME = np.linspace(1, 4, 30)
NOISE = np.random.default_rng(0).normal(0, 0.3, 30)
LEVEL = 10 * np.exp(-0.3 * TIME) + NOISE


def misses(p, unit=1):
    return (p[0] * np.exp(-p[1] * TIME) - unit * LEVEL) / (0.3 * unit)


def chi2(p, unit=1):
    return np.sum(misses(p, unit) ** 2)


def test_the_summary_of_a_line_is_that_of_statsmodels():
    run = minimize(lambda p: p["b"] + p["w"] * TIME - LEVEL, {"b": 0, "w": 0}, residuals=True)
    peer, table = sm.OLS(LEVEL, sm.add_constant(TIME)).fit(), run.summary(level=0.9)
    assert run.covariance() == pytest.approx(peer.cov_params())
    assert table["parameter"].to_list() == ["b", "w"]
    assert table.select("low", "high").to_numpy() == pytest.approx(peer.conf_int(0.1))


@pytest.mark.parametrize(("kind", "errordef"), [("chi2", 1), ("likelihood", 0.5)])
def test_errors_agree_with_iminuit(kind, errordef):
    peer = pytest.importorskip("iminuit").Minuit(chi2, [9, 0.2])
    peer.errordef, peer.tol = errordef, 1e-6
    expected = np.array(peer.migrad().hesse().covariance)
    assert minimize(chi2, [9, 0.2]).covariance(kind=kind) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("kind", [None, "chi2"])
def test_errors_agree_with_lmfit(kind):
    lmfit = pytest.importorskip("lmfit")
    start = lmfit.create_params(a=9, k=0.2)
    peer = lmfit.minimize(lambda p: misses([p["a"].value, p["k"].value]), start, scale_covar=kind is None)
    assert minimize(misses, [9, 0.2], residuals=True).covariance(kind) == pytest.approx(peer.covar, rel=1e-4)


@pytest.mark.parametrize("method", ["standard_errors", "covariance", "summary"])
def test_one_number_needs_its_kind(method):
    ask = getattr(minimize(chi2, [9, 0.2]), method)
    with pytest.raises(InputError, match='kind="likelihood"'):
        ask()
    with pytest.raises(InputError, match="Did you mean 'chi2'"):
        ask(kind="chi")


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("factor", [1e-12, 1, 1e12])
def test_errors_follow_the_units_of_the_data_and_of_the_loss(unit, factor):
    expected = minimize(chi2, [9, 0.2]).standard_errors("chi2") * [unit, 1] / np.sqrt(factor)
    run = minimize(lambda p: factor * chi2(p, unit), [9 * unit, 0.2])
    assert run.standard_errors("chi2") == pytest.approx(expected, rel=1e-4)


def test_errors_that_were_asked_for_survive_pickling():
    run = minimize(chi2, [9, 0.2], fixed=[0])
    table, copy = run.summary(kind="chi2"), pickle.loads(pickle.dumps(run))
    assert copy.summary(kind="chi2").equals(table)
    assert table["note"].to_list() == ["fixed", None]
    assert minimize(chi2, [9, 0.2], fixed=[0, 1]).covariance("chi2").tolist() == [[0, 0], [0, 0]]


def test_a_slope_is_covered_though_the_intercept_lies_near_its_bound():
    random, covered = np.random.default_rng(1), []
    for _ in range(150):
        level = 0.25 + 2 * TIME + random.normal(0, 0.6, 30)
        run = minimize(
            lambda p, y: p[0] + p[1] * TIME - y, [1, 1], data=level, residuals=True, bounds=(0, None)
        )
        table = run.summary()
        assert (table["low"][0] or 0) >= 0
        if table["note"][0] == "at its bound":
            covered.append(table["low"][1] < 2 < table["high"][1])
    assert len(covered) > 20
    assert np.mean(covered) > 0.9


def test_a_parameter_pressed_hard_against_its_bound_counts_as_known():
    errors = minimize(chi2, [7, 0.2], bounds={0: (0, 8)}).standard_errors("chi2")
    assert np.isnan(errors[0])
    assert errors[1] == pytest.approx(
        minimize(chi2, [8, 0.2], fixed=[0]).standard_errors("chi2")[1], rel=1e-4
    )


def step(p):
    return np.where(p[0] > TIME, p[1], 3) - np.where(TIME < 2.5, -1, 3) - NOISE


ROUGH = {
    "a step": (step, [2.5, 0], None),
    "a step's chi2": (lambda p: np.sum(step(p) ** 2) / 0.09, [2.5, 0], "chi2"),
    "an onset": (
        lambda p: np.where(p[0] > TIME, 0, p[1] * np.exp(p[0] - TIME)) - 3 * (TIME > 2.5),
        [2.5, 3],
        None,
    ),
    "a median": (lambda p: np.sum(abs(LEVEL[1:] - p[0]) / p[1] + np.log(p[1])), [5, 1], "likelihood"),
    "a flat median": (lambda p: np.sum(abs(LEVEL - p[0]) / p[1] + np.log(p[1])), [5, 1], "likelihood"),
    "a lasso's zero": (lambda p: (p[0] - 1) ** 2 + 3 * abs(p[0]) + (p[1] - p[0]) ** 2, [1, 1], "chi2"),
    "an edge": (lambda p: 30 * np.log(p[0]) + p[1] ** 2 if p[0] > 4 else np.inf, [5, 1], "likelihood"),
}


@pytest.mark.filterwarnings("ignore::downslope.DescentWarning")
@pytest.mark.parametrize(("function", "start", "kind"), ROUGH.values(), ids=ROUGH)
def test_no_errors_beside_a_jump_or_a_corner(function, start, kind):
    run = minimize(function, start, residuals=kind is None)
    assert run.summary(kind=kind)["note"][0] == "beside a jump or a corner"
    with pytest.warns(DescentWarning, match=r"a corner or an edge along 'params\[0\]'"):
        assert np.isnan(run.standard_errors(kind)).all()


def test_a_bend_in_a_curve_or_an_exact_fit_keeps_its_errors():
    bent = 4 * np.maximum(TIME - 2.5, 0) + NOISE
    run = minimize(lambda p: p[1] * np.maximum(TIME - p[0], 0) - bent, [2, 1], residuals=True)
    assert (abs(run.params - [2.5, 4]) < 3 * run.standard_errors()).all()
    exact = minimize(lambda p: p[0] * np.exp(-p[1] * TIME) + p[2] - np.exp(-TIME), [2, 2, 1], residuals=True)
    assert (exact.standard_errors() < 1e-10).all()


def test_a_crowd_of_corners_never_passes_for_a_loose_parameter():
    for seed in range(50):
        sample = np.random.default_rng(seed).laplace(3, 1, 1001)
        run = minimize(lambda p, x: np.sum(abs(x - p[0]) / p[1] + np.log(p[1])), [3.03, 1.01], data=sample)
        assert "not pinned down" not in run.summary(kind="likelihood")["note"].to_list()


@pytest.mark.parametrize("gradient", [None, "nudge"])
def test_an_exact_fit_has_the_errors_of_its_curvature(gradient):
    run = minimize(lambda p: np.sum(((p - [3, 7e5]) / [0.5, 10]) ** 2), [1, 1], gradient=gradient)
    assert run.standard_errors(kind="chi2") == pytest.approx([0.5, 10], rel=1e-5)
