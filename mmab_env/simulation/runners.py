"""Runners: one interface through which every kind of agent supplies its players' macro-actions.

An agent that decides in every round supplies holds of one round.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from mmab_env.agents.agent_spec import AgentSpec, Interface
from mmab_env.agents.prior_knowledge import PlayerContext
from mmab_env.engine.base_agents import BatchPolicy, sample_actions
from mmab_env.engine.compiled_policy import hold_arm
from mmab_env.engine.player_state import PLAYER_STATE, ensure_macro_action
from mmab_env.engine.protocol_driver import ProtocolDriver
from mmab_env.game.game_batch import GameBatch
from mmab_env.game.observations import Observer
from mmab_env.jit import BoundKernel, bind_arguments, kernel
from mmab_env.simulation.agent_failure import annotate_failure
from mmab_env.simulation.hold_players import HoldPlayers
from mmab_env.support.array_types import IntArray, Observation, RecordArray
from mmab_env.support.validation import InputError, validate_action


class Runner(ABC):
    """Runs the agents of one spec in a batch of games. A `flat_index` is `game_index * max_players + player`.

    Args:
        index: The value of the field `runner` in the states of its players.
        candidates: The players that it may control in some game.
        players: (n_games, max_players) PLAYER_STATE records.
    """

    def __init__(
        self, spec: AgentSpec, index: int, candidates: list[int], games: GameBatch, players: RecordArray
    ) -> None:
        self.spec, self.index, self.candidates = spec, index, candidates
        self.games, self.players = games, players
        self.layout = spec.get_layout(games.settings)
        self.max_players = players.shape[1]
        self._waiting = np.zeros(games.n_games * len(candidates), np.int64)

    @abstractmethod
    def replace_players(self, game_index: int, ended: list[int], started: list[int]) -> None:
        """Release any of its agents among `ended`, and take control of `started`, who are at their first round."""

    @abstractmethod
    def assign_macro_actions(self) -> None:
        """Give a macro-action to each of its players that has none."""

    def finish_game(self, game_index: int) -> bool:
        """Release the game's agents, and return whether any is still in its initialization phase."""
        return False

    def find_waiting_players(self) -> IntArray:
        """Return the flat indices of its players that need a macro-action. The next call overwrites the result."""
        return self._waiting[: self._list_waiting_players()]

    @cached_property
    def _list_waiting_players(self) -> BoundKernel:
        return bind_arguments(_list_waiting_players, self.games.state, self.players, self.index, self._waiting)

    def build_agent(self, game_index: int, player: int) -> Any:
        try:
            return self.spec.build(PlayerContext(self.games, game_index, player, self.layout))
        except InputError:
            raise  # the agent does not support the game, which is not a failure
        except Exception as error:
            self.annotate_error(error, game_index * self.max_players + player)
            raise

    def annotate_error(self, error: Exception, flat_index: int) -> None:
        annotate_failure(error, self.spec, self.games, *divmod(int(flat_index), self.max_players))


class ProtocolRunner(Runner):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._drivers: list[dict[int, ProtocolDriver]] = [{} for _ in range(self.games.n_games)]

    def replace_players(self, game_index: int, ended: list[int], started: list[int]) -> None:
        # After unpickling, the view restores the identical dtype object, on which numba dispatches ten times faster.
        states, drivers = self.players[game_index].view(PLAYER_STATE), self._drivers[game_index]
        for player in ended:
            drivers.pop(player, None)
        group_size = len(started) if self.spec.centralized and started else 1
        for first in started[::group_size]:
            driver = ProtocolDriver(self.build_agent(game_index, first), states, first, group_size)
            for player in range(first, first + group_size):
                drivers[player] = driver

    def assign_macro_actions(self) -> None:
        # A compiled policy can return control at once, so a protocol may need several resumptions.
        while len(waiting := self.find_waiting_players()):
            for flat_index in waiting.tolist():
                self.resume_protocol(*divmod(flat_index, self.max_players))

    def resume_protocol(self, game_index: int, player: int) -> None:
        try:
            self._drivers[game_index][player].resume()
        except Exception as error:
            self.annotate_error(error, game_index * self.max_players + player)
            raise

    def finish_game(self, game_index: int) -> bool:
        drivers, self._drivers[game_index] = self._drivers[game_index], {}
        return any(driver.agent.in_opening for driver in drivers.values())


