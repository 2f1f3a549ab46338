"""Train one PPO policy for all players by self-play with hold actions, and evaluate it on games of 1e5 rounds."""

import argparse
import time
from pathlib import Path

import torch
from stable_baselines3 import PPO

from mmab_env import UniformMeans, simulate
from mmab_env.reporting import compute_mean_interval
from mmab_env.training import ArmPolicy, RegretEvalCallback, Soap, TrainingEnv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--frames", type=float, default=6e6, help="training timesteps, each of which is one decision")
parser.add_argument("--runs", type=int, default=2000, help="games in each cell of the comparison")
parser.add_argument("--horizon", type=int, default=100_000, help="T in validation and in the comparison")
parser.add_argument("--out", type=Path, default=Path("self_play.zip"), help="the file for the best model")
args = parser.parse_args()

torch.set_num_threads(1)
torch.set_flush_denormal(True)
horizons = range(args.horizon // 100 + 1, 3 * args.horizon)
env = TrainingEnv(256, action="hold", privileged=True, means=UniformMeans(6), n_players=range(2, 5), horizon=horizons)
model = PPO(
    ArmPolicy, env, n_steps=64, batch_size=1024, n_epochs=1, gamma=1.0, gae_lambda=0.9, seed=0, device="cpu",
    learning_rate=lambda remaining: 3e-3 * max(remaining, 0), policy_kwargs={"optimizer_class": Soap},
)  # fmt: skip
# The mean regret is heavy-tailed, so a few large evaluations select better than many small ones.
validation = RegretEvalCallback(args.out, interval=int(args.frames // 4) + 1, runs=args.runs, horizon=args.horizon)
model.learn(int(args.frames), callback=validation)

print(f"Trained in {time.process_time():.0f} CPU seconds\n timesteps  validation regret")
for timesteps, regret in validation.curve:
    print(f"{timesteps:10,}  {regret:8.1f}")

print(f"\nMean team regret on {args.runs:,} new games of T={args.horizon:,}, with 95% intervals")
for n_arms, n_players in (5, 3), (10, 5):
    game = {"means": UniformMeans(n_arms), "n_players": n_players, "horizon": args.horizon}
    for team in str(args.out), "rnd-selfish-klucb":
        mean, margin = compute_mean_interval(simulate(team, runs=args.runs, **game).final_regret)
        print(f"K={n_arms:<2} J={n_players}  {team:20} {mean:8.1f} ± {margin:.1f}")
