"""The default method of `minimize`: find a minimum of a function known only by calls, and then verify it.

Start at stages.py, which chains the solvers. Each takes frozen input and returns a frozen `State`.

    few parameters   trust_region.py   Newton or Gauss–Newton in a trust region. hessians.py differences the
                                       Hessian, local_model.py scales it, and quadratic.py gives the step.
    many             lbfgs.py          L-BFGS, with a diagonal scaling from equilibration.py.
    at corners       nonsmooth.py      BFGS with a weak line search, and Nelder–Mead. bundle.py finishes,
                                       and proves the end to be a bottom.
    after a drift    logarithms.py     The same solvers, on the logarithms of the parameters that drifted.

The slope is all but zero on a saddle, on a plateau and in a long valley too, so the loss itself has the last
word: optimality.py probes it along straight lines, and profile.py along a curved valley. descend.py records
the stages, and turns their verdict into a `Run`.

A parameter's *size* is its typical magnitude, never zero. A *method* is a way to estimate the Hessian.
"""
