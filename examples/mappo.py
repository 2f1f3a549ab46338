"""Train MAPPO with TorchRL, and benchmark its actor against Selfish.

The trained actor is an agent like any other, so the command line accepts it too:

    PYTHONPATH=examples mmab bench short --out out/short --agent mappo:MAPPOPolicy:path=out/mappo/mappo.pt
"""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tensordict import TensorDictBase
from tensordict.nn import TensorDictModule
from torch import Tensor, nn
from torchrl.collectors import Collector
from torchrl.envs import EnvBase
from torchrl.modules import ProbabilisticActor
from torchrl.objectives.multiagent import MAPPOLoss

from mmab_env import UniformMeans, bench
from mmab_env.engine import BatchPolicy
from mmab_env.features import FEATURES
from mmab_env.training import TorchRLEnv

N_ARMS, N_PLAYERS, HORIZON = 5, 3, 100
GAME = {"means": UniformMeans(N_ARMS), "n_players": N_PLAYERS, "horizon": HORIZON}
N_GAMES = 256
ROUNDS_PER_BATCH = N_GAMES * HORIZON
# New rounds cost less than a second pass over old ones.
EPOCHS, MINIBATCHES, WIDTH = 1, 32, 32
LEARNING_RATE, GAMMA, GAE_LAMBDA, ENTROPY_COEFFICIENT, MAX_GRADIENT_NORM = 5e-3, 0.97, 0.8, 0.003, 1.0
# Centering and scaling the features, which lie in [0, 1], and scaling the logits both speed up learning.
FEATURE_CENTER, FEATURE_SCALE, LOGIT_SCALE = 0.5, 4.0, 3.0

OBSERVATION, ACTION, REWARD = ("agents", "observation"), ("agents", "action"), ("agents", "reward")
LOGITS, VALUE = ("agents", "logits"), ("agents", "state_value")


def extract_arm_features(observations: Tensor, n_arms: int) -> Tensor:
    """Map (..., size) to (K, ..., features). Pooling over arms is fastest on the first axis."""
    features = observations[..., -n_arms * len(FEATURES) :].unflatten(-1, (n_arms, -1))
    return (features - FEATURE_CENTER).mul_(FEATURE_SCALE).movedim(-2, 0).contiguous()


class Actor(nn.Module):
    """Scores each arm from one player's observation. The arms share the weights, which therefore fit any K."""

    def __init__(self, n_arms: int) -> None:
        super().__init__()
        self.n_arms = n_arms
        self.embed = nn.Sequential(nn.Linear(len(FEATURES), WIDTH), nn.ReLU())
        self.mix, self.context = nn.Linear(WIDTH, WIDTH, bias=False), nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, 1, bias=False)

    def forward(self, observations: Tensor) -> Tensor:
        embeddings = self.embed(extract_arm_features(observations, self.n_arms))
        hidden = (self.mix(embeddings) + self.context(embeddings.mean(0))).relu()
        return LOGIT_SCALE * self.head(hidden).squeeze(-1).movedim(0, -1)


