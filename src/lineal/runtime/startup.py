"""Starting up faster."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 20_000


@contextmanager
def collection_paused() -> Iterator[None]:
    """For imports and compilation: they make objects that last, which the collector would scan repeatedly."""
    if was_enabled := gc.isenabled():  # Else the pause is another thread's, or the user's.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
                gc.freeze()  # This pair moves them to the oldest generation, without two scans on the way.
                gc.unfreeze()
            gc.enable()
