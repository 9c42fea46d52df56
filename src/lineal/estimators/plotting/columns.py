"""The columns of X as a plot needs them: which matter most, their typical values, and rows made to order."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from lineal.estimators.plotting.subject import Subject
from lineal.inference.margins import column_uses
from lineal.plots.style import some_rows
from lineal.runtime.arrays import Array
from lineal.runtime.errors import UnseenLevelWarning, listing
from lineal.schema.arrays import as_matrix, is_sparse, per_row
from lineal.schema.columns import Kind
from lineal.schema.factors import label_totals, sorted_labels
from lineal.schema.frames import Frame, is_frame

_SAMPLE, _SAMPLE_CELLS = 20_000, 5_000_000
_MS_PER_DAY = 86_400_000


class Columns:
    """Read from a sample of the subject's rows."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.schema = subject, subject.model and subject.model.schema
        kept, X = subject.kept, subject.X
        width = 1 if is_sparse(X) or self.schema is None else self.schema.n_columns
        self.places = kept[some_rows(len(kept), int(np.clip(_SAMPLE_CELLS // (width or 1), 200, _SAMPLE)))]
        self.sample = subject.some_of_x(self.places)
        self.frame = Frame(self.sample) if is_frame(X) else None
        self.matrix: Any = as_matrix(self.sample) if self.frame is None else None
        self.levels = self.schema.levels if self.schema else {}
        if self.frame is not None:
            self.names = (
                self.schema.column_names if self.schema and self.schema.has_names else self.frame.names
            )
        else:
            self.names = (
                self.schema.column_names
                if self.schema
                else [f"x{j}" for j in range(as_matrix(self.sample).shape[1])]
            )

    def find(self, column: Any) -> Any:
        """By name or by position."""
        if column in self.names:
            return column
        if isinstance(column, int) and 0 <= column < len(self.names):
            return self.names[column]
        raise ValueError(f"The model does not use {column!r}, only {listing(self.names)}.")

    def kind(self, name: Any) -> Kind:
        return Kind.LABEL if name in self.levels else self.frame.kind(name) if self.frame else Kind.NUMBER

    def numbers(self, name: Any) -> Array:
        if self.frame is not None:
            return self.frame.column(name)
        column = self.matrix[:, [self.names.index(name)]]
        return (column.toarray() if is_sparse(column) else column)[:, 0].astype(np.float64)

    def labels(self, name: Any, limit: int) -> tuple[Array, int]:
        """The most common ones in their usual order, and how many there are in all."""
        assert self.frame is not None
        column, ranks = (
            self.frame.labelled(name),
            {each: n for n, each in enumerate(self.levels.get(name, ()))},
        )
        totals = label_totals(column, None)[:-1]
        present = [index for index in np.argsort(-totals, kind="stable").tolist() if totals[index]]
        known = [index for index in present if column.labels[index] in ranks] or present
        labels = [column.labels[index] for index in sorted_labels(column.labels, known[:limit])]
        labels.sort(key=lambda label: ranks.get(label, 0))
        return np.array(labels or [None], object), max(len(known), len(ranks))

    def typed(self, name: Any, values: Array) -> Array:
        """Days back to dates or durations."""
        unit = {Kind.DATE: "M8[ms]", Kind.DURATION: "m8[ms]"}.get(self.kind(name))
        return values if unit is None else np.rint(values * _MS_PER_DAY).astype(unit)

    @cached_property
    def design(self) -> Any:
        """A column per coefficient."""
        with warnings.catch_warnings(action="ignore", category=UnseenLevelWarning):  # It is only a sample.
            return self.subject.linear.schema.encode(self.sample).matrix()

    @cached_property
    def spreads(self) -> Array:
        if not is_sparse(self.design):
            return self.design.std(axis=0, dtype=np.float64)
        mean, square = (np.asarray(each.mean(axis=0)).ravel() for each in (self.design, self.design.power(2)))
        return np.sqrt(np.maximum(square - mean**2, 0))

    @cached_property
    def ranked(self) -> list[Any]:
        """The columns that the prediction depends on, by how far their terms move it."""
        if (model := self.subject.model) is None:
            return list(self.names)
        squares = np.atleast_2d(model.coef.T**2).mean(axis=0) * self.spreads**2
        sizes = np.array([squares[positions].sum() for positions in column_uses(model.schema)[0].values()])
        return [self.names[index] for index in np.argsort(-sizes, kind="stable") if sizes[index] > 0]

    def rows(self, changed: Mapping[Any, Array]) -> tuple[Any, dict[str, Any]]:
        """X with these columns and the others typical, and what `predict` needs beside it."""
        count, model = len(next(iter(changed.values()))), self.subject.model
        known: dict[str, Any] = {}
        if model is not None and model.offsets.exposure:
            known["exposure"] = np.ones(count)
        if model is not None and model.offsets.offset:
            source = model.offsets.offset if self.subject.offset is None else self.subject.offset
            values = (
                self.numbers(source)
                if isinstance(source, str)
                else per_row(source, self.subject.rows.n_rows, "offset")[self.places]
            )
            known["offset"] = np.full(count, _middle(values))
        if self.frame is not None:
            import pandas

            columns = {name: np.repeat(value, count) for name, value in self._typical.items()} | dict(changed)
            return pandas.DataFrame({name: self._native(name, each) for name, each in columns.items()}), known
        places, values = [self.names.index(name) for name in changed], np.column_stack(list(changed.values()))
        if is_sparse(self.matrix):  # The typical entry of a sparse matrix is zero.
            from scipy.sparse import csr_array

            where = np.repeat(np.arange(count), len(places)), np.tile(places, count)
            return csr_array((values.ravel(), where), (count, len(self.names))), known
        matrix = np.tile(_middle(self.matrix).astype(np.float64), (count, 1))
        matrix[:, places] = values
        return matrix, known

    @cached_property
    def _typical(self) -> dict[Any, Array]:
        term = self.subject.model and self.subject.model.offsets.term
        return {
            name: self.labels(name, 1)[0]
            if self.kind(name) is Kind.LABEL
            else _middle(self.numbers(name)[:, None])
            for name in [*self.names, *(term.columns if term else ())]
        }

    def _native(self, name: Any, values: Array) -> Any:
        return values.tolist() if values.dtype == object else self.typed(name, values)


def _middle(values: Any) -> Array:
    """A median that is one of the values, so that a formula is sure to take it."""
    ordered, counts = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    return np.take_along_axis(ordered, np.expand_dims(np.maximum(counts - 1, 0) // 2, 0), axis=0)[0]
