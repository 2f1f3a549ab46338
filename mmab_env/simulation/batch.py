"""Plays a batch of runs to the end."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from mmab_env.agents.team_spec import TeamSpec
from mmab_env.game.game_batch import GameBatch
from mmab_env.jit import bind_arguments
from mmab_env.simulation.event_loop import EVENT, FINISHED, WORK_BETWEEN_PAUSES, advance_game, advance_games
from mmab_env.simulation.regret_recorder import RegretRecorder
from mmab_env.simulation.runners import ProtocolRunner
from mmab_env.simulation.team import Team
from mmab_env.support.array_types import IntArray

ProgressCallback = Callable[[float], Any]
ITERATIONS_PER_PROGRESS_REPORT = 100


class RunBatch:
    """The runs numbered `runs`, which `play` plays up to the last of `checkpoints`.

    Attributes:
        in_opening: (runs,) whether some protocol was still in its initialization phase at the end.
    """

    def __init__(
        self, team_spec: TeamSpec, seed: int, runs: IntArray, checkpoints: IntArray, with_snapshots: bool = False
    ) -> None:
        self.games = GameBatch(team_spec.settings, len(runs))
        self.games.set_seed(seed)
        self.games.start_runs(runs)
        self.recorder = RegretRecorder.allocate(self.games, checkpoints, with_snapshots)
        self.in_opening = np.zeros(len(runs), bool)
        self._is_compiled = team_spec.is_compiled
        self._team = Team(team_spec, self.games)
        self._loop_arguments = self.games.state, self.games.arms, self.games.pulls, self._team.players, self.recorder

    def play(self, progress: ProgressCallback | None = None) -> None:
        """`progress` receives the number of further runs that are complete, fractions included."""
        self._team.update_players()
        play_games = self._play_one_at_a_time if self._is_compiled else self._play_together
        play_games(progress or (lambda run_count: None))

    def _play_one_at_a_time(self, progress: ProgressCallback) -> None:
        """Protocols gain nothing from batching, and only one game's agents need to be in memory."""
        team, rounds = self._team, self.games.state["round"]
        runners = cast(dict[int, ProtocolRunner], team.runners)
        advance = bind_arguments(advance_game, *self._loop_arguments, WORK_BETWEEN_PAUSES, examples=(0,))
        for game_index in range(self.games.n_games):
            team.build_agents(game_index)
            get_runner_index, reported_fraction = team.players["runner"][game_index].item, 0.0
            while (status := advance(game_index)) != FINISHED:
                if status >= 0:
                    runners[get_runner_index(status)].resume_protocol(game_index, status)
                elif status == EVENT:
                    self.games.apply_game_events(game_index)
                    team.update_game_players(game_index)
                    team.build_agents(game_index)
                else:
                    fraction = rounds.item(game_index) / self.games.settings.horizon
                    progress(fraction - reported_fraction)
                    reported_fraction = fraction
            self._finish_game(game_index)
            progress(1 - reported_fraction)

    def _play_together(self, progress: ProgressCallback) -> None:
        games, reported_runs, iteration = self.games, 0.0, 0
        advance = bind_arguments(advance_games, *self._loop_arguments, np.zeros(games.n_games, np.int64))
        while advance():
            games.apply_events()
            self._team.assign_macro_actions()
            iteration += 1
            if iteration % ITERATIONS_PER_PROGRESS_REPORT == 0:
                completed_runs = games.state["round"].sum() / games.settings.horizon
                progress(completed_runs - reported_runs)
                reported_runs = completed_runs
        for game_index in range(games.n_games):
            self._finish_game(game_index)
        progress(games.n_games - reported_runs)

    def _finish_game(self, game_index: int) -> None:
        for runner in self._team.runners.values():
            self.in_opening[game_index] |= runner.finish_game(game_index)
