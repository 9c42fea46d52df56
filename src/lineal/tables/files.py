"""The files that a path, glob or folder stands for, and the columns that their folders name."""

import glob
import gzip
import io
import os
import re
import shutil
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, cast
from urllib.parse import unquote

import polars as pl

from lineal.runtime.errors import listing
from lineal.tables import parts
from lineal.tables.notes import note
from lineal.tables.options import TableError
from lineal.tables.spool import Folder

Location = str | os.PathLike[str] | BinaryIO
Kind = Literal["Parquet", "a workbook", "text"]

_ENDINGS = (
    "",
    ".parquet",
    ".parq",
    ".pq",
    ".csv",
    ".tsv",
    ".txt",
    ".dat",
    ".data",
    ".gz",
    ".xlsx",
    ".xls",
    ".ods",
)
_MARKER = re.compile(r"_(SUCCESS|(common_)?metadata|(started|committed)_\d+)")  # Left by Spark and Dask.


@dataclass(frozen=True)
class File:
    """Can be read again and again, and refuses if it has changed. A short stream is held as its bytes."""

    name: str | None
    place: str | bytes
    stamp: tuple[int, ...]
    folder: Folder | None = None  # Of a stream's copy.

    @classmethod
    def at(cls, path: str) -> "File":
        if os.path.isfile(path):
            return cls(path, os.path.abspath(path), _stamp(path))
        with open(path, "rb") as stream:  # A pipe, or else an error that names the path.
            return cls.of(stream, path)

    @classmethod
    def of(cls, stream: BinaryIO, name: str | None = None) -> "File":
        start = stream.read(parts.PIECE_BYTES)
        if not (more := stream.read(1)):
            return cls(name, start, (len(start),))
        folder = Folder()
        with open(path := os.path.join(folder.path, "stream"), "wb") as copy:
            copy.writelines([start, more])
            shutil.copyfileobj(stream, copy)
        return cls(name, path, _stamp(path), folder)

    @property
    def size(self) -> int:
        return self.stamp[0]

    @property
    def kind(self) -> Kind:
        """Told by the first bytes: names mislead, and standard input has none."""
        with self.blamed(), self.open() as stream:
            start = stream.read(4)
        if start == b"PAR1":
            return "Parquet"
        if (self.name or "").endswith(".parquet"):
            raise TableError(
                f"{self.name!r}: The Parquet file is damaged, or is none (it starts with {start!r})."
            )
        return "a workbook" if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0") else "text"

    def raw(self) -> BinaryIO:
        return open(self.place, "rb") if isinstance(self.place, str) else io.BytesIO(self.place)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Unpacked, if it is gzipped."""
        with self.raw() as stream:
            is_packed = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            try:
                yield cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if is_packed else stream
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise TableError(f"The gzip file is damaged ({error}).") from None

    def unpacked(self) -> "File":
        with self.blamed(), self.open() as stream:
            return File.of(stream, self.name) if isinstance(stream, gzip.GzipFile) else self

    def check(self) -> None:
        if isinstance(self.place, str) and _stamp(self.place) != self.stamp:
            raise TableError(f"{self.name!r} changed while it was being read. Try again once it is complete.")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Errors name this file, and nothing that was read counts if it has changed."""
        self.check()
        try:
            yield
        except TableError as error:
            self.check()
            raise type(error)(str(error) if self.name is None else f"{self.name!r}: {error}") from None
        self.check()


def _stamp(path: str) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def open_files(source: Location | Sequence[Location]) -> list[File]:
    """Of several, those that hold anything."""
    files: list[File] = []
    paths: set[str] = set()
    for each in source if isinstance(source, Sequence) and not isinstance(source, str) else [source]:
        if not isinstance(each, str | os.PathLike):
            files.append(File.of(each))
            continue
        for path in find_paths(each):
            if (real := os.path.realpath(path)) not in paths:
                paths.add(real)
                files.append(File.at(path))
    if len(files) > 1:
        files = [file for file in files if not _MARKER.fullmatch(os.path.basename(file.name or ""))]
    if not any(file.size for file in files):
        raise TableError("No file was given." if not files else "The file is empty.")
    if empty := [file.name for file in files if not file.size]:
        note(f"Skipped as empty: {listing(empty)}.")
    return [file for file in files if file.size]


