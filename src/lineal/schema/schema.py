"""What the columns of X were in training, and how any X becomes numbers and codes accordingly."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import UnseenLevelWarning, listing, warn
from lineal.runtime.threads import parallel_map
from lineal.schema.arrays import as_matrix, check_shape
from lineal.schema.encoded import Encoded
from lineal.schema.factors import Factor
from lineal.schema.frames import Frame, Kind, Labelled, is_frame

_PARALLEL_ROWS = 20_000


class Schema(ABC):
    @property
    @abstractmethod
    def column_names(self) -> list[Any]:
        """Of the columns of X that the model uses."""

    @property
    def coefficient_names(self) -> list[str]:
        return [str(name) for name in self.column_names]

    @property
    def owners(self) -> Array:
        """For each coefficient, the number of its column."""
        return np.arange(self.n_columns)

    @property
    def n_columns(self) -> int:
        return len(self.column_names)

    @abstractmethod
    def encode(self, X: Any, unseen: str = "warn") -> Encoded: ...


@dataclass(frozen=True)
class ArraySchema(Schema):
    """Columns known by position."""

    width: int

    @property
    def n_columns(self) -> int:
        return self.width

    @property
    def column_names(self) -> list[Any]:
        return [f"x{index}" for index in range(self.width)]

    def encode(self, X: Any, unseen: str = "warn") -> Encoded:
        matrix = as_matrix((frame := Frame(X)).numbers(frame.names) if is_frame(X) else X)
        if matrix.shape[1] != self.width:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but lineal is expecting {self.width} features as input."
            )
        return Encoded(matrix)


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
    def owners(self) -> Array:  # type: ignore[override]
        widths = [column.width if isinstance(column, Factor) else 1 for column in self.columns]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def factors(self) -> list[Factor]:
        return [column for column in self.columns if isinstance(column, Factor)]

    def encode(self, X: Any, unseen: str = "warn") -> Encoded:
        if not is_frame(X):
            if self.factors:
                names = listing([factor.name for factor in self.factors])
                raise ValueError(
                    f"The model was fitted on a data frame with the factors {names}, so X must be one too."
                )
            return ArraySchema(self.n_columns).encode(X)
        frame = Frame(X)
        check_shape((frame.n_rows, len(frame.names) or 1))
        present = set(frame.names)
        if absent := [name for name in self.column_names if name not in present]:
            raise ValueError(f"X lacks columns that the model was fitted on: {listing(absent)}.")
        for column in self.columns:
            if isinstance(column, Numeric) and (kind := frame.kind(column.name)) is not column.kind:
                raise ValueError(
                    f"Column {listing([column.name])} held {column.kind.value} in training, "
                    f"but holds {kind.value} now. Convert it."
                )
        labels = [frame.labelled(factor.name) for factor in self.factors]
        encoded = self.assemble(frame, labels)
        parts = zip(self.factors, labels, encoded.factors, strict=True)
        report_unseen(
            [found for factor, *column in parts if (found := factor.describe_unseen(*column))], unseen
        )
        return encoded

    def assemble(self, frame: Frame, labels: list[Labelled]) -> Encoded:
        numbers = frame.numbers([column.name for column in self.columns if isinstance(column, Numeric)])
        if not self.factors:
            return Encoded(numbers)
        firsts = np.searchsorted(self.owners, np.arange(self.n_columns))
        is_factor = np.array([isinstance(column, Factor) for column in self.columns])
        parts = zip(self.factors, labels, firsts[is_factor], strict=True)
        return Encoded(
            numbers, firsts[~is_factor], [factor.encode(column, first) for factor, column, first in parts]
        )


def report_unseen(descriptions: list[str], unseen: str) -> None:
    if descriptions:
        message = f"X has levels unseen in training: {'; '.join(descriptions)}."
        if unseen == "error":
            raise ValueError(message)
        warn(f"{message} They get their column's average effect.", UnseenLevelWarning)


def learn_frame(
    frame: Frame,
    weights: Array | None,
    unpenalised: Callable[[list[Any]], list[Any]],
    intercept: bool,
    exclude: Collection[Any] = (),
    declared: bool = False,
) -> tuple[FrameSchema, Encoded]:
    """An unpenalised factor has a reference level, unless it has to stand in for the intercept."""
    kinds = {name: frame.kind(name) for name in frame.names if name not in exclude}
    check_shape((frame.n_rows, len(kinds)))
    with_reference = set(unpenalised(list(kinds)))

    def learn(name: Any) -> tuple[Factor, Labelled]:
        column = frame.labelled(name)
        return Factor.learn(name, column, weights, name in with_reference, declared), column

    names = [name for name, kind in kinds.items() if kind is Kind.LABEL]
    learned = parallel_map(learn, names) if frame.n_rows > _PARALLEL_ROWS else [learn(name) for name in names]
    factors = {factor.name: factor for factor, _ in learned}
    if not intercept and (first := next((factor for factor in factors.values() if factor.reference), None)):
        factors[first.name] = replace(first, reference=False)
    schema = FrameSchema(tuple(factors.get(name) or Numeric(name, kind) for name, kind in kinds.items()))
    return schema, schema.assemble(frame, [column for _, column in learned])
