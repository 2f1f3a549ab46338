"""The codes of `mmab_env.channel` as agents of the communication environment, and their measurement in it."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.channel import OneWayCode, Turn, TwoWayCode
from mmab_env.channel.codes.exchange import Talk, find_two_best_arms
from mmab_env.channel.link import compute_error_interval
from mmab_env.envs.communication_core import COMMUNICATION_DEFAULTS, PLAYER_COUNT, CommunicationLayout
from mmab_env.envs.communication_env import communication_vector_env
from mmab_env.support.array_types import IntArray, Observation
from mmab_env.support.validation import InputError, make_argument_error, validate_integer, validate_means, validate_real

KEY_LIMIT = 1 << 62
# The entries of one player's observations in a batch of `evaluate_code`, few enough to stay in the CPU's cache.
BATCH_ENTRIES = 2**18


class CodeAgent:
    """One player of the communication environment that follows a code. It reads only that player's observations.

    A code that is shorter than the environment's `length` stays on its last arm for the remaining rounds.

    Args:
        code: A `TwoWayCode`, or for a one-way environment also a `OneWayCode`.
        layout: The environment's `layout`.
        means: The means from which a `OneWayCode` takes its arms: the best for the receiver, and the second best.
        seed: Fixes the key of each exchange, which selects a random code's codebooks. Both players need the same seed.

    Example:
        >>> from mmab_env import channel, communication_env
        >>> env = communication_env(means=[1.0, 1.0], length=8)
        >>> code = channel.two_way_code("repetition", 4, [1.0, 1.0])
        >>> agents = {name: CodeAgent(code, env.layout) for name in env.possible_agents}
        >>> observations, infos = env.reset(seed=0)
        >>> while env.agents:
        ...     observations, rewards, *_ = env.step({name: agents[name].act(observations[name]) for name in agents})
        >>> rewards
        {'player_0': 1.0, 'player_1': 1.0}
    """

    def __init__(
        self, code: TwoWayCode | OneWayCode, layout: CommunicationLayout, means: ArrayLike | None = None, seed: int = 0
    ) -> None:
        _validate_code(code)
        if code.bits != layout.bits or code.length > layout.length:
            raise InputError(
                f"code has bits={code.bits} and length={code.length}, but the environment needs bits={layout.bits} "
                f"and a length of at most {layout.length}"
            )
        if isinstance(code, OneWayCode):
            if layout.two_way:
                raise InputError("a OneWayCode needs two_way=False; for two_way=True use channel.two_way_code")
            if means is None or len(validate_means(means)) != layout.n_arms or layout.n_arms < PLAYER_COUNT:
                raise make_argument_error("means", "the environment's means, at least two, for a OneWayCode", means)
            self._best_arms = find_two_best_arms(validate_means(means))
        self._code, self._layout = code, layout
        self._key_rng = np.random.default_rng(validate_integer("seed", seed))
        self._next_step, self._exchange_count = 0, 0

    def act(self, observations: ArrayLike) -> IntArray:
        """Return the actions, with shape (...), for one player's observations with shape (..., layout.size).

        Call it once in each step. Step 0 starts new exchanges.
        """
        layout, array = self._layout, np.asarray(observations)
        if array.shape[-1:] != (layout.size,) or not array.size:
            raise InputError(f"observations must have shape (..., {layout.size}), not {array.shape}")
        rows = array.reshape(-1, layout.size)
        step = int(rows[0, layout.step].argmax())
        if not rows[:, layout.step.start + step].all() or np.ptp(rows[:, layout.player.start]):
            raise InputError("observations must all belong to one player and to one step of unfinished exchanges")
        if step == 0:
            self._exchange_count, self._actions = len(rows), self._generate_actions(rows)
            actions = next(self._actions)
        elif (step, len(rows)) == (self._next_step, self._exchange_count):
            actions = self._actions.send(rows[:, layout.rewards.start + step - 1].astype(np.int64))
        else:
            raise InputError(
                f"observations are {len(rows)} of step {step}, but the agent expects {self._exchange_count} of step "
                f"{self._next_step}; each player needs its own agent, and one call of act() in each step"
            )
        self._next_step = step + 1
        return actions.reshape(array.shape[:-1])[()]

    def _generate_actions(self, observations: Observation) -> Generator[IntArray, IntArray]:
        """Yield the arms of each round and then the guesses. Each `yield` evaluates to the round's rewards."""
        layout, code = self._layout, self._code
        side, messages = int(observations[0, layout.player].argmax()), layout.decode_messages(observations)
        if isinstance(code, OneWayCode):
            turns = self._transmit_one_way(code, side, messages)
        else:
            turns = code.talk(side, messages, self._key_rng.integers(KEY_LIMIT, size=len(messages)))
        turn, remaining_rounds = next(turns), layout.length
        while True:
            arms = np.array(turn.arms, np.int64)
            remaining_rounds -= arms.shape[1] * turn.block
            if remaining_rounds < 0:
                raise InputError(f"code declares length={code.length}, but plays more than {layout.length} rounds")
            if not 0 <= arms.min() <= arms.max() < layout.n_arms:
                raise InputError(
                    f"code must yield arms from 0 to {layout.n_arms - 1}, not from {arms.min()} to {arms.max()}"
                )
            rewards = np.zeros_like(arms)
            for column in np.arange(arms.shape[1]).repeat(turn.block):
                rewards[:, column] += yield arms[:, column].copy()
            try:
                turn = turns.send(rewards)
            except StopIteration as stop:
                guesses = np.asarray(stop.value)
                break
        for _ in range(remaining_rounds):
            yield arms[:, -1].copy()
        yield guesses

    def _transmit_one_way(self, code: OneWayCode, side: int, messages: IntArray) -> Talk:
        on_best_arm = code.encode(messages) | (side == 1)
        rewards = yield Turn(np.where(on_best_arm, self._best_arms[0], self._best_arms[1]), code.block)
        return code.decode(rewards)


