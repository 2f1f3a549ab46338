"""The multi-player bandit without collision sensing. Importing this package registers its environments."""

from importlib.metadata import version

import gymnasium
import lazy_loader
import pettingzoo

# The exports are listed in __init__.pyi and imported on first use, since numba and SciPy take a second to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = version("mmab-env")

ENV_ID = "mmab/MMAB-v0"
pettingzoo.register("parallel", ENV_ID, "mmab_env.envs.parallel_env:parallel_env")
pettingzoo.register("aec", ENV_ID, "mmab_env.envs.aec_env:env")
gymnasium.register(
    ENV_ID,
    entry_point="mmab_env.envs.single_agent_env:SingleAgentEnv",
    vector_entry_point="mmab_env.envs.single_agent_env:SingleAgentVectorEnv",
)

COMMUNICATION_ENV_ID = "mmab/Communication-v0"
pettingzoo.register("parallel", COMMUNICATION_ENV_ID, "mmab_env.envs.communication_env:communication_env")
pettingzoo.register("aec", COMMUNICATION_ENV_ID, "mmab_env.envs.communication_env:communication_aec_env")
