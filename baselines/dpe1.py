"""DPE1: only a leader explores, and it transmits only when its list of the best arms changes."""

import math

import numpy as np

from baselines.steps.indices import budget_at, kl_ucb
from mmab_env.draws import below, derive_key, uniform
from mmab_env.engine import (
    FIRST_COLLISION,
    FOREVER,
    MacroActions,
    Mean,
    NonNegative,
    Phase,
    Protocol,
    follow,
    hand_back,
    hold_arm,
    hop,
    hop_arms,
    rule,
    script,
    stay,
)
from mmab_env.jit import inline, record
from mmab_env.support.array_types import IntArray, Record, RecordArray

# The leader's per-arm state is indexed by position. The first J positions are the list that all players rotate through.
LIST_ENTRY = record(arm=int, pulls=int, successes=int, mean=float)


class DPE1(Protocol):
    """DPE1: Wang, Proutiere, Ariu, Jedra and Russo, "Optimal Algorithms for Multiplayer Multi-Armed Bandits".

    AISTATS 2020. Knows K and senses collisions. Players orthogonalize, count each other, and rotate through a common
    list of J arms. In each rotation the leader may replace its pull of the worst listed arm by an unlisted arm whose
    KL-UCB index reaches that arm's mean. Orthogonalization reserves one arm for signals, so for J >= K > 1 it
    never ends.

    Reconstructed from a transcription of the preprint, arXiv:1909.13079v2. The list starts as the first J arms, and
    an arm is replaced in place, so a change of order alone is not transmitted. The leader does not learn while it
    transmits. A follower ignores a collision that is not followed by a position and an arm.

    Args:
        c: The exploration budget is `ln t + c ln ln t`.
        explore_chance: The probability that the leader explores in a rotation in which an index allows it.
    """

    behavior_version = 1
    feedback = "collision"

    c: NonNegative = 4.0
    explore_chance: Mean = 0.5

    def play(self) -> MacroActions[None]:
        if self.n_arms == 1:
            yield stay(0)
        self.in_opening = True
        outcome = yield follow(acquire_arm, phase=Phase.SYNCHRONISE)
        n_players, rank = yield from self.count_players(int(outcome.state["arm"]))
        self.in_opening = False
        yield from self.run_follower(n_players, rank) if rank else self.run_leader(n_players)

    def count_players(self, own_arm: int) -> MacroActions[tuple[int, int]]:
        """Return J and this player's rank. In block k, the player on arm k pulls each assignable arm once."""
        n_blocks = self.n_arms - 1
        n_later = n_blocks - 1 - own_arm
        arms = np.concatenate([np.full(own_arm, own_arm), np.arange(n_blocks), np.full(n_later, own_arm)])
        lengths = np.repeat([n_blocks, 1, n_blocks], [own_arm, n_blocks, n_later])
        collided = (yield script(arms, lengths, Phase.SYNCHRONISE)).collisions > 0
        rank = int(collided[:own_arm].sum())
        return 1 + rank + int(collided[own_arm + n_blocks :].sum()), rank

    def run_leader(self, n_players: int) -> MacroActions[None]:
        entries = np.zeros(self.n_arms, LIST_ENTRY)
        entries["arm"] = np.arange(self.n_arms)
        while True:
            outcome = yield follow(
                select_leader_arms,
                notes=entries,
                n_players=n_players,
                c=self.c,
                explore_probability=self.explore_chance,
            )
            entries, removed, added = outcome.notes, outcome.state["worst_listed"], outcome.state["best_unlisted"]
            yield from self.broadcast_change(entries["arm"][:n_players], removed, entries["arm"][added])
            entries[[removed, added]] = entries[[added, removed]]

    def broadcast_change(self, listed_arms: IntArray, position: int, arm: int) -> MacroActions[None]:
        """Send each follower a start bit, `position` in J one-hot rounds, and `arm` in K one-hot rounds."""
        n_players = len(listed_arms)
        message = np.zeros(1 + n_players + self.n_arms, np.int64)
        message[[0, 1 + position, 1 + n_players + arm]] = 1
        ranks = np.outer(np.arange(1, n_players), message).ravel()
        yield script(self.get_rotation(listed_arms, ranks, len(ranks)), 1, Phase.COMMUNICATE)

    def run_follower(self, n_players: int, rank: int) -> MacroActions[None]:
        listed_arms, message_rounds = np.arange(n_players), 1 + n_players + self.n_arms
        while True:
            yield hop(self.get_rotation(listed_arms, rank, n_players), FOREVER, Phase.EXPLOIT, FIRST_COLLISION)
            outcome = yield script(self.get_rotation(listed_arms, rank, message_rounds - 1), 1, Phase.COMMUNICATE)
            bits, wait_rounds = outcome.collisions, (n_players - 1 - rank) * message_rounds
            yield hop(self.get_rotation(listed_arms, rank, n_players), wait_rounds, Phase.COMMUNICATE)
            position, arm = bits[:n_players].argmax(), bits[n_players:].argmax()
            if bits[position] and bits[n_players + arm]:
                listed_arms[position] = arm

    def get_rotation(self, listed_arms: IntArray, rank: int | IntArray, rounds: int) -> IntArray:
        """Return the arm of `rank` in each of the next `rounds` rounds."""
        return listed_arms[(np.arange(self.round, self.round + rounds) + rank) % len(listed_arms)]


