"""EC-SIC: a leader, followers and error-correcting codes."""

import math
from typing import Annotated

from baselines.steps.counting import sit_and_count
from baselines.steps.detection import Detector
from baselines.steps.leader import Plan, eliminate
from baselines.steps.round_counts import ceil_rounds, clamp_to_inverse_horizon, require_horizon
from baselines.steps.signalling import CodeName, make_fixed_block_code, make_shortest_code
from mmab_env.channel.codes.one_way import MAX_BITS, OneWayCode
from mmab_env.engine import Bounds, MacroActions, Mean, Positive, PositiveCount, Protocol


class EcSic(Protocol):
    """EC-SIC: Shi, Xiong, Shen and Yang, AISTATS 2020.

    "Decentralized Multi-player Multi-armed Bandits with No Collision Information". Knows K, T, `mu_min` and `gap`.
    Players orthogonalize and count each other. Then they explore, and report to a leader in words of fixed length.

    Reconstructed from Trinh and Combes's code and from Huang et al.'s description, without the paper's full text;
    the defaults of `first_phase` and `slack` are that code's. Unlike that code, it corrects Hamming words, keeps the
    samples of committed players, and pools N. Means are quantized uniformly, and arms are sent by their index among
    the undecided. If K players are counted, each commits to the arm of its rank. Bounds below 1 / T are raised to
    1 / T. A player that a decoding error leaves with too few arms commits to an arm.

    Args:
        mu_min: A lower bound on every mean.
        gap: A lower bound on the difference between the J-th largest mean and the next.
        code: The paper's codes are `repetition`, `flip` and `hamming`. Any other is the shortest of its family with
            word error 1 / T.
        first_phase: The first value of p. Phase p has `2^p ceil(ln T)` pulls per arm and player.
        slack: The paper's epsilon is `slack * gap`.
        confidence: The radius after N pulls is `sqrt(confidence ln T / N) + gap / 4 - epsilon`.
        pooled: Whether N counts the pulls of all players, or only the leader's.
    """

    behavior_version = 1

    horizon: PositiveCount
    mu_min: Mean
    gap: Mean
    code: CodeName = "repetition"
    first_phase: Annotated[int, Bounds(0, 40)] = 5
    slack: Annotated[float, Bounds(0, 0.25, strict=True)] = 0.125
    confidence: Positive = 2.0
    pooled: bool = True

    def play(self) -> MacroActions[None]:
        horizon = require_horizon(self.horizon)
        self.in_opening = True
        _, n_players, rank = yield from sit_and_count(self.n_arms, Detector.from_rewards(horizon, self.mu_min))
        self.in_opening = False

        max_rounding = (0.25 - self.slack) * clamp_to_inverse_horizon(horizon, self.gap)
        bits = min(MAX_BITS, math.ceil(math.log2(max(1 / max_rounding, self.n_arms + 1))))
        code, log_horizon = self.make_code(bits, horizon), math.log(horizon)

        def plan_phase(phase: int, n_undecided: int) -> Plan:
            return Plan(2**phase * math.ceil(log_horizon), code, code, self.confidence * log_horizon, max_rounding)

        yield from eliminate(self.n_arms, n_players, rank, plan_phase, self.first_phase, pooled=self.pooled)

    def make_code(self, bits: int, horizon: int) -> OneWayCode:
        mean = clamp_to_inverse_horizon(horizon, self.mu_min)
        match self.code:
            case "repetition":
                block = math.log(bits * horizon) / mean
            case "flip":
                bits += -bits % 2
                block = math.log(bits * horizon / 2) / mean
            case "hamming":
                bits += -bits % 4
                block = math.log(7 * bits * horizon / 8) / (2 * mean)
            case _:
                return make_shortest_code(self.code, bits, mean, 1 / horizon)
        return make_fixed_block_code(bits, ceil_rounds(block), self.code)
