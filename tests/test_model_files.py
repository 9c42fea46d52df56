import numpy as np
import pandas as pd
import pytest
from exported_models import CASES, case, quietly
from sklearn.base import BaseEstimator

import lineal
from lineal.export.model_file import read_model

METHODS = ("predict", "predict_proba", "decision_function", "transform")
NOT_SAVED = {"_gram", "_n_singular", "_streaming"}


def assert_same(found, expected):
    assert np.asarray(found).dtype == np.asarray(expected).dtype
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), check_exact=True)


def assert_same_state(found, expected, where):
    if isinstance(expected, BaseEstimator):
        assert type(found) is type(expected)
        assert vars(found).keys() == vars(expected).keys() - NOT_SAVED
        for name in vars(found).keys() - {"cv"}:
            assert_same_state(vars(found)[name], vars(expected)[name], f"{where}.{name}")
    elif hasattr(expected, "__dataclass_fields__"):
        for name in expected.__dataclass_fields__:
            assert_same_state(getattr(found, name), getattr(expected, name), f"{where}.{name}")
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same_state(*pair, where)
    else:
        assert np.shape(found) == np.shape(expected), where
        np.testing.assert_equal(found, expected, where)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_is_the_saved_one(name, path):
    model, new = case(name)
    model.save(path)
    loaded, text = lineal.load(path), path.read_bytes()
    assert_same_state(loaded, model, name)
    for method in filter(lambda method: hasattr(model, method), METHODS):
        assert_same(quietly(getattr(loaded, method), new), quietly(getattr(model, method), new))
    if hasattr(model, "formula_"):
        assert str(loaded.summary()) == str(model.summary())
    loaded.save(path)
    assert path.read_bytes() == text


@pytest.mark.parametrize("name", CASES)
def test_a_file_predicts_without_an_estimator(name, path):
    model, new = case(name)
    model.save(path)
    predictor = read_model(path).predictor
    assert_same(quietly(predictor.predict, new), quietly(model.predict, new))
    assert predictor.has_probabilities == hasattr(model, "predict_proba")
    if predictor.has_probabilities:
        found, expected = quietly(predictor.predict_proba, new), quietly(model.predict_proba, new)
        np.testing.assert_allclose(found, expected, rtol=1e-13)
