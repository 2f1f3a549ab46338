"""rhoRand: pull the arm of a randomly chosen rank."""

import math

from baselines.steps.indices import INDEX_NOTES, INDEX_STATE, TIE_BREAK
from baselines.steps.ranking import RankingPolicy, find_place, hold_among_leaders, learn
from mmab_env.draws import below
from mmab_env.engine import MacroActions, follow, hold_arm, rule, stop_on_flag, stop_on_score
from mmab_env.jit import inline
from mmab_env.support.array_types import Record, RecordArray


@rule(state=INDEX_STATE, notes=INDEX_NOTES)
def select_arm_by_rank(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    player = players[0]
    key = learn(player, counts, state, arm_state)
    if player.collided or not player.played:
        state.rank = below(key, 0, state.n_players)
    arm = find_place(player, counts, state, arm_state, state.rank)
    if arm != player.arm or player.collided:
        # Another switch is likely in the next round, so computing a longer hold would waste time.
        hold_arm(player, arm, 1)
        return
    hold_among_leaders(player, counts, state, arm_state, arm, state.rank + 1)
    if state.rank and player.rounds_left > 1:
        _stop_below_cap(player, state, counts[arm], arm_state[arm_state[state.rank - 1].ranked].index - TIE_BREAK)
    stop_on_flag(player, True)


@inline
def _stop_below_cap(player: Record, state: Record, arm_counts: Record, cap: float) -> None:
    """Also end the hold before the arm's index can reach `cap`, a lower bound on the higher-ranked indices."""
    mean, level = arm_counts.draws / arm_counts.pulls, max(state.budget / arm_counts.pulls, state.growth)
    # kl(m, cap) >= (cap - m)^2 / 2V, where V is the largest variance between m and the cap.
    max_variance_mean = 0.5 if state.hoeffding else min(max(0.5, mean), cap)
    max_mean = cap - math.sqrt(2 * max_variance_mean * (1 - max_variance_mean) * level)
    slack = (max_mean - mean) * arm_counts.pulls
    if slack > 0:
        # A score centered on the mean has no drift, so it can test both limits.
        stop_on_score(player, 1 - mean, mean, player.low if player.scored else -math.inf, slack, True)
    else:
        hold_arm(player, player.arm, 1)


class RhoRand(RankingPolicy):
    """rhoRand: Anandkumar, Michael, Tang and Swami, IEEE JSAC 2011, as described in Besson's thesis.

    Knows K and J, senses collisions, and observes its arm's draw even in a collision. It pulls the arm of r-th
    largest index, and resamples r from 1 to J after each collision. Each player breaks ties by a private, fixed
    random order of the arms, and treats J > K as J = K.

    Args:
        index: "klucb" or "ucb".
        c: The exploration budget is `scale (ln t + c ln ln t)`.
        scale: The factor of that budget.
    """

    behavior_version = 1

    def play(self) -> MacroActions[None]:
        yield follow(select_arm_by_rank, **self.state())
