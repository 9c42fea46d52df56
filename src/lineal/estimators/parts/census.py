"""A few values of y that stand for all, so that an estimator can judge y without holding it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lineal.estimators.input.responses import label_codes, read_numbers
from lineal.fitting.rows import Rows
from lineal.runtime.arrays import Array
from lineal.schema.labels import encode_labels


@dataclass(frozen=True)
class Census:
    """Labels: each once, by first appearance, with its weight. Numbers: the ends, and one between them."""

    y: Array
    weights: Array | None = None

    @classmethod
    def of(cls, rows: Rows, has_labels: bool) -> Self:
        if has_labels:
            return cls._of_labels(*label_codes(rows.y, rows), rows.weights)
        return cls.of_numbers(read_numbers(rows.y, rows, several=True))

    @classmethod
    def _of_labels(cls, classes: Array, codes: Array, weights: Array | None) -> Self:
        order = np.argsort(np.unique(codes, return_index=True)[1])
        return cls(classes[order], np.bincount(codes, weights).astype(np.float64)[order])

    @classmethod
    def of_numbers(cls, y: Array) -> Self:
        low, high = y.min(axis=0), y.max(axis=0)
        return cls(np.stack([low, np.where(y < high, y, low).max(axis=0), high]))

    @property
    def total_weight(self) -> float:
        assert self.weights is not None
        return float(self.weights.sum())

    def __add__(self, other: Any) -> Self:
        y = np.concatenate([self.y, other.y])
        if self.weights is None:
            return self.of_numbers(y)
        return self._of_labels(*encode_labels(y), np.concatenate([self.weights, other.weights]))
