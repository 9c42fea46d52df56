"""Fits on a device agree with those on the host.

array-api-strict's second device refuses to become a NumPy array, so any transfer that was not meant fails.
The same tests run on PyTorch's CPU tensors, and on CUDA through PyTorch and CuPy, where those are present.
"""

import importlib.util
import pickle
import sys
import warnings

import array_api_strict as strict
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier

import lineal
from lineal import GLM, LinearDiscriminantAnalysis, LinearRegression, LogisticRegression, Ridge
from lineal.fitting import iteration, small
from lineal.fitting.placement import find_device
from lineal.runtime import devices
from lineal.runtime.devices import Device, to_host

STRICT = find_device(strict.Device("device1"))
N = 600
random = np.random.default_rng(0)
X = random.normal(size=(N, 5)) * [1, 10, 0.1, 1, 1] + [0, 0, 0, 1e4, 0]
ETA = (X - X.mean(axis=0)) @ [0.5, 0.03, -2, 0.2, 0]
WEIGHTS = random.integers(0, 4, N).astype(float)
NUMBER, COUNT = ETA + random.normal(size=N), random.poisson(np.exp(ETA / 2))
POSITIVE, BINARY = random.gamma(5, np.exp(ETA / 4) / 5), (ETA + random.logistic(size=N) > 0).astype(int)
CLASSES = np.digitize(NUMBER, [-1, 0, 1]) * 10
FRAME = pd.DataFrame(X[:, :3], columns=list("abc")).assign(
    few=random.choice(list("pqr"), N), many=random.permutation(np.arange(N) % 70).astype(str)
)


@pytest.fixture(autouse=True)
def _as_if_large(monkeypatch):
    """Several blocks and tiles, and no hand-over of a small problem to the host."""
    monkeypatch.setattr(devices, "MAX_ENTRIES", 2000)
    monkeypatch.setattr(small, "_SMALL_ITERATION", 0)
    monkeypatch.setattr(iteration, "_TINY", 0)


@pytest.fixture(params=["strict", "torch", "torch-cuda", "cupy-cuda"])
def device(request, monkeypatch):
    if request.param == "strict":
        return STRICT
    library = pytest.importorskip(request.param.removesuffix("-cuda"))
    if request.param == "torch":  # Its CPU tensors would otherwise be read as NumPy arrays.
        monkeypatch.setattr(Device, "is_worth_using", True)
        return find_device(library.device("cpu"))
    if not library.cuda.is_available():
        pytest.skip("no GPU")
    return find_device(library.device("cuda") if request.param == "torch-cuda" else library.cuda.Device())


@pytest.fixture
def fetched(monkeypatch):
    """The size of every array that leaves the strict device."""
    sizes, kind = [], type(strict.ones(1))
    export = kind.__dlpack__
    monkeypatch.setattr(
        kind, "__dlpack__", lambda self, **how: sizes.append(self.size) or export(self, **how)
    )
    return sizes


def assert_same_fit(fitted, expected):
    assert type(fitted.coef_) is np.ndarray
    assert_allclose(fitted.coef_, expected.coef_, rtol=1e-7, atol=1e-9)
    assert_allclose(fitted.intercept_, expected.intercept_, rtol=1e-7, atol=1e-9)


class Softplus(lineal.Link):
    def link(self, mean):
        return np.log(np.expm1(mean))

    def inverse(self, eta):
        return np.logaddexp(0, eta)

    def inverse_derivative(self, eta):
        return 1 / (1 + np.exp(-eta))


MODELS = [
    (LinearRegression(), NUMBER),
    (LinearRegression(fit_intercept=False), NUMBER),
    (Ridge(standardize=True), np.column_stack([NUMBER, COUNT])),
    (lineal.ElasticNet(alpha=0.05), NUMBER),
    (LogisticRegression(), BINARY),
    (LogisticRegression(l1_ratio=1, C=0.1), BINARY),
    (LogisticRegression(link="probit"), BINARY),
    (LogisticRegression(link="cloglog"), BINARY),
    (LogisticRegression(C=np.inf), CLASSES),
    (GLM("poisson"), COUNT),
    (GLM("poisson", link="sqrt"), COUNT),
    (GLM("gamma"), POSITIVE),
    (GLM("gamma", link="inverse"), POSITIVE),
    (GLM("inverse_gaussian"), POSITIVE),
    (GLM("tweedie"), COUNT * POSITIVE),
    (GLM("negative_binomial", theta=3.0), COUNT),
    (LinearDiscriminantAnalysis(), CLASSES),
    (LinearDiscriminantAnalysis(shrinkage=0.2), CLASSES),
]


