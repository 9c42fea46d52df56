import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn import linear_model, multiclass
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from lineal import (
    LinealWarning,
    LinearDiscriminantAnalysis,
    LogisticRegression,
    LogisticRegressionCV,
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
    RidgeClassifier,
    load,
)
from lineal.classification import codes
from lineal.classification.decoding import DECODINGS, Decoder
from lineal.solvers.smooth.stacked_cholesky import solve_stack

FACES = [OneVsRestClassifier, OneVsOneClassifier, OutputCodeClassifier]


def blobs(n_rows=200, n_classes=4, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(n_classes, size=n_rows)
    return random.normal(size=(n_rows, 3)) + 1.5 * random.normal(size=(n_classes, 3))[y], y


def assert_members_are_separate_fits(model, X, y, weights=None):
    for member, column in zip(model.estimators_, model.code_book_.T, strict=True):
        rows = column[y] != 0
        alone = clone(model.estimator).fit(
            X[rows], column[y][rows] > 0, None if weights is None else weights[rows]
        )
        assert_allclose(member.decision_function(X), alone.decision_function(X), atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("face", FACES)
@pytest.mark.parametrize(
    "base",
    [
        LogisticRegression(),
        LogisticRegression(C=0.1, class_weight="balanced", fit_intercept=False),
        LogisticRegression(class_weight={1: 3}),
        LogisticRegression(l1_ratio=1),
        LogisticRegression(link="probit"),
        LogisticRegression(firth=True),
        LogisticRegression(standardize=True),
        RidgeClassifier(class_weight="balanced"),
        LinearDiscriminantAnalysis(shrinkage="auto"),
    ],
    ids=repr,
)
def test_members_solve_their_own_problems(face, base):
    X, y = blobs()
    weights = np.random.default_rng(1).integers(0, 3, len(y))
    assert_members_are_separate_fits(face(base).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_timestamps_and_units(form):
    X, y = blobs()
    X = X * [3600, 1e-4, 1e4] + [1.7e9, 0, 0]
    X[:, 0] += 2e8 * (y >= 2)  # Within a pair, this is far from the shift that all pairs share.
    assert_members_are_separate_fits(OneVsOneClassifier(LogisticRegression()).fit(form(X), y), X, y)


def test_a_weakly_penalised_separator_is_followed_to_the_end():
    X, y = blobs()
    X[:, 0] = 1e6 * (y == 0) * (X[:, 0] > np.median(X[y == 0, 0]))
    member = OneVsRestClassifier(LogisticRegression()).fit(X, y).estimators_[0]
    pull = X[:, 0] @ expit(-member.decision_function(X))
    assert_allclose(pull, member.coef_[0, 0], rtol=1e-2)


@pytest.mark.parametrize("face", FACES[:2])
@pytest.mark.parametrize(
    "options", [{"C": 100, "class_weight": "balanced"}, {"fit_intercept": False}, {"C": 1e9}], ids=str
)
def test_wide_sparse_members(face, options):
    random = np.random.default_rng(0)
    X, y = blobs()
    words = random.random((200, 100)) * (random.random((200, 100)) < 0.03)
    X = sparse.csr_array(np.hstack([X * [1, 30, 1] + [50, 0, 0], words]), dtype=np.float32)
    weights = random.integers(0, 3, len(y))
    assert_members_are_separate_fits(face(LogisticRegression(**options)).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("name", ["OneVsRestClassifier", "OneVsOneClassifier"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_members_are_in_the_order_of_scikit_learn(name, n_classes):
    X, y = blobs(n_classes=n_classes)
    base = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
    peer = getattr(multiclass, name)(base).fit(X, y)
    ours, foreign = (globals()[name](each).fit(X, y) for each in (LogisticRegression(), base))
    for member, expected in zip(ours.estimators_, peer.estimators_, strict=True):
        assert_allclose(member.coef_, expected.coef_, atol=1e-5, strict=True)
        assert_allclose(member.intercept_, expected.intercept_, atol=1e-5, strict=True)
    assert_allclose(ours.predict_proba(X), foreign.predict_proba(X), atol=1e-5)
    if name == "OneVsRestClassifier":
        assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-5)
    else:
        assert_array_equal(ours.set_params(decoding="vote").fit(X, y).predict(X), peer.predict(X))


@pytest.mark.parametrize(("scheme", "face"), list(zip(["ovr", "ovo", "ecoc"], FACES, strict=True)))
def test_multi_class_is_a_short_way_in(scheme, face):
    X, y = blobs()
    weights = (len(y) / 4 / np.bincount(y))[y]
    short = LogisticRegression(C=0.5, multi_class=scheme, class_weight="balanced").fit(X, y)
    long = face(LogisticRegression(C=0.5)).fit(X, y, weights)
    for method in ("decision_function", "predict", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(short, method)(X), getattr(long, method)(X), atol=1e-9)
    assert_allclose(short.coef_, long.coef_)
    assert_allclose(
        short.set_params(multi_class="auto").fit(X, y).predict_proba(X),
        LogisticRegression(C=0.5).fit(X, y, weights).predict_proba(X),
    )


def test_tuned_members():
    X, y = blobs()
    base = LogisticRegressionCV(Cs=[1e-3, 1.0], cv=3)
    long = OneVsOneClassifier(base).fit(X, y)
    assert_members_are_separate_fits(long, X, y)
    short = clone(base).set_params(multi_class="ovo").fit(X, y)
    assert_allclose(short.predict_proba(X), long.predict_proba(X))
    assert short.C_.shape == (6,)


@pytest.mark.parametrize("face", FACES)
def test_frames_share_one_encoding(face):
    X, y = blobs()
    kinds = np.where(y == 3, "only", np.where(X[:, 1] > 0, "high", "low"))
    frame = pd.DataFrame({"a": X[:, 0], "kind": kinds})
    model = face(LogisticRegression()).fit(frame, y)
    dummies = pd.get_dummies(frame, dtype=float).to_numpy()
    expected = face(LogisticRegression()).fit(dummies, y).predict_proba(dummies)
    assert_allclose(
        pickle.loads(pickle.dumps(model)).predict_proba(frame[["kind", "a"]]), expected, atol=1e-5
    )


@pytest.mark.parametrize("face", FACES)
def test_formulas_and_incomplete_rows(face):
    X, y = blobs()
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.array(list("pqrs"))[y]})
    frame.loc[0, "a"] = np.nan
    with pytest.warns(LinealWarning, match="1 "):
        model = face(LogisticRegression(formula="y ~ a + b", missing="drop")).fit(frame)
    expected = face(LogisticRegression()).fit(X[1:, :2], frame.y[1:])
    assert model.predict(frame).tolist() == [None, *expected.predict(X[1:, :2])]
    assert model.score(frame) == expected.score(X[1:, :2], frame.y[1:])
    assert_allclose(
        model.summary().coefficients.estimate.sum(), expected.coef_.sum() + expected.intercept_.sum()
    )


@pytest.mark.parametrize("face", FACES)
def test_class_names_play_no_part(face):
    X, y = blobs(300, 8)
    names = np.array(list("hcagbfde"))
    plain, renamed = face(LogisticRegression()).fit(X, y), face(LogisticRegression()).fit(X, names[y])
    assert_allclose(renamed.predict_proba(X)[:, names.argsort().argsort()], plain.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("decoding", DECODINGS)
def test_cyclic_votes_go_by_the_margins(decoding):
    # 1 beats 0, 0 beats 2 and 2 beats 1; the winner is the one with the clear victory.
    margins = np.array([[3.0, -0.1, 0.1], [0.1, -3.0, 0.1], [0.1, -0.1, 3.0]])
    assert Decoder(codes.one_vs_one(3), "ovo", decoding).choices(margins).tolist() == [1, 0, 2]


def test_decodings_follow_their_definitions():
    code = codes.sparse(5, 12, np.random.default_rng(0))
    margins = np.random.default_rng(1).normal(size=(20, 1, 12)) * 3
    distances = {
        "euclidean": np.linalg.norm(2 * expit(margins) - 1 - code, axis=2),
        "loss": np.logaddexp(0, -margins * code).sum(axis=2),
        "hamming": ((1 - np.sign(margins) * code) / 2).sum(axis=2),
    }
    for decoding, distance in distances.items():
        scores = Decoder(code, "ecoc", decoding).scores(margins[:, 0])
        assert_allclose(-scores, distance, atol=0.25 if decoding == "hamming" else 1e-10)


@pytest.mark.parametrize(
    "code", [codes.one_vs_one(7), codes.exhaustive(5), codes.sparse(9, None, np.random.default_rng(0))]
)
def test_coupling_recovers_consistent_probabilities(code):
    truth = np.random.default_rng(0).dirichlet(np.ones(len(code)), 1500)
    margins = np.log(truth @ (code > 0)) - np.log(truth @ (code < 0))
    assert_allclose(Decoder(code, "ecoc").probabilities(margins), truth, atol=1e-8)


def test_coupling_minimises_the_pairwise_disagreement():
    code, margins = codes.one_vs_one(4), np.random.default_rng(0).normal(size=6) * 2
    ratios = expit(margins)

    def disagreement(p):
        return np.sum(((1 - ratios) * (p @ (code > 0)) - ratios * (p @ (code < 0))) ** 2)

    best = minimize(
        disagreement, np.full(4, 0.25), constraints={"type": "eq", "fun": lambda p: p.sum() - 1}, tol=1e-14
    )
    assert_allclose(Decoder(code, "ovo").probabilities(margins[None])[0], best.x, atol=1e-6)


@pytest.mark.parametrize(
    ("scheme", "code"),
    [
        ("ovr", codes.one_vs_rest(5)),
        ("ovo", codes.one_vs_one(5)),
        ("ecoc", codes.dense(40, 12, np.random.default_rng(0))),
    ],
)
def test_probabilities_survive_extreme_margins(scheme, code):
    margins = np.random.default_rng(0).normal(size=(50, code.shape[1])) * 1e4
    margins[0] = -1e5
    probabilities = Decoder(code, scheme).probabilities(margins)
    assert probabilities.min() >= 0
    assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("generate", [codes.sparse, codes.dense])
@pytest.mark.parametrize("n_classes", [2, 3, 4, 5, 8, 26, 70])
@pytest.mark.parametrize("size", [None, 1.5])
def test_generated_codes(generate, n_classes, size):
    code = generate(n_classes, size and int(size * n_classes), np.random.default_rng(n_classes))
    assert (code.max(axis=0) == 1).all()
    assert (code.min(axis=0) == -1).all()
    assert len(np.unique(code, axis=0)) == n_classes
    assert len(np.unique(np.hstack([code, -code]).T, axis=0)) == 2 * code.shape[1]
    assert code.all() or generate is codes.sparse
    assert codes.separation(code)[0] >= 1


def test_generated_words_are_further_apart_than_the_best_of_many_random_ones():
    random = np.random.default_rng(0)
    by_chance = max(codes.separation(random.choice([-1, 1], (26, 47)))[0] for _ in range(300))
    assert codes.separation(codes.dense(26, 47, random))[0] > by_chance


@pytest.mark.parametrize("code", [codes.exhaustive(5), codes.sparse(5, 30, np.random.default_rng(0))])
def test_the_reported_number_of_errors_is_corrected(code):
    random, errors = np.random.default_rng(0), codes.separation(code)[1]
    assert errors >= 1
    truth = random.integers(5, size=500)
    answers = np.where(code[truth], code[truth], random.choice([-1, 1], (500, code.shape[1]))).astype(float)
    for row, word in zip(answers, code[truth], strict=True):
        row[random.choice(np.flatnonzero(word), errors, replace=False)] *= -100
    assert_array_equal(Decoder(code, "ecoc", "hamming").choices(answers), truth)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"code": "best"}, "code must be one of"),
        ({"code": np.ones((3, 2))}, "row for each of the 4"),
        ({"code": np.eye(4)}, r"needs a \+1 and a -1"),
        ({"code": 2 * np.eye(4) - 0.5}, "must hold only"),
        ({"code": [[1], [1], [-1], [-1]]}, "cannot tell 0, 1, 2, 3 apart"),
        ({"code": [[1, 1], [1, -1], [-1, 1], [0, 0]]}, "leaves 3 out"),
        ({"code_size": 0.3}, "too short"),
        ({"code_size": -1}, "code_size must"),
        ({"decoding": "nearest"}, "decoding must"),
    ],
)
def test_bad_codes(options, message):
    with pytest.raises(ValueError, match=message):
        OutputCodeClassifier(LogisticRegression(), **options).fit(*blobs())


