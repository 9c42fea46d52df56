"""Importing the estimators takes as long as reading a large file, so the two are done at once."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import polars as pl

import lineal
from lineal.tables.notes import holding_notes

_LARGE_FILE = 5_000_000  # A mistake about a smaller one is told without waiting for the imports.


@contextmanager
def importing_meanwhile(files: list[Path]) -> Iterator[None]:
    if sum(file.stat().st_size for file in files if file.is_file()) <= _LARGE_FILE:
        yield
        return
    interval = sys.getswitchinterval()
    sys.setswitchinterval(2e-4)  # The reader needs the interpreter back after each call to Polars.
    try:
        with holding_notes(), ThreadPoolExecutor(1) as pool:
            pool.submit(_start_engine)  # If this fails, so will the real fit, and tell why.
            yield
    finally:
        sys.setswitchinterval(interval)


def _start_engine() -> None:
    """A tiny fit imports all that a real one needs, and starts Numba."""
    table = pl.DataFrame({"y": [0.0, 1, 3, 5], "x": pl.Series(list("aabb"), dtype=pl.Enum(["a", "b"]))})
    lineal.fit("y ~ x", table)
