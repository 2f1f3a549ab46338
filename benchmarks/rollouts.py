"""Print the speed of `collect_rollouts`, `iterate_rollouts` and `intervene`."""

from collections import deque
from functools import partial

from timing import make_game_settings, measure_cpu_seconds, print_table

from mmab_env import collect_rollouts, intervene, iterate_rollouts

AGENTS = ("random", "rnd-selfish-klucb", "coded-mmab", "huang", "learned")
# (runs, horizon): many short runs, and one long run.
SIZES = ((50, 1000), (1, 50_000))
INTERVENTION_HORIZON = 10**6


def consume_chunks(agent, **keywords):
    deque(iterate_rollouts(agent, **keywords), maxlen=0)


def measure_datasets():
    for agent in AGENTS:
        for observation in ("last", "statistics"):
            rates = []
            for runs, horizon in SIZES:
                settings = make_game_settings(horizon=horizon, observation=observation)
                workloads = (partial(read, agent, runs=runs, **settings) for read in (collect_rollouts, consume_chunks))
                rates += [runs * horizon * settings["n_players"] / each for each in measure_cpu_seconds(*workloads)]
            yield f"`{agent}`", observation, *rates


def measure_interventions():
    settings = make_game_settings(horizon=INTERVENTION_HORIZON)
    for agent in ("rnd-selfish-klucb", "coded-mmab"):
        workload = partial(intervene, agent, collisions="hide", rounds=range(1000, 1100), **settings)
        yield f"`{agent}`", *measure_cpu_seconds(workload)


if __name__ == "__main__":
    columns = [f"{runs} x {horizon:,}, {form}" for runs, horizon in SIZES for form in ("whole", "chunks")]
    print_table("Player-steps per second, by runs x rounds", ["Agent", "Observation", *columns], measure_datasets())
    print_table(f"One intervention at T={INTERVENTION_HORIZON:,}", ["Agent", "CPU seconds"], measure_interventions())
