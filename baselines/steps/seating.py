"""Musical chairs: orthogonalization, in which players acquire distinct arms without communicating."""

from numpy.typing import ArrayLike

from mmab_env.engine import FIRST_REWARD, FOREVER, MacroActions, Phase, Protocol, Stop, at_random, hold, stay
from mmab_env.support.array_types import IntArray


def take_seat(arms: ArrayLike, rounds: int, until: Stop, extra: int = 0) -> MacroActions[tuple[int, bool]]:
    """Pull random arms until one is acquired, then repeat that arm for the rest of `rounds`.

    Args:
        arms: The candidate arms.
        rounds: The length of the step.
        until: The condition that acquires an arm, such as `FIRST_REWARD`.
        extra: Additional rounds on the arm, played only if it was acquired.

    Returns:
        The last arm pulled, and whether it was acquired.
    """
    search = yield at_random(arms, rounds, Phase.SYNCHRONISE, until)
    if search.stopped:
        yield hold(search.arm, rounds - search.rounds + extra, Phase.SYNCHRONISE)
    return search.arm, search.stopped


def settle(agent: Protocol, arms: ArrayLike, until: Stop) -> MacroActions[None]:
    """Pull random arms until one is acquired, then commit to it for the rest of the game.

    Args:
        agent: The protocol, whose `in_opening` is cleared when it commits.
        arms: The candidate arms.
        until: The condition that acquires an arm, such as `FIRST_REWARD`.
    """
    search = yield at_random(arms, FOREVER, Phase.SYNCHRONISE, until)
    agent.in_opening = False
    yield stay(search.arm)


def make_first_reward_stop(arms: IntArray) -> Stop:
    """Return the termination condition for the first reward on any of `arms`."""
    # An empty condition lets the engine skip the per-round check.
    return FIRST_REWARD._replace(arms=arms) if len(arms) else Stop()
