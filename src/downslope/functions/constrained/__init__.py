"""`minimize(constraints=)`: an augmented Lagrangian around the descent, which knows nothing of constraints.

forms.py         SciPy's three forms, as rows with `low <= value <= high`
constraints.py   those rows' values and slopes at a flat vector
scales.py        the size of each parameter, row and the loss, so that no unit matters
lagrangian.py    what one round descends
rounds.py        the method of multipliers; start reading here
feasibility.py   the last step onto the constraints, and the search that shows them to clash
job.py           all that as a `Run`, in the user's words
uncertainty.py   standard errors along the constraints
"""