class ObservationRunner(Runner):
    """The base of runners whose agents read an observation in every round."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._observer = Observer(self.layout, self.games, self.candidates)
        self._actions = np.zeros_like(self._waiting)
        # The row of each candidate's observation, by flat index.
        self._rows = np.zeros(self.players.shape, np.int64)
        self._rows[:, self.candidates] = np.arange(len(self._waiting)).reshape(self.games.n_games, -1)
        self._columns = {player: column for column, player in enumerate(self.candidates)}

    def replace_players(self, game_index: int, ended: list[int], started: list[int]) -> None:
        for players, is_enabled in (ended, False), (started, True):
            for player in self._columns.keys() & players:
                self._observer.enabled[game_index, self._columns[player]] = is_enabled

    def assign_macro_actions(self) -> None:
        if count := len(waiting := self.find_waiting_players()):
            observations = self._observer.observe().reshape(-1, self._observer.shape[2])
            self._actions[:count] = self.select_actions(observations, self._rows.take(waiting), waiting)
            self._hold_for_one_round(count)

    @abstractmethod
    def select_actions(self, observations: Observation, rows: IntArray, flat_indices: IntArray) -> IntArray | list[int]:
        """Return a valid action for each of `flat_indices`, whose observations are `observations[rows]`."""

    @cached_property
    def _hold_for_one_round(self) -> BoundKernel:
        return bind_arguments(_hold_for_one_round, self.players, self._waiting, self._actions, examples=(0,))


class ActMethodRunner(ObservationRunner):
    """One agent instance for each player of each game."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._agents: dict[int, Any] = {}

    def replace_players(self, game_index: int, ended: list[int], started: list[int]) -> None:
        super().replace_players(game_index, ended, started)
        for player in ended:
            self._agents.pop(game_index * self.max_players + player, None)
        for player in started:
            self._agents[game_index * self.max_players + player] = self.build_agent(game_index, player)

    def select_actions(self, observations: Observation, rows: IntArray, flat_indices: IntArray) -> list[int]:
        actions, n_actions = [], self.games.settings.n_actions
        for row, flat_index in zip(rows.tolist(), flat_indices.tolist(), strict=True):
            try:
                # A view would give access to the other players' observations.
                action = self._agents[flat_index].act(observations[row].copy())
                if type(action) is not int or not 0 <= action < n_actions:
                    action = validate_action(f"the action of {self.spec.label}", action, n_actions)
            except Exception as error:
                self.annotate_error(error, flat_index)
                raise
            actions.append(action)
        return actions


class RoundPolicyRunner(ObservationRunner):
    """One `BatchPolicy` instance for all players. Its rows may have state, so all games must advance together."""

    @cached_property
    def _candidate_indices(self) -> IntArray:
        return (np.arange(self.games.n_games)[:, None] * self.max_players + self.candidates).ravel()

    @cached_property
    def _policy(self) -> BatchPolicy:
        return self.build_agent(0, self.candidates[0])

    def select_actions(self, observations: Observation, rows: IntArray, flat_indices: IntArray) -> IntArray:
        policy, keys = self._policy, self.games.player_seeds.take(self._candidate_indices)
        rounds = self.players["clock"].reshape(-1)[self._candidate_indices]
        try:
            return sample_actions(policy, observations, keys, rounds, rows)
        except Exception as error:
            self.annotate_error(error, flat_indices[np.searchsorted(rows, getattr(error, "row", 0))])
            raise


class HoldPolicyRunner(Runner):
    """One stateless `BatchPolicy` instance, called with the players whose hold has ended."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._hold_players = HoldPlayers(self.layout, self.games, self.players)

    @cached_property
    def _policy(self) -> BatchPolicy:
        return self.build_agent(0, self.candidates[0])

    def replace_players(self, game_index: int, ended: list[int], started: list[int]) -> None:
        """The policy has no state for a player."""

    def assign_macro_actions(self) -> None:
        if len(waiting := self.find_waiting_players()):
            policy, observations = self._policy, self._hold_players.observe(waiting)
            keys, rounds = self.games.player_seeds.take(waiting), self.players["clock"].flat[waiting]
            try:
                actions = sample_actions(policy, observations, keys, rounds)
            except Exception as error:
                self.annotate_error(error, waiting[getattr(error, "row", 0)])
                raise
            self._hold_players.start_holds(waiting, actions)


def get_runner_class(spec: AgentSpec, games_advance_together: bool) -> type[Runner]:
    return {
        Interface.PROTOCOL: ProtocolRunner,
        Interface.ROUND_POLICY: RoundPolicyRunner if games_advance_together else ActMethodRunner,
        Interface.HOLD_POLICY: HoldPolicyRunner,
        Interface.ACT_METHOD: ActMethodRunner,
    }[spec.interface]


@kernel
def _list_waiting_players(state: RecordArray, players: RecordArray, runner: int, flat_indices: IntArray) -> int:
    count = 0
    for game_index in range(len(state)):
        game, states = state[game_index], players[game_index]
        for index in range(game.n_players if game.round < game.end_round else 0):
            player = states[index]
            # The first player of a centralised agent represents all of them.
            if player.runner == runner and not ensure_macro_action(states, index) and player.group_index == 0:
                flat_indices[count] = game_index * len(states) + index
                count += 1
    return count


@kernel
def _hold_for_one_round(players: RecordArray, flat_indices: IntArray, actions: IntArray, count: int) -> None:
    flat_players = players.reshape(-1)
    for row in range(count):
        hold_arm(flat_players[flat_indices[row]], actions[row], 1)
