"""Selects the asymptotic lower bounds on regret that apply to the agents of a game."""

from collections.abc import Sequence

import numpy as np

from mmab_env.channel.regret_slopes import compute_regret_slopes
from mmab_env.simulation.result import Result

# The prior knowledge that reveals which other players are present.
TEAM_KNOWLEDGE = frozenset({"J", "seat"})


def compute_lower_bound_slopes(results: Sequence[Result]) -> dict[str, float]:
    """Return the positive coefficients of ln T that bound some of `results`, which are of one game, by name."""
    result = max(results, key=lambda result: len(np.unique(result.runs)))
    settings = result.settings
    if not settings.is_static or settings.has_player_means:
        return {}
    means = result.means.reshape(-1, settings.n_arms)
    slopes = compute_regret_slopes(means, result.n_players, allow_idle=settings.allow_idle)._asdict()
    if not any(map(_has_decentralized_bound, results)):
        del slopes["decentralized"]
    # The mean over random means is infinite, as gaps can be tiny.
    return {name: median for name, values in slopes.items() if (median := float(np.median(values))) > 0}


def _has_decentralized_bound(result: Result) -> bool:
    return result.role == "decentralised" and TEAM_KNOWLEDGE.isdisjoint(item.split("=")[0] for item in result.knows)
