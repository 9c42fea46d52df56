"""Functions and links from the basic operations.

Databases stop a whole query at the logarithm of zero, and PostgreSQL even when `exp` underflows. So each
function here gives null outside its domain, and takes care never to be evaluated there.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lineal.export.graph.values import Operand, Value, apply, case, total, value
from lineal.export.refusal import Unsupported
from lineal.losses.links import IDENTITY, ComplementaryLogLog, Link, Log, Logit, Power, Probit

_LEAST_EXPONENT, _GREATEST_EXPONENT = -690.0, 709.0
_SURE = 300.0  # Log odds beyond this count as this, which leaves room to square a probability.


def exp(x: Value) -> Value:
    return case((x < _LEAST_EXPONENT, 0), (x <= _GREATEST_EXPONENT, apply("exp", x)))


def log(x: Value) -> Value:
    return apply("log", case((x > 0, x)))


def minimum(a: Value, b: Operand) -> Value:
    return case((a <= b, a), (a > b, b))


def maximum(a: Value, b: Operand) -> Value:
    return case((a >= b, a), (a < b, b))


def is_not_zero(x: Value) -> Value:
    return apply("or", x < 0, x > 0)


def divide(a: Value, b: Value) -> Value:
    return a / (b if b.op == "constant" and b.data else case((is_not_zero(b), b)))


def power(a: Value, b: Value) -> Value:
    if b.op == "constant" and b.data > 0:
        return apply("^", a if b.data.is_integer() else case((a >= 0, a)), b)
    is_whole = apply("=", apply("floor", b), b)
    return apply("^", case((a > 0, a), (a < 0, case((is_whole, a))), (b >= 0, a)), b)


def remainder(a: Value, b: Value) -> Value:
    if b.op != "constant" or not b.data.is_integer() or not b.data:
        raise Unsupported("it uses % with a divisor that is not a whole number, which would round otherwise")
    return a - b * apply("floor", a / b)


def sign(x: Value) -> Value:
    return case((x > 0, 1), (x < 0, -1), (x <= 0, 0))


def _test(holds: Value, fails: Value) -> Value:
    return case((holds, 1), (fails, 0))


def _equal(a: Value, b: Value) -> Value:
    return _test(apply("=", a, b), apply("or", a < b, a > b))


def _truth(x: Value) -> Value:
    return 1 - _equal(x, value(0))


# The operations of a formula's expressions. A condition is 1 or 0.
OPERATIONS: dict[str, Callable[..., Value]] = {
    **{op: functools.partial(apply, op) for op in ("+", "-", "*", "abs", "floor", "ceil", "sin", "cos")},
    "/": divide,
    "^": power,
    "%": remainder,
    "exp": exp,
    "expm1": lambda x: exp(x) - 1,
    "log": log,
    "log2": lambda x: log(x) / math.log(2),
    "log10": lambda x: log(x) / math.log(10),
    "log1p": lambda x: log(x + 1),
    "sqrt": lambda x: apply("sqrt", case((x >= 0, x))),
    "minimum": minimum,
    "maximum": maximum,
    "<": lambda a, b: _test(a < b, a >= b),
    "<=": lambda a, b: _test(a <= b, a > b),
    ">": lambda a, b: _test(a > b, a <= b),
    ">=": lambda a, b: _test(a >= b, a < b),
    "==": _equal,
    "!=": lambda a, b: 1 - _equal(a, b),
    "&": lambda a, b: _truth(a) * _truth(b),
    "|": lambda a, b: maximum(_truth(a), _truth(b)),
}


class Traced(NDArrayOperatorsMixin):
    """Stands in for an array, so that plain NumPy arithmetic on it yields its graph."""

    _UFUNCS: ClassVar = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "^"}

    def __init__(self, value: Value) -> None:
        self.value = value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> "Traced":
        operands = (each.value if isinstance(each, Traced) else value(each) for each in inputs)
        return Traced(OPERATIONS[self._UFUNCS.get(ufunc.__name__, ufunc.__name__)](*operands))


def logistic(x: Value) -> Value:
    return 1 / (1 + apply("exp", case((x > _SURE, -_SURE), (x < -_SURE, _SURE), otherwise=-x)))


def log_logistic(x: Value) -> Value:
    return minimum(x, 0) - apply("log", 1 + exp(-apply("abs", x)))


def normalised(parts: Sequence[Value]) -> list[Value]:
    whole = total(parts)
    return [part / whole for part in parts]


def softmax(scores: Sequence[Value]) -> list[Value]:
    greatest = apply("greatest", *scores)
    return normalised([exp(score - greatest) for score in scores])


def mean(link: Link, eta: Value) -> Value:
    if link == IDENTITY:
        return eta
    if link == Log():
        return exp(eta)
    if type(link) is not Power:
        return both_sides(link, eta)[1]
    if link.exponent == -1:
        return divide(value(1), eta)
    return apply("^", case((eta > 0, eta)), 1 / link.exponent)


def both_sides(link: Link, eta: Value) -> tuple[Value, Value]:
    """One minus the mean, and the mean. Each keeps its digits when it is small."""
    if link == Logit():
        return logistic(-eta), logistic(eta)
    if link == Probit():
        tail = _normal_tail(apply("abs", eta))
        return case((eta > 0, tail), otherwise=1 - tail), case((eta > 0, 1 - tail), otherwise=tail)
    if link == ComplementaryLogLog():
        rate = exp(minimum(eta, _SURE))
        survival, small = exp(-rate), minimum(rate, 1)
        return survival, case((rate < 1e-5, small * (1 - small / 2)), otherwise=1 - survival)
    if type(link) not in (Power, Log):
        raise Unsupported.of_link(link)
    positive = mean(link, eta)
    return 1 - positive, positive


def _normal_tail(x: Value) -> Value:
    """Few databases have an error function. The tail is `exp(-x**2 / 2)` times a smooth function of u."""
    u, series = (4 - x) / (4 + x), _tail_series()
    result = value(series[-1])
    for coefficient in series[-2::-1]:
        result = result * u + coefficient
    return exp(x * x * -0.5) * result / (4 + x)


@functools.cache
def _tail_series() -> list[float]:
    from numpy.polynomial import chebyshev
    from scipy.special import erfcx

    def smooth(u: Any) -> Any:
        x = 4 * (1 - u) / (1 + u)
        return erfcx(x / math.sqrt(2)) * (4 + x) / 2

    return chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth, 22)).tolist()
