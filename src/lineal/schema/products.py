"""The short ways from new rows to their product with the coefficients: for few rows, and for many."""

from collections.abc import Callable
from itertools import chain, pairwise
from typing import Any

import numpy as np

from lineal.runtime import jit
from lineal.runtime.arrays import Array
from lineal.runtime.threads import parallel_sum, spans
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
    numbers = encoded.numbers
    if encoded.positions is None and (design := _compiled(numbers, coef.ndim == 1)):
        with_constant = np.zeros((len(coef) + 1, *coef.shape[1:]))
        with_constant[:-1] = coef
        return lambda start, stop: design.block(start, stop).matvec(with_constant)
    coef = np.ascontiguousarray(coef)
    if isinstance(numbers, np.ndarray):  # Each piece pays for all levels of the factors.
        can_cut = len(coef) <= numbers.shape[1] + piece_size(encoded, coef)
    else:  # Each piece is a copy.
        can_cut = is_sparse(numbers) and coef.size >= 8 * len(coef)
    if can_cut:
        return lambda start, stop: encoded.block(start, stop).times(coef)
    is_by_column = is_sparse(numbers) and numbers.format == "csc"
    whole = _by_columns(numbers, coef) if is_by_column and jit.is_started() else encoded.times(coef)
    return lambda start, stop: whole[start:stop].copy()


def _by_columns(matrix: Any, coef: Array) -> Array:
    """Of CSC. Each span of columns has a result for all rows, so they are few, and of equal work."""
    from lineal.design.sparse import Sparse

    columns = Sparse(matrix.T, np.zeros(matrix.shape[0] + 1), 0.0)
    cuts = [stop for _, stop in spans(matrix.nnz, max(20 * matrix.shape[0], _PIECE_ENTRIES // 4))[:-1]]
    edges = [0, *np.searchsorted(matrix.indptr, cuts).tolist(), len(coef)]
    parts = list(pairwise(edges))
    return parallel_sum(lambda span: (columns.block(*span).rmatvec(coef[slice(*span)]),), parts)[0][:-1]


def _compiled(numbers: Any, has_one_output: bool) -> Any:
    """Our kernels read float32 and spans of CSR where they lie. That is not worth starting Numba for."""
    if not jit.is_started():
        return None
    shift = np.zeros(numbers.shape[1] + 1)
    if isinstance(numbers, np.ndarray) and numbers.dtype == np.float32 and has_one_output:
        from lineal.design.dense import Dense

        return Dense(numbers, shift, 0.0)
    if is_sparse(numbers) and numbers.format == "csr":
        from lineal.design.sparse import Sparse

        return Sparse(numbers, shift, 0.0)
    return None
