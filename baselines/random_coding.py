"""The two-player coding scheme of R. Zhang's poster, extended to a complete bandit protocol."""

import math
from typing import NamedTuple

import numpy as np

from baselines.steps.elimination import explore, judge
from mmab_env.channel import optimal_input
from mmab_env.channel.codes.masked import sample_shared_draws
from mmab_env.channel.codes.random_code import RandomCode
from mmab_env.engine import MacroActions, Phase, Positive, PositiveCount, Protocol, hop, script, stay
from mmab_env.support.array_types import FloatArray, IntArray
from mmab_env.support.validation import InputError

N_NONCES = 32
INITIAL_HANDSHAKE_ROUNDS_PER_ARM = 8
MAX_HANDSHAKE_LENGTH = 2**20
# An acknowledgment block lasts this many times the handshake's rounds per arm.
ACK_BLOCK_FACTOR = 3
MAX_WORD_BITS = 12
# Longer transmissions repeat the codeword, which keeps codebooks small when rewards are rare.
MAX_CODEWORD_LENGTH = 128
RETRANSMISSION_PROBABILITY = 0.03
# Each phase multiplies the pulls by PULLS_GROWTH, or adds pulls / SOLO_PULLS_DIVISOR once no messages are needed.
PULLS_GROWTH, SOLO_PULLS_DIVISOR = 3, 4
# Estimates are quantized in steps of this many standard errors. Later ones are sent as differences of DELTA_BITS.
QUANTIZATION_STEP = 1.2
DELTA_BITS = 3


class Connection(NamedTuple):
    """The result of the handshake. A player acknowledges with `block` rounds on each of `ack_arms`."""

    side: int
    own_arm: int
    partner_arm: int
    ack_arms: tuple[int, int]
    block: int