@pytest.mark.parametrize(("model", "y"), MODELS, ids=lambda each: str(each) if hasattr(each, "fit") else "y")
def test_arrays_are_fitted_where_they_are(device, fetched, model, y):
    fitted = clone(model).fit(device.put(X), y, WEIGHTS)
    if getattr(model, "link", None) != "probit":  # The standard has no normal distribution.
        assert max(fetched, default=0) <= 32 * X.shape[1]  # Sums, and the few rows that set the shift.
    assert device is not STRICT or fetched
    expected = clone(model).fit(X, y, WEIGHTS)
    assert_same_fit(fitted, expected)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function", "transform"):
        if hasattr(model, method):
            result = getattr(fitted, method)(device.put(X))
            assert Device.of(result) == device
            assert_allclose(to_host(result), getattr(expected, method)(X), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LinearRegression(formula="~ a + few*b + many"), NUMBER),
        (Ridge(formula="~ few + many"), NUMBER),
        (GLM("poisson", alpha=0.01, l1_ratio=0.5, tol=1e-7), COUNT),  # The host takes another route.
        (LogisticRegression(), CLASSES),
        (LinearDiscriminantAnalysis(shrinkage=0.1), CLASSES),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_named_device_takes_frames_with_categoricals(device, fetched, model, y):
    fitted = clone(model).set_params(device=device.handle).fit(FRAME, y)
    assert device is not STRICT or fetched
    assert_same_fit(fitted, clone(model).fit(FRAME, y))
    assert type(fitted.predict(FRAME)) is np.ndarray


@pytest.mark.parametrize("formula", ["~ a + b", "~ a + few*b + many"])
@pytest.mark.parametrize("intercept", [True, False])
def test_products_are_those_of_the_host(device, formula, intercept):
    def design_on(handle):
        model = Ridge(formula=formula, fit_intercept=intercept, device=handle)
        return model._prepare(FRAME, NUMBER, None, None, None, False).problem.source.design

    there, here = design_on(device.handle), design_on(None)
    rows, columns = np.arange(5, N, 3), np.arange(1, here.n_columns - 1, 2)
    for change in (lambda each: each.block(7, 500), lambda each: each.take(rows).select(columns)):
        ours, theirs = change(there), change(here)
        coef, values = np.cos(np.arange(theirs.n_columns)), np.abs(X[: theirs.n_rows, :2])
        assert_allclose(to_host(ours.matvec(coef)), theirs.matvec(coef), atol=1e-10)
        assert_allclose(ours.rmatvec(device.put(values)), theirs.rmatvec(values), atol=1e-10)
        assert_allclose(ours.entry_sums(), theirs.entry_sums())
        for skip in {0, *np.cumsum(theirs.factor_widths).tolist(), theirs.n_columns - 1}:
            for pair in zip(ours.grams(device.put(values), skip), theirs.grams(values, skip), strict=True):
                assert_allclose(*pair, atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8, bool])
def test_narrow_types_are_summed_in_float64(device, dtype):
    narrow = (X if dtype is np.float32 else np.random.default_rng(1).poisson(1, X.shape)).astype(dtype)
    fitted = LogisticRegression().fit(device.put(narrow), device.put(BINARY.astype(dtype)))
    assert_same_fit(fitted, LogisticRegression().fit(narrow.astype(float), BINARY))
    assert to_host(fitted.predict(device.put(narrow))).dtype == dtype


