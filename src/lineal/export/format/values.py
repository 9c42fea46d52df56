"""Values whose type is the user's choice: labels, names of columns, parameters, and results of a fit."""

import datetime
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from lineal.export.format.fields import Field, write_numbers
from lineal.export.refusal import Unsupported
from lineal.losses.families import Binomial, Family, Multinomial, NegativeBinomial, Tweedie
from lineal.losses.links import ComplementaryLogLog, Link, Log, Logit, Power, Probit, Softmax
from lineal.runtime.arrays import Array
from lineal.schema.arrays import is_any, is_sparse

_LINKS = {
    "identity": Power(1.0),
    "log": Log(),
    "logit": Logit(),
    "probit": Probit(),
    "cloglog": ComplementaryLogLog(),
    "softmax": Softmax(),
}
_FAMILIES = {"binomial": Binomial(), "multinomial": Multinomial()}
NUMBER_TYPES = (
    *("bool", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


def write_link(link: Any) -> dict[str, Any]:
    for name, known in _LINKS.items():
        if link == known:
            return {"type": name}
    if type(link) is not Power:
        raise Unsupported.of_link(link)
    return {"type": "power", "exponent": link.exponent}


def read_link(field: Field) -> Link:
    if (name := field.type(*_LINKS, "power")) != "power":
        field.members("type")
        return _LINKS[name]
    _, exponent = field.members("type exponent")
    exponent.require(exponent.number(), "must not be zero")
    return Power(exponent.number())


def write_family(family: Family) -> dict[str, Any]:
    if type(family) is Tweedie:
        return {"type": "tweedie", "power": family.power}
    if type(family) is NegativeBinomial:
        return {"type": "negative_binomial", "theta": write_numbers(family.theta)}
    if family not in _FAMILIES.values():
        raise Unsupported(f"its family, {type(family).__name__}, is Python code")
    return {"type": family.name}


def read_family(field: Field) -> Family:
    name = field.type(*_FAMILIES, "tweedie", "negative_binomial")
    if name == "tweedie":
        return Tweedie(field.members("type power")[1].number())
    if name == "negative_binomial":
        theta = field.members("type theta")[1].number(finite=False)
        field.require(theta > 0, "must have a theta above zero")
        return NegativeBinomial(theta)
    field.members("type")
    return _FAMILIES[name]


def write_array(array: Array) -> dict[str, Any]:
    name = {"U": "text", "O": "any"}.get(array.dtype.kind, array.dtype.name)
    if name not in ("text", "any", *NUMBER_TYPES):
        raise Unsupported(f"it holds an array of the type {array.dtype}")
    flat = array.ravel()
    values = write_numbers(flat) if array.dtype.kind == "f" else [write_value(each) for each in flat.tolist()]
    return {"type": name, "shape": list(array.shape), "values": values}


def read_array(field: Field) -> Array:
    name, shape, values = field.members("type shape values")
    dtype, lengths = name.choice(("text", "any", *NUMBER_TYPES)), shape.wholes(0, 2**31, None).tolist()
    shape.require(len(lengths) <= 8 and math.prod(filter(None, lengths)) <= 2**31, "is too large")
    size = math.prod(lengths)
    if dtype.startswith("float"):
        flat = values.numbers(size, finite=False)
        values.require((np.abs(flat[np.isfinite(flat)]) <= np.finfo(dtype).max).all(), f"must be {dtype}")
    elif dtype == "any":
        flat = np.fromiter(map(read_value, values.items(size)), object, size)
    elif dtype == "text":
        texts = [each.text() for each in values.items(size)]
        values.require(size * max(map(len, texts), default=0) <= 2**28, "is too large")
        flat = np.array(texts, str)
    elif dtype == "bool":
        flat = np.array([each.flag() for each in values.items(size)], bool)
    else:
        limits = np.iinfo(dtype)
        flat = np.array([each.whole(limits.min, limits.max) for each in values.items(size)], dtype)
    return flat.astype(dtype if dtype in NUMBER_TYPES else flat.dtype).reshape(lengths)


def write_value(value: Any) -> Any:
    """What JSON lacks is an object with one member, whose name tells the type."""
    if isinstance(value, np.generic) and value.dtype.kind in "fiubUS":
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        is_plain = math.isfinite(value) and not value.is_integer()  # Other tools rewrite 1.0 as 1.
        return value if is_plain else {"float": write_numbers(value)}
    if isinstance(value, list | range):
        return [write_value(each) for each in value]
    if isinstance(value, tuple):
        return {"tuple": [write_value(each) for each in value]}
    if isinstance(value, np.ndarray):
        return {"array": write_array(value)}
    if is_sparse(value):
        entries = value.tocoo()
        parts = {"shape": list(value.shape), "rows": entries.row.tolist(), "columns": entries.col.tolist()}
        return {"sparse": parts | {"values": write_numbers(entries.data)}}
    if isinstance(value, dict) or is_any(value, pandas="Series"):
        return {"mapping": [[write_value(key), write_value(each)] for key, each in value.items()]}
    if isinstance(value, Link):
        return {"link": write_link(value)}
    if isinstance(value, Family):
        return {"family": write_family(value)}
    if is_any(value, pandas="Interval"):
        return {"interval": [write_value(value.left), write_value(value.right), value.closed]}
    for name, (kind, spell, _) in _AS_TEXT.items():
        if isinstance(value, kind):
            return {name: spell(value)}
    raise Unsupported(f"it holds {value!r:.80}, of the type {type(value).__name__}")


def read_value(field: Field) -> Any:
    if type(field.value) is list:
        return [read_value(each) for each in field.items()]
    if type(field.value) is not dict:
        return field.value
    field.require(len(field.value) == 1, "must have one member, which names its type")
    ((name, content),) = field.entries().items()
    if name in _READERS:
        return _READERS[name](content)
    field.require(name in _AS_TEXT, "is of an unknown type")
    text = content.text()
    try:
        return _AS_TEXT[name][2](text)
    except (ValueError, ArithmeticError):
        raise content.damage(f"is not a valid {name}") from None


def read_label(field: Field) -> Any:
    """A level, or the name of a column."""
    label = read_value(field)
    try:
        hash(label)
    except TypeError:
        raise field.damage("cannot be a label") from None
    return label


def write_labels(labels: tuple[Any, ...]) -> list[Any]:
    return list(labels if _are_plain(labels) else map(write_value, labels))


def _are_plain(labels: Iterable[Any]) -> bool:
    return set(map(type, labels)) <= {str, int}


def read_labels(field: Field) -> tuple[Any, ...]:
    is_plain = type(field.value) is list and _are_plain(field.value)
    labels = tuple(field.value if is_plain else map(read_label, field.items()))
    field.require(len(set(labels)) == len(labels), "must not repeat a label")
    return labels


def _read_mapping(field: Field) -> dict[Any, Any]:
    return {read_label(key): read_value(value) for key, value in (pair.items(2) for pair in field.items())}


def _read_sparse(field: Field) -> Any:
    from scipy.sparse import coo_array

    shape, rows, columns, values = field.members("shape rows columns values")
    (height, width), entries = shape.wholes(1, 2**31, 2).tolist(), values.numbers(None)
    places = rows.wholes(0, height - 1, len(entries)), columns.wholes(0, width - 1, len(entries))
    return coo_array((entries, places), shape=(height, width))


def _read_interval(field: Field) -> Any:
    import pandas

    left, right, closed = field.items(3)
    ends = [
        pandas.Timestamp(e) if isinstance(e, datetime.date) else e for e in map(read_label, (left, right))
    ]
    try:
        return pandas.Interval(*ends, closed.text())
    except (ValueError, TypeError):
        raise field.damage("is not a valid interval") from None


_READERS: dict[str, Callable[[Field], Any]] = {
    "float": lambda field: field.number(finite=False),
    "tuple": lambda field: tuple(map(read_value, field.items())),
    "array": read_array,
    "sparse": _read_sparse,
    "mapping": _read_mapping,
    "link": read_link,
    "family": read_family,
    "interval": _read_interval,
}
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
}
