"""Where a fit takes place: where X is, unless the user names a device."""

from typing import Any

import numpy as np

from lineal.runtime.device_matrix import DeviceMatrix
from lineal.runtime.devices import find_device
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
