"""The default settings and the observation space of the environments."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from gymnasium import spaces

from mmab_env.features import FEATURES
from mmab_env.game.observations import Layout
from mmab_env.game.settings import DEFAULT_SETTINGS, Settings

# A small game, so that `pettingzoo.make` and `gymnasium.make` work without arguments.
ENV_DEFAULTS = DEFAULT_SETTINGS | {"means": (0.9, 0.7, 0.5, 0.3, 0.1), "n_players": 2, "horizon": 1000}
SHUFFLED_DEFAULTS = ENV_DEFAULTS | {"shuffle_arms": True}
TRAINING_DEFAULTS = SHUFFLED_DEFAULTS | {"observation": "statistics"}


def get_defaults(split: str | None) -> Mapping[str, Any]:
    return SHUFFLED_DEFAULTS if split == "training" else ENV_DEFAULTS


def make_settings(keywords: Mapping[str, Any], defaults: Mapping[str, Any], action: str = "round") -> Settings:
    defaults = dict(defaults)
    if "means" not in keywords:
        defaults["shuffle_arms"] = True  # the default means are sorted, which a policy could memorise
    if action == "hold":
        defaults["observation"] = "statistics"  # the last round says little about a whole hold
    return Settings.from_keywords(keywords, **defaults)


def make_observation_space(layout: Layout, action: str, privileged_features: tuple[str, ...]) -> spaces.Box:
    space = spaces.Box(0.0, 1.0, (layout.size + layout.n_arms * len(privileged_features),), np.float32)
    # A saved model stores its space, and thereby what it was trained on.
    features = FEATURES if layout.observation == "statistics" else ()
    vars(space).update(layout=asdict(layout), features=features, action=action, privileged_features=privileged_features)
    return space
