"""`intervene`: replays runs with forced or hidden collisions, and compares them with the unchanged runs."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmab_env.agents.team_spec import TeamLike, TeamSpec
from mmab_env.engine.player_state import Phase
from mmab_env.game.reward_kernel import pull_arms
from mmab_env.game.settings import GameKeywords
from mmab_env.jit import inline, kernel
from mmab_env.simulation.arguments import (
    SIMULATION_DEFAULTS,
    make_log_checkpoints,
    make_team_spec,
    validate_round_counts,
    validate_runs,
)
from mmab_env.simulation.batch import ProgressCallback
from mmab_env.simulation.simulate import compute_batch_size
from mmab_env.simulation.stepped_batch import SteppedBatch, select_team_actions
from mmab_env.support.array_types import BoolArray, Float32Array, FloatArray, IntArray, Record, RecordArray
from mmab_env.support.progress import open_progress
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import InputError, make_argument_error, validate_choice, validate_integer

REPLAY_COUNT = 3
MAX_CHUNK_PULLS = 10**6


@dataclass(frozen=True, eq=False, repr=False)
class Effect:
    """How a replay with altered feedback differs from the unchanged one. Each array has one row for each run.

    Attributes:
        altered_pulls: (runs, players) the pulls after which the player observed other feedback than the game's.
        changed_actions: (runs, checkpoints, players) the rounds so far in which the player's action differed.
        first_changed_round: (runs, players) the first such round, counted from 1, or 0 if there is none.
        changed_final_arms: (runs,) whether the last round's arms differed. An exchange of arms between players
            counts only with `PlayerMeans`.
        regret_change_curves: (runs, checkpoints) the team's pseudo-regret minus that of the unchanged replay.
    """

    altered_pulls: IntArray
    changed_actions: IntArray
    first_changed_round: IntArray
    changed_final_arms: BoolArray
    regret_change_curves: FloatArray

    @classmethod
    def _allocate(cls, run_count: int, checkpoint_count: int, player_count: int) -> Self:
        return cls(
            altered_pulls=np.zeros((run_count, player_count), np.int64),
            changed_actions=np.zeros((run_count, checkpoint_count, player_count), np.int64),
            first_changed_round=np.zeros((run_count, player_count), np.int64),
            changed_final_arms=np.zeros(run_count, bool),
            regret_change_curves=np.zeros((run_count, checkpoint_count)),
        )

    @property
    def regret_change(self) -> FloatArray:
        """(runs,) the change of the final regret."""
        return self.regret_change_curves[:, -1]

    def __repr__(self) -> str:
        return f"<Effect: mean regret change {self.regret_change.mean():+,.1f} over {len(self.regret_change):,} runs>"


@dataclass(frozen=True, eq=False)
class InterventionResult:
    """The value that `intervene` returns.

    Attributes:
        team: The team's label.
        runs: The run numbers.
        checkpoints: Round counts, ascending to the horizon.
        treatment: The effect of altering the selected pulls.
        control: The effect of altering instead, for each player, equally many unselected pulls that follow those.
        matched: (runs,) whether the game had enough of those pulls for the control.
    """

    team: str
    runs: IntArray
    checkpoints: IntArray
    treatment: Effect
    control: Effect
    matched: BoolArray

    @property
    def excess_regret(self) -> FloatArray:
        """(runs,) the final regret of the treatment minus that of the control, or NaN if the run is not `matched`."""
        return np.where(self.matched, self.treatment.regret_change - self.control.regret_change, np.nan)


class Selection(NamedTuple):
    """The pulls to alter. A `rounds` or `phase` of None selects all."""

    rounds: IntArray | None
    player_mask: BoolArray
    phase: Phase | None

    def compute_mask(self, start: int, phases: NDArray[np.int8]) -> BoolArray:
        """Return which pulls are selected, given the unchanged (runs, rounds, players) `phases` after round `start`."""
        round_mask = np.full(phases.shape[1], self.rounds is None)
        if self.rounds is not None:
            first, stop = np.searchsorted(self.rounds, [start, start + len(round_mask)], side="right")
            round_mask[self.rounds[first:stop] - start - 1] = True
        phase_mask = np.ones(phases.shape, bool) if self.phase is None else phases == self.phase
        return phase_mask & round_mask[:, None] & self.player_mask


@expand_keywords(SIMULATION_DEFAULTS)
def intervene(
    team: TeamLike,
    *,
    collisions: Literal["force", "hide"],
    rounds: ArrayLike | None = None,
    players: ArrayLike | None = None,
    phase: Phase | None = None,
    runs: int | range = 1,
    seed: int = 0,
    progress: ProgressCallback | bool | None = None,
    **settings: Unpack[GameKeywords],
) -> InterventionResult:
    """Replay runs of `simulate` with forced or hidden collisions, and measure how the later actions change.

    Each run is played three times, with the same draws and agent seeds: unchanged, with the selected pulls altered
    (the treatment), and with equally many pulls of the same players altered just after those (the control). Only the
    feedback is altered. Regret follows the true game, so it changes only if actions do.

    Args:
        team: As in `simulate`.
        collisions: With "force", the player observes reward 0 and, if it senses, a collision. With "hide", a player
            who collides observes the arm's draw as its reward, and no collision. The idle action is never altered.
        rounds: The rounds to select, counted from 1. All by default.
        players: The indices of the players to select. All by default.
        phase: Select a pull only if its player is in this `Phase` in that round of the unchanged run.
        runs: As in `simulate`.
        seed: As in `simulate`.
        progress: As in `simulate`.
        settings: As in `simulate`.

    Returns:
        The effects of the treatment and the control on each run.

    Raises:
        InputError: If no pull is selected, or if the seed does not determine the team's actions.

    Example:
        >>> game = {"means": [1.0, 0.5], "n_players": 1, "horizon": 100}
        >>> effect = intervene("oracle", collisions="force", rounds=[5, 6], **game).treatment
        >>> effect.altered_pulls.tolist(), effect.changed_actions[:, -1].tolist()
        ([[2]], [[0]])
    """
    team_spec = make_team_spec(team, settings)
    game, seed = team_spec.settings, validate_integer("seed", seed)
    force = validate_choice("collisions", collisions, ("force", "hide")) == "force"
    if not (phase is None or isinstance(phase, Phase)):
        raise make_argument_error("phase", "a Phase such as Phase.COMMUNICATE, or None", phase)
    selected_rounds = None if rounds is None else validate_round_counts("rounds", rounds, game.horizon)
    if selected_rounds is not None and not len(selected_rounds):
        raise make_argument_error("rounds", "a list of at least one round", rounds)
    selection = Selection(selected_rounds, _make_player_mask(players, game.max_players), phase)
    checkpoints = make_log_checkpoints(game.horizon)
    run_numbers = validate_runs(runs, 2 * (len(checkpoints) + 2) * (game.max_players + 1))
    treatment, control = (Effect._allocate(len(run_numbers), len(checkpoints), game.max_players) for _ in range(2))
    matched = np.zeros(len(run_numbers), bool)
    result = InterventionResult(team_spec.label, run_numbers, checkpoints, treatment, control, matched)
    batch_size, selected_count = compute_batch_size(game), 0
    with open_progress(progress, len(run_numbers), team_spec.label) as report_progress:
        for row in range(0, len(run_numbers), batch_size):
            rows = slice(row, row + batch_size)
            selected_count += _fill_rows(result, rows, team_spec, seed, force, selection, report_progress)
    if phase is not None and not selected_count:
        raise InputError(
            f"phase=Phase.{phase.name} selects no pull of {team_spec.label} among the given rounds and players; "
            "omit it for an agent that does not label its phases"
        )
    return result


def _make_player_mask(players: ArrayLike | None, max_players: int) -> BoolArray:
    indices = np.arange(max_players) if players is None else np.asarray(players)
    is_integer_list = indices.ndim == 1 and indices.size and indices.dtype.kind in "iu"
    if not (is_integer_list and 0 <= indices.min() <= indices.max() < max_players):
        raise make_argument_error("players", f"a non-empty list of integers from 0 to {max_players - 1}", players)
    return np.isin(np.arange(max_players), indices)


def _fill_rows(
    result: InterventionResult,
    rows: slice,
    team_spec: TeamSpec,
    seed: int,
    force: bool,
    selection: Selection,
    progress: ProgressCallback,
) -> int:
    """Play the three replays of `rows` side by side, one chunk at a time. Return the number of selected pulls."""
    unchanged, treatment, control = (
        ReplayBatch(team_spec, seed, result.runs[rows], force, progress) for _ in range(REPLAY_COUNT)
    )
    run_count, player_count = unchanged.games.pulls.shape
    chunk_rounds, start, selected_count = max(MAX_CHUNK_PULLS // (run_count * player_count), 1), 0, 0
    for checkpoint_index, checkpoint in enumerate(result.checkpoints.tolist()):
        while start < checkpoint:
            no_pulls = np.zeros((run_count, min(chunk_rounds, checkpoint - start), player_count), bool)
            reference = unchanged.play_chunk(eligible=no_pulls, due=no_pulls)
            selected = selection.compute_mask(start, reference.phases)
            treated = treatment.play_chunk(eligible=selected, due=selected)
            controlled = control.play_chunk(eligible=~selected, due=selected)
            for effect, chunk in ((result.treatment, treated), (result.control, controlled)):
                _compare_chunks(effect, rows, checkpoint_index, start, chunk, reference, team_spec)
            start += no_pulls.shape[1]
            selected_count += int(np.count_nonzero(selected))
    for effect in (result.treatment, result.control):
        effect.changed_actions[rows] = effect.changed_actions[rows].cumsum(axis=1)
    result.matched[rows] = ~control.pending_counts.any(axis=1)
    return selected_count


class ReplayChunk(NamedTuple):
    """Consecutive rounds of one replay. Arrays are (runs, rounds, players)."""

    actions: IntArray
    phases: NDArray[np.int8]
    altered: BoolArray
    regret: FloatArray  # (runs,) the total after the last round


def _compare_chunks(
    effect: Effect,
    rows: slice,
    checkpoint_index: int,
    start: int,
    chunk: ReplayChunk,
    reference: ReplayChunk,
    team_spec: TeamSpec,
) -> None:
    """Add the differences in the rounds after `start` to `effect`. `changed_actions` is not yet cumulative."""
    changed = chunk.actions != reference.actions
    for row in np.flatnonzero(changed.any(axis=(1, 2)) & ~effect.altered_pulls[rows].any(axis=1)):
        step = changed[row].any(axis=1).argmax()
        if not chunk.altered[row, :step].any():
            raise InputError(
                f"two replays of {team_spec.label} differ in round {start + step + 1}, before any feedback was "
                "altered; an agent must draw only from its seed, and keep no state between games"
            )
    counts, first_rounds = changed.sum(axis=1), effect.first_changed_round[rows]
    np.copyto(first_rounds, start + changed.argmax(axis=1) + 1, where=(first_rounds == 0) & (counts > 0))
    effect.altered_pulls[rows] += chunk.altered.sum(axis=1)
    effect.changed_actions[rows, checkpoint_index] += counts
    last_arms = np.array([chunk.actions[:, -1], reference.actions[:, -1]])
    if not team_spec.settings.has_player_means:
        last_arms.sort()
    effect.changed_final_arms[rows] = (last_arms[0] != last_arms[1]).any(axis=1)
    effect.regret_change_curves[rows, checkpoint_index] = chunk.regret - reference.regret


class ReplayBatch(SteppedBatch):
    def __init__(self, team_spec: TeamSpec, seed: int, runs: IntArray, force: bool, progress: ProgressCallback) -> None:
        super().__init__(team_spec, seed, runs)
        self._force, self._progress = force, lambda run_count: progress(run_count / REPLAY_COUNT)
        self.pending_counts = np.zeros(self.games.pulls.shape, np.int64)
        self._rewards = np.zeros(team_spec.settings.max_players, np.float32)

    def play_chunk(self, eligible: BoolArray, due: BoolArray) -> ReplayChunk:
        """Each `due` pull adds to its player's `pending_counts`, which the next `eligible` pulls use up."""
        actions, phases, altered = (np.zeros(due.shape, dtype) for dtype in (np.int64, np.int8, bool))
        inputs = self._force, eligible, due, self.pending_counts, self._rewards
        self.play_rounds(due.shape[1], _replay_rounds, (*inputs, actions, phases, altered), self._progress)
        return ReplayChunk(actions, phases, altered, self.games.state["regret"].copy())


