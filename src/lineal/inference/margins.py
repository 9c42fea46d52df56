"""Average marginal effects: how the mean response moves with each column, averaged over rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.fitting.problem import Problem
from lineal.fitting.regularisation import column_spread
from lineal.fitting.rows import Rows
from lineal.inference.estimates import Estimates, stacked, wald_table
from lineal.inference.fitted import Fitted
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.errors import listing, warn
from lineal.schema.columns import Kind, Labelled
from lineal.schema.factors import Factor
from lineal.schema.formula.schema import FormulaSchema
from lineal.schema.formula.variables import Category
from lineal.schema.frames import Frame
from lineal.schema.schema import Schema
from lineal.sources.base import Block

if TYPE_CHECKING:
    import pandas

MAX_LEVELS = 100  # Each costs a pass over the rows. A factor with more is left out unless it is asked for.
_STEP = 1e-5  # Of a central difference, in standard deviations: it balances rounding against curvature.


def marginal_effects(
    fitted: Fitted,
    estimates: Estimates,
    rows: Rows,
    columns: Sequence[Any] | None,
    classes: Any,
    level: float,
) -> "pandas.DataFrame":
    """A derivative for a number, and a difference for a column of 0 and 1 or from a factor's first level."""
    schema = fitted.problem.schema
    if unknown := [name for name in columns or () if name not in schema.column_names]:
        raise ValueError(f"The model does not use {listing(unknown)}, only {listing(schema.column_names)}.")
    averages, skipped = _Averages(fitted, rows), []
    found: dict[str, Array] = {}
    for name in columns or schema.column_names:
        if (effects := averages.effects(name, None if columns else MAX_LEVELS)) is None:
            skipped.append(name)
            continue
        chosen = estimates.of_terms(averages.positions[name])
        if estimates.is_infinite is not None and estimates.is_infinite[chosen].any():
            for effect in effects.values():
                effect[:, 1:] = np.nan
        found |= effects
    if skipped:
        warn(
            f"No marginal effect for {listing(skipped)}. A column that acts in steps has no derivative, "
            f"and a factor of more than {MAX_LEVELS} levels must be named in columns=."
        )
    if not found:
        raise ValueError("The model has no column with a marginal effect.")
    table = np.stack(list(found.values()), axis=1)
    values, gradients = table[:, :, 0].ravel(), table[:, :, 1:].reshape(-1, len(estimates.values))
    variances, df = np.full(len(values), np.nan), None
    if estimates.covariance is not None:
        variances, df = estimates.variances(gradients), estimates.covariance.df
    named = Estimates(list(found), classes if len(table) > 1 else None, values)
    return named.frame(wald_table(values, variances, df, level))


