"""Rough eigenvectors of a small matrix, from those of one like it."""

import math

from lineal.runtime.arrays import Array
from lineal.runtime.jit import helper


@helper
def diagonalise(matrix: Array, basis: Array, diagonal: Array) -> None:
    """Turn the rows of `basis` until `matrix` is nearly diagonal in them. `matrix` is overwritten."""
    size = len(matrix)
    for _ in range(2):  # Multiply by the basis and transpose, twice.
        for a in range(size):
            for b in range(size):
                total = 0.0
                for k in range(size):
                    total += basis[b, k] * matrix[a, k]
                diagonal[b] = total
            for b in range(size):
                matrix[a, b] = diagonal[b]
        for a in range(size):
            for b in range(a):
                matrix[a, b], matrix[b, a] = matrix[b, a], matrix[a, b]
    for _ in range(30):
        turns = 0
        for a in range(size):
            for b in range(a):
                if abs(matrix[a, b]) * size <= 0.1 * math.sqrt(abs(matrix[a, a])) * math.sqrt(
                    abs(matrix[b, b])
                ):
                    continue
                ratio, turns = (matrix[b, b] - matrix[a, a]) / (2 * matrix[a, b]), turns + 1
                tangent = math.copysign(1 / (abs(ratio) + math.hypot(ratio, 1.0)), ratio)
                cosine = 1 / math.sqrt(1 + tangent * tangent)
                sine = tangent * cosine
                for k in range(size):
                    p, q, r, s = matrix[a, k], matrix[b, k], basis[a, k], basis[b, k]
                    matrix[a, k], matrix[b, k] = cosine * p - sine * q, sine * p + cosine * q
                    basis[a, k], basis[b, k] = cosine * r - sine * s, sine * r + cosine * s
                for k in range(size):
                    p, q = matrix[k, a], matrix[k, b]
                    matrix[k, a], matrix[k, b] = cosine * p - sine * q, sine * p + cosine * q
        if not turns:
            break
    for a in range(size):
        diagonal[a] = abs(matrix[a, a])
