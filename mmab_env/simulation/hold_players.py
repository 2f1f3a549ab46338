"""The observations and holds of players who take hold actions, for both environments and `simulate`."""

import numpy as np

from mmab_env.engine.hold_rule import start_hold, write_hold_observation
from mmab_env.game.game_batch import GameBatch
from mmab_env.game.observations import KernelLayout, Layout, allocate_arm_statistics, pack_layout
from mmab_env.game.reward_kernel import sample_single_round
from mmab_env.jit import kernel
from mmab_env.support.array_types import IntArray, Observation, RecordArray


class HoldPlayers:
    """A `flat_index` is `game_index * max_players + player`.

    Attributes:
        statistics: (n_games, max_players, n_arms) ARM_STATISTICS records, up to each player's latest decision.
    """

    def __init__(self, layout: Layout, games: GameBatch, players: RecordArray) -> None:
        self._layout, self._games, self._players = layout, games, players
        self.statistics = allocate_arm_statistics(games.n_games, games.settings.max_players, layout.n_arms)

    def observe(self, flat_indices: IntArray) -> Observation:
        """Return the observations of players whose hold has ended, of shape (len(flat_indices), layout.size)."""
        games, observations = self._games, np.zeros((len(flat_indices), self._layout.size), np.float32)
        arrays = games.state, games.arms, games.pulls, self._players, self.statistics
        _write_observations(*arrays, pack_layout(self._layout), flat_indices, observations)
        return observations

    def start_holds(self, flat_indices: IntArray, actions: IntArray) -> None:
        """Start the holds of players who have been observed, with valid `actions`."""
        _start_holds(self._players, self.statistics, flat_indices, actions)


@kernel
def _write_observations(
    state: RecordArray,
    arms: RecordArray,
    pulls: RecordArray,
    players: RecordArray,
    statistics: RecordArray,
    layout: KernelLayout,
    flat_indices: IntArray,
    observations: Observation,
) -> None:
    for row in range(len(flat_indices)):
        game_index, index = divmod(flat_indices[row], players.shape[1])
        game, player = state[game_index], players[game_index, index]
        _, draw = sample_single_round(pulls[game_index, index], arms[game_index], game.round - 1)
        write_hold_observation(observations[row], layout, player, statistics[game_index, index], draw, game.horizon)


@kernel
def _start_holds(players: RecordArray, statistics: RecordArray, flat_indices: IntArray, actions: IntArray) -> None:
    for row in range(len(flat_indices)):
        game_index, index = divmod(flat_indices[row], players.shape[1])
        start_hold(players[game_index, index], statistics[game_index, index], actions[row])
