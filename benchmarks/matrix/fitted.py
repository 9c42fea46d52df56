"""What is done with a fitted model. The fit happens in the first run, which is not timed."""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Case
from benchmarks.matrix.data import Data, factors
from benchmarks.peers import load

_TRAINING_ROWS = 5000  # Of an array. A frame is fitted whole, so that the model knows every level.


def _models(data: Data, kind: str, reduction: str | None = None, **theirs: Any) -> tuple[Any, Any]:
    """Functions that return our model and scikit-learn's. `theirs` are options for its reduction."""
    labels = factors(data.X)
    rows = slice(None if labels else _TRAINING_ROWS)

    def fit(linear: str, multiclass: str, **options: Any) -> Any:
        library = load(linear)
        model = library.LogisticRegression() if kind == "label" else library.Ridge()
        if linear != "lineal" and kind == "label":
            is_narrow = data.matrix.shape[1] * data.responses[kind].max() < 500
            model.set_params(solver="newton-cholesky" if is_narrow else "newton-cg")
        if reduction:
            model = getattr(load(multiclass), reduction)(model, **options)
        if linear != "lineal" and labels:
            encoder = load("sklearn.preprocessing").OneHotEncoder(), labels
            columns = load("sklearn.compose").make_column_transformer(encoder, remainder="passthrough")
            model = load("sklearn.pipeline").make_pipeline(columns, model)
        return model.fit(data.X[rows], data.responses[kind][rows])

    return (
        cache(partial(fit, "lineal", "lineal")),
        cache(partial(fit, "sklearn.linear_model", "sklearn.multiclass", **theirs)),
    )


def _predictions(method: str, kind: str, data: Data, reduction: str | None = None, **theirs: Any) -> Case:
    """The work does not depend on the coefficients' last digits, so only the answers' sizes are compared."""
    ours, peer = _models(data, kind, reduction, **theirs)
    return Case(
        np.size,
        lambda: getattr(ours(), method)(data.X),
        {"sklearn": lambda tol: getattr(peer(), method)(data.X)},
        two_sided=True,
    )


predict = partial(_predictions, "predict", "number")
classify = partial(_predictions, "predict", "label")
probabilities = partial(_predictions, "predict_proba", "label")
classify_one_vs_one = partial(classify, reduction="OneVsOneClassifier")
classify_output_codes = partial(classify, reduction="OutputCodeClassifier", random_state=0)


def _kind(data: Data) -> str:
    return "number" if "number" in data.responses else "label"


def _with_file(data: Data, loading: bool) -> Case:
    """The peer is skops, the format that scikit-learn recommends because loading it runs no code."""
    ours, peer = _models(data, _kind(data))
    folder = tempfile.TemporaryDirectory()

    def contender(write: Callable[[Path], Any], read: Callable[[Path], Any]) -> Callable[..., Any]:
        def save() -> Path:
            write(path := Path(folder.name) / "model")
            return path

        saved = cache(save)
        return (lambda *_: read(saved())) if loading else (lambda *_: save())

    skops = contender(
        lambda path: load("skops.io").dump(peer(), path), lambda path: load("skops.io").load(path)
    )
    return Case(bool, contender(lambda path: ours().save(path), load("lineal").load), {"skops": skops})


save, load_saved = partial(_with_file, loading=False), partial(_with_file, loading=True)


def to_onnx(data: Data) -> Case:
    ours, peer = _models(data, _kind(data))
    return Case(
        bool, lambda: ours().to_onnx(), {"skl2onnx": lambda tol: load("skl2onnx").to_onnx(peer(), data.X[:1])}
    )


def to_sql(data: Data) -> Case:
    ours = _models(data, _kind(data))[0]
    return Case(bool, lambda: ours().to_sql("rows", dialect="postgres"), {})


def report(data: Data) -> Case:
    ours, folder = _models(data, _kind(data))[0], tempfile.TemporaryDirectory()
    y = data.responses[_kind(data)]
    return Case(bool, lambda: ours().report(Path(folder.name) / "report.html", data.X, y), {})
