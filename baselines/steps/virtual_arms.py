"""Virtual arms: in round t, virtual arm v is the real arm `(v + shift[t]) mod K`, for a shared pseudorandom sequence.

Players collide exactly if they select the same virtual arm. For each player, every virtual arm has the average of that
player's means. A step that needs a lower bound on every mean therefore needs only a bound on the averages.
"""

from functools import cache

import numpy as np

from mmab_env.engine import FIRST_REWARD, MacroActions, Outcome, Phase, Protocol, at_random, script
from mmab_env.support.array_types import IntArray

SHIFT_SEED = 0
# It also bounds the rounds, and so the memory, of one macro-action.
SHIFT_PERIOD = 1 << 14


@cache
def build_shift_sequence(n_arms: int) -> IntArray:
    return np.random.default_rng(SHIFT_SEED).integers(n_arms, size=SHIFT_PERIOD)


def search_virtual_arm(agent: Protocol, max_rounds: int) -> MacroActions[int | None]:
    """Pull random arms until a reward, for up to `max_rounds`. Return the virtual arm of that reward, or None."""
    search = yield at_random(range(agent.n_arms), max_rounds, Phase.SYNCHRONISE, FIRST_REWARD)
    shift = build_shift_sequence(agent.n_arms).item((agent.round - 1) % SHIFT_PERIOD)
    return (search.arm - shift) % agent.n_arms if search.stopped else None


def pull_virtual_arms(agent: Protocol, arms: IntArray, lengths: IntArray, phase: Phase) -> MacroActions[IntArray]:
    """Pull each virtual arm of `arms` for its entry of `lengths`, and return the total reward of each entry."""
    shifts, entry_ends = build_shift_sequence(agent.n_arms), agent.round + np.cumsum(lengths)
    rewards = np.zeros(len(arms), np.int64)
    while agent.round < entry_ends[-1]:
        rounds = np.arange(agent.round, min(agent.round + SHIFT_PERIOD, entry_ends[-1]))
        entries = entry_ends.searchsorted(rounds, side="right")
        outcome = yield script((arms[entries] + shifts[rounds % SHIFT_PERIOD]) % agent.n_arms, 1, phase)
        rewards += np.bincount(entries[outcome.rewards > 0], minlength=len(arms))
    return rewards


def run_on_virtual_arms[Returned](agent: Protocol, step: MacroActions[Returned]) -> MacroActions[Returned]:
    """Run a step with each of its arms read as a virtual arm, and return its result.

    Args:
        agent: The protocol. All players must have the same `round`.
        step: A generator of `hold` and `script` macro-actions without termination conditions, such as `Link.send`.
    """
    try:
        action = next(step)
        while True:
            arms = np.atleast_1d(action.arms)
            totals = np.zeros((len(arms), 2), np.int64)
            totals[:, 0] = action.lengths if np.ndim(action.arms) else action.rounds
            totals[:, 1] = rewards = yield from pull_virtual_arms(agent, arms, totals[:, 0], action.phase)
            action = step.send(Outcome(action.rounds, arms[-1], False, int(rewards.sum()), totals, 0))
    except StopIteration as stop:
        return stop.value
