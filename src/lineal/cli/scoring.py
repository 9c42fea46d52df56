"""A table's own cells, with a saved model's predictions beside them."""

from collections.abc import Collection, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import polars as pl

from lineal.export.predictors import Predictor
from lineal.model import LinearModel
from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted, listing, warn
from lineal.runtime.jit import interpreted
from lineal.runtime.progress import Bar
from lineal.runtime.totals import Totals, warn_counted
from lineal.tables.parts import Parts
from lineal.tables.read import Table
from lineal.tables.typist import Type

_FEW_SCORES = 5000  # Plain Python is through these before Numba would have started.


def read_inputs(model: LinearModel, table: Table, types: dict[str, Type]) -> Parts:
    """All rows are checked before the first is written, and a late one may settle how the others read."""
    if not model.schema.has_names and not set(types) <= set(table.names):
        if len(table.names) != len(types):
            raise ValueError(
                f"The model was fitted on {counted(len(types), 'column')} without names, so the "
                f"file needs exactly those, in order. It has {len(table.names):,}."
            )
        types = dict.fromkeys(table.names, "numbers")
    # A model of the intercept alone needs only the number of rows.
    return table.typed_as(types or {table.names[0]: "text"})


def with_predictions(predictor: Predictor, table: Table, inputs: Parts, bar: Bar) -> Iterator[pl.DataFrame]:
    totals, pieces, waiting = Totals(), inputs.frames(), inputs.head
    bar.expect(len(inputs.pieces))
    for cells in table.cells():
        while waiting.height < cells.height:  # All columns may be cut into other pieces than some are.
            waiting = waiting.vstack(next(pieces))
            bar.advance()
        X, waiting = _as_in_training(predictor.model, waiting[: cells.height]), waiting[cells.height :]
        is_few = len(inputs.pieces) == 1 and len(X) * np.size(predictor.model.intercept) <= _FEW_SCORES
        with totals.piece(), interpreted() if is_few else nullcontext():
            added = _predictions(predictor, X)
            warn_counted(_describe_absent, {"rows": next(iter(added.values())).null_count()})
        renamed = _renamed(table.names, added)
        yield cells.rename(renamed).hstack([column.alias(name) for name, column in added.items()])
    totals.warn()
    if renamed:
        warn(f"The file already has {listing(list(renamed))}, now called {listing(list(renamed.values()))}.")


def _describe_absent(counts: dict[str, int]) -> str:
    return f"No prediction for {counted(counts['rows'], 'row')} with missing values."


def _renamed(names: list[str], added: Collection[str]) -> dict[str, str]:
    """New names for the columns that have those of the `added` ones."""
    clashes, taken, suffix = [name for name in names if name in added], {*names, *added}, "_input"
    while any(name + suffix in taken for name in clashes):
        suffix += "_"
    return {name: name + suffix for name in clashes}


def _as_in_training(model: LinearModel, typed: pl.DataFrame) -> Any:
    if not model.schema.has_names:
        return typed.cast(pl.Float64).to_numpy()
    names = {str(name): name for name in model.schema.column_names if not isinstance(name, str)}
    if not names:
        return typed
    import pandas  # Only its columns can be named by numbers.

    return pandas.DataFrame(typed.to_dict(as_series=False)).rename(columns=names)


def _predictions(predictor: Predictor, X: Any) -> dict[str, pl.Series]:
    predicted, response = predictor.predict(X), predictor.model.schema.response
    if predicted.ndim == 2:
        return {f"prediction_{j}": _column(values) for j, values in enumerate(predicted.T)}
    if predictor.classes is None:
        added = {"prediction": _column(predicted)}
        if response is not None and response.is_curved and response.correction is not None:
            original = response.inverse(predicted, response.correction)
            added[f"prediction_{response.expression.columns[0]}"] = _column(original)
        return added
    labels = predictor.classes.tolist()
    added = {"prediction": _column(predicted).cast(pl.Series(labels).dtype)}
    if predictor.has_probabilities:
        probabilities = predictor.predict_proba(X).T
        added |= {f"probability_{label}": _column(p) for label, p in zip(labels, probabilities, strict=True)}
    return added


def _column(values: Array) -> pl.Series:
    if values.dtype == np.object_:
        return pl.Series(values.tolist())
    return pl.Series(values, nan_to_null=True)
