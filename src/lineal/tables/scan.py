"""The first pass over a table, which finds the columns that are right as they stand."""

from typing import NamedTuple

import polars as pl

from lineal.tables.column import Column
from lineal.tables.options import ReadOptions
from lineal.tables.parquet import ParquetFiles, Types
from lineal.tables.parts import Reader, only
from lineal.tables.spool import Kept, Spool
from lineal.tables.text_files import TextFiles
from lineal.tables.typist import Typist


class Scan(NamedTuple):
    """The `readers` give each piece's columns that have `types`. The others are still `text`."""

    types: Types
    readers: list[Reader]
    n_bytes: int
    text: dict[str, Column]
    typist: Typist
    spool: Spool


def scan_parquet(files: ParquetFiles, names: list[str], options: ReadOptions, spool: Spool) -> Scan:
    types, readers, n_bytes = files.read(names, spool)
    typist = Typist(lambda n_rows: readers[0](names).head(n_rows), files.describe, None, options)
    return Scan(types, readers, n_bytes, {}, typist, spool)


def scan_text(
    files: TextFiles, names: list[str], others: set[str], options: ReadOptions, keep_empty: bool, spool: Spool
) -> Scan:
    """All but the `others` may be plain numbers, which are then never stored as text."""
    numbers, texts, lines = list[Kept](), list[Kept](), list[Kept]()
    places = Column("line", lines, spool)
    typist = Typist(files.first_rows, lambda row: files.describe(places[row]), files.separator, options)
    types: dict[str, pl.DataType] = {name: pl.Int64() for name in names if name not in others}
    late: list[str] = []
    for body in files.bodies(keep_empty):
        found = typist.plain(only(body.cells, types)) if types else {}
        late += [name for name in types if numbers and name not in found]
        types = {
            name: types[name] if values.dtype.is_integer() else values.dtype for name, values in found.items()
        }
        numbers.append(spool.keep(pl.DataFrame(found)))
        texts.append(spool.keep(only(body.cells, (name for name in names if name not in found))))
        lines.append(spool.keep(pl.DataFrame({"line": body.lines})))
    text = {name: Column(name, texts, spool) for name in names if name not in types}
    if late:  # These only began as plain numbers, and their first pieces' spelling is needed after all.
        again = [spool.keep(only(body.cells, late)) for body in files.bodies(keep_empty)]
        text |= {name: Column(name, again, spool) for name in late}
    return Scan(types, [*numbers], sum(each.n_bytes for each in numbers), text, typist, spool)
