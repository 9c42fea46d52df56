import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure
from scipy import sparse, stats
from sklearn import metrics
from sklearn.tree import DecisionTreeClassifier

import lineal
from lineal.plots.binning import binned

random = np.random.default_rng(0)
N = 400
X = random.normal(size=(N, 3))
Y = X @ [1.0, 2.0, 0.0] + random.normal(size=N)
IS_HIGH, GRADE = Y > 2, np.digitize(Y + X[:, 2], [-1, 1])
DATA = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
    y=Y,
    high=np.where(IS_HIGH, "yes", "no"),
    grade=GRADE,
    count=random.poisson(np.exp(Y / 4)),
    group=random.choice(["u", "v", "w"], N, p=[0.2, 0.6, 0.2]),
    years=random.uniform(1, 3, N),
)


def plot(model, kind, *rows, **options):
    return model.plot(kind, *rows, ax=Figure().add_subplot(), **options)


def labels(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def intervals(ax):
    return np.array(ax.collections[0].get_segments())


def test_coefficients_are_those_of_the_summary():
    model = lineal.fit("y ~ a + b + group", DATA)
    ax, table = plot(model, "coefficients", level=0.9), model.summary(level=0.9).coefficients[1:]
    assert labels(ax.yaxis) == table.index.tolist()
    np.testing.assert_allclose(ax.lines[0].get_xdata(), table["estimate"])
    np.testing.assert_allclose(intervals(ax)[:, :, 0], table[["conf_low", "conf_high"]])


def test_an_estimator_has_intervals_only_from_its_training_rows():
    model = lineal.LinearRegression().fit(X[:300], Y[:300])
    table = model.summary(X[:300], Y[:300]).coefficients[1:]
    ax = plot(model, "coefficients", X[:300], Y[:300])
    np.testing.assert_allclose(intervals(ax)[:, :, 0], table[["conf_low", "conf_high"]])
    assert plot(model, "coefficients", X[300:], Y[300:]).get_xlabel() == "estimate"
    assert plot(model, "coefficients").get_xlabel() == "estimate"


def test_standardized_coefficients_do_not_depend_on_units():
    found = []
    for data in (DATA, DATA.assign(a=DATA.a * 1000)):
        ax = plot(lineal.fit("y ~ a + bs(b, df=4) + group", data), "coefficients", data, standardize=True)
        found.append(ax.lines[0].get_xdata())
        assert [", per " in label for label in labels(ax.yaxis)] == [True] + [False] * 6
    np.testing.assert_allclose(*found, rtol=1e-6)


def test_of_many_levels_the_strongest_are_shown():
    shop = np.arange(8000) % 2000
    data = pl.DataFrame({"shop": shop.astype(str), "y": random.normal(size=8000) + 50 * (shop == 1234)})
    model = lineal.fit("y ~ shop", data)
    ax = plot(model, "coefficients", top=5)
    assert len(labels(ax.yaxis)) == 5
    assert "shop[1234]" in labels(ax.yaxis)
    assert plot(model, "effect", data).get_title("left") == "shop: 12 of 2,000 levels"


def test_an_effect_is_the_prediction_at_typical_values_and_unit_exposure():
    model = lineal.fit("count ~ bs(a, df=4) + b + group", DATA, family="poisson", exposure="years")
    ax = plot(model, "effect", DATA, column="a")
    grid, curve = ax.lines[0].get_data()
    new = pd.DataFrame({"a": grid, "b": np.sort(DATA.b)[(N - 1) // 2], "group": "v", "years": 1.0})
    band = model.predict_interval(new)
    np.testing.assert_allclose(curve, band["prediction"])
    drawn = ax.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose([drawn.min(), drawn.max()], [band["lower"].min(), band["upper"].max()])


def test_an_effect_by_another_column_shows_the_interaction():
    model = lineal.fit("y ~ a * group", DATA)
    ax = plot(model, "effect", DATA, column="a", by="group")
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in ax.lines[:3]]
    np.testing.assert_allclose(slopes, model.coef_[0] + np.append(0, model.coef_[-2:]))
    assert legend(ax) == ["group = u", "group = v", "group = w"]


def test_the_interval_of_an_effect_follows_a_correction_of_the_priors():
    model = lineal.fit("high ~ b + group", DATA, class_weight="balanced", threshold="prior")
    for output in ("no", "yes"):
        ax = plot(model, "effect", DATA, column="group", output=output)
        low, high = intervals(ax)[:, :, 1].T
        logits = np.log([low / (1 - low), high / (1 - high)])
        np.testing.assert_allclose(1 / (1 + np.exp(-logits.mean(axis=0))), ax.lines[0].get_ydata())


def test_effects_come_strongest_first_whatever_the_units():
    wide = X * [1e-3, 1e3, 1]
    for rows in (wide, sparse.csc_array(wide)):
        panels = lineal.LinearRegression().fit(rows, Y).plot("effects", rows, ax=Figure().subplots(3))
        assert [ax.get_title("left") for ax in panels] == ["x1", "x0", "x2"]


def test_residual_plots_skip_incomplete_rows_and_use_weights():
    data = DATA.assign(a=DATA.a.mask(DATA.index % 9 == 0))
    with pytest.warns(lineal.LinealWarning, match="Left out"):
        model = lineal.fit("count ~ a + b", data, family="poisson", weights="years")
    residual, quantiles, _, leverage = model.plot("diagnostics", data, ax=Figure().subplots(2, 2))
    is_kept = data.a.notna()
    expected = np.column_stack([model.predict(data), model.residuals(data, kind="pearson")])[is_kept]
    np.testing.assert_allclose(residual.collections[0].get_offsets(), expected)
    x, y = np.asarray(quantiles.collections[0].get_offsets()).T
    np.testing.assert_allclose(y, np.sort(model.residuals(data, kind="deviance")[is_kept]))
    np.testing.assert_allclose(x, stats.norm.ppf((np.arange(len(x)) + 0.5) / len(x)))
    assert leverage.texts[0].get_text() == str(model.influence(data)["cooks_distance"].idxmax())


def test_many_rows_give_few_points_and_keep_the_outlier():
    x = random.normal(size=(200_000, 1))
    y = x[:, 0] + random.normal(size=len(x))
    y[123_456] = 80
    model = lineal.LinearRegression().fit(x, y)
    for kind in ("residuals", "qq", "predicted"):
        points = plot(model, kind, x, y).collections[0].get_offsets()
        assert len(points) < 3100
        assert points[:, 1].max() > 70
    assert len(plot(lineal.LogisticRegression().fit(x, y > 0), "roc", x, y > 0).lines[1].get_xdata()) < 1100


def test_bins_keep_the_weighted_total():
    weights = DATA.years.to_numpy()
    bins = binned(GRADE.astype(float), Y, weights, 10)
    np.testing.assert_allclose(bins.x, [0, 1, 2])
    assert binned(1.0 - IS_HIGH, Y, weights, 2).x.tolist() == [0, 1]
    np.testing.assert_allclose(bins.y @ np.bincount(GRADE, weights), Y @ weights)


@pytest.mark.parametrize("positive", [None, False])
def test_curves_mark_the_threshold_and_agree_with_scikit_learn(positive):
    threshold, weights = 0.8 if positive is False else 0.2, DATA.years.to_numpy()
    base = lineal.LogisticRegression()
    model = lineal.ThresholdMovingClassifier(base, threshold=threshold, pos_label=positive).fit(X, IS_HIGH)
    chances, options = model.predict_proba(X)[:, 1], {"sample_weight": weights}
    (right, alarms), (misses, hits) = metrics.confusion_matrix(IS_HIGH, chances > 0.2, **options)
    roc, precision, calibration = (
        plot(model, kind, X, IS_HIGH, **options) for kind in ("roc", "precision_recall", "calibration")
    )
    assert legend(roc) == [f"AUC {metrics.roc_auc_score(IS_HIGH, chances, **options):.3f}", "threshold 0.2"]
    assert legend(precision)[0].endswith(
        f"{metrics.average_precision_score(IS_HIGH, chances, **options):.3f}"
    )
    recall = hits / (hits + misses)
    np.testing.assert_allclose(roc.lines[-1].get_xydata(), [[alarms / (alarms + right), recall]])
    np.testing.assert_allclose(precision.lines[-1].get_xydata(), [[recall, hits / (hits + alarms)]])
    np.testing.assert_allclose(calibration.lines[-1].get_xdata(), 0.2)


def test_calibration_exposes_class_weights():
    def excess(model):
        predicted, observed = plot(model.fit(X, IS_HIGH), "calibration", X, IS_HIGH).lines[0].get_data()
        return np.mean(predicted - observed)

    assert abs(excess(lineal.LogisticRegression())) < 0.03
    assert excess(lineal.LogisticRegression(class_weight={True: 10})) > 0.1


def test_confusion_counts_and_gathers_the_other_classes():
    model = lineal.RidgeClassifier().fit(X, GRADE)
    counts = [int(text.get_text().split()[0]) for text in plot(model, "confusion", X, GRADE).texts]
    assert counts == metrics.confusion_matrix(GRADE, model.predict(X)).ravel().tolist()
    many = np.arange(N) % 77
    ax = plot(lineal.LinearDiscriminantAnalysis().fit(X, many), "confusion", X, many, top=10)
    assert labels(ax.yaxis)[10:] == ["(others)"]
    assert sum(int(text.get_text()) for text in ax.texts) == N


@pytest.mark.parametrize("base", [lineal.LogisticRegression(), DecisionTreeClassifier(max_depth=2)])
def test_regions_have_the_colour_of_the_predicted_class(base):
    model = lineal.OneVsOneClassifier(base).fit(X[:, :2], GRADE)
    ax = plot(model, "regions", X[:, :2], GRADE)
    image, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    shades = np.array([patch.get_facecolor()[:3] for patch in ax.get_legend().legend_handles])
    corners = model.predict([[left, bottom], [right, bottom], [left, top], [right, top]])
    np.testing.assert_allclose(image[[0, 0, -1, -1], [0, -1, 0, -1], :3], shades[corners])


def test_projection_and_code_matrix():
    model = lineal.LinearDiscriminantAnalysis().fit(X, GRADE)
    points = np.asarray(plot(model, "projection", X, GRADE).collections[0].get_offsets())
    np.testing.assert_allclose(np.sort(points, axis=0), np.sort(model.transform(X), axis=0))
    assert len(plot(model.fit(X, IS_HIGH), "projection", X, IS_HIGH).patches) == 2
    coded = lineal.fit("grade ~ a + b", DATA, multi_class="ovo")
    np.testing.assert_array_equal(plot(coded, "code").collections[0].get_array(), coded.code_book_)


def test_paths_of_functions_and_of_models():
    path = lineal.glm_path(DATA[["a", "b", "c"]], DATA["count"], "poisson", alphas=8)
    ax = lineal.plot_path(path, ax=Figure().add_subplot())
    assert legend(ax) == ["b", "a", "c"]
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [path.alphas, path.coefs[1]])
    assert legend(lineal.plot_path(lineal.lasso_path(X, Y), ax=Figure().add_subplot()))[0] == "x1"
    model = lineal.Lasso(alpha=0.3).fit(X, Y)
    strengths, values = plot(model, "path", X, Y).lines[0].get_data()
    assert np.interp(0.3, strengths[::-1], values[::-1]) == pytest.approx(model.coef_[1], rel=1e-3)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (lineal.RidgeCV(), Y),
        (lineal.ElasticNetCV(l1_ratio=[0.5, 1], alphas=8), Y),
        (lineal.LogisticRegressionCV(Cs=[1, 0.01, 100, 0.1], l1_ratios=[0, 1], cv=4), GRADE),
        (lineal.LogisticRegressionCV(Cs=4, cv=4, use_legacy_attributes=False), IS_HIGH),
    ],
)
def test_the_chosen_strength_is_at_the_bottom_of_the_cv_curve(model, y):
    *curves, chosen = plot(model.fit(X, y), "cv").lines
    points = np.vstack([curve.get_xydata() for curve in curves])
    assert points[np.nanargmin(points[:, 1]), 0] == pytest.approx(chosen.get_xdata()[0])


