"""Standard errors under constraints, against closed forms."""

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.optimize import LinearConstraint

from downslope import InputError, minimize

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 4)) * [1, 1e3, 1e-3, 1]
Y = X @ [1, 1e-3, 1e3, 0] + RANDOM.normal(size=40)


def test_restricted_least_squares():
    ties = np.array([[1, 1e3, 1e-3, 0], [2, 2e3, 2e-3, 0]])
    run = minimize(
        lambda w: X @ w - Y, np.zeros(4), residuals=True, constraints=LinearConstraint(ties, [3, 6], [3, 6])
    )
    along = null_space(ties)
    wanted = run.loss / (40 - 3) * along @ np.linalg.inv(along.T @ X.T @ X @ along) @ along.T
    np.testing.assert_allclose(run.covariance(), wanted, rtol=1e-4)


def test_shares_that_sum_to_one_have_multinomial_errors():
    counts = np.array([10, 30, 60, 100])
    whole = {"type": "eq", "fun": lambda p: p.sum() - 1}
    run = minimize(lambda p: -counts @ np.log(p), [0.2, 0.2, 0.2, 0.5], fixed=[3], constraints=whole)
    shares = counts[:3] / 100
    wanted = [*np.sqrt(shares * (1 - shares) / 100) / 2, 0]
    np.testing.assert_allclose(run.standard_errors(kind="likelihood"), wanted, rtol=1e-4)
    with pytest.raises(InputError, match="kind="):
        run.standard_errors()


def test_a_linear_loss_is_pinned_down_by_a_curved_equality():
    """A direction from von Mises' likelihood: the angle's variance is one over the resultant's length."""
    circle = {"type": "eq", "fun": lambda u: u @ u - 1}
    run = minimize(lambda u: -(300 * u[0] + 400 * u[1]), [1, 0], constraints=circle)
    np.testing.assert_allclose(
        run.standard_errors(kind="likelihood"), np.array([0.8, 0.6]) / 500**0.5, rtol=1e-4
    )


def test_equalities_that_leave_no_freedom_leave_no_error():
    run = minimize(lambda w: w @ w, [1, 1], constraints=LinearConstraint([[1, 1], [1, -1]], [3, 1], [3, 1]))
    np.testing.assert_array_equal(run.standard_errors(kind="chi2"), 0)


def test_a_slack_inequality_changes_nothing_and_one_that_binds_is_refused():
    def fit(**options):
        return minimize(lambda w: X @ w - Y, np.zeros(4), residuals=True, **options)

    slack = fit(constraints={"type": "ineq", "fun": lambda w: 50 - w[0]})
    np.testing.assert_allclose(slack.standard_errors(), fit().standard_errors(), rtol=1e-6)
    with pytest.raises(InputError, match="on the edge of 'cap'"):
        fit(constraints={"type": "ineq", "fun": lambda w: 0.5 - w[0], "name": "cap"}).standard_errors()