class Critic(nn.Module):
    """Estimates each player's return from the true means and the observations of the whole team."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(1 + N_PLAYERS * len(FEATURES), WIDTH), nn.ReLU())
        self.head = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, N_PLAYERS))

    def forward(self, state: Tensor, observations: Tensor) -> Tensor:
        means = (state[..., :N_ARMS, None].movedim(-2, 0) - FEATURE_CENTER) * FEATURE_SCALE
        inputs = torch.cat([means, extract_arm_features(observations, N_ARMS).flatten(-2)], -1)
        return self.head(self.embed(inputs).sum(0)).unsqueeze(-1)


def train_mappo(env: EnvBase, actor: Actor, batch_count: int) -> Iterator[TensorDictBase]:
    """Update `actor` in place, and yield each batch after learning from it."""
    policy = ProbabilisticActor(
        TensorDictModule(actor, [OBSERVATION], [LOGITS]),
        in_keys={"logits": LOGITS},
        out_keys=[ACTION],
        distribution_class=torch.distributions.Categorical,
        distribution_kwargs={"validate_args": False},
        return_log_prob=True,
    )
    critic = TensorDictModule(Critic(), ["state", OBSERVATION], [VALUE])
    loss = MAPPOLoss(policy, critic, entropy_coeff=ENTROPY_COEFFICIENT, functional=False)
    loss.set_keys(action=ACTION, reward=REWARD, value=VALUE, sample_log_prob=policy.log_prob_keys[0])
    # In chunks, the activations of the critic fit in the CPU cache.
    loss.make_value_estimator(
        gamma=GAMMA, lmbda=GAE_LAMBDA, num_chunks=MINIBATCHES, deactivate_vmap=True, vectorized=False
    )
    optimizer = torch.optim.Adam(loss.parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, batch_count)
    # What TorchRL calls a frame is one round of one game.
    collector = Collector(
        env,
        policy,
        frames_per_batch=ROUNDS_PER_BATCH,
        total_frames=batch_count * ROUNDS_PER_BATCH,
        return_same_td=True,  # each batch is consumed before the next overwrites it
        auto_register_policy_transforms=False,
    )
    for batch in collector:
        with torch.no_grad():
            rounds = loss.value_estimator(batch).exclude("next", "collector").reshape(-1)
        for _ in range(EPOCHS):
            for indices in torch.randperm(len(rounds)).chunk(MINIBATCHES):
                terms = loss(rounds[indices])
                optimizer.zero_grad()
                (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
                nn.utils.clip_grad_norm_(actor.parameters(), MAX_GRADIENT_NORM)
                optimizer.step()
        schedule.step()
        yield batch
    collector.shutdown()


class MAPPOPolicy(BatchPolicy):
    """The actor whose weights are in the file `path`."""

    observation = "statistics"
    path: str = "out/mappo/mappo.pt"

    def __post_init__(self) -> None:
        self.actor = Actor(self.n_arms)
        self.actor.load_state_dict(torch.load(self.path))

    @torch.no_grad()
    def probabilities(self, observations: np.ndarray, first: np.ndarray) -> np.ndarray:
        return self.actor(torch.from_numpy(observations)).softmax(-1).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--batches", type=int, default=30, help=f"batches of {ROUNDS_PER_BATCH:,} rounds")
    parser.add_argument("--runs", type=int, default=1000, help="games in the benchmark")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the training")
    parser.add_argument("--out", type=Path, default="out/mappo", help="the directory for the weights and the results")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    torch.set_num_threads(1)  # the network is too small to gain from more
    torch.manual_seed(arguments.seed)
    env = TorchRLEnv(N_GAMES, return_state=True, regret_info=True, seed=arguments.seed, **GAME)
    actor, start_time = Actor(N_ARMS), time.process_time()
    print("    rounds  CPU seconds  team regret in training")
    for count, batch in enumerate(train_mappo(env, actor, arguments.batches), 1):
        if count == 1 or count % 5 == 0:
            regret = batch["next", "regret"][batch["next", "done"]].mean()
            print(f"{count * ROUNDS_PER_BATCH:10,}  {time.process_time() - start_time:11.0f}  {regret:6.1f}")
    weights_path = arguments.out / "mappo.pt"
    torch.save(actor.state_dict(), weights_path)

    # The benchmark plays the evaluation split, so these games are new.
    game = {"name": "uniform", "n_arms": N_ARMS, "n_players": N_PLAYERS, "horizon": HORIZON}
    suite = {"name": "mappo", "means": {"low": 0, "high": 1}, "games": game}
    mappo = {"agent": partial(MAPPOPolicy, path=str(weights_path)), "label": "mappo"}
    baselines = ["rnd-selfish-klucb", "selfish-ucb", "random", "centralized-ts"]
    results = bench.run_suite(
        suite, arguments.out / "results", agents=[mappo, *baselines], only=True, runs=arguments.runs, replace=True
    )
    print(f"\nTeam regret on {arguments.runs:,} new games, with standard errors")
    for label in "mappo", *baselines:
        regrets = results["uniform", label].final_regret
        print(f"{label:20} {regrets.mean():6.1f} ± {regrets.std(ddof=1) / len(regrets) ** 0.5:.1f}")


if __name__ == "__main__":
    main()
