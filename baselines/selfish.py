"""Selfish index policies: each player runs a single-player algorithm and counts a collision as a zero reward."""

import math

from baselines.steps.indices import (
    INDEX_NOTES,
    INDEX_STATE,
    TIE_BREAK,
    ceiling,
    highest_rival,
    hold_above,
    hold_while_ahead,
    is_loose,
    refresh,
    set_clock,
    window,
)
from mmab_env.draws import NORMAL_BOUND, below, derive_key, normal
from mmab_env.engine import MacroActions, NonNegative, Positive, Protocol, follow, hold_arm, rule
from mmab_env.jit import inline
from mmab_env.support.array_types import Record, RecordArray

# These affect speed only. Below a lead of this many noise bounds, the noise of the next rounds is sampled in advance.
MIN_LEAD_IN_NOISE_BOUNDS = 2.4
MAX_LOOKAHEAD_ROUNDS = 48


@rule(state=INDEX_STATE, notes=INDEX_NOTES)
def select_selfish_arm(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    """Pull the arm of largest noisy index, computing only the indices that could be the largest."""
    player = players[0]
    set_clock(state, player)
    t = state.rounds + 1
    key = derive_key(player.key, t)
    last_arm = player.arm
    if player.played:
        refresh(state, arm_state[last_arm], counts[last_arm].rewards, counts[last_arm].pulls)
        arm_state[last_arm].rival = True
    if t <= len(arm_state):
        hold_arm(player, _find_unpulled_arm(counts, below(key, 0, len(arm_state) - state.rounds)), 1)
        return

    noise_bound = NORMAL_BOUND * _get_noise_scale(state, t)
    best = _find_largest_noisy_index(key, state, counts, arm_state, last_arm)
    arm_state[best].rival = False
    successes, pulls = counts[best].rewards, counts[best].pulls
    challenger_bound, slope = highest_rival(arm_state, state.budget)
    if arm_state[best].index - challenger_bound > MIN_LEAD_IN_NOISE_BOUNDS * noise_bound:
        hold_while_ahead(player, state, arm_state, best, successes, pulls, 2 * noise_bound, False)
        return
    rounds = window(state, arm_state[best].index, successes, pulls, challenger_bound + noise_bound / 4, slope)
    floor = 0.0
    if rounds > 2:
        rounds = min(rounds, MAX_LOOKAHEAD_ROUNDS)
        rounds, floor = _compute_noisy_floor(player.key, state, arm_state, best, challenger_bound, rounds)
    if rounds <= 2 or not hold_above(player, state, best, successes, pulls, floor, rounds, False):
        hold_arm(player, best, 1)


@inline
def _get_noise_scale(state: Record, t: int) -> float:
    return state.noise / t if state.noise else TIE_BREAK


@inline
def _find_largest_noisy_index(
    key: int, state: Record, counts: RecordArray, arm_state: RecordArray, last_arm: int
) -> int:
    """Return its arm. A stored index and its ceiling bracket the current index; only overlaps are recomputed."""
    noise_scale = _get_noise_scale(state, state.rounds + 1)
    best, best_noise = last_arm, noise_scale * normal(key, last_arm)
    low = high = arm_state[last_arm].index + best_noise
    for arm in range(len(arm_state)):
        entry = arm_state[arm]
        if is_loose(state, entry):
            refresh(state, entry, counts[arm].rewards, counts[arm].pulls)
        bound = ceiling(entry, state.budget)
        if arm == last_arm or bound + NORMAL_BOUND * noise_scale <= low:
            continue
        noise = noise_scale * normal(key, arm)
        if bound + noise > low and entry.index + noise <= high:
            for candidate in (arm, best):
                if arm_state[candidate].budget < state.budget:
                    refresh(state, arm_state[candidate], counts[candidate].rewards, counts[candidate].pulls)
            bound, low = entry.index, arm_state[best].index + best_noise
            high = low
        if entry.index + noise > high:
            best, best_noise, low, high = arm, noise, entry.index + noise, bound + noise
    return best


@inline
def _compute_noisy_floor(
    key: int, state: Record, arm_state: RecordArray, held_arm: int, challenger_bound: float, rounds: int
) -> tuple[int, float]:
    """Return a length of at most `rounds`, and an index with which `held_arm` is selected in each of those rounds."""
    t, index = state.rounds + 1, arm_state[held_arm].index
    noise_range = 2 * NORMAL_BOUND * _get_noise_scale(state, t)
    budget, max_floor = state.budget + rounds * state.growth, index - (index - challenger_bound) / 3
    # The field `ranked` lists the arms that are close enough for their noise to matter.
    floor, n_close = -math.inf, 0
    for arm in range(len(arm_state)):
        bound = ceiling(arm_state[arm], budget)
        if arm != held_arm and bound + noise_range > challenger_bound + noise_range / 4:
            arm_state[n_close].ranked, n_close = arm, n_close + 1
        elif arm != held_arm:
            floor = max(floor, bound + noise_range)
    for future_t in range(t + 1, t + rounds):
        round_key, noise_scale, required = derive_key(key, future_t), _get_noise_scale(state, future_t), -math.inf
        for position in range(n_close):
            arm = arm_state[position].ranked
            required = max(required, ceiling(arm_state[arm], budget) + noise_scale * normal(round_key, arm))
        required -= noise_scale * normal(round_key, held_arm)
        if required > max_floor:
            return future_t - t, floor
        floor = max(floor, required)
    return rounds, floor


@inline
def _find_unpulled_arm(counts: RecordArray, position: int) -> int:
    arm = -1
    while position >= 0:
        arm += 1
        position -= counts[arm].pulls == 0
    return arm


class SelfishKLUCB(Protocol):
    """Selfish KL-UCB: Besson and Kaufmann, "Multi-Player Bandits Revisited", ALT 2018.

    Knows K. Pulls each arm once in random order, and then an arm of largest KL-UCB index. Players with equal
    statistics can collide indefinitely.

    Departure: ties are broken by noise of standard deviation 1e-11, so closer indices count as tied.

    Args:
        c: The exploration budget is `ln t + c ln ln t`.
    """

    behavior_version = 1

    c: NonNegative = 0.0

    def play(self) -> MacroActions[None]:
        yield follow(select_selfish_arm, c=self.c, scale=1.0)


class SelfishUCB(Protocol):
    """Selfish UCB: Besson and Kaufmann, "Multi-Player Bandits Revisited", ALT 2018.

    Knows K. As `selfish-klucb`, with the index `m + sqrt(scale (ln t + c ln ln t) / 2n)`.

    Args:
        c: The factor of `ln ln t`.
        scale: 1 in Besson's thesis, and 4 in SMPyBandits.
    """

    behavior_version = 1

    c: NonNegative = 0.0
    scale: Positive = 1.0

    def play(self) -> MacroActions[None]:
        yield follow(select_selfish_arm, c=self.c, scale=self.scale, hoeffding=True)


class RndSelfishKLUCB(Protocol):
    """Randomized Selfish KL-UCB: Trinh and Combes, arXiv:2102.10200, 2021.

    Knows K. As `selfish-klucb`, but each round adds normal noise to each index, which breaks the symmetry between
    players with equal statistics.

    Departure: the noise is clipped at six standard deviations, so that an arm with a large lead can be held.

    Args:
        c: The exploration budget is `ln t + c ln ln t`. The paper has 0, and its authors' code 3.
        noise: The noise has standard deviation `noise / t`.
    """

    behavior_version = 1

    c: NonNegative = 0.0
    noise: NonNegative = 1.0

    def play(self) -> MacroActions[None]:
        yield follow(select_selfish_arm, c=self.c, scale=1.0, noise=self.noise)


class RndSelfishKLUCBPlus(Protocol):
    """Randomized Selfish KL-UCB with the smaller exploration budget `ln(t / n)` for an arm with n pulls.

    Knows K. This variant is original to this package. It has lower mean regret than `rnd-selfish-klucb`, and a
    heavier tail where the means are high and close.

    Args:
        noise: The noise on each index has standard deviation `noise / t`.
    """

    behavior_version = 1

    noise: NonNegative = 1.0

    def play(self) -> MacroActions[None]:
        yield follow(select_selfish_arm, scale=1.0, noise=self.noise, plus=True)
