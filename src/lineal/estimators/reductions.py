"""One-vs-rest, one-vs-one and output codes."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lineal.classification import codes
from lineal.classification.dichotomies import Dichotomies
from lineal.estimators import members
from lineal.estimators.base import with_parameters
from lineal.estimators.input.reading import Response
from lineal.estimators.reduction_base import Reduction


@with_parameters
class OneVsRestClassifier(Reduction):
    """One binary problem per class, against all the others; or one per label, if y is a matrix of 0 and 1.

    Parameters
    ----------
    estimator : classifier
        Any that takes two classes. `predict_proba` exists if it has one.
    n_jobs : int, optional
        Our classifiers use all cores by default, and others one, as in scikit-learn.

    Attributes
    ----------
    estimators_ : list
    coef_, intercept_ : ndarray
        With a linear base of ours: a row for each of `estimators_`.

    Examples
    --------
    >>> from lineal import LogisticRegression
    >>> X, tags = [[0, 0], [0, 4], [4, 0], [4, 4]], [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> OneVsRestClassifier(LogisticRegression()).fit(X, tags).predict([[5, 0]])
    array([[1, 0]])
    """

    verbose: int = 0

    _scheme = "ovr"

    @property
    def label_binarizer_(self) -> Any:
        """It turns y into the members' labels, as in scikit-learn."""
        from sklearn.preprocessing import LabelBinarizer

        check_is_fitted(self)
        labels = np.eye(self.n_classes_, dtype=int) if self.multilabel_ else self.classes_
        return LabelBinarizer(sparse_output=True).fit(labels)


@with_parameters
class OneVsOneClassifier(Reduction):
    """One binary problem per pair of classes, with their probabilities coupled into one distribution.

    Parameters
    ----------
    estimator : classifier
        Any that takes two classes. `predict_proba` exists if it has one.
    decoding : {"probability", "vote", "hamming", "euclidean", "loss"}, default="probability"
        How `predict` chooses. Tied votes go to the class with the largest sum of margins.
    n_jobs : int, optional

    Examples
    --------
    >>> from lineal import LogisticRegression
    >>> model = OneVsOneClassifier(LogisticRegression()).fit([[0], [1], [4], [5], [8], [9]], list("aabbcc"))
    >>> model.predict_proba([[4.5]]).round(1)
    array([[0.1, 0.8, 0.1]])
    """

    decoding: str = "probability"

    _scheme = "ovo"


@with_parameters
class OutputCodeClassifier(Reduction):
    """Many against many: each binary problem is a column of a code book of +1, -1 and 0.

    Parameters
    ----------
    estimator : classifier
        Any that takes two classes. `predict_proba` exists if it has one.
    code : {"sparse", "dense", "exhaustive"} or matrix, default="sparse"
        A matrix has a row per class, in sorted order. Sparse codes suit linear bases.
    code_size : float, optional
        Problems per class, in a generated code.
    decoding : {"probability", "hamming", "euclidean", "loss"}, default="probability"
    random_state : int or RandomState, optional
        The generated code is the same every time unless this changes.
    n_jobs : int, optional

    Attributes
    ----------
    code_book_ : ndarray of shape (n_classes, n_problems)
    min_distance_ : int
        The fewest problems that put any two classes on opposite sides.
    correctable_errors_ : int
        With this many wrong answers, Hamming decoding is still sure to be right.

    Examples
    --------
    >>> from lineal import LogisticRegression
    >>> model = OutputCodeClassifier(LogisticRegression(), code="exhaustive").fit(np.eye(5), list("abcde"))
    >>> model.code_book_.shape, model.min_distance_, model.correctable_errors_
    ((5, 15), 8, 3)
    """

    code: Any = "sparse"
    code_size: float | None = None
    decoding: str = "probability"
    random_state: Any = None

    _scheme = "ecoc"

    def _code(self) -> members.Code:
        size = self.code_size
        if size is not None and not (isinstance(size, Real) and 0 < float(size) < np.inf):
            raise ValueError(f"code_size must be a number above 0, or None; got {size!r}.")
        return members.Code(self._scheme, self.code, size, self.random_state)

    def _keep(self, fitted: list[Any], response: Response, dichotomies: Dichotomies) -> None:
        super()._keep(fitted, response, dichotomies)
        self.min_distance_, self.correctable_errors_ = codes.separation(self.code_book_)
