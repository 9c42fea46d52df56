"""A model as one JSON file: its envelope, version, checksum and limits."""

import hashlib
import json
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

import lineal
from lineal.export.format.fields import Damage, Field, Packed
from lineal.export.format.predictor import read_predictor, write_predictor
from lineal.export.format.record import Record, read_record, write_record
from lineal.export.predictors import Predictor
from lineal.export.refusal import Unsupported
from lineal.runtime.files import write_atomically

FORMAT, VERSION = "lineal-model", 2
MAX_BYTES = 2**30
_spell = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode

Path = str | os.PathLike[str]


class SavedModel(NamedTuple):
    predictor: Predictor
    record: Record


def write_model(path: Path, saved: SavedModel, check: Callable[[SavedModel], Any]) -> None:
    """`check` is given what a reader would get, and may raise `Damage`."""
    content = {"model": write_predictor(saved.predictor), "estimator": write_record(saved.record)}
    envelope = {"format": FORMAT, "version": VERSION, "written_by": f"lineal {lineal.__version__}"}
    document = envelope | {"checksum": checksum(content)} | content
    try:
        check(_read_content(Field(document)))  # Better to hear of it now than when the rows are gone.
    except Damage as error:
        raise Unsupported(f"the file would not load, since {error}") from None
    text = _laid_out(document, "\n") + "\n"
    data = text.encode(errors="backslashreplace")  # A lone surrogate becomes the escape that JSON has for it.
    if len(data) > MAX_BYTES:
        raise Unsupported(f"the file would have {len(data):,} bytes, and the limit is {MAX_BYTES:,}")
    write_atomically(path, data)


def read_model(path: Path) -> SavedModel:
    """Raises a ValueError for a file that is damaged, too large, or of a newer format."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        size = os.fstat(file.fileno()).st_size  # A pipe has none.
        if size > MAX_BYTES or len(data := file.read(size or MAX_BYTES + 1)) > MAX_BYTES:
            raise ValueError(f"{name!r} is too large for a model file: the limit is {MAX_BYTES:,} bytes.")
    try:
        document = json.loads(data, object_pairs_hook=_without_repeats, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise ValueError(f"{name!r} is not a model file, or is damaged: invalid JSON ({cause}).") from None
    if type(document) is not dict or document.get("format") != FORMAT:
        raise ValueError(f"{name!r} is not a model file of lineal. Those are written by a model's save().")
    if type(version := document.get("version")) is int and version > VERSION:
        raise ValueError(
            f"{name!r} has format version {version}, which is newer than the {VERSION} that lineal "
            f"{lineal.__version__} reads. Upgrade lineal."
        )
    with reporting_damage(name):
        saved = _read_content(Field(document))
        content = {key: document[key] for key in ("model", "estimator")}
        if document["checksum"] not in (None, checksum(content)):
            raise Damage("its content does not match its checksum (after an edit, set that to null)")
    return saved


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (Damage, OverflowError, RecursionError) as error:
        raise ValueError(f"The model file {os.fspath(path)!r} is damaged: {error}.") from None


def checksum(content: Any) -> str:
    """Of the values and not of their spelling, so that it survives any tool that keeps JSON's meaning."""
    digest, pending = hashlib.sha256(), [content]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            digest.update(value.encode(errors="surrogatepass") + b"\0")
        elif isinstance(value, dict):
            pending += [part for key in sorted(value, reverse=True) for part in (value[key], key)]
        elif value is None:
            digest.update(b"\0")
        elif not isinstance(value, list):
            digest.update(struct.pack("<d", value + 0.0))  # Adding zero turns -0 into 0.
        elif (types := set(map(type, value))) <= {int, float}:
            digest.update(np.add(np.array(value, float), 0.0).astype("<f8").data)
        else:
            pending += ["\0".join(value)] if types == {str} else reversed(value)
    return digest.hexdigest()


def _read_content(document: Field) -> SavedModel:
    _, version, written_by, _, model, estimator = document.members(
        "format version written_by checksum model estimator"
    )
    version.whole(1, VERSION)
    written_by.text()
    return SavedModel(read_predictor(model), read_record(estimator))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("an object repeats a name")
    return members


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number of JSON")


def _laid_out(value: Any, margin: str) -> str:
    """A line for each member of an object, but none for each number of a list: short, and good in a diff."""
    inner = margin + " "
    if isinstance(value, Packed):  # Base64 has nothing to escape, and looking for it is slow.
        return f'{{"shape": {value["shape"]}, "base64": "{value["base64"]}"}}'
    if isinstance(value, dict) and (len(value) > 3 or {dict, list, Packed} & set(map(type, value.values()))):
        lines = [f"{_spell(key)}: {_laid_out(each, inner)}" for key, each in value.items()]
        return f"{{{inner}{f',{inner}'.join(lines)}{margin}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return f"[{inner}{f',{inner}'.join(_laid_out(each, inner) for each in value)}{margin}]"
    return _spell(value)
