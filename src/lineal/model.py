"""A fitted model: a schema, coefficients and a link. It predicts with NumPy alone."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lineal.losses.links import IDENTITY, OWN_LINKS, Link, Logit
from lineal.runtime.arrays import Array
from lineal.runtime.devices import beside, is_foreign, namespace, to_host
from lineal.runtime.errors import counted
from lineal.runtime.memory import check_memory
from lineal.runtime.threads import own_threads, parallel_map, spans
from lineal.runtime.totals import warn_counted
from lineal.schema.arrays import is_sparse
from lineal.schema.columns import Kind
from lineal.schema.encoded import Encoded
from lineal.schema.frames import Frame
from lineal.schema.missing import any_of, find_gaps
from lineal.schema.offsets import Offsets
from lineal.schema.products import LEAST_PIECE, piece_size, product_by_span, ready_matrix
from lineal.schema.schema import Schema

Step = Callable[[Array], Array]

_FEW_OUTPUTS = 32  # Up to here, NumPy is faster across the outputs if each of them is contiguous.


class NewRows(NamedTuple):
    """The complete rows of some X. `rows` are their places, or None if that is all of them."""

    encoded: Encoded
    offset: Array | None
    rows: Array | None
    n_rows: int

    def spread(self, values: Array) -> Array:
        """From the complete rows to all, with NaN for the others."""
        if self.rows is None:
            return values
        result = np.full((self.n_rows, *values.shape[1:]), np.nan)
        result[self.rows] = values
        return result


class LinearModel(NamedTuple):
    """`coef` has one row per coefficient of the schema, and a column per output if there are several."""

    schema: Schema
    coef: Array
    intercept: Array | float
    link: Link = IDENTITY
    offsets: Offsets = Offsets()
    unseen: str = "warn"
    missing: str = "error"

    def column_types(self) -> dict[str, Any]:
        """What each column that it reads held in training: the name of a kind, or a tuple of levels."""
        types: dict[str, Any] = dict.fromkeys(self.offsets.columns, Kind.NUMBER.value)
        for name in self.schema.column_names:
            kind = self.schema.kinds.get(name, Kind.NUMBER)
            levels = tuple(level for level in self.schema.levels.get(name, ()) if level is not None)
            types[str(name)] = levels if kind is Kind.LABEL else kind.value
        return types

    def linear_predictor(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        return self.apply(X, _unchanged, offset, exposure)

    def mean(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        new = self._read_for_product(X, offset, exposure)
        mean = self.evaluate(new, self.link.inverse)
        xp = namespace(mean)
        if self.link != IDENTITY and (count := int(xp.count_nonzero(~xp.isfinite(mean)))):
            warn_counted(_describe_outside, {"rows": count})
        return new.spread(mean)

    def probabilities(self, X: Any, offset: Any = None) -> Array:
        """A column per class. A single output is the evidence for the second of two."""
        return self.apply(X, self.link.inverse if self.coef.ndim == 2 else self._both_sides, offset)

    def labels(self, X: Any, classes: Array, offset: Any = None) -> Array:
        """The class of the highest output, or the one of two that a single output favours."""
        return labels_at(classes, self.apply(X, _highest if self.coef.ndim == 2 else self._side, offset))

    def apply(self, X: Any, step: Step, offset: Any = None, exposure: Any = None) -> Array:
        """`step` of the linear predictor, with NaN for incomplete rows. It must treat each row by itself."""
        new = self._read_for_product(X, offset, exposure)
        return new.spread(self.evaluate(new, step))

    def read(self, X: Any, offset: Any = None, exposure: Any = None) -> NewRows:
        selected, rows = self.schema.select(X), None
        n_rows = selected.n_rows if isinstance(selected, Frame) else selected.shape[0]
        if self.missing != "error":
            names = self.offsets.columns_with(offset, exposure)
            names += self.schema.column_names if self.missing == "drop" else []
            if gaps := find_gaps(selected, names, {"offset": offset, "exposure": exposure}, n_rows):
                rows = np.flatnonzero(~any_of(gaps.values(), n_rows))
                if not len(rows):
                    return NewRows(Encoded(np.empty((0, len(self.coef)))), None, rows, n_rows)
        encoded = self.schema.encode(selected, self.unseen, rows)
        known = self.offsets.total(
            selected if isinstance(selected, Frame) else X, n_rows, offset, exposure, rows
        )
        return NewRows(encoded, known, rows, n_rows)

    def evaluate(self, new: NewRows, step: Step | None = None) -> Array:
        """On the complete rows. Many go to all cores, in pieces that stay in cache until `step` is done."""
        encoded, step, n_rows = new.encoded, step or _unchanged, new.encoded.n_rows
        if getattr(encoded.numbers, "answers_there", False) and self._is_portable(step, new):
            return self._on_device(new, step)
        if n_rows <= LEAST_PIECE or n_rows <= (size := piece_size(encoded, self.coef)):
            with np.errstate(all="ignore"):
                return np.ascontiguousarray(step(self._completed(encoded.times(self.coef), new)))

        def piece(start: int, stop: int) -> Array:
            return step(self._completed(product(start, stop), new, slice(start, stop)))

        def fill(span: tuple[int, int]) -> None:
            result[slice(*span)] = piece(*span)

        with own_threads():
            product = product_by_span(encoded, self.coef)
            first = piece(0, 2)
            check_memory(n_rows * first[0].nbytes, f"The answers for {n_rows:,} rows", "Predict in parts.")
            result = np.empty((n_rows, *first.shape[1:]), first.dtype)
            parallel_map(fill, spans(n_rows, size))
        return result

    def _is_portable(self, step: Step, new: NewRows) -> bool:
        """A user's link, and the decoders of reductions, are NumPy's."""
        own = _unchanged, _highest, self._side, self._both_sides, self.link.inverse
        return step in own and type(self.link) in OWN_LINKS and new.rows is None

    def _on_device(self, new: NewRows, step: Step) -> Any:
        numbers = new.encoded.numbers
        floats = numbers.device.floats
        with numbers.device.current():
            eta = numbers.times(floats(self.coef))
            if not math.isfinite(float(numbers.device.xp.sum(eta))):
                new.encoded.check_finite(self.schema.coefficient_names)
            eta += floats(np.asarray(self.intercept))
            if new.offset is not None:
                eta += floats(new.offset if eta.ndim == 1 else new.offset[:, None])
            return step(eta)

    def _read_for_product(self, X: Any, offset: Any, exposure: Any) -> NewRows:
        matrix = ready_matrix(self.schema, X, self.coef.ndim == 1) if self.missing == "error" else None
        if matrix is None:
            return self.read(X, offset, exposure)
        n_rows = matrix.shape[0]
        return NewRows(Encoded(matrix), self.offsets.total(X, n_rows, offset, exposure), None, n_rows)

    def _completed(self, product: Array, new: NewRows, rows: slice = slice(None)) -> Array:
        """From the product with the slopes to the linear predictor."""
        eta = np.asfortranarray(product) if product.shape[-1] <= _FEW_OUTPUTS else product
        if not math.isfinite((eta if eta.ndim == 1 else eta[:, 0]).sum()):
            numbers = new.encoded.numbers
            by_row = new.encoded._replace(numbers=numbers.tocsr() if is_sparse(numbers) else numbers)
            by_row.check_finite(self.schema.coefficient_names)
        eta += self.intercept
        if new.offset is not None:
            eta += new.offset[rows] if eta.ndim == 1 else new.offset[rows, None]
        return eta

    def _side(self, eta: Array) -> Array:
        is_second = eta > 0 if self.link in (Logit(), IDENTITY) else self.link.inverse(eta) > 0.5
        return is_second if is_foreign(is_second) else is_second.view(np.uint8)

    def _both_sides(self, eta: Array) -> Array:
        if is_foreign(eta):
            return namespace(eta).stack([self.link.complement(eta), self.link.inverse(eta)], axis=1)
        sides = np.empty((len(eta), 2))
        if isinstance(self.link, Logit):  # One exponential serves both.
            against = np.exp(np.minimum(-eta, 709))
            total = 1 + against
            np.divide(against, total, out=sides[:, 0])
            np.reciprocal(total, out=sides[:, 1])
        else:
            sides[:, 0], sides[:, 1] = self.link.complement(eta), self.link.inverse(eta)
        return sides


def labels_at(classes: Array, places: Array) -> Array:
    """`classes[places]`, but null where `places` are NaN: NaN among numbers, and else None."""
    if is_foreign(places):
        xp = namespace(places)
        places = xp.astype(places, xp.int64)
        is_movable = classes.dtype.kind in "fib" or classes.dtype == np.uint8
        return xp.take(beside(places, classes), places) if is_movable else classes.take(to_host(places))
    if places.dtype.kind != "f":
        return classes.take(places)
    return choose_labels(classes, np.nan_to_num(places).astype(np.intp), places)


def choose_labels(classes: Array, places: Array, scores: Array) -> Array:
    """`classes[places]`, but null where `scores` are NaN."""
    labels, is_null = classes[places], np.isnan(scores if scores.ndim == 1 else scores[:, 0])
    if not is_null.any():
        return labels
    is_exact = classes.dtype.kind in "fiu" and np.abs(classes).max() <= 2**53
    return (
        np.where(is_null, np.nan, labels)
        if is_exact
        else np.where(is_null, np.array(None), labels.astype(object))
    )


def _describe_outside(counts: dict[str, int]) -> str:
    rows = counted(counts["rows"], "row")
    return f"The linear predictor of {rows} is outside the link's domain, giving NaN or infinity."


def _unchanged(eta: Array) -> Array:
    return eta


def _highest(eta: Array) -> Array:
    """`argmax` of each row. Among few outputs, NumPy's own spends its time on starting each row."""
    count = eta.shape[1]
    if count > _FEW_OUTPUTS or is_foreign(eta) or len(eta) < LEAST_PIECE:
        return namespace(eta).argmax(eta, axis=1)
    is_not_below = ~(eta < eta.max(axis=1, keepdims=True))
    return count - (is_not_below * np.arange(count, 0, -1, dtype=np.uint8)).max(axis=1)
