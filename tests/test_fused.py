"""The kernel for many dense rows gives the sums of the three separate steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lineal.design.dense import Dense
from lineal.losses.families import Tweedie
from lineal.losses.links import Log
from lineal.losses.loss import MultinomialLoss, make_loss
from lineal.solvers.objective import Objective
from lineal.sources.memory import MemorySource


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("n_classes", [1, 3])
def test_against_plain_arithmetic(order, n_classes):
    random, n = np.random.default_rng(0), 40_003
    X, y = np.asarray(random.normal(1e6, 1, (n, 21)), order=order), random.integers(3, size=n)
    weights, offset = random.uniform(size=n), random.normal(size=n) if n_classes == 1 else None
    shift, coef = np.append(X[0], 0), random.normal(0, 0.1, (22, n_classes))
    loss = make_loss(Tweedie(1), Log()) if n_classes == 1 else MultinomialLoss(3)
    objective = Objective(MemorySource(Dense(X, shift, 1.0), y, weights, offset), loss)
    assert objective.is_fused
    value, gradient = objective.evaluate(coef.ravel())

    rows = np.column_stack([X - X[0], np.ones(n)])
    if n_classes == 1:
        means, observed = np.exp(rows @ coef + offset[:, None]), y[:, None]
        values = y * np.log(np.maximum(y, 1) / means[:, 0]) + means[:, 0] - y
    else:
        odds, observed = np.exp(rows @ coef), np.eye(3)[y]
        means = odds / odds.sum(axis=1, keepdims=True)
        values = -np.log(means[np.arange(n), y])
    assert value == pytest.approx(weights @ values, rel=1e-12)
    assert_allclose(gradient, (rows.T @ (weights[:, None] * (means - observed))).ravel(), rtol=1e-10)
