"""A loss summed over a source: its value and derivatives, each in one pass over the rows.

Tasks hold the loss and coefficients but never the objective, whose source must not travel with them.
"""

import functools
from collections.abc import Callable

import numpy as np

from lineal.losses.loss import Loss
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.devices import beside, namespace, portable
from lineal.runtime.threads import spans
from lineal.solvers import fused
from lineal.solvers.hessian import Hessian
from lineal.sources.base import Block, Source, tiled

_MAX_DIRECTIONS = 64  # In one pass; it bounds the memory of a block's products.


class Objective:
    """Coefficients are flat: with several outputs, those of one column are adjacent."""

    def __init__(self, source: Source, loss: Loss) -> None:
        self.source, self.loss, self.n_outputs = source, loss, loss.n_outputs
        self.size = source.design.n_columns * self.n_outputs
        outputs = self.n_outputs if self.n_outputs > 1 else 0
        self._shape = (-1, outputs) if outputs else (-1,)
        self.row_cost = source.design.row_cost * (1 + 0.2 * outputs) + loss.cost
        self.is_fused = fused.suits(source, loss, self.row_cost)

    def entries(self, columns: Array) -> Array:
        """The positions, among flat coefficients, of these columns and of the constant."""
        columns = np.append(columns, self.source.design.n_columns - 1)
        return (columns[:, None] * self.n_outputs + np.arange(self.n_outputs)).ravel()

    def shaped(self, coef: Array) -> Array:
        return coef.reshape(self._shape)

    def on_block(self, coef: Array, block: Block) -> tuple[float, Array]:
        return _value_and_gradient(self.loss, self.shaped(coef), block)

    def evaluate(self, coef: Array) -> tuple[float, Array]:
        """The value and the gradient."""
        mark, on_block = (
            (tiled, fused.value_and_gradient) if self.is_fused else (portable, _value_and_gradient)
        )
        task = mark(functools.partial(on_block, self.loss, self.shaped(coef)))
        value, gradient = self.source.reduce(task, self.size, self.row_cost)
        return value, gradient

    def gradients(self, columns: Array, coefs: Array) -> Array:
        """The whole gradient at each row of `coefs`, which hold only `entries(columns)`."""
        count, outputs, loss = len(coefs), self.n_outputs, self.loss
        stacked = coefs.reshape(count, -1, outputs).transpose(1, 0, 2).reshape(-1, count * outputs)

        @portable
        def task(block: Block) -> tuple[Array]:
            etas = block.with_offset(block.design.matvec_on(columns, stacked))
            xp, slopes = namespace(etas), []
            for first in range(0, count * outputs, outputs):
                eta = etas[:, first : first + outputs] if outputs > 1 else _contiguous(etas[:, first])
                slope = loss.evaluate(eta, block.y, block.weights)[1]
                slopes.append(slope.T if outputs > 1 else slope[None, :])
            return (block.design.rmatvec(xp.concat(slopes).T if count * outputs > 1 else slope),)

        (total,) = self.source.reduce(task, self.size * count, self.row_cost * (1 + 0.2 * count))
        return total.reshape(-1, count, outputs).transpose(1, 0, 2).reshape(count, -1)

    def hessians(
        self, coef: Array, skip: int = 0, coupled: bool = True, symmetric: bool = True
    ) -> list[Hessian]:
        """One Hessian; or, for classes that are not `coupled`, each class's own block of it.

        Adding the same to every class changes no probability, so the coupled Hessian is singular.
        That direction gets a curvature of its own: for every column if the penalty is `symmetric`
        enough for the optimum to sum to zero, and else for the intercept only.
        """
        design, outputs = self.source.design, self.n_outputs
        first, second = np.triu_indices(outputs, 1) if outputs > 1 and coupled else (None, None)
        curvature_of = self._curvature(coef)

        @portable
        def task(block: Block) -> tuple[Array, Array]:
            curvature = curvature_of(block)
            if outputs == 1:
                return block.design.gram(curvature, skip)
            if first is None or second is None:
                products = curvature * (1 - curvature)
            else:
                products = _columns(curvature, first) * _columns(curvature, second)
            return block.design.grams(scale_rows(products, block.weights), skip)

        count = outputs if first is None else len(first)
        size = count * design.n_columns * (design.n_columns - skip)
        if outputs > 1 and not (self.source.has_offset or coef[:-outputs].any()):
            cross, leading = self._constant_grams(coef, skip, first, second)
        else:
            cross, leading = self.source.reduce(task, size, count * design.gram_cost(skip))
        if outputs == 1:
            return [Hessian(cross, leading, is_diagonal(self.source, skip), self._product(coef))]
        if not coupled:
            return [
                Hessian(*parts, is_diagonal(self.source, skip)) for parts in zip(cross, leading, strict=True)
            ]
        # Each row of blocks sums to zero, which gives the diagonal blocks without cancellation.
        width, classes, columns = design.n_columns, np.arange(outputs), np.arange(design.n_columns)
        blocks = np.zeros((width, outputs, width, outputs))
        blocks[:, first, :, second] = blocks[:, second, :, first] = -cross
        blocks[:, classes, :, classes] = -blocks.sum(axis=3).transpose(1, 0, 2)
        gauge = np.einsum("jaja->j", blocks) / outputs**2
        gauge[:-1] *= symmetric
        blocks[columns, :, columns, :] += gauge[:, None, None]
        return [Hessian(blocks.reshape(self.size, -1), np.empty(0), True, self._product(coef, gauge))]

    def _constant_grams(
        self, coef: Array, skip: int, first: Array | None, second: Array | None
    ) -> tuple[Array, Array]:
        """Where fits start, all rows have the same probabilities, and one Gram matrix serves all classes."""
        design = self.source.design
        shares = self.loss.link.inverse(design.constant * coef[None, -self.n_outputs :])[0]
        products = shares * (1 - shares) if first is None else shares[first] * shares[second]
        task = portable(lambda block: block.design.gram(block.weights, skip))
        size = design.n_columns * (design.n_columns - skip)
        cross, leading = self.source.reduce(task, size, design.gram_cost(skip))
        return np.multiply.outer(products, cross), np.multiply.outer(products, leading)

    def _curvature(self, coef: Array) -> Callable[[Block], Array]:
        loss, shaped = self.loss, self.shaped(coef)
        return lambda block: _terms(loss, shaped, block)[2]

    def _product(self, coef: Array, gauge: Array | None = None) -> Callable[[Array], Array]:
        curvature_of = self._curvature(coef)
        if gauge is None:
            is_fixed = self.loss.is_quadratic
            return gram_product(self.source, (lambda block: block.weights) if is_fixed else curvature_of)

        def product(directions: Array) -> Array:
            stacked = directions.reshape(len(gauge), self.n_outputs, -1)

            @portable
            def task(block: Block) -> tuple[Array]:
                xp, probabilities, images = namespace(block.y), curvature_of(block), np.empty_like(stacked)
                for index in range(stacked.shape[2]):
                    change = block.design.matvec(stacked[:, :, index])
                    change -= xp.sum(probabilities * change, axis=1, keepdims=True)
                    images[:, :, index] = block.design.rmatvec(
                        scale_rows(probabilities * change, block.weights)
                    )
                return (images,)

            (images,) = self.source.reduce(task, stacked.size, self.row_cost * stacked.shape[2])
            return (images + gauge[:, None, None] * stacked.sum(axis=1, keepdims=True)).reshape(
                directions.shape
            )

        return product