class RandomCoding(Protocol):
    """Random coding: R. Zhang, poster "Communicating in Multi-Armed Multiplayer Bandits".

    Knows K, T and that J = 2. The players synchronize, and then alternate between exploring and exchanging their
    estimates. Both transmit at once, with codebooks drawn from the input distribution that maximizes E0 for their
    last common estimates. Once an arm is accepted, one player commits to it and the other continues alone.

    The poster gives only the code; the rest is original to this package. As the common estimates may be wrong, a
    decoded word counts only if the rewards exclude every other word, and an exchange is repeated until both players
    acknowledge it.

    Args:
        confidence: An arm dominates another if it leads by `sqrt(2 confidence ln(T / n))` standard errors after
            n pulls.
    """

    behavior_version = 1

    horizon: PositiveCount
    n_players: PositiveCount
    confidence: Positive = 1.0

    def __post_init__(self) -> None:
        if self.n_players != 2:
            raise InputError(f"random-coding is a protocol for two players: n_players must be 2, not {self.n_players}")

    def play(self) -> MacroActions[None]:
        if self.n_arms == 1:
            yield stay(0)
        self.in_opening = True
        connection = yield from self.establish_connection()
        self.in_opening = False

        # Estimates are stored as angles, 2 arcsin(sqrt(mean)), whose variance is 1 / pulls for every mean.
        common_angles = np.zeros(self.n_arms)
        initial_mean = min(1.0, ACK_BLOCK_FACTOR * math.log(self.horizon) / connection.block)
        common_angles[[connection.own_arm, connection.partner_arm]] = _convert_to_angle(initial_mean)
        arms, successes = np.arange(self.n_arms), np.zeros(self.n_arms)
        n_active, rank, pulls, partner_pulls = 2, connection.side, 0, 0
        while len(arms) > n_active:
            new_pulls = (PULLS_GROWTH - 1) * pulls if n_active == 2 else pulls // SOLO_PULLS_DIVISOR
            new_pulls = max(new_pulls, connection.block // ACK_BLOCK_FACTOR)
            successes[arms] += yield from explore(arms, rank, new_pulls)
            pulls += new_pulls
            angles = _convert_to_angle(successes[arms] / pulls)
            if n_active == 2:
                previous = common_angles[arms] if partner_pulls else None
                reports = yield from self.exchange_angles(connection, angles, pulls, common_angles, previous)
                pooled = common_angles[arms] = reports.mean(axis=0)
                partner_angles, partner_pulls = np.zeros(self.n_arms), pulls
                partner_angles[arms] = reports[1 - connection.side]
            else:
                pooled = (pulls * angles + partner_pulls * partner_angles[arms]) / (pulls + partner_pulls)
            budget = self.confidence * math.log(max(self.horizon / pulls, math.e))
            radius = math.sqrt(budget * (1 + QUANTIZATION_STEP**2 / 12) / (pulls + partner_pulls))
            accepted, rejected = judge(pooled, radius, n_active)
            queue = arms[accepted]
            if rank < len(queue):
                yield stay(queue[rank])
            arms, n_active, rank = arms[~(accepted | rejected)], n_active - len(queue), rank - len(queue)
        yield stay(arms[rank])

    def establish_connection(self) -> MacroActions[Connection]:
        """Exchange the best arm and a nonce, with a longer handshake each time, until both players acknowledge."""
        successes, pulls = np.zeros((2, self.n_arms))
        rounds = INITIAL_HANDSHAKE_ROUNDS_PER_ARM * self.n_arms
        while True:
            *_, second_arm, own_arm = np.lexsort((self.rng.random(self.n_arms), successes / (pulls + 1))).tolist()
            message = own_arm * N_NONCES + int(self.rng.integers(N_NONCES))
            received = yield from self.run_handshake(message, rounds, successes, pulls)
            block = ACK_BLOCK_FACTOR * rounds // self.n_arms
            partner_arm, side = (own_arm, 0) if received is None else (received // N_NONCES, int(message > received))
            # While its partner listens, a player acknowledges by leaving its own arm free.
            waiting_arm = second_arm if partner_arm == own_arm else partner_arm
            ack_arms = (waiting_arm, partner_arm) if side else (partner_arm, waiting_arm)
            connection = Connection(side, own_arm, partner_arm, ack_arms, block)
            # Rewards are exchangeable among an arm's pulls, so this is the probability that a block has none.
            log_miss_probability = -successes[partner_arm] * math.log1p(block / max(pulls[partner_arm], 1))
            ready = received is not None and log_miss_probability <= -math.log(self.horizon)
            if (yield from exchange_acknowledgments(connection, ready, Phase.SYNCHRONISE)):
                return connection
            rounds += rounds // 2

    def run_handshake(
        self, message: int, rounds: int, successes: FloatArray, pulls: FloatArray
    ) -> MacroActions[int | None]:
        """Send `message` with a shared codebook that is uniform over the arms, and add the samples to the counts.

        Return the partner's message if it is uniquely determined. Equal messages collide in every round, and fail.
        """
        codebook_key = self.round

        def get_symbols(messages: IntArray, start: int, length: int) -> IntArray:
            return sample_shared_draws(messages, codebook_key, start, length, 62) % self.n_arms

        codeword = get_symbols(np.array([message]), 0, min(rounds, MAX_HANDSHAKE_LENGTH))[0]
        outcome = yield hop(codeword, rounds, Phase.SYNCHRONISE)
        successes += np.bincount(codeword, outcome.rewards, self.n_arms)
        pulls += np.bincount(codeword, outcome.pulls, self.n_arms)
        candidates = np.arange(self.n_arms * N_NONCES)
        for position in np.flatnonzero(outcome.rewards).tolist():
            candidates = candidates[get_symbols(candidates, position, 1)[:, 0] != codeword[position]]
            if len(candidates) == 1:
                return int(candidates[0])
        return None

    def exchange_angles(
        self, connection: Connection, angles: FloatArray, pulls: int, common: FloatArray, previous: FloatArray | None
    ) -> MacroActions[FloatArray]:
        """Exchange quantized `angles`, as differences from `previous` if given. Return one row for each side."""
        step = QUANTIZATION_STEP / math.sqrt(pulls)
        width = int(math.pi / step).bit_length() if previous is None else DELTA_BITS
        offset = 0 if previous is None else previous - step * 2**width / 2
        levels = np.clip((angles - offset) // step, 0, 2**width - 1).astype(np.int64)
        bits = (levels[:, None] >> np.arange(width) & 1).ravel()
        received = yield from self.exchange(connection, bits, np.sin(common / 2) ** 2)
        rows = [levels, received.reshape(-1, width) @ (1 << np.arange(width))]
        return np.clip(offset + step * (np.array(rows[:: 1 - 2 * connection.side]) + 0.5), step / 2, math.pi)

    def exchange(self, connection: Connection, bits: IntArray, means: FloatArray) -> MacroActions[IntArray]:
        """Exchange equally many bits with random codebooks, retransmitting at greater length until both decode."""
        n_words = -(-len(bits) // MAX_WORD_BITS)
        shifts = np.arange(-(-len(bits) // n_words))
        messages = np.resize(bits, (n_words, len(shifts))) @ (1 << shifts)
        p = optimal_input(means, rho=1).p
        # A round excludes a competing codeword if that would have collided, and the round had a reward.
        exclusion_rate = (p * p * (1 - p)) @ means
        required_nats = math.log(2 * n_words * 2 ** len(shifts) / RETRANSMISSION_PROBABILITY)
        rounds = math.ceil(required_nats / -math.log1p(-exclusion_rate))
        while True:
            code = RandomCode(len(shifts), min(rounds, MAX_CODEWORD_LENGTH), p, means)
            keys = self.round + np.arange(n_words)
            codewords = code.encode(connection.side, messages, keys)
            rewards = np.empty_like(codewords)
            for codeword, word_rewards in zip(codewords, rewards, strict=True):
                word_rewards[:] = (yield hop(codeword, rounds, Phase.COMMUNICATE)).rewards
            received, n_candidates = code.decode(connection.side, codewords, rewards, keys)
            if (yield from exchange_acknowledgments(connection, (n_candidates == 1).all(), Phase.COMMUNICATE)):
                return (received[:, None] >> shifts & 1).ravel()[: len(bits)]
            rounds += rounds // 2


def exchange_acknowledgments(connection: Connection, ready: bool, phase: Phase) -> MacroActions[bool]:
    """Return whether both players are ready. Each in turn listens on its partner's arm, which is jammed for a NACK."""
    outcome = yield script(connection.ack_arms if ready else (connection.own_arm,) * 2, connection.block, phase)
    return ready and outcome.rewards[connection.side] > 0


def _convert_to_angle(mean: FloatArray | float) -> FloatArray:
    return 2 * np.arcsin(np.sqrt(mean))
