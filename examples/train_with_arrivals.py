"""Train one hold policy for players who arrive and depart, and compare it with Randomized Selfish KL-UCB."""

import argparse

import numpy as np
import torch
from stable_baselines3 import PPO

from mmab_env import PoissonArrivals, UniformMeans, simulate
from mmab_env.reporting import compute_mean_interval
from mmab_env.training import ArmPolicy, Soap, TrainingEnv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=float, default=9e6, help="decisions in training")
parser.add_argument("--runs", type=int, default=20, help="games in the comparison")
parser.add_argument("--horizon", type=float, default=1e6)
parser.add_argument("--out", default="arrivals.zip")
args = parser.parse_args()
torch.set_num_threads(1)
torch.set_flush_denormal(True)

# A player does not know how long it will stay, so T is of no use to it. With T hidden, short games teach long ones.
game = {"n_players": PoissonArrivals(rate=1e-3, mean_duration=1000, max_players=10), "reveal_horizon": False}
env = TrainingEnv(256, action="hold", privileged=True, means=UniformMeans(10), horizon=range(2000, 8000), **game)
model = PPO(
    ArmPolicy, env, n_steps=64, batch_size=1024, n_epochs=1, gamma=0.998, gae_lambda=0.85, seed=0, device="cpu",
    learning_rate=lambda remaining: 4e-3 * max(remaining, 0), policy_kwargs={"optimizer_class": Soap},
)  # fmt: skip
model.learn(int(args.steps)).save(args.out)

for description, means in ("drawn uniformly", UniformMeans(10)), ("from 0.9 to 0.1", np.linspace(0.9, 0.1, 10)):
    print(f"\nMeans {description}: regret with a 95% margin, and the share of the optimal reward")
    for agent in args.out, "rnd-selfish-klucb":
        result = simulate(agent, means=means, runs=args.runs, horizon=args.horizon, **game)
        mean, margin = compute_mean_interval(result.final_regret)
        print(f"{agent:20} {mean:9,.0f} ± {margin:<6,.0f} {result.reward_share.mean():.1%}")
