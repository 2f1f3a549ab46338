"""What all environments expose to the experimenter. None of it reaches a player."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmab_env.agents.team_spec import TeamLike
from mmab_env.engine.base_agents import ACTION_MODES
from mmab_env.envs.core import ENV_OPTION_NAMES, EnvCore
from mmab_env.envs.hold_core import HoldCore
from mmab_env.envs.rendering import Timeline
from mmab_env.envs.round_core import RoundCore
from mmab_env.game.game_batch import GameBatch, Split
from mmab_env.game.observations import Layout
from mmab_env.game.settings import SETTING_NAMES, Settings
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray
from mmab_env.support.validation import InputError, validate_boolean, validate_choice


def make_core(
    settings: Settings,
    n_games: int,
    team: TeamLike,
    *,
    reward: str,
    split: Split | None,
    default_split: Split,
    action: str = "round",
    privileged: bool = False,
) -> EnvCore:
    arguments = settings, n_games, team, reward, split, default_split
    if validate_choice("action", action, ACTION_MODES) == "hold":
        return HoldCore(*arguments, privileged=validate_boolean("privileged", privileged))
    if validate_boolean("privileged", privileged):
        raise InputError("privileged=True needs action='hold'; with action='round' a critic can read state()")
    return RoundCore(*arguments)


class ConstructorArgument:
    """A descriptor that rejects an assignment, which the running games would otherwise ignore."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, env: BaseEnv | None, owner: type) -> Any:
        if env is not None and self._name not in SETTING_NAMES:
            raise AttributeError(f"{owner.__name__} has no attribute {self._name!r}")
        return self if env is None else getattr(env.settings, self._name)

    def __set__(self, env: BaseEnv, value: Any) -> None:
        raise AttributeError(f"{self._name} cannot be set to {value!r} after construction; build a new environment")


class BaseEnv:
    core: EnvCore

    @property
    def games(self) -> GameBatch:
        """:meta private:"""
        return self.core.games

    @property
    def settings(self) -> Settings:
        """The validated settings."""
        return self.core.games.settings

    @property
    def layout(self) -> Layout:
        """The indices in an observation."""
        return self.core.layout

    @property
    def horizon(self) -> int | range:
        """T, or the range that it is drawn from. An assignment applies to the games that start afterwards."""
        return self.settings.keywords()["horizon"]

    @horizon.setter
    def horizon(self, horizon: int | range) -> None:
        self._set_horizon(horizon)

    def _set_horizon(self, horizon: int | range) -> None:
        self.core.set_horizon(horizon)

    def pop_regret_totals(self) -> tuple[float, int]:
        """Return the sum and the number of the final regrets since the last call, as `RegretLogger` needs them."""
        return self.core.pop_regret_totals()


for _name in {*SETTING_NAMES, *ENV_OPTION_NAMES} - {"horizon"}:
    setattr(BaseEnv, _name, ConstructorArgument(_name))


def _copy_read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A write to a plain copy would succeed without changing the game."""
    copy = array.copy()
    copy.flags.writeable = False
    return copy


class SingleGameEnv(BaseEnv):
    _timeline: Timeline | None

    def _initialize(self, core: EnvCore, render_mode: str | None, regret_info: bool) -> None:
        self.core, self._render_mode = core, render_mode
        self._timeline = None if render_mode is None else Timeline(render_mode)
        self._regret_info = validate_boolean("regret_info", regret_info)

    @property
    def render_mode(self) -> str | None:
        """The mode given to the constructor."""
        return self._render_mode

    @render_mode.setter
    def render_mode(self, render_mode: str | None) -> None:
        if render_mode != self._render_mode:
            raise AttributeError(
                f"render_mode cannot be set to {render_mode!r} after construction; build a new environment"
            )

    def _finish_game(self) -> tuple[bool, bool, dict[str, float]]:
        """Return `terminated`, `truncated` and the info of the last step."""
        self.core.record_final_regret(np.ones(1, bool))
        info = {"regret": self.regret} if self._regret_info else {}
        terminated, truncated = self.core.get_end_flags(np.ones(1, bool))
        return terminated.item(), truncated.item(), info

    @property
    def regret(self) -> float:
        """The team's pseudo-regret so far."""
        return float(self.games.state["regret"][0])

    @property
    def collisions(self) -> int:
        """The pulls that have collided so far."""
        return int(self.games.state["collisions"][0])

    @property
    def round(self) -> int:
        """The rounds played so far."""
        return int(self.games.state["round"][0])

    @property
    def n_players(self) -> int:
        """The number of players who are present."""
        self.core.require_started()
        return int(self.games.state["n_present"][0])

    @property
    def means(self) -> FloatArray:
        """(K,), or (J, K) with `PlayerMeans`: the current means, in the order that the players see."""
        self.core.require_started()
        return _copy_read_only(self.games.current_means[0])

    def render(self) -> Any:
        """Return the latest rounds as text or an image, or print them, according to `render_mode`."""
        if self._timeline is None:
            return None
        self.core.require_started()
        return self._timeline.render()

    def close(self) -> None:
        """Do nothing, since the environment holds no resources."""


class BatchedEnv(BaseEnv):
    @property
    def regret(self) -> FloatArray:
        """(n_games,) each team's pseudo-regret so far."""
        return self.games.state["regret"].copy()

    @property
    def collisions(self) -> IntArray:
        """(n_games,) the pulls that have collided so far."""
        return self.games.state["collisions"].copy()

    @property
    def means(self) -> FloatArray:
        """(n_games, K), or (n_games, J, K) with `PlayerMeans`: the current means, as the players see them."""
        return _copy_read_only(self.games.current_means)

    @property
    def n_players(self) -> IntArray:
        """(n_games,) the number of players who are present."""
        return _copy_read_only(self.games.state["n_present"])

    def _finish_games(self, finished: BoolArray, regret_info: bool) -> dict[str, Any]:
        """Return the final info, in the form of Gymnasium's vector environments."""
        self.core.record_final_regret(finished)
        return {"regret": self.regret * finished, "_regret": finished.copy()} if regret_info else {}
