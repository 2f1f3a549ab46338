"""A distribution over agents."""

from collections.abc import Sequence

import numpy as np

from mmab_env.agents.agent_spec import AgentSpecLike
from mmab_env.support.validation import InputError, make_argument_error, validate_real


class Population:
    """A distribution over agents, accepted wherever an agent is. Each player of each game draws one independently.

    The seed, the run and the player index determine the draw. A run with a drawn agent equals the same run with that
    agent fixed.

    Args:
        agents: The agents to draw from, in any form. They may be populations, but not centralised.
        weights: A non-negative weight for each agent. Equal by default.

    Attributes:
        agents: The agents, with nested populations expanded and zero weights removed.
        probabilities: The probability of each.

    Example:
        >>> from mmab_env import simulate
        >>> partners = Population(["rnd-selfish-klucb", "random"], weights=[3, 1])
        >>> simulate(["coded-mmab", partners], means=[0.9, 0.5, 0.1], n_players=2, horizon=1000).team
        '1 x coded-mmab + 1 x Population(0.75 rnd-selfish-klucb, 0.25 random)'
    """

    def __init__(self, agents: Sequence[AgentSpecLike], weights: Sequence[float] | None = None) -> None:
        if not isinstance(agents, list | tuple) or not agents or any(agent is None for agent in agents):
            raise make_argument_error("agents", "a list of at least one agent", agents)
        if weights is not None and np.shape(np.asarray(weights, object)) != (len(agents),):
            raise make_argument_error("weights", f"a list of {len(agents)} numbers, one for each agent", weights)
        values = [1.0] * len(agents) if weights is None else weights
        values = [validate_real(f"weights[{index}]", weight, 0) for index, weight in enumerate(values)]
        if not any(values):
            raise InputError(f"weights must have a positive sum, not {values}")
        values = [weight / max(values) for weight in values]  # so that the sum cannot overflow
        members = []
        for agent, weight in zip(agents, values, strict=True):
            nested = (
                zip(agent.agents, agent.probabilities, strict=True) if isinstance(agent, Population) else [(agent, 1)]
            )
            members += [(member, weight / sum(values) * probability) for member, probability in nested if weight]
        self.agents: tuple[AgentSpecLike, ...] = tuple(member for member, _ in members)
        self.probabilities: tuple[float, ...] = tuple(probability for _, probability in members)

    def __repr__(self) -> str:
        return f"Population({list(self.agents)!r}, weights={list(self.probabilities)!r})"
