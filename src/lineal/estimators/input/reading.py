"""From the arguments of an estimator's methods to checked and encoded rows."""

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lineal.estimators.parts import reading as reading_parts
from lineal.fitting.partitioning import NeedsAllRows
from lineal.fitting.placement import placed
from lineal.fitting.problem import Problem
from lineal.fitting.rows import Given, Rows, read_later_rows, read_training_rows
from lineal.losses.links import ComplementaryLogLog, Log
from lineal.losses.loss import Loss
from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted
from lineal.runtime.totals import warn_counted
from lineal.schema.encoded import by_column
from lineal.schema.offsets import Offsets
from lineal.schema.schema import Schema
from lineal.schema.survey import Learner
from lineal.sources.partitioned import Partitioned


class Response(NamedTuple):
    """y on the kept rows, its loss, and those rows with any class weights applied."""

    rows: Rows
    y: Array
    loss: Loss
    classes: Array | None = None
    is_column: bool = False  # One target, given as a matrix.
    label_dtype: Any = None  # Of a matrix of 0/1 labels.


class Training(NamedTuple):
    """Checked and encoded input. A member of a reduction has an `origin`: its rows of X, and their sides."""

    problem: Problem
    response: Response
    offsets: Offsets
    origin: Response | None = None


class ReadsRows:
    """A part of `LinearEstimator`, which has these attributes."""

    fit_intercept: bool
    device: Any = None
    missing: str
    formula: str | None
    weights: str | None
    frequency_weights: str | None
    model_: Any
    offsets_: Offsets
    _has_intercept: bool
    _penalty_options: Any

    def _response(self, y: Any, rows: Rows) -> Response:
        raise NotImplementedError

    @property
    def _weight_kind(self) -> str:
        return "precision" if self.frequency_weights is None else "frequency"

    def _given(self, X: Any, y: Any, sample_weight: Any, offset: Any, exposure: Any) -> Given:
        """An argument takes the place of the column that a parameter names."""
        if self.weights is not None and self.frequency_weights is not None:
            raise ValueError("Give weights or frequency_weights, not both.")
        column = self.frequency_weights if self.weights is None else self.weights
        return Given(
            X,
            y,
            column if sample_weight is None else sample_weight,
            getattr(self, "offset", None) if offset is None else offset,
            getattr(self, "exposure", None) if exposure is None else exposure,
        )

    def _require_y(self, rows: Rows) -> None:
        if rows.y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")

    def _read(self, given: Given, rows: Rows, offsets: Offsets) -> tuple[Response, Array | None]:
        """The response, and the known part of the linear predictor."""
        self._require_y(rows)
        response = self._response(rows.y, rows)
        if given.exposure is not None and response.loss.link not in (Log(), ComplementaryLogLog()):
            raise ValueError(
                "exposure multiplies a rate, so it needs link='log' or 'cloglog'. Pass an offset instead."
            )
        known = offsets.total(rows.table, rows.n_rows, given.offset, given.exposure, response.rows.kept)
        if known is not None and np.isinf(known).any():
            count = counted(int(np.isinf(known).sum()), "row")
            raise ValueError(f"exposure is zero in {count}, where nothing can happen. Drop those rows.")
        return response, known

    def _fits_intercept(self, rows: Rows) -> bool:
        return self.fit_intercept and (rows.formula is None or rows.formula.intercept)

    def _learner(self, rows: Rows, is_penalised: bool, is_part: bool = False) -> Learner[Schema]:
        exempt = self._penalty_options().exempt if is_penalised and rows.frame is not None else list
        return rows.learner(exempt, self._fits_intercept(rows), self.missing == "impute", is_part)

    def _prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        exposure: Any,
        is_penalised: bool,
        classes: Array | None = None,
        is_part: bool = False,
    ) -> Training:
        """Learn a schema from these rows. If more will follow (`is_part`), it has every declared level."""
        given = self._given(X, y, sample_weight, offset, exposure)
        learner = partial(self._learner, is_penalised=is_penalised, is_part=is_part)
        if isinstance(X, Partitioned):
            if self.device not in (None, "cpu"):
                raise NeedsAllRows("device=")
            scanned, schema = reading_parts.scan(self, given, classes, learner)
            intercept, offsets = self._fits_intercept(scanned.response.rows), scanned.offsets
            problem, response = reading_parts.encode(self, scanned, X, schema, "error", intercept)
        else:
            rows, offsets = read_training_rows(given, self.formula, self.missing)
            response, known = self._read(given, rows._replace(classes=classes, is_part=is_part), offsets)
            schema, encoded = response.rows.learn(learner(rows))
            encoded = placed(encoded, self.device)
            problem = Problem.of(
                response.rows, schema, encoded, response.y, known, self._fits_intercept(rows)
            )
        warn_of_dropped(response.rows)
        return Training(problem, response, offsets)

    def _training(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "error",
        shift: Array | None = None,
    ) -> Training:
        """These rows under the fitted schema and classes."""
        schema, given = self.model_.schema, self._given(X, y, sample_weight, offset, exposure)
        read = partial(read_later_rows, schema=schema, offsets=self.offsets_, missing=self.missing)
        if isinstance(X, Partitioned):
            scanned = reading_parts.scan_again(self, given, read)
            problem, response = reading_parts.encode(self, scanned, X, schema, unseen, self._has_intercept)
        else:
            rows = read(given)._replace(classes=getattr(self, "classes_", None))
            response, known = self._read(given, rows, self.offsets_)
            encoded = response.rows.encoded(schema, unseen)
            problem = Problem.of(
                response.rows, schema, encoded, response.y, known, self._has_intercept, shift
            )
        return Training(problem, response, self.offsets_)

    def _scored(
        self, X: Any, y: Any, sample_weight: Any, offset: Any = None, exposure: Any = None
    ) -> tuple[Rows, Any]:
        """The rows that count in a score, and y for all rows."""
        given = self._given(X, y, sample_weight, offset, exposure)
        rows = read_later_rows(given, self.model_.schema, self.offsets_, self.missing)
        if rows.y is None:
            raise ValueError("score needs y, unless the model has a formula with a response.")
        return rows, rows.y


def warn_of_dropped(rows: Rows) -> None:
    if rows.n_dropped:
        warn_counted(
            _left_out, {"dropped": rows.n_dropped, "all": rows.n_rows} | {(n,): c for n, c in rows.gaps}
        )


def _left_out(counts: Counter[Any]) -> str:
    gaps = [(key[0], count) for key, count in counts.items() if isinstance(key, tuple)]
    share = f"{counts['dropped']:,} of {counted(counts['all'], 'row')}"
    return f"Left out {share} for missing values in {by_column(gaps)}."
