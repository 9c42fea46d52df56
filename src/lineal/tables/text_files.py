"""Delimited files or workbooks with the same columns, as one table of text."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from lineal.runtime.arrays import Array
from lineal.runtime.errors import counted
from lineal.tables import parts
from lineal.tables.cells import Grid
from lineal.tables.decoding import Text
from lineal.tables.delimited import read_grids
from lineal.tables.files import File, check_names, folder_columns
from lineal.tables.layout import Body, Layout
from lineal.tables.notes import note
from lineal.tables.options import NoRowsError, ReadOptions

_GROWTH = 6  # Of text, once it is cut into cells.
_TOLD_FILES = 3  # A thousand files with a title each do not need a thousand warnings.


class TextFiles:
    """The first file with any rows settles the names and the separator."""

    def __init__(
        self, files: list[File], options: ReadOptions, expected: Collection[str], asked: Collection[str]
    ) -> None:
        self._files, self._options, self._told = files, options, dict[int, set[str]]()
        self._n_untold = 0
        for self._first, file in enumerate(files):
            try:
                with file.blamed():
                    self._layout = self._open(self._first, expected)
                break
            except NoRowsError:
                if file is files[-1]:
                    raise
        self.separator = self._layout.separator
        self._options = replace(options, separator=self.separator, header=self._layout.has_header and None)
        self._constants = folder_columns(files, self._layout.names, asked)
        self.names = [*self._layout.names, *self._constants]

    def bodies(self, keep_empty: bool) -> Iterator[Body]:
        """Their `lines` are for `describe`."""
        for group in parts.grouped(self._bodies(keep_empty), lambda body: parts.size_of(body.cells)):
            cells, lines = zip(*group, strict=True)
            yield Body(pl.concat(cells), np.concatenate(lines))

    def first_rows(self, n_rows: int) -> pl.DataFrame:
        frames: list[pl.DataFrame] = []
        bodies = self._bodies(keep_empty=False)
        while n_rows > 0 and (body := next(bodies, None)):
            frames.append(body.cells.head(n_rows))
            n_rows -= body.cells.height
        return pl.concat(frames)

    def describe(self, place: int) -> str:
        line, number = divmod(place, len(self._files))
        return f"line {line:,}" + (f" of {self._files[number].name!r}" if len(self._files) > 1 else "")

    def _bodies(self, keep_empty: bool) -> Iterator[Body]:
        names = self._layout.names
        for number, file in list(enumerate(self._files))[self._first :]:
            with file.blamed():
                try:
                    layout = self._layout if number == self._first else self._open(number, names)
                except NoRowsError:
                    continue
                check_names(layout.names, names, self._files[self._first])
                for cells, lines in layout.bodies(keep_empty):
                    constants = [
                        values.cast(pl.String).new_from_index(number, len(lines))
                        for values in self._constants.values()
                    ]
                    yield Body(parts.only(cells, names).hstack(constants), self._places(lines, number))
        if (n_untold := len(self._told) - _TOLD_FILES) > self._n_untold:
            self._n_untold = n_untold
            note(f"There are such notes on {counted(n_untold, 'more file')}.")

    def _places(self, lines: Array, number: int) -> Array:
        return lines * len(self._files) + number

    def _open(self, number: int, expected: Collection[str]) -> Layout:
        file, options, tell = self._files[number], self._options, partial(self._tell, number)
        text = Text(file, options.encoding, tell)

        def read() -> Iterator[Grid]:
            if file.kind == "text":
                return read_grids(text.blocks(max(1, parts.PIECE_BYTES // _GROWTH)), options.separator)
            from lineal.tables.workbook import read_workbook

            with file.open() as stream:
                return iter([read_workbook(stream, options.sheet, tell)])

        return Layout(read, options.header, expected, tell)

    def _tell(self, number: int, message: str) -> None:
        """Once, however often the file is read."""
        told = self._told.setdefault(number, set())
        if message not in told and number in list(self._told)[:_TOLD_FILES]:
            note(f"{self._files[number].name!r}: {message}" if len(self._files) > 1 else message)
        told.add(message)
