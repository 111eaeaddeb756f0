import pickle

import numpy as np
import polars as pl
import pytest
from scipy.optimize import curve_fit

from downslope import DescentWarning, InputError, Run, fit_curve

T = np.linspace(0, 10, 60)


def decay(t, first, rate, floor):
    return first * np.exp(-rate * t) + floor


@pytest.fixture
def y(r):
    return decay(T, 5, 0.7, 1) + r.normal(0, 0.1, len(T))


@pytest.mark.parametrize("option", [None, "sigma", "weights"])
def test_values_and_covariance_agree_with_scipy(y, option):
    sigma = np.linspace(0.1, 0.4, len(T))
    options = {None: {}, "sigma": {"sigma": sigma}, "weights": {"weights": 7 / sigma**2}}[option]
    fit = fit_curve(decay, T, y, [1, 1, 0], **options)
    values, covariance = curve_fit(decay, T, y, [1, 1, 0], sigma if option else None, option == "sigma")
    assert isinstance(fit, Run)
    assert fit.converged
    assert list(fit.params.values()) == pytest.approx(values, rel=1e-5)
    assert fit.covariance() == pytest.approx(covariance, rel=1e-3)
    assert fit.summary()["std_error"].to_list() == list(fit.standard_errors().values())
    assert fit.residuals == pytest.approx(y - fit.predict(T))


def test_a_line_has_the_textbook_band(r):
    api = pytest.importorskip("statsmodels.api")
    y, new = 2 * T + r.normal(size=len(T)), np.array([-3.0, 4, 20])
    expected = api.OLS(y, api.add_constant(T)).fit().get_prediction(api.add_constant(new)).conf_int(alpha=0.1)
    assert fit_curve(lambda t, a, b: a + b * t, T, y, [0, 0]).band(new, level=0.9) == pytest.approx(expected)


def test_chi2_errors_and_intervals_agree_with_lmfit(r):
    lmfit = pytest.importorskip("lmfit")
    y = decay(T, 5, 0.3, 1) + r.normal(0, 0.6, len(T))
    fit, theirs = fit_curve(decay, T, y), lmfit.Model(decay).fit(y, t=T, first=5, rate=0.3, floor=1)
    assert (fit.chi2, fit.reduced_chi2) == pytest.approx((theirs.chisqr, theirs.redchi))
    assert fit.correlation()[0, 1] == pytest.approx(theirs.params["first"].correl["rate"], rel=1e-3)
    for name, ends in theirs.conf_interval(sigmas=[0.95]).items():
        assert fit.standard_errors()[name] == pytest.approx(theirs.params[name].stderr, rel=1e-3)
        assert fit.interval(name) == pytest.approx((ends[0][1], ends[2][1]), rel=2e-3)


def test_intervals_with_sigma_agree_with_minos(r):
    iminuit, cost = pytest.importorskip("iminuit"), pytest.importorskip("iminuit.cost")
    y = decay(T, 5, 0.3, 1) + r.normal(0, 0.6, len(T))
    fit = fit_curve(decay, T, y, sigma=0.5)
    theirs = iminuit.Minuit(cost.LeastSquares(T, y, 0.5, decay), **fit.params).migrad().minos(cl=0.9)
    for name, error in theirs.merrors.items():
        ends = np.array(fit.interval(name, 0.9)) - theirs.values[name]
        assert ends == pytest.approx([error.lower, error.upper], rel=1e-2)


def test_a_profile_does_not_depend_on_how_a_parameter_is_written(r):
    years = np.arange(1990.0, 2020)
    y = np.exp(0.05 * (years - 1990)) + r.normal(0, 0.1, len(years))
    factor = fit_curve(lambda t, a, b: a * np.exp(b * t), years, y).interval("a")
    logarithm = fit_curve(lambda t, a, b: np.exp(a + b * t), years, y).interval("a")
    assert np.log(factor) == pytest.approx(logarithm, rel=1e-5)


def test_a_profile_ends_at_a_bound_or_nowhere(r):
    y = 3 * T / (60 + T) + r.normal(0, 0.05, len(T))
    assert fit_curve(lambda t, top, half: top * t / (half + t), T, y).interval("half", 0.9999)[1] == np.inf
    fit = fit_curve(lambda t, top, half: top * t / (half + t), T, y, bounds={"half": (0, 500)})
    assert fit.interval("half", 0.9999)[1] == 500


@pytest.mark.parametrize("size", [60, 6000])
def test_bounds_and_fixed_agree_with_scipy_and_are_never_crossed(r, size):
    t = np.linspace(0, 10, size)
    y, crossed = decay(t, 5, 0.7, 1) + r.normal(0, 0.1, size), []

    def watched(t, first, rate, floor):
        crossed.append(np.any(first < 1) or np.any(first > 4) or np.any(floor != 1.1))
        return decay(t, first, rate, floor)

    fit = fit_curve(watched, t, y, bounds={"first": (1, 4)}, fixed={"floor": 1.1})
    (rate,), covariance = curve_fit(lambda t, rate: decay(t, 4, rate, 1.1), t, y, [1])
    assert fit.params == pytest.approx({"first": 4, "rate": rate, "floor": 1.1}, rel=1e-4)
    errors = [np.nan, covariance[0, 0] ** 0.5, 0]
    assert list(fit.standard_errors().values()) == pytest.approx(errors, rel=1e-2, nan_ok=True)
    assert fit.summary()["note"].to_list() == ["at its bound", None, "fixed"]
    assert fit.interval("first")[1] == 4
    assert not any(crossed)


