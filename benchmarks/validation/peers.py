"""Regret against three public simulators, each run unmodified at the commit named here."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

import mmab_env

CTRNH = "ctrnh/multi_player_multi_armed_bandit_algorithms@c7265ad"
SMPYBANDITS = "SMPyBandits/SMPyBandits@012fc13"
EBOURSIER = "eboursier/sic-mmab@1af5c88"

RELATIVE_TOLERANCE, MAX_STANDARD_ERRORS = 0.1, 3

MEANS_3, MEANS_6, MEANS_10 = (0.9, 0.5, 0.1), tuple(np.linspace(0.9, 0.15, 6)), tuple(np.linspace(0.9, 0.1, 10))


class Case(NamedTuple):
    """A peer's mean final pseudo-regret and its standard error. `parameters` make our agent match its configuration."""

    source: str
    agent: str
    parameters: str
    means: Sequence[float]
    n_players: int
    horizon: int
    mean: float
    standard_error: float


CASES = (
    Case(CTRNH, "rnd-selfish-klucb", "c=3", MEANS_3, 2, 10_000, 79.876, 1.5541),
    Case(CTRNH, "rnd-selfish-klucb", "c=3", MEANS_10, 5, 10_000, 1031.3858, 18.041),
    Case(SMPYBANDITS, "mctopm", "initial_sweep=true,collision_first=true", MEANS_3, 2, 10_000, 16.94, 0.5119),
    Case(SMPYBANDITS, "mctopm", "initial_sweep=true,collision_first=true", MEANS_6, 3, 10_000, 116.655, 3.7256),
    Case(SMPYBANDITS, "rhorand", "", MEANS_3, 2, 10_000, 23.1892, 0.7091),
    Case(SMPYBANDITS, "rhorand", "", MEANS_6, 3, 10_000, 216.84, 6.9579),
    Case(SMPYBANDITS, "centralized-klucb", "time_in_pulls=true", MEANS_6, 3, 10_000, 50.8393, 1.5078),
    Case(SMPYBANDITS, "centralized-klucb", "time_in_pulls=true", MEANS_10, 5, 10_000, 97.7981, 2.4005),
    Case(EBOURSIER, "sic-mmab", "", MEANS_3, 2, 50_000, 480.466, 5.5928),
    Case(EBOURSIER, "sic-mmab", "", MEANS_10, 5, 100_000, 11870.235, 254.5107),
    Case(CTRNH, "sic-mmab2", "block_rounds=132630", (0.9, 0.8, 0.5), 2, 1_000_000, 210098.54, 126.048),
    Case(CTRNH, "sic-mmab2", "block_rounds=113768", (0.95, 0.85, 0.7, 0.6), 2, 1_500_000, 309929.7125, 254.8424),
    Case(CTRNH, "ec-sic", "pooled=false", MEANS_3, 2, 100_000, 2987.25, 49.5575),
    Case(CTRNH, "ec-sic", "pooled=false", MEANS_6, 3, 300_000, 24073.05, 163.3167),
    Case(EBOURSIER, "musical-chairs", "exploration_rounds=4769", MEANS_3, 2, 20_000, 3505.5, 5.598),
    Case(EBOURSIER, "musical-chairs", "exploration_rounds=20724", (0.9, 0.8, 0.7, 0.4, 0.3, 0.2), 3, 50_000,
         26015.0333, 29.9317),
)  # fmt: skip


class Estimate(NamedTuple):
    mean: float
    standard_error: float

    def __str__(self) -> str:
        digits = int(self.mean < 200)
        return f"{self.mean:,.{digits}f} ± {self.standard_error:,.{digits}f}"


def measure_regret(
    agent: str, means: Sequence[float], n_players: int, horizon: int, runs: int, shuffle: bool
) -> Estimate:
    game = {"means": means, "n_players": n_players, "horizon": horizon, "shuffle_arms": shuffle}
    regret = mmab_env.simulate(agent, runs=runs, feedback="full", **game).final_regret
    return Estimate(regret.mean(), regret.std(ddof=1) / math.sqrt(runs))


def measure_case(case: Case, runs: int, parameters: str) -> Estimate:
    """Trinh and Combes's simulator sorts the arms, best first, which matters to a protocol."""
    agent = f"{case.agent}:{parameters}"
    return measure_regret(agent, case.means, case.n_players, case.horizon, runs, shuffle=case.source != CTRNH)


def is_within_tolerance(measured: Estimate, reference: Estimate) -> bool:
    sampling_error = math.hypot(measured.standard_error, reference.standard_error)
    return abs(measured.mean - reference.mean) <= max(
        RELATIVE_TOLERANCE * reference.mean, MAX_STANDARD_ERRORS * sampling_error
    )


def format_difference(measured: Estimate, reference: Estimate) -> str:
    return f"{measured.mean / reference.mean - 1:+.1%}" + (
        "" if is_within_tolerance(measured, reference) else " DIFFERS"
    )


def generate_rows() -> Iterator[Sequence[str]]:
    yield "Agent", "Matched by", "K, J, T", "Peer", "Reference", "Measured", "Difference", "With defaults"
    for case in CASES:
        runs = 400 if case.horizon < 10**6 else 20
        measured, reference = measure_case(case, runs, case.parameters), Estimate(case.mean, case.standard_error)
        yield (
            f"`{case.agent}`",
            f"`{case.parameters}`" if case.parameters else "",
            f"{len(case.means)}, {case.n_players}, {case.horizon:,}",
            case.source.partition("/")[0],
            str(reference),
            str(measured),
            format_difference(measured, reference),
            str(measure_case(case, runs, "") if case.parameters else measured),
        )
