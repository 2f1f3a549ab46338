"""Training rewards. They never reach an observation or an evaluation."""

import math
from typing import Literal, get_args

import numpy as np

from mmab_env.draws import PROBABILITY_SCALE
from mmab_env.game.reward_kernel import get_own_arm
from mmab_env.jit import inline, kernel, record
from mmab_env.support.array_types import Float32Array, IntArray, Record, RecordArray

RewardType = Literal["own", "team", "expected", "normalized"]
REWARD_TYPES: tuple[RewardType, ...] = get_args(RewardType)
OWN, TEAM, EXPECTED, NORMALIZED = range(4)

# A game's totals at the previous step.
REWARD_STATE = record(round=int, regret=float)

# On uniform means, the mean regret of `learned` is about SCALE_FACTOR J^a K^b ln(1 + T)^c, with these exponents.
SCALE_FACTOR, PLAYER_EXPONENT, ARM_EXPONENT, LOG_HORIZON_EXPONENT = 0.08, 1.1, 0.7, 2.0
# The normalized regret grows linearly up to this many scales, and then logarithmically.
LINEAR_RANGE = 10.0


@inline
def compute_regret_scale(game: Record, n_arms: int) -> float:
    size = game.n_players**PLAYER_EXPONENT * n_arms**ARM_EXPONENT
    return SCALE_FACTOR * size * math.log1p(game.horizon) ** LOG_HORIZON_EXPONENT


@inline
def _compute_normalized_reward(game: Record, previous_regret: float, n_arms: int) -> float:
    """The rewards of a game sum to `-LINEAR_RANGE * ln(1 + regret / (LINEAR_RANGE * scale))`."""
    offset = LINEAR_RANGE * compute_regret_scale(game, n_arms)
    return -LINEAR_RANGE * math.log1p((game.regret - previous_regret) / (offset + previous_regret))


@kernel
def compute_round_rewards(
    reward_type: int,
    state: RecordArray,
    arms: RecordArray,
    pulls: RecordArray,
    previous: RecordArray,
    learners: IntArray,
    rewards: Float32Array,
) -> None:
    """Write the latest round's reward of each present learner into the zeroed (n_games, learners) `rewards`."""
    for game_index in range(len(state)):
        game, shared_reward = state[game_index], 0.0
        if game.round == previous[game_index].round:
            continue
        if reward_type == TEAM:
            for player in range(game.n_players):
                shared_reward += pulls[game_index, player].reward / max(game.n_present, 1)
        elif reward_type == NORMALIZED:
            shared_reward = _compute_normalized_reward(game, previous[game_index].regret, game.n_arms)
        previous[game_index].round, previous[game_index].regret = game.round, game.regret
        for column in range(len(learners)):
            pull = pulls[game_index, np.uintp(learners[column])]
            if pull.present:
                is_expected = reward_type == EXPECTED
                reward = _compute_expected_reward(game, arms[game_index], pull) if is_expected else shared_reward
                rewards[game_index, column] = reward


@inline
def _compute_expected_reward(game: Record, arms: RecordArray, pull: Record) -> float:
    arm = arms[np.uintp(pull.arm)]
    # Either of two colliding players could have left the arm to the other, so each is charged half of its mean.
    collision_penalty = 0.5 * get_own_arm(pull, arms).threshold * (arm.occupancy - game.occupancy_offset == 2)
    return (pull.threshold - collision_penalty - game.optimal_sum / game.n_present) * (1 / PROBABILITY_SCALE)


@kernel
def compute_hold_rewards(
    reward_type: int, state: RecordArray, n_arms: int, previous: RecordArray, rewards: Float32Array
) -> None:
    """Write the team's EXPECTED or NORMALIZED reward since the previous step into the (n_games, 1) `rewards`."""
    for game_index in range(len(state)):
        game, previous_regret = state[game_index], previous[game_index].regret
        if reward_type == NORMALIZED:
            rewards[game_index, 0] = _compute_normalized_reward(game, previous_regret, n_arms)
        else:
            rewards[game_index, 0] = (previous_regret - game.regret) / game.n_players
        previous[game_index].regret = game.regret
