"""The compiled event loop, which plays a game in blocks of rounds until some player needs a decision from Python.

A player that keeps its arm lags behind the game's clock. It is updated in one pass over the draws when its
macro-action could end or any arm changes. A player whose macro-action outlasts the game never reads its feedback,
so its rewards are not sampled.
"""

import math

from mmab_env.engine.player_state import (
    HOLD,
    HOP,
    NO_FLAG,
    RANDOM,
    advance_clock,
    compute_block_length_without_timeout,
    compute_safe_block_length,
    ensure_macro_action,
    has_termination_condition,
    record_feedback,
    select_arm,
)
from mmab_env.game.reward_kernel import (
    accumulate_regret,
    begin_joint_action,
    find_last_success_round,
    register_action,
    resolve_collision,
    sample_rewards,
)
from mmab_env.game.schedules import FOREVER
from mmab_env.jit import inline, kernel
from mmab_env.simulation.regret_recorder import (
    RegretRecorder,
    compute_arm_gap,
    compute_collision_regret,
    record_checkpoint,
    record_phase_regret,
)
from mmab_env.support.array_types import IntArray, Record, RecordArray

FINISHED, PAUSED, EVENT = -1, -2, -3
# Work is measured in draws, of about a nanosecond each. A pause lets Python handle Ctrl-C.
WORK_BETWEEN_PAUSES = 50_000_000
WORK_PER_PULL = 16
MAX_PERIOD = 1 << 14
MIN_LOOKAHEAD_ROUNDS = 256


@kernel
def advance_games(
    state: RecordArray,
    arms: RecordArray,
    pulls: RecordArray,
    players: RecordArray,
    recorder: RegretRecorder,
    statuses: IntArray,
) -> int:
    """Advance every game, write the results of `advance_game` to `statuses`, and count the unfinished games."""
    unfinished_count = 0
    for game_index in range(len(state)):
        work_limit = WORK_BETWEEN_PAUSES // len(state)
        statuses[game_index] = advance_game(state, arms, pulls, players, recorder, work_limit, game_index)
        unfinished_count += statuses[game_index] != FINISHED
    return unfinished_count


@kernel
def advance_game(
    state: RecordArray,
    all_arms: RecordArray,
    all_pulls: RecordArray,
    all_players: RecordArray,
    recorder: RegretRecorder,
    work_limit: int,
    game_index: int,
) -> int:
    """Advance one game. Return FINISHED, PAUSED, EVENT, or the first player that needs a macro-action.

    After EVENT, the caller applies the game's events and updates the team.
    """
    game, arms, pulls = state[game_index], all_arms[game_index], all_pulls[game_index]
    players = all_players[game_index, : game.n_players]
    last_round = min(game.end_round, recorder.checkpoints[-1])
    interval_end, max_block_length = min(last_round, game.next_event_round), WORK_BETWEEN_PAUSES // len(players)
    work = 0
    while True:
        now = game.round
        for index in range(len(players)):
            # A centralised policy reads and sets all its players whenever one of them is due.
            if players[index].due_round <= now or players[index].group_size > 1 or now == interval_end:
                work += _update_player(players[index], pulls[index], arms, now)
        if now == interval_end:
            return FINISHED if now == last_round else EVENT
        for index in range(len(players)):
            if players[index].rounds_left == 0:
                work += WORK_PER_PULL * game.n_arms
                if not ensure_macro_action(players, index):
                    return index
        if work > work_limit:
            return PAUSED

        arms_changed, arms_vary, due_depends_on_collisions = now == game.last_event_round, False, False
        next_due_round = interval_end
        for index in range(len(players)):
            player, pull = players[index], pulls[index]
            if pull.start_round + player.clock == now:
                outlasts_game = player.rounds_left >= game.horizon - now and player.group_size == 1
                pull.skip_sampling = outlasts_game and not has_termination_condition(player)
                block_length = compute_safe_block_length(player)
                player.due_round = now + (block_length if pull.skip_sampling else min(block_length, max_block_length))
                player.assumed_flag = NO_FLAG
                select_arm(player, 0)
                arms_changed |= player.arm != pull.arm
                arms_vary |= player.kind == HOP or player.kind == RANDOM
            next_due_round = min(next_due_round, player.due_round)
            due_depends_on_collisions |= (player.zero_run_timeout > 0) | (player.stop_flag != NO_FLAG)
        if arms_changed or arms_vary:
            begin_joint_action(game)
            for index in range(len(players)):
                work += _update_player(players[index], pulls[index], arms, now)
                register_action(game, arms, pulls[index], players[index].arm)

        max_rounds = min(recorder.checkpoints[recorder.checkpoints_passed[game_index]], interval_end) - now
        if arms_vary:
            rounds, regret, collision_regret, block_work = _play_varying_arms(game, arms, pulls, players, max_rounds)
            work += block_work
        else:
            for index in range(len(players) if arms_changed else 0):
                resolve_collision(game, arms, pulls[index])
            if due_depends_on_collisions:
                next_due_round = _find_next_due_round(arms, pulls, players, now, max_block_length)
            rounds = min(max_rounds, next_due_round - now)
            arm_gaps = 0
            for index in range(len(players) if game.colliding_players else 0):
                arm_gaps += compute_arm_gap(game, pulls[index])
            regret, collision_regret = accumulate_regret(game, rounds), compute_collision_regret(game, arm_gaps, rounds)
        game.round += rounds
        recorder.collision_regret[game_index] += collision_regret
        record_phase_regret(recorder, game_index, players, regret)
        record_checkpoint(recorder, game_index, game, arms, pulls, players)
        work += WORK_PER_PULL * len(players)