def test_tall_rows_start_from_a_sample_and_wide_ones_use_a_working_set(device, monkeypatch):
    monkeypatch.setattr(devices, "MAX_ENTRIES", 200_000)
    draw = np.random.default_rng(2)
    for shape, model in [
        ((25_000, 3), LogisticRegression()),
        ((80, 1600), LogisticRegression(l1_ratio=1, C=0.2)),
    ]:
        rows = draw.normal(size=shape)
        y = rows[:, 0] + draw.normal(size=len(rows)) > 0
        assert_same_fit(clone(model).fit(device.put(rows), y), clone(model).fit(rows, y))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (lineal.LassoCV(alphas=4, cv=3), NUMBER),
        (lineal.RidgeCV(), NUMBER),
        (lineal.LogisticRegressionCV(Cs=[0.1, 1], cv=2), CLASSES),
        (lineal.LogisticRegressionCV(Cs=[0.1, 1], cv=2, scoring="accuracy"), BINARY),
        (lineal.OneVsOneClassifier(LogisticRegression(standardize=True)), CLASSES),
        (lineal.OneVsRestClassifier(ExtraTreesClassifier(2, random_state=0)), CLASSES),
        (lineal.ThresholdMovingClassifier(LogisticRegression(), "f1", cv=2), BINARY),
        (LogisticRegression(firth=True), BINARY),
        (LinearDiscriminantAnalysis(shrinkage="auto"), CLASSES),
        (Ridge(solver="qr"), NUMBER),
        (GLM("poisson", link=Softplus()), COUNT),
    ],
    ids=lambda each: type(each).__name__,
)
def test_other_estimators_take_device_arrays(model, y):
    fitted, expected = clone(model).fit(STRICT.put(X), STRICT.put(y)), clone(model).fit(X, y)
    assert_allclose(to_host(fitted.predict(STRICT.put(X))), expected.predict(X), rtol=1e-7, atol=1e-7)
    assert fitted.score(STRICT.put(X), y=STRICT.put(y)) == pytest.approx(expected.score(X, y))


def test_inference_offsets_and_saving(device, tmp_path):
    there = [device.put(each) for each in (X, COUNT, WEIGHTS)]
    fitted = GLM("poisson").fit(*there, exposure=device.put(POSITIVE))
    expected = GLM("poisson").fit(X, COUNT, WEIGHTS, exposure=POSITIVE)
    assert_allclose(
        fitted.summary(
            *there[:2], exposure=device.put(POSITIVE), sample_weight=there[2], cov="HC3"
        ).coefficients,
        expected.summary(X, COUNT, exposure=POSITIVE, sample_weight=WEIGHTS, cov="HC3").coefficients,
        rtol=1e-6,
    )
    fitted.set_params(device="cuda").save(tmp_path / "model.json")
    for copy in (lineal.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fitted))):
        assert_allclose(copy.predict(X, exposure=2.0), expected.predict(X, exposure=2.0), rtol=1e-7)


def test_findings_and_bad_values_are_named(device):
    with pytest.warns(lineal.CollinearityWarning, match="'x0', 'x5'"):
        LinearRegression().fit(device.put(np.column_stack([X, X[:, 0]])), NUMBER)
    with pytest.warns(lineal.SeparationWarning, match="'x5'"):
        GLM("poisson").fit(device.put(np.column_stack([X, COUNT == 0])), COUNT)
    holed = X.copy()
    holed[7, 2] = np.nan
    with pytest.raises(ValueError, match=r"missing values \(NaN\) in column 'x2' \(1 row\)"):
        LogisticRegression().fit(device.put(holed), BINARY)
    with pytest.raises(ValueError, match="'x2'"):
        Ridge().fit(X, NUMBER).predict(device.put(holed))
    for missing in ("drop", "impute"):
        with warnings.catch_warnings(action="ignore", category=lineal.LinealWarning):
            model = Ridge(missing=missing)
            assert_same_fit(clone(model).fit(device.put(holed), NUMBER), clone(model).fit(holed, NUMBER))
    with pytest.raises(ValueError, match="Expected a 2D array"):
        Ridge().fit(device.put(NUMBER), NUMBER)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (Ridge(), NUMBER),
        (GLM("poisson"), COUNT),
        (LogisticRegression(), BINARY.astype(bool)),
        (LogisticRegression(), CLASSES // 10 - 2.0),
        (LinearDiscriminantAnalysis(), CLASSES // 10 + 7),
    ],
    ids=lambda each: type(each).__name__,
)
def test_y_and_predictions_stay_on_the_device(device, fetched, model, y):
    fitted, expected = (
        clone(model).fit(device.put(X), device.put(y), WEIGHTS),
        clone(model).fit(X, y, WEIGHTS),
    )
    methods = [name for name in ("predict", "predict_proba") if hasattr(model, name)]
    answers = [getattr(fitted, name)(device.put(X)) for name in methods]
    assert max(fetched, default=0) <= 32 * X.shape[1]
    assert_same_fit(fitted, expected)
    for name, answer in zip(methods, answers, strict=True):
        assert_allclose(to_host(answer), getattr(expected, name)(X), rtol=1e-7, atol=1e-7, strict=True)


