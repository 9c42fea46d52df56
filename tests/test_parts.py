"""Rows in files and under Dask give what rows in memory give."""

import gc
import os
import signal
import warnings
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold, TimeSeriesSplit

import lineal
from lineal.estimators.tuning import judged, splits
from lineal.runtime.errors import CollinearityWarning, LinealWarning, SeparationWarning
from lineal.schema.formula import summaries
from lineal.sources import scratch
from lineal.sources.subsets import Dealt
from lineal.tables import parts as file_parts

EDGES = [0, 0, 1, 90, 90, 700, 707, 1200]  # Empty, single and uneven parts.
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@pytest.fixture(scope="module")
def table():
    """Sorted by time, and so by region and roughly by class: no part looks like the whole."""
    random, n = np.random.default_rng(0), EDGES[-1]
    time = np.sort(random.uniform(size=n))
    x, region = random.normal(size=n), np.array(list("nesw"))[(4 * time).astype(int)]
    region[700:707] = "only here"
    eta = 0.5 * x + time + 0.3 * (region == "e")
    return pd.DataFrame(
        {
            "stamp": 1.7e9 + 3e7 * time,
            "x": x,
            "age": random.integers(18, 80, n),
            "gappy": np.where(
                (random.uniform(size=n) < 0.1) | (np.arange(n) == 0), np.nan, random.normal(size=n)
            ),
            "region": region,
            "fuel": random.choice(["gas", "oil", "sun"], n),
            "firm": random.integers(40, size=n),
            "years": random.uniform(0.5, 2, n),
            "w": np.where(np.arange(n) < 90, 0, random.uniform(0.5, 2, n)),
            "y": eta + random.normal(size=n),
            "count": random.poisson(np.exp(eta)) + (region == "only here"),
            "event": np.where(eta - 1 > random.logistic(size=n), "yes", "no"),
            "kind": np.digitize(3 * time + 2 * random.logistic(size=n), [1, 2]),
        }
    )


def in_parts(values):
    pieces = [values[start:stop] for start, stop in pairwise(EDGES)]
    if isinstance(values, np.ndarray):
        return da.concatenate([da.from_array(piece, chunks=-1) for piece in pieces[1:]])
    return dd.from_delayed([dask.delayed(piece) for piece in pieces], meta=values[:0])


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for index, (start, stop) in enumerate(pairwise(EDGES)):
        pl.from_pandas(table[start:stop]).write_parquet(folder / f"{index}.parquet")
    return folder


@pytest.fixture
def places(table, folder, monkeypatch):
    monkeypatch.setattr(file_parts, "SMALL_BYTES", 0)
    return {
        "files": str(folder / "*.parquet"),
        "lazy": pl.scan_parquet(folder / "*.parquet"),
        "dask": in_parts(table),
    }


def close(actual, expected, tolerance=1e-7):
    np.testing.assert_allclose(
        actual, expected, rtol=tolerance, atol=tolerance * 1e-3 * np.abs(expected).max()
    )


