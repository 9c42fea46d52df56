"""A problem: the user's data as a source of rows, and the way back to the user's coefficients."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lineal.design.base import SHIFT_SAMPLE, Design, rough_shift, typical_rows
from lineal.design.dense import Dense
from lineal.design.device import DeviceDense, DeviceDesign, DeviceTable
from lineal.design.table import Table
from lineal.fitting.partitioning import joined
from lineal.fitting.rows import Rows
from lineal.runtime.arrays import Array
from lineal.runtime.device_matrix import DeviceMatrix
from lineal.runtime.errors import NonFiniteError, SwampedError, listing
from lineal.schema.arrays import is_sparse
from lineal.schema.encoded import Encoded
from lineal.schema.schema import Schema
from lineal.sources.device import DeviceSource
from lineal.sources.memory import MemorySource
from lineal.sources.parted import PartedSource
from lineal.sources.partitioned import Partitioned


class EncodedPart(NamedTuple):
    """What is kept of one part of the rows: the arguments of `Problem.of` that differ between parts."""

    rows: Rows
    encoded: Encoded
    y: Array
    offset: Array | None


@dataclass(frozen=True)
class Problem:
    """`order` gives, for each column of the design but the constant, its place in the schema.

    If the rows come in `parts`, each is a problem of its own, which holds `encoded` and `kept`.
    """

    schema: Schema
    encoded: Any
    source: Any
    order: Array | slice
    kept: Array | None
    parts: Partitioned | None = None

    @classmethod
    def of(
        cls,
        rows: Rows,
        schema: Any,
        encoded: Encoded,
        y: Array,
        offset: Array | None = None,
        intercept: bool = True,
        shift: Array | None = None,
    ) -> "Problem":
        """`y` and `offset` hold the kept rows. `encoded` holds those, or all."""
        kept = rows.kept if encoded.n_rows > len(y) else None
        if shift is None:
            width = encoded.numbers.shape[1] + 1
            shift = _shift(encoded.numbers, _typical(rows, encoded, y)) if intercept else np.zeros(width)
        design, order = _design(encoded, shift[-encoded.numbers.shape[1] - 1 :], float(intercept))
        source = DeviceSource if isinstance(design, DeviceDesign) else MemorySource
        return cls(schema, encoded, source(design, y, rows.weights, offset, kept), order, kept)

    @classmethod
    def of_parts(cls, stored: Partitioned, schema: Schema, intercept: bool) -> "Problem":
        count = min(SHIFT_SAMPLE, -(-4 * SHIFT_SAMPLE // stored.count))

        def describe(part: EncodedPart) -> tuple[int, float, Any]:
            size, weights = len(part.y), part.rows.weights
            sample = part.encoded.numbers[_typical(*part[:3], count)]
            return size, size if weights is None else weights.sum(), sample

        facts = stored.gather(describe)
        present = [each for each in facts if each is not None]
        typical = joined([sample for _, _, sample in present])
        shares = np.concatenate(
            [np.full(rows.shape[0], weight / rows.shape[0]) for _, weight, rows in present]
        )
        shift = _shift(typical, typical_rows(len(shares), shares)) if intercept else None

        def problem(part: EncodedPart) -> "Problem":
            return cls.of(part.rows, None, part.encoded, part.y, part.offset, intercept, shift)

        def few(part: "Problem") -> tuple[MemorySource, Array | slice]:
            return part.source.take(np.arange(min(part.source.n_rows, SHIFT_SAMPLE)), copy=True), part.order

        problems = stored.map(problem)
        ((like, order),) = problems.only([int(np.argmax([each is not None for each in facts]))]).gather(few)
        sources = problems.map(lambda part: part.source)
        sources.sizes = [each[0] if each else 0 for each in facts]
        source = PartedSource(sources, like, float(sum(weight for _, weight, _ in present)))
        return cls(schema, None, source, order, None, problems)

    def sum(self, task: Callable[["Problem"], Sequence[Any]]) -> list[Any]:
        """As `Source.reduce`, for a task that needs the encoded rows."""
        return list(task(self)) if self.parts is None else self.parts.sum(task)

    def check_finite(self, is_suspect: bool = False) -> None:
        schema = self.schema

        def task(part: Problem) -> tuple[()]:
            if is_suspect or not np.isfinite(part.encoded.numbers.sum()):
                part.encoded.check_finite(schema.coefficient_names, part.kept)
            return ()

        self.sum(task)

    def to_user(self, coef: Array) -> tuple[Array, Array]:
        """The slopes and the intercepts, from the design's coefficients. Columns are outputs."""
        design = self.source.design
        return self.in_user_order(coef), design.constant * coef[-1] - np.dot(design.shift, coef)

    def from_user(self, slopes: Array, intercept: Array) -> Array:
        design = self.source.design
        coef = np.concatenate([slopes[self.order], np.zeros((1, slopes.shape[1]))])
        coef[-1] = design.constant * intercept + np.dot(design.shift, coef)
        return coef

    def in_user_order(self, values: Array) -> Array:
        """Anything with a row per column of the design, less the constant's row."""
        reordered = np.empty_like(values[:-1])
        reordered[self.order] = values[:-1]
        return reordered

    def names(self, is_chosen: Array) -> list[str]:
        """Of the chosen columns of the design."""
        (positions,) = self.in_user_order(is_chosen).nonzero()
        names = self.schema.coefficient_names if len(positions) else []
        return [names[position] for position in positions]

    @contextmanager
    def naming_bad_values(self) -> Iterator[None]:
        """X is not scanned beforehand: the first pass of a fit shows whether anything is wrong with it."""
        try:
            yield
        except SwampedError as error:
            raise ValueError(
                f"X contains huge values in {listing(self.names(error.args[0]))}, beside which the others "
                "are lost to rounding. If they stand for missing numbers, replace them by NaN and pass "
                "missing='drop' or 'impute'. Otherwise take logarithms."
            ) from None
        except NonFiniteError:
            try:
                self.check_finite(is_suspect=True)
            except ValueError as error:
                raise error from None
            raise ValueError(
                "The fit overflowed. Rescale the largest values in X, y, the weights or the offset."
            ) from None


