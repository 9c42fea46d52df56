"""Coefficients along a sequence of penalty strengths."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lineal.estimators.base import Fit, LinearEstimator, Training
from lineal.estimators.glm import GLM
from lineal.estimators.input.responses import read_numbers
from lineal.estimators.lasso import ElasticNet, duality_gaps
from lineal.estimators.parameters import as_count, as_grid, check_parameters, check_value
from lineal.fitting.grids import automatic_grid
from lineal.fitting.opening import is_outside, opened
from lineal.fitting.partitioning import loaded
from lineal.fitting.regularisation import Regularisation
from lineal.fitting.routes import solve_path
from lineal.fitting.rows import Rows
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing, warn
from lineal.runtime.memory import check_memory
from lineal.runtime.progress import progress
from lineal.runtime.threads import own_threads
from lineal.schema.schema import ArraySchema
from lineal.solvers.direct.least_squares import Moments


class Path(NamedTuple):
    """The last axis of `coefs` and `intercepts` follows `alphas`. For classes, a first axis follows those."""

    alphas: Array
    coefs: Array
    intercepts: Array
    names: list[str]


def glm_path(
    X: Any,
    y: Any,
    family: Any = "gaussian",
    *,
    l1_ratio: float = 1.0,
    alphas: Any = 100,
    eps: float | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    **parameters: Any,
) -> Path:
    """Fit a `GLM` at each of `alphas`, strongest first, each from the one before.

    Parameters
    ----------
    alphas : int or list of float, default=100
        How many values, from the least that empties the model down to `eps` times that; or the values.
    eps : float, optional
        By default 1e-4, or 1e-2 with more columns than rows.
    **parameters
        Any others of `GLM`. A negative binomial's theta, if not given, is estimated at each strength.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(200, 3))
    >>> path = glm_path(X, random.poisson(np.exp(X @ [0.6, 0.3, 0])), "poisson", alphas=5, eps=0.01)
    >>> np.count_nonzero(path.coefs, axis=0)[:2]
    array([0, 2])
    """
    model = GLM(family, l1_ratio=l1_ratio, **parameters)
    training, fits = _trace(model, (X, y, sample_weight, offset, exposure), alphas, eps, model.verbose)
    return as_path(training, fits)


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: Any = None,
    n_alphas: int = 100,
    coef_init: Any = None,
    verbose: int = False,
    return_n_iter: bool = False,
    sample_weight: Any = None,
    Xy: Any = None,
    check_input: bool = True,
    **parameters: Any,
) -> tuple[Any, ...]:
    """`ElasticNet` without an intercept at each of `alphas`, strongest first, as in scikit-learn.

    Several targets share their non-zero columns, as in scikit-learn's multi-task models.

    Parameters
    ----------
    alphas : int or list of float, optional
        How many values (100), from the least that empties the model down to `eps` times that; or the values.
    **parameters
        Any others of `ElasticNet`, such as `positive`.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
    coefs : ndarray of shape (n_coefficients, n_alphas) or (n_targets, n_coefficients, n_alphas)
    dual_gaps : ndarray of shape (n_alphas,)
    n_iters : list of int, if `return_n_iter`

    Examples
    --------
    >>> enet_path([[-1], [1]], [-2, 2], alphas=[4.0, 1.0])[1]
    array([[0., 1.]])
    """
    if unknown := sorted(
        parameters.keys() - (set(ElasticNet._get_param_names()) - {"fit_intercept", "alpha"})
    ):
        raise ValueError(f"This path takes no {listing(unknown)}. For an intercept, use glm_path.")
    model = ElasticNet(l1_ratio=l1_ratio, fit_intercept=False, **parameters)
    shape = y.shape if hasattr(y, "shape") else np.shape(y)
    if len(shape) == 2:
        X, y, sample_weight = _stack_targets(model, *map(loaded, _opened(X, y, sample_weight)))
    start = None if coef_init is None or len(shape) == 2 else np.reshape(coef_init, (-1, 1))
    training, fits = _trace(
        model, (X, y, sample_weight, None, None), n_alphas if alphas is None else alphas, eps, verbose, start
    )
    path = as_path(training, fits)
    coefs = path.coefs.reshape(shape[1], -1, len(fits)) if len(shape) == 2 else path.coefs
    gaps = np.concatenate([duality_gaps(training, fit) for fit in fits])
    return path.alphas, coefs, gaps, *([[fit.solution.n_iter for fit in fits]] if return_n_iter else [])


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """`enet_path` with `l1_ratio=1`.

    Examples
    --------
    >>> alphas, coefs, _ = lasso_path([[-1], [1]], [-2, 2], alphas=3, eps=0.25)
    >>> alphas.round(6), coefs.round(6)
    (array([2. , 1. , 0.5]), array([[0. , 1. , 1.5]]))
    """
    return enet_path(X, y, l1_ratio=1.0, **options)


def automatic_alphas(
    model: LinearEstimator,
    training: Training,
    regularisation: Regularisation,
    count: int,
    eps: float | None,
    moments: Moments | None = None,
) -> Array:
    source, penalty = (
        training.problem.source,
        regularisation.build(training.problem, gram=moments.gram if moments else None),
    )
    grid = automatic_grid(source, training.response.loss, penalty, count, eps, moments)
    if not getattr(model, "_estimates_theta", False):
        return grid
    emptied = model._solve(
        training, regularisation, 1e3 * grid[0]
    )  # Its theta decides where the path starts.
    return automatic_grid(source, emptied.loss, penalty, count, eps) * (1 + 1e-6)


def _opened(X: Any, *others: Any) -> tuple[Any, ...]:
    if not is_outside(X):
        return X, *others
    named = dict(zip(("y", "sample_weight", "offset", "exposure"), others, strict=False))
    parts = opened(
        X, {name: each for name, each in named.items() if each is not None and not np.isscalar(each)}
    )
    return parts["X"], *(parts.get(name, each) for name, each in named.items())


def _trace(
    model: LinearEstimator,
    data: tuple[Any, ...],
    alphas: Any,
    eps: float | None,
    verbose: int,
    start: Array | None = None,
) -> tuple[Training, list[Fit]]:
    check_parameters(model)
    check_value("eps", eps)
    count, data = as_count(alphas, "alphas"), _opened(*data)
    grid = np.empty(0) if count else np.sort(as_grid(alphas, "alphas"))[::-1]
    with own_threads(model.n_jobs), progress("Fitting the path", verbose) as bar:
        X, y, weights, offset, exposure = data
        training = model._prepare(X, y, weights, offset, exposure, is_penalised=True)
        problem, loss, regularisation = training.problem, training.response.loss, model._regularisation()
        with problem.naming_bad_values():
            penalty = regularisation.build(problem)
            strengths = (
                automatic_alphas(model, training, regularisation, count, eps) if count else grid
            ).tolist()
            size = problem.source.design.n_columns * loss.n_outputs * problem.source.n_targets
            check_memory(
                24 * len(strengths) * size, f"A path of {len(strengths):,} fits", "Use fewer alphas."
            )
            start = None if start is None else problem.from_user(start, np.zeros(1))
            solutions = solve_path(problem.source, loss, penalty, strengths, model._settings(), start)
            bar.expect(len(strengths))
            fits: list[Fit] = []
            for strength in strengths:
                if getattr(model, "_estimates_theta", False):
                    fits.append(
                        model._solve(
                            training, regularisation, strength, fits[-1].solution.coef if fits else None
                        )
                    )
                else:
                    fits.append(Fit(next(solutions), loss, penalty, strength))
                bar.advance()
    if failed := [fit.strength for fit in fits if not fit.solution.converged]:
        warn(
            f"The path did not reach the optimum at {len(failed)} strengths, from {failed[0]:g} down.",
            ConvergenceWarning,
        )
    return training, fits


def as_path(training: Training, fits: list[Fit]) -> Path:
    slopes, intercepts = training.problem.to_user(np.vstack([fit.solution.coef.T for fit in fits]).T)
    if (outputs := fits[0].loss.n_outputs) > 1:
        slopes, intercepts = (
            slopes.reshape(len(slopes), -1, outputs).transpose(2, 0, 1),
            intercepts.reshape(-1, outputs).T,
        )
    return Path(
        np.array([fit.strength for fit in fits]),
        slopes,
        intercepts,
        training.problem.schema.coefficient_names,
    )


def _stack_targets(model: ElasticNet, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Array, Array | None]:
    """Several targets as one: a copy of X for each, with a column's copies in one group."""
    from scipy import sparse

    rows = Rows.of(X)
    if (
        model.positive
        or model.group_lasso is not False
        or model.penalty_factor is not None
        or model.standardize
    ):
        raise ValueError("With several targets, a path takes only l1_ratio to shape its penalty.")
    targets = read_numbers(y, rows, several=True)
    count, ratio = targets.shape[1], model.l1_ratio
    matrix = ArraySchema(rows.X.shape[1]).encode(rows.X).numbers
    if ratio:
        model.group_lasso = np.tile(np.arange(matrix.shape[1]), count)
    # The mean is now over `count` times the rows, and a group's norm is weighted by the root of its size.
    l1, l2 = ratio / count**1.5, (1 - ratio) / count
    model.l1_ratio, model.penalty_factor = l1 / (l1 + l2), l1 + l2
    weights = None if sample_weight is None else np.tile(sample_weight, count)
    return sparse.block_diag([sparse.csr_array(matrix)] * count, format="csr"), targets.T.ravel(), weights
