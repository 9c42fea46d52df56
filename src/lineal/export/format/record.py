"""The `estimator` of a file: how the model was asked for, and what its fit found beside the coefficients."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from lineal.export.format.fields import Field, write_numbers
from lineal.export.format.values import read_value, write_value
from lineal.inference.covariance import Covariance
from lineal.inference.statistics import Measures, Statistics

# The file's name for each of the `Measures`, and its type.
_MEASURES = {
    "observations": ("n_obs", float),
    "model_df": ("df_model", float),
    "null_df": ("df_null", int),
    "deviance": ("deviance", float),
    "null_deviance": ("null_deviance", float),
    "pearson": ("pearson", float),
    "log_likelihood": ("log_likelihood", float),
    "estimates_dispersion": ("has_dispersion", bool),
    "nuisance_parameters": ("n_nuisance", int),
    "theta_std_error": ("theta_std_error", float),
    "precision_weights": ("has_precision_weights", bool),
    "response_total": ("response_total", float),
}


@dataclass(frozen=True)
class Record:
    """An estimator by its public name. `base` is the unfitted one that it wraps, and `parts` are its fits."""

    name: str
    parameters: dict[str, Any]
    base: "Record | None" = None
    results: dict[str, Any] | None = None
    statistics: tuple[Statistics, ...] = ()
    parts: tuple["Record", ...] = ()


def write_record(record: Record) -> dict[str, Any]:
    parts = [write_record(part) for part in record.parts]
    for before, part in reversed(list(pairwise(parts))):
        if part["parameters"] == before["parameters"]:  # A reduction may have thousands of equal members.
            part["parameters"] = None
    return {
        "name": record.name,
        "parameters": _write_named(record.parameters),
        "base": record.base and write_record(record.base),
        "results": None if record.results is None else _write_named(record.results),
        "inference": [_write_statistics(each) for each in record.statistics],
        "parts": parts,
    }


def read_record(field: Field, before: Record | None = None) -> Record:
    name, parameters, base, results, inference, parts = field.members(
        "name parameters base results inference parts"
    )
    fits: list[Record] = []
    for part in parts.items():
        fits.append(read_record(part, fits[-1] if fits else None))
    return Record(
        name.text(),
        before.parameters if before and parameters.value is None else _read_named(parameters),
        base.optional(read_record),
        results.optional(_read_named),
        tuple(map(_read_statistics, inference.items())),
        tuple(fits),
    )


def _write_named(values: dict[str, Any]) -> dict[str, Any]:
    return {name: write_value(value) for name, value in values.items()}


def _read_named(field: Field) -> dict[str, Any]:
    return {name: read_value(value) for name, value in field.entries().items()}


def _write_statistics(statistics: Statistics) -> dict[str, Any]:
    measures = {
        key: (write_numbers if kind is float else kind)(getattr(statistics.measures, name))
        for key, (name, kind) in _MEASURES.items()
    }
    return {
        "measures": measures,
        "penalised": bool(statistics.is_penalised),
        "separated_intercept": bool(statistics.has_runaway_intercept),
        "covariance": statistics.covariance and _write_covariance(statistics.covariance),
    }


def _read_statistics(field: Field) -> Statistics:
    measures, penalised, separated_intercept, covariance = field.members(
        "measures penalised separated_intercept covariance"
    )
    values: dict[str, Any] = {
        name: each.number(finite=False) if kind is float else each.flag() if kind is bool else each.whole()
        for (name, kind), each in zip(_MEASURES.values(), measures.members(" ".join(_MEASURES)), strict=True)
    }
    measures.require(0 < values["n_obs"] < np.inf, "must count observations")
    for name in ("n_obs", "df_model"):  # Counts, unless there are weights or a penalty.
        values[name] = (
            int(values[name]) if values[name].is_integer() and values[name] < 2**53 else values[name]
        )
    return Statistics(
        Measures(**values),
        covariance.optional(_read_covariance),
        penalised.flag(),
        separated_intercept.flag(),
    )


def _write_covariance(covariance: Covariance) -> dict[str, Any]:
    assert covariance.shared is None  # Clusters are asked for after the fit, and not kept.
    return {
        "method": covariance.name,
        "df": None if covariance.df is None else write_numbers(covariance.df),
        "left": write_numbers(covariance.root),
        "right": None if covariance.partner is None else write_numbers(covariance.partner),
        "diagonal": write_numbers(covariance.diagonal),
        "undetermined": write_numbers(covariance.null.T),
        "empty": np.flatnonzero(covariance.is_void).tolist(),
    }


def _read_covariance(field: Field) -> Covariance:
    method, df, left, right, diagonal, undetermined, empty = field.members(
        "method df left right diagonal undetermined empty"
    )
    root = left.numbers(None, None, finite=False)
    is_void = np.zeros(len(root), bool)
    is_void[empty.wholes(0, len(root) - 1, None)] = True
    return Covariance(
        method.text(),
        df.optional(lambda each: each.number(finite=False)),
        root,
        diagonal.numbers(len(root), finite=False),
        undetermined.numbers(None, len(root), finite=False).T,
        is_void,
        right.optional(lambda each: each.numbers(*root.shape, finite=False)),
    )
