"""Detects a `BatchPolicy` whose output for one player depends on the other players in the batch."""

from collections.abc import Callable

import numpy as np

from mmab_env.engine.base_agents import BatchPolicy, compute_action_weights
from mmab_env.game.game_batch import GameBatch
from mmab_env.game.observations import Layout, Observer
from mmab_env.game.settings import Settings
from mmab_env.support.array_types import FloatArray, Observation
from mmab_env.support.validation import InputError

PROBE_GAMES, PROBE_PLAYERS, PROBE_ROUNDS = 3, 2, 8
# Subsets of the rows, which change each row's index, its neighbours and the batch size.
ROW_SUBSETS = ([5, 0, 3], [4])
# Rounding in float32 changes a probability by about 1e-6 between batch sizes.
PROBABILITY_TOLERANCE = 1e-4


def validate_row_independence(build_policy: Callable[[], BatchPolicy], layout: Layout, label: str) -> None:
    """Raise `InputError` unless new instances give each row of a short game the same probabilities in any batch."""
    observations = _play_random_games(layout)
    policy = build_policy()
    expected = _compute_probabilities(policy, observations)
    if policy.action == "hold":
        # The first round stays first, since only it has `first` set.
        order = [0, *range(PROBE_ROUNDS - 1, 0, -1)]
        if (
            np.abs(_compute_probabilities(policy, observations[order]) - expected[order]) > PROBABILITY_TOLERANCE
        ).any():
            raise InputError(
                f"the probabilities that {label} returns depend on its earlier calls or on randomness. With "
                "action='hold', successive calls have different players, so the policy must be stateless"
            )
    for rows in ROW_SUBSETS:
        difference = np.abs(_compute_probabilities(build_policy(), observations[:, rows]) - expected[:, rows])
        if (difference > PROBABILITY_TOLERANCE).any():
            raise InputError(
                f"the probabilities that {label} returns for a row change by {np.nanmax(difference):.2g} with the "
                "other rows of the batch, which are other players. A row must depend only on its own observations: "
                "check for batch statistics, a softmax over the wrong axis, the row index, and randomness (dropout)"
            )


def _play_random_games(layout: Layout) -> Observation:
    """Return observations of shape (rounds, rows, size)."""
    rng = np.random.default_rng(0)
    settings = Settings(means=tuple(rng.uniform(0.5, 1, layout.n_arms)), n_players=PROBE_PLAYERS, horizon=PROBE_ROUNDS)
    games = GameBatch(settings, PROBE_GAMES)
    games.set_seed(0)
    games.start_runs(range(PROBE_GAMES))
    observer, observations = Observer(layout, games, range(PROBE_PLAYERS)), []
    for _ in range(PROBE_ROUNDS):
        observations.append(observer.observe().reshape(-1, layout.size))
        games.step(rng.integers(layout.n_arms, size=games.pulls.shape))
    return np.array(observations)


def _compute_probabilities(policy: BatchPolicy, observations: Observation) -> FloatArray:
    weights = np.array(
        [
            compute_action_weights(policy, batch.copy(), np.full(len(batch), round_index == 0)).copy()
            for round_index, batch in enumerate(observations)
        ]
    )
    # Invalid weights become NaN here. They are reported during play, with their run and round.
    with np.errstate(all="ignore"):
        return weights / weights.sum(axis=2, keepdims=True)
