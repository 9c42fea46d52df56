"""Several factors of many levels, against the same columns written out."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from reference import draw

import lineal
from lineal.fitting import costs, minimum_norm, routes, well_connected
from lineal.schema.columns import labelled
from lineal.sources.memory import MemorySource


def workers_and_firms(n_rows, n_levels):
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.permutation(n_rows) % n_levels for name in ("worker", "firm")})
    table = table.astype("category").assign(x=random.normal(size=n_rows))
    return table.assign(y=table["x"] + table["firm"].cat.codes / n_levels + random.normal(size=n_rows))


@pytest.mark.filterwarnings("ignore::lineal.CollinearityWarning")
@pytest.mark.parametrize("numbers", ["x", "x + size"])
def test_levels_that_seldom_meet_give_the_dense_answers(numbers):
    table = workers_and_firms(1500, 270)
    table["size"] = np.sqrt(table["firm"].astype(int))
    found = lineal.fit(f"y ~ {numbers} + worker + firm", table).summary().coefficients[1:]
    X = pd.get_dummies(table[[*numbers.split(" + "), "worker", "firm"]], drop_first=True).to_numpy(float)
    X, y = X - X.mean(axis=0), table["y"] - table["y"].mean()
    inverse = np.linalg.pinv(X.T @ X, 1e-12, hermitian=True)
    coef = inverse @ (X.T @ y)
    variances = inverse.diagonal() * np.sum((y - X @ coef) ** 2) / (1500 - 540)
    np.testing.assert_allclose(found["estimate"], coef, atol=1e-7)
    is_open = found.index.str.contains("firm|size") & ("size" in numbers)
    assert np.array_equal(found["std_error"].isna(), is_open)
    np.testing.assert_allclose(found["std_error"][~is_open], np.sqrt(variances[~is_open]), 1e-7)


@pytest.mark.filterwarnings("ignore::lineal.CollinearityWarning")
@pytest.mark.parametrize("case", ["plain", "weighted", "no intercept", "collinear", "chain", "faint links"])
def test_well_mixed_levels_skip_the_factorisation_and_lose_no_digits(case, monkeypatch):
    X, random = workers_and_firms(6000, 150), np.random.default_rng(1)
    y, weights = X.pop("y") + 1e3, random.lognormal(size=6000) if case == "weighted" else None
    X["x"] = np.sqrt(X["firm"].astype(int)) if case == "collinear" else 1e6 + 1e3 * X["x"]
    if case == "chain":
        X["firm"] = pd.Categorical(X["worker"].astype(int) + random.integers(2, size=6000))
    if case == "faint links":
        weights = np.where(X["worker"].cat.codes % 2 == X["firm"].cat.codes % 2, 1, 1e-10)
    model = lineal.LinearRegression(fit_intercept=case != "no intercept")
    expected = model.fit(X, y, weights).coef_
    monkeypatch.setattr(well_connected, "_LONG", 100)
    monkeypatch.setattr(well_connected, "_SHARE", 20)
    found, attempt = [], routes.well_connected_fit
    monkeypatch.setattr(routes, "well_connected_fit", lambda *a: found.append(attempt(*a)) or found[0])
    np.testing.assert_allclose(model.fit(X, y, weights).coef_, expected, rtol=1e-9, atol=1e-9)
    assert (found[0] is None) == (case in ("collinear", "chain", "faint links"))


@pytest.mark.parametrize("case", ["plain", "pure level", "separating number"])
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_glm_of_well_mixed_levels_skips_it_too_unless_separated(family, case, monkeypatch):
    X, random = workers_and_firms(9000, 150), np.random.default_rng(1)
    y = draw(random, family, X.pop("y").to_numpy() / 4)
    if case == "pure level":
        y[X["firm"] == 7] = 0
    if case == "separating number":
        X["closed"] = (np.arange(9000) % 1000 == 0) * 1.0
        y[X["closed"] > 0] = 0

    def fit():
        with warnings.catch_warnings(action="ignore", category=lineal.SeparationWarning):
            return lineal.GLM(family, tol=1e-9).fit(X, y)

    expected = fit()
    monkeypatch.setattr(well_connected, "_LONG", 100)
    monkeypatch.setattr(well_connected, "_SHARE", 20)
    found, attempt = [], routes.well_connected_fit
    monkeypatch.setattr(routes, "well_connected_fit", lambda *a: found.append(attempt(*a)) or found[0])
    model = fit()
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    assert model.separated_ == {"plain": [], "pure level": ["firm[7]"], "separating number": ["closed"]}[case]
    assert (found[0] is None) == (case != "plain")


@pytest.fixture
def unfactored(monkeypatch):
    monkeypatch.setattr(costs, "MAX_FACTORED", 50)
    monkeypatch.setattr(minimum_norm, "_MAX_SUSPECTS", 300)
    monkeypatch.setattr("lineal.inference.absorbed.MAX_OTHERS", 10)


def test_reference_levels_do_not_slow_the_iterations(unfactored, monkeypatch):
    passes, reduce = [], MemorySource.reduce
    monkeypatch.setattr(MemorySource, "reduce", lambda *task: passes.append(1) or reduce(*task))
    lineal.fit("y ~ x + worker + firm", workers_and_firms(20_000, 400))
    assert len(passes) < 45


def test_the_search_for_collinear_levels_names_just_those(unfactored):
    table = workers_and_firms(8000, 400)
    table["is_small"] = table["firm"].isin([3, 4])
    with pytest.warns(lineal.CollinearityWarning):
        model = lineal.fit("y ~ x + is_small + worker + firm", table)
    assert [name for name in model.aliased_ if "is_small" not in name] == ["firm[3]", "firm[4]"]


@pytest.mark.parametrize("n_strangers", [0, 5000])
def test_a_long_categorical_keeps_its_labels_whatever_shares_its_codes(n_strangers):
    kind = pl.Categorical(pl.Categories.random())
    strangers = pl.Series([f"other {number}" for number in range(n_strangers)], dtype=kind)
    values = ["\u00e9", None, "b", "a", "b"] * 80
    codes, labels, _ = labelled(pl.concat([strangers, pl.Series(values, dtype=kind)])[n_strangers:])
    assert sorted(labels) == ["a", "b", "\u00e9"]
    assert [None if code < 0 else labels[code] for code in codes] == values


@pytest.mark.parametrize("is_factored", [True, False])
def test_levels_without_events_are_named_exactly(is_factored, request):
    if not is_factored:
        request.getfixturevalue("unfactored")
    random = np.random.default_rng(2)
    codes, x = random.integers(3000, size=(2, 60_000)), random.normal(size=60_000)
    effects = 0.3 * random.normal(size=3000)[codes[0]] + 0.3 * random.normal(size=3000)[codes[1]]
    y = random.poisson(np.exp(effects + 0.3 * x - 1.5))
    X = pd.DataFrame({"a": pd.Categorical(codes[0]), "b": pd.Categorical(codes[1]), "x": x})
    with pytest.warns(lineal.SeparationWarning):
        model = lineal.GLM("poisson").fit(X, y)
    events = {name: np.bincount(each, y) for name, each in zip("ab", codes, strict=True)}
    assert model.separated_ == [f"{name}[{k}]" for name in events for k in np.flatnonzero(events[name] == 0)]
