"""The estimators' door for rows on a device, in files or on Dask. Predictions go back where X is."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import config_context

from lineal.estimators.parts.calls import call_on_parts
from lineal.fitting.opening import is_outside
from lineal.runtime.device_matrix import DeviceMatrix, DeviceVector
from lineal.runtime.devices import Device, is_foreign, to_host
from lineal.schema.arrays import as_matrix

# These leave X on its device.
_TAKE_X = (
    *("fit", "partial_fit", "score", "transform", "decision_function"),
    *("predict", "predict_proba", "predict_log_proba"),
    *("summary", "anova", "bootstrap", "variance_inflation", "residuals"),
)
# These get all of X on the host.
_ON_HOST = (
    "hypothesis",
    "predict_interval",
    "predict_original",
    "marginal_effects",
    "influence",
    "plot",
    "report",
)
_ANSWER_THERE = ("predict", "predict_proba", "decision_function")


class TakesRowsAnywhere:
    """Wraps those methods in every subclass.

    Inside them X may be a `DeviceMatrix` or rows in parts, and no other array is foreign.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in (*_TAKE_X, *_ON_HOST):
            found: Any = inspect.getattr_static(cls, name, None)
            method = getattr(found, "fn", found)  # scikit-learn's `available_if` holds it there.
            if not inspect.isfunction(method) or hasattr(method, "is_behind_door"):
                continue
            if method.__module__.startswith("lineal."):  # A user's own method gets the user's own arrays.
                wrapped = _through_door(method, keeps_x=name in _TAKE_X)
                if found is method:
                    setattr(cls, name, wrapped)
                else:
                    found.fn = wrapped

    def _reads_y_on_device(self) -> bool:
        """Folds and reductions cut y up on the host."""
        return False

    def _answers_on_device(self) -> bool:
        return False


def _through_door(method: Callable[..., Any], keeps_x: bool) -> Callable[..., Any]:
    names = list(inspect.signature(method).parameters)[1:]
    names = names if "X" in names else ["X"]  # A method that only passes X on has it first.
    place = names.index("X")

    @functools.wraps(method)
    def wrapper(self: Any, *arguments: Any, **options: Any) -> Any:
        X = arguments[place] if len(arguments) > place else options.get("X")
        if type(X) is not np.ndarray and is_outside(X):
            return call_on_parts(self, method, arguments, options)
        for value in (*arguments, *options.values()) if options else arguments:
            if type(value) is not np.ndarray and is_foreign(value):
                break
        else:
            return method(self, *arguments, **options)
        inner = as_matrix(X) if keeps_x and is_foreign(X) else to_host(X)
        moved = functools.partial(_argument, self, method.__name__, inner)
        given = [moved(name, each) for name, each in zip(names, arguments, strict=False)]
        given += map(to_host, arguments[len(names) :])
        named = {name: moved(name, each) for name, each in options.items()}
        with config_context(array_api_dispatch=False):
            result = method(self, *given, **named)
        return _returned(result, Device.of(X)) if is_foreign(X) else result

    wrapper.is_behind_door = True  # type: ignore[attr-defined]
    return wrapper


def _argument(estimator: TakesRowsAnywhere, method: str, X: Any, name: str, value: Any) -> Any:
    is_there = isinstance(X, DeviceMatrix) and is_foreign(value)
    if name == "X":
        if is_there:
            X.answers_there = method in _ANSWER_THERE and estimator._answers_on_device()
        return X
    if is_there and (method, name) == ("fit", "y") and value.ndim == 1 and value.shape[0]:
        column: Any = as_matrix(value[:, None]) if estimator._reads_y_on_device() else None
        if isinstance(column, DeviceMatrix) and column.device == X.device:
            return DeviceVector(column.array[:, 0])
    return to_host(value)


def _returned(result: Any, device: Device) -> Any:
    """Labels that are text can only stay on the host."""
    if not isinstance(result, np.ndarray) or result.dtype.kind not in "fiub":
        return result
    is_too_wide = result.dtype == np.float64 and not device.has_float64
    return device.put(result.astype(np.float32) if is_too_wide else result)
