"""The one way to compile a loop: serial, without the GIL, cached on disk, and on first use.

Numba notices a change only in a kernel's own file. So the files of the helpers that it names, of
`elementwise` and of its `variant` are part of its cache key.
"""

import functools
import hashlib
import importlib
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from lineal.runtime.startup import collection_paused

# Sums may be reordered and fused. NaN and infinity must survive: they reveal bad input.
_FAST_MATH = {"reassoc", "contract", "nsz"}
_KERNEL_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}
_unregistered: list[tuple[Callable[..., Any], dict[str, Any]]] = []
_lock = threading.Lock()
_is_interpreted = ContextVar("is_interpreted", default=False)


def _options(exact: bool) -> dict[str, Any]:
    return {"fastmath": False if exact else _FAST_MATH, "error_model": "numpy"}


class Kernel:
    """A function that is compiled when first called, so that importing it does not load Numba."""

    def __init__(
        self, function: Callable[..., Any], exact: bool = False, variant: Callable[..., Any] | None = None
    ) -> None:
        """`variant` is the helper that `function`, a closure, was made for."""
        self._function, self._exact, self._variant = function, exact, variant
        self._run: Callable[..., Any] = self._compile_and_run

    def __call__(self, *arguments: Any) -> Any:
        return self._run(*arguments)

    def _compile_and_run(self, *arguments: Any) -> Any:
        if _is_interpreted.get():
            return self._function(*arguments)
        with collection_paused():
            with _lock:
                if self._run == self._compile_and_run:
                    self._run = _compile(self._function, self._exact, self._variant)
            return self._run(*arguments)


@contextmanager
def interpreted() -> Iterator[None]:
    """Run kernels that are not yet loaded as plain Python. On a few rows that beats importing Numba."""
    token = _is_interpreted.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _is_interpreted.reset(token)


def is_started() -> bool:
    """Whether the process has paid for loading Numba."""
    return "lineal.runtime.vector_math" in sys.modules


def kernel(function: Callable[..., Any]) -> Kernel:
    return Kernel(function)


def exact_kernel(function: Callable[..., Any]) -> Kernel:
    """A kernel whose arithmetic runs exactly as written."""
    return Kernel(function, exact=True)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A plain function that kernels may call too."""
    _unregistered.append((function, _options(exact=False)))
    return function


def exact_helper[Function: Callable[..., Any]](function: Function) -> Function:
    _unregistered.append((function, _options(exact=True)))
    return function


@functools.cache
def _digest(module: str) -> str:
    return hashlib.sha256(Path(inspect.getfile(importlib.import_module(module))).read_bytes()).hexdigest()[:8]


def _compile(
    function: Callable[..., Any], exact: bool, variant: Callable[..., Any] | None
) -> Callable[..., Any]:
    import numba
    from numba.extending import register_jitable

    while _unregistered:
        plain, options = _unregistered.pop()
        register_jitable(forceinline=True, **options)(plain)
    key = [function.__name__, _digest("lineal.runtime.vector_math")]
    called = [function.__globals__.get(name) for name in function.__code__.co_names]
    called += [cell.cell_contents for cell in function.__closure__ or ()]
    files = {each.__module__ for each in called if isinstance(each, FunctionType)} - {function.__module__}
    key += map(_digest, sorted(files))
    if variant is not None:
        key += [variant.__name__, _digest(variant.__module__)]
    named = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    named.__qualname__ = "_".join(key)  # Cache files are named after this.
    compiled: Any = numba.njit(named, **_options(exact), **_KERNEL_OPTIONS)
    try:
        compiled.enable_caching()
    except RuntimeError:  # No folder is writable: compile in every process.
        return compiled
    if os.name == "posix":
        lock = Path(compiled.stats.cache_path, f"{function.__module__}.{function.__name__}.lock")
        compiled.compile = functools.partial(_in_turn, lock, compiled.compile)
    return compiled


def _in_turn(lock: Path, compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """Workers that start together would each compile, and could file one's code under the other's types."""
    import fcntl

    with ExitStack() as stack:
        with suppress(OSError):  # Some network file systems have no locks.
            file = stack.enter_context(lock.open("a"))
            fcntl.flock(file, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # A forked child may hold the file open.
        return compile_for(signature)
