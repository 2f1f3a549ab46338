"""Capacity bounds, joint decoding and input rules, for docs/measurements/channel-rates.md."""

import argparse

import numpy as np

from mmab_env import channel
from mmab_env.cli.display import print_table

MEANS = [0.9, 0.6, 0.3]
RULES = ("plug-in", "robust", "fixed")
SAMPLE_COUNTS = (10, 100, 1000)
RANDOM_GAMES = 200
TRIALS_PER_GAME = 5


def measure_bounds() -> None:
    rows = []
    for means in (MEANS, [0.5, 0.5], [0.2, 0.1, 0.05], [0.99, 0.01], [1, 0]):
        lower, upper = channel.capacity_bounds(means)
        one_way = channel.capacity(means, one_way=True).value
        rows.append([str(means), f"{lower:.5f}", f"{upper:.5f}", f"{upper / lower - 1:.2%}", f"{one_way:.5f}"])
    print_table("Symmetric two-way capacity, in nats", ["means", "lower", "upper", "gap", "one way"], rows)


def measure_teams() -> None:
    rows = []
    for n_players in (2, 3, 4, 6, 8):
        noise = channel.capacity(MEANS, n_players=n_players).value
        joint = channel.joint_decoding_rate(MEANS, n_players).value
        links = [
            channel.link_experiment(code, MEANS, 4, 0.01, exchanges=2000, n_players=n_players)
            for code in ("random", "searched-two-way", "repetition")
        ]
        cells = [f"{link.rounds:,.0f} ({link.error_rate:.2%})" for link in links]
        rows.append([str(n_players), f"{noise:.4f}", f"{joint:.4f}", f"{joint / noise - 1:.0%}", *cells])
    columns = "J", "as noise", "joint", "gain", "random", "searched-two-way", "repetition"
    print_table(f"Means {MEANS}: rates, and rounds (error rate) for 4 bits at a target error of 1%", columns, rows)


def measure_input_rules() -> None:
    rows = []
    for first, last, n_arms in [(0.9, 0.8, 5), (0.9, 0.8, 10), (0.9, 0.3, 3), (0.9, 0.1, 10)]:
        means = np.linspace(first, last, n_arms)
        results = [channel.compare_input_rules(means, n_samples, trials=1000) for n_samples in SAMPLE_COUNTS]
        cells = [" / ".join(f"{100 * result[rule].loss:.0f}" for rule in RULES) for result in results]
        largest_error = max(result[rule].loss_standard_error for result in results for rule in RULES)
        rows.append([f"{first} to {last}, K={n_arms}", *cells, f"{100 * largest_error:.1f}"])
    rng = np.random.default_rng(100)
    for n_arms in (3, 10, 30):
        losses = np.empty((RANDOM_GAMES, len(SAMPLE_COUNTS), len(RULES)))
        for game, means in enumerate(rng.random((RANDOM_GAMES, n_arms))):
            for index, n_samples in enumerate(SAMPLE_COUNTS):
                result = channel.compare_input_rules(means, n_samples, trials=TRIALS_PER_GAME, seed=game)
                losses[game, index] = [100 * result[rule].loss for rule in RULES]
        cells = [" / ".join(f"{loss:.0f}" for loss in row) for row in losses.mean(axis=0)]
        rows.append([f"uniform, K={n_arms}", *cells, f"{losses.std(axis=0, ddof=1).max() / RANDOM_GAMES**0.5:.1f}"])
    columns = "means", *(f"{count:,} samples" for count in SAMPLE_COUNTS), "largest standard error"
    print_table(f"Loss of rate in percent: {' / '.join(RULES)}", columns, rows)


def main() -> None:
    parts = {"bounds": measure_bounds, "teams": measure_teams, "rules": measure_input_rules}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
