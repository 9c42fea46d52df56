"""Frames that will be needed again: in memory while they are small, and then in temporary files."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import count

import polars as pl

from lineal.tables import parts
from lineal.tables.options import TableError


class Folder:
    """A temporary folder that lasts as long as this object. A pickled copy does not own it."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix="lineal-")
        _when_gone(self, lambda path: shutil.rmtree(path, ignore_errors=True), self.path)


class Kept:
    """Returns some or all columns of a frame."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.n_rows, self.n_bytes = frame.height, parts.size_of(frame)
        self._names = frame.columns
        self._place: pl.DataFrame | str = frame

    def __call__(self, columns: list[str] | None = None) -> pl.DataFrame:
        frame = self._place
        if isinstance(frame, str):
            if not os.path.exists(frame):
                raise TableError(
                    f"The temporary file {frame!r} is not here. If workers are on other machines, set "
                    "TMPDIR to a folder that they share, or convert the table to Parquet."
                )
            frame = pl.read_ipc(frame, columns=[self._names.index(name) for name in columns or ()] or None)
        return frame if columns is None else parts.only(frame, columns)

    def move(self, folder: Folder, name: str) -> None:
        path = os.path.join(folder.path, name)
        try:
            self().write_ipc(path)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise OSError(
                f"Cannot write in {folder.path!r} ({error}). Set TMPDIR to a larger disk."
            ) from None
        self._place, self._folder = path, folder
        _when_gone(self, os.unlink, path)


class Spool:
    """Once its living frames no longer count as small, all go to disk, unless it is `in_memory`."""

    def __init__(self, in_memory: bool = False) -> None:
        self._in_memory, self._is_full, self._n_bytes = in_memory, False, 0
        self._held: weakref.WeakSet[Kept] = weakref.WeakSet()
        self._numbers = count()

    def expect(self, n_bytes: int) -> None:
        """If so much is to come, memory need not fill up first."""
        self._is_full |= n_bytes >= parts.SMALL_BYTES

    def keep(self, frame: pl.DataFrame) -> Kept:
        kept = Kept(frame)
        if self._in_memory or not frame.width:
            return kept
        self._held.add(kept)
        self._n_bytes += kept.n_bytes
        if self._n_bytes >= parts.SMALL_BYTES:
            self._n_bytes = sum(each.n_bytes for each in self._held)
            self._is_full |= self._n_bytes >= parts.SMALL_BYTES
        while self._is_full and self._held:
            self._held.pop().move(self._folder, f"{next(self._numbers)}.arrow")
        return kept

    @cached_property
    def _folder(self) -> Folder:
        return Folder()


def _when_gone(owner: object, remove: Callable[[str], None], path: str) -> None:
    def finish(maker: int) -> None:
        if os.getpid() == maker:  # A forked child must leave it to its parent.
            with suppress(OSError):
                remove(path)

    weakref.finalize(owner, finish, os.getpid())
