"""What the columns of X were in training, and how any X becomes numbers and codes accordingly."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import UnseenLevelWarning, counted, listing
from lineal.runtime.totals import warn_counted
from lineal.schema.arrays import as_matrix, check_shape
from lineal.schema.columns import Kind, Labelled
from lineal.schema.encoded import Encoded
from lineal.schema.factors import Factor, Tally, Unseen, sorted_labels
from lineal.schema.frames import Frame, is_frame
from lineal.schema.survey import Learner, Part, Question

if TYPE_CHECKING:
    from lineal.schema.formula.response import Response


class Term(NamedTuple):
    """Coefficients that are tested together. One term contains another if it has all its variables."""

    name: str
    variables: frozenset[str]
    positions: Array


class Schema(ABC):
    """Without a formula, each column of X is one term."""

    response: "Response | None" = None

    @property
    @abstractmethod
    def column_names(self) -> list[Any]:
        """Of the columns of X that the model uses."""

    @property
    def n_columns(self) -> int:
        return len(self.column_names)

    @property
    def has_names(self) -> bool:
        """Whether columns are found by name, and not by position."""
        return True

    @property
    def kinds(self) -> dict[Any, Kind]:
        return dict.fromkeys(self.column_names, Kind.NUMBER)

    @property
    def levels(self) -> dict[Any, tuple[Any, ...]]:
        """Of each column that is used as a factor."""
        return {}

    @property
    def stepped(self) -> set[Any]:
        """The columns of numbers that pass through a step, so that a prediction has no slope in them."""
        return set()

    @property
    def term_names(self) -> list[Any]:
        return self.column_names

    @property
    def terms(self) -> list[Term]:
        names = self.term_names
        ends = np.searchsorted(self.owners, np.arange(len(names) + 1))
        parts = zip(names, self._term_variables(), ends, ends[1:], strict=False)
        return [Term(str(name), variables, np.arange(start, stop)) for name, variables, start, stop in parts]

    def _term_variables(self) -> list[frozenset[str]]:
        return [frozenset([str(name)]) for name in self.term_names]

    @property
    def coefficient_names(self) -> list[str]:
        return [str(name) for name in self.column_names]

    @property
    def owners(self) -> Array:
        """For each coefficient, the number of its term."""
        return np.arange(self.n_columns)

    @abstractmethod
    def select(self, X: Any) -> Any:
        """X as a `Frame` that has our columns, or as a matrix of them. `encode` takes that too."""

    @abstractmethod
    def encode(self, X: Any, unseen: str = "warn", rows: Array | None = None) -> Encoded:
        """Only `rows`, if they are given."""

    def encode_training(self, part: Part) -> Encoded:
        """The rows that it was learned from, which need no checks."""
        return self.encode(part.frame)


@dataclass(frozen=True)
class ArraySchema(Schema):
    """Columns known by position."""

    width: int

    @property
    def n_columns(self) -> int:
        return self.width

    @property
    def has_names(self) -> bool:
        return False

    @property
    def column_names(self) -> list[Any]:
        return [f"x{index}" for index in range(self.width)]

    def select(self, X: Any) -> Any:
        matrix = as_matrix((frame := Frame.of(X)).numbers(frame.names) if is_frame(X) else X)
        if matrix.shape[1] != self.width:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but lineal is expecting {self.width} features as input."
            )
        return matrix

    def encode(self, X: Any, unseen: str = "warn", rows: Array | None = None) -> Encoded:
        return Encoded(self.select(X) if rows is None else self.select(X)[rows])


class Numeric(NamedTuple):
    name: Any
    kind: Kind


@dataclass(frozen=True)
class FrameSchema(Schema):
    """Columns known by name. Coefficients follow the frame's order, with a factor's levels in its place."""

    columns: tuple[Numeric | Factor, ...]

    @property
    def column_names(self) -> list[Any]:
        return [column.name for column in self.columns]

    @property
    def coefficient_names(self) -> list[str]:
        return [
            name
            for column in self.columns
            for name in (column.coefficient_names if isinstance(column, Factor) else [str(column.name)])
        ]

    @cached_property
    def owners(self) -> Array:
        widths = [column.width if isinstance(column, Factor) else 1 for column in self.columns]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def factors(self) -> list[Factor]:
        return [column for column in self.columns if isinstance(column, Factor)]

    @property
    def kinds(self) -> dict[Any, Kind]:
        return {each.name: Kind.LABEL if isinstance(each, Factor) else each.kind for each in self.columns}

    @property
    def levels(self) -> dict[Any, tuple[Any, ...]]:
        return {factor.name: factor.levels for factor in self.factors}

    def select(self, X: Any) -> Any:
        if is_frame(X):
            return Frame.of(X).requiring(self.column_names)
        if self.factors:
            names = listing([factor.name for factor in self.factors])
            raise ValueError(
                f"The model was fitted on a data frame with the factors {names}, so X must be one too."
            )
        return ArraySchema(self.n_columns).select(X)

    def encode(self, X: Any, unseen: str = "warn", rows: Array | None = None) -> Encoded:
        if not isinstance(selected := self.select(X), Frame):
            return ArraySchema(self.n_columns).encode(selected, unseen, rows)
        frame = selected.take(rows)
        for column in self.columns:
            if isinstance(column, Numeric):
                check_kind(frame, *column)
        names = [factor.name for factor in self.factors]
        labels = frame.for_each(frame.labelled, names, names)
        encoded = self._assemble(frame, labels)
        parts = zip(self.factors, labels, encoded.factors, strict=True)
        found = [factor.count_unseen(column, codes.lookup) for factor, column, codes in parts]
        report_unseen(found, unseen)
        return encoded

    def encode_training(self, part: Part) -> Encoded:
        return self._assemble(part.frame, [_labelled(factor.name, part) for factor in self.factors])

    def _assemble(self, frame: Frame, labels: list[Labelled]) -> Encoded:
        numbers = frame.numbers([column.name for column in self.columns if isinstance(column, Numeric)])
        if not self.factors:
            return Encoded(numbers)
        firsts = np.searchsorted(self.owners, np.arange(self.n_columns))
        is_factor = np.array([isinstance(column, Factor) for column in self.columns])
        parts = zip(self.factors, labels, firsts[is_factor], strict=True)
        return Encoded(
            numbers, firsts[~is_factor], [factor.encode(column, first) for factor, column, first in parts]
        )


def check_kind(frame: Frame, name: Any, expected: Kind) -> None:
    if (kind := frame.kind(name)) is not expected and not frame.is_missing(name).all():
        raise ValueError(
            f"Column {listing([name])} held {expected.value} in training, but holds {kind.value} now."
        )


def report_unseen(found: list[Unseen], unseen: str) -> None:
    counts = {key: count for each in found for key, count in each.items()}
    if counts and unseen == "error":
        raise ValueError(_describe_unseen(counts))
    if counts and unseen != "expected":  # In a fold they are.
        warn_counted(_with_remedy, counts, UnseenLevelWarning)


def _describe_unseen(counts: Unseen) -> str:
    places: dict[tuple[str, Any], dict[Any, int]] = {}
    for (kind, name, label), count in counts.items():
        places.setdefault((kind, name), {})[label] = count
    faults = []
    for (kind, name), rows in places.items():
        labels = list(rows)
        shown = listing([labels[at] for at in sorted_labels(labels, range(len(labels)))])
        what = shown if kind == "column" else "new combinations"
        faults.append(f"{kind} {name!r} has {what} in {counted(sum(rows.values()), 'row')}")
    return f"X has levels unseen in training: {'; '.join(faults)}."


def _with_remedy(counts: Unseen) -> str:
    return f"{_describe_unseen(counts)} They get their column's average effect."


def learn_frame(
    frame: Frame,
    columns: list[Any],
    unpenalised: Callable[[list[Any]], list[Any]],
    intercept: bool,
    declared: bool = False,
) -> Learner[FrameSchema]:
    """`frame` shows the columns' kinds.

    An unpenalised factor has a reference level, unless it has to stand in for the intercept.
    """
    kinds = {name: frame.kind(name) for name in columns}
    check_shape((frame.n_rows, len(kinds)))
    with_reference = set(unpenalised(list(kinds)))
    names = [name for name, kind in kinds.items() if kind is Kind.LABEL]
    tallies = (yield [Question([name], partial(tally_of, name)) for name in names]) if names else []
    factors = {
        name: Factor.learn(name, tally, name in with_reference, declared)
        for name, tally in zip(names, tallies, strict=True)
    }
    if not intercept and (first := next((factor for factor in factors.values() if factor.reference), None)):
        factors[first.name] = replace(first, reference=False)
    return FrameSchema(tuple(factors.get(name) or Numeric(name, kind) for name, kind in kinds.items()))


def tally_of(name: Any, part: Part) -> Tally:
    return Tally.of(_labelled(name, part), part.weights)


def _labelled(name: Any, part: Part) -> Labelled:
    return part.once(("labels", name), lambda: part.frame.labelled(name))