def test_an_equality_gives_the_fit_of_the_curve_that_has_it_written_in(y, tmp_path):
    fit = fit_curve(decay, T, y, constraints={"type": "eq", "fun": lambda p: p["first"] + p["floor"] - 6})
    values, covariance = curve_fit(lambda t, first, rate: decay(t, first, rate, 6 - first), T, y)
    assert fit.point.params[:2] == pytest.approx(values, rel=1e-5)
    assert fit.covariance()[:2, :2] == pytest.approx(covariance, rel=1e-3)
    assert fit.freedom == len(T) - 2
    fit.report(tmp_path / "fit.html")
    with pytest.raises(InputError, match="constraints"):
        fit.interval("rate")


def test_on_the_edge_of_an_inequality_there_are_no_errors(y):
    fit = fit_curve(decay, T, y, constraints={"type": "ineq", "fun": lambda p: 5 - p["first"] - p["floor"]})
    assert fit.params["first"] + fit.params["floor"] == pytest.approx(5)
    assert np.isnan(fit.covariance()).all()
    assert "no standard errors" in fit.explain()


def test_huber_agrees_with_statsmodels(r):
    api = pytest.importorskip("statsmodels.api")
    y = 1 + 2 * T + r.standard_t(1.5, len(T))
    fit = fit_curve(lambda t, a, b: a + b * t, T, y, loss="huber")
    theirs = api.RLM(y, api.add_constant(T), api.robust.norms.HuberT(1.35)).fit()
    assert list(fit.params.values()) == pytest.approx(theirs.params, rel=1e-4)
    assert list(fit.standard_errors().values()) == pytest.approx(theirs.bse, rel=1e-3)


@pytest.mark.parametrize("size", [200, 5000])
def test_huber_finds_a_peak_among_taller_outliers(r, size):
    x = np.linspace(0, 100, size)
    y = 3 * np.exp(-(((x - 40) / 5) ** 2)) + r.normal(0, 0.1, size) + 100 * (r.random(size) < 0.05)
    fit = fit_curve(lambda x, a, m, s: a * np.exp(-(((x - m) / s) ** 2)), x, y, loss="huber")
    assert fit.params == pytest.approx({"a": 3, "m": 40, "s": 5}, rel=0.05)
    assert fit.interval("m")[0] < fit.params["m"] < fit.interval("m")[1]


def test_missing_readings_are_left_out_and_counted(y):
    t, gappy = T.copy(), np.ma.masked_array(y.copy(), np.arange(len(T)) == 3)
    gappy.data[3], gappy[7], t[9] = 1e9, np.nan, np.nan
    fit, kept = fit_curve(decay, t, gappy), ~np.isin(np.arange(len(T)), [3, 7, 9])
    assert fit.params == pytest.approx(fit_curve(decay, T[kept], y[kept]).params, rel=1e-6)
    assert (fit.left_out, fit.freedom, fit.used.tolist()) == (3, 54, kept.tolist())
    assert "3 readings of 60" in fit.explain()


def test_complex_readings_count_as_two_real_ones(r):
    def impedance(w, series, parallel, capacity):
        return series + parallel / (1 + 1j * w * parallel * capacity)

    def stacked(w, *params):
        return impedance(w, *params).view(float)

    w, truth = np.geomspace(1, 1e7, 40), [20, 900, 1e-7]
    z = impedance(w, *truth) + r.normal(0, 3, 80).view(complex)
    fit, (values, covariance) = fit_curve(impedance, w, z), curve_fit(stacked, w, z.view(float), truth)
    assert list(fit.params.values()) == pytest.approx(values, rel=1e-5)
    assert fit.covariance() == pytest.approx(covariance, rel=1e-3, abs=0)
    assert fit.band(w).mean(axis=1) == pytest.approx(fit.predict(w))


FORMS = {
    "tuple": (lambda u, v: (u, v), lambda x: x),
    "rows": (lambda u, v: [u, v], lambda x: x),
    "columns": (lambda u, v: np.column_stack([u, v]), lambda x: x.T),
    "dict": (lambda u, v: {"u": u, "v": v}, lambda x: (x["u"], x["v"])),
    "frame": (lambda u, v: pl.DataFrame({"u": u, "v": v}), lambda x: (x.u, x.v)),
}


@pytest.mark.parametrize("form", FORMS)
def test_several_columns_of_x(r, form):
    (pack, unpack), (u, v) = FORMS[form], r.uniform(1, 5, (2, 40))
    fit = fit_curve(lambda x, a, b: a * unpack(x)[0] * unpack(x)[1] ** b, pack(u, v), 2 * u * v**-1.5)
    assert fit.params == pytest.approx({"a": 2, "b": -1.5})
    assert fit.predict(pack([1.0, 3, 2], [1.0, 1, 4])) == pytest.approx([2, 6, 0.5])


