"""Named estimates with their covariance: the table of a summary, and Wald tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from lineal.inference.covariance import Covariance
from lineal.runtime.arrays import Array

if TYPE_CHECKING:
    import pandas

INTERCEPT = "(Intercept)"
COLUMNS = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")
_MAX_MATRIX = 10_000
MAX_TESTED = 2048  # Coefficients in one Wald test, which inverts their covariance matrix.


class Test(NamedTuple):
    """An F test if there is a `df_residual`, and else a chi-square test."""

    statistic: float
    df: float
    df_residual: float | None
    p_value: float

    @classmethod
    def of(cls, chi_square: float, df: float, df_residual: float | None) -> "Test":
        if not df > 0:
            return cls(np.nan, df, df_residual, np.nan)
        chi_square = float(np.maximum(chi_square, 0))
        if df_residual is None:
            return cls(chi_square, df, None, float(special.chdtrc(df, chi_square)))
        return cls(chi_square / df, df, df_residual, float(special.fdtrc(df, df_residual, chi_square / df)))


@dataclass(frozen=True)
class Estimates:
    """`values` holds all `names` for the first of the `outputs`, then for the second, and so on."""

    names: Sequence[str]
    outputs: Sequence[Any] | None
    values: Array
    covariance: Covariance | None = None
    is_infinite: Array | None = None  # Under separation.

    @property
    def n_outputs(self) -> int:
        return 1 if self.outputs is None else len(self.outputs)

    @property
    def has_intercept(self) -> bool:
        return INTERCEPT in self.names[:1]

    @property
    def labels(self) -> list[str]:
        if self.outputs is None:
            return list(self.names)
        return [f"{output}: {name}" for output in self.outputs for name in self.names]

    def table(self, level: float) -> dict[str, Array]:
        if self.covariance is None:
            return wald_table(self.values, np.full(len(self.values), np.nan), None, level)
        variances = self.covariance.variances()
        if self.is_infinite is not None:
            variances[self.is_infinite] = np.nan
        return wald_table(self.values, variances, self.covariance.df, level)

    def frame(self, columns: Any) -> "pandas.DataFrame":
        import pandas

        if self.outputs is None:
            return pandas.DataFrame(columns, pandas.Index(self.names, name="term"))
        index = pandas.MultiIndex.from_product([self.outputs, self.names], names=["output", "term"])
        return pandas.DataFrame(columns, index)

    def matrix(self) -> Array:
        """The covariance matrix, with NaN for what has no standard error."""
        from scipy import sparse

        if len(self.values) > _MAX_MATRIX:
            raise ValueError(f"The covariance matrix is formed for at most {_MAX_MATRIX:,} estimates.")
        covariance = self.required_covariance()
        matrix = covariance.of(sparse.eye_array(len(self.values), format="csr"))
        is_unknown, target = (
            np.isnan(self.table(0.5)["std_error"]),
            np.arange(len(matrix)) * covariance.n_targets // len(matrix),
        )
        matrix[is_unknown | is_unknown[:, None] | (target != target[:, None])] = np.nan
        return matrix

    def of_terms(self, positions: Array) -> Array:
        """The estimates, for every output, of these coefficients of the schema."""
        firsts = np.arange(self.n_outputs) * len(self.names) + self.has_intercept
        return (firsts[:, None] + positions).ravel()

    def required_covariance(self) -> Covariance:
        if self.covariance is None:
            raise ValueError(
                "There are no standard errors here. Under a penalty or bounds, or with too many "
                "coefficients, use bootstrap. A model that is not from lineal.fit needs its rows: call "
                "summary(X, y), and pass that to predict_interval as summary=."
            )
        return self.covariance

    def variances(self, combinations: Array) -> Array:
        """Of each row's combination of the estimates; NaN if the data does not determine it."""
        covariance = self.required_covariance()
        variances = np.concatenate(
            [
                covariance.of(rows).diagonal()
                for rows in np.array_split(combinations, -(-len(combinations) // 256))
            ]
        )
        return np.where(covariance.determines(combinations), variances, np.nan)

    def joint(self, chosen: Array) -> tuple[float, float]:
        """Wald's chi-square and its degrees of freedom, for the estimable part of these being zero."""
        from scipy import linalg, sparse

        covariance = self.required_covariance()
        chosen = chosen[~covariance.is_void[chosen]]
        if not len(chosen):
            return 0.0, 0
        if len(chosen) > MAX_TESTED or (self.is_infinite is not None and self.is_infinite[chosen].any()):
            return np.nan, len(chosen)
        values = self.values[chosen]
        matrix = covariance.of(sparse.eye_array(len(self.values), format="csr")[chosen])
        if (null := covariance.null[chosen]).any():
            unit = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))[:, None]
            null = null[:, null.any(axis=0)] / unit
            estimable = linalg.null_space((null / np.linalg.norm(null, axis=0)).T, rcond=1e-9) / unit
            values, matrix = estimable.T @ values, estimable.T @ matrix @ estimable
        return chi_square(values, matrix), len(values)


def chi_square(values: Array, matrix: Array) -> float:
    """NaN if the covariance matrix is singular, as it is with fewer clusters than values."""
    if not len(values):
        return 0.0
    if not (matrix.diagonal() > 0).all():
        return np.nan
    unit = np.sqrt(matrix.diagonal())
    variances, vectors = np.linalg.eigh(matrix / np.outer(unit, unit))
    if variances[0] <= 1e-13 * variances[-1]:
        return np.nan
    return float(np.sum((vectors.T @ (values / unit)) ** 2 / variances))


def wald_table(values: Array, variances: Array, df: float | None, level: float) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        errors = np.sqrt(variances)
        statistics = values / errors
    tails = special.ndtr(-np.abs(statistics)) if df is None else special.stdtr(df, -np.abs(statistics))
    margins = critical_value(level, df) * errors
    columns = values, errors, statistics, 2 * tails, values - margins, values + margins
    return dict(zip(COLUMNS, columns, strict=True))


def critical_value(level: float, df: float | None) -> float:
    tail = tail_probability(level)
    return -float(special.ndtri(tail) if df is None else special.stdtrit(df, tail))


def tail_probability(level: Any) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    return (1 - float(level)) / 2


def stacked(slopes: Array, intercept: Array | None, has_reference_class: bool = False) -> Array:
    """In the order of `Estimates.values`, from arrays by coefficient, output and any further axes."""
    values = slopes if intercept is None else np.concatenate([intercept[None], slopes])
    if has_reference_class:
        values = values[:, 1:] - values[:, :1]
    return values.swapaxes(0, 1).reshape(values.shape[0] * values.shape[1], *values.shape[2:])