@inline
def _update_player(player: Record, pull: Record, arms: RecordArray, now: int) -> int:
    """Record the player's rounds up to `now`, which all had the same joint action. Return the work."""
    rounds = now - pull.start_round - player.clock
    if rounds:
        _record_pulls(player, pull, arms, now - rounds, rounds, 1)
        advance_clock(player, rounds)
    return 0 if pull.skip_sampling else rounds


@inline
def _record_pulls(player: Record, pull: Record, arms: RecordArray, first_round: int, repeats: int, stride: int) -> None:
    sample_rewards(pull, arms, first_round, repeats, stride)
    if not pull.skip_sampling:
        last_reward_round = first_round
        if player.zero_run_timeout and pull.reward:
            last_reward_round = find_last_success_round(pull, arms, first_round, repeats, stride)
        record_feedback(player, repeats, pull.reward, pull.collided, pull.draw, last_reward_round - pull.start_round)


@inline
def _find_next_due_round(
    arms: RecordArray, pulls: RecordArray, players: RecordArray, now: int, max_block_length: int
) -> int:
    """Refine each `due_round` for a constant joint action whose collisions are resolved, and return the earliest."""
    next_due_round = now + FOREVER
    for index in range(len(players)):
        player, pull = players[index], pulls[index]
        if player.zero_run_timeout and player.assumed_flag != pull.collided and player.kind == HOLD:
            lookahead = min(MIN_LOOKAHEAD_ROUNDS + player.played, max_block_length)
            limit = now + min(compute_block_length_without_timeout(player), lookahead)
            player.due_round, player.assumed_flag = _find_timeout_round(player, pull, arms, limit), pull.collided
        if player.stop_flag == pull.collided:
            player.due_round = now + 1
        next_due_round = min(next_due_round, player.due_round)
    return next_due_round


@inline
def _find_timeout_round(player: Record, pull: Record, arms: RecordArray, limit: int) -> int:
    """Return the round count at which the player's zero run times out, or `limit` if that is earlier.

    Each window is searched backwards from its end, so that one reward skips all rounds before it.
    """
    now = first_unknown = pull.start_round + player.clock
    window_end = pull.start_round + player.zero_run_start + player.zero_run_timeout
    while window_end < limit:
        last_reward_round = find_last_success_round(pull, arms, first_unknown, window_end - first_unknown, 1)
        if last_reward_round < first_unknown:
            return max(window_end, now + 1)
        first_unknown, window_end = window_end, last_reward_round + 1 + player.zero_run_timeout
    return limit


@kernel
def _play_varying_arms(
    game: Record, arms: RecordArray, pulls: RecordArray, players: RecordArray, max_rounds: int
) -> tuple[int, float, float, int]:
    """Play up to `max_rounds` rounds in which arms vary. Return the rounds, regret, collision regret and work.

    If the joint action is periodic, each of its values is played once for all its repetitions.
    """
    has_stop_flag = False
    for index in range(len(players)):
        player = players[index]
        has_stop_flag |= player.stop_flag != NO_FLAG
        max_rounds = min(max_rounds, player.due_round - game.round)
        if player.assumed_flag != NO_FLAG:
            max_rounds = min(max_rounds, compute_safe_block_length(player))
    period, sampled_players = 1, 0
    for index in range(len(players)):
        player = players[index]
        sampled_players += not pulls[index].skip_sampling
        if player.kind == RANDOM:
            period = MAX_PERIOD + 1
        elif player.kind == HOP and period <= MAX_PERIOD and max_rounds > 1 and period % player.n_entries:
            period *= player.n_entries // math.gcd(period, player.n_entries)
    if period > min(max_rounds, MAX_PERIOD):
        period = max_rounds = min(max_rounds, MAX_PERIOD)
    if has_stop_flag and max_rounds > 1:
        rounds_to_flag = _count_rounds_to_stop_flag(game, arms, pulls, players, period)
        if rounds_to_flag:
            period = max_rounds = rounds_to_flag
    repeats, regret, collision_regret = max_rounds // period, 0.0, 0.0
    for offset in range(period):
        _register_joint_action(game, arms, pulls, players, offset)
        arm_gaps = 0
        for index in range(len(players)):
            resolve_collision(game, arms, pulls[index])
            arm_gaps += compute_arm_gap(game, pulls[index])
            _record_pulls(players[index], pulls[index], arms, game.round + offset, repeats, period)
        regret += accumulate_regret(game, repeats)
        collision_regret += compute_collision_regret(game, arm_gaps, repeats)
    for index in range(len(players)):
        advance_clock(players[index], period * repeats)
    work = period * (WORK_PER_PULL * len(players) + sampled_players * repeats)
    return period * repeats, regret, collision_regret, work


@kernel
def _count_rounds_to_stop_flag(
    game: Record, arms: RecordArray, pulls: RecordArray, players: RecordArray, period: int
) -> int:
    """Return the rounds until a collision flag ends some macro-action, or 0 if none does within `period`."""
    for offset in range(period):
        _register_joint_action(game, arms, pulls, players, offset)
        for index in range(len(players)):
            resolve_collision(game, arms, pulls[index])
            if players[index].stop_flag == pulls[index].collided:
                return offset + 1
    return 0


@inline
def _register_joint_action(
    game: Record, arms: RecordArray, pulls: RecordArray, players: RecordArray, offset: int
) -> None:
    begin_joint_action(game)
    for index in range(len(players)):
        select_arm(players[index], offset)
    # In a separate loop, the players' hashes are pipelined instead of each waiting for a store.
    for index in range(len(players)):
        register_action(game, arms, pulls[index], players[index].arm)
