"""Multiple-play Thompson sampling."""

import math

from baselines.steps.centralized import assign_top_arms, count_exclusive_players, record_shared_pulls
from baselines.steps.centralized_matching import (
    MATCHING_STATE,
    follow_matching_policy,
    hold_matching,
    record_holds,
    solve_matching,
)
from baselines.steps.indices import kl_ucb
from mmab_env.draws import derive_key, normal, uniform
from mmab_env.engine import FOREVER, MacroActions, Protocol, follow, hold_arm, record, rule, stop_on_score
from mmab_env.jit import inline
from mmab_env.support.array_types import Record, RecordArray

# By Chernoff's bound, a held arm's sample falls below the floor with probability at most exp(-FLOOR_EXPONENT).
FLOOR_EXPONENT = 25.0
# Rounds are skipped only if each challenger's envelope has at most this mass. A failed attempt is retried later.
MAX_TAIL_MASS = 0.1
SKIP_RETRY_ROUNDS = 16


@inline
def sample_gamma(key: int, shape: float) -> float:
    """Return a gamma variate for `shape >= 1` (Marsaglia and Tsang, 2000)."""
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    counter = 0
    while True:
        x, u = normal(key, counter), uniform(key, counter + 1)
        root = 1 + c * x
        v = root * root * root
        # The first test is a squeeze, which avoids nearly all logarithms for a large shape.
        if root > 0.5 and u < 1 - (x * x) * (x * x) * (c * c) / 6:
            return d * v
        if root > 0 and math.log(u) < x * x / 2 + d * (1 - v + math.log(v)):
            return d * v
        counter += 2


@inline
def compute_tail_envelope(successes: int, failures: int, floor: float) -> tuple[float, float]:
    """Return the mass and rate of the exponential that is tangent to the posterior density at `floor`."""
    rate = failures / (1 - floor) - successes / floor
    if rate <= 0:
        return math.inf, rate
    log_scale = math.lgamma(successes + failures + 2.0) - math.lgamma(successes + 1.0) - math.lgamma(failures + 1.0)
    return math.exp(log_scale + successes * math.log(floor) + failures * math.log1p(-floor)) / rate, rate


@inline
def sample_tail(key: int, successes: int, failures: int, floor: float) -> float:
    """Make one rejection-sampling step from that envelope. Return a posterior sample above `floor`, or 0."""
    excess = -math.log(uniform(key, 0))
    sample = floor + excess / compute_tail_envelope(successes, failures, floor)[1]
    if sample >= 1:
        return 0.0
    log_ratio = successes * math.log(sample / floor) + failures * math.log((1 - sample) / (1 - floor)) + excess
    return sample if math.log(uniform(key, 1)) < log_ratio else 0.0


@rule(
    state=record(floor=float, retry_round=int),
    notes=record(score=float, rival=bool, shared_pulls=int, proposal_round=int),
)
def select_largest_samples(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    record_shared_pulls(players, arm_state)
    now = players[0].clock
    key = derive_key(players[0].key, now)
    for rank in range(len(players)):
        state.floor *= not players[rank].stopped
    for arm in range(len(arm_state)):
        entry, successes = arm_state[arm], counts[arm].rewards
        failures = counts[arm].pulls - entry.shared_pulls - successes
        arm_key = derive_key(key, 3 * arm)
        # A score is the sample's odds, which give the same ranking.
        if state.floor and entry.rival:
            sample = sample_tail(arm_key, successes, failures, state.floor) if entry.proposal_round == now else 0.0
            entry.score = sample / (1 - sample)
        else:
            failure_key = derive_key(key, 3 * arm + 1)
            entry.score = sample_gamma(arm_key, 1.0 + successes) / sample_gamma(failure_key, 1.0 + failures)
    assign_top_arms(players, arm_state)
    state.floor = 0.0
    if now < state.retry_round or not _try_skip_rounds(players, counts, state, arm_state, key):
        state.retry_round = now + SKIP_RETRY_ROUNDS if now >= state.retry_round else state.retry_round
        for rank in range(len(players)):
            hold_arm(players[rank], players[rank].arm, 1)


@inline
def _try_skip_rounds(
    players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray, key: int
) -> bool:
    """Find a floor below the held arms' samples, and hold until a challenger's sample can first exceed it."""
    min_mean, min_pulls = 1.0, FOREVER
    for rank in range(count_exclusive_players(players)):
        arm = players[rank].arm
        pulls = counts[arm].pulls - arm_state[arm].shared_pulls
        min_mean, min_pulls = min(min_mean, counts[arm].rewards / max(pulls, 1)), min(min_pulls, pulls)
    min_mean -= math.sqrt(min_mean * (1 - min_mean) / (min_pulls + 1)) + 1 / (min_pulls + 1)
    floor = 1 - kl_ucb(1 - min_mean, FLOOR_EXPONENT / min_pulls) if min_mean > 0 else 0.0
    if not 0 < floor < 1:
        return False
    now, rounds = players[0].clock, FOREVER
    for arm in range(len(arm_state)):
        entry, successes = arm_state[arm], counts[arm].rewards
        if entry.rival:
            mass = compute_tail_envelope(successes, counts[arm].pulls - entry.shared_pulls - successes, floor)[0]
            if mass > MAX_TAIL_MASS:
                return False
            delay = 1 + int(min(math.log(uniform(key, 3 * arm + 2)) / math.log1p(-mass), 1e18))
            entry.proposal_round, rounds = now + delay, min(rounds, delay)
    state.floor = floor
    for rank in range(len(players)):
        player, arm = players[rank], players[rank].arm
        hold_arm(player, arm, rounds)
        if rank < count_exclusive_players(players):
            slack = counts[arm].rewards - min_mean * (counts[arm].pulls - arm_state[arm].shared_pulls)
            stop_on_score(player, 1 - min_mean, min_mean, -slack, math.inf, False)
    return True


@rule(state=MATCHING_STATE)
def select_matching_by_sample(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    edges, vertices = record_holds(players, state)
    key = derive_key(players[0].key, players[0].clock)
    for index in range(len(edges)):
        edge = edges[index]
        success_weight = sample_gamma(derive_key(key, 2 * index), 1.0 + edge.successes)
        failure_weight = sample_gamma(derive_key(key, 2 * index + 1), 1.0 + edge.pulls - edge.successes)
        edge.score = success_weight / (success_weight + failure_weight)
    hold_matching(players, vertices, solve_matching(players, edges, vertices), 1)


class CentralizedTS(Protocol):
    """A centralized reference: multiple-play Thompson sampling, which attains the lower bound.

    Komiyama, Honda and Nakagawa, ICML 2015. In every round, one learner samples each arm's mean from
    `Beta(1 + successes, 1 + failures)` and pulls the J largest. J > K is handled as in `centralized-klucb`.

    Rounds whose samples cannot change the assignment are skipped, by sampling the next round in which they can.
    The actions have the same distribution, except with probability `exp(-25)` per arm and round.

    If each player has its own means, every round samples each (player, arm) edge and plays the best matching.
    """

    behavior_version = 1
    centralized = True

    has_player_means: bool = False

    def play(self) -> MacroActions[None]:
        if self.has_player_means:
            yield from follow_matching_policy(select_matching_by_sample, self.n_arms)
        else:
            yield follow(select_largest_samples)
