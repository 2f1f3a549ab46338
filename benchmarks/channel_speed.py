"""CPU time of the channel's main functions, after compilation. Exits with 1 on a regression."""

import sys
import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

from mmab_env import channel

EXCHANGES = 20_000
CALLS_ON_100_ARMS: dict[str, Callable[[np.ndarray], object]] = {
    "capacity_bounds": channel.capacity_bounds,
    "capacity_region": channel.capacity_region,
    "sphere_packing_exponent": partial(channel.sphere_packing_exponent, 1e-3),
    "sphere_packing_exponent, one way": partial(channel.sphere_packing_exponent, 1e-3, one_way=True),
    "expurgated_exponent": partial(channel.expurgated_exponent, 1e-3),
    "joint_decoding_rate, J=8": partial(channel.joint_decoding_rate, n_players=8),
    "joint_decoding_rate, J=128": partial(channel.joint_decoding_rate, n_players=128),
    "joint_decoding_bound, J=128": partial(channel.joint_decoding_bound, 256, 10**5, n_players=128),
    "two_way_code, random, J=16": partial(channel.two_way_code, "random", 2, n_players=16),
    "evaluate_mismatch": lambda means: channel.evaluate_mismatch(means, [means, means**2]),
    "compare_input_rules": partial(channel.compare_input_rules, n_samples=100),
}


def measure_seconds(call: Callable[[], object], repeat: int = 7) -> float:
    call()
    return float(np.median(timeit.repeat(call, timer=time.process_time, number=1, repeat=repeat)))


def main() -> bool:
    rng = np.random.default_rng(0)
    search_seconds = {}
    for n_arms, n_players in [(10, 2), (100, 2), (1000, 2), (10, 8), (1000, 8), (1000, 128)]:
        search = partial(channel.optimal_input, rng.random(n_arms), 0.5, n_players=n_players)
        search_seconds[n_arms, n_players] = measure_seconds(search)
        print(f"optimal_input, K={n_arms:,}, J={n_players}: {1e3 * search_seconds[n_arms, n_players]:.2f} ms")
    means = rng.random(10)
    print(f"optimal_pair, K=10: {1e3 * measure_seconds(partial(channel.optimal_pair, means, 0.5)):.0f} ms")
    print(
        f"shortest_length, K=10: {1e3 * measure_seconds(partial(channel.shortest_length, 2**16, 1e-6, means)):.0f} ms"
    )

    speeds = []
    for means in ([0.9, 0.6, 0.3], [0.2, 0.1], [0.01, 0.01]):
        experiment = partial(channel.link_experiment, "random", means, bits=8, length=64, exchanges=EXCHANGES)
        speeds.append(2 * EXCHANGES / measure_seconds(experiment))
        print(f"link_experiment, 256 messages, n=64, means {means}: {speeds[-1]:,.0f} words/s")

    instances = rng.random(100), np.linspace(0.9, 0.8, 100), np.full(100, 0.5), np.arange(100) % 2.0
    slowest = {}
    for name, call in CALLS_ON_100_ARMS.items():
        slowest[name] = max(measure_seconds(partial(call, means), repeat=1) for means in instances)
        print(f"{name}, K=100, slowest of {len(instances)} instances: {1e3 * slowest[name]:.0f} ms")
    is_search_fast = search_seconds[10, 2] < 5e-3 and search_seconds[1000, 2] < 100 * search_seconds[10, 2]
    return is_search_fast and min(speeds) > 1e5 and max(slowest.values()) < 1


if __name__ == "__main__":
    sys.exit(not main())
