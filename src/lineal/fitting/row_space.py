"""Wide ridge and minimum-norm problems, made square.

Their coefficients lie in the span of the rows. With L @ L.T = X @ X.T, the same model on the columns
of L has the same loss and the same penalty, whatever the loss is.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from lineal.design.dense import Dense
from lineal.penalties.penalty import Penalty
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.errors import NonFiniteError
from lineal.runtime.memory import check_memory
from lineal.runtime.threads import parallel_sum, spans
from lineal.solvers.solution import Solution
from lineal.sources.base import Source
from lineal.sources.memory import MemorySource

_DOMINANT = 1e4  # A column with this many times the usual square would drown the others in X @ X.T.


class RowSpace:
    """`source` and `penalty` are the square problem. Dominant and unpenalised columns stay as they are."""

    def __init__(self, source: Source, penalty: Penalty) -> None:
        block = source.load()
        self._design = design = block.design
        width, n_rows = design.n_columns - 1, source.n_rows
        squares = source.reduce(lambda part: (part.design.gram(None, width)[1],), width)[0]
        if not np.isfinite(squares.sum()):
            raise NonFiniteError
        is_penalised = bool(penalty.ridge[:-1].any())
        metric = penalty.ridge[:-1] if is_penalised else np.ones(width)
        sizes = np.sort((squares / metric)[(metric > 0) & (squares > 0)])
        usual = sizes[-min(n_rows, len(sizes))] if len(sizes) else np.inf
        is_kept = (metric == 0) | (squares > _DOMINANT * usual * metric)
        if not design.is_dense:
            is_kept |= design.shift[:-1] != 0
        self._kept, self._inverse_metric = np.flatnonzero(is_kept), np.where(is_kept, 0.0, 1 / metric)

        check_memory(48 * n_rows**2, f"The products of {n_rows:,} rows with each other", "Use fewer rows.")
        gram = design.row_gram(self._inverse_metric)
        self._norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        gram /= np.outer(self._norms, self._norms)
        root, order, rank, _ = lapack.dpstrf(gram.T, tol=1e-15 * n_rows, overwrite_a=True)
        root, self._order = np.triu(root[:rank]), order[:rank] - 1
        self._root = root[:, :rank]
        columns = np.empty((n_rows, rank + len(self._kept)))
        columns[order - 1, :rank] = root.T
        columns[:, :rank] *= self._norms[:, None]
        if len(self._kept):
            columns[:, rank:] = design.matvec_on(self._kept, np.eye(len(self._kept) + 1, len(self._kept)))
        square = Dense(columns, np.zeros(columns.shape[1] + 1), design.constant)
        self.source = MemorySource(square, block.y, block.weights, block.offset)
        ridge = np.concatenate(
            [np.full(rank, float(is_penalised)), penalty.ridge[self._kept], penalty.ridge[-1:]]
        )
        self.penalty = Penalty(ridge)

    def expand(self, solution: Solution) -> Solution:
        aliased = None
        if not self.penalty.ridge[:-1].any():
            aliased = np.ones(self._design.n_columns, bool)
        elif solution.aliased is not None:
            aliased = np.zeros(self._design.n_columns, bool)
            aliased[self._kept] = solution.aliased[len(self._order) : -1]
        step = None if solution.last_step is None else self._expand(solution.last_step)
        return replace(solution, coef=self._expand(solution.coef), last_step=step, aliased=aliased)

    def _expand(self, coef: Array) -> Array:
        design, rank = self._design, len(self._order)
        dual = np.zeros((design.n_rows, coef.shape[1]))
        dual[self._order] = solve_triangular(self._root, coef[:rank], check_finite=False)
        dual /= self._norms[:, None]

        def product(span: tuple[int, int]) -> tuple[Array]:
            return (design.block(*span).rmatvec(dual[slice(*span)]),)

        full = parallel_sum(product, spans(design.n_rows, max(64, int(1e6 / design.row_cost))))[0]
        full[:-1] = scale_rows(full[:-1], self._inverse_metric)
        full[self._kept], full[-1] = coef[rank:-1], coef[-1]
        return full