def test_loss_curve():
    model = lineal.LogisticRegression(solver="gd").fit(X, IS_HIGH)
    np.testing.assert_array_equal(plot(model, "loss").lines[0].get_ydata(), model.loss_curve_)


def test_one_of_several_targets_or_labels():
    model = lineal.Ridge().fit(X, both := np.column_stack([Y, -2 * Y]))
    points = plot(model, "predicted", X, both, output=1).collections[0].get_offsets()
    np.testing.assert_allclose(points, np.column_stack([model.predict(X)[:, 1], both[:, 1]]))
    model = lineal.OneVsRestClassifier(lineal.LogisticRegression()).fit(X, tags := (both > 1).astype(int))
    area = metrics.roc_auc_score(tags[:, 1], model.predict_proba(X)[:, 1])
    assert legend(plot(model, "roc", X, tags, output=1))[0] == f"AUC {area:.3f}"


def test_names_stay_text():
    names = [r"$\frac$", "_hidden", "a$b$c"]
    data = pd.DataFrame(X, columns=names)
    model = lineal.LogisticRegression().fit(data, y := np.array(names)[GRADE])
    for kind in ("coefficients", "confusion", "regions", "effect"):
        ax, svg = plot(model, kind, data, y), io.StringIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(svg, format="svg")
        assert all(f">{name}</text>" in svg.getvalue() for name in names)


