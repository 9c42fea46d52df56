"""Data in every storage, and answers worked out without the library."""

from fractions import Fraction

import numpy as np
import pandas as pd
from scipy import sparse, special

STORAGES = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "frame": lambda X: pd.DataFrame(X).add_prefix("x"),
}

# The mean and its derivative, as functions of the linear predictor.
LINKS = {
    "identity": (lambda eta: eta, np.ones_like),
    "log": (np.exp, np.exp),
    "logit": (special.expit, lambda eta: special.expit(eta) * special.expit(-eta)),
    "probit": (special.ndtr, lambda eta: np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)),
    "cloglog": (lambda eta: -np.expm1(-np.exp(eta)), lambda eta: np.exp(eta - np.exp(eta))),
    "inverse": (lambda eta: 1 / eta, lambda eta: -1 / eta**2),
    "inverse_squared": (lambda eta: eta**-0.5, lambda eta: -0.5 * eta**-1.5),
    "sqrt": (np.square, lambda eta: 2 * eta),
    2: (np.sqrt, lambda eta: 0.5 / np.sqrt(eta)),
}
VARIANCES = {
    "gaussian": np.ones_like,
    "binomial": lambda mean: mean * (1 - mean),
    "poisson": lambda mean: mean,
    "gamma": np.square,
    "inverse_gaussian": lambda mean: mean**3,
    "tweedie": lambda mean: mean**1.5,
    "negative_binomial": lambda mean: mean + mean**2 / 2,
}
DEFAULT_LINKS = {"gaussian": "identity", "binomial": "logit", "multinomial": "logit"}


def draw(random, family, eta, link=None):
    """A response with this linear predictor. Tweedie has power 1.5, and the negative binomial theta 2."""
    if family == "multinomial":
        return np.argmax(np.outer(eta, [1, 0, -1]) + random.gumbel(size=(len(eta), 3)), axis=1)
    mean = LINKS[link or DEFAULT_LINKS.get(family, "log")][0](eta)
    return {
        "gaussian": lambda: random.normal(mean, 0.3),
        "binomial": lambda: (random.random(len(mean)) < mean) * 1.0,
        "poisson": lambda: random.poisson(mean),
        "gamma": lambda: random.gamma(4, mean / 4),
        "inverse_gaussian": lambda: random.wald(mean, 8),
        "tweedie": lambda: random.poisson(mean) * random.gamma(4, 0.25, len(mean)),
        "negative_binomial": lambda: random.negative_binomial(2, 2 / (2 + mean)),
    }[family]()


def loss_gradient(X, y, coef, intercept, family, link=None, weights=None, offset=0.0):
    """Of the mean half deviance: for the slopes, with a column per output, and for the intercepts."""
    weights = np.ones(len(y)) if weights is None else weights
    eta = X @ np.atleast_2d(coef).T + intercept + np.reshape(offset, (-1, 1))
    if family == "multinomial":
        slope = special.softmax(eta, axis=1) - np.eye(eta.shape[1])[y]
    else:
        mean, rate = (function(eta) for function in LINKS[link or DEFAULT_LINKS.get(family, "log")])
        slope = (mean - y[:, None]) * rate / VARIANCES[family](mean)
    slope *= (weights / weights.sum())[:, None]
    return X.T @ slope, slope.sum(axis=0)


def optimality_error(coef, gradient, l1=0.0, lower=-np.inf, upper=np.inf, groups=None):
    """How far a proximal step of length one moves `coef`. Only the optimum stays where it is."""
    point = coef - gradient
    if groups is None:
        moved = np.clip(np.sign(point) * np.maximum(np.abs(point) - l1, 0), lower, upper)
    else:
        moved = np.clip(point, lower, upper)  # Exact for bounds at zero.
        for group in np.unique(groups):
            own = groups == group
            moved[own] *= max(0, 1 - l1 * np.sqrt(own.sum()) / max(np.linalg.norm(moved[own]), 1e-300))
    return np.abs(moved - coef).max()


@np.errstate(over="ignore")
def newton(X, y, family, ridge=0.0, weights=None):
    """Slopes that minimise the summed loss plus `ridge * |w|**2 / 2`, for a canonical link."""
    weights = np.ones(len(y)) if weights is None else weights
    spread = X.std(axis=0)
    A = np.column_stack([(X - X.mean(axis=0)) / spread, np.ones(len(y))])
    penalty, coef = np.append(ridge / spread**2, 0), np.zeros(A.shape[1])
    mean, rate = LINKS[DEFAULT_LINKS.get(family, "log")]
    for _ in range(100):
        eta = A @ coef
        hessian = (A.T * (weights * rate(eta))) @ A + np.diag(penalty)
        step = np.linalg.solve(hessian, A.T @ (weights * (mean(eta) - y)) + penalty * coef)
        while np.dot(A.T @ (weights * (mean(A @ (coef - step)) - y)) + penalty * (coef - step), step) < -1e-9:
            step *= 0.7  # It went past the minimum along this line.
        coef -= step
        if np.abs(step).max() < 1e-10 * max(1, np.abs(coef).max()):
            return coef[:-1] / spread
    raise AssertionError("The reference did not converge.")


def exact_least_squares(X, y):
    """The slopes and then the intercept, in rational arithmetic."""
    rows = np.array([[Fraction(value) for value in [*row, 1]] for row in X.tolist()])
    system = np.column_stack([rows.T @ rows, rows.T @ np.array([Fraction(value) for value in y.tolist()])])
    for pivot in range(len(system)):
        system[pivot] /= system[pivot, pivot]
        for other in set(range(len(system))) - {pivot}:
            system[other] -= system[other, pivot] * system[pivot]
    return system[:, -1].astype(float)


def dummies(frame, names):
    """The model matrix whose columns have these coefficient names."""
    wide = pd.get_dummies(frame, prefix_sep="[", dtype=float)
    return wide.rename(columns=lambda name: name + "]" * ("[" in name))[names].to_numpy(float)


def slope_error(got, expected, X):
    """The largest error per standard deviation of a column, relative to the largest such slope."""
    spread = X.std(axis=0)
    return np.abs((np.ravel(got) - expected) * spread).max() / np.abs(expected * spread).max()
