"""Elimination with a leader: followers report their estimates, and the leader broadcasts its decisions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from baselines.steps.elimination import explore, judge
from baselines.steps.signalling import Link
from mmab_env.channel.codes.one_way import OneWayCode
from mmab_env.engine import MacroActions, stay
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray

NO_CHANNEL = -1


class Plan(NamedTuple):
    """The parameters of one phase of `eliminate`.

    Args:
        pulls: The pulls of each undecided arm by each active player.
        report_code: The code for the followers' estimates. Its `bits` set their quantization.
        verdict_code: The code for the leader's decisions. A word must hold a count or an index of undecided arms.
        confidence: The confidence radius after N pulls of an arm is `sqrt(confidence / N) + allowance`.
        allowance: The part of the radius that covers quantization error.
    """

    pulls: int
    report_code: OneWayCode
    verdict_code: OneWayCode
    confidence: float
    allowance: float


def eliminate(
    n_arms: int,
    n_active: int,
    rank: int,
    plan_phase: Callable[[int, int], Plan],
    first_phase: int = 1,
    channel: int = NO_CHANNEL,
    pooled: bool = True,
) -> MacroActions[None]:
    """Alternate exploration and communication until this player is assigned an arm, then commit to it.

    Args:
        n_arms: The number of arms, K.
        n_active: The number of players.
        rank: This player's rank. Rank 0 is the leader, which commits last.
        plan_phase: Maps the phase number and the number of undecided arms to a `Plan`.
        first_phase: The number of the first phase.
        channel: The arm on which all players receive, and to which only the leader may commit. By default each
            player receives on its own arm.
        pooled: Whether N in the confidence radius counts the pulls of all players, or only the leader's.
    """
    arms, own_arm = np.arange(n_arms), rank
    successes, pulls = np.zeros(n_arms), 0
    # The leader keeps each player's latest estimates and their weight, also after that player has committed.
    reported, weights = np.zeros((n_active if rank == 0 else 0, n_arms)), np.zeros(n_active)
    phase = first_phase
    while len(arms) > n_active:
        plan = plan_phase(phase, len(arms))
        successes[arms] += yield from explore(arms, rank, plan.pulls)
        pulls += plan.pulls
        means = successes[arms] / pulls

        player_arms = arms[arms != channel][:n_active]
        receive_arms = player_arms if channel == NO_CHANNEL else np.full(n_active, channel)
        own_arm = player_arms[rank]
        report_link = Link(plan.report_code, own_arm, receive_arms[rank])
        decision_link = report_link._replace(code=plan.verdict_code)
        if rank == 0:
            reported[0, arms] = means
            reported[1:n_active, arms] = yield from receive_means(report_link, len(arms), n_active - 1)
            weights[:n_active] = pulls
            radius = math.sqrt(plan.confidence / (weights.sum() if pooled else pulls)) + plan.allowance
            accepted, rejected = judge(weights @ reported[:, arms] / weights.sum(), radius, n_active)
            yield from send_decisions(decision_link, accepted, rejected, receive_arms[1:])
        else:
            yield from send_means(report_link, means, receive_arms[:1], rank - 1, n_active - 1)
            accepted, rejected = yield from receive_decisions(decision_link, len(arms), rank - 1, n_active - 1)

        assignable = accepted & (arms != channel)
        queue = arms[assignable]
        if n_active - 1 - rank < len(queue):
            yield stay(queue[n_active - 1 - rank])
        if rank == 0 and len(queue) == n_active - 1 and channel in arms[accepted]:
            yield stay(channel)
        arms, n_active, phase = arms[~(assignable | rejected)], n_active - len(queue), phase + 1
    # Exactly one arm per active player remains, or fewer after a decoding error.
    yield stay(arms[rank] if rank < len(arms) else own_arm)


def send_means(link: Link, means: FloatArray, leader_arm: IntArray, turn: int, n_followers: int) -> MacroActions[None]:
    n_levels = 1 << link.code.bits
    yield from link.wait(turn * len(means))
    yield from link.send(np.minimum((means * n_levels).astype(np.int64), n_levels - 1), leader_arm)
    yield from link.wait((n_followers - 1 - turn) * len(means))


def receive_means(link: Link, n_undecided: int, n_followers: int) -> MacroActions[FloatArray]:
    words = yield from link.receive(n_followers * n_undecided)
    return (words.reshape(n_followers, n_undecided) + 0.5) / (1 << link.code.bits)


def send_decisions(link: Link, accepted: BoolArray, rejected: BoolArray, follower_arms: IntArray) -> MacroActions[None]:
    """Send the counts to all followers before the indices, since the counts determine each follower's turn."""
    yield from link.send(np.array([accepted.sum(), rejected.sum()]), follower_arms)
    yield from link.send(np.concatenate([accepted.nonzero()[0], rejected.nonzero()[0]]), follower_arms)


def receive_decisions(
    link: Link, n_undecided: int, turn: int, n_followers: int
) -> MacroActions[tuple[BoolArray, BoolArray]]:
    """Return the accepted and rejected masks. Counts are capped at `n_undecided`, and larger indices are dropped."""
    counts = yield from link.receive_in_turn(2, turn, n_followers)
    n_accepted, n_rejected = np.minimum(counts, n_undecided).tolist()
    indices = yield from link.receive_in_turn(n_accepted + n_rejected, turn, n_followers)
    masks = np.zeros((2, n_undecided + 1), bool)
    masks[np.repeat([0, 1], [n_accepted, n_rejected]), np.minimum(indices, n_undecided)] = True
    return masks[0, :-1], masks[1, :-1]