def find_paths(given: str | os.PathLike[str]) -> list[str]:
    """A name that exists is never taken for a pattern."""
    path = os.fspath(given)
    path = path if os.path.exists(path) else os.path.expanduser(path)
    if os.path.exists(path) or glob.escape(path) == path:
        return _in_folder(path) if os.path.isdir(path) else [path]
    if not (found := sorted(glob.glob(_with_literal_folders(path), recursive=True), key=_in_order)):
        raise TableError(f"No file matches {path!r}.")
    if "**" in path:  # Then the pattern has been into the folders itself.
        found = [each for each in found if not os.path.isdir(each)] or found
    return [file for each in found for file in find_paths(each)]


def _with_literal_folders(pattern: str) -> str:
    """`data [old]/*.csv` has one wildcard."""
    folder = next((each for each in Path(pattern).parents if each.is_dir() and each.name), None)
    return (
        pattern
        if folder is None
        else os.path.join(glob.escape(str(folder)), Path(pattern).relative_to(folder))
    )


def _in_folder(folder: str) -> list[str]:
    def is_shown(name: str) -> bool:
        return not name.startswith((".", "_", "~$")) or "=" in name

    def refuse(error: OSError) -> None:
        raise error

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if "_delta_log" in folders:
            raise TableError(
                f"{parent!r} is a Delta table, whose files hold old rows too. Use polars.scan_delta."
            )
        folders[:] = filter(is_shown, folders)
        found += [os.path.join(parent, name) for name in names if is_shown(name)]
    tables = sorted((path for path in found if Path(path).suffix.lower() in _ENDINGS), key=_in_order)
    if not tables:
        raise TableError(f"The folder {folder!r} holds no CSV, Parquet or Excel file.")
    if others := sorted(set(found) - set(tables)):
        note(f"Skipped, since their names are not those of tables: {listing(others)}.")
    return tables


def _in_order(path: str) -> list[str | int]:
    """part-2 comes before part-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", path))]


def folder_columns(files: list[File], taken: Collection[str], asked: Collection[str]) -> dict[str, pl.Series]:
    """Each file's value of what folders such as `year=2020` name. A constant counts only if `asked` for."""
    pairs = [
        {
            unquote(found[1]): unquote(found[2])
            for folder in Path(file.name or "").parent.parts
            if (found := re.fullmatch(r"([^=]+)=(.*)", folder))
        }
        for file in files
    ]
    columns = {}
    for name in dict.fromkeys(name for each in pairs for name in each if name not in taken):
        values = [each.get(name) for each in pairs]
        if None in values:
            raise TableError(
                f"{files[values.index(None)].name!r} is in no folder {name}=..., as other files are."
            )
        if len(set(values)) > 1 or name in asked:
            columns[name] = _typed(pl.Series(name, values).replace(["__HIVE_DEFAULT_PARTITION__", ""], None))
    return columns


def _typed(text: pl.Series) -> pl.Series:
    if text.str.contains(r"^0[0-9]{2}").any():  # month=01 is a number, and zip=01234 a code.
        return text
    readings = [text.cast(kind, strict=False) for kind in (pl.Int64, pl.Float64)]
    readings.append(text.str.to_date("%Y-%m-%d", strict=False))
    readings.append(text.replace_strict({"true": True, "false": False}, default=None))
    return next((each for each in readings if each.count() == text.count()), text)


def check_names(names: Sequence[str], expected: Sequence[str], first: File) -> None:
    differences = {"lacks": set(expected) - set(names), "has": set(names) - set(expected)}
    faults = [f"{verb} {listing(sorted(each))}" for verb, each in differences.items() if each]
    if faults:
        raise TableError(
            f"The columns differ from those of {first.name!r}: this file {' and '.join(faults)}."
        )
