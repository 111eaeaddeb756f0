"""Each of these problems needs one rescue of the black-box descent, and goes wrong without it."""

import numpy as np
import pytest

from downslope import DescentWarning, minimize

TIME = np.linspace(0, 4, 30)
ERRORS = np.random.default_rng(0).normal(0, 0.05, 30)


def kinds(run):
    return [finding.kind for finding in run.findings]


def rosenbrock(p):
    return np.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)


def beale(p):
    return sum(
        (level - p[0] + p[0] * p[1] ** power) ** 2 for power, level in enumerate((1.5, 2.25, 2.625), 1)
    )


def peak_error(p):
    return np.sum(
        (p[0] * np.exp(-(((TIME - p[1]) / p[2]) ** 2)) - 3 * np.exp(-4 * (TIME - 2) ** 2) - ERRORS) ** 2
    )


def test_newton_checks_the_end_of_lbfgs(r):
    x, y = r.normal(size=(80, 20)), r.normal(size=80)
    x[:, 0] = x[:, 1]
    assert kinds(minimize(lambda p: np.sum((x @ p - y) ** 2), r.normal(size=20))) == ["undetermined"]


def test_newton_takes_over_where_lbfgs_sees_no_slope():
    with pytest.warns(DescentWarning, match="no bottom"):
        minimize(lambda p: np.sum(np.round(p / 100)), np.ones(17), gradient="nudge")


def test_a_parameter_that_has_ceased_to_matter_is_a_plateau():
    for r in map(np.random.default_rng, range(4)):
        x, y = r.normal(size=(30, 4)), 3 * r.normal(size=30)
        with pytest.warns(DescentWarning, match="plateau"):
            minimize(
                lambda p, x, y: np.sum((x @ p[1:] - y) ** 2) + np.exp(-p[0]), r.normal(size=5), data=(x, y)
            )


@pytest.mark.filterwarnings("ignore::downslope.DescentWarning")
def test_a_valley_that_runs_off_is_no_bottom():
    run = minimize(beale, [-3, 2])
    assert run.converged == (run.loss < 1e-12)


def test_a_fall_that_the_check_finds_is_followed_far():
    with pytest.warns(DescentWarning, match="no bottom"):
        assert minimize(lambda p: np.sum(np.round(p / 100)), [0.3, -1.2]).evaluations < 5_000


def test_noise_as_large_as_the_fall_is_no_convergence():
    for r in map(np.random.default_rng, range(6)):
        with pytest.warns(DescentWarning, match="noisy"):
            minimize(lambda p, r: np.sum((p - 1) ** 2) + 1 + 0.1 * r.normal(), [0, 3], data=(r,))


def test_tol_is_met_where_the_loss_is_too_coarse_to_show_it(r):
    for centre in r.normal(size=(3, 3)):
        run = minimize(
            lambda p, c: 1e3 + np.sum(np.cosh(p - c)) + rosenbrock(p), centre + 1, data=centre, tol=1e-10
        )
        assert np.abs(run.history.gradient[-1]).max() < 1e-10


def test_a_restart_that_stalls_at_zero_does_not_undo_a_bottom(r):
    for start, centre in np.abs(r.normal(size=(12, 2, 3))):
        run = minimize(
            lambda p, c: np.sqrt(p[0]) + np.sum((p - c)[1:] ** 2), start / 5, data=centre, gradient="nudge"
        )
        assert run.converged


def test_a_singular_bottom_is_not_crawled_into(r):
    def powell(p):
        return (
            (p[0] + 10 * p[1]) ** 2
            + 5 * (p[2] - p[3]) ** 2
            + (p[1] - 2 * p[2]) ** 4
            + 10 * (p[0] - p[3]) ** 4
        )

    runs = [minimize(powell, start, gradient="nudge") for start in 3 * r.normal(size=(4, 4))]
    assert max(run.loss for run in runs) < 1e-25
    assert sum(run.evaluations for run in runs) < 24_000