def quiet_fit(formula, data, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = lineal.fit(formula, data, **options)
    return model, [str(each.message) for each in caught]


MODELS = {
    "least squares": ("y ~ stamp + x + region*fuel + gappy", {"weights": "w"}),
    "learned terms": ("y ~ bs(x, df=6) + poly(stamp, 3) + scale(log(age)) + cut(years, 3):fuel", {}),
    "imputed": ("log(years) ~ gappy + ns(age, df=3) + lump(firm, keep=5)", {"missing": "impute"}),
    "poisson": ("count ~ stamp + x + region", {"family": "poisson", "exposure": "years"}),
    "negative binomial": ("I(count * firm) ~ x + fuel", {"family": "negative_binomial"}),
    "logistic": ("event ~ stamp + x + fuel", {"class_weight": "balanced"}),
    "multinomial": ("C(kind) ~ stamp + fuel", {}),
    "no intercept": ("y ~ 0 + region + x", {}),
}


@pytest.mark.parametrize(
    ("name", "place"),
    [*((name, "files") for name in MODELS), ("least squares", "lazy")]
    + [(name, "dask") for name in ("least squares", "learned terms", "poisson", "logistic")],
)
def test_estimates_and_errors_agree(name, place, table, places):
    formula, options = MODELS[name]
    (expected, told), (model, warned) = (
        quiet_fit(formula, data, **options) for data in (table, places[place])
    )
    assert warned == told
    ours, theirs = model.summary(), expected.summary()
    assert ours.coefficients.index.equals(theirs.coefficients.index)
    for column in ("estimate", "std_error"):
        close(ours.coefficients[column], theirs.coefficients[column])
    close([ours.n_obs, ours.deviance, ours.aic], [theirs.n_obs, theirs.deviance, theirs.aic])


def test_folds_of_a_reduction_impute_from_their_own_rows(table):
    X, y = table[["stamp"]].mask(table["gappy"].isna(), axis=0), table["kind"].to_numpy()
    base = lineal.LogisticRegressionCV(alphas=[3.0, 0.3], cv=KFold(2), missing="impute")
    parted, whole = (lineal.OneVsRestClassifier(base).fit(rows, y) for rows in (in_parts(X), X))
    close(parted.estimators_[1].scores_, whole.estimators_[1].scores_)


@pytest.mark.parametrize("place", ["files", "dask"])
def test_methods_that_take_rows_agree(place, table, places):
    model, data = quiet_fit("count ~ x + gappy + region", table, family="poisson")[0], places[place]
    for options in ({"cov": "HC3"}, {"cluster": ["firm", "fuel"]}):
        close(*(model.summary(rows, **options).coefficients["std_error"] for rows in (data, table)))
    close(model.score(data), model.score(table))
    np.testing.assert_allclose(model.predict(data), model.predict(table))
    np.testing.assert_allclose(model.residuals(data), model.residuals(table))
    if place == "files":
        close(*(model.anova(rows)["statistic"] for rows in (data, table)))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ stamp + x + region + gappy", {"alpha": "cv", "l1_ratio": 1.0}),
        ("y ~ scale(x) + fuel", {"alpha": [1.0, 0.01], "cv": 2}),
        ("y ~ x + fuel", {"alpha": [1.0, 0.01], "groups": "firm"}),
        ("event ~ x + fuel", {"alpha": [1.0, 0.01], "cv": 2, "class_weight": "balanced"}),
        ("event ~ x + fuel", {"alpha": 0.01, "l1_ratio": 0.5, "weights": "w"}),
        ("C(kind) ~ stamp + fuel", {"estimator": "lda"}),
        ("C(kind) ~ stamp + x", {"multi_class": "ovo", "class_weight": "balanced"}),
        ("C(kind) ~ stamp + x", {"multi_class": "ecoc", "code": "exhaustive"}),
        ("event ~ x + gappy", {"threshold": "f1"}),
    ],
)
def test_tuned_and_wrapped_models_agree(formula, options, table, places):
    expected, model = (quiet_fit(formula, data, **options)[0] for data in (table, places["files"]))
    for name in ("coef_", "intercept_", "error_path_", "threshold_", "priors_"):
        if hasattr(expected, name):
            close(getattr(model, name), getattr(expected, name), 1e-6)
    close(model.score(places["files"]), expected.score(table), 1e-6)


@pytest.fixture(scope="module")
def arrays(table):
    return table[["stamp", "x", "age"]].to_numpy(), table["y"].to_numpy(), table["kind"].to_numpy()


