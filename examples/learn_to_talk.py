"""Learn codes in the communication environment, and plot their errors against the best hand-made codes.

A policy is a table of each player's arm, by round, own latest rewards and own message. The decoder is Bayesian: like
the hand-made codes, it knows the means and the other player's table. Two stages learn from played exchanges:

1. Annealed policy iteration over parity codes, which ignore rewards.
2. Policy gradient over the whole table, which adds the third arm and reactions to rewards.
"""

import argparse
import itertools
import time
from functools import partial, reduce
from pathlib import Path

import numba
import numpy as np
import torch
from matplotlib.figure import Figure

import mmab_env
from mmab_env import channel

MEANS, BITS = np.array([0.7, 0.5, 0.2]), 4
N_ARMS, N_MESSAGES = len(MEANS), 2**BITS
BATCH_SIZE, VALIDATION_BATCHES = 1024, 100
# Both temperatures are fractions of the current error, and fall to 0.
SEARCH_TEMPERATURE, GRADIENT_TEMPERATURE = 0.012, 0.07
LAST_SEARCH_BATCHES = 8
# The number of its own latest rewards that a player reacts to.
MEMORY = 3
INITIAL_LOGIT, INITIAL_NOISE, LEARNING_RATE = 6.0, 0.01, 0.045
# The factor by which each further bit of the message or of the memory scales a feature, so simple rules come first.
FEATURE_DECAY = 0.6
# The objective is a norm of the posterior. As its order grows, it tends to the probability of a correct guess.
FIRST_NORM_ORDER, LAST_NORM_ORDER = 2.0, 6.0
# The grid of the hand-made codes. Each is tried on `--trials / SELECTION_DIVISOR` exchanges.
SURPRISAL_SCALES, TARGET_ERRORS, BEST_ARM_SHARES = (1, 2, 4), np.geomspace(0.5, 1e-6, 120), (0.5, 0.6, 0.7)
SELECTION_DIVISOR = 25
FAMILIES = *channel.ONE_WAY_CODES, "searched-two-way", "early-stop"

# CHANNEL_LAW[own arm, other's arm, own reward, other's reward] is the probability of the two rewards.
reward_law = np.stack([1 - MEANS, MEANS], axis=1)
CHANNEL_LAW = np.einsum("ay,bz->abyz", reward_law, reward_law).astype(np.float32)
CHANNEL_LAW[range(N_ARMS), range(N_ARMS)] = [[1, 0], [0, 0]]
# PARITY_RULES[rule, message] is arm 0 or 1: the parity of a subset of the message's bits, or its complement.
PARITY_RULES = np.bitwise_count(np.arange(2 * N_MESSAGES)[:, None] & (2 * np.arange(N_MESSAGES) + 1)) % 2


def compute_transitions(probabilities):
    """Return [other player, round, own arm, own reward, other's memory, other's reward, other's message].

    `probabilities` is a tensor indexed by player, round, memory, message and arm.
    """
    return torch.einsum("ptsmb,abyz->ptayszm", probabilities, torch.from_numpy(CHANNEL_LAW)).contiguous()


@numba.njit(fastmath=True)
def run_forward_pass(transitions, arms, rewards, forward):
    """Fill `forward[t, memory, message]`, the likelihood of one player's first t rewards and the other's memory."""
    _, n_states, n_messages = forward.shape
    for t in range(len(arms)):
        weights, previous, current = transitions[t, arms[t], rewards[t]], forward[t], forward[t + 1]
        for state in range(min(n_states, 2 << t)):
            low, high, reward = state // 2, (state + n_states) // 2, state % 2
            for m in range(n_messages):
                current[state, m] = (
                    previous[low, m] * weights[low, reward, m] + previous[high, m] * weights[high, reward, m]
                )


