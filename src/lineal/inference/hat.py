"""The diagonal of the hat matrix, a block of rows at a time.

For a multinomial model each row has a small matrix there, over its classes, in place of a number.
"""

from typing import NamedTuple

import numpy as np

from lineal.inference.fitted import Fitted
from lineal.inference.information import Inverse
from lineal.runtime.arrays import Array
from lineal.runtime.threads import spans
from lineal.sources.base import Block

_TILE = 1_000_000  # Entries of the product of a block with the root that are held at once.
_EXACT = 1e-9  # A row whose leverage is this close to one is fitted exactly, whatever its response.


class Hat(NamedTuple):
    """For one observation of each row, along the eigenvectors of its part of the hat matrix.

    `residuals` are Pearson's, and `loadings[i] @ residuals[i]` is the score of the linear predictor.
    """

    leverages: Array
    residuals: Array
    loadings: Array

    @classmethod
    def of(cls, fitted: Fitted, inverse: Inverse, block: Block) -> "Hat":
        _, slope, curvature = fitted.evaluate(block)
        counts, variance = fitted.counts(block), _predictor_variance(inverse, block, fitted.loss.n_outputs)
        if slope.ndim == 1:
            loadings = np.sqrt(np.maximum(curvature / counts, 1e-300))[:, None]
            return cls(loadings**2 * variance[:, 0], -(slope / counts)[:, None] / loadings, loadings[:, None])
        # Here `curvature` holds the probabilities p, and diag(p) - p p' is the square of `loadings`.
        weights = (1.0 if block.weights is None else block.weights) / counts
        roots, scale = np.sqrt(np.maximum(curvature, 1e-300)), np.sqrt(weights)[:, None]
        loadings = (np.eye(slope.shape[1]) - curvature[:, :, None]) * (roots * scale)[:, None, :]
        leverages, vectors = np.linalg.eigh(loadings.swapaxes(1, 2) @ variance @ loadings)
        residuals = np.einsum("ikj,ik->ij", vectors, -slope / (roots * scale * counts[:, None]))
        return cls(np.maximum(leverages, 0), residuals, loadings @ vectors)

    def inflated(self, power: float, if_exact: float = np.nan) -> Array:
        """The residuals over `(1 - leverage) ** power`. At a power of one, those of leaving the row out."""
        left = 1 - self.leverages
        return np.where(left > _EXACT, self.residuals / np.maximum(left, _EXACT) ** power, if_exact)


def _predictor_variance(inverse: Inverse, block: Block, outputs: int) -> Array:
    """For each row, the covariance matrix of its linear predictors at a dispersion of one."""
    design, width = block.design, inverse.root.shape[1]
    variance = np.zeros((design.n_rows, outputs, outputs))
    root = inverse.root.reshape(design.n_columns, outputs, width)
    for span in spans(width, max(8, _TILE // (design.n_rows * outputs))):
        images = design.matvec(root[:, :, slice(*span)].reshape(design.n_columns, -1))
        if outputs == 1:
            variance[:, 0, 0] += np.einsum("ij,ij->i", images, images)
        else:
            images = images.reshape(design.n_rows, outputs, -1)
            variance += images @ images.swapaxes(1, 2)
    if inverse.leading.any():
        variance[:, 0, 0] += design.matvec(inverse.leading) ** 2
    return variance