def test_any_y_on_the_device_is_read_as_on_the_host(device):
    there = device.put(X)
    for model, y in [
        (LogisticRegression(class_weight="balanced"), BINARY),
        (LogisticRegression(), CLASSES),
        (LogisticRegression(multi_class="ovo"), CLASSES // 10),
        (lineal.RidgeClassifier(), CLASSES // 10),
        (GLM("binomial"), BINARY + 1),
        (GLM("negative_binomial"), COUNT * (1 + 3 * BINARY)),
    ]:
        assert_same_fit(clone(model).fit(there, device.put(y)), clone(model).fit(X, y))
    for model, y, message in [
        (LogisticRegression(), BINARY / 2, "continuous"),
        (LogisticRegression(), 0 * BINARY, "only one class"),
        (LogisticRegression(), BINARY[1:], "inconsistent numbers"),
        (LogisticRegression(), np.where(BINARY, np.nan, 1), "missing values"),
        (Ridge(), np.where(BINARY, np.inf, 1), "infinity"),
        (GLM("poisson"), NUMBER, "outside the range"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(there, device.put(y))


def test_text_labels_stay_on_the_host():
    labels = np.array(["no", "yes"])[BINARY]
    model = LogisticRegression().fit(STRICT.put(X), labels)
    assert_array_equal(model.predict(STRICT.put(X)), model.predict(X))


def test_a_device_without_float64_is_fitted_on_the_host():
    narrow, single = find_device(strict.Device("no_float64")), X.astype(np.float32)
    model = Ridge().fit(narrow.put(single), NUMBER)
    assert_same_fit(model, Ridge().fit(single, NUMBER))
    assert Device.of(model.predict(narrow.put(single))) == narrow


def test_tensors_that_require_grad_and_half_precision():
    torch = pytest.importorskip("torch")
    rows = torch.tensor(X[:, :3], requires_grad=True).to(torch.bfloat16)
    model = Ridge().fit(rows, torch.tensor(NUMBER, requires_grad=True))
    assert_same_fit(model, Ridge().fit(rows.detach().double().numpy(), NUMBER))
    assert not model.predict(rows).requires_grad
    with pytest.raises(ValueError, match="sparse tensor"):
        Ridge().fit(torch.eye(3).to_sparse(), [1, 2, 3])


def test_device_errors():
    with pytest.raises(ValueError, match="device must be None, 'cpu', 'cuda'"):
        Ridge(device="gpu").fit(X, NUMBER)
    with pytest.raises(ValueError, match="sparse matrix cannot be fitted on device"):
        Ridge(device=STRICT.handle).fit(scipy.sparse.csr_array(X), NUMBER)
    assert_same_fit(Ridge(device="cpu").fit(STRICT.put(X), NUMBER), Ridge().fit(X, NUMBER))


def test_cuda_fits_or_says_that_there_is_no_gpu():
    installed = [
        importlib.import_module(name) for name in ("torch", "cupy") if importlib.util.find_spec(name)
    ]
    data = FRAME.assign(y=NUMBER)
    if any(library.cuda.is_available() for library in installed):
        assert_same_fit(lineal.fit("y ~ .", data, device="cuda"), lineal.fit("y ~ .", data))
    else:
        with pytest.raises(ValueError, match="device='cuda' needs an NVIDIA GPU"):
            lineal.fit("y ~ .", data, device="cuda")


def test_gpus_are_chosen_by_number(monkeypatch):
    torch = pytest.importorskip("torch")
    for name, answer in {"is_available": True, "device_count": 2, "current_device": 1}.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    assert [find_device(name).handle.index for name in ("cuda", "cuda:0", torch.device("cuda"))] == [1, 0, 1]
    with pytest.raises(ValueError, match="numbered 0 to 1"):
        find_device("cuda:2")


def test_scikit_learn_can_dispatch_on_our_predictions(monkeypatch):
    from sklearn import config_context
    from sklearn.model_selection import cross_val_score

    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    model = lineal.LogisticRegressionCV(Cs=2, cv=2, scoring="accuracy")
    with config_context(array_api_dispatch=True):
        scores = cross_val_score(model, STRICT.put(X), STRICT.put(BINARY), cv=2, scoring="neg_log_loss")
    assert_allclose(scores, cross_val_score(model, X, BINARY, cv=2, scoring="neg_log_loss"), rtol=1e-7)


def test_folds_mix_tasks_on_the_device_and_on_the_host():
    filled = X.copy()
    filled[:, 4] = np.where(np.arange(N) % 50, 0, 1e9)
    model = lineal.LogisticRegressionCV(Cs=3, cv=3)
    expected = clone(model).fit(filled, BINARY).predict_proba(filled)
    assert_allclose(model.fit(STRICT.put(filled), BINARY).predict_proba(filled), expected, atol=1e-6)
