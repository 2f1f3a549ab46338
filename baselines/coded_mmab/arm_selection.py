"""The policy between time slots: keep an assigned arm, and probe other arms as far as the role requires."""

import math

from baselines.coded_mmab.arm_statistics import (
    ARM_STATISTICS,
    NO_ASSIGNED_ARM,
    PROTOCOL_STATE,
    estimate_mean,
    estimate_zero_surprisal,
    update_arm_statistics,
)
from baselines.coded_mmab.exploration_index import select_exploration_arm
from mmab_env.draws import derive_key, uniform
from mmab_env.engine import Phase, hand_back, hold_arm, rule, stop_on_silence
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import Record, RecordArray

# A hold's length is multiplied by a uniform factor from this value to this value plus 1.
MIN_LENGTH_FACTOR = 0.5
# A probe lasts for this total surprisal, or for this fraction of the arm's pulls if it has no zero run.
PROBE_NATS, PROBE_PULLS_FRACTION = 0.3, 0.04
# The fraction of the elapsed rounds for which the assigned arm is held. It grows with the surplus of evidence.
MIN_EXPLOIT_FRACTION, EXPLOIT_FRACTION_PER_NAT, MAX_EXPLOIT_FRACTION = 0.015, 0.03, 0.4
# Timeouts, as the total surprisal of a run of zeros.
PROBE_TIMEOUT_NATS, INCUMBENT_TIMEOUT_NATS = 3.7, 40
ARRIVAL_TIMEOUT_NATS, BACKOFF_JITTER_NATS = 8, 8
# The lower confidence bounds that are compared before a switch. Their difference gives hysteresis.
ASSIGNED_Z_SCORE, CHALLENGER_Z_SCORE = -0.5, -1.15


@rule(state=PROTOCOL_STATE, notes=ARM_STATISTICS)
def select_arm(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    """Until `state.end_round`, pull the arm of largest positive evidence deficit, or else the assigned arm."""
    player = players[0]
    now, key = player.clock, derive_key(player.key, player.clock)
    if player.played:
        zero_run = now - player.zero_run_start if player.stopped else 0
        update_arm_statistics(state, arm_state[player.arm], player.arm, player.played, player.rewards, zero_run)
    # Players who reach an arm in the same round must not release it in the same round.
    backoff_jitter = uniform(player.key, -2 - state.assigned_arm)
    update_assigned_arm(state, arm_state, now, backoff_jitter)
    if now >= state.end_round:
        hand_back(player)
        return
    state.next_decision_round = now
    if state.assigned_arm == NO_ASSIGNED_ARM:
        player.phase = Phase.SYNCHRONISE
        hold_arm(player, find_shortest_zero_run(arm_state, key), 1)
        return

    arm, deficit = select_exploration_arm(state, arm_state, now, key)
    length_factor = MIN_LENGTH_FACTOR + uniform(key, 0)
    max_probe_rounds = state.end_round - state.return_margin - now
    if deficit > 0 and max_probe_rounds > 0:
        player.phase, stats = Phase.EXPLORE, arm_state[arm]
        # An arm with a zero run may be occupied, so its probe is short.
        long_probe = 0.0 if stats.zero_run else PROBE_PULLS_FRACTION * stats.pulls
        probe_rounds = max(PROBE_NATS / estimate_zero_surprisal(state, stats), long_probe)
        rounds = min(length_factor * probe_rounds, max_probe_rounds)
        timeout = compute_probe_timeout(state, stats)
    else:
        player.phase, arm = Phase.EXPLOIT, state.assigned_arm
        fraction = min(MIN_EXPLOIT_FRACTION + EXPLOIT_FRACTION_PER_NAT * max(-deficit, 0.0), MAX_EXPLOIT_FRACTION)
        # The arm's pulls cap the hold, because the estimate of a newly assigned arm is unreliable.
        rounds = length_factor * min(now * fraction, arm_state[arm].pulls)
        timeout = compute_zero_run_timeout(state, arm_state, now, backoff_jitter) - arm_state[arm].zero_run
        state.next_decision_round += int(rounds)
    hold_arm(player, arm, int(min(max(rounds, 1.0), state.end_round - now)))
    stop_on_silence(player, math.ceil(max(timeout, 1.0)))


@inline
def find_shortest_zero_run(arm_state: RecordArray, key: int) -> int:
    """Return the arm with the shortest zero run, breaking ties at random."""
    best_arm, min_length = 0, math.inf
    for arm in range(len(arm_state)):
        length = arm_state[arm].zero_run + uniform(key, arm)
        if length < min_length:
            best_arm, min_length = arm, length
    return best_arm


@inline
def compute_probe_timeout(state: Record, stats: Record) -> float:
    return (PROBE_TIMEOUT_NATS + math.log1p(stats.rewards)) / estimate_zero_surprisal(state, stats)


@inline
def compute_zero_run_timeout(state: Record, arm_state: RecordArray, now: int, backoff_jitter: float) -> float:
    """Return the number of consecutive zeros after which the player releases its assigned arm.

    A reward since the last switch makes the player the incumbent, whose timeout exceeds probe and pulse lengths.
    """
    stats = arm_state[state.assigned_arm]
    surprisal = estimate_zero_surprisal(state, stats)
    if state.rewarded_since_switch and state.current_arm == state.assigned_arm:
        return max(INCUMBENT_TIMEOUT_NATS / surprisal, now / len(arm_state))
    return (ARRIVAL_TIMEOUT_NATS + BACKOFF_JITTER_NATS * backoff_jitter + math.log1p(stats.rewards)) / surprisal


@kernel
def update_assigned_arm(state: Record, arm_state: RecordArray, now: int, backoff_jitter: float) -> None:
    """Assign the arm of largest lower confidence bound, among the assigned arm and rewarded arms with no zero run."""
    best_arm, max_bound = NO_ASSIGNED_ARM, -math.inf
    if state.assigned_arm != NO_ASSIGNED_ARM:
        stats = arm_state[state.assigned_arm]
        if stats.zero_run < compute_zero_run_timeout(state, arm_state, now, backoff_jitter):
            best_arm, max_bound = state.assigned_arm, estimate_mean(stats, ASSIGNED_Z_SCORE)
        else:
            # The other player may only be probing, so shorten the zero run to let this arm be probed again.
            stats.zero_run = compute_probe_timeout(state, stats)
    for arm in range(len(arm_state)):
        stats = arm_state[arm]
        if arm != state.assigned_arm and stats.rewards and not stats.zero_run:
            bound = estimate_mean(stats, CHALLENGER_Z_SCORE)
            if bound > max_bound:
                best_arm, max_bound = arm, bound
    state.assigned_arm = best_arm
    if best_arm != NO_ASSIGNED_ARM:
        state.mean = estimate_mean(arm_state[best_arm], 0.0)
