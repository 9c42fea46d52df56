"""X on a device, as the host's code sees it."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from lineal.runtime import devices
from lineal.runtime.arrays import Array
from lineal.runtime.devices import Device, to_host
from lineal.runtime.threads import spans


class DeviceMatrix:
    """It is indexed and multiplied with NumPy arrays, and stays where it is until `np.asarray` is asked."""

    ndim = 2
    answers_there = False  # Whether predictions for it may stay on its device.

    def __init__(self, array: Any) -> None:
        self.array, self.device, self.shape = array, Device.of(array), tuple(array.shape)

    @classmethod
    def moved(cls, values: Any, device: Device) -> Self:
        values = np.asarray(values)
        is_standard = values.itemsize == 1 or values.dtype in (np.float32, np.int32, np.int64)
        return cls(device.put(values if is_standard else values.astype(np.float64, copy=False)))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(to_host(self.array), dtype, copy=copy)

    def __getitem__(self, rows: Any) -> Self:
        """By a slice, or by numbers or a mask of rows, which may be followed by `...`."""
        rows, *rest = rows if isinstance(rows, tuple) else (rows,)
        if rest not in ([], [...]):
            raise IndexError("Only whole rows can be taken from a matrix on a device.")
        if isinstance(rows, slice):
            return type(self)(self.array[slice(*rows.indices(len(self))), ...])
        return self.take(rows, axis=0)

    def take(self, indices: Any, axis: int) -> Self:
        if not devices.is_foreign(indices):
            indices = np.asarray(indices)
            indices = np.flatnonzero(indices) if indices.dtype == bool else indices.astype(np.int64)
        with self.device.current():
            return type(self)(self.device.xp.take(self.array, self.device.put(indices), axis=axis))

    def sum(self) -> float:
        with self.device.current():
            return sum(float(self.device.xp.sum(tile)) for _, tile in self.tiles())

    def __matmul__(self, coef: Array) -> Array:
        with self.device.current():
            return to_host(self.times(self.device.floats(coef)))

    def times(self, coef: Any, shift: Any = None) -> Any:
        """`(X - shift) @ coef`, all on the device."""
        parts = [tile @ coef for _, tile in self.tiles(shift)]
        return parts[0] if len(parts) == 1 else self.device.xp.concat(parts)

    def tiles(self, shift: Any = None, whole: bool = True) -> Iterator[tuple[slice, Any]]:
        """Rows as float64, less `shift`. If that takes no copy, they may come as a `whole`."""
        is_ready = whole and shift is None and self.array.dtype == self.device.xp.float64
        size = len(self) if is_ready else max(1, devices.MAX_ENTRIES // (1 + self.shape[1]))
        for span in spans(len(self), size):
            tile = self.device.floats(self.array[slice(*span), ...])
            yield slice(*span), tile if shift is None else tile - shift


class DeviceVector(DeviceMatrix):
    """y. Moving it to the host and back would take longer than a GPU's whole fit."""

    ndim = 1

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.asarray(self[:1]).dtype

    def sum(self) -> float:
        with self.device.current():
            return float(self.device.xp.sum(self.device.floats(self.array)))

    def min(self) -> float:
        return self._ends[0]

    def max(self) -> float:
        return self._ends[1]

    @cached_property
    def _ends(self) -> list[Any]:
        xp = self.device.xp
        with self.device.current():
            values = xp.astype(self.array, xp.uint8) if self.dtype == bool else self.array
            return to_host(xp.stack([xp.min(values), xp.max(values)])).tolist()

    def as_labels(self) -> "tuple[Array, DeviceVector] | None":
        """The classes and the rows' places among them, if they are up to 256 consecutive whole numbers."""
        xp, (low, high) = self.device.xp, self._ends
        if not (high - low < 256 and float(low).is_integer() and abs(low) < 2**31):
            return None
        with self.device.current():
            is_float = self.dtype.kind == "f"
            steps = (self.array if is_float else xp.astype(self.array, xp.int64, copy=False)) - int(low)
            codes = xp.astype(steps, xp.uint8)
            if is_float and not xp.all(xp.astype(codes, steps.dtype) == steps):
                return None
            if not all(xp.any(codes == code) for code in range(1, int(high - low))):
                return None
        return np.arange(int(low), int(high) + 1).astype(self.dtype), DeviceVector(codes)
