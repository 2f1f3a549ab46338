"""A new protocol in plain Python. From the repository root:

python examples/own_protocol.py
python -m mmab_env run -a examples.own_protocol:SitThenSample -a huang --means 0.9,0.7,0.4,0.2 --players 2 --horizon 1e5
"""

import numpy as np

from mmab_env.engine import (
    FIRST_REWARD,
    FOREVER,
    MacroActions,
    Phase,
    PositiveCount,
    Protocol,
    at_random,
    hold,
    hop,
    stay,
)


class SitThenSample(Protocol):
    """Acquire an arm, sample all arms in round-robin order, and commit to one of the J best."""

    n_players: PositiveCount  # Prior knowledge: filled in from the game, and shown in every table.
    samples: PositiveCount = 500  # A parameter: set it with "...:SitThenSample:samples=100".
    seating_rounds: PositiveCount = 200

    def play(self) -> MacroActions[None]:
        arms = np.arange(self.n_arms)

        # A reward proves that no other player is on the arm.
        self.in_opening = True
        search = yield at_random(arms, self.seating_rounds, Phase.SYNCHRONISE, until=FIRST_REWARD)
        yield hold(search.arm, self.seating_rounds - search.rounds, Phase.SYNCHRONISE)
        self.in_opening = False

        # Players who start from different arms never collide.
        order = np.roll(arms, -search.arm)
        sample = yield hop(order, self.samples * self.n_arms, Phase.EXPLORE)
        best_arms = order[np.argsort(-sample.rewards)[: self.n_players]]

        search = yield at_random(best_arms, FOREVER, Phase.SYNCHRONISE, until=FIRST_REWARD)
        yield stay(search.arm)


if __name__ == "__main__":
    from mmab_env import simulate
    from mmab_env.testing import check_agent

    check_agent(SitThenSample)
    result = simulate(SitThenSample, means=[0.9, 0.7, 0.4, 0.2], n_players=2, horizon=10**6, runs=100)
    print(f"The contract checks pass. Mean regret {result.final_regret.mean():.0f}.")
    print(f"{result.ended_optimal.mean():.0%} of runs ended on the best arms.")
