"""`partial_fit`: one more part of the rows, for an estimator that may have seen others."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.metaestimators import available_if

from lineal.estimators.base import Fit, LinearEstimator
from lineal.estimators.input.reading import Training, warn_of_dropped
from lineal.estimators.parameters import single
from lineal.fitting.fill_values import FillValues
from lineal.fitting.rows import Given
from lineal.fitting.streaming import Streaming
from lineal.runtime.arrays import Array
from lineal.runtime.threads import own_threads

if_stochastic = available_if(lambda estimator: estimator.solver == "sgd" and not hasattr(estimator, "cv"))


class Progress(NamedTuple):
    """`reported` shows whether the user has since changed the coefficients."""

    streaming: Streaming
    reported: Array


def fit_part[Model: LinearEstimator](model: Model, given: Given, classes: Array | None = None) -> Model:
    """`classes` are all that will ever come. They count on the first call only."""
    model._check_parameters()
    strength, settings = single(model._strength(), "alpha"), model._settings()
    progress = vars(model).get("_progress")
    streaming = (
        progress.streaming if progress and np.array_equal(progress.reported, _reported(model)) else None
    )
    with own_threads(model.n_jobs):
        if hasattr(model, "schema_"):
            training = _later_part(model, given, streaming)
        else:
            training = model._prepare(*given, is_penalised=strength > 0, classes=classes, is_part=True)
        problem, loss = training.problem, training.response.loss
        streaming = streaming or Streaming(problem, loss, settings, model._current_coef(training))
        with problem.naming_bad_values():
            FillValues(problem.source).refuse_swamped()  # First, so that the progress stays as it was.
            penalty, solution = streaming.update(problem, loss, model._regularisation(), strength, settings)
        model._set_model(training, loss, solution.coef)
        model._set_diagnostics(training, Fit(solution, loss, penalty, strength))
    model.__dict__["_progress"] = Progress(streaming, _reported(model))
    return model


def _later_part(model: LinearEstimator, given: Given, streaming: Streaming | None) -> Training:
    for role in ("offset", "exposure"):
        if getattr(given, role) is not None and not getattr(model.offsets_, role):
            raise ValueError(f"The model has so far had no {role}. Give one from the first call on.")
    training = model._training(*given, shift=None if streaming is None else streaming.shift)
    warn_of_dropped(training.response.rows)
    return training


def _reported(model: LinearEstimator) -> Array:
    return np.append(*model._slopes_and_intercept())
