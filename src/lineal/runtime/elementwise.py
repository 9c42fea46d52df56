"""The functions that loss formulas are written in.

Here they act on whole arrays of any array-API library. Inside a kernel, `vector_math` gives the
same names a scalar meaning. One formula therefore serves both.
"""

from typing import Any

from lineal.runtime.devices import namespace


def exp(x: Any) -> Any:
    return namespace(x).exp(x)


def log(x: Any) -> Any:
    """The logarithm, but finite at zero, so that `y * log(y)` is zero there."""
    xp = namespace(x)
    return xp.log(xp.maximum(x, 2.0**-1023))


def log1p(x: Any) -> Any:
    return namespace(x).log1p(x)


def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return namespace(condition).where(condition, chosen, otherwise)


def add_four(target: Any, at: int, source: Any, start: int, factor: float) -> None:
    """On contiguous float64. In a kernel it is one instruction, where a short loop would be mostly set-up."""
    target.flat[at : at + 4] += factor * source.flat[start : start + 4]


def prefetch(array: Any, index: int) -> None:
    """In a kernel, a hint that this entry will be read soon. It may lie past the end."""
