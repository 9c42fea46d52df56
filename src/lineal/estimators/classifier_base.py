"""What the linear classifiers share: reading labels, and predicting them."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import _safe_indexing, indexable

from lineal.classification.decoding import Decoder, log_sigmoid, through
from lineal.estimators.base import LinearEstimator, with_parameters
from lineal.estimators.incremental import fit_part
from lineal.estimators.input.reading import Response
from lineal.estimators.input.responses import class_loss, read_labels, weigh_classes
from lineal.fitting.rows import Given, Rows
from lineal.losses.links import Link, Logit, Softmax, as_link
from lineal.model import LinearModel, labels_at
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing, warn
from lineal.schema.arrays import as_floats, as_weights, check_length, is_sparse
from lineal.schema.columns import is_column
from lineal.schema.labels import encode_labels

NO_OFFSET = "An offset belongs to one binary problem, so a reduction of classes to several cannot take one."


@with_parameters
class LinearClassifier(ClassifierMixin, LinearEstimator):
    class_weight: Any = None

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy."""
        return accuracy(self.predict(X), *self._scored(X, y, sample_weight))

    def _labels(self, y: Any, rows: Rows) -> tuple[Rows, Array, Array]:
        classes, codes = read_labels(y, rows)
        rows, codes = weigh_classes(self.class_weight, rows, classes, codes)
        return rows, classes, codes

    def _partial_fit_classes(
        self, classes: Any, X: Any, y: Any, sample_weight: Any, offset: Any = None
    ) -> Self:
        if isinstance(self.class_weight, str):
            raise ValueError("class_weight='balanced' needs all rows at once. With partial_fit, give a dict.")
        return fit_part(self, Given(X, y, sample_weight, offset), stream_classes(self, classes))

    def _shares_encoding(self) -> bool:
        """Whether a reduction may encode the rows once for all its members, and call `_fit_prepared`.

        A user's subclass may do more in `fit`, and a scorer needs X as it was given.
        """
        return type(self).__module__.startswith("lineal.") and getattr(self, "scoring", None) is None

    def _is_plain_logistic(self) -> bool:
        return False

    def _slopes_and_intercept(self) -> tuple[Array, Any]:
        """Two classes have one output, which is a vector."""
        slopes, intercept = super()._slopes_and_intercept()
        return (
            (slopes[:, 0], np.asarray(intercept).flat[0]) if slopes.shape[1:] == (1,) else (slopes, intercept)
        )

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        from scipy.sparse import csr_matrix

        self.coef_ = csr_matrix(np.atleast_2d(self.model_.coef.T))
        return self

    def densify(self) -> Self:
        self.coef_ = np.atleast_2d(self.model_.coef.T)
        return self


@with_parameters
class ProbabilisticClassifier(LinearClassifier):
    """With a `decoder_`, the outputs of `model_` are the binary problems of a reduction, and not classes."""

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """One column per class, or for two classes a vector that favours the second."""
        if decoder := self._decoder(offset):
            return through(self.model_, X, decoder.scores)
        return self.model_.linear_predictor(X, offset)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The most probable class."""
        model = self.model_
        if decoder := self._decoder(offset):
            return labels_at(self.classes_, through(model, X, decoder.choices))
        return model.labels(X, self.classes_, offset)

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """One column per class, in the order of `classes_`."""
        model = self.model_
        if decoder := self._decoder(offset):
            return through(model, X, decoder.probabilities)
        return model.probabilities(X, offset)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """With the logit link, finite even where a probability rounds to zero."""
        model = self.model_
        if self._decoder(offset) or (model.coef.ndim == 1 and model.link != Logit()):
            with np.errstate(divide="ignore"):
                return np.log(self.predict_proba(X, offset))
        return model.apply(X, _log_probabilities, offset)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy."""
        return accuracy(self.predict(X, offset), *self._scored(X, y, sample_weight))

    def _response(self, y: Any, rows: Rows) -> Response:
        rows, classes, codes = self._labels(y, rows)
        return Response(rows, codes, class_loss(len(classes), getattr(self, "link", "logit")), classes)

    def _shaped(self, coef: Array, intercept: Array, response: Response) -> tuple[Any, Any]:
        return coef, intercept

    def _implied_link(self) -> Link:
        return Softmax() if len(self.classes_) > 2 else as_link(getattr(self, "link", "logit"))

    def _decoder(self, offset: Any) -> Decoder | None:
        decoder = vars(self).get("decoder_")
        if decoder and offset is not None:
            raise ValueError(NO_OFFSET)
        return decoder


