"""Frames as X: every library and type gives the same fit, with the documented defaults."""

import datetime as dt
import decimal
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lineal

STEPS = np.array([3, 0, 1, 4, 2, 1, 0, 5])
Y = np.array([2.0, 1.0, 4.0, 3.0, 7.0, 2.5, 0.5, 9.0])
LABELS = ["b", "a", "c", "a", "b", "c", "a", "b"]
DAY = dt.timedelta(1)


def pandas(dtype):
    return lambda values: pd.DataFrame({"v": pd.Series(values, dtype=dtype)})


def polars(dtype):
    return lambda values: pl.DataFrame({"v": pl.Series(values, dtype=dtype)})


def arrow(dtype):
    return lambda values: pa.table({"v": pa.chunked_array([values[:3], values[3:]], dtype)})


def cases(values, expected, **makers):
    return [pytest.param(make, values, expected, id=name) for name, make in makers.items()]


def in_all(name, values, expected, for_pandas, for_polars, for_arrow):
    makers = {f"pandas-{t}": pandas(t) for t in [*for_pandas, object, pd.ArrowDtype(for_arrow[0])]}
    makers |= {f"polars-{t}": polars(t) for t in for_polars} | {f"arrow-{t}": arrow(t) for t in for_arrow}
    return cases(values, expected, **{f"{name}-{key}": make for key, make in makers.items()})


whole, halves = STEPS.tolist(), (STEPS / 2).tolist()
noon = dt.datetime(1970, 1, 1, 12) + 19000 * DAY
tokyo = dt.timezone(dt.timedelta(hours=9))
NUMBERS = [
    *in_all(
        "int", whole, STEPS, ["Int8", "UInt64"], [pl.Int8, pl.UInt64, pl.Int128], [pa.int8(), pa.uint64()]
    ),
    *in_all("big", [2**60 * s + 1 for s in whole], STEPS * 2.0**60, ["Int64"], [pl.Int64], [pa.int64()]),
    *in_all(
        "float",
        halves,
        STEPS / 2,
        ["float16", "float32", "float64", "Float32", pd.SparseDtype(float)],
        [pl.Float32, pl.Float64],
        [pa.float64(), pa.float32()],
    ),
    *in_all("bool", (STEPS > 1).tolist(), STEPS > 1, ["boolean"], [pl.Boolean], [pa.bool_()]),
    *in_all(
        "decimal",
        list(map(decimal.Decimal, halves)),
        STEPS / 2,
        [],
        [pl.Decimal(9, 2)],
        [pa.decimal128(9, 2)],
    ),
    *in_all(
        "date",
        [noon.date() + s * DAY for s in whole],
        19000 + STEPS,
        [],
        [pl.Date],
        [pa.date32(), pa.date64()],
    ),
    *in_all(
        "old", [dt.date(1500, 1, 1) + s * DAY for s in whole], STEPS - 171664, [], [pl.Date], [pa.date32()]
    ),
    *in_all(
        "time",
        [noon + s * DAY for s in whole],
        19000.5 + STEPS,
        ["datetime64[s]", "datetime64[ns]"],
        [pl.Datetime("ms"), pl.Datetime("ns")],
        [pa.timestamp("ns"), pa.timestamp("s")],
    ),
    *in_all(
        "zoned",
        [noon.replace(tzinfo=tokyo) + s * DAY for s in whole],
        19000.125 + STEPS,
        ["datetime64[us, Asia/Tokyo]"],
        [pl.Datetime("us", "America/Lima")],
        [pa.timestamp("us", "Asia/Tokyo")],
    ),
    *in_all(
        "span",
        [s * DAY / 4 for s in whole],
        STEPS / 4,
        ["timedelta64[ns]"],
        [pl.Duration("ms")],
        [pa.duration("s")],
    ),
    *in_all(
        "clock", [dt.time(3 * s) for s in whole], STEPS / 8, [], [pl.Time], [pa.time64("us"), pa.time32("s")]
    ),
    *cases([noon + s * DAY for s in whole], 19000 + STEPS, period=pandas("period[D]")),
]
TEXTS = in_all(
    "text",
    LABELS,
    None,
    [
        "string[python]",
        "string[pyarrow]",
        "category",
        pd.CategoricalDtype(["z", "c", "b", "a"]),
        pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())),
    ],
    [pl.String, pl.Categorical, pl.Enum(["a", "unused", "b", "c"])],
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
)
LIBRARIES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
MEANS = pd.Series(Y).groupby(LABELS).mean()


