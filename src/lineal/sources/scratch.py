"""Encoded rows on disk, so that later passes need neither memory nor decoding."""

import mmap
import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

_RESERVE = 1 << 30  # Of the disk, this much is left to others.
_ALIGNMENT = 64


class Scratch:
    """A file in `TMPDIR` that has no name, so that nobody else can open it and a crash leaves nothing."""

    def __init__(self) -> None:
        self._file, self._end, self._lock = tempfile.TemporaryFile(), 0, threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def store(self, value: Any) -> Callable[[], Any] | None:
        """A function that gives `value` back, with read-only arrays; None if the disk is too full."""
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        contents = [memoryview(outline), *(buffer.raw() for buffer in buffers)]
        with self._lock:
            if shutil.disk_usage(tempfile.gettempdir()).free < _RESERVE + sum(map(len, contents)):
                return None
            start, spans = _rounded_up(self._end, mmap.ALLOCATIONGRANULARITY), [(0, 0)]
            for content in contents:
                first = _rounded_up(spans[-1][1], _ALIGNMENT) if content else spans[-1][1]
                spans.append((first, first + len(content)))
                self._file.seek(start + first)
                self._file.write(content)
            self._file.flush()
            self._end = start + spans[-1][1]
        return partial(self._load, start, spans[1:])

    def _load(self, start: int, spans: list[tuple[int, int]]) -> Any:
        """Only the pages that get used are read, and they are unmapped when the arrays are dropped."""
        mapped = mmap.mmap(self._file.fileno(), spans[-1][1], access=mmap.ACCESS_READ, offset=start)
        outline, *buffers = (memoryview(mapped)[first:last] for first, last in spans)
        return pickle.loads(outline, buffers=buffers)


def _rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step
