"""Starting up faster."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """For imports and compilation: they make objects that last, which the collector would scan repeatedly."""
    if was_enabled := gc.isenabled():  # Else the pause is another thread's, or the user's.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
