"""The `inputs` of a linear model: how the columns of X become one number for each coefficient."""

import math
from typing import Any

import numpy as np

from lineal.export.format.expressions import read_expression, write_expression
from lineal.export.format.fields import Field, write_numbers
from lineal.export.format.values import read_label, read_labels, write_labels, write_value
from lineal.schema.columns import Kind
from lineal.schema.factors import OTHER, Factor
from lineal.schema.formula.bases import Polynomial, Spline
from lineal.schema.formula.cells import Cells
from lineal.schema.formula.response import Response
from lineal.schema.formula.schema import FormulaSchema, Product
from lineal.schema.formula.variables import MAX_DEGREE, MAX_WIDTH, Bins, Category, Number
from lineal.schema.schema import ArraySchema, FrameSchema, Numeric, Schema

_KINDS = {"number": Kind.NUMBER, "date": Kind.DATE, "duration": Kind.DURATION, "label": Kind.LABEL}
_KIND_NAMES = {kind: name for name, kind in _KINDS.items()}
_MAX_ORDER, _MAX_COLUMNS = 32, 100_000  # Limits of the format, which may rise but never fall.


def write_inputs(schema: Schema) -> dict[str, Any]:
    if isinstance(schema, ArraySchema):
        return {"type": "matrix", "width": schema.width}
    if isinstance(schema, FrameSchema):
        return {"type": "table", "columns": [_write_column(column) for column in schema.columns]}
    assert isinstance(schema, FormulaSchema)
    fills = dict(schema.fills)
    return {
        "type": "formula",
        "columns": [
            {"name": write_value(name), "type": _KIND_NAMES[kind], "fill": fills.get(name)}
            for name, kind in schema.inputs
        ],
        "by_position": schema.by_position,
        "imputes": schema.imputes,
        "variables": [_write_variable(variable) for variable in schema.variables],
        "terms": [_write_term(product) for product in schema.products],
        "response": schema.response and _write_response(schema.response),
    }


def read_inputs(field: Field) -> tuple[Schema, int]:
    """With the number of coefficients, which is counted before anything of that size is made."""
    form = field.type("matrix", "table", "formula")
    if form == "matrix":
        width = field.members("type width")[1].whole(1)
        return ArraySchema(width), width
    if form == "formula":
        formula = _read_formula(field)
        width = sum(columns for columns, _ in formula.shapes)
        field.require(width <= _MAX_COLUMNS, f"must expand to at most {_MAX_COLUMNS:,} columns")
        return formula, sum(map(math.prod, formula.shapes))
    columns = tuple(map(_read_column, field.members("type columns")[1].items()))
    field.require(0 < len(columns) == len({each.name for each in columns}), "must have distinct columns")
    return FrameSchema(columns), sum(each.width if isinstance(each, Factor) else 1 for each in columns)


def _write_column(column: Numeric | Factor) -> dict[str, Any]:
    name = {"name": write_value(column.name)}
    if isinstance(column, Numeric):
        return name | {"type": _KIND_NAMES[column.kind]}
    return name | {"type": "label", "reference": bool(column.reference), **_write_levels(column)}


def _read_column(field: Field) -> Numeric | Factor:
    if (kind := _KINDS[field.type(*_KINDS)]) is not Kind.LABEL:
        return Numeric(read_label(field.members("name type")[0]), kind)
    name, _, reference, levels, shares = field.members("name type reference levels shares")
    return Factor(read_label(name), *_read_levels(levels, shares), reference.flag())


def _write_levels(factor: Factor) -> dict[str, Any]:
    return {"levels": write_labels(factor.levels), "shares": write_numbers(factor.share_array)}


def _read_levels(levels: Field, shares: Field) -> tuple[tuple[Any, ...], tuple[float, ...]]:
    labels = read_labels(levels)
    parts = shares.numbers(len(labels))
    is_valid = ((parts >= 0) & (parts < 2)).all() and abs(parts.sum() - 1) < 1e-6
    shares.require(is_valid, "must be shares that sum to one")
    return labels, tuple(parts.tolist())


def _read_formula(field: Field) -> FormulaSchema:
    _, columns, by_position, imputes, variables, terms, response = field.members(
        "type columns by_position imputes variables terms response"
    )
    inputs, fills = {}, {}
    for column in columns.items():
        name, kind, fill = column.members("name type fill")
        name.require((label := read_label(name)) not in inputs, "is repeated")
        inputs[label] = _KINDS[kind.choice(_KINDS)]
        if fill.value is not None:
            fills[label] = fill.number()
    if by_position.flag():
        columns.require(list(inputs) == [f"x{j}" for j in range(len(inputs))], "must be x0, x1, ...")
    found = tuple(_read_variable(each, inputs) for each in variables.items())
    products, used = [], set[int]()
    for term in terms.items():
        products.append(product := _read_term(term, found))
        is_late = len(product.variables) == 1 and product.variables[0] in used
        term.require(not is_late, "must come before the other terms with its variable")
        used.update(product.variables)
    return FormulaSchema(
        tuple(inputs.items()),
        found,
        tuple(products),
        tuple(fills.items()),
        imputes.flag(),
        by_position.flag(),
        response.optional(_read_response),
    )


def _write_variable(variable: Number | Category) -> dict[str, Any]:
    common = {"name": variable.name, "value": write_expression(variable.expression)}
    if isinstance(variable, Number):
        return {"type": "number", **common, "basis": variable.basis and _write_basis(variable.basis)}
    bins = variable.bins
    return {
        "type": "factor",
        **common,
        **_write_levels(variable.factor),
        "lumps": variable.factor.lumps,
        "bins": bins and {"breaks": list(bins.breaks), "closed": "right" if bins.right else "left"},
        "contrast": variable.contrast,
    }


