"""Train a PPO learner beside two copies of each protocol, and measure whether it keeps clear of their messages.

The interference rate is the fraction of the partners' pulls in which the learner is on the same arm. A learner that
keeps clear of messages has a lower rate than other agents while the partners communicate.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from stable_baselines3 import PPO

from mmab_env import UniformMeans, simulate, trace
from mmab_env.engine import Phase
from mmab_env.reporting import compute_mean_interval, plot_trace
from mmab_env.training import ArmPolicy, RegretEvalCallback, Soap, TrainingEnv

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--frames", type=float, default=2e5, help="training timesteps for each learner")
parser.add_argument("--runs", type=int, default=60, help="games for each mean regret; half of them are traced")
parser.add_argument("--horizon", type=int, default=1_000_000)
parser.add_argument("--out", type=Path, default=Path(), help="directory for the models and the figure")
args = parser.parse_args()

PARTNERS = ["sic-mmab-adapted", "ec-sic", "coded-mmab"]
GAME = {"means": UniformMeans(5, 0.3, 1.0), "n_players": 3, "horizon": args.horizon}
# Tracing every round would be slow. Each traced round is weighted by the rounds since the previous one.
TRACED_ROUNDS = np.unique(np.geomspace(1, args.horizon, 10_000).round().astype(int))


def train_learner(partner):
    """Return the path of the best model. The reward is the team's, so displacing a partner gains nothing."""
    path = args.out / f"beside-{partner}.zip"
    env = TrainingEnv(64, team=["learner", partner, partner], action="hold", privileged=True, **GAME)
    model = PPO(
        ArmPolicy, env, n_steps=64, batch_size=512, n_epochs=2, gamma=1.0, gae_lambda=0.9, seed=0, device="cpu",
        learning_rate=lambda remaining: 3e-3 * max(remaining, 0), policy_kwargs={"optimizer_class": Soap},
    )  # fmt: skip
    model.learn(int(args.frames), RegretEvalCallback(path, interval=int(args.frames // 2) + 1, runs=args.runs))
    return str(path)


def measure_interference(game_trace):
    """Return the interference rates while the partners communicate and at other times, or NaN without such pulls."""
    weights = np.diff(game_trace.rounds, prepend=0)[:, None]
    is_shared = game_trace.arms[:, 1:] == game_trace.arms[:, :1]
    is_message = game_trace.phases[:, 1:] == Phase.COMMUNICATE
    return [
        np.average(is_shared, weights=weights * mask) if mask.any() else np.nan for mask in (is_message, ~is_message)
    ]


def format_mean(values):
    values = values[~np.isnan(values)]
    return "{:,.1f} ± {:,.1f}".format(*compute_mean_interval(values)) if len(values) > 1 else "-"


torch.set_num_threads(1)
torch.set_flush_denormal(True)
figure, axes = plt.subplots(len(PARTNERS), figsize=(10, 9), sharex=True, layout="constrained")
print("| Partners | Player 0 | Team regret | Interference with messages (%) | At other times (%) |")
print("| --- | --- | --- | --- | --- |")
for partner, ax in zip(PARTNERS, axes, strict=True):
    agents = {"PPO": train_learner(partner)} | {name: name for name in ("learned", "rnd-selfish-klucb", partner)}
    for label, agent in agents.items():
        team = [agent, partner, partner]
        traces = [trace(team, run=run, rounds=TRACED_ROUNDS, **GAME) for run in range(args.runs // 2)]
        rates = 100 * np.array([measure_interference(each) for each in traces])
        cells = map(format_mean, (simulate(team, runs=args.runs, **GAME).final_regret, *rates.T))
        print(f"| {partner} | {label} |", " | ".join(cells), "|", flush=True)
        if label == "PPO":
            plot_trace(traces[0], ax, xscale="log").set_title(f"PPO as player 0, beside two {partner}")
figure.savefig(args.out / "among_baselines.png", dpi=100)
plt.close(figure)
