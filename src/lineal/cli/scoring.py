"""A table's own cells, with a saved model's predictions beside them."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import polars as pl

from lineal.export.predictors import Predictor
from lineal.model import LinearModel
from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted, listing, warn
from lineal.runtime.jit import interpreted
from lineal.schema.columns import Kind
from lineal.tables.columns import Type
from lineal.tables.read import Table

_FEW_SCORES = 5000  # Plain Python is through these before Numba would have started.


def input_types(model: LinearModel) -> dict[str, Type]:
    """Of the columns that the model reads, what each held in training."""
    schema = model.schema
    types: dict[str, Any] = dict.fromkeys(model.offsets.columns, Kind.NUMBER.value)
    for name in schema.column_names:
        kind = schema.kinds.get(name, Kind.NUMBER)
        levels = tuple(level for level in schema.levels.get(name, ()) if level is not None)
        types[str(name)] = levels if kind is Kind.LABEL else kind.value
    return types


def with_predictions(predictor: Predictor, table: Table, types: dict[str, Type]) -> pl.DataFrame:
    X = _inputs(predictor.model, table, types)
    with interpreted() if len(X) * np.size(predictor.model.intercept) <= _FEW_SCORES else nullcontext():
        added = _predictions(predictor, X)
    if absent := next(iter(added.values())).null_count():
        warn(f"No prediction for {counted(absent, 'row')} with missing values.")
    cells, taken = table.cells, {*table.names, *added}
    if clashes := [name for name in table.names if name in added]:
        suffix = "_input"
        while any(name + suffix in taken for name in clashes):
            suffix += "_"
        cells = cells.rename({name: name + suffix for name in clashes})
        warn(f"The file already has {listing(clashes)}, which now end in {suffix!r}.")
    return cells.hstack([column.alias(name) for name, column in added.items()])


def _inputs(model: LinearModel, table: Table, types: dict[str, Type]) -> Any:
    if not model.schema.has_names and not set(types) <= set(table.names):
        if len(table.names) != len(types):
            raise ValueError(
                f"The model was fitted on {counted(len(types), 'column')} without names, so the "
                f"file needs exactly those, in order. It has {len(table.names):,}."
            )
        return table.typed_as(dict.fromkeys(table.names, "numbers")).cast(pl.Float64).to_numpy()
    if not types:  # A model of the intercept alone needs only the number of rows.
        return table.cells
    typed = table.typed_as(types)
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
