import base64
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exported_models import CASES, TAGS, TRAIN, case, quietly
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

import lineal
from lineal.estimators.export.saving import NAMES, RESULTS
from lineal.export.model_file import read_model

METHODS = ("predict", "predict_proba", "decision_function", "transform")
NOT_SAVED = {"_gram", "_n_singular", "_progress"}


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

    predictor = read_model(path).predictor
    assert_same(quietly(predictor.predict, new), quietly(model.predict, new))
    assert predictor.has_probabilities == hasattr(model, "predict_proba")
    if predictor.has_probabilities:
        found, expected = quietly(predictor.predict_proba, new), quietly(model.predict_proba, new)
        np.testing.assert_allclose(found, expected, rtol=1e-13)


def reloaded(model, path):
    model.save(path)
    return lineal.load(path)


def test_reading_and_predicting_need_neither_scikit_learn_nor_numba(path):
    case("prior")[0].save(path)
    script = (
        "import sys, polars; from lineal.export.model_file import read_model;"
        "read_model(sys.argv[1]).predictor.predict(polars.DataFrame({'x': [9.0], 'region': ['east']}));"
        "print(*{'sklearn', 'numba', 'scipy', 'pandas'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).split() == []


def test_a_loaded_model_has_its_inference_and_fits_again(path):
    model = case("log response")[0]
    loaded = reloaded(model, path)
    assert_same(loaded.predict_original(TRAIN), model.predict_original(TRAIN))
    for question in (
        lambda each: each.predict_interval(TRAIN, "prediction"),
        lambda each: each.summary(TRAIN, cov="HC3").coefficients,
        lambda each: each.anova(TRAIN),
    ):
        pd.testing.assert_frame_equal(question(loaded), question(model), rtol=1e-12)
    np.testing.assert_allclose(clone(loaded).fit(TRAIN).coef_, model.coef_, 1e-12)


@pytest.mark.parametrize(
    "make",
    [
        lambda count: lineal.RidgeCV(store_cv_results=True),
        lambda count: lineal.LassoCV(alphas=[0.1], cv=list(KFold(3).split(range(count)))),
    ],
)
def test_the_file_does_not_grow_with_the_rows(make, path):
    sizes = []
    for count in (40, 400):
        make(count).fit(TRAIN[["x", "z"]][:count], TRAIN["y"][:count]).save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < sizes[0] + 100


@pytest.mark.parametrize("width", [5000, 5001])
def test_only_long_arrays_are_packed(width, path):
    X = np.random.default_rng(0).normal(size=(4, width))
    model = lineal.Ridge().fit(X, X[:, :2])
    assert_same_state(reloaded(model, path), model, "ridge")
    document = json.loads(path.read_bytes())
    written = document["model"]["linear"]["coefficients"]
    if width > 5000:
        written = np.frombuffer(base64.b64decode(written["base64"]), "<f8").reshape(written["shape"])
    assert document["version"] == 2  # Readers of version 1 refuse parameters that they do not know.
    assert_same(written, model.coef_)


def test_a_splitter_that_was_not_saved_stops_a_new_fit(path):
    with pytest.raises(ValueError, match="not saved: KFold"):
        reloaded(case("lasso cv")[0], path).fit(TRAIN[["x"]], TRAIN["y"])


@pytest.mark.parametrize(
    "levels",
    [
        ["007", "7", "NaN", "\ud800"],
        [2**63 + 1, 2**63 + 2, 0, -1],
        [0.5, np.inf, 1e300, 3],
        [b"\xff", b"a", b"", b"c"],
        [Decimal("0.1"), Decimal(2), "two", True],
        pd.interval_range(0.0, 2.0, 4),
        pd.date_range("2024-01-01", periods=4, tz="Europe/Oslo"),
    ],
    ids=["text", "integers", "floats", "bytes", "mixed", "intervals", "times"],
)
def test_levels_and_names_of_any_type_still_match(levels, path):
    categories = pd.Index(levels, object) if isinstance(levels, list) else levels
    X = pd.DataFrame({("a", 1): pd.Categorical.from_codes([0, 1, 2, 3] * 2, categories), 5: range(8)})
    model = lineal.Ridge(unseen="error").fit(X, np.arange(8) ** 2)
    assert_same(reloaded(model, path).predict(X), model.predict(X))


def test_sparse_parameters_coefficients_and_labels(path):
    X, tags = (
        TRAIN[["x", "z"]].to_numpy(),
        sparse.csr_array(np.column_stack([TAGS, np.zeros(len(TAGS), int)])),
    )
    ridge = lineal.Ridge(tikhonov=sparse.csr_array([[1.0, -1.0]])).fit(X, TRAIN["y"])
    np.testing.assert_allclose(reloaded(ridge, path).fit(X, TRAIN["y"]).coef_, ridge.coef_)
    thinned = lineal.LogisticRegression().fit(X, TRAIN["kind"]).sparsify()
    assert_same(reloaded(thinned, path).predict_proba(X), thinned.predict_proba(X))
    for base in (lineal.LogisticRegression(), lineal.GLM("binomial")):
        model = quietly(lineal.OneVsRestClassifier(base).fit, X, tags)
        assert_same(reloaded(model, path).predict(X).toarray(), model.predict(X).toarray())


class Mine(lineal.Ridge):
    pass


class Shifted:
    link, inverse = staticmethod(lambda mean: mean - 1), staticmethod(lambda eta: eta + 1)
    inverse_derivative = staticmethod(np.ones_like)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (Mine(), "Mine is not one of lineal's"),
        (lineal.GLM(link=Shifted()), "its link, Shifted, is Python code"),
        (lineal.OneVsRestClassifier(GaussianNB()), "GaussianNB is not one of lineal's"),
    ],
)
def test_code_is_refused_by_name_and_the_old_file_stays(model, name, path):
    path.write_text("before")
    model.fit(TRAIN[["x"]], TRAIN["rank"])
    for export in (lambda: model.save(path), lambda: model.to_sql("t"), lambda: model.to_onnx(path)):
        with pytest.raises(ValueError, match=f"This model cannot be .*{name}"):
            export()
    assert path.read_text() == "before"


def test_every_public_estimator_can_be_saved():
    public = {name for name in lineal.__all__ if hasattr(getattr(lineal, name), "get_params")}
    assert public == set(NAMES) == {type(case(name)[0]).__name__ for name in CASES}


def test_the_manual_names_every_result():
    manual = (Path(__file__).parents[1] / "docs" / "model-format.md").read_text("utf-8")
    assert [name for name in RESULTS if f"`{name}`" not in manual] == []
