"""Dynamic Musical Chairs: Musical Chairs, restarted at the start of each epoch of a shared clock."""

import math
from typing import ClassVar

from baselines.musical_chairs import MusicalChairs
from baselines.steps.restarts import run_for_rounds
from baselines.steps.round_counts import ceil_rounds, require_horizon
from mmab_env.draws import uniform
from mmab_env.engine import Count, MacroActions, Phase, PositiveCount, Protocol, follow, hold_arm, rule
from mmab_env.support.array_types import Record, RecordArray
from mmab_env.support.validation import InputError


@rule()
def sample_by_success_rate(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    """The success rate is the empirical mean times the collision-free rate, where both start at 1."""
    player, total_rate = players[0], 0.0
    for arm in range(player.n_arms):
        total_rate += (counts[arm].rewards + 1) / (counts[arm].pulls + 1)
    arm, remainder = -1, uniform(player.key, player.clock) * total_rate
    while remainder >= 0 and arm < player.n_arms - 1:
        arm += 1
        remainder -= (counts[arm].rewards + 1) / (counts[arm].pulls + 1)
    hold_arm(player, arm, 1)


class DynamicMusicalChairs(Protocol):
    """Dynamic Musical Chairs: Rosenski, Shamir and Szlak, ICML 2016, for players who arrive and depart.

    Knows K, T and the global round, and senses collisions. At the start of each epoch every player discards its
    statistics and runs `musical-chairs`. Until its first epoch, a new player pulls arms in proportion to their
    success rates, as in the paper's experiments.

    Departures: the default exploration is that of the paper's experiments, not of its theorem. K replaces the bound
    on the number of players, and an epoch lasts at least twice as long as its exploration.

    Args:
        exploration_rounds: The paper's T0.
        max_events: The paper's x, a bound on the number of arrivals and departures.
        epoch_rounds: The paper's T1. The default is `sqrt(T (T0 + 2 e^2 K) / x)`.
    """

    behavior_version = 1
    feedback = "collision"
    without_sensing = "dyn-mmab"
    replaces: ClassVar = {"epoch_rounds": ("horizon",)}

    start_round: Count = 0
    horizon: PositiveCount | None = None
    exploration_rounds: PositiveCount = 3000
    max_events: PositiveCount = 10
    epoch_rounds: PositiveCount | None = None

    def __post_init__(self) -> None:
        self.period = self.epoch_rounds or self.compute_default_period()
        if self.period <= self.exploration_rounds:
            raise InputError(f"epoch_rounds={self.period} must exceed exploration_rounds={self.exploration_rounds}")

    def compute_default_period(self) -> int:
        horizon = require_horizon(self.horizon, "the parameter epoch_rounds")
        rounds_lost_per_epoch = self.exploration_rounds + 2 * math.e**2 * self.n_arms
        return ceil_rounds(
            max(math.sqrt(horizon * rounds_lost_per_epoch / self.max_events), 2 * self.exploration_rounds)
        )

    def play(self) -> MacroActions[None]:
        yield follow(sample_by_success_rate, -self.start_round % self.period, Phase.EXPLORE)
        epoch = MusicalChairs(n_arms=self.n_arms, exploration_rounds=self.exploration_rounds)
        while True:
            yield from run_for_rounds(epoch.play(), self.period)
