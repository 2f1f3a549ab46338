"""One workload per interface. Each function does the setup and returns the callable to time."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

import mmab_env

Workload = Callable[[], Any]


def make_simulate_workload(team: Any, runs: int, **game: Any) -> Workload:
    mmab_env.simulate(team, **game | {"horizon": 10})  # Compile outside the timed call.
    return lambda: mmab_env.simulate(team, runs=runs, **game)


def make_step_workload(env: Any, actions: list[Any]) -> Workload:
    def run_workload() -> None:
        if hasattr(env, "reset"):
            env.reset(seed=0)
        step = env.step
        for action in actions:
            step(action)

    run_workload()
    return run_workload


def sample_actions(shape: tuple[int, ...], **game: Any) -> Any:
    return np.random.default_rng(0).integers(len(game["means"]), size=(int(game["horizon"]), *shape))


def sample_action_dicts(**game: Any) -> list[dict[str, int]]:
    actions = sample_actions((game["n_players"],), **game).tolist()
    return [{f"player_{player}": arm for player, arm in enumerate(arms)} for arms in actions]


def make_parallel_workload(**game: Any) -> Workload:
    return make_step_workload(mmab_env.parallel_env(**game), sample_action_dicts(**game))


def make_vector_workload(n_games: int, **game: Any) -> Workload:
    return make_step_workload(
        mmab_env.vector_env(n_games, **game), list(sample_actions((n_games, game["n_players"]), **game))
    )


def make_single_agent_workload(partners: str, **game: Any) -> Workload:
    return make_step_workload(
        gymnasium.make(mmab_env.ENV_ID, partners=partners, **game), sample_actions((), **game).tolist()
    )


def make_single_agent_vector_workload(partners: str, n_games: int, **game: Any) -> Workload:
    env = gymnasium.make_vec(mmab_env.ENV_ID, num_envs=n_games, partners=partners, **game)
    return make_step_workload(env, list(sample_actions((n_games,), **game)))


def make_act_workload(team: Any, **game: Any) -> Workload:
    env = mmab_env.parallel_env(**game)

    def run_workload() -> None:
        observations, _ = env.reset(seed=0)
        agents = mmab_env.make_team(team, env)
        while env.agents:
            observations = env.step({name: agents[name].act(observations[name]) for name in env.agents})[0]

    run_workload()
    return run_workload


def make_aec_workload(**game: Any) -> Workload:
    env, arms = mmab_env.env(**game), sample_actions((game["n_players"],), **game).ravel().tolist()

    def run_workload() -> None:
        env.reset(seed=0)
        for arm, _ in zip(arms, env.agent_iter(), strict=False):
            env.last()
            env.step(arm)

    run_workload()
    return run_workload
