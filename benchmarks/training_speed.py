"""The speed and memory of training and evaluation, in CPU time on one thread.

Without arguments it measures round actions, and needs `supersuit`. With `--hold-model`, it measures hold actions by
continuing to train, and by evaluating, a model that examples/self_play.py saved.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from stable_baselines3 import PPO
from training_learned import STANDARD_GAMES

from mmab_env import UniformMeans, parallel_env, simulate
from mmab_env.training import ArmPolicy, TrainingEnv

LARGE_GAME = {"means": UniformMeans(10), "n_players": 5, "horizon": 1000}
SMALL_GAME = {"means": UniformMeans(5), "n_players": 3, "horizon": 1000}
N_GAMES = 256


def measure_seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def measure_frame_rate(env, step_count):
    """Return the best of five repetitions, resets included."""
    actions = np.random.default_rng(0).integers(env.action_space.n, size=(step_count, env.num_envs))

    def play_actions():
        for step_actions in actions:
            env.step(step_actions)

    env.reset()
    return actions.size / min(measure_seconds(play_actions) for _ in range(5))


def make_supersuit_env(observation):
    import supersuit

    env = supersuit.pettingzoo_env_to_vec_env_v1(parallel_env(observation=observation, **LARGE_GAME))
    return supersuit.concat_vec_envs_v1(env, N_GAMES, base_class="stable_baselines3")


def report_round_actions():
    for observation in "last", "statistics":
        native = measure_frame_rate(TrainingEnv(N_GAMES, observation=observation, **LARGE_GAME), 1000)
        other = measure_frame_rate(make_supersuit_env(observation), 20)
        print(f"observation={observation}: {native:,.0f} frames/s, {native / other:.0f} x SuperSuit's {other:,.0f}")
    env = TrainingEnv(N_GAMES, stagger=True, **SMALL_GAME)
    model = PPO(ArmPolicy, env, n_steps=64, batch_size=2048, n_epochs=2, seed=0).learn(1)
    seconds = measure_seconds(lambda: model.learn(200_000))
    print(f"PPO in self-play: {model.num_timesteps / seconds:,.0f} frames/s")


def measure_hold_training(path, horizon):
    """Return the rounds and the decisions per second, and the process's peak resident memory in MiB."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    env = TrainingEnv(N_GAMES, action="hold", privileged=True, **SMALL_GAME | {"horizon": horizon})
    model = PPO(ArmPolicy, env, **get_training_keywords(PPO.load(path, device="cpu")))
    model.set_parameters(path)
    model.learn(1)
    # This starts new games, and only the rounds of those that finish are counted.
    env.pop_regret_totals()
    seconds = measure_seconds(lambda: model.learn(500_000))
    _, game_count = env.pop_regret_totals()
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return game_count * horizon / seconds, model.num_timesteps / seconds, peak_memory


def get_training_keywords(model):
    names = "n_steps", "batch_size", "n_epochs", "gamma", "gae_lambda", "policy_kwargs", "seed", "device"
    return {name: getattr(model, name) for name in names}


def report_hold_actions(path):
    for horizon in 100_000, 1_000_000:
        with ProcessPoolExecutor(1) as executor:  # a new process has its own peak memory
            round_rate, decision_rate, peak_memory = executor.submit(measure_hold_training, path, horizon).result()
        print(f"PPO, T={horizon:,}: {round_rate:.3g} rounds/s, {decision_rate:,.0f} decisions/s, {peak_memory:.0f} MiB")
    simulate(path, **SMALL_GAME)
    seconds = measure_seconds(lambda: [simulate(path, runs=50, **game) for game in STANDARD_GAMES])
    print(f"The model on the games of `standard`, 50 runs each: {seconds:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hold-model", help="the path of a .zip file")
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.hold_model:
        report_hold_actions(args.hold_model)
    else:
        report_round_actions()