def _read_variable(field: Field, inputs: dict[Any, Kind]) -> Number | Category:
    is_number = field.type("number", "factor") == "number"
    _, name, value, *rest = field.members(
        "type name value " + ("basis" if is_number else "levels shares lumps bins contrast")
    )
    expression = read_expression(value)
    value.require(expression.columns and inputs.keys() >= set(expression.columns), "must use listed columns")
    if is_number:
        return Number(name.text(), expression, rest[0].optional(_read_basis))
    levels, shares, lumps, bins, contrast = rest
    factor = Factor(name.text(), *_read_levels(levels, shares), False, lumps.flag())
    levels.require(OTHER in factor.levels or not factor.lumps, f"must include {OTHER!r}")
    if expression.op != "column" and bins.value is None:
        is_valid = all(
            isinstance(each, int | float) or (each == OTHER and factor.lumps) for each in factor.levels
        )
        levels.require(is_valid, "must be numbers")
    coding = contrast.optional(lambda each: each.choice(("treatment", "sum", "poly")))
    if coding in ("sum", "poly"):
        limit = MAX_WIDTH if coding == "sum" else MAX_DEGREE
        levels.require(2 <= len(factor.levels) <= limit, f"must have 2 to {limit} entries")
    return Category(name.text(), expression, factor, bins.optional(_read_bins), coding)


def _read_bins(field: Field) -> Bins:
    breaks, closed = field.members("breaks closed")
    return Bins(tuple(_rising(breaks).tolist()), closed.choice(("left", "right")) == "right")


def _rising(field: Field) -> Any:
    values = field.numbers(None)
    field.require((values[1:] > values[:-1]).all(), "must rise")
    return values


def _write_basis(basis: Polynomial | Spline) -> dict[str, Any]:
    if isinstance(basis, Spline):
        return {"type": "spline", "knots": basis.knots.tolist(), "pieces": basis.coef.tolist()}
    steps = list(zip(basis.shifts, basis.backs, basis.norms, strict=True))
    return {"type": "polynomial", "start": basis.first, "steps": write_numbers(steps)}


def _read_basis(field: Field) -> Polynomial | Spline:
    if field.type("polynomial", "spline") == "polynomial":
        _, start, steps = field.members("type start steps")
        shifts, backs, norms = map(tuple, steps.numbers(None, 3).T.tolist())
        steps.require(norms and all(norms), "must have steps, and no norm of zero")
        return Polynomial(start.number(), shifts, backs, norms)
    _, knots, pieces = field.members("type knots pieces")
    knots.require(len(places := _rising(knots)) >= 2, "must have two ends")
    pieces.require((coef := pieces.numbers(len(places) + 1, None, None)).size, "must not be empty")
    return Spline(places, coef)


def _write_term(product: Product) -> dict[str, Any]:
    cells = product.cells and {
        "factors": list(product.coded),
        "levels": product.cells.levels.T.tolist(),
        "references": np.flatnonzero(~product.cells.has_coefficient).tolist(),
    }
    return {"name": product.name, "variables": list(product.variables), "cells": cells}


def _read_term(field: Field, known: tuple[Number | Category, ...]) -> Product:
    name, variables, cells = field.members("name variables cells")
    places = tuple(variables.wholes(0, len(known) - 1, None).tolist())
    is_valid = 0 < len(places) == len(set(places)) <= _MAX_ORDER
    variables.require(is_valid, f"must be 1 to {_MAX_ORDER} different ones")
    factors = {place: each for place in places if isinstance(each := known[place], Category)}
    product = Product(name.text(), places, *(cells.optional(lambda f: _read_cells(f, factors)) or ()))
    codings = {each.contrast for place, each in factors.items() if place not in product.coded}
    cells.require(codings <= {"sum", "poly"}, "must cover each factor that has no contrasts")
    return product


def _read_cells(field: Field, known: dict[int, Category]) -> tuple[tuple[int, ...], Cells]:
    factors, levels, references = field.members("factors levels references")
    coded = tuple(each.whole() for each in factors.items())
    factors.require(coded and coded == tuple(p for p in known if p in coded), "must be factors of the term")
    table = levels.wholes(0, 2**31, len(coded), None).T
    sizes = [len(known[place].factor.levels) for place in coded]
    levels.require(len(table) and (table < sizes).all(), "must be places among the factors' levels")
    if len(coded) == 1:
        levels.require(np.array_equal(table[:, 0], np.arange(sizes[0])), "must list every level, in order")
    else:
        levels.require(len(np.unique(table, axis=0)) == len(table), "must not repeat a cell")
    has_coefficient = np.ones(len(table), bool)
    has_coefficient[references.wholes(0, len(table) - 1, None)] = False
    return coded, Cells(np.ascontiguousarray(table), has_coefficient)


def _write_response(response: Response) -> dict[str, Any]:
    return {
        "name": response.name,
        "value": write_expression(response.expression),
        "as_labels": response.is_labels,
        "smearing": None if response.correction is None else write_numbers(response.correction),
    }


def _read_response(field: Field) -> Response:
    name, value, as_labels, smearing = field.members("name value as_labels smearing")
    correction = smearing.optional(lambda each: each.number(finite=False))
    smearing.require(not (correction or 0) < 0, "must not be negative")
    return Response(name.text(), read_expression(value), as_labels.flag(), correction)