@kernel
def _replay_rounds(
    state: RecordArray,
    arms: RecordArray,
    pulls: RecordArray,
    players: RecordArray,
    force: bool,
    eligible: BoolArray,
    due: BoolArray,
    pending_counts: IntArray,
    rewards: Float32Array,
    actions: IntArray,
    phases: NDArray[np.int8],
    altered: BoolArray,
    start: int,
    stop: int,
) -> bool:
    """The loop of `play_rounds` that fills `actions`, `phases` and `altered`, whose first round follows `start`."""
    is_waiting = False
    for row in range(len(state)):
        game = state[row]
        for step in range(game.round - start, stop - start):
            if not select_team_actions(game, pulls[row], players[row], actions[row, step]):
                is_waiting = True
                break
            pull_arms(game, arms[row], pulls[row], actions[row, step], 1, rewards)
            for index in range(game.n_players):
                player, pull = players[row, index], pulls[row, index]
                phases[row, step, index] = player.phase
                if not pull.present:
                    continue
                pending_counts[row, index] += due[row, step, index]
                if pending_counts[row, index] and eligible[row, step, index]:
                    pending_counts[row, index] -= 1
                    if pull.arm < player.n_arms:
                        altered[row, step, index] = _alter_feedback(pull, player.feedback_level > 0, force)
    return is_waiting


@inline
def _alter_feedback(pull: Record, senses_collisions: bool, force: bool) -> bool:
    """Force or hide a collision in `pull`, and return whether its player observes a difference."""
    reward, collided = pull.reward, pull.collided
    pull.reward, pull.collided = 0 if force else pull.draw, force
    return bool(pull.reward != reward or (senses_collisions and pull.collided != collided))
