"""The hold action: a policy selects an arm, and this rule decides for how many rounds it is repeated.

A hold adds a fixed fraction to the arm's pulls, so a game of T rounds takes on the order of ln T decisions.
"""

import math

from mmab_env.engine.compiled_policy import hold_arm, stop_on_silence
from mmab_env.features import reset_arm_statistics, update_arm_statistics
from mmab_env.game.observations import KernelLayout, count_last_round_entries, write_features, write_last_round
from mmab_env.jit import inline
from mmab_env.support.array_types import Observation, Record, RecordArray

# A hold lasts the arm's clean pulls over HOLD_DIVISOR, and a probe its current zero run over PROBE_DIVISOR.
HOLD_DIVISOR, PROBE_DIVISOR = 4, 6


@inline
def start_hold(player: Record, statistics: RecordArray, arm: int) -> None:
    """Hold `arm` until its length is reached or a zero run suggests a collision."""
    if arm == len(statistics):
        previous_rounds = player.played if player.arm == arm else 0
        hold_arm(player, arm, 1 + previous_rounds + previous_rounds // PROBE_DIVISOR)
        return
    own = statistics[arm]
    rounds = 1 + int((own.rewards + own.clean_zeros) / HOLD_DIVISOR)
    # Without collisions, a zero run of this length occurs about once in the hold.
    timeout = 1 + int(math.log(rounds) / own.nats_per_zero)
    if own.zero_run_length >= timeout or not own.rewards:
        rounds = timeout = 1 + own.zero_run_length // PROBE_DIVISOR
    hold_arm(player, arm, rounds)
    stop_on_silence(player, timeout)


@inline
def record_hold(player: Record, statistics: RecordArray) -> None:
    """Add the hold that has just ended to `statistics`. A second call changes nothing."""
    if not player.played:
        reset_arm_statistics(statistics)
    elif player.arm < len(statistics) and statistics[player.arm].last_pull_round != player.clock:
        trailing_zeros = player.clock - player.zero_run_start
        update_arm_statistics(statistics[player.arm], player.played, player.rewards, trailing_zeros, player.clock)


@inline
def write_hold_observation(
    observation: Observation, layout: KernelLayout, player: Record, statistics: RecordArray, draw: int, horizon: int
) -> None:
    """Record the player's last hold, and write the zeroed `observation` of its decision.

    `draw` is the arm's draw in the last round, which only a layout with full feedback shows.
    """
    record_hold(player, statistics)
    arm = player.arm if player.played else player.n_arms
    reward = player.played > 0 and player.zero_run_start == player.clock
    write_last_round(observation, 0, layout, arm, reward, player.collided, draw, player.clock / horizon)
    if len(observation) > count_last_round_entries(layout):
        write_features(observation, layout, statistics, player.clock, horizon)