@pytest.mark.parametrize("size", [100, 10_000])
def test_a_curve_in_32_bits_has_the_same_errors(r, size):
    t = np.linspace(0, 10, size)
    y = decay(t, 5, 0.7, 1) + r.normal(0, 0.1, size)
    coarse = fit_curve(lambda t, *p: decay(t, *p).astype(np.float32), t, y, [1, 1, 0])
    assert coarse.covariance() == pytest.approx(curve_fit(decay, t, y)[1], rel=1e-2)


def test_one_reading_with_a_known_error():
    assert fit_curve(lambda x, a: a * x, [2], [3], sigma=1).interval("a") == pytest.approx(
        (0.52, 2.48), abs=1e-4
    )


def test_an_image_keeps_its_shape():
    grid = np.meshgrid(np.arange(9.0), np.arange(7.0))
    image = 3 * np.exp(-((grid[0] - 5) ** 2) - (grid[1] - 2) ** 2)
    fit = fit_curve(lambda x, a, u, v: a * np.exp(-((x[0] - u) ** 2) - (x[1] - v) ** 2), grid, image)
    assert fit.predict(grid) == pytest.approx(image)


@pytest.mark.parametrize(
    ("function", "start", "names"),
    [
        (lambda t, *p: decay(t, *p), [1, 1, None], ["p0", "p1", "p2"]),
        (lambda t, p: decay(t, *p), [1, 1, 0], ["p"]),
        (lambda t, a, b=1, *, c, unit=1: decay(t, a, b, c) * unit, None, ["a", "b", "c"]),
        (lambda t, **p: decay(t, **p), dict.fromkeys(["first", "rate", "floor"]), ["first", "rate", "floor"]),
    ],
)
def test_ways_to_take_parameters(y, function, start, names):
    fit = fit_curve(function, T, y, start)
    assert list(fit.params) == names
    assert np.hstack(list(fit.params.values())) == pytest.approx(curve_fit(decay, T, y)[0], rel=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": T[1:]}, r"x has the shape \(59,\), but y has \(60,\)"),
        ({"y": T[:, None]}, r"y has \(60, 1\)"),
        ({"y": np.append(T[1:], np.inf)}, "y is infinite in 1 row, first in row 59"),
        ({"y": T * np.nan}, "None of the 60 readings"),
        ({"x": T.astype("datetime64[D]")}, "Count dates"),
        ({"x": T[:2], "y": T[:2]}, "2 usable readings cannot settle 3"),
        ({"sigma": T}, "sigma must be above 0, but is not in 1 row"),
        ({"sigma": np.ones(3)}, "sigma has the shape"),
        ({"weights": -T}, "weights is negative"),
        ({"sigma": 1, "weights": 1}, "not both"),
        ({"start": {"rat": 1}}, "Did you mean 'rate'"),
        ({"start": [1, 2]}, "start has 2 values"),
        ({"fixed": "rate"}, "'rate' is fixed, but has no value"),
        ({"loss": "hubert"}, "Did you mean 'huber'"),
        ({"p0": [1, 1, 1]}, "Give start"),
        ({"function": lambda t, a: a * t[:, None]}, r"returned the shape \(60, 1\)"),
        ({"function": lambda t, a: None}, "return missing"),
        ({"function": lambda t, a: a / t}, "NaN or infinite at some reading, such as that at 0,"),
        ({"sigma": 1e-200}, "cannot be squared safely"),
        ({"function": lambda t, *p: t}, "how many parameters"),
    ],
)
def test_bad_input_is_named(y, changes, message):
    with pytest.raises(InputError, match=message):
        fit_curve(**{"function": decay, "x": T, "y": y} | changes)


@pytest.mark.parametrize("start", [None, [1]])
def test_a_bug_in_the_curve_is_the_users_to_see(y, start):
    with pytest.raises(KeyError):
        fit_curve(lambda t, a: {}["missing"], T, y, start)


def test_parameters_that_only_act_together_have_no_errors(y):
    with pytest.warns(DescentWarning, match="do not pin down 'a' and 'b'"):
        fit = fit_curve(lambda t, a, b, rate, floor: decay(t, a * b, rate, floor), T, y)
    assert fit.summary()["std_error"][0] == np.inf
    assert fit.band(T) == pytest.approx(fit_curve(decay, T, y).band(T), abs=2e-3)


def test_a_textbook_descent_is_left_as_it_was_asked_for(y):
    fit = fit_curve(lambda t, a: a * t, T, y, [0], learning_rate=1e-4, epochs=1)
    assert fit.history.params[1]["a"] == pytest.approx(2e-4 * T @ y)


def test_a_pickled_fit_keeps_its_numbers(y):
    fit = fit_curve(lambda t, a, b: a * np.exp(-b * t), T, y)
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.summary().equals(fit.summary())
    with pytest.raises(InputError, match="pickled"):
        copy.predict(T)
