"""Parquet files with the same columns, as one table that is read in pieces."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from lineal.tables import parts
from lineal.tables.cells import LABEL_TYPES
from lineal.tables.files import File, check_names, folder_columns
from lineal.tables.options import TableError
from lineal.tables.parts import Reader
from lineal.tables.spool import Spool

# Polars fetches a whole row group for each slice of it, so a larger one is cut up once and for all.
_MAX_SLICES = 8
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")  # Stored for some frames and not for others.

Types = Mapping[str, pl.DataType]


class _Part(NamedTuple):
    file: File
    types: Types
    n_rows: int


@dataclass(frozen=True)
class _Slice:
    file: File
    start: int
    n_rows: int

    def __call__(self, columns: list[str]) -> pl.DataFrame:
        with _reading(self.file):
            query = _scan(self.file).select(map(_named, columns)).slice(self.start, self.n_rows)
            if (frame := query.collect()).height != self.n_rows:
                raise TableError("The Parquet file is damaged (it has fewer rows than it says).")
            return frame


class _Span(NamedTuple):
    """Rows of one file, with what its folders add."""

    read: Reader
    n_rows: int
    n_bytes: int
    constants: dict[str, pl.Series]


@dataclass(frozen=True, eq=False)
class _Spans:
    spans: list[_Span]
    types: Types

    def __call__(self, columns: list[str]) -> pl.DataFrame:
        frames = []
        for read, n_rows, _, constants in self.spans:
            stored = [name for name in columns if name not in constants]
            found = read(stored).to_dict() if stored and n_rows else {}
            for name in set(columns) - set(found):
                found[name] = constants.get(name, pl.Series([None])).new_from_index(0, n_rows)
            frames.append(pl.DataFrame({name: as_type(found[name], self.types[name]) for name in columns}))
        return pl.concat(frames)


class ParquetFiles:
    def __init__(self, files: list[File], asked: Collection[str]) -> None:
        found = [_open(file.unpacked()) for file in files]
        self._parts = [part for part in found if part.n_rows] or found[:1]
        first, *others = self._parts
        self._stored = [name for name in first.types if not (others and _INDEX.fullmatch(name))]
        for part in others:
            with part.file.blamed():
                check_names(
                    [name for name in part.types if not _INDEX.fullmatch(name)], self._stored, first.file
                )
        self._constants = folder_columns([part.file for part in self._parts], self._stored, asked)
        self.names = [*self._stored, *self._constants]

    def read(self, names: list[str], spool: Spool) -> tuple[Types, list[Reader], int]:
        """These columns' types, a reader for each piece, and their size."""
        types = {name: self._common_type(name) for name in names}
        spans = [span for number in range(len(self._parts)) for span in self._spans(number, names, spool)]
        groups = parts.grouped(spans, lambda span: span.n_bytes)
        return types, [_Spans(group, types) for group in groups], sum(span.n_bytes for span in spans)

    def describe(self, row: int) -> str:
        for part in self._parts:
            if row < part.n_rows:
                break
            row -= part.n_rows
        return f"row {row + 1:,}" + (f" of {part.file.name!r}" if len(self._parts) > 1 else "")

    def _common_type(self, name: str) -> pl.DataType:
        if name in self._constants:
            return self._constants[name].dtype
        first, *others = self._parts
        if all(part.types[name] == first.types[name] for part in others):
            return first.types[name]
        # Where a column is empty, its writer had to guess the type.
        first, *others = [part for part in self._parts if _has_values(part, name)] or [first]
        common = first.types[name]
        for part in others:
            if (wider := _wider(common, part.types[name])) is None:
                raise TableError(
                    f"Column {name!r} holds {part.types[name]} in {part.file.name!r}, but "
                    f"{first.types[name]} in {first.file.name!r}. Store it as one kind of value in all files."
                )
            common = wider
        return common

    def _spans(self, number: int, names: list[str], spool: Spool) -> Iterator[_Span]:
        file, types, n_rows = self._parts[number]
        constants = {name: values.slice(number, 1) for name, values in self._constants.items()}
        stored = [name for name in names if name not in constants]
        row_bytes = sum(16 if types.get(name) == pl.String else 8 for name in names)
        has_fixed_width = all(types[name].is_numeric() or types[name].is_temporal() for name in stored)
        if (n_bytes := n_rows * row_bytes + (0 if has_fixed_width else 4 * file.size)) <= parts.PIECE_BYTES:
            yield _Span(_Slice(file, 0, n_rows), n_rows, n_bytes, constants)
            return
        import pyarrow.parquet  # Polars does not tell where the row groups are.

        with _reading(file), file.raw() as stream:
            reader, start = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False), 0
            for index in range(reader.num_row_groups):
                group = reader.metadata.row_group(index)
                n_bytes = group.num_rows * row_bytes + (0 if has_fixed_width else _text_bytes(group, stored))
                n_slices = max(1, -(-n_bytes // parts.PIECE_BYTES))
                step, stop = max(1, -(-group.num_rows // n_slices)), start + group.num_rows
                if n_slices <= _MAX_SLICES or not stored:
                    for first in range(start, stop, step):
                        length = min(step, stop - first)
                        yield _Span(_Slice(file, first, length), length, n_bytes // n_slices, constants)
                else:
                    spool.expect(n_bytes)
                    for batch in reader.iter_batches(step, [index], stored, use_threads=False):
                        kept = spool.keep(pl.DataFrame(batch))
                        yield _Span(kept, kept.n_rows, kept.n_bytes, constants)
                    del batch
                    pyarrow.default_memory_pool().release_unused()
                start = stop


@contextmanager
def _reading(file: File) -> Iterator[None]:
    with file.blamed():
        try:
            yield
        except TableError:
            raise
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
            if isinstance(error, OSError) and "TMPDIR" in str(error):
                raise
            is_told = str(error) and not isinstance(error, pl.exceptions.PanicException)
            reason = f" ({str(error).splitlines()[0]})" if is_told else ""
            raise TableError(f"The Parquet file is damaged{reason}.") from None


def _scan(file: File) -> pl.LazyFrame:
    return pl.scan_parquet(file.place, glob=False, hive_partitioning=False)


def _named(name: str) -> pl.Expr:
    """Polars takes two kinds of name for patterns."""
    return pl.col(f"^{pl.escape_regex(name)}$" if re.fullmatch(r"\*|\^.*\$", name) else name)


def _open(file: File) -> _Part:
    with _reading(file):
        query = _scan(file)
        return _Part(file, dict(query.collect_schema()), query.select(pl.len()).collect().item())


def _has_values(part: _Part, name: str) -> bool:
    column = _named(name).fill_nan(None) if part.types[name].is_float() else _named(name)
    with _reading(part.file):
        return _scan(part.file).select(column.count()).collect(engine="streaming").item() > 0


def _wider(one: pl.DataType, other: pl.DataType) -> pl.DataType | None:
    """A type that holds the values of both, if they are of one kind."""
    both = (one, other)
    if one == other:
        return one
    if all(each in LABEL_TYPES for each in both):
        return pl.String()
    if all(each.is_numeric() or each == pl.Boolean for each in both):
        return pl.Int64() if all(each.is_integer() and each != pl.UInt64 for each in both) else pl.Float64()
    zones = {getattr(each, "time_zone", None) for each in both}
    if all(each in (pl.Date, pl.Datetime) for each in both) and (len(zones) == 1 or None not in zones):
        return pl.Datetime("us", zones.pop() if len(zones) == 1 else "UTC")
    return pl.Duration("us") if all(each == pl.Duration for each in both) else None


def as_type(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    if values.dtype == dtype:
        return values
    is_empty = not (values.fill_nan(None) if values.dtype.is_float() else values).count()
    return pl.Series(dtype=dtype).clear(len(values)) if is_empty else values.cast(dtype)


def _text_bytes(group: Any, names: list[str]) -> int:
    """Of text and lists, whose types do not tell their size."""
    chunks, wanted = map(group.column, range(group.num_columns)), set(names)
    return sum(
        chunk.total_uncompressed_size
        for chunk in chunks
        if (chunk.path_in_schema in wanted and chunk.physical_type == "BYTE_ARRAY")
        or (chunk.path_in_schema not in wanted and chunk.path_in_schema.partition(".")[0] in wanted)
    )
