"""What `input/reading.py` does, for rows that come in parts: a scan that learns, and a pass that encodes.

In the `Training` that results, the response holds a `Census` of y, and the rows themselves stay in parts.
"""

import copy
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from lineal.estimators.parts.census import Census
from lineal.fitting.partitioning import first_of, in_step, take_rows
from lineal.fitting.problem import EncodedPart, Problem
from lineal.fitting.rows import Given, NoRowsError, Rows, read_training_rows, unless_no_rows
from lineal.losses.families import Binomial, Multinomial
from lineal.schema.arrays import check_shape
from lineal.schema.columns import Kind
from lineal.schema.offsets import Offsets
from lineal.schema.schema import Schema
from lineal.schema.survey import Learner, Question, learn
from lineal.sources.partitioned import Partitioned

if TYPE_CHECKING:
    from lineal.estimators.input.reading import ReadsRows, Response

_SPECIMEN_ROWS = 1024


class Scanned(NamedTuple):
    """`read` checks one part's arguments. `response` is that of all rows."""

    parts: Partitioned
    read: Callable[[Given], Rows]
    offsets: Offsets
    response: "Response"


def specimen(given: Given, read: Callable[[Given], Rows]) -> tuple[Partitioned, Given]:
    """The arguments part by part, and the first few rows that count: these show the columns."""
    parts = in_step(given.X, given[1:]).map(Given._make).keep_if_free()

    def head(part: Given) -> Given | None:
        try:
            rows = read(part)
        except NoRowsError:
            return None
        return Given._make(take_rows(each, rows.places()[:_SPECIMEN_ROWS]) for each in part)

    if (found := first_of(parts, head)) is None:
        first_of(parts, read)  # It raises the reason.
        check_shape((0, 1))
    return parts, found


def scan(
    reader: "ReadsRows", given: Given, classes: Any, learner: Callable[[Rows], Learner[Schema]]
) -> tuple[Scanned, Schema]:
    """One pass, unless the schema asks for more or class weights change the shares of its levels."""
    formula, missing = reader.formula, reader.missing
    parts, first = specimen(given, lambda part: read_training_rows(part, formula, missing)[0])
    shown, offsets = read_training_rows(first, formula, missing)
    reader._require_y(shown)
    has_labels, parsed, questions = _has_labels(reader, shown.y), shown.formula, next(learner(shown), [])

    kinds = {name: shown.frame.kind(name) for name in shown.columns or ()} if shown.frame else {}

    def read(part: Given) -> Rows:
        return read_training_rows(part, parsed, missing)[0]

    def survey(part: Given) -> list[Any]:
        try:
            rows = read(part)
        except NoRowsError as none:
            return [part.X.shape[0], none.n_dropped, Counter(dict(none.gaps)), *[None] * (1 + len(questions))]
        _check_kinds(rows, kinds)
        answers = rows.part().answer(questions) if questions else []
        return [rows.n_rows, rows.n_dropped, Counter(dict(rows.gaps)), Census.of(rows, has_labels), *answers]

    n_rows, n_dropped, gaps, census, *answers = parts.sum(survey)
    standing = Rows(None, len(census.y), None, census.weights, formula=parsed, classes=classes)
    response = reader._response(census.y, standing)
    rows = response.rows._replace(n_rows=n_rows, n_dropped=n_dropped, gaps=tuple(gaps.items()), kept=None)
    scanned = Scanned(parts, read, offsets, response._replace(rows=rows))
    known = [answers] if rows.class_weights is None else []

    def answer(asked: list[Question]) -> list[Any]:
        if known:
            return known.pop()
        return _responded(reader, scanned).sum(lambda each: each[0].rows.part().answer(asked))

    return scanned, learn(learner(shown), answer)


def scan_again(reader: Any, given: Given, read: Callable[[Given], Rows]) -> Scanned:
    """For a fitted model, which knows its classes. Only balanced class weights take a pass."""
    parts, first = specimen(given, read)
    shown, classes = read(first), getattr(reader, "classes_", None)
    reader._require_y(shown)
    has_labels = _has_labels(reader, shown.y)
    census = Census.of(shown, has_labels)
    if getattr(reader, "class_weight", None) == "balanced":
        (census,) = parts.map(unless_no_rows(read)).sum(lambda rows: [Census.of(rows, has_labels)])
    standing = Rows(None, len(census.y), None, census.weights, classes=classes, is_part=True)
    return Scanned(parts, read, reader.offsets_, reader._response(census.y, standing))


def encode(
    reader: "ReadsRows", scanned: Scanned, X: Partitioned, schema: Schema, unseen: str, intercept: bool
) -> tuple[Problem, "Response"]:
    def encoded(each: tuple["Response", Any]) -> EncodedPart:
        response, offset = each
        rows = response.rows
        bare = Rows(None, rows.n_rows, rows.kept, rows.weights)
        part = rows.encoded(schema, unseen)
        if isinstance(part.numbers, np.ndarray) and not part.numbers.flags.aligned:
            part = part._replace(
                numbers=part.numbers.copy("K")
            )  # It came over a network. Else each pass copies.
        return EncodedPart(bare, part, response.y, offset)

    stored = _responded(reader, scanned).map(encoded).keep()
    problem, rows = Problem.of_parts(stored, schema, intercept), scanned.response.rows
    return problem, scanned.response._replace(
        rows=rows._replace(X=X, parts=stored.map(lambda part: part.rows))
    )


def without_splitter(estimator: Any) -> Any:
    """For tasks to take along. `cv` may be a generator, which cannot be pickled, or list every row."""
    estimator = copy.copy(estimator)
    vars(estimator).update({"cv": None} if "cv" in vars(estimator) else {})
    return estimator


def _responded(reader: "ReadsRows", scanned: Scanned) -> Partitioned:
    """Each part's response and offset, under the classes and class weights of all rows."""
    (_, read, offsets, whole), reader = scanned, without_splitter(reader)
    shared: dict[str, Any] = {
        "classes": whole.classes,
        "class_weights": whole.rows.class_weights,
        "is_part": True,
    }
    return scanned.parts.map(
        unless_no_rows(lambda part: reader._read(part, read(part)._replace(**shared), offsets))
    )


def _check_kinds(rows: Rows, kinds: dict[Any, Kind]) -> None:
    for name, kind in kinds.items():
        if (
            rows.frame
            and (own := rows.frame.kind(name)) is not kind
            and not rows.frame.is_missing(name).all()
        ):
            raise ValueError(
                f"Column {name!r} holds {kind.value} in one part of the rows and {own.value} in another. "
                "Give it one type, as with astype."
            )


def _has_labels(reader: Any, y: Any) -> bool:
    if is_classifier(reader):
        return np.shape(y)[1:] in ((), (1,))
    family = reader._family() if hasattr(reader, "_family") else None
    is_text = isinstance(family, Binomial) and np.asarray(y).dtype.kind not in "iuf"
    return is_text or isinstance(family, Multinomial)
