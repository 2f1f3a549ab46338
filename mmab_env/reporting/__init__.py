"""Plots and statistics for the results of `simulate` and `trace`."""

import lazy_loader

# The exports are listed in __init__.pyi and imported on first use, since matplotlib and SciPy are slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
