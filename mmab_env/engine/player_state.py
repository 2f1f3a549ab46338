"""The compiled state of one player's current macro-action.

`act()`, the environments and `simulate` all advance players through these functions. They differ only in how many
rounds they record at a time, and the end of a macro-action does not depend on that.
"""

from enum import IntEnum

import numpy as np

from mmab_env.draws import below, derive_key
from mmab_env.jit import array_at, call_policy, inline, kernel, record
from mmab_env.support.array_types import Record, RecordArray


class Phase(IntEnum):
    """The purpose of a macro-action. A round's regret is attributed to the first of these that any player is in."""

    SYNCHRONISE = 0
    COMMUNICATE = 1
    EXPLORE = 2
    EXPLOIT = 3
    UNLABELLED = 4


UNLABELLED = int(Phase.UNLABELLED)
# Kinds of macro-action. HOP is a SCRIPT whose entries all last one round.
HOLD, HOP, SCRIPT, RANDOM = range(4)
# Values of `stop_flag`.
NO_FLAG, ON_CLEAR, ON_COLLISION = -1, 0, 1
# Values of `policy_error`.
NO_ERROR, INVALID_ACTION, UNDECLARED_FEEDBACK = range(3)
# The `runner` of a player whose actions come from an environment's caller.
EXTERNAL = -1
MIN_SCORE_STEP = 1e-300

# One row of a macro-action's table: an arm to pull, and the totals of its pulls. Under a compiled policy, the
# totals are indexed by arm instead.
TABLE_ENTRY = record(arm=int, length=int, unscored=int, pulls=int, rewards=int, collisions=int, draws=int)

# fmt: off
PLAYER_STATE = record(
    # The player. A centralised agent controls `group_size` adjacent players.
    key=int, clock=int, feedback_level=int, n_arms=int, n_actions=int, group_index=int, group_size=int, runner=int,
    # The macro-action. `table_address` is 0 for a hold that needs no table.
    kind=int, phase=int, rounds_left=int, arm=int, table_address=int, table_length=int,
    n_entries=int, next_entry=int, entry_rounds_left=int, selected_entry=int,
    # Its termination conditions.
    gain=float, loss=float, low=float, high=float, stop_flag=int, zero_run_timeout=int, scored=bool, on_draws=bool,
    # Its feedback so far.
    collided=bool, stopped=bool, played=int, rewards=int, collisions=int, draws=int,
    scored_successes=int, scored_pulls=int, zero_run_start=int,
    # The round by which the event loop must update this player, and the collision flag that it assumes, or NO_FLAG.
    due_round=int, assumed_flag=int,
    # The compiled policy that selects macro-actions until `policy_end_round`, and its memory.
    policy_address=int, policy_end_round=int, policy_error=int,
    state_address=int, arm_state_address=int, arm_state_size=int,
)
# fmt: on


@kernel
def initialize_players(
    players: RecordArray, first: int, group_size: int, seed: int, feedback_level: int, n_arms: int, n_actions: int
) -> None:
    """Prepare the `group_size` players of one agent, from index `first` on, for the first round."""
    for group_index in range(group_size):
        player = players[first + group_index]
        reset_player(player, feedback_level, n_arms, n_actions)
        player.key, player.group_index, player.group_size = derive_key(seed, group_index), group_index, group_size


@inline
def reset_player(player: Record, feedback_level: int, n_arms: int, n_actions: int) -> None:
    player.feedback_level, player.n_arms, player.n_actions = feedback_level, n_arms, n_actions
    player.clock = player.due_round = player.group_index = 0
    player.table_address = player.policy_address = player.policy_error = 0
    player.group_size, player.phase, player.collided = 1, UNLABELLED, False
    begin_macro_action(player, HOLD, 0, 0)


@inline
def begin_macro_action(player: Record, kind: int, arm: int, rounds: int) -> None:
    """Start a macro-action without termination conditions."""
    player.kind = kind
    player.arm = arm
    player.rounds_left = rounds
    player.stop_flag = NO_FLAG
    player.scored = player.on_draws = player.stopped = False
    player.zero_run_timeout = player.played = player.rewards = player.collisions = player.draws = 0
    player.scored_successes = player.scored_pulls = 0
    player.zero_run_start = player.clock


@inline
def get_table_entry(player: Record, entry_index: int) -> Record:
    return array_at(player.table_address, player.table_length, TABLE_ENTRY)[np.uintp(entry_index)]


@inline
def ensure_macro_action(players: RecordArray, index: int) -> bool:
    """Call the player's compiled policy if its macro-action has ended. Return whether it has one now."""
    player = players[index]
    if player.rounds_left == 0 and player.policy_address and player.clock < player.policy_end_round:
        first = index - player.group_index
        _run_policy(players[first : first + player.group_size], player)
    return player.rounds_left > 0