@pytest.mark.parametrize(("make", "values", "expected"), NUMBERS)
def test_types_that_are_numbers(make, values, expected):
    slope, intercept = np.polyfit(np.float64(expected), Y, 1)
    model = lineal.LinearRegression().fit(make(values), Y)
    assert_allclose([*model.coef_, model.intercept_], [slope, intercept], rtol=1e-7)
    assert_allclose(
        lineal.LinearRegression().fit(Y[:, None], make(values)["v"]).predict([[Y.mean()]]), np.mean(expected)
    )


@pytest.mark.parametrize(("make", "values", "expected"), NUMBERS + TEXTS)
def test_every_type_may_have_gaps(make, values, expected):
    X, holed = make(values), make([None, *values[1:]])
    model = lineal.LinearRegression().fit(X, Y)
    for call in (lambda: model.predict(holed), lambda: lineal.LinearRegression().fit(holed, Y)):
        with pytest.raises(ValueError, match=r"missing values \(NaN\) in column 'v' \(1 row\)"):
            call()
    assert_array_equal(model.set_params(missing="drop").predict(holed), [np.nan, *model.predict(X)[1:]])
    assert_allclose(lineal.LinearRegression(missing="impute").fit(holed, Y).predict(holed)[0], Y[0])


@pytest.mark.parametrize(("make", "values", "expected"), TEXTS)
def test_types_that_are_labels(make, values, expected):
    model = lineal.LinearRegression().fit(make(values), Y)
    assert model.coef_names_ == ["v[b]", "v[c]"]
    assert_allclose([model.intercept_, *model.coef_], [MEANS.a, MEANS.b - MEANS.a, MEANS.c - MEANS.a])
    assert_allclose(model.predict(pl.DataFrame({"v": ["c", "a"]})), [MEANS.c, MEANS.a])
    assert lineal.LogisticRegression().fit(Y[:, None], make(values)["v"]).classes_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    "X",
    [
        pandas(pd.CategoricalDtype(["z", "c", "a", "b"], ordered=True))(LABELS),
        polars(pl.Enum(["z", "c", "a", "b"]))(LABELS),
        pa.table(pandas(pd.CategoricalDtype(["z", "c", "a", "b"], ordered=True))(LABELS)),
    ],
)
def test_an_ordered_type_sets_the_reference(X):
    assert lineal.LinearRegression().fit(X, Y).coef_names_ == ["v[a]", "v[b]"]
    assert lineal.Ridge().fit(X, Y).coef_names_ == ["v[c]", "v[a]", "v[b]"]


def test_without_an_intercept_the_first_factor_has_every_level():
    model = lineal.LinearRegression(fit_intercept=False).fit(
        pd.DataFrame({"v": LABELS, "w": list("uuuuvvvv")}), Y
    )
    assert model.coef_names_ == ["v[a]", "v[b]", "v[c]", "w[v]"]


def test_polars_categoricals_that_share_codes():
    X = pl.DataFrame({"w": list("xyxyxyxx"), "v": LABELS})
    assert_allclose(lineal.Ridge().fit(X.cast(pl.Categorical), Y).coef_, lineal.Ridge().fit(X, Y).coef_)


