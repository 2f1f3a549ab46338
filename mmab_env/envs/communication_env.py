"""The collision channel as a PettingZoo environment and as a batch of exchanges."""

from collections.abc import Mapping
from typing import Any, Unpack

from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import parallel_to_aec

from mmab_env.envs.communication_core import (
    COMMUNICATION_DEFAULTS,
    CommunicationAccessors,
    CommunicationCore,
    CommunicationKeywords,
)
from mmab_env.envs.pettingzoo_base import PettingZooEnv
from mmab_env.envs.vector_env import MMABVectorEnv
from mmab_env.game.game_batch import Split
from mmab_env.support.array_types import Observation
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import (
    InputError,
    make_argument_error,
    validate_action,
    validate_boolean,
    validate_integer,
)


class CommunicationEnv(CommunicationAccessors, PettingZooEnv, ParallelEnv[str, Observation, int]):
    """The value of `communication_env`."""

    metadata = PettingZooEnv.metadata | {"name": "mmab_communication_v0"}
    core: CommunicationCore

    def __init__(self, core: CommunicationCore, render_mode: str | None, max_cycles: int | None) -> None:
        super().__init__(core, render_mode, False)
        self.max_cycles = core.layout.length + 1 if max_cycles is None else max_cycles

    @property
    def max_cycles(self) -> int:
        """PettingZoo's limit on the steps of an episode. A limit below `length + 1` truncates it before the guess."""
        return self._max_cycles

    @max_cycles.setter
    def max_cycles(self, max_cycles: int) -> None:
        self._max_cycles = validate_integer("max_cycles", max_cycles, 1)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        """Start the next run, or run 0 of `seed`, or `options["run"]`. Return the observations and infos."""
        self._reset_game(seed, options)
        return self._observe(), {name: {} for name in self.agents}

    def step(self, actions: Mapping[str, int]) -> tuple[Any, Any, Any, Any, Any]:
        """Play a round or the guesses. Return observations, rewards, terminations, truncations and infos."""
        names, layout = self.possible_agents, self.core.layout
        self.core.require_running()
        if not self.agents:
            raise InputError(f"step() after truncation (max_cycles={self.max_cycles}); call reset() first")
        if not isinstance(actions, Mapping) or actions.keys() != set(names):
            raise make_argument_error("actions", f"a dict with the keys {' and '.join(names)}", actions)
        joint_action = [validate_action(f"the action of {name}", actions[name], layout.n_actions) for name in names]
        rewards = self.core.step([joint_action])[0].tolist()
        terminated = self.round > layout.length
        truncated = not terminated and self.round >= self.max_cycles
        if terminated:
            self._finish_game()
        elif self._timeline:
            self._timeline.record(self.games)
        if terminated or truncated:
            self.agents = []
        return (
            self._observe(),
            dict(zip(names, rewards, strict=True)),
            dict.fromkeys(names, terminated),
            dict.fromkeys(names, truncated),
            {name: {} for name in names},
        )

    def _observe(self) -> dict[str, Observation]:
        # A view would give access to the other player's observation, and so to its message.
        return {name: row.copy() for name, row in zip(self.possible_agents, self.core.observe()[0], strict=True)}

    def _select_games(self, array: Any) -> Any:
        return array[0]


class CommunicationVectorEnv(CommunicationAccessors, MMABVectorEnv):
    """The value of `communication_vector_env`. Arrays are indexed by exchange and then by player."""


@expand_keywords(COMMUNICATION_DEFAULTS)
def communication_env(
    *,
    split: Split | None = None,
    render_mode: str | None = None,
    max_cycles: int | None = None,
    **settings: Unpack[CommunicationKeywords],
) -> CommunicationEnv:
    """Return the collision channel as a PettingZoo `ParallelEnv`, with the agents `player_0` and `player_1`.

    Each player has a private, uniform message. In the first `length` steps an action pulls arm `action % K`, and in the
    last step it guesses that the other's message is `action % 2**bits`. Only that step has a reward, which both players
    share: the fraction of correct guesses, less `regret_price` times the team's regret.

    Args:
        split: "evaluation" (the default) or "training", which share no exchange.
        render_mode: "human", "ansi", "rgb_array" or None.
        max_cycles: PettingZoo's limit on the steps of an episode. By default `length + 1`, which never truncates.
        means: The mean of each arm, or any other value that `Settings` accepts, such as a sampler.
        bits: The size of a message, at most 60.
        length: The number of rounds before the guess, at most 10,000.
        two_way: Whether both players send. Otherwise only `player_0` has a message and only `player_1` guesses.
        regret_price: The reward lost for each unit of team regret.

    Example:
        >>> env = communication_env(means=[1.0, 1.0], bits=1, length=1, two_way=False)
        >>> observations, infos = env.reset(seed=0)
        >>> bit = env.layout.decode_messages(observations["player_0"])
        >>> observations, *_ = env.step({"player_0": bit, "player_1": 0})  # a 0 is a collision
        >>> guess = int(observations["player_1"][env.layout.rewards][0])
        >>> env.step({"player_0": 0, "player_1": guess})[1]
        {'player_0': 1.0, 'player_1': 1.0}
    """
    return CommunicationEnv(CommunicationCore(1, settings, split, "evaluation"), render_mode, max_cycles)


def communication_aec_env(**keywords: Any) -> AECEnv[str, Observation, int | None]:
    """Return `communication_env(**keywords)` in the AEC form. This is the entry point of PettingZoo's registry."""
    return parallel_to_aec(communication_env(**keywords))


@expand_keywords(COMMUNICATION_DEFAULTS)
def communication_vector_env(
    n_games: int, *, autoreset: bool = False, split: Split | None = None, **settings: Unpack[CommunicationKeywords]
) -> CommunicationVectorEnv:
    """Return `n_games` exchanges with the interface of `vector_env`. The settings are those of `communication_env`.

    Args:
        n_games: The batch size. All exchanges start and finish together.
        autoreset: Start the next exchanges in the step of the guesses. `split` then defaults to "training".
        split: "evaluation" or "training".

    Example:
        >>> envs = communication_vector_env(64, length=8)
        >>> observations, info = envs.reset(seed=0)
        >>> observations.shape
        (64, 2, 47)
    """
    autoreset = validate_boolean("autoreset", autoreset)
    core = CommunicationCore(n_games, settings, split, "training" if autoreset else "evaluation")
    return CommunicationVectorEnv(core, autoreset, False)
