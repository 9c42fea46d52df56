"""Refusing what cannot fit, before it is allocated."""

from contextlib import suppress
from pathlib import Path

_ALWAYS_FITS = 1 << 28  # Asking the system takes longer than a small fit.
# A container sees the whole machine's memory, but is killed at this limit: control groups, versions 2 and 1.
_CONTAINER_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_memory(n_bytes: float, what: str, advice: str = "") -> None:
    """`what` is the subject of the message."""
    if n_bytes >= _ALWAYS_FITS and n_bytes > (free := _free_bytes()):
        sizes = f"about {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free"
        raise MemoryError(f"{what} would take {sizes}. {advice}".strip())


def _free_bytes() -> int:
    import psutil

    free: int = psutil.virtual_memory().available
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # No container, or one whose limit is "max".
            free = min(free, max(int(path.read_text()) - psutil.Process().memory_info().rss, 0))
    return free
