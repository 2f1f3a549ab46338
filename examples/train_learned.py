"""Train the policy that ships as `learned`, by actor-critic self-play with hold actions.

    python examples/train_learned.py --out weights.npz
    mmab run --agent learned:weights=weights.npz --means 0.9,0.7,0.5,0.3,0.1 --players 3 --horizon 1000

The objective is the team's undiscounted regret. The critic reads the privileged features, and the actor never does.
A stopped run resumes from its checkpoint.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from baselines.learned import load_weights, save_weights
from mmab_env import UniformMeans
from mmab_env.features import FEATURES
from mmab_env.training import INDEX_FEATURES, PRIVILEGED_FEATURES, ArmNetwork, Soap, TrainingEnv, append_index_features

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--out", type=Path, default=Path("weights.npz"))
parser.add_argument("--updates", type=int, default=16_000, help="gradient steps in all")
parser.add_argument("--initial-weights", type=Path, help="a weights file of any version to start from")
parser.add_argument("--games", type=int, default=128, help="games in play at once in a typical environment")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

ROLLOUT_STEPS, UPDATES_PER_ROLLOUT, ROLLOUTS_PER_CHECKPOINT = 128, 8, 20
ACTOR_RATE, CRITIC_RATE, ENTROPY_WEIGHT, GAE_LAMBDA, MAX_RATIO = 1e-3, 5e-3, 5e-4, 0.85, 1.4
# The actor's learning rate rises only after the critic has had this many updates.
CRITIC_WARMUP_UPDATES, ACTOR_WARMUP_UPDATES = 100, 40
MAX_DEFICIT = 4.5
# A state whose expected regret exceeds this many scales is down-weighted, so that one game cannot dominate a batch.
MAX_SCALED_VALUE = 8.0
# A nearly deterministic decision has almost no gradient, so few of them are kept, with importance weights.
MIN_KEEP_PROBABILITY = 0.1
ACTOR_INPUT_COUNT = len(FEATURES) + len(INDEX_FEATURES)


def make_clustered_sampler(n_arms):
    """Return a sampler whose means often lie in a narrow interval, where wrong commitments are most probable."""

    def sample_means(rng):
        width = 1.0 if rng.random() < 0.3 else 10 ** rng.uniform(-1.2, -0.4)
        return rng.beta(0.7, 0.7) * (1 - width) + width * rng.random(n_arms)

    return sample_means


# (means, J, T, games relative to --games, whether the regret scale depends on the spread of the means)
TASKS = [
    (UniformMeans(5), range(2, 4), range(120, 15_000), 1.5, False),
    (UniformMeans(10), range(2, 6), range(120, 15_000), 2, False),
    (make_clustered_sampler(5), range(1, 5), range(20_000, 2_000_000), 1, True),
    (make_clustered_sampler(9), range(2, 7), range(20_000, 2_000_000), 1, True),
    (make_clustered_sampler(14), range(5, 11), range(2000, 2_000_000), 0.5, True),
]


class Batch(NamedTuple):
    inputs: torch.Tensor  # (K, decisions, features): the actor's inputs, then the privileged features
    actions: torch.Tensor
    probabilities: torch.Tensor
    advantages: torch.Tensor  # in regret, so lower is better
    returns: torch.Tensor
    state_weights: torch.Tensor
    keep_probabilities: torch.Tensor


class Collector:
    """Plays one environment with the current actor. Its games continue from one rollout to the next."""

    def __init__(self, means, n_players, horizon, relative_size, scale_by_spread):
        n_games = max(int(relative_size * args.games), len(n_players))
        self.env = TrainingEnv(
            n_games, reward="expected", action="hold", privileged=True, means=means, n_players=n_players,
            horizon=horizon,
        )  # fmt: skip
        self.env.seed(int(rng.integers(2**62)))
        self.observations, self.scale_by_spread = self.env.reset(), scale_by_spread

    def build_actor_inputs(self):
        return append_index_features(self.observations[:, self.env.layout.statistics])

    def append_privileged_features(self, inputs, rows):
        privileged = torch.from_numpy(self.observations[rows, self.env.layout.size :])
        return torch.cat([inputs[:, rows], privileged.unflatten(1, (len(inputs), -1)).transpose(0, 1)], -1)

    def estimate_regret_scales(self):
        """Approximate a good team's regret in each game, so that all kinds of game have a similar weight."""
        env = self.env
        scales = 0.15 * env.n_players**0.9 * env.layout.n_arms**0.6 * np.log(env.horizons) ** 2
        return scales / np.sqrt(np.ptp(env.means, axis=1) + 0.02) if self.scale_by_spread else scales

    @torch.no_grad()
    def collect_batch(self):
        env, kept_inputs, steps, rows = self.env, [], [], np.arange(self.env.num_envs)
        for _ in range(ROLLOUT_STEPS):
            inputs = self.build_actor_inputs()
            policy = actor(inputs).softmax(0).numpy()
            cumulative = policy.cumsum(0)
            actions = (cumulative < rng.random(len(rows)) * cumulative[-1]).sum(0)
            keep_probabilities = np.clip(1.5 * np.sqrt(1 - policy.max(0)), MIN_KEEP_PROBABILITY, 1)
            is_kept = rng.random(len(rows)) < keep_probabilities
            kept_inputs.append(self.append_privileged_features(inputs, rows[is_kept]))
            decision = is_kept, actions, policy[actions, rows], keep_probabilities, env.deciding_players
            scales = self.estimate_regret_scales()
            self.observations, rewards, dones, _ = env.step(actions)
            steps.append((*decision, scales, -rewards * env.n_players, dones))
        is_kept, actions, probabilities, keep_probabilities, players, scales, regrets, dones = map(
            np.array, zip(*steps, strict=True)
        )
        inputs, values = torch.cat(kept_inputs, 1), np.zeros(is_kept.shape)
        values[is_kept] = torch.cat([predict_log_regret(chunk) for chunk in inputs.split(256, 1)]).exp()
        last_values = predict_log_regret(self.append_privileged_features(self.build_actor_inputs(), rows)).exp()
        advantages = compute_advantages(values, last_values.numpy(), regrets, dones, players, is_kept)
        state_weights = 1 / np.maximum(scales, values / MAX_SCALED_VALUE)
        columns = actions, probabilities, advantages, values + advantages, state_weights, keep_probabilities
        return Batch(inputs, *(torch.tensor(column[is_kept], dtype=torch.float32) for column in columns))


