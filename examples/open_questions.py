"""Answer the open questions of R. Zhang's poster "Communicating in Multi-Armed Multiplayer Bandits".

Prints the findings and draws one figure. The defaults take about a minute; try --instances 1000 first.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mmab_env import channel

RHOS = np.linspace(0, 1, 21)


def sample_means(rng: np.random.Generator, n_arms: int) -> np.ndarray:
    """Return means that are uniform, spread over six decades, close to 1, or nearly tied."""
    spread = rng.random(n_arms)
    families = [spread, 10 ** (-6 * spread), 1 - 10 ** (-6 * spread), rng.random() * (1 - 1e-3 * spread)]
    return families[rng.integers(4)]


def check_two_best_arms(rng: np.random.Generator, instances: int) -> None:
    ranks: Counter[tuple[int, ...]] = Counter()
    for _ in range(instances):
        means = sample_means(rng, rng.integers(3, 21))
        p = channel.optimal_input(means, rng.choice([0, 1, rng.random()], p=[0.1, 0.1, 0.8])).p
        ranks[tuple(np.flatnonzero(p[np.argsort(-means)]).tolist())] += 1
    print(f"Two players: the support is the two best arms on {ranks[0, 1]:,} of {instances:,} instances.")


def plot_support_sizes(axes: Axes, rng: np.random.Generator, instances: int) -> None:
    player_counts = [2, 3, 4, 6, 8, 12, 16]
    sizes = [
        [np.count_nonzero(channel.optimal_input(rng.random(30), rng.random(), n_players=n).p) for _ in range(instances)]
        for n in player_counts
    ]
    for n_players, counts in zip(player_counts, sizes, strict=True):
        print(f"J={n_players}, K=30: {min(counts)} to {max(counts)} arms, {np.mean(counts):.1f} on average.")
    axes.fill_between(player_counts, np.min(sizes, axis=1), np.max(sizes, axis=1), alpha=0.25, label="range")
    axes.plot(player_counts, np.mean(sizes, axis=1), "o-", label="mean")
    axes.set(title="The support grows with J (K = 30)", xlabel="players", ylabel="arms in the best input")


def plot_rates_by_player_count(axes: Axes) -> None:
    player_counts = [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64]
    for n_arms in (2, 4, 16):
        means = np.linspace(0.9, 0.6, n_arms)
        best = [channel.capacity(means, n_players=n) for n in player_counts]
        axes.loglog(player_counts, [value for _, value in best], "o-", label=f"K = {n_arms}")
        p, value = best[-1]
        print(f"J=64, K={n_arms}: J^2 * rate = {64**2 * value:.2f}, {p[-1]:.0%} of pulls on the worst arm.")
        print(f"With joint decoding: J^2 * rate = {64**2 * channel.joint_decoding_rate(means, 64).value:.2f}.")
    axes.set(title="Rate with many players (means 0.9 to 0.6)", xlabel="players", ylabel="nats per round")
    axes.set_xticks(player_counts[::2], labels=map(str, player_counts[::2]))
    axes.minorticks_off()


def check_concavity(axes: Axes, rng: np.random.Generator, instances: int) -> None:
    def is_concave(means: np.ndarray) -> bool:
        values = [channel.optimal_input(means, rho).value for rho in RHOS]
        return bool(np.diff(values, 2).max() <= 1e-12 * values[-1])

    concave = sum(is_concave(sample_means(rng, 5)) for _ in range(instances))
    print(f"Two players: max E0 is concave in rho on {concave:,} of {instances:,} instances.")
    means, rhos = [1, 1, 1, 0.6], np.linspace(0.6, 0.8, 81)
    values = np.array([channel.optimal_input(means, rho, n_players=4).value for rho in rhos])
    curvature = np.diff(values, 2)
    print(f"J=4 on {means}: second difference {curvature.max():+.1e} at rho = {rhos[1 + curvature.argmax()]:.3f}.")
    axes.plot((rhos[1:] + rhos[:-1]) / 2, np.diff(values) / np.diff(rhos), label=f"J = 4, means {means}")
    axes.set(title="The slope of max E0 can jump up", xlabel="rho", ylabel="nats per round")


def plot_two_player_rates(axes: Axes) -> None:
    best = np.linspace(0, 1, 51)
    axes.plot(best, [channel.capacity([mean, 0], one_way=True).value for mean in best], label="one way")
    for ratio, label in [
        (1, "two ways, equal arms"),
        (0.5, "two ways, second arm half"),
        (0, "two ways, second arm 0"),
    ]:
        axes.plot(best, [channel.capacity([mean, ratio * mean]).value for mean in best], "--", label=label)
    axes.set(title="Achievable rates of two players", xlabel="best mean", ylabel="nats per round and direction")


def plot_unequal_inputs(axes: Axes, rng: np.random.Generator, instances: int) -> None:
    for means in ([0.9, 0.9], [0.9, 0.6], [0.99, 0.01]):
        rates = [channel.capacity_pair(means, weight=weight).values for weight in np.linspace(0.001, 0.999, 61)]
        (line,) = axes.plot(*np.transpose(rates), label=f"means {means}")
        axes.plot(*[channel.capacity(means).value] * 2, "o", color=line.get_color())
    axes.set(title="Unequal inputs (dot: common input)", xlabel="nats to player 0", ylabel="nats to player 1")
    trials = [sample_means(rng, 4) for _ in range(instances)]
    gain = max(np.mean(channel.capacity_pair(m).values) / channel.capacity(m).value for m in trials) - 1
    print(f"Unequal inputs raise the sum of the rates by a fraction of {gain:.0e} on {instances:,} instances.")


def plot_mismatch(axes: Axes, rng: np.random.Generator, instances: int) -> None:
    samples = [3, 10, 30, 100, 300, 1000]
    for means in ([0.9, 0.6, 0.3], [0.2, 0.1, 0.05]):
        matched_rate = channel.capacity(means).value
        losses = []
        for n in samples:
            # Laplace's rule keeps the estimates off 0 and 1.
            estimates = (rng.binomial(n, means, (instances, 3)) + 1) / (n + 2)
            losses.append(1 - np.mean([channel.capacity(means, assumed=e).value for e in estimates]) / matched_rate)
        print(
            f"Shared estimate of {means}:",
            ", ".join(f"{x:.2%} from {n} samples" for x, n in zip(losses, samples, strict=True)),
        )
        axes.loglog(samples, losses, "o-", label=f"means {means}")
    axes.set(title="Rate lost to a shared estimate", xlabel="samples per arm", ylabel="fraction lost")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=100_000, help="for the two-arm question; others scale")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--figure", type=Path, default="open-questions.png")
    options = parser.parse_args()
    rng, reduced_instances = np.random.default_rng(options.seed), max(2, options.instances // 250)

    figure = Figure(figsize=(12, 7), layout="constrained")
    panels = figure.subplots(2, 3).ravel()
    check_two_best_arms(rng, options.instances)
    plot_support_sizes(panels[0], rng, reduced_instances)
    plot_rates_by_player_count(panels[1])
    check_concavity(panels[2], rng, reduced_instances)
    plot_two_player_rates(panels[3])
    plot_unequal_inputs(panels[4], rng, reduced_instances)
    plot_mismatch(panels[5], rng, reduced_instances)
    for axes in panels:
        axes.legend(frameon=False)
    figure.savefig(options.figure.expanduser(), dpi=80)


if __name__ == "__main__":
    main()
