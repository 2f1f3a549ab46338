"""The agents of a team spec in a batch of games."""

from collections.abc import Container
from functools import cached_property

import numpy as np

from mmab_env.agents.agent_spec import AgentSpec
from mmab_env.agents.team_spec import TeamSpec
from mmab_env.engine.compiled_policy import hold_arm
from mmab_env.engine.player_state import EXTERNAL, PLAYER_STATE, record_round, reset_player, select_arm
from mmab_env.game.game_batch import GameBatch
from mmab_env.game.schedules import FOREVER
from mmab_env.game.settings import FEEDBACK
from mmab_env.jit import BoundKernel, bind_arguments, kernel
from mmab_env.simulation.runners import get_runner_class
from mmab_env.support.array_types import IntArray, RecordArray


class Team:
    """Keeps the players' states, and a runner for each spec.

    Agents are built when they first have to decide, so a team can be pickled until then.

    Args:
        games_advance_together: Whether all unfinished games play one round between any two decisions.
        specs: The specs to run, if not all. The players of the others count as external.

    Attributes:
        players: (n_games, max_players) PLAYER_STATE records.
        runners: The runner for each index into `team_spec.groups`.
    """

    def __init__(
        self,
        team_spec: TeamSpec,
        games: GameBatch,
        games_advance_together: bool = True,
        specs: Container[AgentSpec] | None = None,
    ) -> None:
        self.games, self._team_spec = games, team_spec
        self.players = np.zeros(games.pulls.shape, PLAYER_STATE)
        self.runners = {
            index: get_runner_class(spec, games_advance_together)(spec, index, candidates, games, self.players)
            for index, (spec, candidates) in enumerate(team_spec.groups.items())
            if specs is None or spec in specs
        }
        # Indexed by a runner's index. EXTERNAL is -1, which selects the last entry.
        feedback = [*(spec.feedback for spec in team_spec.groups), games.settings.feedback]
        self._feedback_levels = np.array([FEEDBACK.index(level) for level in feedback])
        self._actions = np.zeros(games.pulls.shape, np.int64)
        # The games' counters and player IDs at the latest update.
        self._change_count, self._start_ids = 0, [0] * games.n_games
        self._player_ids = np.zeros(games.pulls.shape, np.int64)
        self._changed_players = np.zeros(games.settings.max_players, np.int64)
        # For each game, the players whose agents have yet to be released or built.
        self._pending_players: dict[int, set[int]] = {}

    def update_players(self) -> None:
        """Reset the states of all players who have arrived or departed since the last call, new games included."""
        if self._change_count != self.games.change_count:
            for game_index in np.flatnonzero(self.games.change_ids > self._change_count).tolist():
                self.update_game_players(game_index)
            self._change_count = self.games.change_count

    def update_game_players(self, game_index: int) -> None:
        start_id = self.games.start_ids.item(game_index)
        is_new_game, self._start_ids[game_index] = self._start_ids[game_index] != start_id, start_id
        assignment = self._team_spec.draw_assignment(self.games, game_index)
        if count := self._reset_changed_players(assignment, game_index, is_new_game):
            self._pending_players.setdefault(game_index, set()).update(self._changed_players[:count].tolist())

    def build_agents(self, game_index: int) -> None:
        """Replace the agents of the players whose states have been reset in one game."""
        changed = sorted(self._pending_players.get(game_index, ()))
        get_owner = self.players["runner"][game_index].item
        for index, runner in self.runners.items():
            runner.replace_players(game_index, changed, [player for player in changed if get_owner(player) == index])
        self._pending_players.pop(game_index, None)

    def assign_macro_actions(self) -> None:
        """Give a macro-action to each player that has none, except the external ones."""
        self.update_players()
        for game_index in [*self._pending_players]:
            self.build_agents(game_index)
        for runner in self.runners.values():
            runner.assign_macro_actions()

    def select_actions(self) -> IntArray:
        """Return the actions for the next round, for a caller that plays the rounds itself.

        Call it at least once before each round. The result is a reused (n_games, max_players) array, whose entries
        for external players are left for the caller to set.
        """
        self.update_players()
        self._record_latest_round()
        self.assign_macro_actions()
        self._write_actions()
        return self._actions

    @cached_property
    def _reset_changed_players(self) -> BoundKernel:
        games = self.games
        return bind_arguments(
            _reset_changed_players, games.state, games.pulls, self.players, games.player_ids, self._player_ids,
            self._feedback_levels, games.settings.n_actions, self._changed_players,
            examples=(self._changed_players, 0, False),
        )  # fmt: skip

    @cached_property
    def _record_latest_round(self) -> BoundKernel:
        return bind_arguments(_record_latest_round, self.games.state, self.games.pulls, self.players)

    @cached_property
    def _write_actions(self) -> BoundKernel:
        return bind_arguments(_write_actions, self.games.state, self.players, self._actions)


@kernel
def _reset_changed_players(
    state: RecordArray,
    pulls: RecordArray,
    players: RecordArray,
    player_ids: IntArray,
    known_ids: IntArray,
    feedback_levels: IntArray,
    n_actions: int,
    changed_players: IntArray,
    assignment: IntArray,
    game_index: int,
    is_new_game: bool,
) -> int:
    """Reset the players whose ID differs from `known_ids`, list them in `changed_players`, and return their number."""
    game, count = state[game_index], 0
    for index in range(players.shape[1]):
        if is_new_game or player_ids[game_index, index] != known_ids[game_index, index]:
            known_ids[game_index, index], changed_players[count] = player_ids[game_index, index], index
            count += 1
            player, pull = players[game_index, index], pulls[game_index, index]
            player.runner = assignment[index] if pull.present else EXTERNAL
            reset_player(player, feedback_levels[player.runner], game.n_arms, n_actions)
            if not pull.present:
                # An absent player takes the idle action, and never needs a decision.
                player.clock = game.round - pull.start_round
                hold_arm(player, game.n_arms, FOREVER)
    return count


@kernel
def _record_latest_round(state: RecordArray, pulls: RecordArray, players: RecordArray) -> None:
    for game_index in range(len(state)):
        for index in range(state[game_index].n_players):
            player, pull = players[game_index, index], pulls[game_index, index]
            if player.rounds_left and pull.start_round + player.clock < state[game_index].round:
                record_round(player, pull.reward, pull.collided, pull.draw)


@kernel
def _write_actions(state: RecordArray, players: RecordArray, actions: IntArray) -> None:
    for game_index in range(len(state)):
        for index in range(state[game_index].n_players):
            player = players[game_index, index]
            if player.rounds_left:
                select_arm(player, 0)
                actions[game_index, index] = player.arm