def _validate_code(code: object) -> None:
    if not isinstance(code, TwoWayCode | OneWayCode):
        raise make_argument_error("code", "a TwoWayCode or a OneWayCode, such as channel.two_way_code returns", code)


class CodeEvaluation(NamedTuple):
    """The value of `evaluate_code`.

    Attributes:
        error_rate: The fraction of the messages that were guessed wrongly.
        error_interval: A Clopper-Pearson interval for its expectation, as in `LinkResult`.
        regret: The mean team regret of an exchange.
    """

    error_rate: float
    error_interval: tuple[float, float]
    regret: float


def evaluate_code(
    code: TwoWayCode | OneWayCode,
    means: ArrayLike = COMMUNICATION_DEFAULTS["means"],
    *,
    length: int | None = None,
    two_way: bool | None = None,
    exchanges: int = 100_000,
    seed: int = 0,
    confidence: float = 0.95,
) -> CodeEvaluation:
    """Play a `CodeAgent` on each side of the communication environment, in runs of the evaluation split.

    Args:
        code: A `TwoWayCode` or a `OneWayCode`.
        means: The arms' means, with shape (K,).
        length: The environment's rounds. By default the code's.
        two_way: Whether both players send. By default True for a `TwoWayCode`.
        exchanges: The number of exchanges.
        seed: Fixes the messages, the codebooks and the rewards.
        confidence: The confidence level of `error_interval`.

    Returns:
        The error rate with its interval, and the regret.

    Example:
        >>> from mmab_env import channel
        >>> code = channel.one_way_code("repetition", bits=4, mean=0.7, error=1, block=2)
        >>> round(evaluate_code(code, [0.7, 0.5, 0.2]).error_rate, 2)
        0.17
    """
    _validate_code(code)
    exchanges, seed = validate_integer("exchanges", exchanges, 1), validate_integer("seed", seed)
    confidence = validate_real("confidence", confidence, 0, 1)
    settings = {
        "means": validate_means(means),
        "bits": code.bits,
        "length": code.length if length is None else length,
        "two_way": isinstance(code, TwoWayCode) if two_way is None else two_way,
    }
    layout = communication_vector_env(1, **settings).layout  # type: ignore[arg-type]
    batch_size = min(exchanges, max(1, BATCH_ENTRIES // layout.size))
    envs = communication_vector_env(batch_size, **settings)  # type: ignore[arg-type]
    agents = [CodeAgent(code, layout, means, seed) for _ in range(PLAYER_COUNT)]
    errors, regret = np.zeros(1 + layout.two_way, np.int64), 0.0
    for first_run in range(0, exchanges, batch_size):
        observations, _ = envs.reset(seed, {"run": first_run})
        for _ in range(layout.length + 1):
            actions = [agent.act(observations[:, player]) for player, agent in enumerate(agents)]
            observations, *_ = envs.step(np.stack(actions, axis=1))
        errors += envs.errors[: exchanges - first_run].sum(axis=0)
        regret += float(envs.regret[: exchanges - first_run].sum())
    interval = compute_error_interval(errors, exchanges, confidence)
    return CodeEvaluation(float(errors.mean() / exchanges), interval, regret / exchanges)
