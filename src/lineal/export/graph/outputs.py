"""From linear predictors to means, probabilities and classes, for each kind of `Predictor`."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lineal.classification.decoding import Decoder
from lineal.export.graph import functions
from lineal.export.graph.terms import linear_predictors
from lineal.export.graph.values import Value, apply, case, dot, total, value
from lineal.export.predictors import Classifier, Moved, Predictor, Reduced, Regression
from lineal.export.refusal import Unsupported
from lineal.losses.links import IDENTITY, Link, Logit, Softmax
from lineal.model import LinearModel

MAX_COUPLED = 40  # Classes. Coupling eliminates a matrix of their square, with a column for each entry.


class Outputs(NamedTuple):
    """There are several `predictions` for several targets or labels."""

    predictions: list[Value]
    probabilities: Sequence[Value] = ()
    scores: Sequence[Value] = ()


def outputs_of(predictor: Predictor, original: bool = False) -> Outputs:
    """With `original`, the prediction is that of `predict_original`."""
    if original:
        return Outputs([_in_original_units(predictor)])
    if isinstance(predictor, Regression):
        etas, link = linear_predictors(predictor.model), predictor.model.link
        means = functions.softmax(etas) if link == Softmax() else [functions.mean(link, eta) for eta in etas]
        return Outputs(means)
    if isinstance(predictor, Moved):
        return _moved(predictor)
    outputs = _classified(predictor) if isinstance(predictor, Classifier) else _reduced(predictor)
    return outputs if predictor.has_probabilities else outputs._replace(probabilities=())


def _in_original_units(predictor: Predictor) -> Value:
    response = predictor.model.schema.response
    if response is None or predictor.classes is not None or (response.is_curved and not response.correction):
        raise ValueError("original=True is for a response such as log(y), fitted with the identity link.")
    traced: Any = functions.Traced(outputs_of(predictor).predictions[0])
    return response.inverse(traced, response.correction).value  # type: ignore[attr-defined]


def _classified(classifier: Classifier) -> Outputs:
    etas, link = linear_predictors(classifier.model), classifier.model.link
    if len(etas) > 1:
        return Outputs(_decided(classifier, etas), functions.softmax(etas))
    sides = functions.both_sides(link, etas[0])
    scores = etas if classifier.gives_log_odds else [sides[1] - 0.5]
    return Outputs(_decided(classifier, scores), sides, scores)


def _decided(predictor: Predictor, scores: Sequence[Value]) -> list[Value]:
    """The first class of the highest score. A single score favours the second class."""
    if predictor.label_dtype is not None:
        return [Value("choose", (score <= 0, score > 0), [0, 1]) for score in scores]
    assert predictor.classes is not None
    if len(scores) == 1:
        conditions = [scores[0] <= 0, scores[0] > 0]
    else:
        best = apply("greatest", *scores)
        conditions = [score >= best for score in scores]
    return [Value("choose", tuple(conditions), predictor.classes.tolist())]


def _moved(moved: Moved) -> Outputs:
    probabilities = outputs_of(moved.base).probabilities
    if np.ptp(moved.correction):
        pairs = zip(probabilities, moved.correction.tolist(), strict=True)
        probabilities = functions.normalised([each * factor for each, factor in pairs])
    if moved.threshold is None:
        gains = moved.costs.max(axis=1, keepdims=True) - moved.costs
        return Outputs(_decided(moved, [_combined(probabilities, each) for each in gains.T]), probabilities)
    chance, labels = probabilities[moved.positive], moved.classes[[moved.positive, 1 - moved.positive]]
    choice = Value("choose", (chance > moved.threshold, chance <= moved.threshold), labels.tolist())
    return Outputs([choice], probabilities)


def _reduced(reduced: Reduced) -> Outputs:
    decoder, code = reduced.decoder, reduced.decoder.code
    if isinstance(reduced.problems, LinearModel):
        margins = [_linked_margin(reduced.problems.link, eta) for eta in linear_predictors(reduced.problems)]
    else:
        margins = list(map(_margin, reduced.problems))
        fitted = [each for each in margins if each.op != "constant"]
        nothing = dot(fitted, np.zeros(len(fitted)))  # A row that one member cannot read is null for all.
        margins = [each + nothing for each in margins]
    if decoder.scheme == "multilabel":
        return Outputs(_decided(reduced, margins), list(map(functions.logistic, margins)))
    probabilities: list[Value] = []
    if len(code) == 2 and len(margins) == 1:
        probabilities = [functions.logistic(margins[0] * float(side)) for side in code[:, 0]]
    elif decoder.scheme == "ovr":
        probabilities = functions.softmax(list(map(functions.log_logistic, margins)))
    elif reduced.has_probabilities or decoder.decoding == "probability":
        probabilities = _coupled(margins, code)
    if len(code) == 2:
        scores = [_combined(margins, code[1] / len(margins))]
    elif decoder.scheme == "ovr":
        scores = margins
    else:
        scores = probabilities if decoder.decoding == "probability" else _closeness(margins, decoder)
    return Outputs(_decided(reduced, scores), probabilities, scores)


def _margin(problem: Any) -> Value:
    if isinstance(problem, float):
        return value(problem)
    outputs = outputs_of(problem)
    if isinstance(problem, Regression):
        return 2 * outputs.predictions[0] - 1
    if not problem.has_probabilities or (isinstance(problem, Classifier) and problem.gives_log_odds):
        return outputs.scores[0]
    return _log_odds(outputs.probabilities)


def _linked_margin(link: Link, eta: Value) -> Value:
    return eta if link in (Logit(), IDENTITY) else _log_odds(functions.both_sides(link, eta))


def _log_odds(sides: Sequence[Value]) -> Value:
    negative, positive = (apply("log", case((side <= 0, 1e-16), otherwise=side)) for side in sides)
    return positive - negative


def _combined(values: Sequence[Value], weights: Any) -> Value:
    """The values are null together, so those without weight can go."""
    used = np.flatnonzero(weights).tolist() if np.any(weights) else [0]
    return dot([values[index] for index in used], np.asarray(weights, np.float64)[used])


def _closeness(margins: list[Value], decoder: Decoder) -> list[Value]:
    """In the order of `Decoder.scores`, without the terms that all classes share."""
    code = decoder.code.astype(np.float64)
    sizes = np.abs(code).sum(axis=1).tolist()
    if decoder.decoding == "euclidean":
        bits = [2 * functions.logistic(each) - 1 for each in margins]
        return [_combined(bits, 2 * word) - size for word, size in zip(code, sizes, strict=True)]
    if decoder.decoding == "loss":
        sides = [functions.log_logistic(each) for each in (*margins, *(-each for each in margins))]
        weights = np.hstack([code > 0, code < 0])
        return [
            _combined(sides, row) + size * float(np.log(2)) for row, size in zip(weights, sizes, strict=True)
        ]
    signs, scores = list(map(functions.sign, margins)), []
    counts_votes = decoder.decoding == "vote" and decoder.scheme == "ovo"
    for word, size in zip(code, sizes, strict=True):
        confidence = _combined(margins, word)
        agreement = (_combined(signs, word) + size * counts_votes) / 2
        scores.append(agreement + confidence / (4 * (apply("abs", confidence) + 1)))
    return scores


def _coupled(margins: list[Value], code: Any) -> list[Value]:
    """`classification.coupling` for one row: the same equations, with the elimination written out."""
    size = len(code)
    if size > MAX_COUPLED:
        raise Unsupported(f"it couples the probabilities of {size} classes, and the limit is {MAX_COUPLED}")
    ridge = 1e-11 if len(margins) >= size - 1 else 1e-4
    pairs = itertools.combinations_with_replacement(range(size), 2)
    parts: dict[tuple[int, int], list[Any]] = {(i, j): [1 + ridge * (i == j)] for i, j in pairs}
    for margin, column in zip(margins, code.T, strict=True):
        rest = functions.logistic(-margin)
        sides = {1: rest, -1: rest - 1}
        for i, j in itertools.combinations_with_replacement(np.flatnonzero(column).tolist(), 2):
            parts[i, j].append(sides[column[i]] * sides[column[j]])
    matrix, solution = {place: total(terms) for place, terms in parts.items()}, [value(1)] * size
    for k in range(size):
        for i in range(k + 1, size):
            factor = matrix[k, i] / matrix[k, k]
            solution[i] -= factor * solution[k]
            for j in range(i, size):
                matrix[i, j] -= factor * matrix[k, j]
    for i in reversed(range(size)):
        known = [matrix[i, j] * solution[j] for j in range(i + 1, size)]
        solution[i] = (solution[i] - (total(known) if known else 0)) / matrix[i, i]
    noise = functions.maximum(apply("greatest", *(each * -0.1 for each in solution)), 0)
    floor = 4 * noise * noise
    bent = [(each + apply("sqrt", each * each + floor)) * 0.5 for each in solution]
    return functions.normalised([functions.maximum(each, 1e-15) for each in bent])
