"""A loss and its gradient on many dense rows, in one kernel.

It takes the rows a tile at a time, so the second product finds them in the nearest cache. Blocks can then be
long, and threads no longer queue for the interpreter between three short calls.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lineal.design import dense_loops as loops
from lineal.design.dense import Dense
from lineal.losses import formulas
from lineal.losses.loss import ClosedFormLoss, Loss, MultinomialLoss
from lineal.losses.softmax import by_class
from lineal.runtime.arrays import Array, frozen
from lineal.runtime.jit import Kernel
from lineal.sources.base import Block, Source

_WORTH_COMPILING = 1e6  # The cost of a pass.
_TILE_ENTRIES = 24_000
# More would push a tile out of the cache.
_MOST_COLUMNS = 4096
_MOST_COEFFICIENTS = 20_000  # Of a softmax.


def suits(source: Source, loss: Loss, row_cost: float) -> bool:
    design = source.design
    if not isinstance(design, Dense) or source.n_rows * row_cost < _WORTH_COMPILING:
        return False
    if isinstance(loss, MultinomialLoss):
        return not source.has_offset and design.n_columns * loss.n_outputs <= _MOST_COEFFICIENTS
    return isinstance(loss, ClosedFormLoss) and design.n_columns <= _MOST_COLUMNS


def value_and_gradient(loss: Any, coef: Array, block: Block) -> tuple[float, Array]:
    design = block.design
    assert isinstance(design, Dense)
    values, start, is_by_row = design.storage()
    rows = values, start, design.shift, design.constant, block.y, block.weights
    size = min(max(_TILE_ENTRIES // design.n_columns, 16 if coef.ndim == 1 else 128), 1024)
    if coef.ndim == 1:
        products = (
            (loops.row_product, loops.row_sums) if is_by_row else (loops.column_product, loops.column_sums)
        )
        gradient, offset = np.zeros(len(coef)), _NO_OFFSET if block.offset is None else block.offset
        kernel = _one_output(loss.formula, *products)
        size = size if is_by_row else 1024  # Shorter runs of a column would defeat the prefetcher.
        return kernel(*rows, offset, loss.parameter, np.array(coef), size, gradient), gradient
    gradient = np.zeros(coef.shape[::-1])
    value = _softmax(is_by_row)(*rows[:-1], _weights(block), np.array(coef.T, order="C"), size, gradient)
    return value, gradient.T.ravel()


_NO_OFFSET = frozen(np.empty(0))


def _weights(block: Block) -> Array:
    return np.ones(len(block.y)) if block.weights is None else np.array(block.weights)


@functools.cache
def _one_output(formula: formulas.Formula, product: Callable[..., None], sums: Callable[..., None]) -> Kernel:
    evaluate = formulas.summed(formula)

    def one_output(
        values: Array,
        first: int,
        shift: Array,
        constant: float,
        y: Array,
        weights: Array | None,
        offset: Array,
        parameter: float,
        coef: Array,
        size: int,
        gradient: Array,
    ) -> float:
        total, room, slopes, curves = 0.0, np.empty(size), np.empty(size), np.empty(size)
        for start in range(0, len(y), size):
            eta = room[: min(size, len(y) - start)]
            product(values, first + start, shift, constant, coef, eta)
            for i in range(len(eta) if len(offset) else 0):
                eta[i] += offset[start + i]
            if weights is None:
                total += evaluate(eta, y[start:], None, parameter, slopes, curves)
            else:
                total += evaluate(eta, y[start:], weights[start:], parameter, slopes, curves)
            sums(values, first + start, shift, constant, slopes[: len(eta)], gradient)
        return total

    return Kernel(one_output, variant=formula)


@functools.cache
def _softmax(is_by_row: bool) -> Kernel:
    tile_of = loops.rows_as_tile if is_by_row else loops.columns_as_tile

    def softmax(
        values: Array,
        first: int,
        shift: Array,
        constant: float,
        y: Array,
        weights: Array,
        coef: Array,
        size: int,
        gradient: Array,
    ) -> float:
        total, (n_classes, width), ones = 0.0, coef.shape, np.ones(size)
        room, scores, part = np.empty(size * width), np.empty((3, size * n_classes)), np.empty(coef.shape)
        for start in range(0, len(y), size):
            count = min(size, len(y) - start)
            tile = tile_of(values, first + start, shift, constant, ones[:count], room)
            eta = scores[0, : n_classes * count].reshape(n_classes, count)
            slopes = scores[1, : n_classes * count].reshape(n_classes, count)
            shares = scores[2, : n_classes * count].reshape(n_classes, count)
            np.dot(coef, tile.T, eta)
            total += by_class(eta, y[start : start + count], weights[start:], 0.0, slopes, shares)
            np.dot(slopes, tile, part)
            for k in range(n_classes):
                for j in range(width):
                    gradient[k, j] += part[k, j]
        return total

    return Kernel(softmax, variant=tile_of)
