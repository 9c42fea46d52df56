"""The `model` of a file: all that it takes to predict."""

from typing import Any

import numpy as np

from lineal.classification.decoding import Decoder
from lineal.export.format.expressions import read_expression, write_expression
from lineal.export.format.fields import Field, write_numbers
from lineal.export.format.inputs import read_inputs, write_inputs
from lineal.export.format.values import (
    NUMBER_TYPES,
    read_array,
    read_link,
    write_array,
    write_link,
)
from lineal.export.predictors import Classifier, Moved, Predictor, Reduced, Regression
from lineal.export.refusal import Unsupported
from lineal.losses.links import IDENTITY, Softmax
from lineal.model import LinearModel
from lineal.runtime.arrays import Array
from lineal.schema.offsets import Offsets

_SCHEMES = ("ovr", "ovo", "ecoc", "multilabel")
_DECODINGS = ("probability", "vote", "hamming", "euclidean", "loss")


def write_predictor(predictor: Predictor | float) -> dict[str, Any]:
    if isinstance(predictor, float):
        return {"type": "constant", "log_odds": predictor}
    if isinstance(predictor, Regression):
        return {"type": "regression", "linear": _write_linear(predictor.model)}
    if isinstance(predictor, Moved):
        return {
            "type": "decision",
            "correction": predictor.correction.tolist(),
            "costs": predictor.costs.tolist(),
            "threshold": predictor.threshold,
            "positive": predictor.positive,
            "base": write_predictor(predictor.base),
        }
    dtype = None if predictor.label_dtype is None else np.dtype(predictor.label_dtype).name
    labels = {"classes": write_array(predictor.classes), "multilabel": dtype}
    if isinstance(predictor, Classifier):
        return {"type": "classifier", **labels, "linear": _write_linear(predictor.model)}
    problems, decoder = predictor.problems, predictor.decoder
    return {
        "type": "reduction",
        **labels,
        "scheme": decoder.scheme,
        "decoding": decoder.decoding,
        "code": decoder.code.tolist(),
        "problems": _write_linear(problems)
        if isinstance(problems, LinearModel)
        else [write_predictor(each) for each in problems],
    }


def read_predictor(field: Field) -> Predictor:
    form = field.type("regression", "classifier", "reduction", "decision")
    if form == "regression":
        return Regression(_read_linear(field.members("type linear")[1]))
    if form == "classifier":
        return _read_classifier(field)
    return _read_reduction(field) if form == "reduction" else _read_decision(field)


def read_classes(field: Field) -> Array:
    classes = read_array(field)
    field.require(classes.ndim == 1 and len(classes) >= 2, "must be a list of two classes or more")
    labels = classes.tolist()
    is_text = all(type(label) is str for label in labels)
    field.require(is_text or (classes.dtype != object and np.isfinite(classes).all()), "must be labels")
    field.require(labels == sorted(set(labels)), "must rise")
    return classes


def _read_dtype(field: Field) -> Any:
    return field.optional(lambda each: np.dtype(each.choice(NUMBER_TYPES)))


def _read_classifier(field: Field) -> Classifier:
    _, classes, multilabel, linear = field.members("type classes multilabel linear")
    model, labels, dtype = _read_linear(linear), read_classes(classes), _read_dtype(multilabel)
    is_single = len(labels) == 2 and dtype is None
    linear.require(model.coef.shape[1:] == (() if is_single else (len(labels),)), "must suit the classes")
    links = [IDENTITY] if dtype is not None else [IDENTITY, Softmax()]
    linear.require(is_single or model.link in links, "has a link that does not suit the classes")
    return Classifier(model, labels, dtype)


