"""The short ways from new rows to their product with the coefficients: for few rows, and for many."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from lineal.runtime import jit
from lineal.runtime.arrays import Array
from lineal.schema.arrays import is_any, is_sparse
from lineal.schema.columns import Kind
from lineal.schema.encoded import Encoded
from lineal.schema.schema import ArraySchema, FrameSchema, Schema

_FEW_ROWS = 8
_PIECE_SCORES, _PIECE_ENTRIES = 2**17, 2**20
LEAST_PIECE = 64
_FREES_GIL = 1024  # For a product with under 500 results, NumPy keeps it.


def ready_matrix(schema: Schema, X: Any, has_one_output: bool) -> Any:
    """X as a matrix of floats, if it plainly is just the schema's columns; else None."""
    if isinstance(schema, FrameSchema):
        X = _few_rows(schema, X)
    elif not isinstance(schema, ArraySchema):
        return None
    # With several outputs, converting CSC costs less than its scattered writes.
    is_matrix = type(X) is np.ndarray or (
        is_sparse(X) and X.format in (("csr", "csc") if has_one_output else ("csr",))
    )
    is_ready = is_matrix and X.dtype.char in "fd" and X.shape[1:] == (schema.n_columns,) and X.shape[0]
    return X if is_ready else None


def _few_rows(schema: FrameSchema, X: Any) -> Array | None:
    """Asking a frame about each column takes far longer than a small prediction."""
    is_polars = is_any(X, polars="DataFrame")
    if not (is_polars or is_any(X, pandas="DataFrame")) or X.shape[0] > _FEW_ROWS or schema.factors:
        return None
    names = X.columns if is_polars else np.asarray(X.columns).tolist()
    if names != schema.column_names or list(schema.kinds.values()) != [Kind.NUMBER] * len(names):
        return None
    if not is_polars:
        return X.to_numpy()
    rows = X.rows()
    return np.array(rows, float) if set(map(type, chain(*rows))) <= {float, int} else None


def piece_size(encoded: Encoded, coef: Array) -> int:
    """Rows that are worth a task, and whose scores stay in cache."""
    numbers = encoded.numbers
    row_entries = 4 * numbers.nnz // encoded.n_rows if is_sparse(numbers) else numbers.shape[1]
    n_outputs = 1 if coef.ndim == 1 else coef.shape[1]
    size = min(_PIECE_SCORES // n_outputs, _PIECE_ENTRIES // max(1, row_entries))
    return max(size, LEAST_PIECE, _FREES_GIL // n_outputs)


def product_by_span(encoded: Encoded, coef: Array) -> Callable[[int, int], Array]:
    """The product on any span of the rows, as a new array."""
    coef, numbers = np.ascontiguousarray(coef), encoded.numbers
    if coef.ndim == 1 and encoded.positions is None and (design := _compiled(numbers)):
        with_constant = np.append(coef, 0.0)
        return lambda start, stop: design.block(start, stop).matvec(with_constant)
    if isinstance(numbers, np.ndarray):  # Each piece pays for all levels of the factors.
        can_cut = len(coef) <= numbers.shape[1] + piece_size(encoded, coef)
    else:  # Each piece is a copy.
        can_cut = is_sparse(numbers) and coef.size >= 8 * len(coef)
    if can_cut:
        return lambda start, stop: encoded.block(start, stop).times(coef)
    whole = encoded.times(coef)
    return lambda start, stop: whole[start:stop].copy()


def _compiled(numbers: Any) -> Any:
    """Our kernels read float32 and spans of CSR where they lie. That is not worth starting Numba for."""
    if not jit.is_started():
        return None
    shift = np.zeros(numbers.shape[1] + 1)
    if isinstance(numbers, np.ndarray) and numbers.dtype == np.float32:
        from lineal.design.dense import Dense

        return Dense(numbers, shift, 0.0)
    if is_sparse(numbers) and numbers.format == "csr":
        from lineal.design.sparse import Sparse

        return Sparse(numbers, shift, 0.0)
    return None
