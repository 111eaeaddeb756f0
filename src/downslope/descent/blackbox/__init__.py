"""The walk of `minimize` when it is given no rate: find a bottom, and then make sure that it is one.

Nothing is known of a user's function, so everything is measured. A `Terrain` (terrain.py) is the loss with
its limits and its noise; a `Nudger` (nudger.py) finds slopes and each parameter's size from the loss alone.

stages.py is the place to start reading. It picks a walk by the number of parameters, and another when that
one fails:

    few        newton.py    Each epoch measures or sketches the whole bowl (surveyor.py, surveys.py), and
                            steps toward its bottom as far as the bowl can be trusted (trust.py).
    many       many.py      Learns the bowl from its own steps (L-BFGS), in measured units (units.py).
    at corners rough.py     No bowl fits, so it searches.

A walk that has stopped may be on a saddle, on a plateau or in a valley that leads on, where the slope is all
but zero too. So the loss itself has the last word: inspection.py walks out from the end in straight lines,
and floor.py follows a valley round its bends. They name the *ground*, from which outcome.py takes the run's
`stop` and its findings.
"""

from downslope.descent.blackbox.descend import descend_automatically

__all__ = ["descend_automatically"]
