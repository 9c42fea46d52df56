"""From the answers of binary problems to a class. This needs no scikit-learn."""

from typing import Any, NamedTuple

import numpy as np

from lineal.classification.coupling import coupled
from lineal.losses.links import IDENTITY, Link, Logit, Softmax
from lineal.model import LinearModel, Step
from lineal.runtime.arrays import Array
from lineal.runtime.elementwise import exp
from lineal.runtime.jit import kernel

DECODINGS = ("probability", "vote", "hamming", "euclidean", "loss")
_CERTAIN = 1e-16  # What a probability of zero is taken to be.


class Decoder(NamedTuple):
    """`code` has a row per class and a column per problem; `scheme` is "ovr", "ovo", "ecoc" or "multilabel".

    Each method takes the problems' log odds, with a row per row of X. See `through` for linear models.
    """

    code: Array
    scheme: str
    decoding: str = "probability"

    def probabilities(self, margins: Array) -> Array:
        if self.scheme == "multilabel":
            return Logit().inverse(margins)
        if len(self.code) == 2 and margins.shape[1] == 1:
            return Logit().inverse(margins * self.code.T)
        if self.scheme == "ovr":
            return Softmax().inverse(log_sigmoid(margins))
        return coupled(self.code, margins)

    def scores(self, margins: Array) -> Array:
        """A column per class, the best one highest; for two classes, a vector that favours the second."""
        if self.scheme == "multilabel":
            return margins
        if len(self.code) == 2:
            return np.dot(margins, self.code[1] / margins.shape[1])
        if self.scheme == "ovr":
            return margins
        if self.decoding == "probability":
            return np.log(self.probabilities(margins))
        code = self.code.astype(np.float64)
        if self.decoding == "euclidean":
            bits = np.empty(margins.shape)
            _expected_signs(np.ravel(margins), bits.reshape(-1))
            squares = np.dot(bits, -2 * code.T)
            squares += np.einsum("ij,ij->i", bits, bits)[:, None]
            squares += np.abs(code).sum(axis=1)
            return -np.sqrt(np.abs(squares, out=squares), out=squares)
        if (
            self.decoding == "loss"
        ):  # log(1 + exp(-c * m)) is log(2 * cosh(m / 2)) - c * m / 2, or log(2) at c = 0.
            excess = margins / 2 - log_sigmoid(margins) - np.log(2)
            return np.dot(margins / 2, code.T) - np.dot(excess, np.abs(code).T) - code.shape[1] * np.log(2)
        # Distances move in halves. The margins break ties, with a term too small to do more.
        confidence = np.dot(margins, code.T)
        counted = (
            np.abs(code).sum(axis=1) if self.decoding == "vote" and self.scheme == "ovo" else -code.shape[1]
        )
        return (np.dot(np.sign(margins), code.T) + counted) / 2 + confidence / (4 * (np.abs(confidence) + 1))

    def choices(self, margins: Array) -> Array:
        """The number of the best class, or each label's 0 or 1. As floats, they leave room for NaN."""
        is_coupled = self.decoding == "probability" and self.scheme in ("ovo", "ecoc") and len(self.code) > 2
        scores = self.probabilities(margins) if is_coupled else self.scores(margins)
        is_binary = scores.ndim == 1 or self.scheme == "multilabel"
        return (scores > 0 if is_binary else scores.argmax(axis=1)).astype(np.float64)


def through(model: LinearModel, X: Any, step: Step) -> Array:
    """Encode X once, and apply `step` to the log odds of all problems."""

    def decode(eta: Array) -> Array:
        return step(
            np.ascontiguousarray(_linked_log_odds(model.link, eta[:, None] if eta.ndim == 1 else eta))
        )

    return model.apply(X, decode)


def log_odds(positive: Array, negative: Array) -> Array:
    """Finite even where a model is certain, so that two that disagree still leave an answer."""
    return np.log(np.where(positive <= 0, _CERTAIN, positive)) - np.log(
        np.where(negative <= 0, _CERTAIN, negative)
    )


def _linked_log_odds(link: Link, eta: Array) -> Array:
    return eta if link in (Logit(), IDENTITY) else log_odds(link.inverse(eta), link.complement(eta))


def log_sigmoid(margins: Array) -> Array:
    return np.minimum(margins, 0) - np.log1p(np.exp(-np.abs(margins)))


@kernel
def _expected_signs(margins: Array, out: Array) -> None:
    """`tanh(margins / 2)`, several times faster."""
    for i in range(len(margins)):
        out[i] = 1.0 - 2.0 / (1.0 + exp(margins[i]))
