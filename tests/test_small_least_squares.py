"""Small least squares gets the last digit by its own route, and leaves collinearity to the general route."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

import lineal
from lineal.solvers.direct.least_squares import Moments

random = np.random.default_rng(0)
X = random.normal(size=(40, 3)) @ [[1, 1e-4, 0], [0, 1e-6, 0], [0, 0, 1e3]] + [0, 0, 1e4]
Y, OFFSET, WEIGHTS = X[:, 0] + random.normal(size=40), random.normal(size=40), random.uniform(1, 9, 40)


@pytest.fixture
def only_small_route(monkeypatch):
    monkeypatch.delattr(Moments, "of")


def rational_optimum(columns, ridge):
    rows, y, offset, weights = map(np.vectorize(Fraction, [object]), (columns, Y, OFFSET, WEIGHTS))
    system = (rows.T * weights) @ np.column_stack([rows, y - offset])
    for k, added in enumerate(ridge):
        system[k, k] += Fraction(added)
    for k in range(len(system)):
        pivot = system[k] / system[k, k]
        system -= np.outer(system[:, k], pivot)
        system[k] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize("alpha", [0, 2.0**-30])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_every_digit(only_small_route, has_intercept, alpha):
    model = lineal.GLM(alpha=alpha, fit_intercept=has_intercept).fit(X, Y, WEIGHTS, OFFSET)
    columns = np.column_stack([X, np.ones(40)]) if has_intercept else X
    exact = rational_optimum(columns, [alpha * WEIGHTS.sum()] * 3)
    assert_allclose(model.coef_, exact[:3], rtol=1e-15)
    assert_allclose(model.intercept_, exact[3:].sum(), rtol=1e-13)


def test_a_lasso(only_small_route):
    peer = linear_model.Lasso(0.1, tol=1e-14).fit(X, Y, WEIGHTS)
    assert_allclose(lineal.Lasso(0.1).fit(X, Y, WEIGHTS).coef_, peer.coef_, rtol=1e-9)


def test_a_dependence_that_no_pivot_shows_is_reported():
    first, second, third = random.normal(size=(3, 40))
    columns = np.column_stack([first, first + 2e-3 * second, second + 2e-3 * third, third])
    with pytest.warns(lineal.CollinearityWarning):
        assert len(lineal.LinearRegression().fit(columns, Y).aliased_) == 4
