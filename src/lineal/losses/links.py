"""Link functions: `eta = link(mean)`. The inverses of our own also take arrays on a device."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.devices import namespace, normal_cdf
from lineal.runtime.elementwise import exp, where
from lineal.runtime.errors import listing


class Link(ABC):
    """Base class of link functions. Subclass it, or pass any object with its three abstract methods.

    Examples
    --------
    >>> import numpy as np
    >>> class Softplus(Link):
    ...     def link(self, mean):
    ...         return np.log(np.expm1(mean))
    ...     def inverse(self, eta):
    ...         return np.logaddexp(0, eta)
    ...     def inverse_derivative(self, eta):
    ...         return 1 / (1 + np.exp(-eta))
    >>> float(Softplus().inverse(Softplus().link(2.0)).round(12))
    2.0
    """

    @abstractmethod
    def link(self, mean: Array) -> Array: ...

    @abstractmethod
    def inverse(self, eta: Array) -> Array:
        """The mean; NaN where `eta` is outside the link's domain."""

    @abstractmethod
    def inverse_derivative(self, eta: Array) -> Array:
        """The derivative of the mean with respect to `eta`."""

    def complement(self, eta: Array) -> Array:
        """One minus the mean. Links for probabilities compute it without cancellation."""
        return 1 - self.inverse(eta)


@dataclass(frozen=True)
class Power(Link):
    """`eta = mean ** exponent`. Except for exponents 1 and -1, `eta` must be positive."""

    exponent: float

    def link(self, mean: Array) -> Array:
        return mean**self.exponent

    def inverse(self, eta: Array) -> Array:
        if self.exponent == 1:
            return eta
        if self.exponent == -1:
            return 1 / eta
        return where(eta > 0, eta, np.nan) ** (1 / self.exponent)

    def inverse_derivative(self, eta: Array) -> Array:
        if self.exponent == 1:
            return namespace(eta).ones_like(eta)
        return self.inverse(eta) / (self.exponent * eta)


@dataclass(frozen=True)
class Log(Link):
    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def inverse(self, eta: Array) -> Array:
        return exp(eta)

    def inverse_derivative(self, eta: Array) -> Array:
        return exp(eta)


@dataclass(frozen=True)
class Logit(Link):
    def link(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def inverse(self, eta: Array) -> Array:
        return 1 / (1 + _finite_exp(-eta))

    def inverse_derivative(self, eta: Array) -> Array:
        return self.inverse(eta) * self.inverse(-eta)

    def complement(self, eta: Array) -> Array:
        return self.inverse(-eta)


@dataclass(frozen=True)
class Probit(Link):
    def link(self, mean: Array) -> Array:
        from scipy.special import ndtri

        return ndtri(mean)

    def inverse(self, eta: Array) -> Array:
        return normal_cdf(eta)

    def inverse_derivative(self, eta: Array) -> Array:
        return exp(-eta * eta / 2) / (2 * np.pi) ** 0.5

    def complement(self, eta: Array) -> Array:
        return self.inverse(-eta)


@dataclass(frozen=True)
class ComplementaryLogLog(Link):
    def link(self, mean: Array) -> Array:
        return np.log(-np.log1p(-mean))

    def inverse(self, eta: Array) -> Array:
        return -namespace(eta).expm1(-_finite_exp(eta))

    def inverse_derivative(self, eta: Array) -> Array:
        return exp(eta - _finite_exp(eta))

    def complement(self, eta: Array) -> Array:
        return exp(-_finite_exp(eta))


@dataclass(frozen=True)
class Softmax(Link):
    """The multinomial logit, on one column per class."""

    def link(self, mean: Array) -> Array:
        logs = np.log(mean)
        return logs - logs.mean(axis=-1, keepdims=True)

    def inverse(self, eta: Array) -> Array:
        xp = namespace(eta)
        odds = xp.exp(eta - xp.max(eta, axis=-1, keepdims=True))
        odds /= xp.sum(odds, axis=-1, keepdims=True)
        return odds

    def inverse_derivative(self, eta: Array) -> Array:
        """The diagonal of the Jacobian."""
        mean = self.inverse(eta)
        return mean * (1 - mean)


@dataclass(frozen=True)
class _Adapted(Link):
    """A user's object that has a link's methods without inheriting from `Link`."""

    wrapped: Any

    def link(self, mean: Array) -> Array:
        return self.wrapped.link(mean)

    def inverse(self, eta: Array) -> Array:
        return self.wrapped.inverse(eta)

    def inverse_derivative(self, eta: Array) -> Array:
        return self.wrapped.inverse_derivative(eta)


def _finite_exp(eta: Array) -> Array:
    xp = namespace(eta)
    return xp.exp(xp.minimum(eta, 709.0))


IDENTITY = Power(1.0)
LINKS: dict[str, Link] = {
    "identity": IDENTITY,
    "log": Log(),
    "logit": Logit(),
    "probit": Probit(),
    "cloglog": ComplementaryLogLog(),
    "inverse": Power(-1.0),
    "inverse_squared": Power(-2.0),
    "sqrt": Power(0.5),
}
OWN_LINKS = {Softmax, *map(type, LINKS.values())}  # They work on a device's arrays too.


def as_link(link: Any) -> Link:
    """A link from its name, its power (0 is the log), or a user's object."""
    if isinstance(link, Link):
        return link
    if isinstance(link, str) and link in LINKS:
        return LINKS[link]
    if isinstance(link, Real) and np.isfinite(float(link)):
        return Power(float(link)) if link else Log()
    if not isinstance(link, type) and all(hasattr(link, method) for method in Link.__abstractmethods__):
        return _Adapted(link)
    raise ValueError(
        f"link must be one of {listing(list(LINKS))}, a power, or an object with the methods "
        f"link, inverse and inverse_derivative; got {link!r}."
    )
