"""The core for `action="hold"`, where one step is one decision of one learner."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.engine.player_state import EXTERNAL
from mmab_env.envs.core import EnvCore
from mmab_env.envs.privileged_features import PRIVILEGED_FEATURES, write_privileged_features
from mmab_env.envs.rewards import OWN, TEAM, compute_hold_rewards
from mmab_env.game.game_batch import convert_actions
from mmab_env.game.schedules import FOREVER
from mmab_env.jit import BoundKernel, bind_arguments, kernel
from mmab_env.simulation.event_loop import FINISHED, PAUSED, advance_games
from mmab_env.simulation.hold_players import HoldPlayers
from mmab_env.simulation.regret_recorder import RegretRecorder
from mmab_env.simulation.team import Team
from mmab_env.support.array_types import BoolArray, Float32Array, IntArray, Observation, RecordArray
from mmab_env.support.validation import InputError, validate_action


class HoldCore(EnvCore):
    """The only column belongs to the next learner whose hold has ended. The event loop plays the rounds in between.

    Attributes:
        deciding_players: (n_games,) that learner. In a finished game it is the one that decided last.
    """

    action = "hold"
    column_count = 1

    def __init__(self, *arguments: Any, privileged: bool) -> None:
        super().__init__(*arguments)
        if self.reward_type == TEAM:
            raise InputError(
                "reward='team' needs action='round'; with hold actions its expectation is reward='expected'"
            )
        games = self.games
        self.privileged_features = PRIVILEGED_FEATURES if privileged else ()
        self.team = Team(self.team_spec, games, games_advance_together=False)
        self.hold_players = HoldPlayers(self.layout, games, self.team.players)
        self.deciding_players, self._statuses = (np.zeros(games.n_games, np.int64) for _ in range(2))
        self._first_flat_indices = np.arange(games.n_games) * games.settings.max_players

    def _initialize_games(self, game_indices: IntArray) -> None:
        self.team.update_players()
        self.deciding_players[game_indices] = self.learners[0]
        if self.privileged_features:
            self.hold_players.statistics[game_indices] = 0
        if self.games.settings.schedule:
            self._advance_to_decisions()
            self._exclude_skipped_rounds_from_rewards(game_indices)

    def skip_rounds_without_learners(self, game_indices: IntArray) -> None:
        """Every game is already at a learner's decision, or at its end."""

    def _advance_to_decisions(self, after_events: Callable[[], None] | None = None) -> None:
        while True:
            self._advance_games()
            if not self.games.settings.is_static:
                self.games.apply_events()
                if after_events:
                    after_events()
                self.team.update_players()
            if not self._select_deciding_players():
                return
            self.team.assign_macro_actions()

    def observe(self) -> Observation:
        return self.observe_players(self.deciding_players)[:, None]

    def observe_players(self, players: IntArray) -> Observation:
        """Return the observation of one learner in each game. Its hold, or its game, must have ended."""
        observations = self.hold_players.observe(self._first_flat_indices + players)
        if not self.privileged_features:
            return observations
        games = self.games
        features = np.empty((games.n_games, self.layout.n_arms * len(self.privileged_features)), np.float32)
        write_privileged_features(
            games.state, games.arms, games.pulls, self.team.players, self.hold_players.statistics, players, features
        )
        return np.hstack([observations, features])

    def step(self, actions: ArrayLike, after_events: Callable[[], None] | None = None) -> Float32Array:
        """`after_events` is called after any departures, while the departed players can still be observed."""
        games, running = self.games, ~self.games.finished
        arms = convert_actions(actions, (games.n_games, 1))[:, 0]
        # A negative number is the largest when read as unsigned.
        largest_index = int((arms.view(np.uint64) * running).argmax())
        if running[largest_index]:
            validate_action(f"actions[{largest_index}]", arms[largest_index], games.settings.n_actions)
        self.hold_players.start_holds((self._first_flat_indices + self.deciding_players)[running], arms[running])
        self._advance_to_decisions(after_events)
        rewards = np.zeros((games.n_games, 1), np.float32)
        if self.reward_type == OWN:
            rewards[:, 0] = (
                self.team.players["rewards"].flat[self._first_flat_indices + self.deciding_players] * running
            )
        else:
            compute_hold_rewards(self.reward_type, games.state, self.layout.n_arms, self.reward_state, rewards)
        return rewards

    @cached_property
    def _advance_games(self) -> BoundKernel:
        games, recorder = self.games, RegretRecorder.allocate(self.games, np.array([FOREVER]))
        return bind_arguments(
            advance_games, games.state, games.arms, games.pulls, self.team.players, recorder, self._statuses
        )

    @cached_property
    def _select_deciding_players(self) -> BoundKernel:
        arrays = self.games.state, self.team.players, self._statuses, self.deciding_players
        return bind_arguments(_select_deciding_players, *arrays)

    @property
    def mask(self) -> BoolArray:
        return np.ones((self.games.n_games, 1), bool)


@kernel
def _select_deciding_players(
    state: RecordArray, players: RecordArray, statuses: IntArray, deciding_players: IntArray
) -> int:
    """Find the first waiting learner of each game. Return the number of unfinished games that have none yet."""
    pending_count = 0
    for game_index in range(len(state)):
        is_pending = statuses[game_index] != FINISHED
        for index in range(state[game_index].n_players if is_pending and statuses[game_index] != PAUSED else 0):
            if players[game_index, index].runner == EXTERNAL and not players[game_index, index].rounds_left:
                deciding_players[game_index], is_pending = index, False
                break
        pending_count += is_pending
    return pending_count
