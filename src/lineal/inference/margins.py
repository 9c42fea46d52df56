"""Average marginal effects: how the mean response moves with each column, averaged over rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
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
from lineal.schema.formula.expressions import CONDITIONS
from lineal.schema.formula.schema import FormulaSchema
from lineal.schema.formula.variables import Category
from lineal.schema.frames import Frame, Kind, Labelled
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
    effects = dict(_Effects(fitted, rows).of(columns))
    if not effects:
        raise ValueError("The model has no column with a marginal effect.")
    table = np.stack(list(effects.values()), axis=1)
    values, gradients = table[:, :, 0].ravel(), table[:, :, 1:].reshape(-1, len(estimates.values))
    variances, df = np.full(len(values), np.nan), None
    if estimates.covariance is not None:
        variances, df = estimates.variances(gradients), estimates.covariance.df
    named = Estimates(list(effects), classes if len(table) > 1 else None, values)
    return named.frame(wald_table(values, variances, df, level))


class _Effects:
    """An effect has a row per output: its value, and then its gradient in the estimates."""

    def __init__(self, fitted: Fitted, rows: Rows) -> None:
        self.fitted, self.schema, self.rows = fitted, fitted.problem.schema, rows
        self.slopes, self.intercept = fitted.problem.to_user(fitted.coef.reshape(-1, fitted.loss.n_outputs))
        self.spread = fitted.problem.in_user_order(column_spread(fitted.source))

    def of(self, columns: Sequence[Any] | None) -> Iterator[tuple[str, Array]]:
        schema, levels = self.schema, self.schema.levels
        if unknown := [name for name in columns or () if name not in schema.column_names]:
            raise ValueError(
                f"The model does not use {listing(unknown)}, only {listing(schema.column_names)}."
            )
        (plain, stepped), skipped = _uses(schema), []
        for name in columns or schema.column_names:
            if name in plain:
                yield str(name), self._of_plain(plain[name])
            elif name in levels and (columns or len(levels[name]) <= MAX_LEVELS):
                first, *others = levels[name]
                reference = self._with(name, first)
                for label in others:
                    yield (
                        f"{name}[{'(missing)' if label is None else label}]",
                        self._with(name, label) - reference,
                    )
            elif name not in levels and name not in stepped and schema.kinds[name] is not Kind.LABEL:
                yield str(name), self._of_transformed(name)
            else:
                skipped.append(name)
        if skipped:
            warn(
                f"No marginal effect for {listing(skipped)}. A column that acts in steps has no derivative, "
                f"and a factor of more than {MAX_LEVELS} levels must be named in columns=."
            )

    def _of_plain(self, position: int) -> Array:
        """For a number that is a term by itself and part of no other, so that no row needs encoding again."""
        unit = np.eye(len(self.slopes), 1, -position)
        column = self.fitted.problem.from_user(unit, np.zeros(1))[:, 0]

        def changed(change: Callable[[Array], Any]) -> Array:
            return self._mean(self.fitted, None, position, lambda block: change(block.design.matvec(column)))

        if not self.fitted.source.reduce(lambda block: [_count_not_binary(block.design.matvec(column))])[0]:
            return changed(lambda values: 1 - values) - changed(lambda values: -values)
        step = _STEP * (self.spread[position] or 1.0)
        return (changed(lambda _: step) - changed(lambda _: -step)) / (2 * step)

    def _of_transformed(self, name: Any) -> Array:
        values = self._frame().column(name)
        if not _count_not_binary(values):
            return self._with(name, 1.0) - self._with(name, 0.0)
        step = _STEP * (np.nanstd(values) or 1.0)
        # Near zero a step must stay on its side, where a logarithm or a root is defined.
        steps = np.where(values == 0, step, np.clip(10 * _STEP * np.abs(values), 1e-4 * step, step))
        high, low = values + steps, values - steps * ((values != 0) | (np.nanmin(values) < 0))
        factors = np.nan_to_num(1 / (high - low))
        return self._with(name, high, factors) - self._with(name, low, factors)

    def _frame(self) -> Frame:
        assert self.rows.frame is not None
        return self.rows.frame.take(self.rows.kept)

    def _with(self, name: Any, values: Any, factors: Array | None = None) -> Array:
        """The average with one column replaced. Rows count `factors` times their weight."""
        source, encoded = (
            self.fitted.problem.source,
            self.schema.encode(_Changed(self._frame(), name, values)),
        )
        rows = Rows(None, source.n_rows, None, source.weights)
        problem = Problem.of(rows, self.schema, encoded, source.y, source.offset, self.fitted.has_intercept)
        coef = problem.from_user(self.slopes, self.intercept).ravel()
        return self._mean(replace(self.fitted, problem=problem, coef=coef), factors)

    def _mean(
        self,
        fitted: Fitted,
        factors: Array | None,
        position: int = 0,
        change: Callable[[Block], Any] = lambda block: 0.0,
    ) -> Array:
        """The average mean response, after adding `change` to the column of the coefficient at `position`."""
        problem, link, outputs = fitted.problem, fitted.loss.link, fitted.loss.n_outputs

        def task(block: Block) -> tuple[Array, Array, Array]:
            added = np.broadcast_to(change(block), len(block.y))
            eta = fitted.predictor(block) + np.multiply.outer(added, self.slopes[position].squeeze())
            mean = link.inverse(eta).reshape(len(eta), -1)
            if outputs == 1:
                jacobian = link.inverse_derivative(eta)
            else:
                jacobian = (mean[:, :, None] * (np.eye(outputs) - mean[:, None, :])).reshape(len(eta), -1)
            jacobian = scale_rows(jacobian, block.weights)
            return (
                scale_rows(mean, block.weights).sum(axis=0),
                block.design.rmatvec(jacobian),
                added @ jacobian,
            )

        source = problem.source.reweighted(factors)
        total, gradient, through_change = source.reduce(task, len(fitted.coef) * outputs)
        gradient = gradient.reshape(len(gradient), outputs, outputs)
        slopes = problem.in_user_order(gradient + source.design.shift[:, None, None] * gradient[-1])
        slopes[position] += np.reshape(through_change, (outputs, outputs))
        first = int(fitted.has_reference_class)
        gradient = stacked(slopes[:, first:], gradient[-1, first:] if fitted.has_intercept else None)
        return np.column_stack([total, gradient.T]) / problem.source.total_weight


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


def _uses(schema: Schema) -> tuple[dict[Any, int], set[Any]]:
    """The position of each column that is only a term by itself, and the columns that act in steps."""
    if not isinstance(schema, FormulaSchema):
        terms = zip(schema.column_names, schema.terms, strict=True)
        levels = schema.levels
        return {name: int(term.positions[0]) for name, term in terms if name not in levels}, set()
    variables = [[schema.variables[place] for place in product.variables] for product in schema.products]
    counts = Counter(name for term in variables for each in term for name in each.expression.columns)
    plain, stepped = {}, set()
    for (first, *others), term in zip(variables, schema.terms, strict=True):
        for each in (first, *others):
            operations = {node.op for node in each.expression.walk()}
            if isinstance(each, Category) or operations & {*CONDITIONS, "is", "floor", "ceil", "%"}:
                stepped.update(each.expression.columns)
        op, (name, *_) = first.expression
        if (
            op == "column"
            and not (others or name in stepped)
            and counts[name] == 1
            and not getattr(first, "basis", None)
        ):
            plain[name] = int(term.positions[0])
    return plain, stepped
