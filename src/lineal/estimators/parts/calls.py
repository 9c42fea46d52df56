"""An estimator's methods on files, lazy frames and Dask collections.

Fits and summaries take the rows in parts, predictions are made part by part, and the rest loads them.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from lineal.estimators.parts.predictions import predictions, score
from lineal.fitting.opening import is_dask, opened
from lineal.fitting.partitioning import NeedsAllRows, loaded, size_in_memory
from lineal.runtime.memory import check_memory
from lineal.runtime.progress import showing_passes
from lineal.schema.formula.lexer import names_in
from lineal.sources.partitioned import Partitioned

_SUMS = ("fit", "summary", "anova", "hypothesis", "variance_inflation")
_PREDICTIONS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "predict_original",
    "decision_function",
    "transform",
)
_PER_ROW = ("y", "sample_weight", "offset", "exposure", "groups", "cluster")
_COLUMN_PARAMETERS = ("weights", "frequency_weights", "offset", "exposure")


def call_on_parts(
    estimator: Any, method: Callable[..., Any], arguments: tuple[Any, ...], options: Any
) -> Any:
    signature, name, core = inspect.signature(method), method.__name__, _core(estimator)
    call = signature.bind(estimator, *arguments, **options)
    holders = [call.arguments, *(call.arguments.get(each.name, {}) for each in _keywords(signature))]
    if core is None or "X" not in call.arguments:  # Another library's estimator has its own ways.
        return method(estimator, *arguments, **options)
    given, types = call.arguments["X"], None if name == "fit" else _column_types(estimator)
    named = {key: holder[key] for holder in holders for key in _PER_ROW if key in holder}
    per_row = {key: value for key, value in named.items() if _is_per_row(value)}
    parts = opened(given, per_row, _words(core, name, named), types, is_read_again=name not in _PREDICTIONS)
    for holder in holders:
        holder.update({key: parts[key] for key in parts.keys() & holder.keys()})
    if not isinstance(X := parts.pop("X"), Partitioned):
        return method(*call.args, **call.kwargs)

    with showing_passes(getattr(core, "verbose", 0)):
        try:
            if name in _PREDICTIONS:
                return predictions(estimator, method, X, named | parts, is_lazy=is_dask(given))
            if name == "score":
                return score(estimator, core, X, named | parts)
            if name in _SUMS:
                return method(*call.args, **call.kwargs)
            raise NeedsAllRows(name)
        except NeedsAllRows as need:
            (size,) = X.sum(lambda part: [size_in_memory(part)])
            check_memory(3 * size, f"{need} needs all rows at once. They", "Pass a sample.")
        except ValueError as error:
            if type(error) is ValueError and re.search(r"(\d (row|value)s?\b)(?! for)", str(error)):
                raise ValueError(
                    f"{error} (The rows come in parts, and others may add to the count.)"
                ) from None
            raise
    for holder in holders:
        holder.update({key: loaded(value) for key, value in holder.items()})
    return method(*call.args, **call.kwargs)


def _keywords(signature: inspect.Signature) -> list[inspect.Parameter]:
    return [each for each in signature.parameters.values() if each.kind is each.VAR_KEYWORD]


def _core(estimator: Any) -> Any:
    """The linear estimator within any wrappers, if it is ours and so are they."""
    while hasattr(estimator, "estimator") and type(estimator).__module__.startswith("lineal."):
        estimator = estimator.estimator
        if hasattr(estimator, "_shares_encoding") and not estimator._shares_encoding():
            return None
    return estimator if hasattr(estimator, "_prepare") else None


def _column_types(estimator: Any) -> dict[str, Any] | None:
    model = getattr(getattr(estimator, "estimator_", estimator), "model_", None)  # None before partial_fit.
    return None if model is None or not model.schema.has_names else model.column_types()


def _is_per_row(value: Any) -> bool:
    """As opposed to one number, or the names of up to three columns."""
    if isinstance(value, list | tuple):
        return len(value) > 3 or not all(isinstance(each, str) for each in value)
    return isinstance(value, Partitioned) or bool(getattr(value, "ndim", hasattr(value, "shape")))


def _words(core: Any, name: str, named: dict[str, Any]) -> set[Any] | None:
    """Among them are the names of all columns that the call reads."""
    words = None if core.formula is None or name in ("plot", "report") else names_in(core.formula)
    if words is None:
        return None
    values: list[Any] = [*(getattr(core, each, None) for each in _COLUMN_PARAMETERS), *named.values()]
    return words | {str(each) for value in values if not _is_per_row(value) for each in np.ravel(value)}
