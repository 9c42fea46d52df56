import pytest
from sklearn import linear_model
from sklearn.utils.estimator_checks import check_estimator

import lineal


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        lineal.LinearDiscriminantAnalysis(),
        lineal.LinearDiscriminantAnalysis(shrinkage="auto"),
        lineal.OneVsRestClassifier(lineal.LogisticRegression()),
        lineal.OneVsOneClassifier(lineal.LogisticRegression()),
        lineal.OneVsOneClassifier(linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)),
        lineal.OutputCodeClassifier(lineal.LogisticRegression()),
        lineal.LogisticRegression(multi_class="ovo"),
        lineal.ThresholdMovingClassifier(lineal.LogisticRegression()),
    ],
    ids=repr,
)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}
