"""The flat directions of a design that has too many columns to factorise.

Conjugate gradients on `X.T @ X @ v = 0` remove from their start everything but its flat part. From a
random start, what is left involves exactly the collinear columns.
"""

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.devices import portable
from lineal.sources.base import Source

_MAX_PASSES = 3000
_SETTLED = 1e-13  # A relative residual, just above its rounding.
_NOTHING_LEFT = 1e-4  # Of a standard normal start. Its part in a flat direction is seldom that short.
_INVOLVED = 1e-6


class NullSpace:
    """Directions have an entry per slope. The intercept follows them: see `with_intercept`."""

    def __init__(self, source: Source) -> None:
        self._source, width = source, source.design.n_columns - 1
        sums, squares = source.reduce(portable(lambda block: block.design.gram(None, width)), 2 * width)
        self._means = sums[:-1, 0] / source.n_rows
        spread = squares - self._means * sums[:-1, 0]
        self.is_constant = spread <= 1e-13 * squares
        self._scale = np.where(self.is_constant, 0.0, 1 / np.sqrt(np.abs(spread)))

    def with_intercept(self, directions: Array) -> Array:
        return np.concatenate([directions, -np.dot(self._means[None], directions)])

    def collinear(self) -> Array | None:
        """Which varying columns have a part in a flat direction. None if that stays unclear."""
        random, found = np.random.default_rng(0), np.zeros(len(self._scale), bool)
        for _ in range(2):  # One start may by chance leave next to nothing in some column.
            start = random.standard_normal(len(found)) * ~self.is_constant
            left, is_settled = self._flatten(start, self._scale, _NOTHING_LEFT)
            if not is_settled:
                return None
            if np.linalg.norm(left) <= _NOTHING_LEFT:
                break
            found |= np.abs(left) > _INVOLVED
        return found

    def project(self, slopes: Array) -> Array:
        """The nearest flat direction in the user's units, for a design without constant columns."""
        nearest = self._flatten(slopes, np.ones(len(slopes)))[0]
        # Columns of small units look flat there. Measured by their spread they do not, so the fit is safe.
        noise = _SETTLED * np.linalg.norm(slopes / self._scale)
        flat, is_settled = self._flatten(nearest / self._scale, self._scale, least_residual=noise)
        return flat * self._scale * is_settled

    def _flatten(
        self, start: Array, scale: Array, negligible: float = 0.0, least_residual: float = 0.0
    ) -> tuple[Array, bool]:
        """For the columns times `scale`: what is left of `start`, and whether it has settled."""
        left, residual = start.copy(), self._times(start, scale)
        direction, size = residual.copy(), np.dot(residual, residual)
        enough = max(_SETTLED**2 * size, 1e4 * least_residual**2)
        for _ in range(_MAX_PASSES):
            if size <= enough or np.dot(left, left) <= negligible**2:
                return left, True
            image = self._times(direction, scale)
            if not (length := size / np.dot(direction, image)) > 0:
                break
            left -= length * direction
            residual -= length * image
            previous, size = size, np.dot(residual, residual)
            direction = residual + size / previous * direction
        return left, False

    def _times(self, direction: Array, scale: Array) -> Array:
        full = self.with_intercept(direction * scale)
        task = portable(lambda block: (block.design.rmatvec(block.design.matvec(full)),))
        (image,) = self._source.reduce(task, len(full))
        return (image[:-1] - self._means * image[-1]) * scale
