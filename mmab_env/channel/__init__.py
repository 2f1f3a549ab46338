"""Collisions as a communication channel: rates, error exponents, regret bounds, codes and link experiments."""

import lazy_loader

# The exports are listed in __init__.pyi and imported on first use, so that an agent that needs one code skips SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
