"""Risk-aware optimisation and inference for simulators and experiments with random results."""

from importlib import import_module

import lazy_loader

# The names of __init__.pyi load on first use, so that the command line and worker processes start without SciPy.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    return import_module("importlib.metadata").version("kembo") if name == "__version__" else _load(name)