@numba.njit(fastmath=True)
def compute_posteriors(transitions, arms, rewards, order=0.0, gradient=None):
    """Return one player's posterior over the other's message in each exchange, from its own arms and rewards.

    If `gradient` is given, add to it the derivative by `transitions` of the posterior's expected norm of this `order`.
    """
    length, _, _, n_states, _, n_messages = transitions.shape
    forward = np.zeros((length + 1, n_states, n_messages), np.float32)
    backward, posteriors = np.zeros_like(forward), np.zeros((len(arms), n_messages), np.float32)
    forward[0, 0] = 1
    for row, posterior in enumerate(posteriors):
        run_forward_pass(transitions, arms[row], rewards[row], forward)
        for state in range(n_states):
            posterior += forward[length, state]
        evidence = posterior.sum()
        posterior /= evidence
        if gradient is None:
            continue
        # Subtracting 1 leaves the expectation unchanged, and removes the variance of exchanges that are certain.
        powers = posterior ** np.float32(order - 1)
        backward[length] = (powers / (powers * posterior).sum() ** (1 - 1 / order) - 1) / evidence
        for t in range(length - 1, -1, -1):
            index = t, arms[row, t], rewards[row, t]
            weights, totals, following, current = transitions[index], gradient[index], backward[t + 1], backward[t]
            for state in range(min(n_states, 1 << t)):
                current[state] = 0
                for reward in range(2):
                    successor = (2 * state + reward) & (n_states - 1)
                    for m in range(n_messages):
                        current[state, m] += weights[state, reward, m] * following[successor, m]
                        totals[state, reward, m] += forward[t, state, m] * following[successor, m]
    return posteriors


class LearnedCode(channel.TwoWayCode):
    """A deterministic policy, `arm_table[player, round, memory, message]`, with its maximum a posteriori decoder."""

    name, bits, error = "learned", BITS, 1.0

    def __init__(self, arm_table):
        self.arm_table, self.length = arm_table, arm_table.shape[1]
        self.probabilities = np.eye(N_ARMS, dtype=np.float32)[arm_table]
        self.transitions = compute_transitions(torch.from_numpy(self.probabilities)).numpy()

    def talk(self, side, messages, keys):
        arms, rewards = np.zeros((2, len(messages), self.length), int)
        memory = np.zeros_like(messages)
        for t in range(self.length):
            arms[:, t] = self.arm_table[side, t, memory, messages]
            rewards[:, [t]] = yield channel.Turn(arms[:, [t]], 1)
            memory = (2 * memory + rewards[:, t]) % self.arm_table.shape[2]
        return compute_posteriors(self.transitions[1 - side], arms, rewards).argmax(axis=1)


