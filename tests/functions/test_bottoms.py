"""A run says `converged` exactly when it is at a bottom that is known beforehand."""

import numpy as np
import pytest
from scipy import optimize

from benchmarks.known_bottoms import FAMILIES, outcome
from downslope import DescentWarning, minimize


@pytest.mark.parametrize("family", FAMILIES)
def test_generated_problems_end_at_their_bottom_and_say_so(family):
    seeds = range(20) if family in ("growth", "power_law") else (0, 1)
    assert {outcome(family, seed) for seed in seeds} == {"found"}


@pytest.mark.parametrize("rate", [0.25, -0.25])
def test_growth_over_calendar_years(rate, r):
    years = np.arange(2005.0, 2024)
    level = 70 * np.exp(rate * (years - 2005)) * r.lognormal(0, 0.03, 19)
    run = minimize(lambda p: p[0] * np.exp(p[1] * years) - level, [1, 0.01], residuals=True)
    centred = optimize.least_squares(lambda p: p[0] * np.exp(p[1] * (years - 2005)) - level, [70, rate])
    assert (run.stop, run.findings) == ("converged", [])
    assert run.params[1] == pytest.approx(centred.x[1], rel=1e-6)


@pytest.mark.filterwarnings("ignore::downslope.DescentWarning")
@pytest.mark.parametrize("size", [20, 160])
def test_a_start_on_a_corner_along_a_plane(size, r):
    risks, gains = r.uniform(0.01, 0.06, size), r.uniform(0.02, 0.12, size)

    def weights(price):
        return np.maximum(gains - price, 0) / (2 * risks)

    def loss(w):
        return risks @ w**2 - gains @ w + 10 * abs(w.sum() - 1)

    least = loss(weights(optimize.brentq(lambda price: weights(price).sum() - 1, -1, 1, xtol=1e-15)))
    run = minimize(loss, np.full(size, 1 / size), bounds=(0, 1), epochs=3_000 if size <= 100 else 100)
    assert run.converged == (run.loss - least < 1e-7)
    assert run.converged or size > 100


def test_a_stair_is_no_bottom(r):
    x = np.arange(600.0)
    level = np.where(x < 170, -6, 1) + r.normal(0, 0.3, 600)
    with pytest.warns(DescentWarning):
        run = minimize(lambda p: np.where(x < p[0], p[1], p[2]) - level, [300, 0, 0], residuals=True)
    assert run.stop == "stalled"


@pytest.mark.parametrize(("family", "seed"), [("counts", 5034), ("worst_case", 5036), ("distances", 5136)])
def test_a_bottom_near_zero_is_not_taken_for_a_loss_that_fades(family, seed):
    assert outcome(family, seed) == "found"
