"""The names of the features that only training code needs, for the package's lazy exports."""

from mmab_env.engine.index_features import INDEX_FEATURES
from mmab_env.envs.privileged_features import PRIVILEGED_FEATURES

__all__ = ["INDEX_FEATURES", "PRIVILEGED_FEATURES"]