class Learner:
    def __init__(self, length, two_way, seed):
        self.length, self.receivers = length, [0, 1] if two_way else [1]
        self.envs = mmab_env.communication_vector_env(
            BATCH_SIZE, means=MEANS, bits=BITS, length=length, two_way=two_way, split="training"
        )
        self.envs.reset(seed)
        self.rng = np.random.default_rng(seed)

    def play_batch(self, probabilities):
        """Return the visited table cells, the arms and the rewards, each indexed by player, exchange and round."""
        layout, table_shape = self.envs.layout, probabilities.shape[:-1]
        messages = layout.decode_messages(self.envs.reset()[0]).T
        thresholds = probabilities.reshape(-1, N_ARMS).cumsum(axis=1).T[:-1]
        cells, arms, rewards = np.zeros((3, self.length, 2, BATCH_SIZE), int)
        memory = np.zeros_like(messages)
        for t in range(self.length):
            cells[t] = np.ravel_multi_index(([[0], [1]], t, memory, messages), table_shape)
            arms[t] = (self.rng.random(messages.shape) >= thresholds[:, cells[t]]).sum(axis=0)
            rewards[t] = self.envs.step(arms[t].T)[0][..., layout.rewards.start + t].T
            memory = (2 * memory + rewards[t]) % table_shape[2]
        return [np.moveaxis(array, 0, -1).copy() for array in (cells, arms, rewards)]

    def sample_posteriors(self, code):
        """Play one batch, and return the posteriors of each receiver."""
        _, arms, rewards = self.play_batch(code.probabilities)
        return {p: compute_posteriors(code.transitions[1 - p], arms[p], rewards[p]) for p in self.receivers}

    def estimate_error(self, code):
        posteriors = [list(self.sample_posteriors(code).values()) for _ in range(VALIDATION_BATCHES)]
        return 1 - np.max(posteriors, axis=-1).mean()

    def search_parity_code(self, updates, max_degree):
        """Replace one round at a time by the pair of rules that best completes the posteriors from the other rounds."""
        allowed = np.flatnonzero(np.bitwise_count(np.arange(len(PARITY_RULES)) // 2) <= max_degree)
        rules = self.rng.choice(allowed, (2, self.length))
        for update in range(updates):
            t, progress = update % self.length, update / updates
            rules[:, t] = 0  # both players on arm 0, which carries no information
            # Sampling noise acts as a temperature too, so later updates average more batches.
            code, batch_count = make_parity_code(rules), round(LAST_SEARCH_BATCHES**progress)
            errors = np.mean([self.estimate_rule_errors(code, allowed) for _ in range(batch_count)], axis=0)
            errors -= SEARCH_TEMPERATURE * (1 - progress) * errors.min() * self.rng.gumbel(size=errors.shape)
            if len(self.receivers) == 2:
                # Both players use the same bits in a round, which leaves fewer candidates to win by sampling noise.
                errors[allowed[:, None] // 2 != allowed // 2] = np.inf
            rules[:, t] = allowed[list(np.unravel_index(errors.argmin(), errors.shape))]
        # Rounds about the same bits become adjacent, and so fall within the memory of the second stage.
        return make_parity_code(rules[:, np.argsort(rules[0], kind="stable")])

    def estimate_rule_errors(self, code, allowed):
        """Return the error after one more round, for each allowed rule of player 0 (rows) and of player 1 (columns)."""
        errors, rules = np.ones((len(allowed), len(allowed))), PARITY_RULES[allowed]
        for player, posteriors in self.sample_posteriors(code).items():
            # The largest posterior among the messages for which each of the other's rules pulls arm 0, or arm 1.
            by_message = posteriors.T.copy()
            largest = np.array([[by_message[rule == arm].max(axis=0, initial=0) for rule in rules] for arm in (0, 1)])
            for arm, mean in enumerate(MEANS[:2].tolist()):
                colliding, clear = largest[arm], largest[1 - arm]
                successes = mean * clear + np.maximum(colliding, (1 - mean) * clear)
                totals = (rules[:, self.envs.messages[:, player]] == arm) @ successes.T
                errors -= (totals.T if player else totals) / (BATCH_SIZE * len(self.receivers))
        return errors

    def refine_code(self, code, updates):
        """Return the most likely arms of a softmax policy that starts near `code` and follows the policy gradient."""
        initial_logits = INITIAL_LOGIT * torch.from_numpy(code.probabilities[:, :, :1])
        shape = 2, self.length, 2**MEMORY, N_MESSAGES, N_ARMS
        weights = torch.tensor(self.rng.normal(0, INITIAL_NOISE, shape), dtype=torch.float32, requires_grad=True)
        memory_features, message_features = make_parity_features(MEMORY), make_parity_features(BITS)
        optimizer, initial_error = torch.optim.Adam([weights], LEARNING_RATE), self.estimate_error(code)
        logits = initial_logits
        for progress in np.arange(updates) / updates:
            logits = initial_logits + message_features @ (memory_features @ weights.flatten(3)).view(shape)
            objective = self.sample_objective(
                logits,
                order=FIRST_NORM_ORDER * (LAST_NORM_ORDER / FIRST_NORM_ORDER) ** progress,
                temperature=GRADIENT_TEMPERATURE * initial_error * (1 - progress),
            )
            optimizer.zero_grad()
            (-objective).backward()
            optimizer.step()
        return LearnedCode(logits.argmax(dim=-1).numpy())

    def sample_objective(self, logits, order, temperature):
        """Play one batch, and return a scalar whose gradient estimates that of the objective plus an entropy bonus."""
        log_probabilities = logits.movedim(-1, 0).log_softmax(dim=0).movedim(0, -1)
        probabilities = log_probabilities.exp()
        transitions = compute_transitions(probabilities)
        cells, arms, rewards = self.play_batch(probabilities.detach().numpy())
        # An arm changes what the other player observes. The backward pass differentiates that exactly.
        gradient, returns = np.zeros(transitions.shape, np.float32), np.zeros(arms.shape)
        for p in self.receivers:
            posteriors = compute_posteriors(
                transitions[1 - p].detach().numpy(), arms[p], rewards[p], order, gradient[1 - p]
            )
            returns[p] = np.linalg.norm(posteriors, order, axis=1, keepdims=True)
        # It also changes what the player itself observes. REINFORCE estimates that, with each cell's mean as baseline.
        indices = (cells * N_ARMS + arms).ravel()
        counts, totals = (
            torch.from_numpy(np.bincount(indices, values, logits.numel())).float().view(logits.shape)
            for values in (None, returns.ravel())
        )
        visits = counts.sum(dim=-1, keepdim=True)
        advantages = totals - counts * totals.sum(dim=-1, keepdim=True) / visits.clamp(min=1)
        coefficients = advantages - temperature * visits * probabilities
        return (transitions * torch.from_numpy(gradient)).sum() + (coefficients * log_probabilities).sum()


def make_parity_code(rules):
    return LearnedCode(PARITY_RULES[rules][:, :, None].repeat(2, axis=2))


def make_parity_features(bits):
    """Return the Walsh basis of the functions of `bits` bits, with each function scaled down by its degree."""
    return reduce(torch.kron, [torch.tensor([[1, FEATURE_DECAY], [1, -FEATURE_DECAY]])] * bits)


def train_code(length, two_way, updates, seed):
    """Run both stages with parities of single bits and with all parities, and return the best of the four codes."""
    learner = Learner(length, two_way, seed)
    codes = [learner.search_parity_code(updates // 2, max_degree) for max_degree in (1, BITS)]
    codes += [learner.refine_code(code, updates) for code in codes]
    return min(codes, key=learner.estimate_error)


def build_hand_made_codes(lengths, two_way):
    """Return the built-in codes that fit one of `lengths`, each with its name, over a grid of their parameters."""
    codes = {}
    # A code that is sized for better arms is shorter. Scaling all surprisals leaves its decoder maximum-likelihood.
    for name, scale in itertools.product(FAMILIES, SURPRISAL_SCALES):
        means = 1 - (1 - MEANS) ** scale
        for error in TARGET_ERRORS:
            if two_way or name not in channel.ONE_WAY_CODES:
                code = channel.two_way_code(name, BITS, means, error)
            else:
                code = channel.one_way_code(name, BITS, means[0], error)
            if code.length > max(lengths):
                break
            codes.setdefault((name, code.length, scale), code)
    for length, share in itertools.product(lengths, BEST_ARM_SHARES):
        codes["random", length, share] = channel.two_way_code(
            "random", BITS, MEANS, length=length, p=[share, 1 - share, 0]
        )
    return [(name, code) for (name, _, _), code in codes.items()]


def compare_codes(args, two_way):
    """Print and yield the evaluations of the learned code and of the best hand-made code, for each length."""
    evaluate = partial(mmab_env.evaluate_code, means=MEANS, two_way=two_way)
    candidates = build_hand_made_codes(args.lengths, two_way)
    # The selection has its own seed, so that the winner's reported error is not biased.
    exchanges = max(1, args.trials // SELECTION_DIVISOR)
    candidates.sort(key=lambda entry: evaluate(entry[1], exchanges=exchanges, seed=args.seed + 1).error_rate)
    for length in args.lengths:
        start_time = time.process_time()
        learned = train_code(length, two_way, args.updates, args.seed)
        label = f"learned in {time.process_time() - start_time:.0f} CPU s"
        name, hand_made = next(entry for entry in candidates if entry[1].length <= length)
        results = [
            evaluate(code, length=length, exchanges=args.trials, seed=args.seed) for code in (learned, hand_made)
        ]
        for text, (error, (low, high), _) in zip((label, f"{name} of {hand_made.length}"), results, strict=True):
            print(
                f"{1 + two_way}-way {length:3} rounds  {text:24} error {error:.4f} [{low:.4f}, {high:.4f}]", flush=True
            )
        yield results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lengths", type=int, nargs="+", default=[8, 12, 16], help="rounds of an exchange")
    parser.add_argument("--updates", type=int, default=800, help="gradient updates; the search makes half as many")
    parser.add_argument("--trials", type=int, default=500_000, help="exchanges that measure each error")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default="learn_to_talk.png")
    args = parser.parse_args()
    for name, value, low in ("lengths", min(args.lengths), BITS), ("trials", args.trials, 1), ("seed", args.seed, 0):
        if value < low:
            parser.error(f"--{name} must be at least {low}, not {value}")
    if not Path(args.out).parent.is_dir():
        parser.error(f"--out must be in an existing directory, not {args.out}")
    args.lengths.sort()

    figure = Figure(figsize=(8, 3.6), dpi=110, layout="constrained")
    figure.suptitle(f"{BITS} bits over arms with means {MEANS.tolist()}")
    for two_way, axes in zip((False, True), figure.subplots(1, 2, sharey=True), strict=True):
        curves = zip(*compare_codes(args, two_way), strict=True)
        for results, label, style in zip(curves, ("learned", "best hand-made"), ("o-", "s--"), strict=True):
            errors = np.array([result.error_rate for result in results])
            intervals = np.transpose([result.error_interval for result in results])
            axes.errorbar(args.lengths, errors, abs(intervals - errors), fmt=style, label=label)
        axes.set(title="two-way" if two_way else "one-way", xlabel="rounds", xticks=args.lengths, yscale="log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(which="both", alpha=0.2)
    figure.axes[0].set_ylabel("message error rate")
    figure.axes[0].legend(frameon=False)
    figure.savefig(args.out)


if __name__ == "__main__":
    main()