def predict_log_regret(inputs):
    """The regret until the end of the game is modeled as a sum of positive terms, one for each arm."""
    return (critic(inputs) / 3).logsumexp(0)


def compute_advantages(values, last_values, regrets, dones, players, is_kept):
    """Estimate advantages by GAE along each player's own kept decisions. The arrays are (steps, games)."""
    returns = np.outer(last_values, np.ones(players.max() + 1))
    advantages, games = np.zeros_like(values), np.arange(len(last_values))
    for step in reversed(range(len(values))):
        returns[dones[step]] = 0
        returns += regrets[step, :, None]
        advantages[step] = returns[games, players[step]] - values[step]
        returns[games, players[step]] -= (1 - GAE_LAMBDA) * advantages[step] * is_kept[step]
    return advantages


def compute_loss(batch, rows, entropy_weight):
    """Return PPO's clipped loss plus the critic's Poisson loss, which fits the mean of a heavy-tailed return."""
    inputs = batch.inputs.index_select(1, rows)
    actions, probabilities, advantages, returns, state_weights, keep_probabilities = (each[rows] for each in batch[1:])
    log_policy = actor(inputs[..., :ACTOR_INPUT_COUNT]).log_softmax(0)
    ratios = log_policy.gather(0, actions.long()[None])[0].exp() / probabilities
    costs = torch.maximum(ratios * advantages, ratios.clamp(1 / MAX_RATIO, MAX_RATIO) * advantages) * state_weights
    actor_loss = (costs + entropy_weight * (log_policy.exp() * log_policy).sum(0)) / keep_probabilities
    critic_rows = slice(len(rows) // 2)
    log_values = predict_log_regret(inputs[:, critic_rows])
    critic_loss = (log_values.exp() - returns[critic_rows] * log_values) * state_weights[critic_rows]
    return actor_loss.sum() + critic_loss.sum()


def apply_gradients(update):
    """Clip each network's gradient to 5 times its running norm, and step with linearly decaying learning rates."""
    actor_rate = ACTOR_RATE * np.clip((update - CRITIC_WARMUP_UPDATES) / ACTOR_WARMUP_UPDATES, 0, 1).item()
    for group, rate in zip(optimizer.param_groups, (actor_rate, CRITIC_RATE), strict=True):
        max_norm = 5 * group.get("norm", np.inf)
        norm = min(torch.nn.utils.clip_grad_norm_(group["params"], max_norm).item(), max_norm)
        group["norm"] = 0.95 * group.get("norm", norm) + 0.05 * norm
        group["lr"] = rate * (1 - update / args.updates)
    optimizer.step()
    optimizer.zero_grad()


def train_on_rollout(updates):
    batches = [collector.collect_batch() for collector in collectors]
    minibatches = [torch.randperm(len(batch.actions)).tensor_split(len(updates)) for batch in batches]
    for update, *row_sets in zip(updates, *minibatches, strict=True):
        for batch, rows in zip(batches, row_sets, strict=True):
            compute_loss(batch, rows, ENTROPY_WEIGHT * (1 - update / args.updates) ** 2).backward()
        apply_gradients(update)


torch.set_num_threads(1)
torch.set_flush_denormal(True)
torch.manual_seed(args.seed)
actor = ArmNetwork(ACTOR_INPUT_COUNT, width=48, max_deficit=MAX_DEFICIT)
critic = ArmNetwork(ACTOR_INPUT_COUNT + len(PRIVILEGED_FEATURES), width=32)
optimizer = Soap([{"params": actor.parameters()}, {"params": critic.parameters()}])
components = {"actor": actor, "critic": critic, "optimizer": optimizer}
if args.initial_weights:
    actor.import_weights(load_weights(args.initial_weights))

args.out.parent.mkdir(parents=True, exist_ok=True)
checkpoint_path, update_count = args.out.with_suffix(f".seed{args.seed}.checkpoint"), 0
if checkpoint_path.exists():
    checkpoint = torch.load(checkpoint_path, weights_only=True)
    for name, component in components.items():
        component.load_state_dict(checkpoint[name])
    update_count = checkpoint["update_count"]
    print(f"resuming from {checkpoint_path} after {update_count} updates")

rng = np.random.default_rng([args.seed, update_count])
collectors = [Collector(*task) for task in TASKS]
while update_count < args.updates:
    pending = range(update_count, args.updates)[: ROLLOUTS_PER_CHECKPOINT * UPDATES_PER_ROLLOUT]
    for start in range(0, len(pending), UPDATES_PER_ROLLOUT):
        train_on_rollout(pending[start : start + UPDATES_PER_ROLLOUT])
    update_count = pending.stop
    save_weights(args.out, actor.export_weights())
    checkpoint = {name: component.state_dict() for name, component in components.items()}
    temporary_path = checkpoint_path.with_suffix(".unfinished")
    torch.save(checkpoint | {"update_count": update_count}, temporary_path)
    temporary_path.replace(checkpoint_path)
    totals = [collector.env.pop_regret_totals() for collector in collectors]
    mean_regrets = " ".join(f"{total / count:7.1f}" if count else "      -" for total, count in totals)
    print(f"update {update_count:6}  mean regret by task {mean_regrets}  CPU {time.process_time():.0f} s", flush=True)
