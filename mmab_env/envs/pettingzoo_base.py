"""What the parallel and the AEC environment share."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from mmab_env.envs.base_env import SingleGameEnv
from mmab_env.envs.core import EnvCore
from mmab_env.envs.rendering import RENDER_MODES
from mmab_env.game.game_setup import ABSENT
from mmab_env.game.schedules import PoissonArrivals, compute_max_arrivals
from mmab_env.support.array_types import Float32Array
from mmab_env.support.validation import InputError


def apply_max_cycles(keywords: Any, max_cycles: int | None) -> dict[str, Any]:
    if max_cycles is not None and keywords.get("horizon", max_cycles) != max_cycles:
        raise InputError(f"max_cycles={max_cycles} conflicts with horizon={keywords['horizon']}; give only one of them")
    return dict(keywords) if max_cycles is None else {**keywords, "horizon": max_cycles}


class PettingZooEnv(SingleGameEnv):
    metadata: dict[str, Any] = {"name": "mmab_v0", "render_modes": RENDER_MODES, "is_parallelizable": True}  # noqa: RUF012

    def __init__(self, core: EnvCore, render_mode: str | None, regret_info: bool) -> None:
        self._initialize(core, render_mode, regret_info)
        self.agents: list[str] = []
        self.state_space = spaces.Box(0.0, 1.0, (core.state_size,), np.float32)
        self._name_agents()

    def _name_agents(self) -> None:
        core = self.core
        schedule, player_ids = self.settings.schedule, core.learners
        if isinstance(schedule, PoissonArrivals):
            player_ids = list(range(compute_max_arrivals(schedule, self.settings.horizon)))
        self.possible_agents = [f"player_{player_id}" for player_id in player_ids]
        self.observation_spaces = self._make_spaces(core.make_observation_space)
        self.action_spaces = self._make_spaces(core.make_action_space)

    def _set_horizon(self, horizon: int | range) -> None:
        super()._set_horizon(horizon)
        schedule = self.settings.schedule
        if isinstance(schedule, PoissonArrivals) and compute_max_arrivals(schedule, self.settings.horizon) > len(
            self.possible_agents
        ):
            self._name_agents()

    def _make_spaces(self, make_space: Callable[[], spaces.Space[Any]]) -> dict[str, spaces.Space[Any]]:
        """A schedule can name far more players than are ever present together, so they share one object."""
        if self.settings.schedule:
            return dict.fromkeys(self.possible_agents, make_space())
        return {name: make_space() for name in self.possible_agents}

    def get_present_learners(self) -> dict[str, int]:
        """Return the player index of each name that acts in the next round."""
        player_ids, learners = self.games.player_ids[0].tolist(), [] if self.games.finished[0] else self.core.learners
        return {f"player_{player_ids[player]}": player for player in learners if player_ids[player] != ABSENT}

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def state(self) -> Float32Array:
        """Return the means, then each player's presence, collision flag and observation, for a centralised critic."""
        return self.core.get_state()[0]

    @property
    def max_cycles(self) -> int | range:
        """PettingZoo's name for `horizon`."""
        return self.horizon

    @max_cycles.setter
    def max_cycles(self, horizon: int) -> None:
        self.horizon = horizon

    @cached_property
    def np_random(self) -> np.random.Generator:
        """A generator for wrappers, which `reset` seeds. The game does not use it."""
        return np.random.default_rng()

    def _reset_game(self, seed: int | None, options: dict[str, Any] | None) -> None:
        self.core.reset(seed, options)
        if seed is not None:
            self.np_random = np.random.default_rng(int(seed))
        if self.settings.schedule:
            self.core.skip_rounds_without_learners(np.arange(1))
        self.agents = list(self.get_present_learners())
        if self._timeline:
            self._timeline.record(self.games)
