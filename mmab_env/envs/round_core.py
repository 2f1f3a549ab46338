"""The core for `action="round"`, where one step is one round."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.envs.core import EnvCore
from mmab_env.envs.rewards import OWN, compute_round_rewards
from mmab_env.game.game_batch import convert_actions
from mmab_env.game.observations import Observer
from mmab_env.game.schedules import FOREVER
from mmab_env.jit import BoundKernel, bind_arguments
from mmab_env.simulation.event_loop import EVENT, FINISHED, WORK_BETWEEN_PAUSES, advance_game
from mmab_env.simulation.regret_recorder import RegretRecorder
from mmab_env.simulation.team import Team
from mmab_env.support.array_types import BoolArray, Float32Array, IntArray, Observation


class RoundCore(EnvCore):
    """Each learner has a column."""

    action = "round"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.column_count = len(self.learners)
        self.observer = Observer(self.layout, self.games, self.learners)
        has_schedule = self.games.settings.schedule is not None
        self.partners = None
        if self.team_spec.groups or has_schedule:
            self.partners = Team(self.team_spec, self.games, games_advance_together=not has_schedule)
        self._learner_indices = np.array(self.learners)

    def observe(self) -> Observation:
        return self.observer.observe()

    def step(self, actions: ArrayLike) -> Float32Array:
        if self.partners is None:
            rewards = self.games.play_round(actions)
        else:
            learner_actions = convert_actions(actions, self.observer.shape[:2])
            joint_actions = self.partners.select_actions()
            joint_actions[:, self._learner_indices] = learner_actions
            rewards = self.games.play_round(joint_actions).take(self._learner_indices, axis=1)
        if self.reward_type != OWN:
            rewards.fill(0)
            self._compute_rewards(rewards)
        self.games.apply_events()
        return rewards

    def skip_rounds_without_learners(self, game_indices: IntArray) -> None:
        games, team = self.games, self.partners
        empty_games = game_indices[~self.mask[game_indices].any(axis=1) & ~games.finished[game_indices]]
        if team is None or not len(empty_games):
            return
        team.select_actions()  # this records the latest round, which the event loop would otherwise sample again
        for game_index in empty_games.tolist():
            while not games.pulls["present"][game_index, self._learner_indices].any():
                status = self._advance_game(game_index)
                if status == FINISHED:
                    break
                if status == EVENT:
                    games.apply_game_events(game_index)
                team.assign_macro_actions()
        games.pulls["skip_sampling"] = False
        self._exclude_skipped_rounds_from_rewards(empty_games)

    @cached_property
    def _advance_game(self) -> BoundKernel:
        assert self.partners is not None
        games, recorder = self.games, RegretRecorder.allocate(self.games, np.array([FOREVER]))
        arrays = games.state, games.arms, games.pulls, self.partners.players
        return bind_arguments(advance_game, *arrays, recorder, WORK_BETWEEN_PAUSES, examples=(0,))

    @cached_property
    def _compute_rewards(self) -> BoundKernel:
        games, examples = self.games, (np.zeros((1, 1), np.float32),)
        arrays = games.state, games.arms, games.pulls, self.reward_state, self._learner_indices
        return bind_arguments(compute_round_rewards, self.reward_type, *arrays, examples=examples)

    @property
    def mask(self) -> BoolArray:
        return self.games.present[:, self.learners]
