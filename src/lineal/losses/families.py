"""Response distributions: their variance, deviance and range."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.losses.links import IDENTITY, Link, Log, Logit, Softmax
from lineal.runtime.arrays import Array
from lineal.runtime.devices import namespace
from lineal.runtime.elementwise import log, log1p, where
from lineal.runtime.errors import counted, listing


class Family(ABC):
    """Base class of response distributions. A subclass needs `variance` and `deviance`.

    Examples
    --------
    >>> class Quasi(Family):
    ...     '''Variance equal to the square of the mean.'''
    ...     def variance(self, mean):
    ...         return mean**2
    ...     def deviance(self, y, mean):
    ...         return 2 * ((y - mean) / mean - np.log(y / mean))
    >>> float(Quasi().deviance(2.0, 2.0))
    0.0
    """

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """The variance, up to the dispersion."""

    @abstractmethod
    def deviance(self, y: Array, mean: Array) -> Array:
        """Each row's deviance; NaN or infinite where the mean is out of range."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def default_link(self) -> Link:
        return IDENTITY

    @property
    def response_range(self) -> tuple[float, float, bool]:
        """The least and greatest response, and whether the least is itself allowed."""
        return -np.inf, np.inf, True

    def check_variation(self, y: Array) -> None:
        low, high, _ = self.response_range
        if y.max() == low or y.min() == high:
            raise ValueError(
                f"Every value of y is {y.max():g}, so a {self.name} model has no finite optimum."
            )

    def check_range(self, y: Array) -> None:
        low, high, closed = self.response_range
        if (y.min() >= low if closed else y.min() > low) and y.max() <= high:
            return
        y = np.asarray(y)
        outside = y[(y < low if closed else y <= low) | (y > high)]
        wanted = (
            f"between {low:g} and {high:g}"
            if high < np.inf
            else f"{'at least' if closed else 'above'} {low:g}"
        )
        raise ValueError(
            f"y has {counted(len(outside), 'value')} outside the range of the {self.name} family, such as "
            f"{outside[0]:g}. It must be {wanted}: correct those rows or choose another family."
        )


@dataclass(frozen=True)
class Tweedie(Family):
    """Variance `mean ** power`: Gaussian at 0, Poisson at 1, gamma at 2, inverse Gaussian at 3."""

    power: float

    @property
    def name(self) -> str:
        return {0.0: "gaussian", 1.0: "poisson", 2.0: "gamma", 3.0: "inverse_gaussian"}.get(
            self.power, "tweedie"
        )

    @property
    def default_link(self) -> Link:
        return IDENTITY if self.power <= 0 else Log()

    @property
    def response_range(self) -> tuple[float, float, bool]:
        return (0.0 if self.power > 0 else -np.inf), np.inf, self.power < 2

    def variance(self, mean: Array) -> Array:
        return mean**self.power

    def deviance(self, y: Array, mean: Array) -> Array:
        power = self.power
        if power == 0:
            return (y - mean) ** 2
        mean = where(mean > 0, mean, np.nan)
        if power == 1:
            return 2 * (y * log(y / mean) - y + mean)
        if power == 2:
            return 2 * (y / mean - namespace(mean).log(y / mean) - 1)
        saturated = namespace(y).maximum(y, 0.0) ** (2 - power) / ((1 - power) * (2 - power))
        return 2 * (saturated - y * mean ** (1 - power) / (1 - power) + mean ** (2 - power) / (2 - power))


@dataclass(frozen=True)
class Binomial(Family):
    """Labels 0 and 1, or proportions whose weights are the trials."""

    name = "binomial"
    default_link = Logit()
    response_range = (0.0, 1.0, True)

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def deviance(self, y: Array, mean: Array, complement: Array | None = None) -> Array:
        complement = 1 - mean if complement is None else complement
        deviance = 2 * (y * (log(y) - log(mean)) + (1 - y) * (log(1 - y) - log(complement)))
        return where((mean >= 0) & (complement >= 0), deviance, np.nan)


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """Variance `mean + mean ** 2 / theta`."""

    theta: float

    name = "negative_binomial"
    default_link = Log()
    response_range = (0.0, np.inf, True)

    def variance(self, mean: Array) -> Array:
        return mean + mean**2 / self.theta

    def deviance(self, y: Array, mean: Array) -> Array:
        mean = where(mean > 0, mean, np.nan)
        return 2 * (y * log(y / mean) - (y + self.theta) * log1p((y - mean) / (mean + self.theta)))


@dataclass(frozen=True)
class Multinomial(Family):
    """Class numbers from 0, with one column of means per class."""

    name = "multinomial"
    default_link = Softmax()

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def deviance(self, y: Array, mean: Array) -> Array:
        return -2 * log(mean[np.arange(len(y)), y.astype(np.intp)])


GAUSSIAN = Tweedie(0.0)
_FIXED = {family.name: family for family in (*map(Tweedie, (0.0, 1.0, 2.0, 3.0)), Binomial(), Multinomial())}
FAMILY_NAMES = (*_FIXED, "tweedie", "negative_binomial")


def as_family(family: Any, var_power: float = 1.5, theta: float = 1.0) -> Family:
    """A family from its name, or a user's object."""
    if isinstance(family, Family):
        return family
    if not isinstance(family, str) or family not in FAMILY_NAMES:
        raise ValueError(
            f"family must be one of {listing(FAMILY_NAMES)} or an instance of lineal.Family; got {family!r}."
        )
    if family == "tweedie":
        if 0 < var_power < 1:
            raise ValueError(f"No Tweedie distribution has a power between 0 and 1; got {var_power!r}.")
        return Tweedie(float(var_power))
    return NegativeBinomial(float(theta)) if family == "negative_binomial" else _FIXED[family]
