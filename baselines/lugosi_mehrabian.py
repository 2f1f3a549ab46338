"""The two algorithms of Lugosi and Mehrabian, which send no messages."""

import math
from typing import Annotated

import numpy as np

from baselines.steps.elimination import judge
from baselines.steps.round_counts import ceil_rounds, clamp_to_inverse_horizon
from baselines.steps.seating import make_first_reward_stop, settle, take_seat
from mmab_env.engine import (
    FIRST_REWARD,
    Bounds,
    Count,
    MacroActions,
    Mean,
    Phase,
    Positive,
    PositiveCount,
    Protocol,
    at_random,
    hold,
    stay,
)
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray


class LugosiMehrabian1(Protocol):
    """Algorithm 1 of Lugosi and Mehrabian, "Multiplayer bandits without observing collision information".

    arXiv:1808.08416. Knows K, J and T. It pulls random arms up to the first round t in which its J-th and next
    estimates differ by `3 sqrt(g / t)`, continues so that the other players finish too, and commits to the first of
    its J best arms that gives a reward. With the paper's constants that takes about `225 g / gap^2` rounds, so at
    usual horizons this is uniform play.

    Departure: for J >= K, where there is no next arm, it starts musical chairs at once.

    Args:
        confidence: `g = confidence K ln(3 K J^2 T^2)`.
        patience: Random play continues for `patience * t` more rounds.
    """

    behavior_version = 1

    horizon: PositiveCount
    n_players: PositiveCount
    confidence: Positive = 128.0
    patience: Count = 24

    def play(self) -> MacroActions[None]:
        self.in_opening = True
        best_arms = arms = np.arange(self.n_arms)
        if self.n_players < self.n_arms:
            best_arms = yield from self.find_best_arms()
            yield at_random(arms, self.patience * self.round, Phase.EXPLORE)
        yield from settle(self, best_arms, FIRST_REWARD)

    def find_best_arms(self) -> MacroActions[IntArray]:
        """Stop in the same round as a test after each pull would, but skip the tests that cannot pass."""
        n_arms, n_players = self.n_arms, self.n_players
        g = self.confidence * n_arms * math.log(3 * n_arms * n_players**2 * self.horizon**2)
        # The paper divides the averages by the probability of no collision. Here it multiplies the threshold.
        scale = 3 * math.sqrt(g) * (1 - 1 / n_arms) ** (n_players - 1)
        arms = np.arange(n_arms)
        rewards, pulls = np.zeros(n_arms), np.zeros(n_arms)
        rounds = ceil_rounds(scale * scale - 1)
        while True:
            sample = yield at_random(arms, rounds, Phase.EXPLORE)
            rewards += sample.rewards
            pulls += sample.pulls
            averages, threshold = rewards / np.maximum(pulls, 1), scale / math.sqrt(self.round)
            ranking = np.argsort(-averages)
            gap = averages[ranking[n_players - 1]] - averages[ranking[n_players]]
            if gap >= threshold and gap > 0:
                return ranking[:n_players]
            # A round changes one average by at most 1 / pulls, and the threshold by at most threshold / 2t.
            rounds = ceil_rounds((threshold - gap) / (1 / (pulls.min() + 1) + threshold / (2 * self.round)) - 1)


class LugosiMehrabian2(Protocol):
    """Algorithm 2 of Lugosi and Mehrabian, "Multiplayer bandits without observing collision information".

    arXiv:1808.08416. Knows K, J, T and `mu_j`. Each player classifies the arms as accepted, undecided or rejected
    (the paper's golden, silver and bad). In epoch i it tries to commit to an accepted arm, and otherwise acquires
    each undecided arm in turn and samples it `2^i` times.

    Reconstructed from Trinh and Combes's code, without the paper's full text. Unlike in that code, an estimate uses
    only its own epoch's samples, a player that acquired no arm pulls random arms, and the arms presumed occupied are
    those not acquired in the whole epoch.

    Args:
        mu_j: The J-th largest mean.
        nu_share: The paper's lower bound on that mean is `nu = max(nu_share * mu_j, 1 / T)`. With `nu = mu_j`, the
            J-th arm would almost never be accepted.
        confidence: The radius is `sqrt(confidence ln(4 J^3 T^2 K) / 2^i)`.
        seating: Each musical chairs step lasts `ceil(seating K ln(6 K J^2 T) / nu)` rounds.
    """

    behavior_version = 1

    horizon: PositiveCount
    n_players: PositiveCount
    mu_j: Mean
    nu_share: Annotated[float, Bounds(0, 1)] = 0.9
    confidence: Positive = 0.5
    seating: Positive = 4.0

    def play(self) -> MacroActions[None]:
        n_arms, n_players, horizon = self.n_arms, self.n_players, self.horizon
        nu = clamp_to_inverse_horizon(horizon, self.nu_share * self.mu_j)
        g = self.confidence * math.log(4 * n_players**3 * horizon**2 * n_arms)
        search_rounds = ceil_rounds(self.seating * n_arms * math.log(6 * n_arms * n_players**2 * horizon) / nu)
        arms, means = np.arange(n_arms), np.zeros(n_arms)
        accepted, undecided = np.zeros(n_arms, bool), np.ones(n_arms, bool)
        epoch = 1
        while True:
            self.in_opening = epoch == 1
            search = yield at_random(arms, search_rounds, Phase.SYNCHRONISE, make_first_reward_stop(arms[accepted]))
            if search.stopped:
                yield stay(search.arm)
            unsampled = yield from self.sample_undecided_arms(undecided, means, search_rounds, 2**epoch)

            # An arm that was never acquired is occupied, and is accepted unless its previous estimate was low.
            radius = math.sqrt(g / 2**epoch)
            accepted |= unsampled & (means - math.sqrt(2) * radius > nu)
            sampled = arms[undecided & ~unsampled]
            dominant, dominated = judge(means[sampled], radius, n_players - int(accepted.sum()))
            accepted[sampled] = dominant & ~dominated & (means[sampled] > nu + 3 * radius)
            undecided &= ~(unsampled | accepted)
            undecided[sampled[dominated]] = False
            epoch += 1

    def sample_undecided_arms(
        self, undecided: BoolArray, means: FloatArray, rounds: int, pulls: int
    ) -> MacroActions[BoolArray]:
        """Update `means` for each undecided arm that a search of `rounds` acquires. Return the mask of the others."""
        arms, unsampled = np.arange(self.n_arms), undecided.copy()
        for _ in range(self.n_arms + self.n_players - 1):
            arm, acquired = yield from take_seat(arms, rounds, make_first_reward_stop(arms[unsampled]), rounds)
            if not acquired:
                arm, acquired = yield from take_seat(arms, rounds, make_first_reward_stop(arms[undecided]))
            if acquired:
                means[arm], unsampled[arm] = (yield hold(arm, pulls, Phase.EXPLORE)).reward / pulls, False
            else:
                yield at_random(arms, pulls, Phase.EXPLORE)
        return unsampled