def _typical(rows: Rows, encoded: Encoded, y: Array, count: int = SHIFT_SAMPLE) -> Array:
    """The places of about `count` rows of the numbers."""
    places = typical_rows(len(y), rows.weights)[:: SHIFT_SAMPLE // count]
    return rows.kept[places] if rows.kept is not None and encoded.n_rows > len(y) else places


def _shift(numbers: Any, sample: Array) -> Array:
    shift = np.zeros(numbers.shape[1] + 1)
    if not is_sparse(numbers):
        shift[:-1] = rough_shift(np.asarray(numbers[sample]))
    elif full := _full_columns(numbers, sample):
        shift[full] = rough_shift(numbers[sample][:, full].toarray(), far=100)
    return shift


def _full_columns(matrix: Any, rows: Array) -> list[int]:
    """Those with an entry in all of these rows. Usually a few rows show that there is none."""
    entries = (matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]].tolist() for row in rows.tolist())
    full = set(next(entries))
    while full and (columns := next(entries, None)) is not None:
        full.intersection_update(columns)
    return sorted(full)


def _design(encoded: Encoded, shift: Array, constant: float) -> tuple[Design, Array | slice]:
    if is_sparse(encoded.numbers):
        from lineal.design.sparse import Sparse

        return Sparse.shifted(encoded.numbers, shift, constant), slice(None)
    storages: Any = (
        (DeviceDense, DeviceTable) if isinstance(encoded.numbers, DeviceMatrix) else (Dense, Table)
    )
    numbers = storages[0](encoded.numbers, shift, constant)
    factors = sorted((factor for factor in encoded.factors if factor.width), key=lambda factor: -factor.width)
    if encoded.positions is None:
        return numbers, slice(None)
    order = np.concatenate([*(factor.positions for factor in factors), encoded.positions])
    return (storages[1].of(factors, numbers) if factors else numbers), order
