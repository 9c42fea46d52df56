"""Strict reading of parsed JSON. Every complaint says where in the document it arose."""

import base64
import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing

NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_MAX_DEPTH = 240  # Above that of any formula's expression, and within Python's stack.
_MOST_SPELT = 10_000  # Nobody reads more numbers than this, and decimals are ten times as slow as bytes.


class Damage(ValueError):
    """The document breaks the format."""


class Packed(dict[str, Any]):
    """The object that stands for many numbers. It keeps them, so that checking a save decodes nothing."""

    def __init__(self, array: Array) -> None:
        self.array = np.ascontiguousarray(array, "<f8")
        super().__init__(shape=list(array.shape), base64=base64.b64encode(self.array.data).decode())


class Field:
    """A value of the document, and the way to it."""

    def __init__(self, value: Any, parent: "Field | None" = None, key: str | int = "") -> None:
        self.value, self._parent, self._key = value, parent, key
        self._depth: int = 0 if parent is None else parent._depth + 1
        self.require(self._depth <= _MAX_DEPTH, f"is nested more than {_MAX_DEPTH} deep")

    def require(self, condition: Any, complaint: str) -> None:
        if not condition:
            raise self.damage(complaint)

    def damage(self, complaint: str) -> Damage:
        steps, field = [], self
        while field._parent is not None:
            steps.append(f"[{field._key}]" if isinstance(field._key, int) else f".{field._key}")
            field = field._parent
        path = "".join(reversed(steps)).lstrip(".")
        return Damage(f"{ascii(path[:200])[1:-1] or 'the document'} {complaint}")

    def optional[T](self, read: Callable[["Field"], T]) -> T | None:
        return None if self.value is None else read(self)

    def entries(self) -> dict[str, "Field"]:
        self.require(isinstance(self.value, dict), "must be an object")
        return {key: Field(value, self, key) for key, value in self.value.items()}

    def members(self, names: str) -> list["Field"]:
        """Exactly these, which are separated by spaces."""
        entries, wanted = self.entries(), names.split()
        if absent := [name for name in wanted if name not in entries]:
            raise self.damage(f"lacks {listing(absent)}")
        if extra := [name[:80] for name in entries if name not in wanted]:
            raise self.damage(f"has the unknown {listing(extra)}")
        return [entries[name] for name in wanted]

    def type(self, *options: str) -> str:
        """Of an object that comes in several forms."""
        self.require("type" in (entries := self.entries()), "lacks 'type'")
        return entries["type"].choice(options)

    def items(self, count: int | None = None) -> list["Field"]:
        self.require(type(self.value) is list, "must be a list")
        self.require(count in (None, len(self.value)), f"must have {count} entries")
        return [Field(value, self, index) for index, value in enumerate(self.value)]

    def text(self) -> str:
        self.require(type(self.value) is str, "must be text")
        return self.value

    def choice(self, options: Collection[str]) -> str:
        if self.text() not in options:
            raise self.damage(f"must be one of {listing(list(options), 30)}")
        return self.value

    def flag(self) -> bool:
        self.require(type(self.value) is bool, "must be true or false")
        return self.value

    def whole(self, low: int = 0, high: int = 2**53) -> int:
        is_valid = type(self.value) is int and low <= self.value <= high
        self.require(is_valid, f"must be a whole number from {low} to {high}")
        return self.value

    def number(self, finite: bool = True) -> float:
        return float(self.numbers(finite=finite))

    @property
    def n_axes(self) -> int:
        """Of what `numbers` would find here, up to two."""
        if isinstance(self.value, dict):
            return len(self.members("shape base64")[0].items())
        return 0 if type(self.value) is not list else 2 if self.value and type(self.value[0]) is list else 1

    def numbers(self, *shape: int | None, finite: bool = True) -> Array:
        """An array of this shape, where None is any length."""
        array = (
            self._unpacked(shape) if shape and isinstance(self.value, dict) else self._spelt(shape, finite)
        )
        self.require(not finite or np.isfinite(array).all(), "must hold finite numbers only")
        return array

    def _unpacked(self, wanted: tuple[int | None, ...]) -> Array:
        lengths, text = self.members("shape base64")
        shape = [
            each.whole(1) if length is None else each.whole(length, length)
            for each, length in zip(lengths.items(len(wanted)), wanted, strict=True)
        ]
        if isinstance(self.value, Packed):
            return self.value.array
        encoded = text.text()
        try:
            return np.frombuffer(base64.b64decode(encoded, validate=True), "<f8").reshape(shape).astype(float)
        except ValueError:
            raise text.damage(f"must be the base64 of {math.prod(shape):,} doubles") from None

    def _spelt(self, shape: tuple[int | None, ...], finite: bool) -> Array:
        level, found = [self.value], []
        for length in shape:
            self.require(set(map(type, level)) <= {list}, f"must be {len(shape)} levels of lists")
            found.append(length if length is not None else len(level[0]) if level else 0)
            self.require(set(map(len, level)) <= {found[-1]}, f"must have lists of {found[-1]} entries")
            level = level[0] if len(level) == 1 else [entry for row in level for entry in row]
        if not finite and str in map(type, level):
            level = [NON_FINITE.get(entry, entry) if type(entry) is str else entry for entry in level]
        self.require(set(map(type, level)) <= {int, float}, "must hold numbers only")
        return np.array(level, np.float64).reshape(found)

    def wholes(self, low: int, high: int, *shape: int | None) -> Array:
        array = self.numbers(*shape)
        is_valid = (array == np.rint(array)) & (low <= array) & (array <= high)
        self.require(is_valid.all(), f"must hold whole numbers from {low} to {high}")
        return array.astype(np.int64)


def write_numbers(values: Any) -> Any:
    """A number, nested lists of them, or `Packed`. JSON has no NaN or infinity, so lists spell those."""
    array = np.asarray(values, np.float64)
    if array.size > _MOST_SPELT:
        return Packed(array)
    if np.isfinite(array).all():
        return array.tolist()
    spelt = array.astype(object)
    for name, value in NON_FINITE.items():
        spelt[np.isnan(array) if math.isnan(value) else array == value] = name
    return spelt.tolist()
