"""Neural controllers that learn online in a SimPy loop and leave as bit-exact fixed-point C."""

from pkgutil import extend_path

import lazy_loader

# Started in a checkout, Python finds this folder first and would miss the installed plants and scenarios.
__path__ = extend_path(__path__, __name__)
__version__ = "0.1.0"

# The names in __init__.pyi are imported on first use, so that the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name != "list"]  # `import *` must not hide Python's own
