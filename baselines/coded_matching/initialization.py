"""Players acquire distinct virtual arms, agree on a block length that suits them all, and count each other."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from baselines.steps.counting import build_hopping_sequence, decode_count_and_rank
from baselines.steps.virtual_arms import pull_virtual_arms, search_virtual_arm
from mmab_env.engine import MacroActions, Phase, Protocol, stay

# The lower bound on the average means in the first attempt, and its factor from one attempt to the next.
FIRST_MEAN_BOUND, MEAN_BOUND_DECAY = 0.4, 0.8


class Agreement(NamedTuple):
    """The result of initialization. `mean_bound` is a lower bound on each player's average mean."""

    n_players: int
    rank: int
    mean_bound: float


def initialize_team(agent: Protocol, horizon: int, error: float) -> MacroActions[Agreement]:
    """Run the initialization phase, in which each collision test errs with probability at most `error`."""
    nats = -math.log(error)
    virtual_arm, block = yield from agree_on_block(agent, horizon, nats)
    sequence = build_hopping_sequence(agent.n_arms, virtual_arm)
    rewards = yield from pull_virtual_arms(agent, sequence, np.full(len(sequence), block), Phase.SYNCHRONISE)
    return Agreement(*decode_count_and_rank(rewards == 0, virtual_arm), nats / block)


def generate_block_lengths(horizon: int, nats: float) -> Iterator[int]:
    """Yield the block length of each attempt, up to the first whose bound is at most `sqrt(nats / T)`."""
    mean_bound = FIRST_MEAN_BOUND / MEAN_BOUND_DECAY
    while True:
        mean_bound *= MEAN_BOUND_DECAY
        yield math.ceil(nats / mean_bound)
        if mean_bound <= math.sqrt(nats / horizon):
            return


def agree_on_block(agent: Protocol, horizon: int, nats: float) -> MacroActions[tuple[int, int]]:
    """Return this player's virtual arm and the first block length that no player vetoes.

    A player that still vetoes the longest block withdraws to the idle action or arm 0, and the others start again.
    """
    virtual_arm, is_ready = None, False
    while True:
        successes = pulls = 0
        for block in generate_block_lengths(horizon, nats):
            sampling_end = agent.round + agent.n_arms * block
            if virtual_arm is None:
                virtual_arm = yield from search_virtual_arm(agent, sampling_end - agent.round)
            if virtual_arm is not None:
                lengths = np.array([sampling_end - agent.round])
                rewards = yield from pull_virtual_arms(agent, np.array([virtual_arm]), lengths, Phase.SYNCHRONISE)
                successes, pulls = successes + rewards.item(), pulls + lengths.item()
            # For any mean, `successes` rewards all miss one more block with probability below exp(-evidence).
            evidence = successes * math.log1p(block / max(pulls, 1))
            is_ready = evidence >= nats

            # A veto collides with virtual arm v throughout block v.
            arms = np.full(agent.n_arms, virtual_arm) if is_ready else np.arange(agent.n_arms)
            rewards = yield from pull_virtual_arms(agent, arms, np.full(agent.n_arms, block), Phase.SYNCHRONISE)
            if is_ready and rewards[arms[0]]:
                return int(arms[0]), block
        if not is_ready:
            agent.in_opening = False
            yield stay(agent.n_arms if agent.allow_idle else 0)
