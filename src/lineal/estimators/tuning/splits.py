"""Which rows each fold of a cross-validation trains on, and which it holds out."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing

from lineal.fitting.partitioning import loaded, take_rows
from lineal.fitting.rows import Given
from lineal.runtime.arrays import Array
from lineal.schema.arrays import check_length, is_sparse
from lineal.sources.partitioned import Partitioned
from lineal.sources.subsets import Dealt, Subset

MAX_LISTED = 1_000_000  # Of rows in parts. Up to here, y and the rows of each fold are cheap to hold.

Splits = Iterable[tuple[Subset, Subset]]


def some_rows(values: Any, rows: Subset) -> Any:
    """Of anything with rows that scikit-learn knows, or that comes in parts. Other values stay."""
    if isinstance(values, Partitioned) or is_sparse(values):
        return take_rows(values, rows)
    return values if values is None or np.isscalar(values) else _safe_indexing(values, rows)


def given_for(given: Given, rows: Subset) -> Given:
    return Given._make(some_rows(each, rows) for each in given)


def is_count(cv: Any) -> bool:
    return cv is None or isinstance(cv, Integral)


def listed_splits(cv: Any, X: Any, y: Array, groups: Any, is_stratified: bool) -> Splits:
    """By scikit-learn's splitters."""
    if groups is not None:
        groups = loaded(groups)
        check_length(len(groups), len(y), "groups")
    if groups is not None and is_count(cv):
        # A plain K-fold would ignore the groups, and leak between the rows of one.
        splitter = (StratifiedGroupKFold if is_stratified else GroupKFold)(cv or 5)
    else:
        splitter = check_cv(cv, np.arange(2) if is_stratified else None, classifier=is_stratified)
    return splitter.split(np.empty((len(y), 0)) if X is None else X, y, groups)


def dealt_splits(cv: Any, n_rows: int, groups: Any, is_stratified: bool) -> Splits | None:
    """For many rows in parts: K-folds by a rule, which needs no memory. Dealing stands in for stratifying."""
    if n_rows <= MAX_LISTED or groups is not None:
        return None
    splitter = check_cv(cv, np.arange(2), classifier=is_stratified)
    if type(splitter) not in (KFold, StratifiedKFold):
        return None
    seed = splitter.random_state if isinstance(splitter.random_state, Integral) else 0
    is_consecutive = type(splitter) is KFold and not splitter.shuffle
    count = splitter.n_splits
    hands = [Dealt(n_rows, count, hand, None if is_consecutive else int(seed)) for hand in range(count)]
    return [(hand._replace(others=True), hand) for hand in hands]
