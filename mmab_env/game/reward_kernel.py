"""The reward rule, which every environment and the simulator call.

`pull_arms` shows the steps in order. The event loop calls the same steps for blocks of rounds.
"""

import numpy as np
from numpy.typing import NDArray

from mmab_env.draws import PROBABILITY_SCALE, bernoulli
from mmab_env.jit import inline, record
from mmab_env.support.array_types import IntArray, Record, RecordArray

# A threshold is a mean times PROBABILITY_SCALE. `optimal_sum` and `round_regret` have the same unit.
# fmt: off
GAME = record(
    # Play stops at `end_round`, which is the horizon unless an environment ends the episode earlier.
    round=int, horizon=int, end_round=int, n_arms=int,
    # The player indices below `n_players` are in use, and `n_present` of them have a player now.
    n_players=int, n_present=int,
    # An event is a change point, an arrival or a departure.
    last_event_round=int, next_event_round=int, optimal_sum=int,
    # The worst arm of an optimal assignment, and the best arm outside it.
    marginal_threshold=int, spare_threshold=int,
    # The current joint action.
    round_regret=int, colliding_players=int, occupancy_offset=int,
    # Totals.
    regret=float, collisions=int,
)
# fmt: on
# A game has K + 1 arm records for each row of means, of which the last is the idle action. In the first row, each
# player adds `weight` (1, or 0 for the idle action) to `occupancy`, which counts from the game's `occupancy_offset`.
ARM = record(key=int, threshold=int, occupancy=int, weight=int)
# `threshold` is the arm's if the player is alone and otherwise 0. `expected_reward` is its total over the game.
# The player is present from `start_round` up to `stop_round`, and its row of means starts at `arms[means_offset]`.
PULL = record(
    arm=int, threshold=int, reward=int, draw=int, expected_reward=float, start_round=int, stop_round=int,
    means_offset=np.int32, collided=bool, skip_sampling=bool, present=bool,
)  # fmt: skip


@inline
def pull_arms(
    game: Record, arms: RecordArray, pulls: RecordArray, actions: IntArray, rounds: int, rewards: NDArray[np.number]
) -> None:
    """Play one valid action for each player for the next `rounds` rounds, and write each player's total reward."""
    now, n_players = game.round, game.n_players
    begin_joint_action(game)
    for player in range(n_players):
        register_action(game, arms, pulls[player], actions[player] if pulls[player].present else game.n_arms)
    for player in range(n_players):
        resolve_collision(game, arms, pulls[player])
        sample_rewards(pulls[player], arms, now, rounds, 1)
        rewards[player] = pulls[player].reward
    accumulate_regret(game, rounds)
    game.round = now + rounds


@inline
def begin_joint_action(game: Record) -> None:
    """Increment `occupancy_offset`, which resets all occupancy counts in O(1)."""
    game.occupancy_offset += game.n_players
    game.round_regret, game.colliding_players = game.optimal_sum, 0


@inline
def register_action(game: Record, arms: RecordArray, pull: Record, action: int) -> None:
    # An unsigned index avoids numba's test for a negative one.
    arm = arms[np.uintp(action)]
    pull.arm = action
    arm.occupancy = max(arm.occupancy, game.occupancy_offset) + arm.weight


@inline
def get_own_arm(pull: Record, arms: RecordArray) -> Record:
    """Return the record that holds the pulled arm's threshold for this player."""
    return arms[np.uintp(pull.means_offset + pull.arm)]


@inline
def resolve_collision(game: Record, arms: RecordArray, pull: Record) -> None:
    """After all actions are registered, give the player its arm if no other player selected it."""
    arm = arms[np.uintp(pull.arm)]
    # -1 if alone and otherwise 0. A branch here would often be mispredicted.
    alone_mask = (arm.occupancy - game.occupancy_offset - 2) >> 63
    threshold = get_own_arm(pull, arms).threshold & alone_mask
    game.round_regret -= threshold
    game.colliding_players += alone_mask + 1
    pull.collided, pull.threshold = alone_mask + 1, threshold


@inline
def sample_rewards(pull: Record, arms: RecordArray, first_round: int, repeats: int, stride: int) -> None:
    """Set the pull's total `draw` and `reward` over `repeats` rounds, `stride` apart, from `first_round`."""
    pull.expected_reward += pull.threshold * (repeats / PROBABILITY_SCALE)
    if not pull.skip_sampling:
        arm = get_own_arm(pull, arms)
        draws = _count_successes(arm.key, arm.threshold, first_round, repeats, stride)
        pull.draw = draws
        pull.reward = draws & (pull.collided - 1)


@inline
def sample_single_round(pull: Record, arms: RecordArray, round_index: int) -> tuple[int, int]:
    """Return the reward and the draw of a resolved pull in one round, without changing the pull."""
    arm = get_own_arm(pull, arms)
    draw = _count_successes(arm.key, arm.threshold, round_index, 1, 1)
    return draw & (pull.collided - 1), draw


@inline
def accumulate_regret(game: Record, repeats: int) -> float:
    """Add `repeats` rounds of the joint action to the game's totals, and return their regret."""
    regret = game.round_regret * (repeats / PROBABILITY_SCALE)
    game.regret += regret
    game.collisions += game.colliding_players * repeats
    return regret


@inline
def _count_successes(key: int, threshold: int, first_round: int, repeats: int, stride: int) -> int:
    count = int(bernoulli(key, first_round, threshold))
    for repeat in range(1, repeats):
        count += bernoulli(key, first_round + repeat * stride, threshold)
    return count


@inline
def find_last_success_round(pull: Record, arms: RecordArray, first_round: int, repeats: int, stride: int) -> int:
    """Return the last of those rounds in which a resolved pull has a reward, or `first_round - stride` if none."""
    key, latest_round = arms[np.uintp(pull.arm)].key, first_round + (repeats - 1) * stride
    while latest_round >= first_round and not bernoulli(key, latest_round, pull.threshold):
        latest_round -= stride
    return latest_round