@pytest.mark.parametrize(
    "base", [LogisticRegression(), linear_model.LogisticRegression(tol=1e-10)], ids=["own", "foreign"]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_multi_label(base, form):
    X, _ = blobs()
    tags = (X + np.random.default_rng(1).normal(size=X.shape) > 0).astype(int)
    model = OneVsRestClassifier(base).fit(X, form(tags))
    expected = np.column_stack(
        [LogisticRegression().fit(X, column).predict_proba(X)[:, 1] for column in tags.T]
    )
    assert_allclose(model.predict_proba(X), expected, atol=1e-5)
    assert_array_equal(sparse.csr_array(model.predict(X)).toarray(), expected > 0.5)
    tags[:, 0], tags[:, 2] = 0, 1
    with pytest.warns(LinealWarning, match="in every row"):
        model.fit(X, tags)
    assert_allclose(
        model.predict_proba(X), np.column_stack([tags[:, 0], expected[:, 1], tags[:, 2]]), atol=1e-5
    )


@pytest.mark.parametrize("face", FACES)
def test_any_base(face):
    X, y = blobs()
    assert face(DecisionTreeClassifier()).fit(X, y).score(X, y) == 1
    machine = face(SVC(kernel="linear")).fit(X, y)
    assert not hasattr(machine, "predict_proba")
    assert_array_equal(
        face(SVC(kernel="precomputed")).fit(X @ X.T, y).predict(X[:50] @ X.T), machine.predict(X[:50])
    )
    texts = ["red apple", "red cherry", "green lime", "green pear", "blue berry", "blue plum"]
    reader = face(make_pipeline(CountVectorizer(), LogisticRegression())).fit(texts, list("rrggbb"))
    assert reader.predict(["red", "green", "blue"]).tolist() == list("rgb")


@pytest.mark.parametrize("face", FACES[:2])
def test_partial_fit(face):
    X, y = blobs()
    X, stream = np.abs(X), face(MultinomialNB())
    for rows in (y == 0, y > 0):
        stream.partial_fit(X[rows], y[rows], classes=range(4))
    assert_allclose(stream.predict_proba(X), face(MultinomialNB()).fit(X, y).predict_proba(X))


def test_threads_and_pieces_change_nothing():
    X, y = blobs(6000, 12)
    one, many = (OneVsOneClassifier(LogisticRegression(), n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert_array_equal(one.coef_, many.coef_)
    assert_allclose(one.predict_proba(X)[-5:], one.predict_proba(X[-5:]), atol=1e-12)


def test_stacked_solves():
    random = np.random.default_rng(0)
    roots, values = random.normal(size=(7, 11, 20)), random.normal(size=(7, 11))
    roots[3, 5] = roots[3, 1]
    matrices, solutions = roots @ roots.transpose(0, 2, 1), values.T.copy()
    is_sound = solve_stack(matrices[:, *np.triu_indices(11)].T.copy(), solutions) > 1e-9
    assert np.flatnonzero(~is_sound).tolist() == [3]
    assert_allclose(
        np.einsum("sij,js->si", matrices[is_sound], solutions[:, is_sound]), values[is_sound], atol=1e-10
    )


def test_an_offset_applies_to_every_label(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(80, 2)), columns=["x", "known"])
    tags = (frame.to_numpy().sum(axis=1, keepdims=True) > random.logistic(size=(80, 2))).astype(int)
    base = LogisticRegression(offset="known")
    model = OneVsRestClassifier(base).fit(frame, tags)
    model.save(tmp_path / "model.json")
    alone = np.column_stack([base.fit(frame, column).predict_proba(frame)[:, 1] for column in tags.T])
    for each in (model, load(tmp_path / "model.json")):
        assert_allclose(each.predict_proba(frame), alone, atol=1e-6)
