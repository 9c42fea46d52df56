"""Dropping and imputing missing values."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lineal

LIBRARIES = pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(0), 120
    frame = pd.DataFrame({name: random.uniform(1, 3, n) for name in ("y", "x", "z", "w", "t", "unused")})
    frame["a"] = random.choice(["p", "q", "r"], n)
    for place, name in enumerate(["y", "x", "a", "w", "t", "unused"]):
        frame.loc[10 * place : 10 * place + 4, name] = None
    frame.loc[10, "a"] = "only in a dropped row"
    return frame


def dropping(count):
    return pytest.warns(lineal.LinealWarning, match=f"Left out {count} of ")


@LIBRARIES
def test_drop_equals_the_fit_on_complete_rows(data, library):
    formula, options = "y ~ ns(x, 2) * a + z", {"family": "gamma", "weights": "w", "exposure": "t"}
    with pytest.warns(
        lineal.LinealWarning, match=r"25 of 120 rows.*'y' \(5 rows\), 'x' \(5 rows\)"
    ) as caught:
        model = lineal.fit(formula, library(data), **options)
    assert (len(caught), model.n_dropped_) == (1, 25)
    assert_allclose(model.coef_, lineal.fit(formula, data.drop(columns="unused").dropna(), **options).coef_)
    is_complete = data[["x", "a", "t"]].notna().all(axis=1)
    predicted = model.predict(library(data))
    assert_array_equal(np.isfinite(predicted), is_complete)
    assert_allclose(predicted[is_complete], model.predict(data[is_complete]))
    assert np.isnan(model.predict(library(data[10:11])))


def test_rows_of_weight_zero_are_not_counted(data):
    with dropping(5):
        lineal.fit("y ~ x", data.assign(w=data.y.notna() * 1), weights="w")


def test_error_names_the_columns(data):
    with pytest.raises(ValueError, match=r"columns 'y' \(5 rows\), 'x' \(5 rows\)"):
        lineal.fit("y ~ log(x) + z", data, missing="error")
    with pytest.raises(ValueError, match=r"No row is complete.*'z' \(120 rows\)"):
        lineal.fit("y ~ z", data.assign(z=np.nan))


@pytest.mark.parametrize(("labels", "null"), [(["no", "yes"], None), ([0, 1], np.nan), ([False, True], None)])
def test_the_predicted_label_of_an_incomplete_row_is_null(data, labels, null):
    rows = data.assign(label=[labels[int(z > 2)] for z in data.z])
    rows["label"] = rows.label.astype(object).mask(data.y.isna())
    with dropping(10):
        model = lineal.fit("label ~ x", rows)
    assert model.classes_.tolist() == labels
    assert_array_equal(model.predict(rows)[10:15], [null] * 5)
    assert np.isnan(model.predict_proba(rows)[10:15]).all()
    assert model.score(rows) == model.score(rows.dropna(subset=["label", "x"]))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, np.ma.masked_invalid])
def test_arrays_can_drop_too(data, storage):
    X, complete = data[["x", "z"]].to_numpy(), data[["x", "z", "y", "w"]].dropna()
    with dropping(15):
        model = lineal.Ridge(missing="drop").fit(storage(X), list(data.y), data.w)
    assert_allclose(model.coef_, lineal.Ridge().fit(complete[["x", "z"]], complete.y, complete.w).coef_)
    assert_array_equal(np.isnan(model.predict(storage(X))), data.x.isna())


@LIBRARIES
def test_impute_fills_the_training_mean_and_adds_an_indicator(data, library):
    with dropping(10):
        model = lineal.fit("y ~ log(x) + z + a", library(data), missing="impute", weights="w")
    rows = data.dropna(subset=["y", "w"])
    means = {name: np.average(rows[name].dropna(), weights=rows.w[rows[name].notna()]) for name in "xz"}

    def filled(rows):
        return rows.assign(gap=rows.x.isna()).fillna(means | {"a": "zzz"})

    expected = lineal.fit("y ~ log(x) + z + a + gap", filled(rows), weights="w")
    assert model.coef_names_[-2:] == ["a[(missing)]", "x[missing]"]
    assert_allclose(model.coef_, expected.coef_)
    new = data[5:25].assign(z=np.nan)
    assert_allclose(model.predict(library(new)), expected.predict(filled(new)))


def test_impute_on_arrays_and_on_numbers_used_as_labels(data):
    rows = data.dropna(subset="y")
    X = rows[["x", "z"]].to_numpy()
    model = lineal.LinearRegression(missing="impute").fit(X, rows.y)
    assert model.coef_names_ == ["x0", "x1", "x0[missing]"]
    assert not hasattr(model, "feature_names_in_")
    assert_allclose(model.predict(X), lineal.fit("y ~ x + z", rows, missing="impute").predict(rows))
    coded = lineal.fit(
        "y ~ C(x)", pl.DataFrame({"y": rows.y.to_numpy(), "x": X[:, 0] // 1}), missing="impute"
    )
    assert coded.coef_names_ == ["C(x)[2]", "C(x)[(missing)]"]


def test_a_gap_in_a_factor_that_had_none_is_an_unseen_level(data):
    rows = data.dropna()
    model = lineal.fit("y ~ a", rows, missing="impute")
    with pytest.warns(lineal.UnseenLevelWarning):
        assert_allclose(model.predict(pl.DataFrame({"a": [None]})), rows.y.mean())


def test_gaps_in_a_wide_frame():
    values = np.random.default_rng(1).normal(size=(80, 40))
    values[np.arange(5), np.arange(35, 40)] = np.nan
    with dropping(5):
        model = lineal.fit("v0 ~ .", pd.DataFrame(values).add_prefix("v"))
    assert_allclose(model.coef_, lineal.LinearRegression().fit(values[5:, 1:], values[5:, 0]).coef_)
