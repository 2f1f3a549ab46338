"""The core under every environment: games, seeds, partners, observations and rewards.

The adapters for PettingZoo, Gymnasium and SB3 only convert its arrays to their API.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from mmab_env.agents.team_spec import TeamLike, TeamSpec, expand_team
from mmab_env.envs.rewards import REWARD_STATE, REWARD_TYPES
from mmab_env.envs.spaces import make_observation_space
from mmab_env.game.game_batch import SPLITS, GameBatch, Split
from mmab_env.game.observations import Layout
from mmab_env.game.settings import SETTING_NAMES, Settings
from mmab_env.support.array_types import BoolArray, Float32Array, IntArray, Observation
from mmab_env.support.validation import MAX_RUN, InputError, make_argument_error, validate_choice, validate_integer

LEARNER = "learner"
# Constructor arguments besides the settings, which `reset` and assignments must not silently ignore.
ENV_OPTION_NAMES = (
    "team",
    "partners",
    "reward",
    "action",
    "privileged",
    "split",
    "regret_info",
    "stagger",
    "autoreset",
    "autoreset_mode",
    "max_cycles",
)

Seeds = int | Sequence[int | None] | None


class EnvCore(ABC):
    """`n_games` games in which the caller controls the learners and agents control the other players.

    Observations, actions and rewards are indexed by game and then by column.

    Args:
        team: LEARNER or an agent, for all players or for each.
        split: The family of games. With None, `default_split` applies unless `reset` is given a run number.

    Attributes:
        learners: The players that the caller controls.
        column_count: The length of the second axis.
        player_counts: If set, the J of each game index, instead of a draw for each game.
        follows_one_player: Whether an episode lasts from the arrival of the first learner to its departure.
    """

    action: ClassVar[str]
    column_count: int
    privileged_features: tuple[str, ...] = ()
    follows_one_player = False

    def __init__(
        self, settings: Settings, n_games: int, team: TeamLike, reward: str, split: Split | None, default_split: Split
    ) -> None:
        self.games = GameBatch(settings, n_games)
        self.layout = Layout.from_settings(settings)
        self.reward_type = REWARD_TYPES.index(validate_choice("reward", reward, REWARD_TYPES))
        entries = expand_team(team, settings.max_players)
        self.team_spec = TeamSpec([None if _is_learner(entry) else entry for entry in entries], settings)
        self.learners = [player for player, entry in enumerate(self.team_spec.entries) if entry is None]
        min_players = settings.player_counts[0]
        if not self.learners or self.learners[0] >= min_players:
            raise make_argument_error("team", f"a list with a {LEARNER!r} among its first {min_players} entries", team)
        self.player_counts: IntArray | None = None
        self.reward_state = np.zeros(self.games.n_games, REWARD_STATE)
        self._fixed_split = None if split is None else validate_choice("split", split, SPLITS)
        self._default_split = default_split
        self._seeds: Seeds = None
        self._splits = np.full(self.games.n_games, default_split, object)
        self._run_stride = self.games.n_games
        self._regret_sum, self._finished_count = 0.0, 0

    @abstractmethod
    def observe(self) -> Observation:
        """Return a new array of shape (n_games, column_count, size)."""

    @abstractmethod
    def step(self, actions: ArrayLike) -> Float32Array:
        """Advance the unfinished games, and return the rewards. Invalid actions change nothing."""

    @property
    @abstractmethod
    def mask(self) -> BoolArray:
        """(n_games, column_count) which columns have a player."""

    @abstractmethod
    def skip_rounds_without_learners(self, game_indices: IntArray) -> None:
        """Play each of these games until a learner is present, or to its end."""

    def make_observation_space(self) -> spaces.Space[Any]:
        return make_observation_space(self.layout, self.action, self.privileged_features)

    def make_action_space(self) -> spaces.Space[Any]:
        return spaces.Discrete(self.games.settings.n_actions)

    def reset(self, seed: Seeds, options: Mapping[str, Any] | None) -> None:
        """Start the next runs. A seed returns to run 0, and `options["run"]` to that run.

        With one seed, game i plays the runs i, i + n_games, and so on. With a list, it plays all runs of `seed[i]`.
        `options["reset_mask"]` selects the games to reset.
        """
        games = self.games
        first_run, indices = _validate_options(options or {}, games.n_games)
        if len(indices) < games.n_games and not games.start_count:
            raise InputError("the first reset must start all games, so options['reset_mask'] must be all True")
        seeds = self._seeds if seed is None else _validate_seeds(seed, games.n_games)
        split = self._fixed_split or (self._default_split if first_run is None else "evaluation")
        continues_runs = seed is None and first_run is None and seeds is not None
        # Without a seed every reset draws entropy, so that copies of the environment play different games.
        replays_entropy = seeds is None and first_run is not None and games.start_count
        if not (replays_entropy or (continues_runs and (self._splits[indices] == split).all())):
            if isinstance(seeds, list):
                for game_index in indices:
                    games.set_seed(seeds[game_index], split, game_index)
            else:
                games.set_seed(seeds, split, indices)  # type: ignore[arg-type]
        self._seeds, self._splits[indices] = seeds, split
        self._run_stride = 1 if isinstance(seeds, list) else games.n_games
        if continues_runs:
            self.restart_games(indices)
        else:
            self._start_runs((first_run or 0) + indices * (self._run_stride > 1), indices)

    def restart_games(self, game_indices: IntArray) -> None:
        """Start the next run at each of `game_indices`."""
        self._start_runs(self.games.runs[game_indices] + self._run_stride, game_indices)

    def _start_runs(self, runs: IntArray, game_indices: IntArray) -> None:
        n_players = None if self.player_counts is None else self.player_counts[game_indices]
        self.games.start_runs(runs, game_indices, n_players)
        self.reward_state[game_indices] = 0
        self._initialize_games(game_indices)
        if self.follows_one_player and self.games.settings.schedule:
            self.skip_rounds_without_learners(game_indices)
            state, stop_rounds = self.games.state, self.games.pulls["stop_round"][game_indices, self.learners[0]]
            state["end_round"][game_indices] = np.minimum(state["horizon"][game_indices], stop_rounds)

    def _initialize_games(self, game_indices: IntArray) -> None:  # noqa: B027
        """Prepare games that have just started."""

    def _exclude_skipped_rounds_from_rewards(self, game_indices: IntArray) -> None:
        for name in "round", "regret":
            self.reward_state[name][game_indices] = self.games.state[name][game_indices]

    def set_horizon(self, horizon: float | range) -> None:
        """Change the horizon of the games that start from now on."""
        settings = replace(self.games.settings, horizon=horizon)  # type: ignore[arg-type]
        for spec in self.team_spec.groups:
            if spec.is_batch_policy and "horizon" in spec.tunable:
                raise InputError(f"horizon cannot change to {horizon}, since {spec.label} is built for one horizon")
        self.games.settings = settings

    def require_started(self) -> None:
        if not self.games.start_count:
            raise InputError("call reset() first")

    def require_running(self) -> None:
        self.require_started()
        if self.games.finished.all():
            raise InputError(
                f"step() after the last round (horizon={self.games.state['horizon'][0]}); call reset() first"
            )

    def get_end_flags(self, finished: BoolArray) -> tuple[BoolArray, BoolArray]:
        """Return terminations and truncations. An end that the players can foresee is part of the task."""
        unset, state = np.zeros(len(finished), bool), self.games.state
        if not self.games.settings.reveal_horizon:
            return unset, finished
        if self.follows_one_player and self.games.settings.schedule:
            departed = finished & (state["end_round"] < state["horizon"])
            return finished & ~departed, departed
        return finished, unset

    def record_final_regret(self, finished: BoolArray | IntArray) -> None:
        regret = self.games.state["regret"][finished]
        self._regret_sum += float(regret.sum())
        self._finished_count += len(regret)

    def pop_regret_totals(self) -> tuple[float, int]:
        """Return the sum of the final regrets recorded since the last call, and their number."""
        totals, self._regret_sum, self._finished_count = (self._regret_sum, self._finished_count), 0.0, 0
        return totals

    def get_state(self) -> Float32Array:
        """Return (n_games, state_size): the means, then each player's presence, collision flag and observation.

        For a player that has no observation in every round, its last arm, one-hot, replaces the observation.
        """
        games, present, actions = self.games, self.games.present, np.arange(self.layout.n_arms + 1)
        observations = dict(zip(self._observed_players, self.observe().swapaxes(0, 1), strict=False))
        blocks = [games.current_means.reshape(games.n_games, -1)]
        for player in range(games.settings.max_players):
            pulls = games.pulls[:, player, None]
            view = observations[player] if player in observations else (pulls["arm"] == actions) & present[:, [player]]
            blocks += [present[:, [player]], pulls["collided"], view]
        return np.concatenate(blocks, axis=1, dtype=np.float32)

    @property
    def state_size(self) -> int:
        n_arms, observed_count = self.layout.n_arms, len(self._observed_players)
        per_player_size = self.games.settings.max_players * (n_arms + 3)
        return (
            n_arms * self.games.settings.table_shape[1]
            + per_player_size
            + observed_count * (self.layout.size - n_arms - 1)
        )

    @property
    def _observed_players(self) -> list[int]:
        return self.learners if self.action == "round" else []


def _is_learner(entry: Any) -> bool:
    return isinstance(entry, str) and entry == LEARNER


def _validate_options(options: Mapping[str, Any], n_games: int) -> tuple[int | None, IntArray]:
    """Return the first run, if given, and the games to reset. PettingZoo's tests require unknown keys to pass."""
    if misplaced := [name for name in (*SETTING_NAMES, *ENV_OPTION_NAMES, "seed") if name in options]:
        raise InputError(f"options cannot set {', '.join(misplaced)}; reset reads only 'run' and 'reset_mask'")
    run, mask = options.get("run"), np.asarray(options.get("reset_mask", np.ones(n_games, bool)))
    if mask.shape != (n_games,) or mask.dtype != bool:
        raise make_argument_error("options['reset_mask']", f"a boolean array of shape ({n_games},)", mask)
    return None if run is None else validate_integer("options['run']", run, 0, MAX_RUN), np.flatnonzero(mask)


def _validate_seeds(seed: Any, n_games: int) -> Seeds:
    if not isinstance(seed, list | tuple | range | np.ndarray):
        return validate_integer("seed", seed)
    if len(seed) != n_games:
        raise make_argument_error("seed", f"an integer or a list of {n_games}", seed)
    return [None if value is None else validate_integer("seed", value) for value in seed]