def _read_reduction(field: Field) -> Reduced:
    _, classes, multilabel, scheme, decoding, code, problems = field.members(
        "type classes multilabel scheme decoding code problems"
    )
    labels, dtype = read_classes(classes), _read_dtype(multilabel)
    book = code.wholes(-1, 1, len(labels), None).astype(np.int8)
    decoder = Decoder(book, scheme.choice(_SCHEMES), decoding.choice(_DECODINGS))
    multilabel.require((dtype is None) != (decoder.scheme == "multilabel"), "must agree with the scheme")
    is_split = book.size and (book.max(axis=0) == 1).all() and (book.min(axis=0) == -1).all()
    code.require(is_split, "must have problems, each with two sides")
    count = book.shape[1] if dtype is None else len(labels)
    if decoder.scheme == "ovr" and len(labels) > 2:
        is_plain = count == len(labels) and np.array_equal(book, 2 * np.eye(count, dtype=np.int8) - 1)
        code.require(is_plain, "must set each class against the rest")
    if type(problems.value) is list:
        members = tuple(map(_read_member, problems.items(count)))
        problems.require(not all(isinstance(each, float) for each in members), "must not all be constant")
        return Reduced(members, labels, decoder, dtype)
    model = _read_linear(problems)
    is_valid = model.coef.shape[1:] == (count,) or (count == 1 and model.coef.ndim == 1)
    problems.require(is_valid and model.link != Softmax(), f"must have {count} binary outputs")
    return Reduced(model, labels, decoder, dtype)


def _read_member(field: Field) -> Predictor | float:
    if type(field.value) is dict and field.value.get("type") == "constant":
        return field.members("type log_odds")[1].number()
    member = read_predictor(field)
    is_binary = member.model.coef.ndim == 1 if member.classes is None else len(member.classes) == 2
    field.require(is_binary and member.label_dtype is None, "must be a binary problem")
    return member


def _read_decision(field: Field) -> Moved:
    _, correction, costs, threshold, positive, base = field.members(
        "type correction costs threshold positive base"
    )
    inner = read_predictor(base)
    if isinstance(inner, Regression) or not inner.has_probabilities or inner.label_dtype is not None:
        raise base.damage("must give probabilities of classes")
    count, cut = len(inner.classes), threshold.optional(Field.number)
    correction.require(((factors := correction.numbers(count)) > 0).all(), "must be above zero")
    threshold.require(cut is None or (count == 2 and 0 <= cut <= 1), "must be a probability, for two classes")
    return Moved(inner, factors, costs.numbers(count, count), cut, positive.whole(0, 1))


def _write_linear(model: LinearModel) -> dict[str, Any]:
    if not (np.isfinite(model.coef).all() and np.isfinite(model.intercept).all()):
        raise Unsupported("its coefficients are not all finite")
    offsets = model.offsets
    return {
        "link": write_link(model.link),
        "intercept": (model.intercept + np.zeros(model.coef.shape[1:])).tolist(),
        "coefficients": write_numbers(model.coef.T),
        "offset": offsets.offset,
        "exposure": offsets.exposure,
        "offset_term": offsets.term and write_expression(offsets.term),
        "unseen": model.unseen,
        "missing": model.missing,
        "inputs": write_inputs(model.schema),
    }


def _read_linear(field: Field) -> LinearModel:
    link, intercept, coefficients, offset, exposure, offset_term, unseen, missing, inputs = field.members(
        "link intercept coefficients offset exposure offset_term unseen missing inputs"
    )
    (schema, width), function = read_inputs(inputs), read_link(link)
    is_matrix = coefficients.n_axes == 2
    coef = coefficients.numbers(None, width) if is_matrix else coefficients.numbers(width)
    link.require(is_matrix or function != Softmax(), "needs several outputs")
    is_listed = is_matrix or type(intercept.value) is list
    constant = intercept.numbers(len(coef) if is_matrix else 1) if is_listed else intercept.numbers()[()]
    sources = [each.value if type(each.value) is bool else each.text() for each in (offset, exposure)]
    return LinearModel(
        schema,
        coef.T,
        constant,
        function,
        Offsets(sources[0], sources[1], offset_term.optional(read_expression)),
        unseen.choice(("warn", "error")),
        missing.choice(("error", "drop", "impute")),
    )
