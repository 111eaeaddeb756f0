import numpy as np
import pytest

from downslope import DescentWarning, minimize


def test_the_page_draws_the_constraints_and_tells_how_they_stand(written):
    disc = {"type": "ineq", "fun": lambda p: 1 - p @ p, "name": "<i>disc</i>"}
    far = {"type": "ineq", "fun": lambda p: p[0] + 50}
    run = minimize(lambda p: (p[0] - 3) ** 2 + (p[1] - 4) ** 2, [2.9, 3.9], constraints=[disc, far])
    page = written(run.report)
    edge = page["contours"].trace(hoverinfo="skip", type="contour")
    x, y = np.meshgrid(edge["x"], edge["y"])
    np.testing.assert_allclose(edge["z"], (x**2 + y**2 - 1) / np.max(x**2 + y**2 - 1), atol=1e-3)
    np.testing.assert_allclose(page["contours"].ball[-1], [0.6, 0.8], atol=1e-3)
    assert "<i>disc</i>" not in page.source
    assert all(words in page.text for words in ("binds, price 4", "slack, at 50.6", "The breach by epoch"))


@pytest.mark.parametrize("size", [1, 3])
def test_the_page_of_a_clash(written, size):
    clash = {"type": "ineq", "fun": lambda p: [p.sum() - 2, 1 - p.sum()]}
    with pytest.warns(DescentWarning):
        run = minimize(lambda p: p @ p, np.ones(size), constraints=clash)
    page = written(run.report)
    assert all(
        words in page.text for words in ("Could not meet the constraints", "broken, at -0.5", "Red lines")
    )
