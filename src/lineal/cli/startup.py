"""Importing the estimators takes most of a short run, and as long as reading a large file."""

import importlib.util
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import polars as pl

import lineal
from lineal.runtime.startup import collection_paused
from lineal.tables.notes import holding_notes

_LARGE_FILE = 5_000_000  # A mistake about a smaller one is told without waiting for the imports.
# scikit-learn imports these for the sake of one name each, which costs more than all the rest of it.
_DEFERRED = {
    "scipy.stats": "rankdata",
    "scipy.optimize": "linear_sum_assignment",
    "scipy.integrate": "trapezoid",
    "scipy.interpolate": "BSpline",
}


@contextmanager
def importing_meanwhile(files: list[Path]) -> Iterator[None]:
    """On the other core if the files are large, and else afterwards."""
    if sum(file.stat().st_size for file in files if file.is_file()) <= _LARGE_FILE:
        yield
        _import_libraries()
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
    _import_libraries()
    table = pl.DataFrame({"y": [0.0, 1, 3, 5], "x": pl.Series(list("aabb"), dtype=pl.Enum(["a", "b"]))})
    lineal.fit("y ~ x", table)


class _Deferred(ModuleType):
    """Stands in for a module, and imports it once that is really used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == _DEFERRED[self.__name__]:
            return lambda *arguments, **options: getattr(self.load(), name)(*arguments, **options)
        return getattr(self.load(), name)

    def load(self) -> ModuleType:
        self.withdraw()
        return importlib.import_module(self.__name__)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def _hollow(package: str) -> None:
    """Let its submodules be imported without running its `__init__`, until a name from that is wanted."""
    if package in sys.modules or (spec := importlib.util.find_spec(package)) is None:
        return
    module = sys.modules[package] = importlib.util.module_from_spec(spec)

    def complete(name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        del vars(module)["__getattr__"]
        assert spec.loader is not None
        spec.loader.exec_module(module)
        return getattr(module, name)

    vars(module)["__getattr__"] = complete


def _import_libraries() -> None:
    """A library could not do this to its user's process, but a command has the process to itself."""
    _hollow("formulaic")  # We use its parser alone, and the rest imports pandas.
    stand_ins = {name: _Deferred(name) for name in _DEFERRED if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        with collection_paused(), suppress(ImportError):  # A version that needs more is imported as usual.
            importlib.import_module("sklearn.model_selection")
    finally:
        for stand_in in stand_ins.values():
            stand_in.withdraw()