@rule(state=record(arm=int, acquired=bool, check_collided=bool))
def acquire_arm(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    """Repeat one attempt to acquire an arm and a K-round check on the last arm, until a check has no collision."""
    player, n_arms = players[0], len(arm_state)
    step, signal_arm = player.clock % (n_arms + 1), n_arms - 1
    if step == 1:
        state.acquired, state.check_collided = state.acquired or not player.collided, False
    else:
        state.check_collided |= player.collisions > 0

    if step == 0 and player.clock and not state.check_collided:
        hand_back(player)
    elif step == 0:
        state.arm = state.arm if state.acquired else below(player.key, player.clock, signal_arm)
        hold_arm(player, state.arm, 1)
    elif not state.acquired:
        hold_arm(player, signal_arm, n_arms)
    elif step == state.arm + 1:
        hold_arm(player, signal_arm, 1)
    else:
        hold_arm(player, state.arm, (state.arm if step <= state.arm else n_arms) + 1 - step)


@rule(
    state=record(n_players=int, c=float, explore_probability=float, worst_listed=int, best_unlisted=int),
    notes=LIST_ENTRY,
)
def select_leader_arms(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    """Rotate and explore, until the position `best_unlisted` has a larger mean than the position `worst_listed`."""
    player, n_players = players[0], state.n_players
    for position in range(len(arm_state)):
        entry, new_counts = arm_state[position], counts[arm_state[position].arm]
        if new_counts.pulls:
            entry.pulls, entry.successes = entry.pulls + new_counts.pulls, entry.successes + new_counts.rewards
            entry.mean, new_counts.pulls, new_counts.rewards = entry.successes / entry.pulls, 0, 0

    state.worst_listed, state.best_unlisted = 0, n_players
    for position in range(len(arm_state)):
        if position < n_players and arm_state[position].mean < arm_state[state.worst_listed].mean:
            state.worst_listed = position
        if position >= n_players and arm_state[position].mean > arm_state[state.best_unlisted].mean:
            state.best_unlisted = position
    if arm_state[state.best_unlisted].mean > arm_state[state.worst_listed].mean:
        hand_back(player)
        return

    key, selected, n_candidates, max_index = derive_key(player.key, player.clock), state.worst_listed, 0, 0.0
    budget = budget_at(math.log(player.clock + 1), state.c)
    for position in range(n_players, len(arm_state)):
        index = _compute_index(arm_state[position], budget)
        max_index = max(max_index, index)
        if index >= arm_state[state.worst_listed].mean:
            n_candidates += 1
            selected = selected if below(key, n_candidates, n_candidates) else position
    selected = selected if uniform(key, 0) < state.explore_probability else state.worst_listed
    rotations = 1 if n_candidates else _count_safe_rotations(state, arm_state, player.clock + 1, max_index)

    for step in range(n_players):
        position = (player.clock + step) % n_players
        counts[step].arm = arm_state[selected if position == state.worst_listed else position].arm
    hop_arms(player, n_players, rotations * n_players)
    player.phase = Phase.EXPLOIT if selected == state.worst_listed else Phase.EXPLORE


@inline
def _compute_index(entry: Record, budget: float) -> float:
    return kl_ucb(entry.mean, budget / entry.pulls) if entry.pulls else 1.0


@inline
def _count_safe_rotations(state: Record, arm_state: RecordArray, t: int, max_index: float) -> int:
    """Count the rotations in which no unlisted index can reach a listed mean, even if all rewards are zero."""
    limit = _count_rotations_above(state, arm_state, max_index, t)
    if limit > 1:
        budget = budget_at(math.log(t + limit * state.n_players), state.c)
        for position in range(state.n_players, len(arm_state)):
            max_index = max(max_index, _compute_index(arm_state[position], budget))
    return _count_rotations_above(state, arm_state, max_index, limit)


@inline
def _count_rotations_above(state: Record, arm_state: RecordArray, level: float, limit: float) -> int:
    for position in range(state.n_players):
        limit = min(limit, arm_state[position].successes / level - arm_state[position].pulls)
    return max(1, int(limit))
