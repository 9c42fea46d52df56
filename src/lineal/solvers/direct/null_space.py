"""The flat directions of a design that has too many columns to factorise.

Conjugate gradients on `X.T @ X @ v = 0` remove from their start everything but its flat part. From a
random start, what is left involves exactly the collinear columns.
"""

from collections.abc import Callable

import numpy as np

from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.devices import portable
from lineal.solvers.direct.factor import level_slices
from lineal.sources.base import Block, Source

_MAX_PASSES = 3000
_SETTLED = 1e-13  # A relative residual, just above its rounding.
_NOTHING_LEFT = 1e-4  # Of a standard normal start. Its part in a flat direction is seldom that short.
_INVOLVED = 1e-6


class NullSpace:
    """Directions have an entry per slope. The intercept follows them: see `with_intercept`."""

    def __init__(self, source: Source, is_weighted: bool = False) -> None:
        """Weights change no rank, but they do change which directions are nearly flat."""
        self._source, self._is_weighted, width = source, is_weighted, source.design.n_columns - 1
        task = portable(lambda block: block.design.gram(block.weights if is_weighted else None, width))
        sums, squares = source.reduce(task, 2 * width)
        total = source.total_weight if is_weighted else source.n_rows
        self._means = sums[:-1, 0] / total
        spread = squares - self._means * sums[:-1, 0]
        self.is_constant = spread <= 1e-13 * squares
        self._scale = np.where(self.is_constant, 0.0, 1 / np.sqrt(np.abs(spread)))
        # A factor's levels are nearly flat together, against the constant: only its reference resists that.
        self._together = []
        for levels in level_slices(source.design.factor_widths):
            shares = np.where(self.is_constant[levels], 0.0, sums[levels, 0] / squares[levels])
            if 1e-9 < (resisting := 1 - np.dot(shares, self._means[levels])) < 0.5:
                direction = shares * np.sqrt(np.abs(spread[levels]) / (resisting * total))
                self._together.append((levels, direction))

    def with_intercept(self, directions: Array) -> Array:
        return np.concatenate([directions, -np.dot(self._means[None], directions)])

    def collinear(self) -> Array | None:
        """Which varying columns have a part in a flat direction. None if that stays unclear."""
        random, found = np.random.default_rng(0), np.zeros(len(self._scale), bool)
        for _ in range(2):  # One start may by chance leave next to nothing in some column.
            start = random.standard_normal(len(found)) * ~self.is_constant
            left, is_settled = self._flatten(start, self._scale, _NOTHING_LEFT, precondition=self._boosted)
            if not is_settled:
                return None
            if np.linalg.norm(left) <= _NOTHING_LEFT:
                break
            found |= np.abs(left) > _INVOLVED
        return found

    def is_soon_empty(self, passes: int) -> bool:
        """Whether this many passes are enough to show that there is no flat direction."""
        if self.is_constant.any() or len(self._scale) >= self._source.n_rows:
            return False
        start, negligible = np.random.default_rng(0).standard_normal(len(self._scale)), _NOTHING_LEFT**2
        left, _ = self._flatten(start, self._scale, negligible, precondition=self._boosted, passes=passes)
        return bool(np.linalg.norm(left) <= negligible)

    def project(self, slopes: Array) -> Array:
        """The nearest flat direction in the user's units, for a design without constant columns."""
        nearest = self._flatten(slopes, np.ones(len(slopes)))[0]
        # Columns of small units look flat there. Measured by their spread they do not, so the fit is safe.
        noise = _SETTLED * np.linalg.norm(slopes / self._scale)
        flat, is_settled = self._flatten(nearest / self._scale, self._scale, least_residual=noise)
        return flat * self._scale * is_settled

    def _flatten(
        self,
        start: Array,
        scale: Array,
        negligible: float = 0.0,
        least_residual: float = 0.0,
        precondition: Callable[[Array], Array] = np.copy,
        passes: int = _MAX_PASSES,
    ) -> tuple[Array, bool]:
        """For the columns times `scale`: what is left of `start`, and whether it has settled."""
        left, residual = start.copy(), self._times(start, scale)
        direction = precondition(residual)
        size = np.dot(residual, direction)
        enough = max(_SETTLED**2 * size, 1e4 * least_residual**2)
        for _ in range(passes):
            if np.dot(residual, residual) <= enough or np.dot(left, left) <= negligible**2:
                return left, True
            image = self._times(direction, scale)
            if not (length := size / np.dot(direction, image)) > 0:
                break
            left -= length * direction
            residual -= length * image
            step = precondition(residual)
            previous, size = size, np.dot(residual, step)
            direction = step + size / previous * direction
        return left, False

    def _boosted(self, residual: Array) -> Array:
        step = residual.copy()
        for levels, direction in self._together:
            step[levels] += direction * np.dot(direction, residual[levels])
        return step

    def _times(self, direction: Array, scale: Array) -> Array:
        full, is_weighted = self.with_intercept(direction * scale), self._is_weighted

        def task(block: Block) -> tuple[Array]:
            weights = block.weights if is_weighted else None
            return (block.design.rmatvec(scale_rows(block.design.matvec(full), weights)),)

        (image,) = self._source.reduce(portable(task), len(full))
        return (image[:-1] - self._means * image[-1]) * scale
