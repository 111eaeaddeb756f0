"""Fit a curve with no starting values: the dose at which a drug has half its effect. The data is made up."""

import numpy as np

from downslope import fit_curve


def response(dose, floor, ceiling, half_dose, steepness):
    return floor + (ceiling - floor) / (1 + (half_dose / dose) ** steepness)


dose = np.repeat(np.geomspace(0.1, 1000, 12), 3)
measured = np.random.default_rng(1).normal(response(dose, 5, 95, 12, 1.3), 3)

fit = fit_curve(response, dose, measured)
print(fit.summary())

# A profile interval need not be symmetric.
low, high = fit.interval("half_dose")
print(f"Half the effect comes at a dose of {fit.params['half_dose']:.1f} (95%: {low:.1f} to {high:.1f}).")

new_doses = np.array([1.0, 10.0, 100.0])
for each, expected, band in zip(new_doses, fit.predict(new_doses), fit.band(new_doses), strict=True):
    print(f"At {each:g}, the curve is {expected:.1f} ({band[0]:.1f} to {band[1]:.1f}).")

fit.report("dose_response.html")
print("Wrote dose_response.html.")
