"""Which features a model needs when features are correlated."""

import lazy_loader

import cpi_engine.pickles  # noqa: F401  pickle imports this package before it looks for a class's former module

__version__ = "0.3.0"

# The names of __init__.pyi are imported on first use, so that `cpi --help` need not wait for pandas and numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
