"""Which rows and columns of the user's data take part in a fit, and in what role."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.arrays import as_matrix, as_weights, check_shape, per_row
from lineal.schema.encoded import Encoded, by_column
from lineal.schema.formula.learning import learn_formula
from lineal.schema.formula.parser import Formula, parse
from lineal.schema.formula.response import Response
from lineal.schema.frames import Frame, as_frame, is_frame
from lineal.schema.missing import any_of, check_complete, find_gaps
from lineal.schema.offsets import Offsets, named_column
from lineal.schema.schema import ArraySchema, Schema, learn_frame
from lineal.schema.survey import Learner, Part, learn


class Given(NamedTuple):
    """The arguments of `fit`. The last three may name columns of X."""

    X: Any
    y: Any
    weights: Any = None
    offset: Any = None
    exposure: Any = None


class NoRowsError(ValueError):
    """Not one row counts. That is no fault in a single part of the rows."""

    n_dropped = 0
    gaps: tuple[tuple[Any, int], ...] = ()


def unless_no_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part may have no row that counts."""

    def tolerant(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except NoRowsError:
            return None

    return tolerant


class Rows(NamedTuple):
    """X as given, and which of its rows take part: the complete ones whose weight is not zero."""

    X: Any
    n_rows: int
    kept: Array | None
    weights: Array | None  # Of the kept rows.
    y: Any = None  # Of all rows, as given or as the formula computes it.
    frame: Frame | None = None
    columns: list[Any] | None = None  # Those of the frame that are predictors.
    formula: Formula | None = None
    n_dropped: int = 0
    gaps: tuple[tuple[Any, int], ...] = ()  # How many rows each column caused to be dropped.
    classes: Array | None = None  # If they are known beforehand.
    is_part: bool = False  # Whether the model rests on other rows too, so that y may be constant here.
    class_weights: Array | None = None  # By class, once they are worked out.
    parts: Any = None  # If X is `Partitioned`: the `Rows` of each part, without X and y.

    @classmethod
    def of(cls, X: Any, sample_weight: Any = None) -> "Rows":
        frame = Frame.of(X) if is_frame(X) else None
        X = as_matrix(X) if frame is None else frame.native
        check_shape(X.shape)
        rows = cls(X, X.shape[0], None, None, None, frame, frame.names if frame else None)
        return rows.reweighted(as_weights(sample_weight, rows.n_rows))

    @property
    def table(self) -> Any:
        """The frame if there is one, and else the matrix."""
        return self.frame or self.X

    def reweighted(self, weights: Array | None) -> "Rows":
        """With new weights for the kept rows."""
        if weights is None and self.weights is None:
            return self
        if weights is None or weights.all():
            return self._replace(weights=weights)
        if not len(kept := np.flatnonzero(weights)):
            raise NoRowsError("Every class weight of these rows is zero, so there are none to fit.")
        return self._replace(kept=kept if self.kept is None else self.kept[kept], weights=weights[kept])

    def places(self) -> Array:
        """Of the kept rows."""
        return np.arange(self.n_rows) if self.kept is None else self.kept

    def take(self, places: Array) -> "Rows":
        """Some of the kept rows, by their places among those."""
        weights = None if self.weights is None else self.weights[places]
        return self._replace(kept=self.places()[places], weights=weights)

    def spread(self, values: Array) -> Array:
        """From the kept rows to all, with zero for the others."""
        if self.kept is None:
            return values
        result = np.zeros((self.n_rows, *values.shape[1:]), values.dtype)
        result[self.kept] = values
        return result

    def encoded(self, schema: Schema, unseen: str) -> Encoded:
        """The kept rows of a frame, or all of a matrix, which is then not copied."""
        return schema.encode(self.table, unseen, None if self.frame is None else self.kept)

    def part(self) -> Part:
        assert self.frame is not None
        return Part(self.frame.take(self.kept), self.weights)

    def learner(
        self, unpenalised: Callable[[list[Any]], list[Any]], intercept: bool, imputes: bool, declared: bool
    ) -> Learner[Schema]:
        """Of a schema for rows with these columns."""
        if self.frame is None:
            return ArraySchema(self.X.shape[1])
        columns = self.columns or []
        if self.formula is None and not imputes:
            return (yield from learn_frame(self.frame, columns, unpenalised, intercept, declared))
        formula = self.formula or Formula.of_columns(columns)
        return (yield from learn_formula(formula, self.frame, unpenalised, intercept, imputes, declared))

    def learn(self, learner: Learner[Schema]) -> tuple[Schema, Encoded]:
        """From these rows alone."""
        if self.frame is None:
            return learn(learner, list), Encoded(self.X)
        part = self.part()
        schema = learn(learner, part.answer)
        return schema, schema.encode_training(part)


def read_training_rows(given: Given, formula: str | Formula | None, missing: str) -> tuple[Rows, Offsets]:
    rows, offsets = Rows.of(given.X), Offsets.of(given.offset, given.exposure)
    if rows.frame is None and formula is not None:
        raise ValueError("With a formula, X must be a data frame.")
    if rows.frame is None and missing == "impute":
        frame = as_frame(rows.X)
        rows = rows._replace(frame=frame, columns=frame.names)
    response = None
    if (table := rows.frame) is not None:
        reserved = {each for each in given[2:] if isinstance(each, str)}
        if formula is None:
            rows = rows._replace(columns=[name for name in table.names if name not in reserved])
        else:
            parsed = parse(formula, table, reserved) if isinstance(formula, str) else formula
            rows = rows._replace(columns=parsed.columns, formula=parsed)
            response, offsets = parsed.response, offsets._replace(term=parsed.offset)
    return _completed(rows, given, response, offsets, missing), offsets


def read_later_rows(given: Given, schema: Schema, offsets: Offsets, missing: str) -> Rows:
    """For a model that is already fitted."""
    rows, selected = Rows.of(given.X), schema.select(given.X)
    if isinstance(selected, Frame):
        rows = rows._replace(frame=selected, columns=schema.column_names)
    return _completed(rows._replace(is_part=True), given, schema.response, offsets, missing)


def _completed(rows: Rows, given: Given, response: Response | None, offsets: Offsets, missing: str) -> Rows:
    """With the weights and y, and without the incomplete rows."""
    weights, weights_name = given.weights, "sample_weight"
    if isinstance(weights, str):
        weights, weights_name = (
            named_column(rows.table, weights, "weights"),
            f"The weights column {weights!r}",
        )
    names = list(rows.columns or []) if missing != "impute" else []
    if rows.frame is not None and response is not None and given.y is None:
        names = [*response.expression.columns, *names]
        rows.frame.requiring(names)
    if missing != "error":
        names += offsets.columns_with(given.offset, given.exposure)
        others = dict(zip(("y", "sample_weight", "offset", "exposure"), given[1:], strict=True))
        names += [given.weights] if isinstance(given.weights, str) else []
        if gaps := find_gaps(rows.table, names, others, rows.n_rows):
            weights = None if weights is None else per_row(weights, rows.n_rows, weights_name)
            rows = _without(rows, gaps, weights)
            weights = weights if weights is None or rows.kept is None else weights[rows.kept]
    if weights is not None and not per_row(weights, rows.n_rows - rows.n_dropped, weights_name).any():
        raise _no_rows("Every sample weight is zero, so there are no rows to fit.", rows.n_dropped, rows.gaps)
    rows = rows.reweighted(as_weights(weights, rows.n_rows - rows.n_dropped, weights_name))
    if missing == "error" and rows.frame is not None and (rows.formula or response):
        check_complete(rows.frame.take(rows.kept), names)  # Else the first pass of the fit finds them.
    return rows._replace(y=_response_values(rows, given.y, response))


def _without(rows: Rows, gaps: dict[Any, Array], weights: Array | None) -> Rows:
    if weights is not None:  # A row of weight zero is absent already, and is not counted as dropped.
        gaps = {name: is_missing & (weights != 0) for name, is_missing in gaps.items()}
    counts = tuple((name, count) for name, each in gaps.items() if (count := int(each.sum())))
    kept = np.flatnonzero(~any_of(gaps.values(), rows.n_rows))
    if not len(kept):
        message = (
            f"No row is complete: values are missing in {by_column(counts)}. "
            "Leave such columns out, or pass missing='impute'."
        )
        raise _no_rows(message, rows.n_rows, counts)
    return rows._replace(kept=kept, n_dropped=rows.n_rows - len(kept), gaps=counts) if counts else rows


def _no_rows(message: str, n_dropped: int, gaps: tuple[tuple[Any, int], ...]) -> NoRowsError:
    error = NoRowsError(message)
    error.n_dropped, error.gaps = n_dropped, gaps
    return error


def _response_values(rows: Rows, y: Any, response: Response | None) -> Any:
    if response is None or rows.frame is None:
        return y
    kept = slice(None) if rows.kept is None else rows.kept
    if y is None:
        return response.read(rows.frame, kept)
    if response.is_transformed and not response.expression.is_condition:
        # Taking y on trust could fit, or score, on another scale than the formula says. It may be shuffled.
        own = response.read(rows.frame.requiring(response.expression.columns))[kept]
        if not np.allclose(np.sort(own), np.sort(per_row(y, rows.n_rows, "y")[kept]), atol=1e-6 * own.std()):
            raise ValueError(f"y must be {listing([response.name])}, as in the formula, or None.")
    return y
