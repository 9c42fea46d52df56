"""Arrays of other libraries, such as those on a GPU, and the few things that the array API leaves out."""

import functools
import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from lineal.runtime.arrays import Array

MAX_ENTRIES = 1 << 25  # Of a temporary array on a device: 256 MB, which hides the cost of launching kernels.
_FEW_CODES = 32  # Scattering into so few slots would make a GPU's threads queue for them.


class Device(NamedTuple):
    """An array library, and one of its devices."""

    xp: Any
    handle: Any

    @classmethod
    def of(cls, array: Any) -> "Device":
        return cls(namespace(array), array.device)

    @property
    def is_gpu(self) -> bool:
        return library_of(self.handle) == "cupy" or getattr(self.handle, "type", None) == "cuda"

    @property
    def has_float64(self) -> bool:
        return "float64" in self.xp.__array_namespace_info__().dtypes(device=self.handle)

    @property
    def is_worth_using(self) -> bool:
        """Sums need float64. A CPU tensor shares its memory with NumPy, where our kernels are faster."""
        return getattr(self.handle, "type", None) != "cpu" and self.has_float64

    def put(self, array: Any) -> Any:
        """A copy of a NumPy array on this device. Anything else is taken to be there already."""
        if not isinstance(array, np.ndarray):
            return array
        if min(array.strides, default=0) < 0 or not (array.flags.forc and array.dtype.isnative):
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        return self.xp.asarray(array, device=self.handle, copy=True)

    def floats(self, array: Any) -> Any:
        """As float64 on this device."""
        return self.xp.astype(self.put(array), self.xp.float64, copy=False)

    def current(self) -> AbstractContextManager[Any]:
        """CuPy computes on each thread's current device, and not where the arrays are."""
        return type(self.handle)(self.handle.id) if library_of(self.handle) == "cupy" else nullcontext()


def portable[Function: Callable[..., Any]](task: Function) -> Function:
    """Mark a task that keeps to the array API, so that its rows need not leave their device."""
    task.is_portable = True  # type: ignore[attr-defined]
    return task


def is_foreign(value: Any) -> bool:
    """Whether this is an array of an array-API library other than NumPy."""
    return _is_foreign_type(type(value))  # type: ignore[arg-type]


@functools.lru_cache(256)
def _is_foreign_type(kind: type) -> bool:
    if issubclass(kind, np.ndarray) or not hasattr(kind, "__dlpack__"):
        return False
    return hasattr(kind, "__array_namespace__") or any(
        base.__module__.partition(".")[0] in ("torch", "cupy") for base in kind.__mro__
    )


def namespace(array: Any) -> Any:
    """The module of array-API functions for this array; NumPy for plain numbers."""
    if type(array) is np.ndarray or not is_foreign(array):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def to_host(value: Any) -> Any:
    """A foreign array as NumPy's, sharing memory where it can. Anything else is returned as it is."""
    if not is_foreign(value):
        return value
    library = library_of(Device.of(value).handle)
    if library == "torch":
        is_exotic = value.is_floating_point() and value.element_size() < 4  # NumPy has no bfloat16.
        return (value.float() if is_exotic else value).numpy(force=True)
    return value.get() if library == "cupy" else np.from_dlpack(value, device="cpu")


def beside(other: Any, array: Array) -> Any:
    """A NumPy array, moved to wherever `other` is."""
    return Device.of(other).put(array) if is_foreign(other) else array


def via_host(function: Callable[[Array], Array], array: Any) -> Any:
    return beside(array, function(to_host(array)))


def indicators(codes: Any, count: int) -> Any:
    """Float64, with a row for each of `codes`, and a one in the column that it names."""
    xp = namespace(codes)
    if xp is np:
        result = np.zeros((len(codes), count))
        result[np.arange(len(codes)), codes.astype(np.intp)] = 1
        return result
    return xp.astype(codes[:, None] == xp.arange(count, dtype=codes.dtype, device=codes.device), xp.float64)


def add_by_code(values: Any, codes: Any, count: int) -> Array:
    """On the host, the sum of the rows of `values` for each code. Both arguments are on one device."""
    xp, handle = Device.of(values)
    if count <= _FEW_CODES:
        return to_host(indicators(codes, count).T @ values)
    shape, library = (count, *values.shape[1:]), library_of(handle)
    if library == "torch":
        return to_host(xp.zeros(shape, dtype=xp.float64, device=handle).index_add_(0, codes, values))
    if library == "cupy":
        xp.add.at(sums := xp.zeros(shape, dtype=xp.float64, device=handle), codes, values)
    else:  # The standard has no scatter.
        np.add.at(sums := np.zeros(shape), to_host(codes), to_host(values))
    return to_host(sums)


def normal_cdf(x: Any) -> Any:
    """Accurate far into the lower tail."""
    library = library_of(x.device) if is_foreign(x) else "numpy"
    if library in ("torch", "cupy"):
        special = importlib.import_module("torch.special" if library == "torch" else "cupyx.scipy.special")
        return 0.5 * special.erfc(x * -(0.5**0.5))
    from scipy.special import ndtr

    return via_host(ndtr, x)


def library_of(handle: Any) -> str:
    """The name of the package that a device belongs to."""
    return type(handle).__module__.partition(".")[0]