def _terms(loss: Loss, coef: Array, block: Block) -> tuple[float, Array, Array]:
    if coef.ndim == 1 and not coef[0] and not coef[:-1].any():  # Fits start here, and need not read X.
        constant = float(block.design.constant * coef[-1])
        eta = block.with_offset(namespace(block.y).full_like(block.y, constant))
    else:
        eta = block.predictor(coef)
    return loss.evaluate(eta, block.y, block.weights)


def _value_and_gradient(loss: Loss, coef: Array, block: Block) -> tuple[float, Array]:
    value, slope, _ = _terms(loss, coef, block)
    return value, block.design.rmatvec(slope).ravel()


def _columns(matrix: Array, indices: Array) -> Array:
    return namespace(matrix).take(matrix.T, beside(matrix, indices), axis=0).T


def _contiguous(vector: Array) -> Array:
    return np.ascontiguousarray(vector) if isinstance(vector, np.ndarray) else vector


def is_diagonal(source: Source, skip: int) -> bool:
    """Whether no row has two entries among the first `skip` columns."""
    return skip <= 1 or skip == next(iter(source.design.factor_widths), 0)


def gram_product(source: Source, weights: Callable[[Block], Array | None]) -> Callable[[Array], Array]:
    """Multiplication by X.T @ diag(weights) @ X, through the rows."""

    def product(directions: Array) -> Array:
        @portable
        def task(block: Block) -> tuple[Array]:
            row_weights, images = weights(block), np.empty(directions.shape)
            for span in spans(directions.shape[1], _MAX_DIRECTIONS):
                change = block.design.matvec(directions[:, slice(*span)])
                images[:, slice(*span)] = block.design.rmatvec(scale_rows(change, row_weights))
            return (images,)

        return source.reduce(task, directions.size, source.design.row_cost * directions.shape[1])[0]

    return product
