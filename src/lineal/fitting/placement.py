"""Where a fit takes place: where X is, unless the user names a device."""

import importlib
import importlib.util
import re
import sys
from typing import Any

import numpy as np

from lineal.runtime.device_matrix import DeviceMatrix
from lineal.runtime.devices import Device, library_of
from lineal.schema.arrays import is_sparse
from lineal.schema.encoded import Encoded


def placed(encoded: Encoded, wanted: Any) -> Encoded:
    """With its numbers on the `wanted` device. The design then moves the codes to join them."""
    if wanted is None:
        return encoded
    numbers, name = encoded.numbers, wanted if isinstance(wanted, str) else None
    now = numbers.device if isinstance(numbers, DeviceMatrix) else None
    if now and name == "cuda" and now.is_gpu:
        return encoded
    device = None if name == "cpu" else find_device(wanted)
    if device is None or not device.is_worth_using:
        return encoded._replace(numbers=np.asarray(numbers)) if now else encoded
    if is_sparse(numbers):
        raise ValueError(f"A sparse matrix cannot be fitted on device={wanted!r}. Leave device out.")
    is_there = now and now.xp is device.xp and now.handle == device.handle
    return encoded if is_there else encoded._replace(numbers=DeviceMatrix.moved(numbers, device))


def find_device(wanted: Any) -> Device:
    """From "cuda", "cuda:1", or a library's own object for a device."""
    if not isinstance(wanted, str):
        if (library := library_of(wanted)) == "torch" and wanted.type == "cuda":
            return _find_gpu(wanted.index, ["torch"])
        if library in ("torch", "cupy"):
            return Device(importlib.import_module(f"array_api_compat.{library}"), wanted)
        if hasattr(sys.modules.get(library), "__array_namespace_info__"):
            return Device(sys.modules[library], wanted)
    elif name := re.fullmatch(r"cuda(?::(\d+))?", wanted):
        loaded_first = sorted(("torch", "cupy"), key=lambda library: library not in sys.modules)
        return _find_gpu(int(name[1]) if name[1] else None, loaded_first)
    raise ValueError(
        f"device must be None, 'cpu', 'cuda', 'cuda:N' or an array library's device; got {wanted!r}."
    )


def _find_gpu(index: int | None, libraries: list[str]) -> Device:
    installed = [name for name in libraries if importlib.util.find_spec(name)]
    for name in installed:
        cuda = importlib.import_module(name).cuda
        if not cuda.is_available():
            continue
        count = cuda.device_count() if name == "torch" else cuda.runtime.getDeviceCount()
        if index is not None and index >= count:
            raise ValueError(
                f"device='cuda:{index}' does not exist: GPUs here are numbered 0 to {count - 1}."
            )
        xp = importlib.import_module(f"array_api_compat.{name}")
        if name == "cupy":
            return Device(xp, cuda.Device(index))
        return Device(xp, xp.device("cuda", cuda.current_device() if index is None else index))
    cause = f"{' and '.join(installed)} found none" if installed else "neither PyTorch nor CuPy is installed"
    raise ValueError(f"device='cuda' needs an NVIDIA GPU, but {cause}. Leave device out to fit on the CPU.")
