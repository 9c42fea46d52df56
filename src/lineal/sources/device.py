"""Rows on a device, such as a GPU, summed there in a few large blocks."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from lineal.design.device import DeviceDense, DeviceDesign
from lineal.runtime import devices
from lineal.runtime.arrays import Array
from lineal.runtime.device_matrix import DeviceMatrix, DeviceVector
from lineal.runtime.devices import to_host
from lineal.runtime.threads import spans, stop_if_cancelled
from lineal.sources.base import Block, Task
from lineal.sources.memory import MemorySource

_ROW_VECTORS = 16  # About as many are alive while a loss is evaluated.


class DeviceSource(MemorySource):
    """Tasks marked `portable` run on the device. All others get their blocks on the host, one by one."""

    design: DeviceDesign

    def reduce(self, task: Task, result_size: int = 0, row_cost: float = 0.0) -> list[Any]:
        design = self.design
        if not getattr(task, "is_portable", False):
            return super().reduce(task, result_size, row_cost)
        # A task holds a vector for each of its outputs, and a subset of the rows is copied.
        width = max(
            _ROW_VECTORS, result_size // design.n_columns, 0 if self._rows is None else design.n_numbers
        )
        total: list[Any] = []
        with design.device.current():
            for span in spans(self.n_rows, max(1024, devices.MAX_ENTRIES // width)):
                stop_if_cancelled()
                parts = [to_host(part) for part in task(self._device_block(slice(*span)))]
                total = [a + b for a, b in zip(total, parts, strict=True)] if total else parts
        return total

    def block(self, rows: slice | Array) -> Block:
        block: Any = super().block(rows)
        return block._replace(design=block.design.on_host())

    def without_columns(self) -> Self:
        nothing = DeviceMatrix.moved(np.empty((self.n_rows, 0)), self.design.device)
        bare = self._with(design=DeviceDense(nothing, np.zeros(1), self.design.constant), rows=None)
        bare._vectors = [*self._vectors[:-1], None]
        return bare

    def _device_block(self, rows: slice) -> Block:
        y, weights, offset, taken = (None if each is None else each[rows, ...] for each in self._vectors)
        # A task on the host may since have replaced the design by a copy of the rows that take part.
        taken = None if self._rows is None else taken
        design = self.design.block(rows.start, rows.stop) if taken is None else self.design.take(taken)
        return Block(design, self.design.device.floats(y), weights, offset)

    @cached_property
    def _vectors(self) -> list[Any]:
        """Moved once. Class numbers stay one byte each."""
        y: Any = self.y
        if isinstance(y, DeviceVector):
            y = y.array
        elif y.itemsize > 1:
            y = y.astype(np.float64, copy=False)
        return [self.design.device.put(each) for each in (y, self.weights, self.offset, self._rows)]
