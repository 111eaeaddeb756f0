"""`minimize` as a custom method of `scipy.optimize.minimize`: SciPy's arguments in, and its result out."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from downslope.descent.run import Run, verdict, warn
from downslope.errors import check_number, nearest
from downslope.functions.minimize import minimize

OURS = ("epochs", "fixed", "starts", "progress", "random_state", "method", "learning_rate", "schedule")
# What tunes SciPy's own methods. Code that is switched over may leave these in place.
THEIRS = [
    "accuracy",
    "adaptive",
    "barrier_tol",
    "c1",
    "c2",
    "catol",
    "direc",
    "eps",
    "eta",
    "factorization_method",
    "fatol",
    "finite_diff_rel_step",
    "ftol",
    "hess_inv0",
    "inexact",
    "initial_barrier_parameter",
    "initial_barrier_tolerance",
    "initial_constr_penalty",
    "initial_simplex",
    "initial_tr_radius",
    "initial_trust_radius",
    "iprint",
    "max_trust_radius",
    "maxCGit",
    "maxcor",
    "maxls",
    "minfev",
    "norm",
    "rescale",
    "return_all",
    "rhobeg",
    "scale",
    "sparse_jacobian",
    "stepmx",
    "verbose",
    "workers",
    "xatol",
    "xrtol",
    "xtol",
]
STATUS = {"converged": 0, "budget": 1, "stalled": 2, "diverged": 3, "unbounded": 3, "infeasible": 4}
CALLED_OFF = 99  # SciPy's status when a callback raises StopIteration.


def scipy_method(
    fun: Callable[..., Any],
    x0: Any,
    args: tuple[Any, ...] = (),
    jac: Callable[..., Any] | None = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    tol: float | None = None,
    gtol: float | None = None,
    maxiter: float | None = None,
    maxfev: float | None = None,
    maxfun: float | None = None,
    disp: bool = False,
    **options: Any,
) -> OptimizeResult:
    """Pass this as `method=` to `scipy.optimize.minimize`. The result's `run` is the whole `Run`.

    SciPy calls it with the arguments below. Those from `gtol` on are entries of its `options`.

    Parameters
    ----------
    fun, x0, args, jac, bounds, constraints, callback
        As in SciPy. A `jac` is checked against the loss.
    hess, hessp
        Accepted, and never called: the curvature is measured.
    tol, gtol : float, optional
        Stop once every slope is smaller. Leave them out for a test that is free of units.
    maxiter : int, optional
        The most epochs.
    maxfev, maxfun : int, optional
        The calls of `fun` after which no new epoch begins.
    disp : bool, default False
        Print the descent in words.
    **options
        `starts`, `fixed`, `epochs`, `method`, `learning_rate`, `schedule`, `progress` and `random_state`, as
        in `minimize`. The options of SciPy's own methods are ignored, and an unknown one warns.

    Returns
    -------
    scipy.optimize.OptimizeResult
        Its `status` is 0 at a bottom, 1 out of budget, 2 stalled, 3 unbounded or diverged, 4 infeasible, and
        99 if the callback stopped it.

    Examples
    --------
    >>> from scipy import optimize
    >>> from downslope import scipy_method
    >>> found = optimize.minimize(optimize.rosen, [-1.2, 1], method=scipy_method)
    >>> found.success, found.x.round(6)
    (True, array([1., 1.]))
    """
    for name in options.keys() - {*OURS, *THEIRS}:
        warn(
            f"scipy_method ignores the option {name!r}.{nearest(name, [*OURS, 'maxiter', 'maxfev', 'gtol'])}"
        )
    most_calls = maxfun if maxfev is None else maxfev
    for name, limit in (("maxiter", maxiter), ("maxfev", most_calls)):
        check_number(name, None if limit == np.inf else limit, least=0)
    start, slopes, is_spent = np.array(x0, float, ndmin=1), 0, False
    tell = callback and _teller(callback)

    def gradient(*given: Any) -> Any:
        nonlocal slopes
        slopes += 1
        return jac and jac(*given)

    def watch(run: Run) -> bool:
        nonlocal is_spent
        is_spent = most_calls is not None and run.evaluations >= most_calls
        return bool(tell and tell(run)) or is_spent

    ours: dict[str, Any] = {"epochs": None if maxiter in (None, np.inf) else int(maxiter or 0)}
    run = minimize(
        fun,
        start,
        tol=tol if gtol is None else gtol,
        gradient=gradient if callable(jac) else None,
        bounds=_pairs(bounds, len(start)),
        constraints=constraints,
        data=tuple(args),
        callback=watch if tell or most_calls is not None else None,
        **ours | {name: options[name] for name in OURS if name in options},
    )
    if any(finding.kind == "interrupted" for finding in run.findings):
        raise KeyboardInterrupt  # As in SciPy, so that Ctrl-C also ends a loop around this call.
    if disp:
        print(run.explain())
    return _result(run, STATUS["budget"] if is_spent else STATUS.get(run.stop, CALLED_OFF), slopes)


def _pairs(bounds: Any, size: int) -> Any:
    """A sequence is one pair for each parameter, or one for all. `minimize` would also read it otherwise."""
    if bounds is None or hasattr(bounds, "lb"):
        return bounds
    pairs = [tuple(pair) if np.ndim(pair) else pair for pair in bounds]
    return pairs * size if len(pairs) == 1 else pairs or None


def _teller(callback: Callable[..., Any]) -> Callable[[Run], bool]:
    """SciPy's forms of a callback: of `intermediate_result`, of `x`, or of `x` and a state (trust-constr)."""
    try:
        parameters = inspect.signature(callback).parameters
    except ValueError:  # Some compiled functions have no signature.
        parameters = inspect.Signature().parameters
    needed = [
        each for each in parameters.values() if each.default is each.empty and each.kind < each.VAR_POSITIONAL
    ]

    def tell(run: Run) -> bool:
        state = OptimizeResult(x=run.params, fun=run.loss, nit=run.epochs, constr_violation=run.violation)
        try:
            if set(parameters) == {"intermediate_result"}:
                callback(intermediate_result=state)
            elif len(needed) == 2:
                return bool(callback(state.x, state))
            else:
                callback(state.x)
        except StopIteration:
            return True
        return False

    return tell


def _result(run: Run, status: int, slopes: int) -> OptimizeResult:
    result = OptimizeResult(
        x=run.params,
        fun=run.loss,
        jac=run.point.slope.copy(),
        success=run.converged,
        status=status,
        message=" ".join([verdict(run), *(finding.message for finding in run.findings if finding.fault)]),
        nit=run.epochs,
        nfev=run.evaluations,
        njev=slopes,
        run=run,
    )
    if run.constraints:
        prices = np.array([row.multiplier for row in run.constraints])
        result.update(maxcv=run.violation, constr_violation=run.violation, multipliers=prices)
    return result
