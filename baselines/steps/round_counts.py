"""Clamps that keep the papers' formulas for round counts finite for every horizon, bound and constant."""

import math

from mmab_env.engine import FOREVER
from mmab_env.support.validation import InputError

# The smallest horizon with ln T > 1.
MIN_HORIZON = 3


def ceil_rounds(rounds: float) -> int:
    """Round up to an integer from 1 to `FOREVER`."""
    return max(1, math.ceil(min(rounds, FOREVER)))


def require_horizon(horizon: int | None, alternative: str = "the parameter horizon") -> int:
    """Return `max(horizon, MIN_HORIZON)`. If the horizon is hidden, raise an error that suggests `alternative`."""
    if horizon is None:
        raise InputError(
            f"horizon=None, but this agent must know the horizon; set reveal_horizon=True or {alternative}"
        )
    return max(horizon, MIN_HORIZON)


def clamp_to_inverse_horizon(horizon: int, bound: float) -> float:
    """Raise a mean or gap to at least 1 / T: a smaller one is worth less than one reward a game, and may be 0."""
    return max(bound, 1 / horizon)
