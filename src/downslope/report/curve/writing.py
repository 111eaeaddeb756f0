"""Putting a curve's page together: the fit first, and the descent after it."""

import os

import numpy as np

from downslope.curves.result import CurveFit
from downslope.report.charts.scene import Scene
from downslope.report.contents import report_page, scene_of
from downslope.report.curve import wording
from downslope.report.curve.panels import film, fit_panels
from downslope.report.curve.points import Points
from downslope.report.page import for_notebook, write_page
from downslope.report.runs import landscape_of
from downslope.report.trajectory import Trajectory

ERRORS_IN_VIEW = 3  # The loss is drawn at least this many standard errors out, however short the descent.


def write_report(fit: CurveFit, path: str | os.PathLike[str], formula: str = "", y_name: str = "y") -> None:
    write_page(path, _page(fit, formula, y_name))


def notebook_report(fit: CurveFit) -> str:
    return for_notebook(_page(fit, "", "y"))


def _page(fit: CurveFit, formula: str, y_name: str) -> str:
    with np.errstate(all="ignore"):
        points, trajectory = Points.of(fit, y_name), Trajectory.of(fit)
        rise = float(np.nan_to_num(ERRORS_IN_VIEW**2 * fit.spread.dispersion))
        descent = [*film(points, trajectory), *landscape_of(trajectory, curves=False, least_rise=rise)]
        return report_page(
            fit,
            wording.opening(fit),
            scene_of(trajectory, trajectory.free, descent),
            [],
            "curve.html",
            formula=formula,
            stills=Scene(fit_panels(points), [], [], 0),
            estimates=wording.estimates(fit),
            ending=wording.ending(fit),
            quality=wording.quality(fit),
            rivals=wording.rivals(fit),
        )
