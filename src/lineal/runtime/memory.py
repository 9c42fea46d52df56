"""Refusing what cannot fit, before it is allocated."""

_ALWAYS_FITS = 1 << 28  # Asking the system takes longer than a small fit.


def check_memory(n_bytes: float, what: str, advice: str = "") -> None:
    """`what` is the subject of the message."""
    if n_bytes < _ALWAYS_FITS:
        return
    import psutil

    if n_bytes > (free := psutil.virtual_memory().available):
        sizes = f"about {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free"
        raise MemoryError(f"{what} would take {sizes}. {advice}".strip())
