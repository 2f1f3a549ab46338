"""Runs a protocol's generator: writes each macro-action into the player's state, and sends back its outcome."""

from typing import Any

import numpy as np

from mmab_env.engine.compiled_policy import CompiledPolicy, stop_on_score
from mmab_env.engine.macro_actions import NEVER, MacroAction, Stop, validate_rounds
from mmab_env.engine.outcome import Outcome
from mmab_env.engine.player_state import (
    HOLD,
    INVALID_ACTION,
    SCRIPT,
    TABLE_ENTRY,
    Phase,
    begin_macro_action,
    get_required_feedback_level,
    initialize_players,
    skip_finished_entries,
)
from mmab_env.game.settings import FEEDBACK
from mmab_env.jit import kernel
from mmab_env.support.array_types import IntArray, RecordArray
from mmab_env.support.validation import InputError, make_argument_error, validate_integer

# Python handles a table as plain integers, which NumPy indexes much faster than records.
COLUMN_COUNT = len(TABLE_ENTRY.names or ())
ARM_COLUMN, LENGTH_COLUMN, UNSCORED_COLUMN, FIRST_TOTAL_COLUMN = range(4)
EMPTY_TABLE = np.zeros((0, COLUMN_COUNT), np.int64)
MAX_EMPTY_MACRO_ACTIONS = 100_000


class ProtocolDriver:
    """Connects one protocol to `group_size` adjacent records of `players`, from `index` on."""

    def __init__(self, agent: Any, players: RecordArray, index: int, group_size: int = 1) -> None:
        self.agent = agent
        self._name = type(agent).__name__
        self._players, self._index, self._group_size = players, index, group_size
        self._feedback_level = FEEDBACK.index(agent.feedback)
        self._n_actions = agent.n_arms + agent.allow_idle
        self._generator = agent.play()
        if not hasattr(self._generator, "send"):
            raise make_argument_error(f"{self._name}.play()", "a generator of macro-actions", self._generator)
        self._action: MacroAction | None = None
        self._start_round = 0
        # The player's record holds the addresses of these arrays.
        self._table = EMPTY_TABLE
        self._state: Any = None
        self._arm_state: Any = None
        initialize_players(players, index, group_size, agent.key, self._feedback_level, agent.n_arms, self._n_actions)

    def __reduce__(self) -> Any:
        raise TypeError(f"cannot copy or pickle {self._name} in the middle of a game; do it before the first round")

    def resume(self) -> None:
        """Send the protocol the outcome of its macro-action, and start its next one."""
        for _ in range(MAX_EMPTY_MACRO_ACTIONS):
            outcome = None if self._action is None else self._make_outcome(self._action)
            try:
                self._action = action = self._generator.send(outcome)
            except StopIteration:
                raise InputError(f"{self._name}.play ended before the game did; finish with stay(arm)") from None
            try:
                self._start_action(action)
            except InputError as error:
                self._raise_at_yield(error)
            if action.rounds:
                return
        message = f"{self._name}.play yielded {MAX_EMPTY_MACRO_ACTIONS:,} consecutive macro-actions of 0 rounds"
        self._raise_at_yield(InputError(message))

    def _raise_at_yield(self, error: InputError) -> None:
        """Raise `error` inside the generator, so that its traceback shows the `yield` that caused it."""
        self._generator.throw(error)
        raise error

    def _make_outcome(self, action: MacroAction) -> Outcome:
        clock, arm, stopped, reward, collisions, draws, has_error = _read_totals(self._players, self._index)
        rounds = clock - self._start_round
        self.agent.round = self._start_round = clock
        if action.policy is None:
            is_hold = action.kind == HOLD
            totals = [(rounds, reward, collisions, draws)] if is_hold else self._table[:, FIRST_TOTAL_COLUMN:]
            return Outcome(rounds, arm, stopped, reward, totals, self._feedback_level)
        if has_error:
            self._raise_at_yield(self._make_policy_error(action.policy))
        counts = self._table[:-1, FIRST_TOTAL_COLUMN:]
        outcome = Outcome(rounds, arm, rounds < action.rounds, int(counts[:, 1].sum()), counts, self._feedback_level)
        outcome.state = self._state.view(action.policy.state_dtype)[0]
        outcome.notes = self._arm_state.view(action.policy.arm_state_dtype)
        return outcome

    def _make_policy_error(self, policy: CompiledPolicy) -> InputError:
        group = self._players[self._index : self._index + self._group_size]
        player, name = group[group["policy_error"].argmax()], f"the compiled policy {policy.function.__name__}"
        if player["policy_error"] != INVALID_ACTION:
            return self._make_feedback_error(f"the termination condition of {name}", player["on_draws"])
        arms = player["arm"] if player["kind"] == HOLD else self._table[: player["n_entries"], ARM_COLUMN].tolist()
        return InputError(
            f"{name} selected arm={arms}, rounds={player['played']}; "
            f"expected 0 <= arm < {self._n_actions} and rounds >= 1, or a call of hand_back"
        )

    def _make_feedback_error(self, subject: str, on_draws: bool) -> InputError:
        required = "full" if on_draws else "collision"
        return InputError(
            f"for {subject}, {self._name} must declare feedback = {required!r}, not {self.agent.feedback!r}"
        )

    def _start_action(self, action: MacroAction) -> None:
        if not isinstance(action, MacroAction):
            allowed = "a macro-action such as hold(arm, rounds)"
            hint = " (use `yield from` for a generator)" if hasattr(action, "send") else ""
            raise make_argument_error(f"the value that {self._name}.play yields", allowed + hint, action)
        if type(action.phase) is not Phase:
            raise make_argument_error("phase", "a Phase such as Phase.EXPLORE", action.phase)
        if action.policy is not None:
            self._start_policy(action, action.policy)
            return
        if self._group_size > 1:
            raise InputError(f"{self._name} is centralised, so it may yield only follow(...)")
        if action.kind == HOLD and action.until.arms is None:
            self._table, arm = EMPTY_TABLE, action.arms
            if not 0 <= arm < self._n_actions:
                self._validate_arm(arm)
        else:
            self._table, arm = self._make_table(action), 0
        phase = int(action.phase)
        invalid_row = _assign_action(self._players, self._index, action.kind, arm, action.rounds, phase, self._table)
        if invalid_row >= 0:
            self._validate_arm(self._table[invalid_row, ARM_COLUMN])
        if action.until is not NEVER:
            self._set_termination(action.until)

    def _validate_arm(self, arm: int) -> None:
        validate_integer(f"the arm that {self._name} pulls", arm, 0, self._n_actions - 1)

    def _make_table(self, action: MacroAction) -> IntArray:
        table = np.zeros((1 if action.kind == HOLD else len(action.arms), COLUMN_COUNT), np.int64)
        if action.rounds and not len(table):
            raise InputError(
                f"{self._name} yielded a macro-action of {action.rounds} rounds with an empty list of arms"
            )
        table[:, ARM_COLUMN] = action.arms
        table[:, LENGTH_COLUMN] = action.lengths
        if action.until.arms is not None:
            scored_arms = set(np.asarray(action.until.arms).tolist())  # faster than np.isin on short lists
            table[:, UNSCORED_COLUMN] = [arm not in scored_arms for arm in table[:, ARM_COLUMN].tolist()]
        return table

    def _set_termination(self, stop: Stop) -> None:
        flag, on_draws = int(stop.flag), bool(stop.on_draws)
        if self._feedback_level < get_required_feedback_level(on_draws, flag):
            raise self._make_feedback_error("this termination condition", on_draws)
        if not stop.low < 0 < stop.high or stop.gain * 0 != 0 or stop.loss * 0 != 0:
            raise InputError(f"until must have low < 0 < high and a finite gain and loss, not {stop}")
        score = float(stop.gain), float(stop.loss), float(stop.low), float(stop.high)
        timeout = validate_rounds(stop.silence, "Stop.silence")
        _assign_termination(self._players, self._index, *score, timeout, flag, on_draws)

    def _start_policy(self, action: MacroAction, policy: CompiledPolicy) -> None:
        assert action.state is not None
        self._table = np.zeros((self.agent.n_arms + 1, COLUMN_COUNT), np.int64)
        self._state = action.state.copy()
        self._arm_state = np.zeros(self.agent.n_arms * policy.arm_state_dtype.itemsize, np.uint8)
        if action.arm_state is not None:
            self._arm_state.view(policy.arm_state_dtype)[:] = action.arm_state
        memory = self._table, self._state, self._arm_state
        _assign_policy(self._players, self._index, policy.compiled.address, action.rounds, int(action.phase), *memory)