class _Averages:
    """The average mean response with one column changed. Each has a row per output: value, then gradient.

    A plain column is a term by itself and part of no other. Changing it needs no new encoding.
    """

    def __init__(self, fitted: Fitted, rows: Rows) -> None:
        self.fitted, self.schema, self.levels = fitted, fitted.problem.schema, fitted.problem.schema.levels
        self.frame = rows.frame and rows.frame.take(rows.kept)
        self.slopes, self.intercept = fitted.problem.to_user(fitted.coef.reshape(-1, fitted.loss.n_outputs))
        self.spread = fitted.problem.in_user_order(column_spread(fitted.source))
        self.positions, self.plain = column_uses(self.schema)

    def effects(self, name: Any, max_levels: int | None) -> dict[str, Array] | None:
        if name not in self.levels:
            if name in self.plain:
                return {str(name): self._of_plain_number(self.positions[name])}
            is_smooth = name not in self.schema.stepped and self.schema.kinds[name] is not Kind.LABEL
            return {str(name): self._of_number(name)} if is_smooth else None
        levels, positions = self.levels[name], self.positions[name]
        if len(levels) > (max_levels or len(levels)):
            return None
        if name in self.plain:
            own = [None] * (len(levels) - len(positions)) + positions.tolist()  # A reference has none.
            first, *others = (self._average(cleared=positions, position=each, added=1.0) for each in own)
        else:
            first, *others = (self._with(name, level) for level in levels)
        names = Factor(name, levels, (), reference=True).coefficient_names
        return {label: average - first for label, average in zip(names, others, strict=True)}

    def _of_plain_number(self, positions: Array) -> Array:
        (position,) = positions
        column = self.fitted.problem.from_user(np.eye(len(self.slopes), 1, -position), np.zeros(1))[:, 0]
        if not self.fitted.source.reduce(lambda block: [_count_not_binary(block.design.matvec(column))])[0]:
            return self._average(positions, position, 1.0) - self._average(positions)
        step = _STEP * (self.spread[position] or 1.0)
        return (self._average(None, position, step) - self._average(None, position, -step)) / (2 * step)

    def _of_number(self, name: Any) -> Array:
        assert self.frame is not None
        values = self.frame.column(name)
        if not _count_not_binary(values):
            return self._with(name, 1.0) - self._with(name, 0.0)
        step = _STEP * (np.nanstd(values) or 1.0)
        # Near zero a step must stay on its side, where a logarithm or a root is defined.
        steps = np.where(values == 0, step, np.clip(10 * _STEP * np.abs(values), 1e-4 * step, step))
        high, low = values + steps, values - steps * ((values != 0) | (np.nanmin(values) < 0))
        factors = np.nan_to_num(1 / (high - low))
        return self._with(name, high, factors) - self._with(name, low, factors)

    def _with(self, name: Any, values: Any, factors: Array | None = None) -> Array:
        """With one column replaced. Rows count `factors` times their weight."""
        assert self.frame is not None
        source, encoded = self.fitted.problem.source, self.schema.encode(_Changed(self.frame, name, values))
        rows = Rows(None, source.n_rows, None, source.weights)
        problem = Problem.of(rows, self.schema, encoded, source.y, source.offset, self.fitted.has_intercept)
        return self._average(problem=replace(problem, source=problem.source.reweighted(factors)))

    def _average(
        self,
        cleared: Array | None = None,
        position: int | None = None,
        added: float = 0.0,
        problem: Problem | None = None,
    ) -> Array:
        """With the columns of the `cleared` coefficients at zero, and `added` to the one at `position`."""
        fitted, link, outputs = self.fitted, self.fitted.loss.link, self.fitted.loss.n_outputs
        problem, is_kept = problem or fitted.problem, np.ones((len(self.slopes), 1))
        is_kept[[] if cleared is None else cleared] = 0
        coef = fitted.objective.shaped(problem.from_user(self.slopes * is_kept, self.intercept))
        change = 0.0 if position is None else added * self.slopes[position]

        def task(block: Block) -> tuple[Array, Array, Array]:
            eta = block.predictor(coef) + change
            mean = link.inverse(eta).reshape(len(eta), -1)
            if outputs == 1:
                jacobian = link.inverse_derivative(eta)
            else:
                jacobian = (mean[:, :, None] * (np.eye(outputs) - mean[:, None, :])).reshape(len(eta), -1)
            jacobian, mean = scale_rows(jacobian, block.weights), scale_rows(mean, block.weights)
            return mean.sum(axis=0), block.design.rmatvec(jacobian), jacobian.sum(axis=0)

        total, gradient, constant = problem.source.reduce(task, coef.size * outputs)
        gradient, constant = gradient.reshape(-1, outputs, outputs), np.reshape(constant, (outputs, outputs))
        slopes = problem.in_user_order(gradient + np.multiply.outer(problem.source.design.shift, constant))
        slopes *= is_kept[:, None]
        if position is not None:
            slopes[position] += added * constant
        first = int(fitted.has_reference_class)
        gradient = stacked(slopes[:, first:], constant[first:] if fitted.has_intercept else None)
        return np.column_stack([total, gradient.T]) / fitted.source.total_weight


class _Changed(Frame):
    """A frame in which one column holds other numbers, or one label throughout."""

    def __init__(self, frame: Frame, name: Any, values: Any) -> None:
        vars(self).update(vars(frame))
        self._name, self._values = name, values

    def column(self, name: Any) -> Array:
        return np.full(self.n_rows, self._values, np.float64) if name == self._name else super().column(name)

    def labelled(self, name: Any) -> Labelled:
        if name != self._name:
            return super().labelled(name)
        return Labelled(np.zeros(self.n_rows, np.int8), [self._values])


def _count_not_binary(values: Array) -> int:
    return int(np.count_nonzero(np.minimum(np.abs(values), np.abs(values - 1)) > 1e-14))


def column_uses(schema: Schema) -> tuple[dict[Any, Array], set[Any]]:
    """The coefficients that each column has a part in, and the columns that are plain."""
    if not isinstance(schema, FormulaSchema):
        terms = zip(schema.column_names, schema.terms, strict=True)
        return {name: term.positions for name, term in terms}, set(schema.column_names)
    uses: dict[Any, list[Array]] = {name: [] for name in schema.column_names}
    bare = set()
    for product, term in zip(schema.products, schema.terms, strict=True):
        for variable in (schema.variables[place] for place in product.variables):
            for name in variable.expression.columns:
                uses[name].append(term.positions)
        is_bare = len(product.variables) == 1 and variable.expression.op == "column"
        if is_bare and (
            not variable.bins and product.coded if isinstance(variable, Category) else not variable.basis
        ):
            bare.add(variable.expression.args[0])
    positions = {name: np.concatenate([np.empty(0, np.intp), *parts]) for name, parts in uses.items()}
    return positions, {name for name in bare if len(uses[name]) == 1}
