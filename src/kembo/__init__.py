"""Risk-aware optimisation and inference for simulators and experiments with random results."""

import lazy_loader

__version__ = "0.2.0"

# The names of __init__.pyi load on first use, so that the command line and worker processes start without SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