def plain_summary(
    title: str, model: LinearModel, outputs: list[Any] | None, facts: dict[str, Any], options: dict[str, Any]
) -> Any:
    """For a model without a likelihood. It needs no rows, and cannot honour a request for errors."""
    from lineal.inference.summary import Summary

    if asked := [name for name in ("cov", "cluster") if options.get(name) is not None]:
        raise ValueError(f"This model has no standard errors, so {listing(asked)} cannot apply.")
    estimates = np.vstack([np.ravel(model.intercept), model.coef.reshape(len(model.coef), -1)])
    return Summary.of_estimates(
        title, ["(Intercept)", *model.schema.coefficient_names], estimates, outputs, facts
    )


def _log_probabilities(eta: Array) -> Array:
    if eta.ndim == 1:
        return log_sigmoid(np.column_stack([-eta, eta]))
    eta -= eta.max(axis=1, keepdims=True)
    return eta - np.log(np.exp(eta).sum(axis=1, keepdims=True))


def accuracy(predicted: Any, rows: Rows, y: Any) -> float:
    """`y` and `predicted` hold all rows, and may be null in those that do not count."""
    kept = slice(None) if rows.kept is None else rows.kept
    y = y if hasattr(y, "shape") or is_column(y) else np.asarray(y)
    if not is_sparse(y) and np.ndim(predicted) == 1 and np.ndim(y) == 1:
        check_length(len(y), rows.n_rows, "y")
        classes, codes = encode_labels(y if is_column(y) else np.asarray(y), rows.kept)
        y, predicted = classes[codes], predicted[kept]
        if predicted.dtype == object:
            predicted = np.array(predicted.tolist())
        if (y.dtype.kind in "fiub") == (predicted.dtype.kind in "fiub"):
            return float(np.average(y == predicted, weights=rows.weights))
    elif rows.kept is not None:
        y, predicted = _safe_indexing(y, kept), predicted[kept]
    from sklearn.metrics import accuracy_score  # For matrices of labels, and to refuse text against numbers.

    return float(accuracy_score(y, predicted, sample_weight=rows.weights))


def any_rows(X: Any, sample_weight: Any = None) -> Rows:
    """Whatever X is, such as a list of texts: it is for the wrapped estimator to judge."""
    (X,) = indexable(X)
    count = X.shape[0] if hasattr(X, "shape") else len(X)
    return Rows(X, count, None, None).reweighted(as_weights(sample_weight, count))


def labelled_rows(fitted: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Rows, Any]:
    """The rows that count, and y for all rows. Our estimators may find y and weights among the columns."""
    inner = fitted.estimators_[0] if hasattr(fitted, "decoder_") else fitted
    return (
        inner._scored(X, y, sample_weight)
        if isinstance(inner, LinearEstimator)
        else (any_rows(X, sample_weight), y)
    )


def require_labels(wrapper: Any, y: Any) -> None:
    if y is None and not any(
        name.endswith("formula") and value for name, value in wrapper.get_params().items()
    ):
        raise ValueError(f"{type(wrapper).__name__} requires y to be passed, but the target y is None.")


def stream_classes(estimator: Any, classes: Any) -> Array:
    given = None if classes is None else encode_labels(np.asarray(classes))[0]
    known = getattr(estimator, "classes_", given)
    if known is None or (given is not None and not np.array_equal(given, known)):
        raise ValueError("classes must be passed on the first call to partial_fit, and stay the same.")
    return known


def read_shares(given: Any, classes: Array, name: str, any_sum: bool = False) -> Array:
    """A number per class, from a list in their order or a mapping by label, scaled to sum to one."""
    labels = classes.tolist()
    if hasattr(given, "items"):
        by_label = dict(given.items())
        given = [by_label.get(label, np.nan) for label in labels]
    shares = as_floats(given, name)
    if shares.shape != classes.shape or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
        raise ValueError(
            f"{name} must hold a finite number, not negative, for each of the classes {listing(labels)}."
        )
    if not any_sum and abs(shares.sum() - 1) > 1e-5:
        warn(f"The {name} do not sum to 1, and were rescaled.")
    return shares / shares.sum()
