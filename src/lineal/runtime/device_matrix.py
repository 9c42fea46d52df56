"""X on a device, as the host's code sees it."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from lineal.runtime import devices
from lineal.runtime.arrays import Array
from lineal.runtime.devices import Device, to_host
from lineal.runtime.threads import spans


class DeviceMatrix:
    """It is indexed and multiplied with NumPy arrays, and stays where it is until `np.asarray` is asked."""

    ndim = 2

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
