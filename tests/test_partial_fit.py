"""What `partial_fit` carries from one call to the next."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lineal

random = np.random.default_rng(0)
X = random.normal(size=(60, 2))
Y = X @ [1.0, -1.0] + random.normal(size=60)
CLASSES = np.digitize(Y, [-1, 1])


@pytest.mark.parametrize("n_earlier", [0, 2])
def test_it_goes_on_from_coefficients_set_by_hand(n_earlier):
    model = lineal.LinearRegression(solver="sgd", learning_rate=1e-9)
    for _ in range(n_earlier):
        model.partial_fit(X + 1000, Y)
    model.coef_, model.intercept_ = np.array([5.0, -5.0]), 2.0
    model.partial_fit(X + 1000, Y)
    assert_allclose([*model.coef_, model.intercept_], [5, -5, 2], atol=0.01)


def test_an_offset_cannot_begin_halfway():
    model = lineal.GLM(solver="sgd").partial_fit(X, Y)
    with pytest.raises(ValueError, match="so far had no offset"):
        model.partial_fit(X, Y, offset=Y)


def test_findings_of_an_earlier_fit_are_dropped():
    with pytest.warns(lineal.CollinearityWarning):
        model = lineal.LinearRegression().fit(X[:, [0, 0]], Y)
    assert not hasattr(model.set_params(solver="sgd").partial_fit(X, Y), "aliased_")


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_a_glm_takes_classes_that_the_first_rows_lack(family):
    model = lineal.GLM(family, solver="sgd").partial_fit(X[:2], ["b", "b"], classes=["b", "a"])
    assert model.partial_fit(X[2:4], ["a", "a"]).classes_.tolist() == ["a", "b"]


def test_a_streamed_reduction_is_linear_too():
    model = lineal.OneVsRestClassifier(lineal.LogisticRegression(solver="sgd"))
    for _ in range(2):
        model.partial_fit(X, CLASSES, classes=[0, 1, 2])
    by_members = np.column_stack([member.decision_function(X) for member in model.estimators_])
    assert_allclose(X @ model.coef_.T + model.intercept_, by_members)
    assert_array_equal(model.label_binarizer_.transform(CLASSES).toarray(), np.eye(3)[CLASSES])


def test_a_failed_fit_leaves_a_reduction_as_it_was():
    model = lineal.OneVsRestClassifier(lineal.RidgeClassifier()).fit(X, sparse.csr_array(X > 0))
    with pytest.raises(ValueError, match="one class"):
        model.fit(X, np.zeros(len(X)))
    assert sparse.issparse(model.predict(X))
