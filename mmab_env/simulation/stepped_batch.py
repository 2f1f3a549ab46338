"""Plays runs round by round in compiled code, for callers that need to see or alter every round."""

from typing import Any

from mmab_env.agents.agent_spec import Interface
from mmab_env.agents.team_spec import TeamSpec
from mmab_env.engine.player_state import ensure_macro_action, record_round, select_arm
from mmab_env.game.game_batch import GameBatch
from mmab_env.jit import bind_arguments, inline
from mmab_env.simulation.batch import ITERATIONS_PER_PROGRESS_REPORT, ProgressCallback
from mmab_env.simulation.team import Team
from mmab_env.support.array_types import IntArray, Record, RecordArray


class SteppedBatch:
    """Runs that a kernel plays round by round, and that can be suspended after any round."""

    def __init__(self, team_spec: TeamSpec, seed: int, runs: IntArray) -> None:
        self.games = GameBatch(team_spec.settings, len(runs))
        self.games.set_seed(seed)
        self.games.start_runs(runs)
        self._team = Team(team_spec, self.games)
        self._team.update_players()
        # A round policy may keep state for each row, so a game must not be suspended while others still call it.
        # Only a game from which it is absent for some rounds could get ahead.
        has_round_policy = any(spec.interface is Interface.ROUND_POLICY for spec in team_spec.groups)
        self._needs_lockstep = has_round_policy and team_spec.settings.schedule is not None

    def play_rounds(self, round_count: int, loop: Any, arguments: tuple[Any, ...], progress: ProgressCallback) -> None:
        """Play `round_count` rounds of each game, by alternating between the agents and the kernel `loop`.

        `loop` receives the game records, the player states, `arguments`, and the round counts `start` and `stop`. It
        advances each game toward `stop` while `select_team_actions` succeeds, and returns whether that failed in any.
        """
        games, team, rounds = self.games, self._team, self.games.state["round"]
        start, reported_rounds, iteration = rounds.item(0), int(rounds.sum()), 0
        end = start + round_count
        advance = bind_arguments(
            loop, games.state, games.arms, games.pulls, team.players, *arguments, start, examples=(end,)
        )
        for stop in range(start + 1 if self._needs_lockstep else end, end + 1):
            is_waiting = True
            while is_waiting:
                is_waiting = advance(stop)
                games.apply_events()
                team.update_players()
                if is_waiting:
                    team.assign_macro_actions()
                iteration += 1
                if iteration % ITERATIONS_PER_PROGRESS_REPORT == 0 or (stop == end and not is_waiting):
                    previous_rounds, reported_rounds = reported_rounds, int(rounds.sum())
                    progress((reported_rounds - previous_rounds) / games.settings.horizon)


@inline
def select_team_actions(game: Record, pulls: RecordArray, players: RecordArray, actions: IntArray) -> bool:
    """Fill `actions`, or return False if Python must first apply an event or supply a macro-action.

    This is `Team.select_actions` for one game. The players read the latest round's feedback from `pulls` here.
    """
    for index in range(game.n_players):
        player, pull = players[index], pulls[index]
        if pull.start_round + player.clock < game.round:
            record_round(player, pull.reward, pull.collided, pull.draw)
    if game.round == game.next_event_round:
        return False
    for index in range(game.n_players):
        if not ensure_macro_action(players, index):
            return False
    for index in range(game.n_players):
        select_arm(players[index], 0)
        actions[index] = players[index].arm
    return True
