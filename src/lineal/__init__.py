"""Linear models that are right at default settings, and fast.

The public names are listed in `__init__.pyi`. Each is imported on first use, so `import lineal` is instant.
"""

import lazy_loader

from lineal.runtime.startup import collection_paused

__version__ = "0.1.0"

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = collection_paused()(_load)
