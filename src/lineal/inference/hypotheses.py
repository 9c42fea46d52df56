"""Linear hypotheses about the estimates, written as text or as a matrix."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.inference.estimates import MAX_TESTED, Estimates, Test, chi_square, wald_table
from lineal.inference.rendering import number, p_value
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.arrays import as_floats

if TYPE_CHECKING:
    import pandas

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(?![\w.])")
_WORD = re.compile(r"[^-+*/=]*")
_OPERATORS = "+-*/="


@dataclass(frozen=True, repr=False, eq=False)
class Hypothesis:
    """A joint Wald test: F if there is a `df_residual`, and else chi-square.

    `contrasts` has each restriction's left side less its right, with its own error, test and interval.
    """

    statistic: float
    df: float
    df_residual: float | None
    p_value: float
    contrasts: "pandas.DataFrame"

    def __repr__(self) -> str:
        name = f"Chi-square({self.df})" if self.df_residual is None else f"F({self.df}, {self.df_residual:g})"
        return f"{self.contrasts}\n\n{name} = {number(self.statistic)}, p-value {p_value(self.p_value)}"


def check_hypothesis(estimates: Estimates, statement: Any, value: Any, level: float) -> Hypothesis:
    import pandas

    covariance = estimates.required_covariance()
    names, matrix, targets = _restrictions(estimates.labels, statement, value)
    is_sound = covariance.determines(matrix)
    if estimates.is_infinite is not None:
        is_sound &= ~matrix[:, estimates.is_infinite].any(axis=1)
    if not is_sound.all():
        raise ValueError(
            f"The data does not determine {listing(np.array(names)[~is_sound].tolist())}: "
            "it involves collinear or separated coefficients."
        )
    if (
        covariance.n_targets > 1
        and matrix.reshape(len(matrix), covariance.n_targets, -1).any((0, 2)).sum() > 1
    ):
        raise ValueError("A hypothesis can involve only one of the targets.")
    differences, spread = matrix @ estimates.values - targets, covariance.of(matrix)
    basis = _independent(matrix, targets)
    test = Test.of(chi_square(differences[basis], spread[np.ix_(basis, basis)]), len(basis), covariance.df)
    table = wald_table(differences, spread.diagonal(), covariance.df, level)
    return Hypothesis(*test, pandas.DataFrame(table, pandas.Index(names, name="restriction")))


def _restrictions(labels: list[str], statement: Any, value: Any) -> tuple[list[str], Array, Array]:
    texts = [statement] if isinstance(statement, str) else statement
    if not hasattr(texts, "__len__") or not 0 < len(texts) <= max(MAX_TESTED, len(labels)):
        raise ValueError(f"A hypothesis is text, or a list or matrix of 1 to {MAX_TESTED:,} restrictions.")
    if all(isinstance(text, str) for text in texts) and np.ndim(texts) == 1:
        places = {label: index for index, label in enumerate(labels)}
        names, rows = zip(*(row for text in texts for row in _equations(text, places)), strict=True)
        matrix, constants = np.array(rows)[:, :-1], np.array(rows)[:, -1]
    else:
        matrix = np.atleast_2d(as_floats(statement, "The hypothesis"))
        if matrix.shape[1:] != (len(labels),):
            raise ValueError(
                f"The matrix needs a column for each of the {len(labels)} estimates ({listing(labels, 4)}); "
                f"got shape {matrix.shape}."
            )
        names, constants = tuple(f"row {index}" for index in range(len(matrix))), np.zeros(len(matrix))
    values = as_floats(value, "value")
    if values.shape not in ((), (len(matrix),)):
        raise ValueError(f"value must be one number, or one for each of the {len(matrix)} restrictions.")
    if not (np.isfinite(matrix).all() and np.isfinite(values - constants).all() and matrix.any(axis=1).all()):
        raise ValueError("Every restriction needs finite numbers, and at least one coefficient.")
    return list(names), matrix, values - constants


def _equations(text: str, places: Mapping[str, int]) -> Iterator[tuple[str, Array]]:
    """For `a = b = c`, the rows of `a - b` and `b - c`. The last entry of a row is its constant."""
    sides, written = [np.zeros(len(places) + 1)], [""]
    factor, place, operator = 1.0, -1, "*"  # The product being read, and what joins the next operand to it.
    for kind, token in (*_tokens(text, places), ("operator", "=")):
        if kind != "operator":
            if not operator or (kind == "name" and (place >= 0 or operator == "/")):
                raise ValueError(f"{text!r} is not a sum of coefficients times numbers, such as 'a = 2 * b'.")
            if kind == "name":
                place = places[token]
            else:
                factor *= float(token) if operator == "*" else 1 / (float(token) or np.nan)
            operator = ""
        elif operator:
            if token not in "+-":
                raise ValueError(f"{text!r} lacks a coefficient or a number beside {token!r}.")
            factor *= -1 if token == "-" else 1
        elif token in "*/":
            operator = token
        else:
            sides[-1][place] += factor
            factor, place, operator = -1.0 if token == "-" else 1.0, -1, "*"
        if (kind, token) == ("operator", "="):
            sides.append(np.zeros(len(places) + 1))
            written.append("")
        else:
            written[-1] += f" {token}"
    count = max(1, len(sides) - 2)  # Without an equals sign, the right side is the empty one at the end.
    for index in range(count):
        yield f"{written[index]} ={written[index + 1] or ' 0'}".strip(), sides[index] - sides[index + 1]


def _tokens(text: str, places: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    """Names may hold operators, as `age[<25]` does, so the longest known one is tried first."""
    lengths, at = sorted({len(name) for name in places} - {0}, reverse=True), 0
    while at < len(text):
        quote = int(text[at] == "`")
        start = at + quote
        candidates = (text[start : start + length] for length in lengths)
        name = next((c for c in candidates if c in places and _ends(text, start + len(c), quote)), None)
        digits = _NUMBER.match(text, at)
        if text[at].isspace():
            at += 1
        elif digits and len(digits[0]) >= len(name or ""):
            yield "number", digits[0]
            at = digits.end()
        elif name:
            yield "name", name
            at += len(name) + 2 * quote
        elif text[at] in _OPERATORS:
            yield "operator", text[at]
            at += 2 if text.startswith("==", at) else 1
        else:
            word = _WORD.match(text, at)[0].strip(" `")  # type: ignore[index]
            close = difflib.get_close_matches(word, list(places)[:10_000], 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"They are {listing(list(places))}."
            raise ValueError(f"{word!r} is not one of the coefficients. {hint}")


def _ends(text: str, at: int, is_quoted: int) -> bool:
    following = text[at : at + 1]
    return following == "`" if is_quoted else following in _OPERATORS or following.isspace()


def _independent(matrix: Array, targets: Array) -> Array:
    """Restrictions that imply the others."""
    from scipy.linalg import qr

    rows = np.column_stack([matrix[:, matrix.any(axis=0)], targets])
    rows /= np.maximum(np.abs(rows).max(axis=0), 1e-300)
    rows /= np.linalg.norm(rows[:, :-1], axis=1, keepdims=True)
    root, order = qr(rows[:, :-1].T, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(root.diagonal()) > 1e-10)
    if np.linalg.matrix_rank(rows, tol=1e-9) > rank:
        raise ValueError("The restrictions contradict each other.")
    return order[:rank]