@kernel
def _run_policy(group: RecordArray, caller: Record) -> None:
    counts = array_at(caller.table_address, caller.n_arms, TABLE_ENTRY)
    call_policy(
        caller.policy_address, group, counts, caller.state_address, caller.arm_state_address, caller.arm_state_size
    )
    has_error = False
    for group_index in range(len(group)):
        player = group[group_index]
        if not player.policy_address:
            player.rounds_left = 0
        elif player.rounds_left < 1 or not _has_valid_arms(player):
            player.policy_error, has_error = INVALID_ACTION, True
        elif player.feedback_level < get_required_feedback_level(player.on_draws, player.stop_flag):
            player.policy_error, has_error = UNDECLARED_FEEDBACK, True
        else:
            player.rounds_left = min(player.rounds_left, player.policy_end_round - player.clock)
    # Return control to the driver, which raises the error. `played` keeps the requested rounds for its message.
    for group_index in range(len(group) if has_error else 0):
        player = group[group_index]
        player.played = player.rounds_left
        player.rounds_left = player.policy_address = 0


@inline
def get_required_feedback_level(on_draws: bool, stop_flag: int) -> int:
    """Return the feedback that a termination condition reads, as an index into FEEDBACK."""
    return 2 if on_draws else int(stop_flag != NO_FLAG)


@inline
def _has_valid_arms(player: Record) -> bool:
    if player.kind == HOLD:
        return bool(0 <= player.arm < player.n_actions)
    is_valid = 0 < player.n_entries <= player.n_arms
    for entry_index in range(player.n_entries if is_valid else 0):
        is_valid &= 0 <= get_table_entry(player, entry_index).arm < player.n_actions
    return bool(is_valid)


@inline
def select_arm(player: Record, offset: int) -> None:
    """Set `arm` and `selected_entry` for round `clock + offset`.

    Successive offsets count up from 0, and stay below `compute_safe_block_length`.
    """
    if player.kind == HOLD:
        return
    if player.kind == RANDOM:
        player.selected_entry = below(player.key, player.clock + offset, player.n_entries)
    elif player.kind == HOP and offset:
        player.selected_entry = player.selected_entry + 1 if player.selected_entry + 1 < player.n_entries else 0
    else:
        player.selected_entry = player.next_entry
    player.arm = get_table_entry(player, player.selected_entry).arm


@inline
def record_feedback(
    player: Record, pulls: int, rewards: int, collided: bool, draws: int, last_reward_round: int
) -> None:
    """Add `pulls` pulls of the selected entry, and discard the feedback that the agent does not declare."""
    player.collided = collided and player.feedback_level >= 1
    collisions = pulls * player.collided
    draws *= player.feedback_level >= 2
    player.rewards += rewards
    player.collisions += collisions
    player.draws += draws
    if player.zero_run_timeout and rewards:
        player.zero_run_start = max(player.zero_run_start, last_reward_round + 1)
    if player.table_address:
        entry = get_table_entry(player, player.arm if player.policy_address else player.selected_entry)
        entry.pulls += pulls
        entry.rewards += rewards
        entry.collisions += collisions
        entry.draws += draws
        if entry.unscored:
            return
    player.scored_pulls += pulls
    player.scored_successes += draws if player.on_draws else rewards


@inline
def advance_clock(player: Record, rounds: int) -> None:
    """Advance past `rounds` rounds whose feedback is recorded, and evaluate the termination conditions."""
    player.clock += rounds
    player.played += rounds
    player.rounds_left -= rounds
    if player.kind == HOP:
        player.next_entry = (player.next_entry + rounds) % player.n_entries
    elif player.kind == SCRIPT:
        player.entry_rounds_left -= rounds
        skip_finished_entries(player)
    if (
        (player.scored and not player.low < _compute_score(player) < player.high)
        or player.stop_flag == player.collided
        or 0 < player.zero_run_timeout <= player.clock - player.zero_run_start
    ):
        player.stopped = True
        player.rounds_left = 0


@inline
def record_round(player: Record, reward: int, collided: bool, draw: int) -> None:
    record_feedback(player, 1, reward, collided, draw, player.clock)
    advance_clock(player, 1)


@inline
def skip_finished_entries(player: Record) -> None:
    while player.entry_rounds_left == 0:
        player.next_entry = player.next_entry + 1 if player.next_entry + 1 < player.n_entries else 0
        player.entry_rounds_left = get_table_entry(player, player.next_entry).length


@inline
def _compute_score(player: Record) -> float:
    return player.gain * player.scored_successes - player.loss * (player.scored_pulls - player.scored_successes)


@inline
def compute_safe_block_length(player: Record) -> int:
    """Return a number of rounds that can be recorded at once: no rewards can end the macro-action before the last.

    A condition on the collision flag depends on the other players, so the caller handles it.
    """
    rounds = compute_block_length_without_timeout(player)
    if player.zero_run_timeout:
        rounds = max(min(rounds, player.zero_run_start + player.zero_run_timeout - player.clock), 1)
    return rounds


@inline
def compute_block_length_without_timeout(player: Record) -> int:
    rounds = min(player.rounds_left, player.entry_rounds_left) if player.kind == SCRIPT else player.rounds_left
    if player.scored:
        score = _compute_score(player)
        rounds_to_low = (score - player.low) / max(player.loss, -player.gain, MIN_SCORE_STEP)
        rounds_to_high = (player.high - score) / max(player.gain, -player.loss, MIN_SCORE_STEP)
        if min(rounds_to_low, rounds_to_high) < rounds:
            rounds = int(max(min(rounds_to_low, rounds_to_high), 1.0))
    return max(rounds, 1)


@inline
def has_termination_condition(player: Record) -> bool:
    return player.scored or player.zero_run_timeout > 0 or player.stop_flag != NO_FLAG
