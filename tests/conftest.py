import os

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# Two test processes share two cores, so libraries must not add threads of their own.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# No deadlines, since a first example may compile.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever of our modules are loaded, which depends on the order of the tests.
providers._get_local_constants = lambda: providers._local_constants
