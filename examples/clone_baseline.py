"""Clone a baseline by behavioral cloning, then evaluate the clone on other games."""

import argparse

import torch
from torch import nn

from mmab_env import Layout, UniformMeans, iterate_rollouts, simulate
from mmab_env.engine import BatchPolicy
from mmab_env.features import FEATURES
from mmab_env.reporting import compute_mean_interval

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--expert", default="rnd-selfish-klucb", help="the agent to clone")
parser.add_argument("--updates", type=int, default=2000, help="gradient steps, each on one new game")
parser.add_argument("--runs", type=int, default=200, help="evaluation games")
parser.add_argument("--horizon", type=int, default=500)
args = parser.parse_args()

N_ARMS, WIDTH, LEARNING_RATE = 5, 32, 0.02
DATASET_SEED, EVALUATION_SEED = 0, 1  # Different seeds share no game.
game = {"means": UniformMeans(N_ARMS), "n_players": 3, "horizon": args.horizon}
layout = Layout(N_ARMS, observation="statistics")

# One network scores each arm from that arm's features, so the policy does not depend on the order of the arms.
torch.manual_seed(0)
network = nn.Sequential(
    nn.Linear(len(FEATURES), WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1)
)


def compute_logits(observations):
    """Map (n, layout.size) observations to (n, K) logits."""
    features = torch.from_numpy(observations[:, layout.statistics]).unflatten(1, (N_ARMS, len(FEATURES)))
    return network(2 * features - 1).squeeze(2)


class Clone(BatchPolicy):
    observation = "statistics"

    @torch.no_grad()
    def probabilities(self, observations, first):
        return compute_logits(observations).softmax(dim=1).numpy()


optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.updates)
dataset = iterate_rollouts(
    args.expert,
    runs=args.updates,
    seed=DATASET_SEED,
    chunk_runs=1,
    chunk_rounds=args.horizon,
    observation="statistics",
    **game,
)
for chunk in dataset:
    logits = compute_logits(chunk.observations.reshape(-1, layout.size))
    loss = nn.functional.cross_entropy(logits, torch.from_numpy(chunk.actions).flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    scheduler.step()

print(f"Team regret ± 95% margin over {args.runs} new games")
for label, team in {"expert": args.expert, "clone": Clone, "random": "random"}.items():
    mean, margin = compute_mean_interval(simulate(team, runs=args.runs, seed=EVALUATION_SEED, **game).final_regret)
    print(f"{label:8}{mean:7.1f} ± {margin:.1f}")
