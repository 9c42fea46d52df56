"""A penalty as the user describes it, and its translation to the columns of a design."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.fitting.problem import Problem
from lineal.penalties.penalty import Groups, Kinks, Penalty
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.devices import portable
from lineal.runtime.errors import NonFiniteError, listing
from lineal.schema.arrays import as_floats, as_matrix, is_sparse
from lineal.schema.schema import Schema
from lineal.solvers.hessian import Hessian
from lineal.sources.base import Source


@dataclass(frozen=True)
class Regularisation:
    """The penalty at strength one: `l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|**2`, and its variations.

    It is added to the mean loss if `per_weight`, and else to the summed loss.
    """

    l1_ratio: float = 0.0
    per_weight: bool = False
    penalty_factor: Any = None
    tikhonov: Any = None
    lower_bounds: Any = None
    upper_bounds: Any = None
    positive: bool = False
    group_lasso: Any = False
    standardize: bool = False

    def exempt(self, columns: list[Any]) -> list[Any]:
        """Those of the columns of X for which `penalty_factor` is zero."""
        factors = self.penalty_factor
        if hasattr(factors, "items"):
            return [column for column, factor in factors.items() if factor == 0]
        if factors is None or np.size(factors) not in (1, len(columns)):
            return []
        return [columns[index] for index in np.flatnonzero(np.resize(factors, len(columns)) == 0)]

    def build(self, problem: Problem, source: Source | None = None, gram: Hessian | None = None) -> Penalty:
        """`source` holds the rows to be fitted, if not all; `gram` is theirs, if already known."""
        source, schema = source or problem.source, problem.schema
        width, weight = source.design.n_columns, source.total_weight if self.per_weight else 1.0

        def by_column(values: Array, constant: float) -> Array:
            return np.append(values[problem.order], constant)

        factors = _filled(width, weight)
        if self.penalty_factor is not None:
            given = _per_coefficient(self.penalty_factor, schema, "penalty_factor", 1.0)
            if not (np.isfinite(given) & (given >= 0)).all():
                raise ValueError("penalty_factor must be finite and not negative.")
            factors *= by_column(given, 0.0)
        factors[-1] = 0
        tikhonov = None if self.tikhonov is None else _matrix(self.tikhonov, schema)[:, problem.order]
        bounds, labels = self._bounds(schema), self._group_labels(schema)
        unit = _spread(source, gram) if self.standardize else None
        scaled = scale_rows(factors, unit)

        ridge = (1 - self.l1_ratio) * scale_rows(scaled, unit)
        if tikhonov is not None:
            tikhonov = tikhonov.multiply(np.sqrt(ridge[:-1])).tocsr()
            tikhonov.resize(tikhonov.shape[0], width)
            ridge = np.zeros(width)
        ridge[-1] = 0.0 if source.design.constant else 1.0
        if labels is not None and not self.l1_ratio:
            raise ValueError("group_lasso groups the L1 part of the penalty, so l1_ratio must be above 0.")
        if not self.l1_ratio and bounds is None:
            return Penalty(ridge, tikhonov)

        lower, upper = _filled(width, -np.inf), _filled(width, np.inf)
        if bounds is not None:
            lower, upper = by_column(bounds[0], -np.inf), by_column(bounds[1], np.inf)
        if labels is None:
            return Penalty(ridge, tikhonov, Kinks(self.l1_ratio * scaled, lower, upper))
        label = np.unique(by_column(labels, labels.max() + 1), return_inverse=True)[1]
        weights = self.l1_ratio * np.sqrt(np.bincount(label, factors**2))
        if ((factors == 0) & (weights[label] > 0)).any():
            raise ValueError(
                "penalty_factor must be zero for all of a group in group_lasso, or for none of it."
            )
        groups = Groups(label, weights, np.ones(width) if unit is None else unit)
        return Penalty(ridge, tikhonov, Kinks(np.zeros(width), lower, upper, groups))

    def _bounds(self, schema: Schema) -> tuple[Array, Array] | None:
        if self.lower_bounds is None and self.upper_bounds is None and not self.positive:
            return None
        lower = _per_coefficient(self.lower_bounds, schema, "lower_bounds", -np.inf)
        upper = _per_coefficient(self.upper_bounds, schema, "upper_bounds", np.inf)
        lower = np.maximum(lower, 0.0) if self.positive else lower
        if (is_crossed := ~(lower <= upper) | (lower == np.inf) | (upper == -np.inf)).any():
            names = [schema.coefficient_names[index] for index in np.flatnonzero(is_crossed)]
            raise ValueError(f"No value lies between lower_bounds and upper_bounds for {listing(names)}.")
        return lower, upper

    def _group_labels(self, schema: Schema) -> Array | None:
        given = self.group_lasso
        if isinstance(given, bool | np.bool_):
            return schema.owners if given else None
        numbers: dict[Any, int] = {}
        n_terms = len(schema.term_names)

        def number(label: Any) -> int:
            return numbers.setdefault(label, n_terms + len(numbers))

        if hasattr(given, "items"):
            numbered: Any = {name: number(label) for name, label in given.items()}
        else:
            numbered = [number(label) for label in np.atleast_1d(given).tolist()]
        labels = _per_coefficient(numbered, schema, "group_lasso", -1)
        return np.where(labels < 0, schema.owners, labels)


def _filled(size: int, value: float) -> Array:
    """`np.full`, in a third of its time on few values."""
    values = np.empty(size)
    values.fill(value)
    return values


def _per_coefficient(given: Any, schema: Schema, name: str, default: float) -> Array:
    """From one number, one per column of X, one per coefficient, or a mapping from the names of either."""
    owners = schema.owners
    if given is None:
        return np.full(len(owners), default, np.float64)
    if hasattr(given, "items"):
        columns = {column: index for index, column in enumerate(schema.term_names)}
        coefficients = {term: index for index, term in enumerate(schema.coefficient_names)}
        given = dict(given.items())
        if unknown := [key for key in given if key not in columns and key not in coefficients]:
            raise ValueError(
                f"{name} names {listing(unknown)}, but the columns are {listing(schema.term_names)}."
            )
        values = as_floats([given.get(column, default) for column in columns], name)[owners]
        for key in given.keys() - columns.keys():
            values[coefficients[key]] = given[key]
        return values
    values = as_floats(given, name)
    if values.shape == (len(schema.term_names),):
        return values[owners]
    if values.shape not in ((), (len(owners),)):
        raise ValueError(
            f"{name} has shape {values.shape}. Give one number, one for each of the {len(schema.term_names)} "
            f"terms or {len(owners)} coefficients, or a dict by name."
        )
    return np.broadcast_to(values, len(owners))


def _matrix(given: Any, schema: Schema) -> Any:
    from scipy.sparse import csr_array

    values, width = given if is_sparse(given) else as_floats(given, "tikhonov"), len(schema.owners)
    if values.ndim != 2 or values.shape[1] != width or not values.shape[0]:
        raise ValueError(
            f"tikhonov must be a matrix with a column for each of the {width} coefficients "
            f"({listing(schema.coefficient_names, 4)}); got shape {values.shape}."
        )
    matrix = csr_array(as_matrix(values), dtype=np.float64)
    if not np.isfinite(matrix.data).all():
        raise ValueError("tikhonov contains NaN or infinity.")
    return matrix


def column_spread(source: Source) -> Array:
    """Each column's weighted standard deviation; without an intercept, its root mean square."""
    skip = source.design.n_columns - 1
    parts = source.reduce(portable(lambda block: block.design.gram(block.weights, skip)), 2 * skip)
    return _gram_spread(source, Hessian(*parts))


def _gram_spread(source: Source, gram: Hessian) -> Array:
    spread = gram.spread() / (1.0 if source.design.constant else np.sqrt(source.total_weight))
    if not np.isfinite(spread.sum()):
        raise NonFiniteError
    return np.where(spread**2 * source.total_weight > 1e-13 * gram.diagonal(), spread, 0.0)


def _spread(source: Source, gram: Hessian | None) -> Array:
    spread = column_spread(source) if gram is None else _gram_spread(source, gram)
    return np.where(spread > 0, spread, 1.0)
