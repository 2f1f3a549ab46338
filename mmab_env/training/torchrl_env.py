"""A native TorchRL environment over a batch of games."""

from typing import Any, Unpack

import numpy as np
import torch
from numpy.typing import NDArray
from tensordict import TensorDict, TensorDictBase
from torchrl.data import Bounded, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from mmab_env.agents.team_spec import TeamLike
from mmab_env.envs.base_env import BatchedEnv, make_core
from mmab_env.envs.core import LEARNER
from mmab_env.envs.rewards import RewardType
from mmab_env.envs.spaces import TRAINING_DEFAULTS, make_settings
from mmab_env.game.game_batch import Split
from mmab_env.game.settings import GameKeywords
from mmab_env.support.array_types import BoolArray
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import InputError, validate_boolean, validate_integer

GROUP = "agents"


class TorchRLEnv(BatchedEnv, EnvBase):
    """A batch of games as a TorchRL environment, with batch size `(n_games,)` and the learners in one group.

    With B games and N learners, padded to the largest J, the entries are:

    - `("agents", "observation")`: (B, N, layout.size). A player may read only its own row.
    - `("agents", "action")`: (B, N) integers.
    - `("agents", "reward")`: (B, N, 1).
    - `("agents", "mask")`: (B, N) which players are present. The others' actions are ignored, and their observations
      and rewards are zero.
    - `"done"`, `"terminated"` and `"truncated"`: (B, 1). The last round is a truncation if the horizon is hidden.

    Args:
        n_games: The games in play at once. TorchRL resets each one when it ends.
        team: "learner" for self-play, or a list with "learner" or an agent for each player.
        reward: "own", "team", "expected" or "normalized".
        action: Only "round". Hold actions need `TrainingEnv`.
        return_state: Add the entry `"state"`, (B, size), for a centralised critic. It is `vector_env`'s `state()`.
        regret_info: Add the entry `"regret"`, (B, 1): the team's regret in a game's last round, and otherwise zero.
        split: "training" (the default) shares no game with `simulate`, whatever the seeds.
        seed: The argument of a first call of `set_seed`. A seed applies to each game index from its next reset.
        device: The device of the tensors. The games run on the CPU.
        settings: The keywords of `Settings`. Each game draws its own value from a range of `n_players` or `horizon`.

    Attributes:
        group_map: The names of the learners, as in `parallel_env`, under the key "agents".

    Example:
        >>> env = TorchRLEnv(8, means=[0.9, 0.5, 0.1], n_players=2, horizon=20, seed=0)
        >>> env.rollout(100)["next", "agents", "reward"].shape
        torch.Size([8, 20, 2, 1])
    """

    @expand_keywords(TRAINING_DEFAULTS)
    def __init__(
        self,
        n_games: int = 256,
        *,
        team: TeamLike = LEARNER,
        reward: RewardType = "expected",
        action: str = "round",
        return_state: bool = False,
        regret_info: bool = False,
        split: Split | None = None,
        seed: int | None = None,
        device: torch.device | str | None = None,
        **settings: Unpack[GameKeywords],
    ) -> None:
        if action == "hold":
            raise InputError(
                "action='hold' is not available in TorchRLEnv, whose joint steps would reveal when teammates decide; "
                "use TrainingEnv, gymnasium.make_vec or mmab_env.env (AEC)"
            )
        game = make_settings(settings, TRAINING_DEFAULTS)
        core = make_core(game, n_games, team, reward=reward, split=split, default_split="training", action=action)
        super().__init__(batch_size=(core.games.n_games,), device=device)
        self.core, self.is_closed = core, False
        self.group_map = {GROUP: [f"player_{player}" for player in core.learners]}
        self._return_state = validate_boolean("return_state", return_state)
        self._regret_info = validate_boolean("regret_info", regret_info)
        self._group_shape = torch.Size((core.games.n_games, core.column_count))
        self._make_specs()
        self._set_seed(seed)

    def _make_specs(self) -> None:
        n_games, shape = self.games.n_games, self._group_shape
        self.observation_spec = self._make_group_spec(
            observation=Bounded(0, 1, (*shape, self.layout.size), dtype=torch.float32),
            mask=Categorical(2, shape, dtype=torch.bool),
        )
        if self._return_state:
            self.observation_spec["state"] = Bounded(0, 1, (n_games, self.core.state_size), dtype=torch.float32)
        if self._regret_info:
            self.observation_spec["regret"] = Unbounded((n_games, 1), dtype=torch.float32)
        self.action_spec = self._make_group_spec(action=Categorical(self.settings.n_actions, shape))
        self.reward_spec = self._make_group_spec(reward=Unbounded((*shape, 1), dtype=torch.float32))
        flags = {name: Categorical(2, (n_games, 1), dtype=torch.bool) for name in ("done", "terminated", "truncated")}
        self.done_spec = Composite(flags, shape=self.batch_size)

    def _make_group_spec(self, **specs: Any) -> Composite:
        return Composite({GROUP: Composite(specs, shape=self._group_shape)}, shape=self.batch_size)

    def _set_seed(self, seed: int | None) -> None:
        self._seed = None if seed is None else validate_integer("seed", seed)
        # Games end at different rounds, so each game index adopts the seed at its own next reset.
        self._is_seed_pending = np.full(self.games.n_games, seed is not None)

    def _reset(self, tensordict: TensorDictBase | None = None, seed: int | None = None) -> TensorDictBase:
        if seed is not None:
            self._set_seed(seed)
        selected = self._get_selected_games(tensordict if self.games.start_count else None, "_reset")
        for group_seed, group in (self._seed, self._is_seed_pending), (None, ~self._is_seed_pending):
            if (reset_mask := selected & group).any():
                self.core.reset(group_seed, {"reset_mask": reset_mask})
        self._is_seed_pending &= ~selected
        return self._make_output(np.zeros(self.games.n_games, bool))

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        self.core.require_running()
        was_running = ~self.games.finished
        if (skipped := was_running & ~self._get_selected_games(tensordict, "_step")).any():
            raise InputError(f"'_step' may be False only for finished games, not for game {skipped.argmax()}")
        rewards = self.core.step(tensordict[GROUP, "action"].numpy(force=True))
        just_finished = self.games.finished & was_running
        self.core.record_final_regret(just_finished)
        return self._make_output(just_finished, reward=rewards[..., None])

    def _get_selected_games(self, tensordict: TensorDictBase | None, key: str) -> BoolArray:
        """Return TorchRL's mask for a partial reset or step, which selects all games if it is absent."""
        mask = None if tensordict is None else tensordict.get(key, None)
        return np.ones(self.games.n_games, bool) if mask is None else mask.numpy(force=True).reshape(-1)

    def _make_output(self, just_finished: BoolArray, **group_entries: NDArray[Any]) -> TensorDictBase:
        core, done = self.core, self.games.finished
        group = {"observation": core.observe(), "mask": core.mask, **group_entries}
        terminated, truncated = core.get_end_flags(done.copy())
        entries: dict[str, NDArray[Any]] = {
            "done": done[:, None],
            "terminated": terminated[:, None],
            "truncated": truncated[:, None],
        }
        if self._return_state:
            entries["state"] = core.get_state()
        if self._regret_info:
            entries["regret"] = (self.regret * just_finished).astype(np.float32)[:, None]
        output = self._convert_arrays(entries, self.batch_size)
        return output.set(GROUP, self._convert_arrays(group, self._group_shape))

    def _convert_arrays(self, arrays: dict[str, NDArray[Any]], shape: torch.Size) -> TensorDict:
        return TensorDict({name: torch.from_numpy(array) for name, array in arrays.items()}, shape, self.device)