@pytest.mark.parametrize(
    "model",
    [
        lineal.Ridge(),
        lineal.RidgeCV(),
        lineal.LassoCV(alphas=[0.1, 0.01], cv=TimeSeriesSplit(2)),
        lineal.LassoCV(alphas=[0.1, 0.01], scoring="r2"),
        lineal.LogisticRegression(),
        lineal.RidgeClassifier(class_weight={0: 1, 1: 2, 2: 3}),
        lineal.LinearDiscriminantAnalysis(shrinkage="auto"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_dask_arrays(model, arrays, table):
    X, y, weights = arrays[0], arrays[1 + hasattr(model, "decision_function")], table["w"].to_numpy()
    expected = clone(model).fit(X, y, sample_weight=weights)
    model = clone(model).fit(in_parts(X).rechunk({1: 2}), da.from_array(y, 500), sample_weight=weights)
    close(model.coef_, expected.coef_, 1e-6)
    for name in ("predict", "predict_proba", "decision_function", "transform"):
        if hasattr(model, name):
            lazy, eager = getattr(model, name)(in_parts(X)), getattr(model, name)(X)
            assert (lazy.shape, lazy.dtype) == (eager.shape, eager.dtype)
            np.testing.assert_allclose(lazy.compute(), eager)


def test_sparse_wide_and_stochastic_fits(arrays):
    X = sparse.random_array((40, 90), density=0.2, format="csr", rng=0)
    y, chunks = arrays[1][:40], da.from_array(sparse.csr_matrix(X), (15, 90), asarray=False)
    close(lineal.Ridge().fit(chunks, y).coef_, lineal.Ridge().fit(X, y).coef_)
    descent = lineal.Ridge(solver="sgd", random_state=0, tol=1e-2)
    close(clone(descent).fit(in_parts(arrays[0]), arrays[1]).coef_, descent.fit(*arrays[:2]).coef_, 1e-6)


def test_a_sample_of_many_rows_only_starts_the_fit():
    random = np.random.default_rng(0)
    X = np.sort(random.normal(size=(60_000, 3)), axis=0) + random.normal(size=(60_000, 3))
    y = random.logistic(size=len(X)) < X @ [1, -1, 0.5]
    model = lineal.LogisticRegression(tol=1e-9)
    close(clone(model).fit(da.from_array(X, (25_000, 3)), y).coef_, model.fit(X, y).coef_)


def test_predictions_are_lazy_and_keep_nulls(table):
    model = quiet_fit("C(kind) ~ x + gappy", table)[0]
    seen = []
    frame = in_parts(table).map_partitions(lambda part: seen.append(len(part)) or part, meta=table[:0])
    predicted = model.predict(frame)
    assert not seen
    expected, model.coef_ = model.predict(table), -model.coef_
    np.testing.assert_array_equal(predicted.compute(), expected)


def test_findings_name_columns(table, places):
    with pytest.warns(CollinearityWarning, match="'x', 'I\\(2 \\* x\\)'"):
        lineal.fit("y ~ x + I(2 * x)", places["files"])
    with pytest.warns(SeparationWarning, match="'x'"):
        lineal.fit("I(x > 0) ~ x", places["files"])
    with pytest.warns(LinealWarning, match=f"Left out {table['gappy'].isna().sum()} of 1,200 rows"):
        lineal.fit("y ~ gappy", places["files"])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ gappy", {"missing": "error"}, "missing values.*'gappy'.*others may add"),
        ("y ~ x", {"family": "poisson"}, "outside the range of the poisson"),
        ("y ~ regoin", {}, "region"),
        ("region ~ x", {"family": "binomial"}, "takes two classes"),
        ("I(x > 100) ~ x", {}, "only one class"),
    ],
)
def test_bad_input_is_named(formula, options, message, places):
    with pytest.raises(ValueError, match=message):
        lineal.fit(formula, places["files"], **options)


def test_bad_dask_input_is_named(arrays, table):
    X, y, _ = arrays
    with pytest.raises(ValueError, match="1,200 rows but y has 1,199"):
        lineal.Ridge().fit(in_parts(X), y[1:])
    with pytest.raises(ValueError, match=r"infinity in column 'x1'"):
        lineal.Ridge().fit(in_parts(np.where(X[800, 1] == X, np.inf, X)), y)
    with pytest.raises(ValueError, match="Every sample weight is zero"):
        lineal.Ridge().fit(in_parts(X), y, sample_weight=0 * y)
    with pytest.raises(ValueError, match="no rows"):
        lineal.fit("y ~ x", in_parts(table)[lambda frame: frame["x"] > 100])


@pytest.mark.parametrize("seed", range(4))
def test_knots_are_exact_quantiles_from_a_sample_of_the_values(seed, monkeypatch, tmp_path):
    monkeypatch.setattr(summaries, "MAX_DISTINCT", 16)
    monkeypatch.setattr(file_parts, "SMALL_BYTES", 0)
    monkeypatch.setattr(file_parts, "PIECE_BYTES", 2000)
    random = np.random.default_rng(seed)
    x = np.sort(random.normal(size=500).round(1 + seed))
    pl.DataFrame({"x": x, "y": random.normal(size=500)}).write_parquet(tmp_path / "rows.parquet")
    (spline,) = lineal.fit("y ~ ns(x, df=7)", tmp_path / "rows.parquet").schema_.variables
    np.testing.assert_allclose(spline.basis.knots, np.quantile(x, np.linspace(0, 1, 8)), atol=1e-14)


@pytest.mark.parametrize("seed", [None, 3])
def test_dealt_hands_divide_the_rows(seed):
    hands = [Dealt(103, 5, hand, seed) for hand in range(5)]
    rows = [np.append(hand.within(0, 41), 41 + hand.within(41, 103)) for hand in hands]
    assert sorted(np.concatenate(rows)) == list(range(103))
    assert {len(each) for each in rows} == {20, 21}
    assert hands[2]._replace(others=True).within(0, 103).tolist() == sorted(set(range(103)) - set(rows[2]))


def test_folds_of_many_rows_are_made_by_rule(arrays, table, places, monkeypatch):
    monkeypatch.setattr(splits, "MAX_LISTED", 600)
    monkeypatch.setattr(judged, "MAX_LISTED", 600)
    X, y, _ = arrays
    model = lineal.LassoCV(alphas=[0.1, 0.01], cv=KFold(7))
    close(clone(model).fit(in_parts(X), in_parts(y)).mse_path_, model.fit(X, y).mse_path_)

    rare = "I(y > 2) ~ x + stamp"
    expected, model = (
        lineal.fit(rare, data, threshold="balanced_accuracy") for data in (table, places["files"])
    )
    close(model.priors_, expected.priors_)
    assert model.best_score_ == pytest.approx(expected.best_score_, abs=0.04)


def test_files_are_read_twice_and_a_full_disk_costs_only_time(table, monkeypatch):
    reads = []
    pieces = [pl.from_pandas(table[start : start + 300]) for start in range(0, 1200, 300)]
    readers = tuple(lambda index=index: reads.append(index) or pieces[index] for index in range(4))
    data = file_parts.Parts(pieces[0].clear(), readers, 1 << 40)
    expected = lineal.fit("count ~ x + region", data, family="poisson")
    assert reads.count(3) == 2
    monkeypatch.setattr(scratch, "_RESERVE", 1 << 60)
    assert (lineal.fit("count ~ x + region", data, family="poisson").coef_ == expected.coef_).all()
    assert reads.count(3) > 4


def test_passes_have_a_progress_bar(places, capsys):
    lineal.fit("count ~ x", places["files"], family="poisson", verbose=1)
    assert "Pass " in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_cluster_survives_the_loss_of_a_worker(table, monkeypatch):
    from distributed import Client, LocalCluster

    from lineal.sources.parted import PartedSource

    formula, options = MODELS["poisson"]
    passes, victims, reduce = [], [], PartedSource.reduce
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        workers = client.run(os.getpid)

        def reduce_and_kill(source, *arguments, **more):
            passes.append(client.has_what())
            if len(passes) == 3:
                victims.append(max(workers, key=lambda address: len(passes[-1][address])))
                os.kill(workers[victims[0]], signal.SIGKILL)
            return reduce(source, *arguments, **more)

        shuffled = lineal.fit(formula, dd.from_pandas(table, 3).loc[0:2000].sort_values("firm"), **options)
        monkeypatch.setattr(PartedSource, "reduce", reduce_and_kill)
        model = lineal.fit(formula, in_parts(table), **options)
        assert len(passes) > 4
        assert passes[2][victims[0]]  # It held parts.
        assert victims[0] not in client.nthreads()
    gc.collect()
    expected = lineal.fit(formula, table, **options)
    close(shuffled.coef_, expected.coef_)
    for column in ("estimate", "std_error"):
        close(model.summary().coefficients[column], expected.summary().coefficients[column])


def test_files_are_read_as_in_training_and_warn_once(tmp_path, monkeypatch):
    model = lineal.fit("y ~ code", {"y": [1.0, 2.0, 4.0, 4.0], "code": ["007", "12", "x", "x"]})
    (tmp_path / "new.csv").write_text("code,id\n" + "007,1\n12,2\n5,3\n" * 40)
    monkeypatch.setattr(file_parts, "SMALL_BYTES", 0)
    monkeypatch.setattr(file_parts, "PIECE_BYTES", 200)
    with pytest.warns(LinealWarning, match="in 40 rows") as caught:
        predicted = model.predict(tmp_path / "new.csv")
    assert len(caught) == 1
    close(predicted, [1, 2, 2.75] * 40)


def test_columns_of_one_dask_frame_stay_together(table, folder):
    """Dask fuses narrow selections of Parquet files, and a shuffle has no fixed order."""
    columns, expected = ["x", "age", "fuel"], lineal.fit("y ~ x + age + fuel", table)
    frame = dd.read_parquet(folder)
    close(lineal.LinearRegression().fit(frame[columns], frame["y"]).coef_, expected.coef_)
    close(lineal.LinearRegression().fit(frame[columns], dd.from_pandas(table["y"], 3)).coef_, expected.coef_)
    shuffled = frame.map_partitions(lambda part: part.sample(frac=1))
    model = lineal.LinearRegression().fit(shuffled[columns], shuffled["y"])
    summary = model.summary(shuffled[columns], shuffled["y"], cluster=shuffled["firm"])
    close(
        summary.coefficients["std_error"], expected.summary(table, cluster="firm").coefficients["std_error"]
    )


def test_x_is_found_wherever_a_method_takes_it(table, folder, places):
    model, paths = lineal.fit("log(years) ~ x", table), sorted(folder.glob("*.parquet"))
    tests = [model.hypothesis("x = 0", rows, cov="HC3").p_value for rows in (table, paths, places["dask"])]
    close(tests, tests[0])
    close(model.predict_original(paths), model.predict_original(table))
    assert model.plot("residuals", paths).collections


def test_shuffled_frames_keep_their_rows_or_are_refused(table):
    frame, columns = dd.from_pandas(table, 3).sort_values("firm"), ["x", "age"]
    paths = [lineal.lasso_path(rows[columns], rows["y"], alphas=[0.1, 0.01])[1] for rows in (frame, table)]
    close(*paths)
    model = lineal.Ridge().fit(table[columns], table["y"])
    close(*(np.sort(model.residuals(rows[columns], rows["y"])) for rows in (frame, table)))
    with pytest.raises(ValueError, match="shuffled separately"):
        model.fit(frame[columns].values, frame["y"].values)
    with pytest.raises(ValueError, match="same partitions"):
        model.fit(in_parts(table[columns]), dd.from_pandas(table["y"], len(EDGES) - 1))
    with pytest.raises(ValueError, match="Did you mean 'region'"):
        lineal.fit("y ~ regoin", frame)
