"""X as numbers and codes: what a schema gives to a design for fitting, or to a model for predicting."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.device_matrix import DeviceMatrix
from lineal.runtime.errors import counted, listing
from lineal.runtime.threads import spans

REFERENCE, UNSEEN = -1, -2
LARGEST = 1e150  # Squares of larger numbers overflow.
_ADVICE = "Drop or fill those rows."
_MISSING_ADVICE = "Fill those rows, or pass missing='drop' or 'impute'."


class Codes(NamedTuple):
    """A factor, or its product with a number. Row i switches on coefficient `positions[lookup[codes[i]]]`."""

    codes: Array
    lookup: Array  # May also hold REFERENCE, or UNSEEN - k for a mean of the effects by row k of `shares`.
    positions: Array
    shares: Any  # A dense or sparse matrix with a column per coefficient.
    values: Array | None = None

    @property
    def width(self) -> int:
        return len(self.positions)

    def effects(self, coef: Array) -> Array:
        """Of each row, before `values`, given this factor's own coefficients."""
        table = np.concatenate([coef, (self.shares @ coef)[::-1], np.zeros((1, *coef.shape[1:]))])
        return table[self.lookup].take(self.codes, axis=0)


class Encoded(NamedTuple):
    numbers: Any  # A 2-D array, a CSR matrix or a `DeviceMatrix`.
    positions: Array | None = None  # Of each number's coefficient; None if there are only numbers, in order.
    factors: Sequence[Codes] = ()

    @property
    def n_rows(self) -> int:
        return int(self.numbers.shape[0])

    def block(self, start: int, stop: int) -> "Encoded":
        rows = slice(start, stop)
        factors = [
            each._replace(codes=each.codes[rows], values=None if each.values is None else each.values[rows])
            for each in self.factors
        ]
        return Encoded(self.numbers[rows], self.positions, factors)

    def matrix(self) -> Any:
        """With a column per position: an array if there are only dense numbers, and else CSR."""
        if not self.factors:
            return self.numbers if self.positions is None else self.numbers[:, np.argsort(self.positions)]
        from scipy import sparse

        parts = [sparse.csr_array(self.numbers, dtype=np.float64)]
        for factor in self.factors:
            choices = [
                sparse.eye_array(factor.width),
                sparse.csr_array(factor.shares)[::-1],
                sparse.csr_array((1, factor.width)),
            ]
            part = sparse.vstack(choices, format="csr")[factor.lookup[factor.codes]]
            parts.append(part if factor.values is None else sparse.diags_array(factor.values) @ part)
        positions = np.concatenate([self.positions, *(factor.positions for factor in self.factors)])
        return sparse.hstack(parts, format="csr")[:, np.argsort(positions)]

    def times(self, coef: Array) -> Array:
        """The product with coefficients that have one row per position."""
        numbers, slopes = self.numbers, coef if self.positions is None else coef[self.positions]
        if isinstance(numbers, np.ndarray) and numbers.dtype != np.float64:
            pieces = spans(len(numbers), max(1, 100_000 // max(1, len(slopes))))
            result = np.concatenate(
                [numbers[start:stop].astype(np.float64) @ slopes for start, stop in pieces]
            )
        else:
            result = numbers @ slopes
        for factor in self.factors:
            effects = factor.effects(coef[factor.positions])
            result += effects if factor.values is None else (effects.T * factor.values).T
        return result

    def check_finite(self, names: Sequence[str], rows: Array | None = None) -> None:
        """Raise an error that names the columns with missing, infinite or overflowing values.

        This is slow, and runs only after a product has come out as NaN or infinite.
        """
        numbers = self.numbers if rows is None else self.numbers[rows]
        numbers = np.asarray(numbers) if isinstance(numbers, DeviceMatrix) else numbers
        for what, is_bad, advice in (
            ("missing values (NaN)", np.isnan, _MISSING_ADVICE),
            ("infinity", np.isinf, _ADVICE),
            (
                f"values beyond {LARGEST:g}",
                lambda values: np.abs(values) > np.float64(LARGEST),
                "Rescale them.",
            ),
        ):
            if isinstance(numbers, np.ndarray):
                counts = is_bad(numbers).sum(axis=0)
            else:
                counts = np.bincount(numbers.indices[is_bad(numbers.data)], minlength=numbers.shape[1])
            if counts.any():
                bad = np.flatnonzero(counts)
                positions = (bad if self.positions is None else self.positions[bad]).tolist()
                raise bad_values(
                    what, [(names[p], counts[j]) for p, j in zip(positions, bad, strict=True)], advice
                )


def bad_values(what: str, counts: Sequence[tuple[Any, int]], advice: str = _MISSING_ADVICE) -> ValueError:
    return ValueError(f"X contains {what} in {by_column(counts)}. {advice}")


def by_column(counts: Sequence[tuple[Any, int]]) -> str:
    places = ", ".join(f"{listing([name])} ({counted(int(count), 'row')})" for name, count in counts[:8])
    more = f" and {len(counts) - 8:,} more" if len(counts) > 8 else ""
    return f"column{'s' * (len(counts) > 1)} {places}{more}"
