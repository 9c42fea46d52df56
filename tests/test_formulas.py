"""What a formula means, checked against model matrices that are written out by hand."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline, CubicSpline
from sklearn.base import clone

import lineal
from lineal.schema.formula.lexer import names_in, quoted


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "x": random.uniform(1, 5, n),
            "z": random.normal(size=n),
            "k": random.integers(1, 5, n),
            "a": random.choice(["p", "q", "r"], n, p=[0.5, 0.3, 0.2]),
            "b": random.choice(["u", "v"], n),
        }
    )
    return frame.assign(y=np.exp(0.3 * frame.x + 0.2 * frame.z * (frame.a == "q") + random.normal(0, 0.5, n)))


def matrix(model, rows):
    values = model.schema_.encode(rows).matrix()
    return values if isinstance(values, np.ndarray) else values.toarray()


def fitted_values(columns, y):
    X = np.column_stack([np.ones(len(y)), *columns]).astype(float)
    return X @ np.linalg.lstsq(X, y)[0]


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("1", ""),
        ("x + a", "x a[q] a[r]"),
        (".", "x z k a[q] a[r] b[v]"),
        (". - k - a", "x z b[v]"),
        ("x * a", "x a[q] a[r] x:a[q] x:a[r]"),
        ("a:x + z", "z a[p]:x a[q]:x a[r]:x"),
        ("a * b", "a[q] a[r] b[v] a[q]:b[v] a[r]:b[v]"),
        ("a / b", "a[q] a[r] a[p]:b[v] a[q]:b[v] a[r]:b[v]"),
        ("a:b", "a[q]:b[u] a[r]:b[u] a[p]:b[v] a[q]:b[v] a[r]:b[v]"),
        ("(x + z + k)^2", "x z k x:z x:k z:k"),
        ("(x + z + k)**9 - x:k", "x z k x:z z:k x:z:k"),
        ("(x + z) / k", "x z x:z:k"),
        ("x:z + z:x + x:x + I(x)", "x x:z"),
        ("x:z + x:b", "x:z x:b[u] x:b[v]"),
        ("0 + a + b", "a[p] a[q] a[r] b[v]"),
        ("x + a - 1", "x a[p] a[q] a[r]"),
        ("-1 + b", "b[u] b[v]"),
        ("0 + b + 1", "b[v]"),
        ("C(k)", "C(k)[2] C(k)[3] C(k)[4]"),
        ("C(k,ref=3)", "C(k,ref=3)[1] C(k,ref=3)[2] C(k,ref=3)[4]"),
        ("C(b,Treatment('v'))", "C(b,Treatment('v'))[u]"),
        ("C(a,sum)", "C(a,sum)[p] C(a,sum)[q]"),
        ("C(a,contr.poly)", "C(a,contr.poly)[L] C(a,contr.poly)[Q]"),
        ("0 + C(b,sum)", "C(b,sum)[u] C(b,sum)[v]"),
        ("C(x>3)", "C(x>3)[True]"),
        ("b:poly(x,2)", "b[u]:poly(x,2)[1] b[v]:poly(x,2)[1] b[u]:poly(x,2)[2] b[v]:poly(x,2)[2]"),
    ],
)
def test_names_of_coefficients(data, right, names):
    assert lineal.fit(f"y ~ {right}", data).coef_names_ == names.split()


@pytest.mark.parametrize(
    "right", ["x * a * b", "a:b + a:C(k)", "z:a:b", "0 + a:b:x", "b / (x + a)", "poly(x,2,raw=True):a:z + b"]
)
def test_each_column_is_what_its_name_says(data, right):
    model = lineal.fit(f"y ~ {right}", data)

    def part(name):
        if name.startswith("poly"):
            return data.x ** int(name[-2])
        variable, _, level = name.replace("C(k)", "k").rstrip("]").partition("[")
        return data[variable].astype(str) == level if level else data[variable]

    X = np.column_stack([np.prod([part(p) for p in name.split(":")], axis=0) for name in model.coef_names_])
    assert_allclose(matrix(model, data), X)
    X = X if right.startswith("0") else np.column_stack([X, np.ones(len(X))])
    assert_allclose(model.coef_, np.linalg.lstsq(X, data.y)[0][: len(model.coef_)], rtol=1e-8)
    assert_allclose(model.predict(data), X @ np.linalg.lstsq(X, data.y)[0], rtol=1e-8)


@pytest.mark.parametrize(
    "right", ["a:b", "0 + a:b", "b / a", "C(a, sum) * C(b, sum)", "C(a, poly) * b", "C(a, ref='r') * b"]
)
def test_every_coding_of_two_factors_fits_the_cell_means(data, right):
    assert_allclose(
        lineal.fit(f"y ~ {right}", data).predict(data), data.groupby(["a", "b"]).y.transform("mean")
    )


def test_contrasts(data):
    means = data.groupby("a").y.mean().to_numpy()
    summed = lineal.fit("y ~ C(a, 'sum', ref='p')", data)
    assert_allclose([summed.intercept_, *summed.coef_], [means.mean(), *(means - means.mean())[1:]])
    trend = lineal.fit("y ~ C(a, 'poly')", data)
    assert_allclose(trend.coef_, [means @ [-1, 0, 1] / 2**0.5, means @ [1, -2, 1] / 6**0.5])


def test_a_penalty_gives_every_level_a_coefficient_unless_told_otherwise(data):
    assert len(lineal.fit("y ~ a * b", data, alpha=0.1).coef_) == 3 + 2 + 6
    assert len(lineal.fit("y ~ C(a, ref='q') + b", data, alpha=0.1).coef_) == 2 + 2


def test_nested_factors_have_full_rank_and_stay_codes():
    random = np.random.default_rng(1)
    county = random.integers(300, size=5000)
    rows = pd.DataFrame({"state": county // 10, "county": county, "x": random.normal(size=5000)})
    rows["y"] = random.normal(size=5000)
    model = lineal.fit("y ~ C(state) / C(county)", rows)
    assert len(model.coef_) == 299
    assert_allclose(model.predict(rows), rows.groupby("county").y.transform("mean"), atol=1e-9)
    assert lineal.fit("y ~ x * C(county)", rows).schema_.encode(rows).numbers.shape == (5000, 1)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("log(x)", lambda d: np.log(d.x)),
        ("np.log1p(sqrt(x))", lambda d: np.log1p(np.sqrt(d.x))),
        ("I(-x^2 + 2 * z / k)", lambda d: -(d.x**2) + 2 * d.z / d.k),
        ("I(k^-1)", lambda d: 1 / d.k),
        ("I(k^40)", lambda d: d.k.astype(float) ** 40),
        ("I(2^k^2 %% 7)", lambda d: 2.0 ** (d.k**2) % 7),
        ("I(x > 2 & !(z <= 0) | k == 1)", lambda d: (d.x > 2) & (d.z > 0) | (d.k == 1)),
        ("I((a != 'q') * 1e-3 * sin(2 * pi * x))", lambda d: (d.a != "q") * 1e-3 * np.sin(2 * np.pi * d.x)),
        ("pmin(x, 3)", lambda d: np.minimum(d.x, 3)),
        ("I(scale(log(x))^2)", lambda d: ((np.log(d.x) - np.log(d.x).mean()) / np.log(d.x).std()) ** 2),
        ("center(z)", lambda d: d.z - d.z.mean()),
    ],
)
def test_arithmetic(data, term, expected):
    narrow = data.astype({"k": np.int8})
    assert_allclose(matrix(lineal.fit(f"y ~ {term}", narrow), narrow)[:, 0], expected(data), rtol=1e-10)


def test_poly_is_orthonormal_far_from_zero(data):
    rows = data.assign(x=data.x + 1e9)
    X = matrix(lineal.fit("y ~ poly(x, 6)", rows), rows)
    Q, R = np.linalg.qr(np.vander(rows.x - 1e9 - 3, 7, increasing=True))
    assert_allclose(X, (Q * np.sign(R.diagonal()))[:, 1:], atol=1e-6)


@pytest.mark.parametrize(
    ("term", "degree", "shares"), [("bs(x, df=5)", 3, [1 / 3, 2 / 3]), ("bs(x, 2, degree=1)", 1, [0.5])]
)
def test_bs_is_the_b_spline_basis(data, term, degree, shares):
    knots = [data.x.min()] * (degree + 1) + list(np.quantile(data.x, shares)) + [data.x.max()] * (degree + 1)
    expected = BSpline.design_matrix(data.x, knots, degree).toarray()[:, 1:]
    assert_allclose(matrix(lineal.fit(f"y ~ {term}", data), data), expected, atol=1e-12)


def test_ns_spans_the_natural_splines(data):
    knots = [1, 2, 3.5, 5]
    columns = CubicSpline(knots, np.eye(4), bc_type="natural")(data.x).T
    model = lineal.fit("y ~ ns(x, knots=c(2, 3.5), bounds=[1, 5])", data)
    assert_allclose(model.predict(data), fitted_values(columns, data.y))


@pytest.mark.parametrize("term", ["bs(x, 6)", "ns(x, 4)"])
def test_splines_go_on_along_their_tangents(data, term):
    model = lineal.fit(f"y ~ {term}", data)
    for end, outward in ((data.x.min(), -1), (data.x.max(), 1)):
        inside, edge, far = model.predict(pd.DataFrame({"x": end + outward * np.array([-1e-6, 0, 100])}))
        assert_allclose((far - edge) / 100, (edge - inside) / 1e-6, rtol=1e-4)


def test_ties_do_not_pile_knots_up(data):
    rows = data.assign(x=np.maximum(data.x, 4.5))
    assert np.linalg.matrix_rank(matrix(lineal.fit("y ~ bs(x, 6)", rows), rows)) == 6


def test_cut_loses_no_rows(data):
    model = lineal.fit("y ~ 0 + cut(k, [2, 3])", data)
    assert [name.split(")", 1)[1] for name in model.coef_names_] == ["[(-inf, 2]]", "[(2, 3]]", "[(3, inf]]"]
    assert_allclose(model.coef_, data.groupby(np.clip(data.k, 2, 4)).y.mean())
    left = lineal.fit("y ~ 0 + cut(k, [2], right=False)", data)
    assert_allclose(left.coef_, data.groupby(data.k >= 2).y.mean())
    even = lineal.fit("y ~ cut(x, 4)", data)
    assert_allclose(even.predict(data), data.groupby(pd.cut(data.x, 4)).y.transform("mean"))
    assert even.predict(pd.DataFrame({"x": [99]})) == even.predict(pd.DataFrame({"x": [4.9]}))


@pytest.mark.parametrize("term", ["lump(a, keep=1)", "lump(a, 150)"])
def test_lump_pools_rare_levels_and_takes_in_new_ones(data, term):
    model = lineal.fit(f"y ~ {term}", data)
    assert model.coef_names_ == [f"{term}[(other)]"]
    assert_allclose(model.predict(pd.DataFrame({"a": ["q", "new"]})), data.y[data.a != "p"].mean())


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_terms_keep_their_training_state(data, library):
    model = lineal.fit("y ~ poly(x, 2) * b + ns(z, 3):a + scale(k) + cut(x, 3)", library(data))
    restored = pickle.loads(pickle.dumps(model))
    assert_allclose(
        [restored.predict(library(data[i : i + 1]))[0] for i in range(5)], model.predict(data)[:5]
    )
    assert_allclose(clone(model).fit(data, None).coef_, model.coef_)


@pytest.mark.parametrize("right", ["a * x", "a * b * x", "C(a, sum) * b", "a:b", "b / a + a:bs(x)"])
def test_an_unseen_level_gets_the_average_prediction(data, right):
    model, rows = lineal.fit(f"y ~ {right}", data), data[:6]
    shares = data.a.value_counts(normalize=True)
    expected = sum(share * model.predict(rows.assign(a=level)) for level, share in shares.items())
    with pytest.warns(lineal.UnseenLevelWarning, match="'new' in 6 rows") as caught:
        assert_allclose(model.predict(rows.assign(a="new")), expected)
    assert len(caught) == 1
    with pytest.warns(lineal.UnseenLevelWarning):
        assert_allclose(matrix(model, rows.assign(a="new")) @ model.coef_ + model.intercept_, expected)
    with pytest.raises(ValueError, match="unseen"):
        model.set_params(unseen="error").predict(rows.assign(a="new"))


def test_an_empty_cell_has_no_coefficient_and_is_reported_at_predict(data):
    is_held = (data.a == "r") & (data.b == "v")
    model = lineal.fit("y ~ a:b", data[~is_held])
    assert len(model.coef_) == 4
    with pytest.warns(lineal.UnseenLevelWarning, match=f"new combinations in {is_held.sum()} rows"):
        assert_allclose(model.predict(data[is_held]), data.y[(data.a == "r") & ~is_held].mean())


def test_a_factor_times_a_timestamp_keeps_its_digits(data):
    near, far = (
        lineal.fit("y ~ a * x", data.assign(x=(data.x * 1000).round() + shift)) for shift in (0, 1.7e9)
    )
    assert_allclose(far.coef_[2:], near.coef_[2:], rtol=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        "密度",
        "आयु",
        "น้ำหนัก",
        "µg",
        "class",
        "Sepal.Length",
        "2nd",
        "a b",
        "a`b\\",
        "f(x)",
        ".",
        "1",
        "it's",
        "",
        7,
    ],
)
def test_any_name_can_be_written(data, name):
    rows = data[["y", "x"]].rename(columns={"x": name})
    spellings = [quoted(name), *([name] if len(str(name)) > 1 and not re.search(r"[ `(']", name) else [])]
    for spelling in spellings:
        model = lineal.fit(f"y ~ {spelling} + log({spelling})", rows)
        assert model.coef_names_[0] == str(name)
        assert_allclose(model.predict(rows), fitted_values([data.x, np.log(data.x)], data.y))


def test_names_in():
    assert names_in("y ~ log(`a b`) + 1") == {"y", "log", "a b"}
    assert names_in("y ~ .") is None


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ X + z", "no column 'X'. Did you mean 'x'"),
        ("y ~ lgo(x)", "no function 'lgo'. Did you mean 'log'"),
        ("y ~ x z", "operator is missing"),
        ("y ~ x +", "operator is misplaced"),
        ("y ~ x + (1 | a)", "'|' is allowed only inside"),
        ("y ~ log(x", "never closed"),
        ("y ~ `x", "never closed"),
        ("y ~ x)", "closes nothing"),
        ("x + z", "needs a '~'"),
        ("", "needs a '~'"),
        ("~ x", "response is missing"),
        ("y ~ x ~ z", "misplaced"),
        ("y + z ~ x", "left of '~'"),
        ("y ~ y + x", "response cannot also be a term"),
        ("y ~ x^2", "write I(x^2)"),
        ("y ~ 2 * x", "a number is no term"),
        ("y ~ 'x'", "backticks"),
        ("y ~ log(a)", "'a' holds text"),
        ("y ~ log(z)", "at 'log(z)': it is undefined (NaN) in"),
        ("y ~ I(log(z) > 0)", "undefined"),
        ("log(k - 1) ~ x", "at 'log(k - 1)': it is infinity in"),
        ("y ~ exp(100 * x)", "beyond 1e+150"),
        ("y ~ I(3)", "uses no column"),
        ("y ~ log(bs(x))", "cannot be inside"),
        ("y ~ bs(x, dof=4)", "takes a column, and then 'df'"),
        ("y ~ bs(x, df=2)", "from 3 to 1,000"),
        ("y ~ bs(x, knots=[9])", "knots between"),
        ("y ~ poly(k, 4)", "needs 5 different values"),
        ("y ~ C(a, ref='s')", "one of the levels 'p', 'q', 'r'"),
        ("y ~ C(a, 'helmert')", "contrast must be"),
        ("y ~ a:offset(x)", "cannot interact"),
        ("cbind(k, x) ~ z", "weights='trials'"),
        ("y ~ I(x.sum())", "no function 'x.sum'"),
        ("y ~ I(x[0])", "only arithmetic"),
        ("y ~ I(lambda: x)", "not well formed"),
        ("y ~ {x}", "not allowed"),
        ("y ~ " + "(" * 51 + "x" + ")" * 51, "nest more than 50"),
        ("y ~ I(" + "-" * 5000 + "x)", "In the formula"),
        ("y ~ (x + z)" + "^(1+1)" * 9000, "nest more than"),
        ("y ~ x" + ":z" * 5000, "nest more than"),
        ("y ~ bs(x, 300):bs(z, 300):poly(k, 2)", "180,000 columns, and the limit is 100,000"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_explained(data, formula, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        lineal.fit(formula, data)


def test_a_formula_runs_no_code(data, tmp_path):
    target = tmp_path / "made"
    for call in (
        f"open('{target}', 'w')",
        f"I(__import__('os').mkdir('{target}'))",
        f"C(a, ref=open('{target}', 'w'))",
    ):
        for formula in (f"y ~ {call}", f"{call} ~ ."):
            with pytest.raises(ValueError, match="In the formula"):
                lineal.fit(formula, data)
    assert not target.exists()


def test_wide_formulas_work_and_explosive_ones_are_refused():
    rows = pd.DataFrame(np.random.default_rng(2).normal(size=(20, 1501))).add_prefix("v")
    written = lineal.fit("v0 ~ " + " + ".join(rows.columns[1:]), rows, alpha=1)
    assert_allclose(written.coef_, lineal.GLM(alpha=1, standardize=True).fit(rows.iloc[:, 1:], rows.v0).coef_)
    for right in (".^3", ".^999999999999", ". * .", " * ".join(rows.columns[1:30])):
        with pytest.raises(ValueError, match="more than 100,000 terms"):
            lineal.fit(f"v0 ~ {right}", rows)
