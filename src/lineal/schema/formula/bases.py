"""Polynomials and splines: one number becomes several columns, by coefficients learned in training."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from lineal.runtime.arrays import Array, frozen
from lineal.runtime.jit import kernel
from lineal.runtime.threads import parallel_map, spans
from lineal.schema.formula.summaries import Values
from lineal.schema.survey import Learner

_BLOCK_ROWS = 65_536


class Polynomial(NamedTuple):
    """Column j + 1 is `((x - shifts[j]) * column[j] - backs[j] * column[j - 1]) / norms[j]`.

    The recurrence starts from the constant `first`, which is not among the columns.
    """

    first: float
    shifts: tuple[float, ...]
    backs: tuple[float, ...]
    norms: tuple[float, ...]

    @classmethod
    def raw(cls, degree: int) -> Self:
        return cls(1.0, (0.0,) * degree, (0.0,) * degree, (1.0,) * degree)

    @classmethod
    def orthonormal(cls, values: Values, center: float, degree: int) -> Learner[Self]:
        """On these values, whose mean is `center`, as R's `poly`. Each degree takes a pass."""
        count, moment = yield from values(lambda x: np.array([len(x), np.sum(x - center)]))
        first, shifts, norms = count**-0.5, [center + moment / count], [0.0]
        for _ in range(degree):
            unscaled = cls(first, tuple(shifts), tuple(norms), (*norms[1:], 1.0))
            square, moment = yield from values(partial(unscaled._last_moments, center))
            shifts.append(center + moment / square)
            norms.append(square**0.5)
        return cls(float(first), *(tuple(map(float, each)) for each in (shifts[:-1], norms[:-1], norms[1:])))

    def _last_moments(self, center: float, x: Array) -> Array:
        columns = np.empty((self.width, len(x)))
        self.write(x, columns)
        return np.array([np.dot(columns[-1], columns[-1]), np.dot((x - center) * columns[-1], columns[-1])])

    @property
    def width(self) -> int:
        return len(self.shifts)

    def write(self, x: Array, out: Array) -> None:
        """One row of `out` for each column."""
        previous, current = np.zeros(1), np.full(1, self.first)
        for row, shift, back, norm in zip(out, self.shifts, self.backs, self.norms, strict=True):
            row[:] = ((x - shift) * current - back * previous) / norm
            previous, current = current, row


class Spline(NamedTuple):
    """Polynomial pieces between `knots`, and a straight line beyond either end.

    Piece p follows p knots. On it, column j is `sum(coef[p, j, d] * t ** d)`, where t is the distance
    from the piece's first knot (for piece 0, its only one) as a share of the knots' range.
    """

    knots: Array
    coef: Array

    @classmethod
    def through(cls, knots: Array, degree: int, is_natural: bool) -> Self:
        """The bases of R's `bs` and `ns`, without the intercept. `knots` rise, and include the two ends."""
        from scipy.interpolate import BSpline

        unit = (knots - knots[0]) / (knots[-1] - knots[0])
        padded = np.pad(unit, degree, mode="edge")
        basis = np.eye(len(padded) - degree - 1)[:, 1:]
        if is_natural:
            bends = BSpline(padded, basis, degree)([0.0, 1.0], nu=2)
            basis = basis @ np.linalg.qr(bends.T, mode="complete").Q[:, 2:]
        spline, starts = BSpline(padded, basis, degree), np.append(0.0, unit)
        factorials = np.cumprod(np.maximum(np.arange(degree + 1), 1))
        coef = np.stack([spline(starts, nu=order) for order in range(degree + 1)], axis=2) / factorials
        coef[[0, -1], :, 2:] = 0  # A cubic would run away outside the data.
        return cls(knots, coef)

    @property
    def width(self) -> int:
        return self.coef.shape[1]

    def write(self, x: Array, out: Array) -> None:
        """One row of `out` for each column."""
        arrays = [frozen(np.ascontiguousarray(array)) for array in (x, self.knots, self.coef)]
        parallel_map(lambda span: _pieces(*arrays, *span, out), spans(len(x), _BLOCK_ROWS))


@kernel
def _pieces(x: Array, knots: Array, coef: Array, start: int, stop: int, out: Array) -> None:
    scale = 1 / (knots[-1] - knots[0])
    for i in range(start, stop):
        piece = 0
        for knot in knots:  # Counting has no branch to mispredict, and there are as many columns as knots.
            piece += x[i] >= knot
        t = (x[i] - knots[max(piece - 1, 0)]) * scale
        for j in range(coef.shape[1]):
            value = 0.0
            for power in range(coef.shape[2] - 1, -1, -1):
                value = value * t + coef[piece, j, power]
            out[j, i] = value
