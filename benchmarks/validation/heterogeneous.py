"""Print the tables of docs/measurements/heterogeneous.md: regret and speed when each player has its own means."""

import argparse
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import mmab_env
from baselines.m_etc_elim import QUANTIZATION_SHARE, Epoch, METCElim
from benchmarks.timing import print_table
from benchmarks.validation.peers import Estimate, format_difference
from mmab_env.engine import MacroActions

# The instances of Boursier, Kaufmann, Mehrabian and Perchet, AISTATS 2020.
MATRICES = {
    "U1": [[0.1, 0.05, 0.9], [0.1, 0.25, 0.3], [0.4, 0.2, 0.8]],
    "U2": [
        [0.5, 0.49, 0.39, 0.29, 0.5],
        [0.5, 0.49, 0.39, 0.29, 0.19],
        [0.29, 0.19, 0.5, 0.499, 0.39],
        [0.29, 0.49, 0.5, 0.5, 0.39],
        [0.49, 0.49, 0.49, 0.49, 0.5],
    ],
}
SUPPLEMENT, SHENGROUP = "mlresearch/v108@495b149", "ShenGroup/MPMAB_BEACON@9dbb7d9"


class RowOrderMETCElim(METCElim):
    """Ranks follow the matrix's rows, which fixes the order in which the leader covers the edges."""

    seat: int

    def count_players(self) -> MacroActions[tuple[int, int]]:
        n_players, _ = yield from super().count_players()
        return n_players, self.seat


class ShenGroupMETCElim(METCElim):
    """That code starts at p = 5, has T = 100 in its radius, and counts bits with a decimal logarithm."""

    first_epoch: int = 5

    def generate_epochs(self, n_players: int) -> Iterator[Epoch]:
        self.horizon = 100
        for epoch in super().generate_epochs(n_players):
            yield epoch._replace(report_bits=math.ceil(-math.log10(QUANTIZATION_SHARE * epoch.radius)))


# Our agent, its configuration that matches the peer's, the peer, the matrix, T, and the peer's mean regret.
PEER_CASES = (
    ("m-etc-elim", RowOrderMETCElim, SUPPLEMENT, "U1", 10**5, Estimate(4292.7, 61.1)),
    ("m-etc-elim", RowOrderMETCElim, SUPPLEMENT, "U1", 10**6, Estimate(5229.2, 54.6)),
    ("m-etc-elim", RowOrderMETCElim, SUPPLEMENT, "U2", 10**5, Estimate(15034.4, 55.8)),
    ("m-etc-elim", ShenGroupMETCElim, SHENGROUP, "U2", 10**5, Estimate(16499.12, 589.278)),
    ("beacon", "beacon:initial_pulls=300", SHENGROUP, "U2", 10**5, Estimate(2677.692, 95.36)),
)
PEER_RUNS = 50
PEER_ROUNDS_PER_SECOND = {"m-etc-elim": 8065, "beacon": 4190}

HORIZON = 10**6
RUNS = {"coded-matching": 500, "m-etc-elim": 100, "beacon": 30, "centralized-klucb": 4, "centralized-ts": 4}
# The margin covers the rounding of the means.
NEAR_OPTIMAL_GAP = 0.02 + 1e-6


def simulate_matrix(agent: Any, matrix: str, horizon: int, runs: int, **settings: Any) -> mmab_env.Result:
    game: dict[str, Any] = {"means": mmab_env.PlayerMeans(MATRICES[matrix]), "horizon": horizon, **settings}
    return mmab_env.simulate(agent, runs=runs, feedback="collision", checkpoints=[horizon - 1, horizon], **game)


def estimate_regret(result: mmab_env.Result) -> Estimate:
    return Estimate(result.final_regret.mean(), result.final_regret.std(ddof=1) / math.sqrt(len(result.runs)))


def generate_peer_rows() -> Iterator[Sequence[Any]]:
    for agent, matched_agent, peer, matrix, horizon, reference in PEER_CASES:
        measured = estimate_regret(simulate_matrix(matched_agent, matrix, horizon, PEER_RUNS, shuffle_arms=False))
        yield (
            f"`{agent}`",
            peer.partition("/")[0],
            f"{matrix}, {horizon:,}",
            str(reference),
            str(measured),
            format_difference(measured, reference),
            str(estimate_regret(simulate_matrix(agent, matrix, horizon, PEER_RUNS))),
        )


def generate_agent_rows() -> Iterator[Sequence[Any]]:
    for matrix in MATRICES:
        for agent, runs in RUNS.items():
            simulate_matrix(agent, matrix, 1000, 1)  # loads the compiled code
            start = time.process_time()
            result = simulate_matrix(agent, matrix, HORIZON, runs)
            rate = runs * HORIZON / (time.process_time() - start)
            has_peer_rate = matrix == "U2" and agent in PEER_ROUNDS_PER_SECOND
            yield (
                matrix,
                f"`{agent}`",
                runs,
                str(estimate_regret(result)),
                f"{result.final_regret.max():,.0f}",
                f"{result.regret_by_phase['communicate'].mean():,.0f}",
                f"{result.ended_optimal.mean():.1%}",
                f"{np.mean(np.diff(result.curves) <= NEAR_OPTIMAL_GAP):.1%}",
                rate,
                rate / PEER_ROUNDS_PER_SECOND[agent] if has_peer_rate else None,
            )


if __name__ == "__main__":
    argparse.ArgumentParser(prog="python -m benchmarks.validation.heterogeneous", description=__doc__).parse_args()
    columns = "Agent, Peer, Matrix and T, Reference, Measured, Difference, With defaults"
    print_table("Public implementations", columns.split(", "), generate_peer_rows())
    columns = "Matrix, Agent, Runs, Regret, Maximum, Communication, Ended optimal, Within 0.02, Rounds/s, Speedup"
    print_table("Agents at T = 1e6", columns.split(", "), generate_agent_rows())