def test_labels_match_across_types():
    model = lineal.fit("y ~ C(v)", {"y": Y, "v": STEPS % 2 * 1.0})
    assert model.coef_names_ == ["C(v)[1]"]
    assert_allclose(
        model.predict(pl.DataFrame({"v": STEPS % 2})), model.predict(pd.DataFrame({"v": STEPS % 2 * 1.0}))
    )
    text = lineal.fit("y ~ v", {"y": Y, "v": (STEPS % 2).astype(str)})
    assert_allclose(text.predict(pl.DataFrame({"v": [1]})), model.predict(pl.DataFrame({"v": [1]})))
    days = [dt.date(2024, 1, 1 + step % 2) for step in whole]
    dated = lineal.fit("y ~ C(v)", pl.DataFrame({"y": Y, "v": days}))
    assert dated.coef_names_ == ["C(v)[2024-01-02]"]
    assert_allclose(
        dated.predict(pd.DataFrame({"v": pd.to_datetime(days)}))[0], text.predict(pl.DataFrame({"v": [1]}))
    )
    assert_allclose(lineal.fit("y ~ I(v >= '2024-01-02')", {"y": Y, "v": days}).coef_, dated.coef_)


@LIBRARIES
def test_columns_are_matched_by_name(frame):
    model = lineal.LinearRegression().fit(frame({"x": STEPS, "v": LABELS, "z": Y**2}), Y)
    expected = model.predict(frame({"x": STEPS, "v": LABELS, "z": Y**2}))
    assert model.coef_names_ == ["x", "v[b]", "v[c]", "z"]
    assert_allclose(model.predict(frame({"z": Y**2, "junk": [[1]] * 8, "v": LABELS, "x": STEPS})), expected)
    with pytest.raises(ValueError, match=r"lacks.*'z'"):
        model.predict(frame({"x": STEPS, "v": LABELS}))
    with pytest.raises(ValueError, match="'x' held numbers in training, but holds labels"):
        model.predict(frame({"x": LABELS, "v": LABELS, "z": Y}))
    with pytest.raises(ValueError, match="must be one too"):
        model.predict(np.ones((1, 3)))


def test_the_pandas_index_and_kind_of_names_do_not_matter():
    X = pd.DataFrame({"x": STEPS, "v": LABELS})
    expected = lineal.LinearRegression().fit(X, Y).coef_
    for names in ([1, 0], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), [None, 2.5]):
        odd = X.set_axis(pd.Index(names, dtype=object) if names[0] is None else names, axis=1).set_axis(
            [5] * 8
        )
        assert_allclose(lineal.LinearRegression().fit(odd, pd.Series(Y)).coef_, expected)


@LIBRARIES
def test_unseen_levels(frame):
    weights = STEPS + 1.0
    model = lineal.LinearRegression().fit(frame({"v": LABELS}), Y, weights)
    new = frame({"v": ["new", "a", "new", "odd"]})
    with pytest.warns(lineal.UnseenLevelWarning, match="column 'v' has 'new', 'odd' in 3 rows") as caught:
        assert_allclose(model.predict(new)[0], np.average(Y, weights=weights))
    assert [each.filename for each in caught] == [__file__]
    with pytest.raises(ValueError, match="'new', 'odd'"):
        model.set_params(unseen="error").predict(new)


def test_unseen_levels_with_several_outputs():
    X = pd.DataFrame({"v": LABELS})
    with pytest.warns(lineal.UnseenLevelWarning):
        predicted = lineal.LinearRegression().fit(X, np.c_[Y, STEPS]).predict(pd.DataFrame({"v": ["new"]}))
    assert_allclose(predicted, [[Y.mean(), STEPS.mean()]])


@LIBRARIES
@pytest.mark.parametrize("formula", [None, "~ poly(x, 2) + v"])
def test_rows_of_weight_zero_are_absent(frame, formula):
    clean = lineal.LinearRegression(formula=formula).fit(frame({"x": halves, "v": LABELS}), Y)
    X = frame({"x": [*halves, np.inf, None], "v": [*LABELS, "only here", None]})
    model = lineal.LinearRegression(formula=formula).fit(X, [*Y, np.nan, 1e300], [1] * 8 + [0, 0])
    assert model.coef_names_ == clean.coef_names_
    assert_allclose(model.coef_, clean.coef_)