def test_chinese_labels_find_a_font():
    if not any("CJK" in path for path in font_manager.findSystemFonts()):
        pytest.skip("needs Noto CJK fonts")
    data = DATA.assign(色泽=DATA.group.map({"u": "青绿", "v": "乌黑", "w": "浅白"}), 密度=DATA.a)
    model = lineal.fit("色泽 ~ 密度 + b", data)
    for kind in ("coefficients", "confusion", "regions"):
        plot(model, kind, data).figure.savefig(io.BytesIO())  # A missing glyph would warn, and so fail.


def test_a_character_that_no_font_has_gets_advice():
    name = "\U00030edd\U00018b00"
    with pytest.warns(lineal.LinealWarning, match="No installed font"):
        plot(lineal.LinearRegression().fit(pd.DataFrame({name: X[:, 0]}), Y), "coefficients")


@pytest.mark.parametrize(
    ("kind", "rows", "options", "message"),
    [
        ("rock", (), {}, "kind must be one of"),
        (DATA, (), {}, "kind first"),
        ("residuals", (), {}, "needs rows"),
        ("roc", (DATA,), {}, "for a classifier"),
        ("cv", (), {}, "not tuned"),
        ("loss", (), {}, "solver='gd'"),
        ("path", (DATA,), {}, "penalty"),
        ("effect", (DATA,), {"column": "z"}, "does not use 'z'"),
        ("coefficients", (), {"colour": "red"}, "no option 'colour'"),
        ("coefficients", (), {"top": 0}, "top must be"),
        ("residuals", (DATA[["y"]],), {}, "lacks columns"),
    ],
)
def test_mistakes_are_named(kind, rows, options, message):
    with pytest.raises(ValueError, match=message):
        plot(lineal.fit("y ~ a", DATA), kind, *rows, **options)


def test_matplotlib_is_loaded_late_and_left_as_it_was(tmp_path):
    script = """
import sys, lineal
model = lineal.LinearRegression().fit([[0], [1], [2]], [0, 2, 3])
assert "matplotlib" not in sys.modules
import matplotlib
matplotlib.use("pdf")
matplotlib.rcParams["font.size"] = 21
before = dict(matplotlib.rcParams)
model.report("page.html")
assert "matplotlib.pyplot" not in sys.modules
ax = model.plot()
try:
    model.plot("roc")
except ValueError:
    assert matplotlib.pyplot.get_fignums() == [ax.figure.number]
    assert dict(matplotlib.rcParams) == before and ax.xaxis.label.get_size() == 21
    print("fine")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "fine\n", done.stderr
