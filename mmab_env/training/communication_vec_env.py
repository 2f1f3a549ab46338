"""A native Stable-Baselines3 `VecEnv` over a batch of exchanges of the communication environment."""

from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn

from mmab_env.envs.communication_core import (
    COMMUNICATION_DEFAULTS,
    PLAYER_COUNT,
    CommunicationAccessors,
    CommunicationCore,
    CommunicationKeywords,
)
from mmab_env.game.game_batch import Split, convert_actions
from mmab_env.support.array_types import Observation
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import validate_integer
from mmab_env.training.vec_env import TrainingEnv

# SB3's policies have one output for each message.
MAX_TRAINING_BITS = 16


class CommunicationTrainingEnv(CommunicationAccessors, TrainingEnv):
    """A batch of exchanges as an SB3 `VecEnv`, in which both players share one network.

    Player p of exchange i is SB3's environment `2 * i + p`. The settings are those of `communication_env`, with at most
    16 bits.

    Args:
        n_games: The exchanges in play at once. They all restart in the step of the guesses.
        split: "training" (the default) shares no exchange with "evaluation", whatever the seeds.

    Example:
        >>> env = CommunicationTrainingEnv(8, bits=1, length=2)
        >>> env.num_envs, env.action_space
        (16, Discrete(3))
    """

    core: CommunicationCore

    @expand_keywords(COMMUNICATION_DEFAULTS)
    def __init__(
        self, n_games: int = 256, *, split: Split | None = None, **settings: Unpack[CommunicationKeywords]
    ) -> None:
        self.core = core = CommunicationCore(n_games, settings, split, "training")
        validate_integer("bits", core.layout.bits, 1, MAX_TRAINING_BITS)
        self.game_indices = np.arange(core.games.n_games).repeat(PLAYER_COUNT)
        VecEnv.__init__(self, len(self.game_indices), core.make_observation_space(), core.make_action_space())

    def reset(self) -> Observation:
        """Start new exchanges, from run 0 if `seed` has been called since the last reset."""
        self.core.reset(self._seeds[0], self._options[0])
        self._reset_seeds()
        self._reset_options()
        return self._observe()

    def step_async(self, actions: NDArray[Any]) -> None:
        """Store the (num_envs,) actions for `step_wait`."""
        self.core.require_started()
        self._actions = convert_actions(actions, [self.num_envs]).reshape(-1, PLAYER_COUNT)

    def step_wait(self) -> VecEnvStepReturn:
        """Play the stored actions, and after the guesses start the next exchanges."""
        core = self.core
        rewards, dones = core.step(self._actions).reshape(-1), self.games.finished.repeat(PLAYER_COUNT)
        if not dones[0]:
            return self._observe(), rewards, dones, [{} for _ in range(self.num_envs)]
        infos = [
            {"terminal_observation": row, "TimeLimit.truncated": False, "episode": {"r": reward, "l": self.horizon}}
            for row, reward in zip(self._observe(), rewards.tolist(), strict=True)
        ]
        core.record_final_regret(self.games.finished)
        core.restart_games(np.arange(self.games.n_games))
        return self._observe(), rewards, dones, infos

    def _observe(self) -> Observation:
        return self.core.observe().reshape(self.num_envs, -1)
