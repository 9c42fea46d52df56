"""Fitting on a Dask cluster that is already running."""

from collections.abc import Iterator
from contextlib import contextmanager

TIMEOUT = 10  # Seconds for the scheduler to answer, and then for it to have a worker.


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Within this, passes over files run on the scheduler's workers."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask: pip install 'lineal[dask]'.") from None
    if not address.strip():  # Dask would start a cluster of its own.
        raise ValueError("--scheduler needs an address, such as tcp://HOST:8786.")
    try:
        client = Client(address, timeout=TIMEOUT)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"--scheduler needs an address such as tcp://HOST:8786 ({error}).") from None
    except OSError:
        raise OSError(f"No Dask scheduler answered at {address!r} within {TIMEOUT} s.") from None
    from lineal.fitting.opening import files_on_cluster

    with client, files_on_cluster():
        try:
            client.wait_for_workers(1, TIMEOUT)
        except TimeoutError:
            raise OSError(f"The scheduler at {address!r} has had no workers for {TIMEOUT} s.") from None
        yield
