"""The labelled rows that a threshold is judged on, and their probabilities under any classifier."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from lineal.estimators.classifier_base import labelled_rows
from lineal.estimators.input.responses import read_labels
from lineal.estimators.members import is_pairwise, with_columns
from lineal.estimators.tuning.splits import MAX_LISTED, dealt_splits, given_for, listed_splits, some_rows
from lineal.fitting.partitioning import in_step
from lineal.fitting.rows import Given, unless_no_rows
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.runtime.hashing import scrambled
from lineal.runtime.totals import Totals
from lineal.sources.partitioned import Partitioned
from lineal.sources.subsets import holds


class Judged(NamedTuple):
    """`rows` are numbers in X, which has `n_rows`. `codes` are their places among the `classes`.

    Of many rows in parts, each large class is thinned at random, and its weights make up for that.
    """

    call: Given
    classes: Array
    n_rows: int
    rows: Array
    codes: Array
    weights: Array

    @classmethod
    def of(cls, fitted: Any, call: Given) -> Self:
        classes = np.asarray(fitted.classes_)

        def read(given: Any) -> tuple[int, Array, Array, Array]:
            rows, labels = labelled_rows(fitted, *given[:3])
            codes = read_labels(labels, rows._replace(classes=classes))[1]
            weights = np.ones(len(codes)) if rows.weights is None else rows.weights
            return rows.n_rows, rows.places(), codes, weights

        if not isinstance(call.X, Partitioned):
            return cls(call, classes, *read(call))
        labelled = in_step(call.X, call[1:]).map(unless_no_rows(read)).keep()
        counts, totals = labelled.sum(
            lambda part: [np.bincount(part[2], weights, len(classes)) for weights in (None, part[3])]
        )
        rates = MAX_LISTED / np.maximum(counts * len(classes) * (counts.sum() > MAX_LISTED), 1)

        def thinned(part: Any, first: int) -> list[list[Array]]:
            _, places, codes, weights = part
            is_chosen = scrambled(first + places, 1) / 2.0**64 <= rates[codes]
            return [[each[is_chosen]] for each in (first + places, codes, weights)]

        *firsts, n_rows = np.cumsum([0, *call.X.sizes]).tolist()
        rows, codes, weights = map(np.concatenate, labelled.map(thinned, labelled.beside(firsts)).sum(list))
        weights = weights * totals[codes] / np.bincount(codes, weights)[codes]
        return cls(call, classes, n_rows, rows, codes, weights)

    def probabilities(self, model: Any, places: Array | slice = slice(None), X: Any = None) -> Array:
        return model.predict_proba(some_rows(self.call.X if X is None else X, self.rows[places]))

    def held_out(self, estimator: Any, cv: Any, groups: Any) -> tuple[Array, Array]:
        """Places among `rows`, and their probabilities under models that did not see them."""
        call, classes = self.call, self.classes
        if (counts := np.bincount(self.codes)).min() < 2:
            raise ValueError(
                f"A tuned threshold needs two rows of each class; "
                f"{listing(classes[counts < 2].tolist())} has one."
            )
        is_parted = isinstance(call.X, Partitioned)
        splits = dealt_splits(cv, self.n_rows, groups, True) if is_parted else None
        if splits is None:
            strata = np.zeros(self.n_rows, np.intp)
            strata[self.rows] = self.codes
            splits = listed_splits(cv, strata[:, None], strata, groups, True)
        tested, parts = [], []
        for train, test in splits:
            is_tested = holds(test, self.rows)
            if is_parted:
                X, fold = call.X, given_for(call, train)[:3]
            else:  # Another library's estimator may not know which rows to leave out.
                places = np.flatnonzero(holds(train, self.rows))
                X = with_columns(call.X, self.rows[places] if is_pairwise(estimator) else None)
                labels = None if call.y is None else classes[self.codes[places]]
                fold = (
                    some_rows(X, self.rows[places]),
                    labels,
                    some_rows(call.weights, self.rows[places]),
                )
            with Totals().piece():  # The rows left out were counted for the whole.
                model = fit_clone(estimator, *fold)
            tested.append(np.flatnonzero(is_tested))
            parts.append(np.zeros((len(tested[-1]), len(classes))))
            parts[-1][:, np.searchsorted(classes, model.classes_)] = self.probabilities(model, tested[-1], X)
        return np.concatenate(tested), np.vstack(parts)


def fit_clone(estimator: Any, X: Any, y: Any, weights: Any) -> Any:
    return clone(estimator).fit(X, y, **({} if weights is None else {"sample_weight": weights}))
