"""The allowed values of parameters. A name means the same in every estimator that has it."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from lineal.runtime.errors import listing

OWN_SOLVERS = ("auto", "gd", "sgd", "normal", "qr")
# These all name ways to the same optimum, which "auto" reaches.
FOREIGN_SOLVERS = (
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
    "svd",
    "cholesky",
    "lsqr",
    "sparse_cg",
)

Rule = tuple[Callable[[Any], bool], str]


def _number(low: float, high: float = np.inf, closed: bool = True, kind: Any = Real) -> Callable[[Any], bool]:
    plain = (int, float) if kind is Real else (int,)  # Asking an abstract class is slow.

    def is_valid(value: Any) -> bool:
        if type(value) not in plain and not isinstance(value, kind):
            return False
        return bool((low <= value if closed else low < value) and value <= high and value < np.inf)

    return is_valid


def _one_of(*options: str | None) -> Rule:
    return (
        lambda value: isinstance(value, str | None) and value in options
    ), f"one of {listing(options, 20)}"


def _or(option: str | None, rule: Rule) -> Rule:
    return (
        lambda value: (type(value) is type(option) and value == option) or rule[0](value)
    ), f"{rule[1]}, or {option!r}"


def _each(rule: Rule) -> Rule:
    def is_valid(value: Any) -> bool:
        return rule[0](value) or (np.ndim(value) == 1 and len(value) > 0 and all(map(rule[0], value)))

    return is_valid, rule[1]


_FLAG: Rule = (lambda value: isinstance(value, bool | np.bool_)), "True or False"
_POSITIVE: Rule = _number(0, closed=False), "a number above 0"
_NOT_NEGATIVE: Rule = _number(0), "a finite number, 0 or more"
_COUNT: Rule = _number(1, kind=Integral), "a whole number, 1 or more"
_INVERSE: Rule = (lambda value: isinstance(value, Real) and float(value) > 0), "above 0, or np.inf"
_SHARE: Rule = _number(0, 1), "a number between 0 and 1"
_FINITE: Rule = _number(-np.inf, closed=False), "a finite number"

RULES: dict[str, Rule] = {
    **dict.fromkeys(
        ["fit_intercept", "positive", "warm_start", "standardize", "dual", "refit", "firth"], _FLAG
    ),
    "alpha": _each(_NOT_NEGATIVE),
    "C": _INVERSE,
    "l1_ratio": _or(None, _each(_SHARE)),
    "l1_ratios": _or(None, _each(_SHARE)),
    "tol": _NOT_NEGATIVE,
    "use_legacy_attributes": _or("auto", _FLAG),
    "eps": _or(None, (_number(0, 1, closed=False), "a number above 0 and at most 1")),
    "max_iter": _or(None, (_number(0, kind=Integral), "a whole number, 0 or more")),
    "n_jobs": _or(
        None, ((lambda value: isinstance(value, Integral) and value != 0), "a whole number other than 0")
    ),
    "learning_rate": _or("auto", _POSITIVE),
    "batch_size": _or("auto", _COUNT),
    "theta": _or(None, _POSITIVE),
    "power": _FINITE,
    "var_power": _FINITE,
    "solver": _one_of(*OWN_SOLVERS, *FOREIGN_SOLVERS),
    "penalty": _one_of("auto", "l1", "l2", "elasticnet", "none", None),
    "multi_class": _one_of("auto", "multinomial", "ovr", "ovo", "ecoc"),
    "unseen": _one_of("warn", "error"),
    "missing": _one_of("error", "drop", "impute"),
    "rule": _one_of("min", "1se"),
    "selection": _one_of("cyclic", "random"),
    "class_weight": (
        (lambda value: value is None or hasattr(value, "items") or value == "balanced"),
        "'balanced', a dict, or None",
    ),
}


def check_parameters(estimator: Any) -> None:
    defaults = type(estimator)
    for name, value in vars(estimator).items():
        if name in RULES and value is not getattr(defaults, name, RULES):
            check_value(name, value)


def check_value(name: str, value: Any) -> None:
    is_valid, wanted = RULES[name]
    if not is_valid(value):
        raise ValueError(f"{name} must be {wanted}; got {value!r}.")


def single(value: Any, name: str) -> float:
    """For a parameter that only some estimators take several of."""
    if type(value) is not float and not isinstance(value, Real):
        raise ValueError(f"{name} must be a single number here; got {value!r}.")
    return float(value)


def as_grid(values: Any, name: str, positive: bool = False) -> np.ndarray:
    """Strengths given by the user, in their order."""
    is_valid, wanted = _each(_INVERSE if name == "Cs" else _POSITIVE if positive else _NOT_NEGATIVE)
    is_floats = isinstance(values, np.ndarray) and values.dtype.kind == "f" and values.size
    if not is_valid([values.min(), values.max()] if is_floats and values.ndim == 1 else values):
        raise ValueError(
            f"{name} must be a number of values to try, or a list in which each is {wanted}; got {values!r}."
        )
    return np.atleast_1d(np.asarray(values, np.float64))


def as_count(value: Any, name: str) -> int | None:
    """The size of an automatic grid, or None if `value` is not a request for one."""
    if not isinstance(value, Integral):
        return None
    if int(value) < 1:
        raise ValueError(f"{name} must be at least 1; got {value!r}.")
    return int(value)