@LIBRARIES
def test_an_exposure_column_is_no_predictor_and_is_needed_at_predict(frame):
    model = lineal.GLM("poisson", exposure="years").fit(frame({"v": LABELS, "years": Y}), STEPS)
    rate = STEPS[np.array(LABELS) == "b"].sum() / Y[np.array(LABELS) == "b"].sum()
    assert_allclose(model.predict(frame({"years": [2, 0], "v": ["b", "b"]})), [2 * rate, 0])
    assert_allclose(model.predict(frame({"v": ["b"]}), exposure=3), 3 * rate)
    with pytest.raises(ValueError, match="exposure column 'years'"):
        model.predict(frame({"v": ["b"]}))
    with pytest.raises(ValueError, match="'years' contains missing values"):
        model.predict(frame({"v": ["b"], "years": [np.nan]}))
    with pytest.raises(ValueError, match="pass offset="):
        lineal.GLM().fit(frame({"v": LABELS}), Y, offset=STEPS).predict(frame({"v": LABELS}))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"v": [*halves[1:], np.inf]}), r"infinity in column 'v' \(1 row\)"),
        (pd.DataFrame({"v": Y * 1e200}), "beyond 1e\\+150 in column 'v'"),
        (pd.DataFrame({"v": [*whole[1:], "n/a"]}), "'v' holds values of mixed"),
        (pd.DataFrame({"v": Y * 1j}), "'v' is not of numbers"),
        (pl.DataFrame({"v": [[1]] * 8}), "'v' is not of numbers"),
        (pl.DataFrame({"v": [None] * 8}), r"missing values \(NaN\) in column 'v' \(8 rows\)"),
        (pa.table({"v": [None] * 8}), r"missing values \(NaN\) in column 'v' \(8 rows\)"),
        (pd.DataFrame(np.ones((8, 2)), columns=["v", "v"]), "Several columns have the name 'v'"),
        (pd.DataFrame({"v": []}), "no rows"),
        (pd.DataFrame(index=range(8)), "no columns"),
        (pd.DataFrame({"v": Y[1:]}), "7 rows but y has 8"),
    ],
)
def test_bad_frames_are_explained(X, message):
    with pytest.raises(ValueError, match=message):
        lineal.LinearRegression().fit(X, Y)


@pytest.mark.parametrize("scale", [1e-149, 1e149])
def test_the_stated_range_of_values(scale):
    X = pd.DataFrame({"x": STEPS, "v": LABELS})
    assert_allclose(
        lineal.GLM("gamma").fit(X.assign(x=X.x * scale), Y).coef_ * [scale, 1, 1],
        lineal.GLM("gamma").fit(X, Y).coef_,
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("missing", ["error", "drop"])
def test_a_pandas_frame_of_floats_is_not_copied(dtype, missing):
    values = np.random.default_rng(0).normal(size=(20_000, 100)).astype(dtype)
    X, model = pd.DataFrame(values), lineal.Ridge(missing=missing, n_jobs=1)
    model.fit(X, values[:, 0])
    tracemalloc.start()
    model.fit(X, values[:, 0]).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 2


def test_a_model_keeps_no_rows_and_a_failed_fit_keeps_the_model():
    X = pd.DataFrame({"x": np.arange(8000.0), "v": LABELS * 1000})
    model = lineal.LinearRegression(formula="~ bs(x) * v").fit(X, np.tile(Y, 1000))
    expected = model.predict(X)
    assert len(pickle.dumps(model)) < 16_000
    with pytest.raises(ValueError, match="infinity"):
        model.fit(X.assign(x=np.inf), np.tile(Y, 1000))
    assert_array_equal(model.predict(X), expected)
