"""The kernels of dense rows. Those named `row_` read C order, and those named `column_` its transpose.

They start at row `start`, and take as many rows as their vector has entries.
"""

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.elementwise import prefetch
from lineal.runtime.jit import exact_helper, helper, kernel


@exact_helper
def _less(value: float, shift: float) -> float:
    """A subtraction that the compiler may not distribute over the product that follows."""
    return value - shift


@helper
def row_product(values: Array, start: int, shift: Array, constant: float, coef: Array, out: Array) -> None:
    rows, count, width = values[start:], len(out), values.shape[1]
    base = constant * coef[width]
    quarter = (count + 3) // 4
    for i in range(quarter):  # Four distant rows at a time: four streams from memory are faster than one.
        i1, i2, i3 = (
            min(i + quarter, count - 1),
            min(i + 2 * quarter, count - 1),
            min(i + 3 * quarter, count - 1),
        )
        a = b = c = d = 0.0
        for j in range(width):
            a += _less(rows[i, j], shift[j]) * coef[j]
            b += _less(rows[i1, j], shift[j]) * coef[j]
            c += _less(rows[i2, j], shift[j]) * coef[j]
            d += _less(rows[i3, j], shift[j]) * coef[j]
        out[i], out[i1], out[i2], out[i3] = a + base, b + base, c + base, d + base


@helper
def row_sums(matrix: Array, start: int, shift: Array, constant: float, values: Array, out: Array) -> None:
    """Added to `out`."""
    rows, count, width = matrix[start:], len(values), matrix.shape[1]
    quarter = count // 4
    total = 0.0
    for i in range(quarter):
        i1, i2, i3 = i + quarter, i + 2 * quarter, i + 3 * quarter
        a, b, c, d = values[i], values[i1], values[i2], values[i3]
        total += a + b + c + d
        for j in range(width):
            out[j] += (
                _less(rows[i, j], shift[j]) * a
                + _less(rows[i1, j], shift[j]) * b
                + _less(rows[i2, j], shift[j]) * c
                + _less(rows[i3, j], shift[j]) * d
            )
    for i in range(4 * quarter, count):
        total += values[i]
        for j in range(width):
            out[j] += _less(rows[i, j], shift[j]) * values[i]
    out[width] += constant * total


@kernel
def row_moments(rows: Array, shift: Array, weights: Array, sums: Array, squares: Array) -> None:
    count, half = len(rows), (len(rows) + 1) // 2
    for i in range(half):
        other = min(i + half, count - 1)
        first, second = weights[i], weights[other] if i + half < count else 0.0
        for j in range(rows.shape[1]):
            a, b = _less(rows[i, j], shift[j]), _less(rows[other, j], shift[j])
            sums[j] += first * a + second * b
            squares[j] += first * a * a + second * b * b


@kernel
def row_strip(rows: Array, first: int, shift: Array, factors: Array, out: Array) -> None:
    shift, factors = shift[first:], factors[first:]
    for i in range(len(rows)):
        row = rows[i, first:]
        for j in range(out.shape[1]):
            out[i, j] = _less(row[j], shift[j]) * factors[j]


@kernel
def gather_columns(rows: Array, columns: Array, out: Array) -> None:
    for i in range(len(rows)):
        for j in range(len(columns)):
            prefetch(rows, (i + 1) * rows.shape[1] + np.int64(columns[j]))
            out[i, j] = rows[i, columns[j]]


@helper
def rows_as_tile(
    values: Array, start: int, shift: Array, constant: float, factors: Array, room: Array
) -> Array:
    """Shifted, with the constant, and each row times its factor. It is written into `room`."""
    rows, width = values[start:], values.shape[1]
    out = room[: len(factors) * (width + 1)].reshape(len(factors), width + 1)
    for i in range(len(factors)):
        factor = factors[i]
        for j in range(width):
            out[i, j] = _less(rows[i, j], shift[j]) * factor
        out[i, width] = constant * factor
    return out


@helper
def column_product(
    columns: Array, start: int, shift: Array, constant: float, coef: Array, out: Array
) -> None:
    for i in range(len(out)):
        out[i] = constant * coef[len(columns)]
    for j in range(len(columns)):
        column, centre, weight = columns[j, start:], shift[j], coef[j]
        for i in range(len(out)):
            out[i] += _less(column[i], centre) * weight


@helper
def column_sums(columns: Array, start: int, shift: Array, constant: float, values: Array, out: Array) -> None:
    first, quarter = np.uint64(start), len(columns) // 4
    for j in range(quarter):  # Four streams, as for rows.
        j1, j2, j3 = j + quarter, j + 2 * quarter, j + 3 * quarter
        a = b = c = d = 0.0
        for i in range(np.uint64(len(values))):
            a += _less(columns[j, first + i], shift[j]) * values[i]
            b += _less(columns[j1, first + i], shift[j1]) * values[i]
            c += _less(columns[j2, first + i], shift[j2]) * values[i]
            d += _less(columns[j3, first + i], shift[j3]) * values[i]
        out[j], out[j1], out[j2], out[j3] = out[j] + a, out[j1] + b, out[j2] + c, out[j3] + d
    for j in range(4 * quarter, len(columns)):
        column, centre, total = columns[j, start:], shift[j], 0.0
        for i in range(len(values)):
            total += _less(column[i], centre) * values[i]
        out[j] += total
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    out[len(columns)] += constant * total


@kernel
def column_moments(
    columns: Array, start: int, shift: Array, weights: Array, sums: Array, squares: Array
) -> None:
    for j in range(len(columns)):
        column, centre, total, square = columns[j, start:], shift[j], 0.0, 0.0
        for i in range(len(weights)):
            value = _less(column[i], centre)
            total += weights[i] * value
            square += weights[i] * value * value
        sums[j], squares[j] = total, square


@helper
def columns_as_tile(
    columns: Array, start: int, shift: Array, constant: float, factors: Array, room: Array
) -> Array:
    out = room[: len(factors) * (len(columns) + 1)].reshape(len(columns) + 1, len(factors))
    for j in range(len(columns)):
        column, centre = columns[j, start:], shift[j]
        for i in range(len(factors)):
            out[j, i] = _less(column[i], centre) * factors[i]
    for i in range(len(factors)):
        out[len(columns), i] = constant * factors[i]
    return out.T


@kernel
def pair_products(columns: Array, out: Array) -> None:
    pair = 0
    for first in range(len(columns)):
        for second in range(first, len(columns)):
            for i in range(columns.shape[1]):
                out[pair, i] = columns[first, i] * columns[second, i]
            pair += 1


@kernel
def unpack_pairs(packed: Array, out: Array) -> None:
    """From each row of sums of `pair_products` to a symmetric matrix."""
    for index in range(len(packed)):
        pair = 0
        for first in range(out.shape[1]):
            for second in range(first, out.shape[1]):
                out[index, first, second] = out[index, second, first] = packed[index, pair]
                pair += 1


# By whether the array is in C order.
MATVEC = {True: kernel(row_product), False: kernel(column_product)}
RMATVEC = {True: kernel(row_sums), False: kernel(column_sums)}
TILE = {True: kernel(rows_as_tile), False: kernel(columns_as_tile)}
