"""The uniformly random policy."""

from mmab_env.engine import FOREVER, MacroActions, Phase, Protocol, at_random


class Uniform(Protocol):
    """Pulls a uniformly random arm in every round."""

    behavior_version = 1

    def play(self) -> MacroActions[None]:
        yield at_random(range(self.n_arms), FOREVER, Phase.EXPLORE)
