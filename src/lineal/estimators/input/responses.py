"""Reading y: numbers for a regressor, labels and class weights for a classifier."""

from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from lineal.fitting.rows import Rows
from lineal.losses.families import Binomial
from lineal.losses.links import Logit, Softmax, as_link
from lineal.losses.loss import Loss, MultinomialLoss, make_loss
from lineal.runtime.arrays import Array
from lineal.runtime.device_matrix import DeviceVector
from lineal.runtime.errors import listing, warn
from lineal.schema.arrays import as_real, check_finite, check_length, is_sparse
from lineal.schema.columns import column_as_numbers, is_column, is_plain, kind_of
from lineal.schema.frames import Frame, is_frame
from lineal.schema.labels import encode_labels


def read_numbers(y: Any, rows: Rows, several: bool = False) -> Array:
    """On the kept rows. With `several`, y may have a column per target."""
    if is_frame(y):
        y = (frame := Frame(y)).numbers(frame.names)
    elif is_column(y) and not is_plain(getattr(y, "dtype", None)):
        y = column_as_numbers(y, kind_of(y, "y"), "y")
    values: Any = y if isinstance(y, DeviceVector) else as_real(y.toarray() if is_sparse(y) else y, "y")
    if not (several and values.ndim == 2 and values.shape[1]):
        values = _as_vector(values)
    check_length(len(values), rows.n_rows, "y")
    values = values if rows.kept is None else values[rows.kept]
    check_finite(values, "y")
    return values


def label_codes(y: Any, rows: Rows) -> tuple[Array, Array]:
    """The labels that the kept rows have, and each row's place among them."""
    if is_sparse(y):
        raise ValueError("y is a sparse matrix, but class labels must be one dense column.")
    if isinstance(y, DeviceVector) and len(y) == rows.n_rows:
        found: Any = (y if rows.kept is None else y[rows.kept]).as_labels()
        if found:
            return found
    if not is_column(y) or is_plain(getattr(y, "dtype", None)):
        y = _as_vector(np.asarray(y))
    check_length(len(y), rows.n_rows, "y")
    return encode_labels(y, rows.kept)


def read_labels(y: Any, rows: Rows, known: Array | None = None) -> tuple[Array, Array]:
    """The classes, and the class numbers of the kept rows. `known` fixes the classes beforehand."""
    classes, codes = label_codes(y, rows)
    if (known := rows.classes if known is None else known) is not None:
        places = {label: index for index, label in enumerate(known.tolist())}
        if strangers := [label for label in classes.tolist() if label not in places]:
            raise ValueError(
                f"y has {listing(strangers)}, which are not among the classes {listing(known.tolist())}."
            )
        numbers = np.array([places[label] for label in classes.tolist()], np.min_scalar_type(len(known)))
        classes, codes = known, numbers[codes]
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {listing(classes.tolist())}, among rows with weight. It needs two."
        )
    return classes, codes


def holds_labels(y: Any) -> bool:
    """For the binomial family: whether y is labels, as opposed to numbers between 0 and 1."""
    values = np.asarray(y)
    if values.dtype.kind in "iuf":
        return bool(((values < 0) | (values > 1)).any() and len(np.unique(values[values == values])) == 2)
    return values.dtype.kind in "USOb"


def class_loss(n_classes: int, link: Any, softmax: bool = False) -> Loss:
    link = as_link(link)
    if n_classes == 2 and not softmax:
        return make_loss(Binomial(), link, proportions=False)
    if link not in (Logit(), Softmax()):
        raise ValueError(f"A multinomial model takes only the logit link, and y has {n_classes} classes.")
    return MultinomialLoss(n_classes)


def class_weights(class_weight: Any, classes: Array, totals: Array) -> Array:
    """By class, given the weight of each one's rows. "balanced" gives every class the same total."""
    if isinstance(class_weight, str):
        return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, 1))
    given, labels = dict(class_weight.items()), classes.tolist()
    strangers = [label for label in given if label not in labels]
    if strangers and any(label not in given for label in labels):
        raise ValueError(f"class_weight names {listing(strangers)}, but the classes are {listing(labels)}.")
    factors = np.array([given.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all() or np.count_nonzero(factors) < 2:
        raise ValueError(
            "class_weight must be finite, not negative, and above zero for at least two classes."
        )
    return factors


def weigh_classes(class_weight: Any, rows: Rows, classes: Array, codes: Array) -> tuple[Rows, Array]:
    """The rows with class weights applied, and the class numbers of those that still have weight."""
    if class_weight is None:
        return rows, codes
    if (factors := rows.class_weights) is None:
        factors = class_weights(class_weight, classes, np.bincount(codes, rows.weights, len(classes)))
    weights = factors[codes] if rows.weights is None else factors[codes] * rows.weights
    rows = rows._replace(class_weights=factors).reweighted(weights)
    return rows, codes if weights.all() else codes[weights > 0]


def _as_vector(y: Array) -> Array:
    if y.ndim == 2 and y.shape[1] == 1:
        warn(
            "A column-vector y was passed when a 1d array was expected. Use y.ravel().", DataConversionWarning
        )
        return y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y should be a 1d array, got an array of shape {y.shape} instead.")
    return y
