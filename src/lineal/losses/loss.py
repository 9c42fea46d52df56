"""A family and a link make a loss: half the deviance, as a function of the linear predictor."""

import numpy as np

from lineal.losses import formulas
from lineal.losses.families import GAUSSIAN, Binomial, Family, Multinomial, NegativeBinomial, Tweedie
from lineal.losses.links import IDENTITY, OWN_LINKS, Link, Log, Logit, Softmax
from lineal.losses.softmax import cross_entropy
from lineal.runtime.arrays import Array, scale_rows
from lineal.runtime.devices import beside, indicators, is_foreign, namespace, to_host
from lineal.runtime.elementwise import where

_TINY = 1e-300
_OWN = {Tweedie, Binomial, NegativeBinomial, *OWN_LINKS}


class Loss:
    """Any family with any link, on NumPy's arrays or on those of a device.

    The curvature is the expected one, which is never negative, and `eta` may leave the link's domain.
    A closed form has the observed curvature, and holds for every `eta`.
    """

    n_outputs = 1
    cost = 80.0  # Per row, in the units of `Design.row_cost`.
    is_closed_form = False

    def __init__(self, family: Family, link: Link) -> None:
        self.family, self.link = family, link
        self.is_quadratic = family == GAUSSIAN and link == IDENTITY

    def evaluate(self, eta: Array, y: Array, weights: Array | None) -> tuple[float, Array, Array]:
        """The weighted sum, and each row's weighted slope and curvature. NaN outside the domain."""
        if is_foreign(eta) and not {type(self.family), type(self.link)} <= _OWN:  # A user's code is NumPy's.
            value, slope, curvature = Loss.evaluate(self, to_host(eta), to_host(y), to_host(weights))
            return value, beside(eta, slope), beside(eta, curvature)
        xp = namespace(eta)
        mean, rate = self.link.inverse(eta), self.link.inverse_derivative(eta)
        if isinstance(self.family, Binomial):
            rest = self.link.complement(eta)
            deviance, variance = self.family.deviance(y, mean, rest), mean * rest
            residual = (1 - y) * mean - y * rest
        else:
            deviance, variance, residual = self.family.deviance(y, mean), self.family.variance(mean), mean - y
        gain = scale_rows(rate / xp.maximum(variance, _TINY), weights)
        return 0.5 * float(xp.sum(scale_rows(deviance, weights))), gain * residual, gain * rate

    def walls(self) -> list[float]:
        """Responses that are fitted best at a finite `eta` on the edge of the link's domain."""
        if not self.can_separate or self.n_outputs > 1:
            return []
        edges = np.array(self.family.response_range[:2])
        return edges[np.isfinite(edges) & np.isfinite(self.link.link(edges))].tolist()

    def response_sum(self, y: Array, weights: Array | None) -> Array:
        """The weighted sum of the response, on the scale of the mean: one entry per output."""
        return np.atleast_1d(to_host(namespace(y).sum(scale_rows(y, weights), axis=0)))

    @property
    def can_separate(self) -> bool:
        """Whether some responses are fitted best by an infinite `eta`."""
        low, _, closed = self.family.response_range
        return closed and low > -np.inf


class BarrierLoss(Loss):
    """Responses on a wall are moved `gap` away from it. That adds a log barrier, which keeps a fit inside."""

    def __init__(self, loss: Loss, gap: float) -> None:
        super().__init__(loss.family, loss.link)
        low, gap = loss.family.response_range[0], float(gap)
        self._moves = [(wall, wall + gap if wall == low else wall - gap) for wall in loss.walls()]

    def evaluate(self, eta: Array, y: Array, weights: Array | None) -> tuple[float, Array, Array]:
        for wall, inside in self._moves:
            y = where(y == wall, inside, y)
        return super().evaluate(eta, y, weights)


class ClosedFormLoss(Loss):
    """One of `formulas`: compiled on the host, and as it stands on a device."""

    cost = 6.0
    is_closed_form = True

    def __init__(self, family: Family, link: Link, formula: formulas.Formula, parameter: float = 0.0) -> None:
        super().__init__(family, link)
        self.formula, self.parameter = formula, parameter

    def evaluate(self, eta: Array, y: Array, weights: Array | None) -> tuple[float, Array, Array]:
        if type(eta) is not np.ndarray and is_foreign(eta):
            xp, (values, slope, curvature) = namespace(eta), self.formula(eta, y, self.parameter)
            curvature = xp.ones_like(eta) if self.is_quadratic else curvature
            value = float(xp.sum(scale_rows(values, weights)))
            return value, scale_rows(slope, weights), scale_rows(curvature, weights)
        slope, curvature = np.empty(len(eta)), np.empty(len(eta))
        value = formulas.compiled(self.formula)(eta, y, weights, self.parameter, slope, curvature)
        return value, slope, curvature


class MultinomialLoss(Loss):
    """Softmax cross-entropy. In place of a curvature it returns the class probabilities."""

    can_separate = is_closed_form = True

    def __init__(self, n_classes: int) -> None:
        super().__init__(Multinomial(), Softmax())
        self.n_outputs, self.cost = n_classes, 20.0 + 4.0 * n_classes

    def evaluate(self, eta: Array, y: Array, weights: Array | None) -> tuple[float, Array, Array]:
        if not is_foreign(eta):
            return cross_entropy(eta, y, weights)
        xp, observed = namespace(eta), indicators(y, self.n_outputs)
        margins = eta - xp.max(eta, axis=1, keepdims=True)
        odds = xp.exp(margins)
        total = xp.sum(odds, axis=1)
        values = xp.log(total) - xp.sum(margins * observed, axis=1)
        odds /= total[:, None]
        return float(xp.sum(scale_rows(values, weights))), scale_rows(odds - observed, weights), odds

    def response_sum(self, y: Array, weights: Array | None) -> Array:
        if is_foreign(y):
            return to_host(namespace(y).sum(scale_rows(indicators(y, self.n_outputs), weights), axis=0))
        return np.bincount(y.astype(np.intp), weights, self.n_outputs).astype(np.float64)


def make_loss(family: Family, link: Link, proportions: bool = True) -> Loss:
    """The fastest form of this pair. Without `proportions`, a binomial response is 0 or 1."""
    match family, link:
        case Tweedie(power=0), _ if link == IDENTITY:
            return ClosedFormLoss(family, link, formulas.squared_error)
        case Binomial(), Logit():
            return ClosedFormLoss(
                family, link, formulas.logistic_proportion if proportions else formulas.logistic
            )
        case Tweedie(power=1), Log():
            return ClosedFormLoss(family, link, formulas.poisson_log)
        case Tweedie(power=2), Log():
            return ClosedFormLoss(family, link, formulas.gamma_log)
        case Tweedie(power=power), Log() if 1 < power < 2:
            return ClosedFormLoss(family, link, formulas.tweedie_log, power)
        case NegativeBinomial(theta=theta), Log():
            return ClosedFormLoss(family, link, formulas.negative_binomial_log, theta)
    return Loss(family, link)


SQUARED_ERROR = make_loss(GAUSSIAN, IDENTITY)