def test_steps_return_to_the_floor_of_a_curved_valley():
    run = minimize(rosenbrock, [-100, 100], gradient="nudge")
    assert run.converged
    assert run.evaluations < 1_100


def test_a_dip_between_a_plateau_and_a_wall_is_found():
    assert minimize(peak_error, [7, 7, 0.2], gradient="nudge").params[1] == pytest.approx(2, rel=0.01)


@pytest.mark.filterwarnings("ignore::downslope.DescentWarning")
def test_a_place_that_curves_down_is_seldom_a_clear_bottom():
    runs = [minimize(peak_error, [0.8, 6, 1 + 1e-12 * each], gradient="nudge") for each in range(8)]
    assert sum(run.converged and not run.findings and run.loss > 1 for run in runs) <= 5


@pytest.mark.parametrize("start", [[1, 50], [10, 80]])
def test_a_search_leaves_the_plateau_of_a_vast_exponential(start):
    run = minimize(lambda p: p[0] * np.exp(p[1] * TIME) - np.exp(TIME) - ERRORS, start, residuals=True)
    assert run.params == pytest.approx([1, 1], rel=0.01)


def test_a_search_far_up_a_smooth_valley_is_not_the_end():
    run = minimize(rosenbrock, [1e8, 1e8], gradient="nudge", epochs=300)
    assert run.loss < 1e-9 or not run.converged


def test_two_level_valleys_at_once_are_noticed():
    level = 2 * TIME + np.e + np.random.default_rng(9).normal(0, 0.05, 35)[5:]
    for each in range(4):
        start = [0.243868, 0.600006, 4.44523, 0.306115 + 1e-9 * each]
        run = minimize(
            lambda p: p[0] * p[1] * TIME + p[2] * np.exp(p[3]) - level,
            start,
            residuals=True,
            gradient="nudge",
        )
        assert kinds(run) == ["undetermined"]


def test_lbfgs_measures_the_noise_of_single_precision(r):
    x = r.normal(size=(200, 60))
    y = x @ r.normal(size=60) + r.normal(size=200)
    run = minimize(
        lambda p: float(np.sum((x.astype("f") @ p.astype("f") - y.astype("f")) ** 2)),
        r.normal(size=60),
        gradient=lambda p: 2 * (x @ p - y) @ x,
    )
    least = np.linalg.lstsq(x, y)[1][0]
    assert (run.converged, run.loss) == (True, pytest.approx(least, rel=1e-5))
    assert run.evaluations < 400


def test_parameters_that_do_not_interact_are_scaled_at_once():
    weights = np.geomspace(1, 200, 2_000)
    run = minimize(
        lambda p: weights @ (p - 1) ** 2, np.zeros(2_000), gradient=lambda p: 2 * weights * (p - 1)
    )
    assert run.converged
    assert run.evaluations < 100


@pytest.mark.filterwarnings("ignore::downslope.DescentWarning")
def test_probes_grow_once_the_noise_of_single_precision_is_known(r):
    def loss(p, x, y):
        return np.mean((x @ p.astype("f") - y) ** 2)

    problems = [(x.astype("f"), r.normal(size=100).astype("f")) for x in r.normal(size=(24, 100, 2))]
    runs = [minimize(loss, np.zeros(2), data=data) for data in problems]
    assert sum(run.converged for run in runs) >= 21
    assert sum(run.evaluations for run in runs) < 32_000


@pytest.mark.parametrize("start", [[1e8, 0], [1e9, 1e9], [-1.2e12, 1e12], [1e10] * 4])
@pytest.mark.parametrize("shift", [0, 1000])
def test_a_crevice_far_out_is_left_for_the_true_bottom(start, shift):
    run = minimize(lambda p: rosenbrock(p - shift), start)
    assert (run.stop, run.params) == ("converged", pytest.approx(1 + shift, abs=1e-5))


def test_a_floor_that_still_leads_down_is_not_a_corner():
    with pytest.warns(DescentWarning, match="not reached a bottom"):
        minimize(lambda p: rosenbrock(p - 1e9), [2e9, 3e9])
