"""Importing the estimators takes as long as reading a large file, so the two are done at once."""

import importlib
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from lineal.tables.notes import holding_notes

_HEAVY = ("lineal.estimators.from_formula", "lineal.estimators.held_out", "formulaic", "numba")
_LARGE_FILE = 5_000_000  # A mistake about a smaller one is told without waiting for the imports.


@contextmanager
def importing_meanwhile(file: Path) -> Iterator[None]:
    if not (file.is_file() and file.stat().st_size > _LARGE_FILE):
        yield
        return
    interval = sys.getswitchinterval()
    sys.setswitchinterval(2e-4)  # The reader needs the interpreter back after each call to Polars.
    try:
        with holding_notes(), ThreadPoolExecutor(1) as pool:
            pool.map(importlib.import_module, _HEAVY)  # A failure shows when the module is needed.
            yield
    finally:
        sys.setswitchinterval(interval)
