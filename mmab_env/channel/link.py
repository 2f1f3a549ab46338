"""Link experiments: players exchange random messages through the game's reward kernel."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.channel.codes.exchange import Turn, TwoWayCode
from mmab_env.channel.codes.two_way import two_way_code
from mmab_env.channel.exponents import capacity
from mmab_env.channel.message_regret import regret_lower_bound
from mmab_env.channel.multiple_access import joint_decoding_rate
from mmab_env.game.game_batch import GameBatch
from mmab_env.game.reward_kernel import pull_arms
from mmab_env.game.settings import Settings
from mmab_env.jit import kernel
from mmab_env.support.array_types import BoolArray, IntArray, Record, RecordArray
from mmab_env.support.validation import (
    MAX_HORIZON,
    InputError,
    make_argument_error,
    validate_integer,
    validate_means,
    validate_real,
)

BLOCKS_PER_BATCH = 2**17
MAX_BLOCKS = 2**24
MAX_STEPS = 10**12
DEFAULT_BITS = 8
DEFAULT_EXCHANGES = 10_000
DEFAULT_STEPS = 10**9


@dataclass(frozen=True)
class LinkResult:
    """The measurements of a link experiment. The values per bit divide by all the bits that the players receive.

    Attributes:
        code: The code's name.
        bits: The size of each message.
        exchanges: The number of exchanges.
        errors: For each side, the number of exchanges in which it decoded any message wrongly.
        error_rate: The mean of `errors`, divided by `exchanges`.
        error_interval: A Clopper-Pearson interval for the error probability of the codebooks that were drawn.
        error_bound: The code's upper bound on the error probability, for the means that it was built for.
        rounds: The mean length of an exchange.
        max_rounds: The length of an exchange, or its deadline if the code stops early.
        regret: The mean team regret of an exchange.
        rounds_per_bit: `rounds` per bit.
        capacity_rounds_per_bit: The limit of that for long random codes, sent in turns or at once as this code is.
        regret_per_bit: `regret` per bit.
        least_regret_per_bit: `regret_lower_bound` at `error_bound`, per bit, for this code's class of protocols.
        n_players: The number of players.
    """

    code: str
    bits: int
    exchanges: int
    errors: tuple[int, ...]
    error_rate: float
    error_interval: tuple[float, float]
    error_bound: float
    rounds: float
    max_rounds: int
    regret: float
    rounds_per_bit: float
    capacity_rounds_per_bit: float
    regret_per_bit: float
    least_regret_per_bit: float
    n_players: int = 2


def link_experiment(
    code: str | TwoWayCode,
    means: ArrayLike,
    bits: int | None = None,
    error: float | None = None,
    *,
    exchanges: int | None = None,
    seed: int = 0,
    confidence: float = 0.95,
    length: int | None = None,
    p: ArrayLike | None = None,
    assumed: ArrayLike | None = None,
    n_players: int | None = None,
) -> LinkResult:
    """Exchange uniform messages through the reward kernel, and measure errors, rounds and regret.

    Args:
        code: A name from `TWO_WAY_CODES`, or a `TwoWayCode` instance, which fixes its own parameters.
        means: The arms' means, with shape (K,).
        bits: The size of each message. By default 8.
        error: As in `two_way_code`.
        exchanges: The number of exchanges. By default 10,000, or fewer if they would take over 1e9 steps.
        seed: Fixes the messages, the codebooks and the rewards.
        confidence: The confidence level of `error_interval`.
        length: As in `two_way_code`.
        p: As in `two_way_code`.
        assumed: As in `two_way_code`.
        n_players: As in `two_way_code`. By default 2, or that of the instance.

    Returns:
        The measurements, with their theoretical bounds.

    Example:
        >>> result = link_experiment("repetition", [1, 1], bits=4, exchanges=100)
        >>> result.errors, result.rounds
        ((0, 0), 8.0)
    """
    means = validate_means(means)
    confidence = validate_real("confidence", confidence, 0, 1)
    rng = np.random.default_rng(validate_integer("seed", seed))
    design = {"bits": bits, "error": error, "length": length, "p": p, "assumed": assumed}
    if not isinstance(code, TwoWayCode):
        bits = DEFAULT_BITS if bits is None else bits
        n_players = 2 if n_players is None else n_players
        code = two_way_code(code, bits, means, error, length=length, p=p, assumed=assumed, n_players=n_players)
    elif conflicts := [f"{name}={value}" for name, value in design.items() if value is not None]:
        raise InputError(f"code is an instance with its own parameters, so omit {', '.join(conflicts)}")
    if n_players not in (None, code.n_players):
        raise make_argument_error("n_players", f"{code.n_players}, as in the code", n_players)
    n_players, exchanges = code.n_players, validate_exchange_count(code, exchanges)

    link = Link(means, seed, n_players)
    errors = np.zeros(n_players, np.int64)
    senders = np.array([np.delete(np.arange(n_players), side) for side in range(n_players)])
    batch_size = max(1, BLOCKS_PER_BATCH // code.n_blocks)
    for start in range(0, exchanges, batch_size):
        count = min(batch_size, exchanges - start)
        messages = rng.integers(1 << code.bits, size=(n_players, count))
        keys = rng.integers(1 << 62, size=count)[np.arange(count) // code.exchanges_per_key]
        decoded = link.exchange_messages(code, messages, keys).reshape(*senders.shape, count)
        errors += (decoded != messages[senders]).any(axis=1).sum(axis=1)

    received_bits, total_bits = (n_players - 1) * code.bits, senders.size * code.bits
    if code.simultaneous:
        total_rate = senders.size * joint_decoding_rate(means, n_players).value
    else:
        total_rate = capacity(means, one_way=True).value
    protocol_class = {"two_way": code.simultaneous, "feedback": code.feedback, "fixed_length": code.fixed_length}
    least_regret = regret_lower_bound(received_bits, code.error, means, n_players=n_players, **protocol_class)
    return LinkResult(
        code=code.name,
        bits=code.bits,
        exchanges=exchanges,
        errors=tuple(errors.tolist()),
        error_rate=float(errors.mean() / exchanges),
        error_interval=compute_error_interval(errors, exchanges, confidence),
        error_bound=code.error,
        rounds=link.rounds / exchanges,
        max_rounds=code.length,
        regret=link.regret / exchanges,
        rounds_per_bit=link.rounds / exchanges / total_bits,
        capacity_rounds_per_bit=math.log(2) / total_rate if total_rate else math.inf,
        regret_per_bit=link.regret / exchanges / total_bits,
        least_regret_per_bit=least_regret / received_bits,
        n_players=n_players,
    )


class Link:
    """One long game, in which each side observes only its own rewards."""

    def __init__(self, means: ArrayLike, seed: int, n_players: int = 2) -> None:
        settings = Settings(means=tuple(validate_means(means)), n_players=n_players, horizon=MAX_HORIZON)
        self._games = GameBatch(settings, 1)
        self._games.set_seed(seed)
        self._games.start_runs([0])

    @property
    def rounds(self) -> int:
        return int(self._games.state["round"][0])

    @property
    def regret(self) -> float:
        return float(self._games.state["regret"][0])

    def exchange_messages(self, code: TwoWayCode, messages: IntArray, keys: IntArray) -> IntArray:
        """Send `messages[side]` from each side, and return what each side decoded."""
        sides = range(code.n_players)
        generators = [code.talk(side, messages[side], keys) for side in sides]
        turns = [next(generator) for generator in generators]
        decoded: dict[int, IntArray] = {}
        while True:
            rewards = self._play_turns(turns)
            for side in sorted(sides - decoded.keys()):
                try:
                    turns[side] = generators[side].send(rewards[side])
                except StopIteration as stop:
                    decoded[side] = stop.value
            if len(decoded) == len(sides):
                return np.stack([decoded[side] for side in sides])
            other = turns[min(sides - decoded.keys())]
            for side in decoded:
                # A side that has returned stays on its last arm.
                turns[side] = Turn(np.broadcast_to(turns[side].arms[:, -1:], other.arms.shape), other.block, False)

    def _play_turns(self, turns: list[Turn]) -> IntArray:
        games, block = self._games, turns[0].block
        formats = [(np.shape(turn.arms), turn.block) for turn in turns]
        if len(set(formats)) > 1 or np.ndim(turns[0].arms) != 2:
            raise InputError(f"code must yield the same 2-D shape of arms and block on all sides, not {formats}")
        actions = np.stack([turn.arms for turn in turns]).astype(np.int64, copy=False)
        if not 0 <= actions.min() <= actions.max() < games.settings.n_arms:
            raise InputError(
                f"code must yield arms from 0 to {games.settings.n_arms - 1}, one for each entry of means, "
                f"not from {actions.min()} to {actions.max()}"
            )
        active = np.zeros(actions.shape[1], np.bool_)
        for turn in turns:
            active |= turn.busy
        rewards = np.zeros(actions.shape, np.int64)
        _play_blocks(games.state[0], games.arms[0], games.pulls[0], actions, block, active, rewards)
        return rewards


@kernel
def _play_blocks(
    game: Record,
    arms: RecordArray,
    pulls: RecordArray,
    actions: IntArray,
    block: int,
    active: BoolArray,
    rewards: IntArray,
) -> None:
    """Play the active exchanges, and fill `rewards`. It and `actions` have shape (sides, exchanges, blocks)."""
    for row in range(actions.shape[1]):
        for column in range(actions.shape[2] * active[row]):
            pull_arms(game, arms, pulls, actions[:, row, column], block, rewards[:, row, column])


def validate_exchange_count(code: TwoWayCode, requested: int | None) -> int:
    """Return the requested or default number of exchanges, or raise if the experiment exceeds a limit."""
    steps = code.n_players * (code.length + code.decoding_steps)
    default = min(DEFAULT_EXCHANGES, max(1, DEFAULT_STEPS // steps))
    exchanges = default if requested is None else validate_integer("exchanges", requested, 1)
    if code.n_blocks > MAX_BLOCKS or exchanges * steps > MAX_STEPS:
        raise InputError(
            f"the experiment is too large: exchanges={exchanges:,} of {code.length:,} rounds take up to "
            f"{exchanges * steps:.1e} steps to play and decode (limit {MAX_STEPS:.0e}), in turns of "
            f"{code.n_blocks:,} blocks (limit {MAX_BLOCKS:,})"
        )
    return exchanges


def compute_error_interval(errors: IntArray, exchanges: int, confidence: float) -> tuple[float, float]:
    """Average the sides' intervals. Their errors are dependent, so each has a Bonferroni-corrected level."""
    from scipy.stats import binomtest

    level = 1 - (1 - confidence) / len(errors)
    low, high = np.mean([binomtest(count, exchanges).proportion_ci(level) for count in errors.tolist()], axis=0)
    return float(low), float(high)
