"""Ablation study of coded-mmab: its regret with one component removed."""

import math
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

import numpy as np
from coded import count_outliers, format_estimate, measure_regret
from timing import print_table

from baselines.coded_mmab import CodedMMAB
from baselines.coded_mmab.protocol import ZERO_RUN_DISCOUNT, OccupiedArms
from baselines.coded_mmab.schedule import Frame
from mmab_env.bench.suite import load_suite
from mmab_env.engine import MacroActions

RUNS = 300
RANGES = [(0.99, 0.01), (0.9, 0.8), (0.2, 0.1)]
GAMES = [{"means": np.linspace(*mean_range, 15), "n_players": 10, "horizon": 2e6} for mean_range in RANGES]


class NoMessages(CodedMMAB):
    """Every player is an explorer from the first frame on, with no pulses."""

    def run_auction(self, frame: Frame) -> MacroActions[None]:
        self.state["is_explorer"] = True
        yield from ()


class NoListening(CodedMMAB):
    """Every player bids and explores, so pulses probe arms but carry no message."""

    def detect_pulse(self, frame: Frame, cycles: range) -> MacroActions[int | None]:
        yield from super().detect_pulse(frame, cycles)
        return None


class NoTermination(CodedMMAB):
    def should_terminate(self, occupied: OccupiedArms) -> bool:
        return False


class NoRoleInvalidation(CodedMMAB):
    """An exploiter keeps its role even if its mean falls below the price floor."""

    def run_policy_until(self, end_round: int) -> MacroActions[None]:
        floor = self.state["price_floor"]
        self.state["price_floor"] = 0.0 if math.isfinite(floor) else floor
        yield from super().run_policy_until(end_round)
        self.state["price_floor"] = floor


class NoInitialExploration(CodedMMAB):
    def initialize_state(self) -> None:
        super().initialize_state()
        self.state["price_floor"] = 0.0


class NoDiscounting(CodedMMAB):
    def discount_statistics(self, arm: int) -> None:
        self.arm_state[arm]["zero_run"] *= ZERO_RUN_DISCOUNT


class NoEarlyReturn(CodedMMAB):
    def run_policy_until_slot(self, start: int, slot_length: int) -> MacroActions[None]:
        return self.run_policy_until(start)


def generate_rows() -> Iterator[list[Any]]:
    reference = None
    variants: list[type[CodedMMAB]] = [CodedMMAB, *CodedMMAB.__subclasses__()]
    for variant in variants:
        results = np.array([measure_regret(variant, RUNS, settings) for settings in GAMES])
        averages = np.array([results.mean(axis=1), np.median(results, axis=1)])
        reference = averages if reference is None else reference
        cells = [f"{mean:,.0f} ({median:,.0f})" for mean, median in averages.T]
        yield [variant.__name__, *cells, *(geometric_mean(ratios) for ratios in averages / reference)]


def generate_tail_rows() -> Iterator[list[Any]]:
    """Two components prevent high-regret runs that are too rare to show in the first table."""
    tiny_gaps = next(entry for entry in load_suite("hard").games if entry.name == "tiny gaps")
    for ablation, name, settings in [
        (NoDiscounting, "J=10, 0.9 to 0.8", GAMES[1]),
        (NoEarlyReturn, tiny_gaps.name, tiny_gaps.settings.keywords()),
    ]:
        for variant in (CodedMMAB, ablation):
            regret = measure_regret(variant, 10_000, settings)
            yield [name, variant.__name__, format_estimate(regret), count_outliers(regret), f"{regret.max():,.0f}"]


if __name__ == "__main__":
    columns = ["Variant", *(f"{a} to {b}" for a, b in RANGES), "Ratio of means", "Ratio of medians"]
    print_table("Ablation: mean (median)", columns, generate_rows())
    print_table(
        "10,000 runs with close means", ["Game", "Variant", "Mean", "Over 10 medians", "Worst"], generate_tail_rows()
    )