@kernel
def _assign_action(
    players: RecordArray, index: int, kind: int, arm: int, rounds: int, phase: int, table: IntArray
) -> int:
    """Start a macro-action and return -1, or return the row of `table` that has an invalid arm."""
    player = players[index]
    for row in range(len(table)):
        if not 0 <= table[row, ARM_COLUMN] < player.n_actions:
            return row
    begin_macro_action(player, kind, arm, rounds)
    player.phase, player.n_entries, player.table_length = phase, len(table), len(table)
    player.policy_address = player.next_entry = player.selected_entry = player.table_address = 0
    if len(table):
        player.table_address = table.ctypes.data
        player.arm, player.entry_rounds_left = table[0, ARM_COLUMN], table[0, LENGTH_COLUMN]
        if kind == SCRIPT and rounds:
            skip_finished_entries(player)
    return -1


@kernel
def _assign_termination(
    players: RecordArray,
    index: int,
    gain: float,
    loss: float,
    low: float,
    high: float,
    zero_run_timeout: int,
    stop_flag: int,
    on_draws: bool,
) -> None:
    player = players[index]
    if gain or loss:
        stop_on_score(player, gain, loss, low, high, on_draws)
    player.zero_run_timeout, player.stop_flag = zero_run_timeout, stop_flag


@kernel
def _assign_policy(
    players: RecordArray, index: int, address: int, rounds: int, phase: int, table: IntArray, state: Any, arm_state: Any
) -> None:
    for group_index in range(players[index].group_size):
        player = players[index + group_index]
        begin_macro_action(player, HOLD, player.arm, 0)
        player.policy_address, player.policy_end_round, player.phase = address, player.clock + rounds, phase
        player.table_address, player.table_length = table.ctypes.data, len(table)
        player.state_address, player.arm_state_address = state.ctypes.data, arm_state.ctypes.data
        player.arm_state_size = len(arm_state) // player.n_arms


@kernel
def _read_totals(players: RecordArray, index: int) -> tuple[int, int, bool, int, int, int, bool]:
    player, has_error = players[index], False
    for group_index in range(player.group_size):
        has_error |= players[index + group_index].policy_error != 0
    return player.clock, player.arm, player.stopped, player.rewards, player.collisions, player.draws, has_error
